"""A bench with known parameters, computed only with SciPy, to check the fit against."""

import numpy as np
import pytest
from scipy import ndimage, signal

from labcapture.data.imageset import create_set, open_set
from labcapture.data.provenance import Provenance
from labcapture.data.samples import build_sample_set
from labcapture.twin.fit import fit_twin

SIZE_PX = 48


class KnownBench:
    gamma, leak, gain, black, noise, shift_px = 2.2, 0.03, 0.6, 0.02, 0.002, (2, -1)

    def __init__(self):
        y, x = np.mgrid[-15:16, -15:16]
        ring = np.exp(-0.5 * ((np.hypot(x, y) - 11) / 1.3) ** 2) * (1.5 + np.sin(np.arctan2(y, x)))
        psf = ring * (1 - self.leak) / ring.sum()
        spot = ndimage.gaussian_filter(1.0 * ((x == 0) & (y == 0)), 0.7)
        self.psf = np.roll(np.pad(psf + self.leak * spot, 3), self.shift_px[::-1], (0, 1))
        y, x = np.mgrid[-1 : 1 : SIZE_PX * 1j, -1 : 1 : SIZE_PX * 1j]
        self.illumination = np.exp(0.1 * x - 0.15 * y**2)
        self.illumination /= self.illumination.mean()

    def clean(self, source, halo_px=0):
        light = np.pad(source.astype(float) ** self.gamma * self.illumination, halo_px)
        return self.gain * signal.fftconvolve(light, self.psf, "same") + self.black

    def write(self, source, out, render=None, **provenance):
        sources, rng = open_set(source), np.random.default_rng(0)
        captures = np.stack([(render or self.clean)(image) for image in sources.read(range(len(sources)))])
        rows = [sources.rows(index) for index in range(len(sources))]
        with create_set(out, rows[::-1], captures.shape[1:], "f4", Provenance(kind="lab", **provenance)) as images:
            images[:] = rng.normal(captures, self.noise)[::-1]
        return out


@pytest.fixture(scope="session")
def known():
    return KnownBench()


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return build_sample_set(tmp_path_factory.mktemp("twin") / "source", 45, size_px=SIZE_PX).path


@pytest.fixture(scope="session")
def fitted(known, source):
    lab = known.write(source, source.with_name("lab"), simulated_bench=True)
    return fit_twin(source, lab, source.with_name("twin"))

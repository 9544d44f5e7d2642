"""A bench with known faults, computed only with SciPy, to check the twin against."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage, signal

from labcapture.data.imageset import create_set, open_set
from labcapture.data.provenance import Provenance


@dataclass(frozen=True)
class KnownBench:
    size_px: int = 48
    seed: int = 0
    radius_px: float = 11.0  # of the PSF, an uneven ring
    speckle: float = 0.0
    shift_px: tuple[int, int] = (2, -1)
    gain: float = 0.6
    noise: float = 0.002
    gamma: float = 1.0
    leak: float = 0.0
    black: float = 0.0
    corner: float = 1.0  # the light in a corner of the beam
    hot_spot: float = 0.0  # times the mean of the light that the display sends
    steady_spot: float = 0.0  # times the same for a display at 40%
    spot_radius: float = 0.12  # in half frames
    spot_flatness: float = 1.0
    dust: float = 0.0
    led_noise: float = 0.0
    shake_px: float = 0.0

    @classmethod
    def drawn(cls, seed, size_px):
        """Each fault is present on about half of the benches."""
        rng = np.random.default_rng([seed, 1])
        ranges = {
            "gamma": (1.2, 2.4),
            "leak": (0.015, 0.06),
            "black": (0.02, 0.04),
            "corner": (0.25, 0.6),
            "steady_spot" if seed % 4 == 3 else "hot_spot": (1, 4),
            "dust": (0.15, 0.3),
            "led_noise": (0.004, 0.012),
            "shake_px": (0.2, 0.5),
        }
        faults = {name: rng.uniform(*limits) for name, limits in ranges.items() if rng.random() < 0.5}
        shape = {"spot_radius": rng.uniform(0.04, 0.25), "spot_flatness": rng.choice([1, 1, 3])}
        psf = {"radius_px": size_px * np.exp(rng.uniform(np.log(0.1), np.log(0.6))), "speckle": rng.uniform(0, 0.5)}
        return cls(size_px, seed, noise=rng.uniform(0.002, 0.006), **faults, **shape, **psf)

    def but(self, **changes):
        return replace(self, **changes)

    @cached_property
    def psf(self):
        reach = round(1.4 * self.radius_px) + 3
        y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] - np.reshape(self.shift_px[::-1], (2, 1, 1))
        ring = np.exp(-0.5 * ((np.hypot(x, y) / self.radius_px - 1) / 0.12) ** 2) * (1.5 + np.sin(np.arctan2(y, x)))
        grains = ndimage.gaussian_filter(np.random.default_rng(self.seed).normal(size=x.shape), 1)
        ring *= np.exp(self.speckle * grains / grains.std())
        return ring * (1 - self.leak) / ring.sum() + self.leak * ndimage.gaussian_filter(
            1.0 * (np.hypot(x, y) == 0), 0.7
        )

    @cached_property
    def illumination(self):
        y, x = self._frame
        beam = self.corner ** (((x - 0.15) ** 2 + (y + 0.1) ** 2) / 2.5)
        return beam / beam.mean()

    @cached_property
    def spot(self):
        y, x = self._frame
        at_x, at_y = np.random.default_rng([self.seed, 2]).uniform(-0.5, 0.5, 2)
        return np.exp(-((((x - at_x) ** 2 + (y - at_y) ** 2) / (2 * self.spot_radius**2)) ** self.spot_flatness))

    @cached_property
    def pattern(self):
        """Rings of dust, and fringes of a fifth of their depth."""
        y, x = self._frame
        gain = 1 + self.dust / 5 * np.cos(25 * x + 14 * y)
        for at_x, at_y, radius in np.random.default_rng([self.seed, 3]).uniform((-1, -1, 0.08), (1, 1, 0.25), (5, 3)):
            gain *= 1 - self.dust * np.exp(-0.5 * ((np.hypot(x - at_x, y - at_y) - radius) / 0.03) ** 2)
        return gain

    @cached_property
    def _frame(self):
        return np.mgrid[-1 : 1 : self.size_px * 1j, -1 : 1 : self.size_px * 1j]

    def blurred(self, source):
        return self.gain * signal.fftconvolve(source.astype(float) ** self.gamma * self.illumination, self.psf, "same")

    def spot_peak(self, source):
        return self.gain * (self.hot_spot * np.mean(source**self.gamma * self.illumination) + self.steady_spot * 0.4)

    def clean(self, source, led=1.0, shift_px=None):
        blurred = self.blurred(source)
        blurred = blurred if shift_px is None else ndimage.shift(blurred, shift_px, mode="nearest")
        steady = self.spot_peak(0 * source)
        return (
            led * (blurred + (self.spot_peak(source) - steady) * self.spot) + steady * self.spot
        ) * self.pattern + self.black

    def write(self, source, out, render=None, recorded=False, **provenance):
        """The captures, in reverse order. Only if `recorded` does the set say which images they stem from."""
        sources, rng = open_set(source), np.random.default_rng([self.seed, 4])

        def shaken(image):
            shift_px = rng.normal(0, self.shake_px, 2) if self.shake_px else None
            return self.clean(image, rng.normal(1, self.led_noise), shift_px)

        captures = np.stack([(render or shaken)(image) for image in sources.read(range(len(sources)))])
        order = np.arange(len(sources))[::-1]
        rows, origin = [sources.rows(index) for index in order], sources.origin[order] if recorded else None
        with create_set(
            out, rows, captures.shape[1:], "f4", Provenance(kind="lab", **provenance), origin=origin
        ) as images:
            images[:] = rng.normal(captures, self.noise)[order]
        return out

"""Several results, ready to be drawn over each other. The report and the window draw the same curves."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labcapture.results.row import Result
from labcapture.runtime.results import REPORT_FILE
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.findings import Finding

_CDF_POINTS = 400


@dataclass(frozen=True)
class Layer:
    """One result. All PSFs of an overlay have one size, are centred on their centroids, and sum to 1."""

    result: Result
    distributions: dict[str, Floats]
    psf: Floats | None = None
    psf_origin: str = ""
    spectrum: Floats | None = None  # rows of cycles across the image, MTF and noise floor

    @property
    def is_drawn(self) -> bool:
        return bool(self.distributions) or self.psf is not None or self.spectrum is not None

    def encircled(self) -> tuple[Array, Array]:
        """Radii in image pixels, and the percentage of the light within each."""
        assert self.psf is not None
        centre = len(self.psf) // 2
        rings = np.ceil(np.hypot(*(np.indices(self.psf.shape) - centre))).astype(int)
        return np.arange(centre + 1), 100 * np.bincount(rings.ravel(), self.psf.ravel())[: centre + 1].cumsum()

    def radius_px(self, percent: float) -> float:
        radii_px, light = self.encircled()
        return float(np.interp(percent, np.maximum.accumulate(light), radii_px))  # noise may be negative


class Curves(NamedTuple):
    """One panel. `lines` has x and y for each layer that has the quantity, by the layer's number."""

    title: str
    x_label: str
    y_label: str
    lines: dict[int, tuple[Array, Array]]


@dataclass(frozen=True)
class Overlay:
    """What `overlay_results` wrote into `path`. `findings` say what is left out, or may not be compared."""

    path: Path
    layers: tuple[Layer, ...]
    findings: tuple[Finding, ...]

    @property
    def report(self) -> Path:
        return self.path / REPORT_FILE

    @property
    def simulated_bench(self) -> bool:
        return any(layer.result.simulated_bench for layer in self.layers)

    def figures(self) -> dict[str, tuple[Curves, Curves]]:
        """Two panels for each distribution, and for the MTFs."""
        found = {panels[0].x_label: panels for panels in self._distributions()}
        mtf = Curves("MTF", "cycles across the image", "MTF", {})
        margin = Curves("MTF over its noise floor", mtf.x_label, "dB", {})
        for at, layer in enumerate(self.layers):
            if layer.spectrum is not None:
                cycles, values, floor = layer.spectrum.clip(1e-7).T
                mtf.lines[at], margin.lines[at] = (cycles, values), (cycles, 20 * np.log10(values / floor))
        return found | ({"MTF": (mtf, margin)} if mtf.lines else {})

    def _distributions(self) -> Iterator[tuple[Curves, Curves]]:
        """The histograms and the cumulative distributions of each quantity."""
        for name in dict.fromkeys(name for layer in self.layers for name in layer.distributions):
            every = {at: one.distributions[name] for at, one in enumerate(self.layers) if name in one.distributions}
            bins = int(np.clip(2 * np.sqrt(max(map(len, every.values()))), 10, 60))
            edges = np.histogram_bin_edges(np.concatenate(list(every.values())).astype(float), bins)
            histograms = Curves(f"{name}: histogram", name, "images (%)", {})
            cumulative = Curves(f"{name}: cumulative", name, "images at or below (%)", {})
            for at, values in every.items():
                heights = 100 * np.histogram(values, edges)[0] / len(values)
                histograms.lines[at] = edges.repeat(2), np.pad(heights.repeat(2), 1)
                shares = np.linspace(0, 1, min(len(values), _CDF_POINTS) + 1)
                steps = np.quantile(values, (shares[:-1] + shares[1:]) / 2, method="inverted_cdf")
                cumulative.lines[at] = steps.repeat(2), 100 * shares.repeat(2)[1:-1]
            yield histograms, cumulative

    def psf_curves(self) -> tuple[Curves, Curves] | None:
        """The light within each radius, and the light in each column of pixels."""
        encircled = Curves("PSF: encircled light", "radius (image pixels)", "light within (%)", {})
        profile = Curves("PSF: summed over y", "x (image pixels)", "light in a column (%)", {})
        reach_px = self._reach_px()
        for at, layer in enumerate(self.layers):
            if layer.psf is not None:
                encircled.lines[at], x_px = layer.encircled(), np.arange(-reach_px, reach_px + 1)
                profile.lines[at] = x_px, 100 * layer.psf.sum(axis=0)[x_px + len(layer.psf) // 2]
        return (encircled, profile) if encircled.lines else None

    def psf_pictures(self) -> dict[int, Floats]:
        """The square root of each PSF's intensity, from 0 to 1, all on one scale."""
        psfs = {at: layer.psf for at, layer in enumerate(self.layers) if layer.psf is not None}
        peak, reach_px = max((psf.max() for psf in psfs.values()), default=1), self._reach_px()
        near = np.arange(-reach_px, reach_px + 1)
        cut = {at: psf[np.ix_(*[near + len(psf) // 2] * 2)] for at, psf in psfs.items()}
        return {at: np.sqrt(psf.clip(0) / peak) for at, psf in cut.items()}

    def _reach_px(self) -> int:
        """Enough for 90% of the light of the widest PSF."""
        reaches = [(one.radius_px(90), len(one.psf) // 2) for one in self.layers if one.psf is not None]
        return max((min(max(int(1.2 * radius_px), 8), most_px) for radius_px, most_px in reaches), default=0)

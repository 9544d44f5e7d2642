"""Effective pixels from pairs alone: r / (1 + r) is the squared coherence between sources and captures."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft

from labcapture.audit.scenes import batches, hann, ring_means
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.progress import Progress

_NEIGHBOURS = 9
_ENDED = 0.3
_FLAT_NOISE_PER_SAMPLE = 0.35  # cycles; above this, interpolation lowers the noise too
_MIN_PAIRS_FOR_NEIGHBOURS = 30
_SIGNIFICANT = 2.0  # in units of 1 / pairs, for a mean over 5 x 5 frequencies; noise alone gives 0.4 RMS


@dataclass(frozen=True)
class Coherence:
    """Each array has the layout of a real FFT. `transfer` is 0 where the pairs do not show it."""

    squared: Floats
    transfer: Array
    capture_power: Floats
    source_power: Floats
    shape: tuple[int, int]

    @property
    def effective_px(self) -> float:
        return float(np.sqrt(max(self.whole(self.squared).sum(), 0)))

    @property
    def coarsest(self) -> float:
        """The mean at 1 and 2 cycles across the image. Right pairs are near 1 there, behind any moderate blur."""
        rows, columns = (np.fft.fftfreq(side, 1 / side) for side in self.shape)
        cycles = np.hypot(rows[:, None], columns)
        return float(self.whole(self.squared)[(cycles > 0) & (cycles < 2.3)].mean())

    def unexplained_fall(self, grain_px: float) -> float:
        """How much the unexplained power falls in the octave after the coherence ends.

        Noise gives about 1. Detail that is present, but not where its source has it, gives a photograph's 5.
        """
        coherence, left = (
            ring_means(self.whole(one)) for one in (self.squared, self.capture_power * (1 - self.squared))
        )
        flat_below = int(_FLAT_NOISE_PER_SAMPLE / grain_px * max(self.shape))
        end = 2 + int(np.argmax(np.append(coherence[2:], 0) < _ENDED))
        band = np.arange(end, min(end + end // 4 + 2, flat_below // 2))
        return float(left[band].sum() / max(left[2 * band].sum(), 1e-30)) if len(band) else 1.0

    @property
    def psf(self) -> Floats:
        """The windows fade a wide PSF by their overlap, which is divided out."""
        rows, columns = ((2 + np.cos(2 * np.pi * np.fft.fftfreq(side))) / 3 for side in self.shape)
        return np.asarray(fft.fftshift(fft.irfft2(self.transfer, self.shape) / np.outer(rows, columns)), np.float32)

    def whole(self, half: Floats) -> Floats:
        """In the layout of a complex FFT."""
        return np.hstack([half, np.roll(half[::-1, (self.shape[1] - 1) // 2 : 0 : -1], 1, axis=0)])


def measure_coherence(
    read: Callable[[Array], tuple[Floats, Floats]], rows: Array, shape: tuple[int, int], progress: Progress
) -> Coherence:
    """`read` gives grey sources and their captures, each (N, H, W). What all captures share is left out."""
    sources, captures = _spectra(read, rows, shape, progress)
    lines = range(shape[0])

    def neighbours(line: int) -> Array:
        return sources[[line - 1, line, (line + 1) % shape[0]]]

    found = map_in_threads(lambda line: _one_line(neighbours(line), captures[line]), lines)
    squared, transfer, capture_power, source_power = map(np.array, zip(*found, strict=True))
    wrapped = np.pad(squared, [(2, 2), (0, 0)], "wrap")
    significant = cv2.blur(wrapped, (5, 5))[2:-2] > _SIGNIFICANT / len(rows)
    if len(rows) >= _MIN_PAIRS_FOR_NEIGHBOURS:
        low = significant & (squared < 0.97)
        lines_low = np.flatnonzero(low.any(axis=1)).tolist()
        better = map_in_threads(lambda at: _with_neighbours(neighbours(at), captures[at], low[at]), lines_low)
        for line, values in zip(lines_low, better, strict=True):
            squared[line, low[line]] = values
    return Coherence(squared, transfer * significant, capture_power, source_power, shape)


def _spectra(
    read: Callable[[Array], tuple[Floats, Floats]], rows: Array, shape: tuple[int, int], progress: Progress
) -> tuple[Array, Array]:
    """Both are [row, column, pair]. The sources have no window yet, and one more column on each side."""
    window, columns = hann(shape), np.arange(-1, shape[1] // 2 + 2)
    sources, captures = (np.empty((shape[0], len(columns) - less, len(rows)), np.complex64) for less in (0, 2))

    def transform(places: Array) -> None:
        sharp, obscured = read(rows[places])
        part = slice(places[0], places[-1] + 1)
        sources[..., part] = fft.fft2(sharp).transpose(1, 2, 0)[:, columns]
        captures[..., part] = fft.rfft2(obscured * window).transpose(1, 2, 0)

    parts = batches(np.arange(len(rows)), window.size)
    for _ in progress.track(map_in_threads(transform, parts), "Reading the pairs", len(parts)):
        pass
    for spectra in (sources, captures):
        spectra -= spectra.mean(axis=-1, keepdims=True)
    return sources, captures


def _one_line(around: Array, capture: Array) -> tuple[Floats, Array, Floats, Floats]:
    """A pair's product with itself would add 1 / pairs at every frequency, so only different pairs are multiplied."""
    along = around[1] / 2 - (around[0] + around[2]) / 4
    source = along[1:-1] / 2 - (along[:-2] + along[2:]) / 4  # the Hann window
    of_source, of_capture = (np.square(abs(one)) for one in (source, capture))
    pairs, cross = source.shape[-1], np.vecdot(source, capture).astype(complex)
    own = np.vecdot(of_source, of_capture).astype(float) * pairs / (pairs - 1)
    source_power, capture_power = (one.sum(-1, dtype=float) + 1e-30 for one in (of_source, of_capture))
    squared = (abs(cross) ** 2 - own) / np.maximum(source_power * capture_power - own, 1e-60)
    return squared.clip(-1, 1), cross / source_power, capture_power, source_power


def _with_neighbours(around: Array, capture: Array, wanted: Array) -> Floats:
    """The adjusted R² on the source's 3 x 3 nearest frequencies, which also describe a window that the PSF has moved.

    One frequency alone reads 30% low behind a blur of half the image's width.
    """
    columns, pairs = np.flatnonzero(wanted), capture.shape[-1]
    sources = np.concatenate([line[columns[:, None] + range(3)] for line in around], axis=1)
    gram, cross = (sources.conj() @ other for other in (sources.mT, capture[columns, :, None]))
    ridge = 1e-6 * np.einsum("fii->f", gram).real[:, None, None] * np.eye(_NEIGHBOURS) + 1e-30 * np.eye(_NEIGHBOURS)
    explained = np.vecdot(cross[..., 0], np.linalg.solve(gram + ridge, cross)[..., 0]).real
    left = 1 - explained / (np.square(abs(capture[columns])).sum(-1) + 1e-30)
    return np.asarray(1 - left.clip(0) * (pairs - 1) / (pairs - 1 - _NEIGHBOURS))

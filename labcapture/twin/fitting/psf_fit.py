"""Refining the PSF with everything else fixed, which is linear least squares."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from labcapture.optics.blur import fft_length
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.progress import Progress

_MAX_CACHED_PIXELS = 1 << 26
_BATCH_PIXELS = 1 << 21
_POWER_PAIRS = 40
_MIN_IMPROVEMENT = 2e-4  # a step that removes less than this share of the error is the last
_WEAK_RIDGE = 0.1


class Change(NamedTuple):
    best: Floats
    unbiased: Floats  # noisier, but with the fine detail that the ridge and an early stop weaken


class PsfFit:
    """Minimises mean((weights * (change convolved with light) - residuals)²) + ridge * sum((change - pull)²).

    `light(index)` and `weights` cover one frame. The change is centred, and 0 beyond `reach` rows and columns.
    """

    def __init__(
        self, light: Callable[[int], Floats], count: int, weights: Floats, reach: tuple[int, int], ridge: float
    ) -> None:
        self._weights, self._reach, self._ridge, self._count = weights, reach, ridge, count
        self._size = (fft_length(weights.shape[0], reach[0]), fft_length(weights.shape[1], reach[1]))
        self.pixels = count * self._size[0] * self._size[1]

        def spectrum(index: int) -> Floats:
            return self._transform(light(index))

        self._spectrum = cache(spectrum) if self.pixels <= _MAX_CACHED_PIXELS else spectrum
        # The images' power at each frequency spans ten decades. Dividing by it is the preconditioner.
        sample = range(min(count, _POWER_PAIRS))
        power = np.asarray(sum(np.square(abs(fft.rfft2(light(index), self._size))) for index in sample))
        self._power: Floats = power * np.float32(np.square(weights).mean() / len(sample) / weights.size)

    def change(self, residuals: Floats, pull: Floats, steps: int, progress: Progress) -> Change:
        """At most `steps` of conjugate gradients. `pull` is the prior minus the present PSF, over the reach."""
        remaining = self._correlate(lambda index, _: residuals[index] * self._weights) + self._ridge * pull
        mse = float(np.mean([np.vdot(one, one) for one in residuals])) / self._weights.size
        change, direction, previous_norm = np.zeros_like(remaining), np.zeros_like(remaining), 1.0
        for _ in range(steps):
            whitened = self._filtered(remaining, 1 / (self._power + self._ridge))
            norm = _dot(remaining, whitened)
            direction = whitened + norm / previous_norm * direction
            curvature = self._curvature(direction) + self._ridge * direction
            step, previous_norm = norm / max(_dot(direction, curvature), 1e-30), norm
            change += step * direction
            remaining -= step * curvature
            mse -= step * norm
            progress.check()
            if step * norm <= _MIN_IMPROVEMENT * mse or norm == 0:
                break
        unfitted = remaining - self._ridge * (pull - change)
        return Change(change, change + self._filtered(unfitted, 1 / (self._power + _WEAK_RIDGE * self._ridge)))

    def _curvature(self, kernel: Floats) -> Floats:
        padded = np.zeros(self._size, np.float32)
        padded[: kernel.shape[0], : kernel.shape[1]] = kernel / padded.size
        of_kernel = cv2.dft(np.roll(padded, (-self._reach[0], -self._reach[1]), (0, 1)))
        squares, (height, width) = np.square(self._weights), self._weights.shape

        def blurred(_: int, spectrum: Floats) -> Floats:
            product = cv2.mulSpectrums(spectrum, of_kernel, 0)
            return np.asarray(cv2.idft(product, dst=product, flags=cv2.DFT_REAL_OUTPUT)[:height, :width] * squares)

        return self._correlate(blurred)

    def _correlate(self, image: Callable[[int, Floats], Floats]) -> Floats:
        """The mean correlation of each `image(index, spectrum of its light)` with that light, over the reach."""

        def of_batch(indices: range) -> Array:
            total: Array = np.zeros(self._size, np.float32)
            for index in indices:
                spectrum = self._spectrum(index)
                of_image = self._transform(image(index, spectrum))
                total += cv2.mulSpectrums(of_image, spectrum, 0, c=of_image, conjB=True)
            return total

        step = max(_BATCH_PIXELS * self._count // self.pixels, 1)
        batches = (range(first, min(first + step, self._count)) for first in range(0, self._count, step))
        total = np.asarray(sum(map_in_threads(of_batch, batches)))
        circular = cv2.idft(total, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
        window = np.roll(circular, self._reach, (0, 1))[: 2 * self._reach[0] + 1, : 2 * self._reach[1] + 1]
        return np.asarray(window / (self._count * self._weights.size), np.float32)

    def _transform(self, image: Floats) -> Floats:
        below, beside = self._size[0] - image.shape[0], self._size[1] - image.shape[1]
        padded = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=(0,))
        return np.asarray(cv2.dft(padded, dst=padded))

    def _filtered(self, kernel: Floats, factors: Floats) -> Floats:
        filtered = fft.irfft2(fft.rfft2(kernel, self._size) * factors, self._size)
        return np.asarray(filtered[: kernel.shape[0], : kernel.shape[1]], np.float32)


def _dot(a: Floats, b: Floats) -> float:
    return float((a.astype(float) * b).sum())

"""The PSF that best explains the frames of known patterns: least squares on the red sites themselves.

Red sites are coarser than image pixels, but each falls on another part of its pixel, so together they resolve them.
"""

from collections.abc import Iterable

import numpy as np
from scipy import fft, sparse

from labcapture_calibration.fitting.noise import bands, blur, robust_sigma, significant
from labcapture_hardware.base.arrays import Array, Floats


class PsfSolver:
    """Finds the centred kernel whose convolution with each of (K, S, S) `scenes` is known at (N, 2) image `points`."""

    def __init__(self, scenes: Floats, points: Floats, radius_px: int) -> None:
        size = fft.next_fast_len(scenes.shape[-1] + 2 * radius_px, real=True)
        self._shape, self._span = (size, size), 2 * radius_px + 1
        # A kernel that starts at [0, 0] shifts the image by its radius.
        at = points + radius_px
        self._within = ((at >= 0) & (at < scenes.shape[-1] + 2 * radius_px - 1)).all(axis=1)
        self._sample = _bilinear(at[self._within], size)
        self._adjoint = self._sample.T.tocsr()
        self._spectra = fft.rfft2(scenes.astype(np.float32), self._shape)
        # A kernel of finite size cannot resolve a narrow dip in the scenes' power, such as that of balanced ones at 0.
        lags = np.minimum(np.arange(size), size - np.arange(size)) / self._span
        window = np.maximum(1 - lags, 0).astype(np.float32)
        correlation = fft.irfft2((np.abs(self._spectra) ** 2).sum(axis=0), self._shape)
        power = fft.rfft2(correlation * window * window[:, None]).real
        self._weight = 1 / (np.abs(power) + 0.1 * np.median(power))
        middle = np.abs(points - (scenes.shape[-1] - 1) / 2).max(axis=1) < scenes.shape[-1] / 2
        self._density = middle.sum() / scenes.shape[-1] ** 2

    def solve(self, samples: Floats, iterations: int) -> Floats:
        """From (K, N) samples. Stopping after a fixed number of iterations keeps noise out of the finest detail."""
        from scipy.sparse.linalg import LinearOperator, cg  # slow to import

        matrix, preconditioner = (
            LinearOperator((self._span**2,) * 2, product, dtype=np.float32)
            for product in (self._normal, self._precondition)
        )
        kernel, _ = cg(matrix, self._target(samples), rtol=0, maxiter=iterations, M=preconditioner)
        return np.asarray(kernel.reshape(self._span, self._span))

    def estimate(self, samples: Floats) -> Floats:
        """A rough solution in one step, which is enough to find the size of the noise."""
        return np.asarray(self._precondition(self._target(samples)).reshape(self._span, -1) / float(self._density))

    def _target(self, samples: Floats) -> Floats:
        return self._correlate(frame[self._within] for frame in samples.astype(np.float32))

    def _kernel_of(self, spectrum: Array) -> Floats:
        return np.asarray(fft.irfft2(spectrum, self._shape)[: self._span, : self._span], np.float32).ravel()

    def _transfer_of(self, kernel: Floats) -> Array:
        return np.asarray(fft.rfft2(kernel.reshape(self._span, self._span), self._shape))

    def _correlate(self, frames: Iterable[Floats]) -> Floats:
        total = np.zeros_like(self._spectra[0])
        for spectrum, frame in zip(self._spectra, frames, strict=True):
            total += spectrum.conj() * fft.rfft2((self._adjoint @ frame).reshape(self._shape))
        return self._kernel_of(total)

    def _normal(self, kernel: Floats) -> Floats:
        transfer = self._transfer_of(kernel)
        return self._correlate(self._sample @ fft.irfft2(one * transfer, self._shape).ravel() for one in self._spectra)

    def _precondition(self, residual: Floats) -> Floats:
        return self._kernel_of(self._weight * self._transfer_of(residual))


def denoise_psf(psf: Floats) -> Floats:
    """Non-negative and summing to 1. Clipping alone would turn the noise of the wide, empty surround into an offset."""
    rim = np.ones(psf.shape, bool)
    rim[len(psf) // 8 : -len(psf) // 8, len(psf) // 8 : -len(psf) // 8] = False
    clean = np.zeros_like(psf)
    for sigma_px, detail in bands(psf, 3 + (len(psf) > 200)):
        clean += significant(detail, sigma_px, robust_sigma(detail[rim]) ** 2) if sigma_px < np.inf else detail
    # Negative light is taken from ever wider surroundings, so that the sum over any large area stays as it was.
    for sigma_px in np.repeat(np.geomspace(1, len(psf) / 8, 8), 4):
        clean = np.maximum(clean, 0) + blur(np.minimum(clean, 0), sigma_px)
    clean = np.maximum(clean, 0)
    return np.asarray(clean / clean.sum(), np.float32)


def _bilinear(points: Floats, size: int) -> sparse.csr_array:
    corner = np.floor(points).astype(np.int32)
    x, y = (points - corner).T
    weights = np.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], axis=1).astype(np.float32)
    columns = (corner @ np.array([1, size], np.int32))[:, None] + np.array([0, 1, size, size + 1], np.int32)
    starts = np.arange(0, weights.size + 1, 4, dtype=np.int32)
    return sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(points), size * size))

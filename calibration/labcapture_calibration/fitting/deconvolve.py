"""The PSF that best explains the frames of known patterns: least squares on the red sites themselves.

Red sites are coarser than image pixels, but each falls on another part of its pixel, so together they resolve them.
"""

from collections.abc import Iterable

import cv2
import numpy as np
from scipy import fft, sparse

from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_hardware.base.arrays import Array, Floats


def solve_psf(scenes: Floats, points: Floats, samples: Floats, radius_px: int, iterations: int) -> Floats:
    """The centred kernel whose convolution with each of (K, S, S) `scenes`, at (N, 2) image `points`, is `samples`."""
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    size = fft.next_fast_len(scenes.shape[-1] + 2 * radius_px, real=True)
    shape, span = (size, size), 2 * radius_px + 1
    # A kernel that starts at [0, 0] shifts the image by its radius.
    at = points + radius_px
    within = ((at >= 0) & (at < scenes.shape[-1] + 2 * radius_px - 1)).all(axis=1)
    sample = _bilinear(at[within], size)
    adjoint = sample.T.tocsr()
    spectra = fft.rfft2(scenes.astype(np.float32), shape)
    power = (np.abs(spectra) ** 2).sum(axis=0)
    weight = 1 / (power + 0.1 * np.median(power))

    def kernel_of(spectrum: Array) -> Floats:
        return np.asarray(fft.irfft2(spectrum, shape)[:span, :span], np.float32).ravel()

    def correlate(frames: Iterable[Floats]) -> Floats:
        total = np.zeros_like(spectra[0])
        for spectrum, frame in zip(spectra, frames, strict=True):
            total += spectrum.conj() * fft.rfft2((adjoint @ frame).reshape(shape))
        return kernel_of(total)

    def normal(kernel: Floats) -> Floats:
        transfer = fft.rfft2(kernel.reshape(span, span), shape)
        return correlate(sample @ fft.irfft2(spectrum * transfer, shape).ravel() for spectrum in spectra)

    def precondition(residual: Floats) -> Floats:
        return kernel_of(weight * fft.rfft2(residual.reshape(span, span), shape))

    target = correlate(frame[within] for frame in samples.astype(np.float32))
    matrix, preconditioner = (LinearOperator((span**2, span**2), f, dtype=np.float32) for f in (normal, precondition))
    # Stopping after a fixed number of iterations keeps noise out of the finest detail.
    kernel, _ = cg(matrix, target, rtol=0, maxiter=iterations, M=preconditioner)
    return np.asarray(kernel.reshape(span, span))


def denoise_psf(psf: Floats) -> Floats:
    """Non-negative and summing to 1. Clipping alone would turn the noise of the wide, empty surround into an offset."""
    rim = np.ones(psf.shape, bool)
    rim[len(psf) // 8 : -len(psf) // 8, len(psf) // 8 : -len(psf) // 8] = False
    kept = np.zeros_like(psf)
    rest: Array = psf
    for sigma_px in (0.7, 1.4, 2.8):
        smoother = cv2.GaussianBlur(rest, (0, 0), sigma_px)
        detail = rest - smoother
        noise = robust_sigma(detail[rim])
        energy = cv2.GaussianBlur(detail**2, (0, 0), 2 * sigma_px)
        kept += detail * np.maximum(1 - 2 * noise**2 / np.maximum(energy, 1e-30), 0)
        rest = smoother
    clean: Floats = np.maximum(kept + rest, 0)
    return np.asarray(clean / clean.sum(), np.float32)


def _bilinear(points: Floats, size: int) -> sparse.csr_array:
    corner = np.floor(points).astype(np.int32)
    x, y = (points - corner).T
    weights = np.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], axis=1).astype(np.float32)
    columns = (corner @ np.array([1, size], np.int32))[:, None] + np.array([0, 1, size, size + 1], np.int32)
    starts = np.arange(0, weights.size + 1, 4, dtype=np.int32)
    return sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(points), size * size))

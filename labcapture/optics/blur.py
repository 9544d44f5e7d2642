"""Linear convolution with a dark surround through OpenCV, for whole sets and without importing torch."""

import operator
from functools import reduce

import cv2
import numpy as np

from labcapture_hardware.base.arrays import Array, Floats


def fft_length(image_px: int, reach_px: int, halo_px: int = 0) -> int:
    """The shortest fast, even FFT length for which no light wraps around into the frame or its halo."""
    return 2 * cv2.getOptimalDFTSize((image_px + halo_px + max(reach_px, halo_px) + 1) // 2)


def useful_part(psf_px: int, image_px: int, halo_px: int = 0) -> tuple[slice, int]:
    """The part of one axis of a PSF that can reach the output, and the index of its centre within that part."""
    centre = psf_px // 2
    reach_px = min(centre, image_px + halo_px - 1)
    return slice(centre - reach_px, centre + reach_px + 1), reach_px


class Blur:
    """Convolve NumPy images of one shape with one PSF, whose centre is at index size // 2. Thread-safe.

    A (h, w) PSF acts on grey images or on each channel. A (3, 3, h, w) PSF, indexed [output, input], mixes the
    channels. The result covers the source's frame and `halo_px` more on each side.
    """

    def __init__(self, psf: Floats, shape: tuple[int, ...], halo_px: int = 0) -> None:
        (rows, reach_y), (columns, reach_x) = (useful_part(psf.shape[i - 2], shape[i], halo_px) for i in (0, 1))
        self._size = (fft_length(shape[0], reach_y, halo_px), fft_length(shape[1], reach_x, halo_px))
        self._out = (shape[0] + 2 * halo_px, shape[1] + 2 * halo_px)
        shift = (halo_px - reach_y, halo_px - reach_x)
        kernels = (psf if psf.ndim == 4 else psf[None, None])[..., rows, columns] / (self._size[0] * self._size[1])
        self._spectra = [[cv2.dft(np.roll(self._padded(one), shift, (0, 1))) for one in row] for row in kernels]

    def __call__(self, image: Floats) -> Floats:
        """`image` is float32, (H, W) or (H, W, 3)."""
        planes = [self._padded(plane) for plane in (np.moveaxis(image, -1, 0) if image.ndim == 3 else [image])]
        spectra = [cv2.dft(plane, dst=plane) for plane in planes]
        if len(self._spectra) == 1:
            products = [_product(spectrum, self._spectra[0][0], spectrum) for spectrum in spectra]
        else:
            products = [reduce(operator.iadd, map(_product, spectra, row)) for row in self._spectra]
        blurred = [
            cv2.idft(one, dst=one, flags=cv2.DFT_REAL_OUTPUT)[: self._out[0], : self._out[1]] for one in products
        ]
        return np.asarray(np.dstack(blurred) if image.ndim == 3 else blurred[0], np.float32)

    def _padded(self, plane: Floats) -> Array:
        padded = np.zeros(self._size, np.float32)
        padded[: plane.shape[0], : plane.shape[1]] = plane
        return padded


def _product(a: Array, b: Array, out: Array | None = None) -> Array:
    """`cv2.mulSpectrums`, three times as fast. Between its first and last column, a packed spectrum is complex."""
    out, edges = np.empty_like(a) if out is None else out, np.s_[:, :: a.shape[1] - 1]
    at_edges = cv2.mulSpectrums(a[edges], b[edges], 0)
    np.multiply(*(one.reshape(-1)[1:-1].view(np.complex64) for one in (a, b, out)))
    out[edges] = at_edges
    return out

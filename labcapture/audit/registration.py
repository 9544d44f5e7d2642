"""How far captures are shifted, rotated or scaled against their sources, each in its own way or all alike."""

import cv2
import numpy as np

from labcapture.audit.scenes import hann
from labcapture.optics.blur import Blur
from labcapture_hardware.base.arrays import Floats


def displaced_share(sources: Floats, captures: Floats, psf: Floats, effective_px: float) -> float:
    """The power that a small movement of each capture would explain, as a share of what the PSF explains.

    The images are (N, H, W). Only the finest detail that the figure counts is used, since it is lost first.
    """
    shape = sources.shape[1:]
    sigma_px = max(0.25 * np.sqrt(np.prod(shape)) / max(effective_px, 1), 0.7)
    blur, window, (y, x) = Blur(psf, shape), np.sqrt(hann(shape)), np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2

    def detail(image: Floats) -> Floats:
        fine, coarse = (cv2.GaussianBlur(image, (0, 0), times * sigma_px) for times in (1, 1.5))
        return np.asarray(fine - coarse)

    moved = still = 0.0
    for source, capture in zip(sources - sources.mean(0), captures - captures.mean(0), strict=True):
        expected = detail(blur(source))
        down, right = np.gradient(expected)
        terms = [expected, down, right, x * down - y * right, x * right + y * down]
        orthonormal = np.linalg.qr(np.column_stack([(term * window).ravel() for term in terms]))[0]
        powers = np.square((detail(capture) * window).ravel() @ orthonormal)
        still, moved = still + powers[0], moved + powers[1:].sum()
    return float(moved / max(still, 1e-30))

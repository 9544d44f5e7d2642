"""Rotating a PSF and measuring its size. Every PSF here is centred on its array."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from labcapture_hardware.base.arrays import Floats


def transform_psf(
    psf: Floats, turn_deg: float, mirrored: bool, shift_px: ArrayLike, size_px: int, scale: float = 1.0
) -> Floats:
    """Mirror in x if `mirrored`, rotate from x towards y, then shift, onto a centred square of `size_px`."""
    cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    linear = np.array([[cos, -sin], [sin, cos]]) * (-scale if mirrored else scale, scale)
    offset = (size_px - 1) / 2 + np.asarray(shift_px) - linear @ (np.array(psf.shape[::-1]) - 1) / 2
    return np.asarray(cv2.warpAffine(psf, np.column_stack([linear, offset]), (size_px, size_px)), np.float32)


def encircled_radius_px(psf: Floats, shares: ArrayLike) -> Floats:
    """The smallest radii that hold these shares of the light."""
    distance = distance_px(len(psf)).ravel()
    order = np.argsort(distance)
    energy = np.cumsum(psf.ravel()[order], dtype=float)
    rising = np.maximum.accumulate(energy)  # a measured PSF has negative noise
    return np.asarray(distance[order][np.searchsorted(rising, np.multiply(shares, energy[-1]))])


def distance_px(size_px: int, offset_px: tuple[float, float] = (0.0, 0.0)) -> Floats:
    """The distance of each pixel from the point that is `offset_px` from the centre."""
    at = np.arange(size_px) - size_px // 2
    return np.asarray(np.hypot(at - offset_px[0], at[:, None] - offset_px[1]))

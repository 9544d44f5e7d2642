"""Measuring the movement of the image on the sensor, from the test pattern."""

from dataclasses import dataclass

import cv2
import numpy as np

from labcapture_calibration.fitting.registration import register
from labcapture_calibration.record import Calibration
from labcapture_calibration.rectify import Rectifier
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import Roi

_SIZE_PX = 96
_MARGIN_PX = 4  # so that a small shift needs no pixels from beyond the edge


@dataclass(frozen=True)
class Movement:
    """The test pattern compared with its first capture, in image pixels."""

    shift_px: tuple[float, float]
    rotation_px: float  # how far a rotation has moved the corners
    mismatch: float  # the difference that remains after alignment, as a fraction of the contrast

    def distance_px(self, shift_px: tuple[float, float]) -> float:
        return float(np.hypot(*np.subtract(self.shift_px, shift_px))) + self.rotation_px


class Aligner:
    def __init__(self, calibration: Calibration, roi: Roi, dark_red: Floats) -> None:
        image_px = calibration.geometry.image_px
        halo_px = image_px // 16
        self._rectify = Rectifier(calibration.geometry, roi, calibration.hot_pixels, _SIZE_PX, halo_px)
        self._scale = (image_px + 2 * halo_px) / _SIZE_PX
        self._dark_red = dark_red

    def mean_image(self, reds: list[Array]) -> Floats:
        """The mean of the red sites of some frames, as a small upright image."""
        image: Array = cv2.GaussianBlur(self._rectify(np.mean(reds, axis=0) - self._dark_red), (0, 0), 1.5)
        return image

    def movement(self, first: Floats, image: Floats) -> Movement | None:
        """None if `image` does not resemble the test pattern."""
        correlation, warp = register(first, image, cv2.MOTION_EUCLIDEAN, 16, _MARGIN_PX)
        if not correlation > 0.9:
            return None
        middle = (_SIZE_PX - 1) / 2 - _MARGIN_PX
        shift = (warp @ np.array([middle, middle, 1]) - middle - _MARGIN_PX) * self._scale
        rotation_px = abs(float(warp[1, 0])) * _SIZE_PX * self._scale / 2**0.5
        return Movement((float(shift[0]), float(shift[1])), rotation_px, max(1 - correlation**2, 0) ** 0.5)

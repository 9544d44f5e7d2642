"""Measuring the movement of the image on the sensor, from the test pattern."""

import math
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from labcapture_calibration.fitting.registration import register
from labcapture_calibration.record import Calibration
from labcapture_calibration.rectify import Rectifier
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import BenchState, Roi

_SIZE_PX = 96
_MARGIN_PX = 4  # so that a small shift needs no pixels from beyond the edge
_MAX_HOT_SPOT = 0.1  # of the picture's mean
_MIN_STEP_PX = 0.03
_MEAN_OVER_S = (45.0, 180.0)  # longer than a table sways, and shorter than it drifts
_MIN_READINGS = 12


@dataclass(frozen=True)
class Movement:
    """The test pattern compared with its first capture, in image pixels."""

    shift_px: tuple[float, float]
    rotation_px: float  # how far a rotation has moved the corners
    mismatch: float  # the difference that remains after alignment, as a fraction of the contrast

    def distance_px(self, shift_px: tuple[float, float]) -> float:
        return float(np.hypot(*np.subtract(self.shift_px, shift_px))) + self.rotation_px


class ShiftFilter:
    """The shift to correct. It ignores noise and vibration, since correcting one frame's would add it to the others."""

    def __init__(self, jitter_px: float) -> None:
        self._jitter_px = jitter_px
        self._readings: deque[tuple[float, float, float]] = deque()  # time, x, y, since the last step

    def is_step(self, shift_px: tuple[float, float], measured_px: tuple[float, float]) -> bool:
        return math.dist(shift_px, measured_px) > max(5 * self._jitter_px, _MIN_STEP_PX)

    def update(
        self, shift_px: tuple[float, float], measured_px: tuple[float, float], time_s: float
    ) -> tuple[float, float]:
        """A step that one reading shows is followed at once, and a smaller one when the mean of many shows it."""
        readings = self._readings
        if self.is_step(shift_px, measured_px):
            readings.clear()
            return measured_px
        readings.append((time_s, *measured_px))
        while len(readings) > _MIN_READINGS and time_s - readings[0][0] > _MEAN_OVER_S[1]:
            readings.popleft()
        table = np.array(readings)
        last_old = np.searchsorted(table[:, 0], time_s - _MEAN_OVER_S[0], side="right") - 1
        for recent in (table[last_old:], table) if last_old >= 0 else ():
            _, x, y = map(float, recent.mean(axis=0))
            # The position at the start has an error too, which more readings do not reduce.
            noise_px = self._jitter_px * math.hypot(len(recent) ** -0.5, 0.15)
            if math.dist(shift_px, (x, y)) > max(4.5 * noise_px, _MIN_STEP_PX):
                return x, y
        return shift_px


class Aligner:
    """Dust and a hot spot need not move with the image, so the one is divided out and the other is left out."""

    def __init__(self, calibration: Calibration, state: BenchState, roi: Roi, dark_red: Floats) -> None:
        image_px = calibration.geometry.image_px
        halo_px = image_px // 16
        self._rectify = Rectifier(calibration.geometry, roi, calibration.hot_pixels, _SIZE_PX, halo_px)
        self._scale = (image_px + 2 * halo_px) / _SIZE_PX
        self._dark_red = dark_red
        flat, hot_spot = calibration.flat.get(state), calibration.upright_flat(state, _SIZE_PX, halo_px)[1]
        self._gain = flat.gain_over(roi) if flat and flat.gain.size else 1.0
        self._mask = None
        if hot_spot is not None:
            spread = cv2.dilate(hot_spot, np.ones((7, 7), np.uint8))  # by the blur below, and by a drift
            self._mask = (spread <= max(_MAX_HOT_SPOT, np.percentile(spread, 70))).astype(np.uint8)

    def mean_image(self, reds: list[Array]) -> Floats:
        """The mean of the red sites of some frames, as a small upright image."""
        signal = (np.mean(reds, axis=0) - self._dark_red) / self._gain
        image: Array = cv2.GaussianBlur(self._rectify(signal), (0, 0), 1.5)
        return image

    def movement(self, first: Floats, image: Floats) -> Movement | None:
        """None if `image` does not resemble the test pattern."""
        correlation, warp = register(first, image, cv2.MOTION_EUCLIDEAN, 16, _MARGIN_PX, self._mask)
        if not correlation > 0.9:
            return None
        middle = (_SIZE_PX - 1) / 2 - _MARGIN_PX
        shift = (warp @ np.array([middle, middle, 1]) - middle - _MARGIN_PX) * self._scale
        rotation_px = abs(float(warp[1, 0])) * _SIZE_PX * self._scale / 2**0.5
        return Movement((float(shift[0]), float(shift[1])), rotation_px, max(1 - correlation**2, 0) ** 0.5)

"""The two ways to convert a raw frame to an image."""

from functools import cache, lru_cache, partial
from typing import Literal

import cv2
import numpy as np

from labcapture.capture.run import Run
from labcapture.capture.storage.index import Capture
from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.devices import FULL_SCALE_DN

Recipe = Literal["red", "paper"]

_SHIFTS_KEPT = 16  # each thread has a block, and each block its own drift


class RedRecipe:
    """The red sites, or all pixels of a monochrome camera, resampled once. 1 is the sensor's full scale.

    It corrects the camera's curve, the dark, hot pixels, the sensor's gain and slow drift. Noise may be negative.
    """

    def __init__(self, run: Run, halo_px: int) -> None:
        self._calibration = calibration = run.calibration
        self._dark_red = calibration.linear(calibration.sites(run.dark).copy())
        flat, roi = calibration.flat.get(run.sequence.state), run.record.roi
        self._inverse_gain = 1 / flat.gain_over(roi, calibration.pitch_px) if flat and flat.gain.size else None
        self._curve = cache(self._curve_of_sum)
        self._rectifier = lru_cache(_SHIFTS_KEPT)(partial(calibration.rectifier, roi, halo_px))

    def __call__(self, pixels: Words, capture: Capture) -> Floats:
        rectify = self._rectifier((capture.shift_x_px, capture.shift_y_px))
        red = self._calibration.sites(pixels)
        curved = self._calibration.camera_curve.size
        red = self._curve(capture.frames_summed).take(red, mode="clip") if curved else red.astype(np.float32)
        scale = 1 / (FULL_SCALE_DN * capture.light)
        signal = cv2.addWeighted(red, scale / capture.frames_summed, self._dark_red, -scale, -scale * capture.black_dn)
        return rectify(signal if self._inverse_gain is None else cv2.multiply(signal, self._inverse_gain, signal))

    def _curve_of_sum(self, frames: int) -> Array:
        """The linear value for each sum of that many raw frames: the curve holds for their mean."""
        return frames * self._calibration.linear(np.arange(FULL_SCALE_DN * frames + 1) / frames)


class PaperRecipe:
    """Demosaic, crop and resize, then the mean of the channels. Nothing is corrected, but the image is upright."""

    def __init__(self, run: Run, halo_px: int) -> None:
        geometry, roi, self._monochrome = run.calibration.geometry, run.record.roi, run.calibration.pitch_px == 1
        at = (geometry.crop_points(geometry.image_px, halo_px) - (roi.x, roi.y)).astype(np.float32)
        self._columns, self._rows = at[..., 0].copy(), at[..., 1].copy()

    def __call__(self, pixels: Words, capture: Capture) -> Floats:
        return self.of_frames(pixels, capture.frames_summed)

    def of_frames(self, pixels: Words, frames_summed: int) -> Floats:
        rgb = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if self._monochrome else cv2.COLOR_BayerRGGB2RGB)
        cropped: Array = cv2.remap(rgb, self._columns, self._rows, cv2.INTER_LINEAR).astype(np.float32)
        grey: Floats = cropped @ np.full(3, 1 / (3 * FULL_SCALE_DN * frames_summed), np.float32)
        return grey

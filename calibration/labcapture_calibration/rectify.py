"""From the red sites of a raw frame to an upright image, in one resampling."""

import math

import cv2
import numpy as np

from labcapture_calibration.geometry import Geometry
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import Roi

_NEIGHBOURS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class HotPixelMask:
    """Replaces each hot red site of a ROI by the mean of its neighbours that are not hot."""

    def __init__(self, roi: Roi, hot_pixels: Array) -> None:
        size = np.array([roi.width, roi.height]) // 2
        offsets = np.asarray(hot_pixels, int).reshape(-1, 2) - (roi.x, roi.y)
        sites = offsets[((offsets % 2 == 0) & (offsets >= 0) & (offsets < 2 * size)).all(axis=1)] // 2
        self._hot = sites @ (1, size[0])
        self._around = np.clip(sites[:, None] + _NEIGHBOURS, 0, size - 1) @ (1, size[0])
        valid = ~np.isin(self._around, self._hot)
        self._weights = (valid / np.maximum(valid.sum(axis=1, keepdims=True), 1)).astype(np.float32)

    def __call__(self, red_plane: Array) -> Floats:
        """A corrected float32 copy."""
        corrected = np.array(red_plane, np.float32, order="C")
        flat = corrected.reshape(-1)
        flat[self._hot] = (flat[self._around] * self._weights).sum(axis=1)
        return corrected


class Rectifier:
    """Resamples a red plane to an upright square of `size_px`: the source image plus `halo_px` image pixels per side.

    Points outside the ROI are zero. `shift_px` is the drift to undo, in image pixels. Interpolation is bilinear. An
    output coarser than the red sites is averaged over each of its pixels, which avoids aliasing and uses all the light.
    """

    def __init__(
        self,
        geometry: Geometry,
        roi: Roi,
        hot_pixels: Array,
        size_px: int,
        halo_px: int = 0,
        shift_px: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        span_px = geometry.image_px + 2 * halo_px
        self._size_px = size_px
        samples = size_px * math.ceil(span_px * geometry.scale / 2 / size_px - 0.05)
        sites = ((geometry.crop_points(samples, halo_px, shift_px) - (roi.x, roi.y)) / 2).astype(np.float32)
        self._columns, self._rows = sites[..., 0].copy(), sites[..., 1].copy()
        self._mask = HotPixelMask(roi, hot_pixels)

    def __call__(self, red_plane: Array) -> Floats:
        image = cv2.remap(self._mask(red_plane), self._columns, self._rows, cv2.INTER_LINEAR)
        if len(image) != self._size_px:
            image = cv2.resize(image, (self._size_px, self._size_px), interpolation=cv2.INTER_AREA)
        return np.asarray(image, np.float32)

"""From the sites of a raw frame to an upright image, in one resampling.

Sites are `pitch_px` camera pixels apart: 2 for a mosaic's red plane, 1 for every pixel of a monochrome camera.
"""

import math

import cv2
import numpy as np

from labcapture_calibration.geometry import Geometry
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import Roi

_NEIGHBOURS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class HotPixelMask:
    """Replaces each hot site of a ROI by the mean of its neighbours that are not hot."""

    def __init__(self, roi: Roi, hot_pixels: Array, pitch_px: int = 2) -> None:
        size = np.array([roi.width, roi.height]) // pitch_px
        offsets = np.asarray(hot_pixels, int).reshape(-1, 2) - (roi.x, roi.y)
        inside = (offsets % pitch_px == 0) & (offsets >= 0) & (offsets < pitch_px * size)
        sites = offsets[inside.all(axis=1)] // pitch_px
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
    """Resamples the sites to an upright square of `size_px`: the source image plus `halo_px` image pixels per side.

    Points outside the ROI are zero. `shift_px` is the drift to undo, in image pixels. Interpolation is bilinear. An
    output coarser than the sites is averaged over each of its pixels, which avoids aliasing and uses all the light.
    """

    def __init__(
        self,
        geometry: Geometry,
        roi: Roi,
        hot_pixels: Array,
        size_px: int,
        halo_px: int = 0,
        shift_px: tuple[float, float] = (0.0, 0.0),
        pitch_px: int = 2,
    ) -> None:
        span_px = geometry.image_px + 2 * halo_px
        self._size_px = size_px
        samples = size_px * math.ceil(span_px * geometry.scale / pitch_px / size_px - 0.05)
        sites = ((geometry.crop_points(samples, halo_px, shift_px) - (roi.x, roi.y)) / pitch_px).astype(np.float32)
        self._columns, self._rows = sites[..., 0].copy(), sites[..., 1].copy()
        self._mask = HotPixelMask(roi, hot_pixels, pitch_px)

    def __call__(self, red_plane: Array) -> Floats:
        image = cv2.remap(self._mask(red_plane), self._columns, self._rows, cv2.INTER_LINEAR)
        if len(image) != self._size_px:
            image = cv2.resize(image, (self._size_px, self._size_px), interpolation=cv2.INTER_AREA)
        return np.asarray(image, np.float32)

"""Where the shown image is on the sensor.

Points are (x, y), with pixel centres at whole numbers. Camera points are in full-sensor pixels, so the red site at
[row, column] of a ROI's red plane is the point (roi.x + 2 column, roi.y + 2 row).
"""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import Settings
from labcapture_hardware.devices import Roi

# Powers of (u, v). The first three are an affine map; all ten also model keystone and radial distortion.
_POWERS = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3))
AFFINE, BILINEAR, CUBIC = 3, 4, 10
MIN_SIDE_PX = 16


class Geometry(Settings):
    """A polynomial from image to camera points, in u and v that run from -1 to 1 across the image."""

    image_px: int = Field(gt=0)
    terms: tuple[tuple[float, float], ...] = Field(min_length=AFFINE, max_length=CUBIC)

    @classmethod
    def fit(cls, image_px: int, image_points: ArrayLike, camera_points: ArrayLike, terms: int = AFFINE) -> Self:
        basis = _basis(np.asarray(image_points, float), image_px, terms)
        solution = np.linalg.lstsq(basis, np.asarray(camera_points, float), rcond=None)[0]
        return cls(image_px=image_px, terms=tuple((float(x), float(y)) for x, y in solution))

    @classmethod
    def from_corners(cls, corners: ArrayLike, image_px: int = 256) -> Self:
        """From the camera points of the shown image's top left, top right, bottom right and bottom left corners."""
        points = np.asarray(corners, float)
        if points.shape != (4, 2) or not np.isfinite(points).all():
            raise InputError("A manual ROI needs four corners, each with an x and a y.")
        sides = np.roll(points, -1, axis=0) - points
        bends = np.linalg.det(np.stack([sides, np.roll(sides, -1, axis=0)], axis=1))
        if np.hypot(*sides.T).min() < MIN_SIDE_PX or not ((bends > 0).all() or (bends < 0).all()):
            raise InputError(
                f"These corners do not enclose an image of at least {MIN_SIDE_PX} camera pixels per side.",
                "Give them in order around the image: top left, top right, bottom right, bottom left.",
            )
        return cls.fit(image_px, _corners(image_px), points, BILINEAR)

    @classmethod
    def from_box(cls, x: float, y: float, width: float, height: float, image_px: int = 256) -> Self:
        """For an upright image that fills the sensor's pixels [y : y + height, x : x + width]."""
        unit = (_corners(1) + 0.5) * (width, height)
        return cls.from_corners(unit + np.array([x, y]) - 0.5, image_px)

    def image_to_camera(self, points: ArrayLike) -> Floats:
        camera: Floats = _basis(np.asarray(points, float), self.image_px, len(self.terms)) @ np.array(self.terms)
        return camera

    def crop_points(self, samples: int, halo_px: int = 0, shift_px: tuple[float, float] = (0.0, 0.0)) -> Floats:
        """Camera points of a square grid of pixel centres over the image, plus `halo_px` per side, and shifted."""
        axis = (np.arange(samples) + 0.5) * (self.image_px + 2 * halo_px) / samples - 0.5 - halo_px
        return self.image_to_camera(np.stack(np.meshgrid(axis + shift_px[0], axis + shift_px[1]), axis=-1))

    def camera_to_image(self, points: ArrayLike) -> Floats:
        camera = np.asarray(points, float)
        inverse = np.linalg.inv(self.jacobian).T
        image: Floats = (camera - self.terms[0]) @ inverse + (self.image_px - 1) / 2
        for _ in range(4 if len(self.terms) > AFFINE else 0):
            image += (camera - self.image_to_camera(image)) @ inverse
        return image

    @property
    def corners(self) -> Floats:
        """Camera points of the image's corners, in the order of `from_corners`."""
        return self.image_to_camera(_corners(self.image_px))

    @property
    def jacobian(self) -> Floats:
        """Camera pixels per image pixel at the image's centre, as a 2 x 2 matrix."""
        return np.asarray(np.transpose(self.terms[1:3]) / (self.image_px / 2))

    @property
    def scale(self) -> float:
        """Camera pixels across one image pixel."""
        return math.sqrt(abs(np.linalg.det(self.jacobian)))

    @property
    def red_samples_across(self) -> float:
        return self.scale * self.image_px / 2

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.jacobian) < 0)

    @property
    def rotation_deg(self) -> float:
        """The rotation from x towards y, after any mirroring in x."""
        (a, b), (c, d) = self.jacobian * (-1 if self.mirrored else 1, 1)
        return round(math.degrees(math.atan2(c - b, a + d)), 3) % 360

    def roi(self, margin_px: float, sensor_px: tuple[int, int]) -> Roi:
        """The smallest ROI that holds the image and a margin of `margin_px` image pixels, clipped to the sensor."""
        margin = margin_px * self.scale
        return roi_between(self.corners.min(axis=0) - margin, self.corners.max(axis=0) + margin, sensor_px)


def roi_between(low: ArrayLike, high: ArrayLike, sensor_px: tuple[int, int]) -> Roi:
    """The ROI from one camera point to another, enlarged to multiples of four pixels and clipped to the sensor."""
    limit = np.array(sensor_px) // 4 * 4
    x, y = start = np.clip(np.floor(np.divide(low, 4)) * 4, 0, limit - 4).astype(int)
    right, bottom = np.clip(np.ceil(np.divide(high, 4)) * 4, start + 4, limit).astype(int)
    return Roi(x=x, y=y, width=right - x, height=bottom - y)


def red_sites(roi: Roi) -> Floats:
    """The camera point of each sample in a ROI's red plane: (rows, columns, 2)."""
    x, y = np.arange(roi.x, roi.x + roi.width, 2.0), np.arange(roi.y, roi.y + roi.height, 2.0)
    return np.stack(np.meshgrid(x, y), axis=-1)


def _corners(image_px: int) -> Floats:
    low, high = -0.5, image_px - 0.5
    return np.array([(low, low), (high, low), (high, high), (low, high)])


def _basis(points: Floats, image_px: int, terms: int) -> Floats:
    u, v = np.moveaxis((points + 0.5) / (image_px / 2) - 1, -1, 0)
    us, vs = ((np.ones_like(w), w, w * w, w * w * w) for w in (u, v))
    return np.stack([us[i] * vs[j] for i, j in _POWERS[:terms]], axis=-1)

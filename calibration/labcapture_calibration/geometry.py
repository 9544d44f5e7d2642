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

# Powers of (u, v). The first three are an affine map; all ten also model a lens's distortion.
_POWERS = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3))
AFFINE, CUBIC = 3, 10
MIN_SIDE_PX = 16
_MIN_DEPTH = 0.05  # points beyond the horizon of a strong perspective stay on their own side of the image


class Geometry(Settings):
    """From image to camera points: a perspective, then a polynomial.

    u and v run from -1 to 1 across the image, and the perspective divides both by 1 + tilt · (u, v). With an affine
    polynomial the whole is a homography.
    """

    image_px: int = Field(gt=0)
    terms: tuple[tuple[float, float], ...] = Field(min_length=AFFINE, max_length=CUBIC)
    tilt: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def fit(
        cls,
        image_px: int,
        image_points: ArrayLike,
        camera_points: ArrayLike,
        terms: int = AFFINE,
        *,
        perspective: bool = False,
        weights: ArrayLike = 1.0,
    ) -> Self:
        """Least squares. The `weights` multiply each point's residual. A perspective needs four points or more."""
        unit, camera = _unit(np.asarray(image_points, float), image_px), np.asarray(camera_points, float)
        weight = np.broadcast_to(weights, len(unit))[:, None]
        tilt = _fit_tilt(unit, camera, weight) if perspective else (0.0, 0.0)

        def solved() -> Floats:
            return np.asarray(
                np.linalg.lstsq(weight * _basis(_divided(unit, tilt), terms), weight * camera, rcond=None)[0]
            )

        if perspective and terms == CUBIC:
            tilt = _tilt_without_distortion(tilt, solved())
        return cls(image_px=image_px, terms=tuple((float(x), float(y)) for x, y in solved()), tilt=tilt)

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
        return cls.fit(image_px, _corners(image_px), points, perspective=True)

    @classmethod
    def from_box(cls, x: float, y: float, width: float, height: float, image_px: int = 256) -> Self:
        """For an upright image that fills the sensor's pixels [y : y + height, x : x + width]."""
        unit = (_corners(1) + 0.5) * (width, height)
        return cls.from_corners(unit + np.array([x, y]) - 0.5, image_px)

    def image_to_camera(self, points: ArrayLike) -> Floats:
        return self._polynomial(_divided(_unit(np.asarray(points, float), self.image_px), self.tilt))

    def crop_points(self, samples: int, halo_px: int = 0, shift_px: tuple[float, float] = (0.0, 0.0)) -> Floats:
        """Camera points of a square grid of pixel centres over the image, plus `halo_px` per side, and shifted."""
        axis = (np.arange(samples) + 0.5) * (self.image_px + 2 * halo_px) / samples - 0.5 - halo_px
        return self.image_to_camera(np.stack(np.meshgrid(axis + shift_px[0], axis + shift_px[1]), axis=-1))

    def camera_to_image(self, points: ArrayLike) -> Floats:
        camera = np.asarray(points, float)
        inverse = np.linalg.inv(self.terms[1:3])
        unit = (camera - self.terms[0]) @ inverse
        for _ in range(4 if len(self.terms) > AFFINE else 0):
            unit += (camera - self._polynomial(unit)) @ inverse
        return (_divided(unit, (-self.tilt[0], -self.tilt[1])) + 1) * (self.image_px / 2) - 0.5

    def shifted(self, camera_px: ArrayLike) -> Self:
        x, y = np.add(self.terms[0], camera_px)
        return self.model_copy(update={"terms": ((float(x), float(y)), *self.terms[1:])})

    def _polynomial(self, unit: Floats) -> Floats:
        camera: Floats = _basis(unit, len(self.terms)) @ np.array(self.terms)
        return camera

    @property
    def keystone(self) -> float:
        """How much longer the image's near edge is than its far edge, if the tilt is about an axis along them."""
        tilt = math.hypot(*self.tilt)
        return 2 * tilt / (1 - tilt)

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


def _unit(points: Floats, image_px: int) -> Floats:
    return (points + 0.5) / (image_px / 2) - 1


def _divided(unit: Floats, tilt: tuple[float, float]) -> Floats:
    return unit / np.maximum(1 + unit @ tilt, _MIN_DEPTH)[..., None] if any(tilt) else unit


def _fit_tilt(unit: Floats, camera: Floats, weight: Floats) -> tuple[float, float]:
    """A homography is linear in this form: camera = affine(u, v) - camera (tilt · (u, v))."""
    camera = camera - camera.mean(axis=0)
    affine = np.linalg.qr(weight * _basis(unit, AFFINE))[0]
    columns = weight * np.hstack([camera, -camera * unit[:, :1], -camera * unit[:, 1:]])
    rest = (columns - affine @ (affine.T @ columns)).T.reshape(3, -1)
    x, y = np.linalg.lstsq(rest[1:].T, rest[0], rcond=None)[0].round(12)  # a parallelogram gives exactly 0
    return float(x), float(y)


def _tilt_without_distortion(tilt: tuple[float, float], terms: Floats) -> tuple[float, float]:
    """A homography takes up part of a lens's distortion. The quadratic terms of a cubic show how much."""
    (uv_x, uv_y), (uu_x, uu_y), (vv_x, vv_y) = terms[3:6] @ np.linalg.inv(terms[1:3])
    # Along x, more tilt t and distortion d about another centre give (3d - t) u² + d v² in x, and (2d - t) uv in y.
    effects = np.linalg.pinv([(-1, 3), (0, 1), (-1, 2)])[0]
    return tilt[0] + float(effects @ (uu_x, vv_x, uv_y)), tilt[1] + float(effects @ (vv_y, uu_y, uv_x))


def _basis(unit: Floats, terms: int) -> Floats:
    u, v = np.moveaxis(unit, -1, 0)
    us, vs = ((np.ones_like(w), w, w * w, w * w * w) for w in (u, v))
    return np.moveaxis(np.array([us[i] * vs[j] for i, j in _POWERS[:terms]]), 0, -1)

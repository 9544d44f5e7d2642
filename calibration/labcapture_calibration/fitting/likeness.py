"""Whether two PSFs come from the same metasurface, whatever its rotation, mirroring and shift."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from labcapture_calibration.fitting.noise import blur
from labcapture_calibration.fitting.psf_shape import distance_px, encircled_radius_px, transform_psf
from labcapture_calibration.fitting.registration import Pose, best_pose, pose_uncertainty
from labcapture_hardware.base.arrays import Floats

MAX_SIZE_FACTOR = 1.3
_LENS_BLUR_PX = 0.7
_PATTERN_RADIUS_PX, _OUTLINE_RADIUS_PX = 28, 7  # a PSF is compared at no more than this radius
_SPECKLE_AREA_PX = 22
_CHANCE_SIGMAS, _MAX_CHANCE = 4.0, 0.8  # the best of some ten thousand poses
_MIN_PATTERN = 0.05  # of a PSF's amplitude: with less detail that depends on the direction, it is round and smooth


class Likeness(NamedTuple):
    pose: Pose  # from the expected PSF to the measured one
    size: float  # of the measured one, relative to the expected one
    size_uncertainty: float
    chance: float  # the correlation that an unrelated PSF with as few speckles may reach
    patterned: bool  # the expected PSF shows its rotation
    compared: tuple[Floats, Floats, float]  # the two images, and their pixels per pixel of a PSF

    def uncertainties(self) -> Floats:
        """Of the rotation and of the shift in x and y."""
        measured, expected, scale = self.compared
        pose = replace(self.pose, shift_px=(self.pose.shift_px[0] * scale, self.pose.shift_px[1] * scale))
        return pose_uncertainty(measured, expected, pose)[:3] / (1, scale, scale)


def compare_psfs(measured: Floats, expected: Floats) -> Likeness:
    """Amplitudes are compared, so that a few bright speckles cannot decide the result.

    Any two blurs of one size share their outline, so the correlation is that of what depends on the direction.
    """
    expected = blur(expected.astype(np.float32), _LENS_BLUR_PX)
    radius_px, measured_px = _radius_px(expected), _radius_px(measured)
    scale = min(_PATTERN_RADIUS_PX / radius_px, 1.0)
    design = _amplitude(expected, scale)
    patterned = bool(np.linalg.norm(_pattern(design, _centre(design))) > _MIN_PATTERN * np.linalg.norm(design))
    if not patterned:
        scale = min(max(_OUTLINE_RADIUS_PX / radius_px, 32 / len(measured)), 1.0)
        design = _amplitude(expected, scale)
    seen = _amplitude(measured, scale)
    pose = best_pose(seen, design)
    correlation, chance = pose.correlation, 0.0
    if patterned:
        placed = pose.apply(design, len(seen))
        first, second = (_pattern(one, _centre(placed)).ravel() for one in (seen, placed))
        correlation = min(correlation, float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30)))
        # The speckles are about as wide as the filter, and bright ones count most.
        energy = blur(second.reshape(seen.shape) ** 2, 4.0)
        speckles = float(energy.sum() ** 2 / (energy**2).sum()) / _SPECKLE_AREA_PX
        chance = min(_CHANCE_SIGMAS / speckles**0.5, _MAX_CHANCE)
    shift_px = pose.shift_px[0] / scale, pose.shift_px[1] / scale
    size, pose = measured_px / radius_px, replace(pose, correlation=correlation, shift_px=shift_px)
    return Likeness(pose, size, float(np.hypot(0.02 * size, 1 / radius_px)), chance, patterned, (seen, design, scale))


def _centroid(psf: Floats) -> tuple[float, float]:
    at = np.arange(len(psf)) - len(psf) // 2
    return float(psf.sum(axis=0) @ at / psf.sum()), float(psf.sum(axis=1) @ at / psf.sum())


def _centre(image: Floats) -> tuple[float, float]:
    """The point about which the detail is most nearly symmetric: that of a ring, however unevenly it is lit."""
    detail, shape = _detail(image), (2 * len(image),) * 2
    scores = fft.irfft2(fft.rfft2(detail, shape) ** 2, shape)
    y, x = np.unravel_index(scores.argmax(), shape)
    return float(x / 2 - len(image) // 2), float(y / 2 - len(image) // 2)


def _detail(image: Floats) -> Floats:
    return blur(image, 1.0) - blur(image, 3.9)


def _radius_px(psf: Floats) -> float:
    """That holds 70% of the light, around its centroid."""
    centred = transform_psf(psf, 0.0, False, np.negative(np.rint(_centroid(psf))), len(psf))
    return max(float(encircled_radius_px(centred, [0.7])[0]), 1.0)


def _amplitude(psf: Floats, scale: float) -> Floats:
    small = transform_psf(blur(psf, 0.6 / scale), 0.0, False, (0, 0), round(len(psf) * scale) | 1, scale)
    return np.sqrt(np.maximum(small, 0))


def _pattern(image: Floats, centre_px: tuple[float, float]) -> Floats:
    """The fine detail, less its mean on each circle."""
    detail, distance = _detail(image), distance_px(len(image), centre_px)
    rings = np.rint(2 * distance).astype(int).ravel()
    means = np.bincount(rings, detail.ravel()) / np.maximum(np.bincount(rings), 1)
    return np.asarray(detail - means[rings].reshape(image.shape))

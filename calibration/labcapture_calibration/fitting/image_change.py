"""Comparing a stored image with several new ones, whose differences from each other show the noise."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from labcapture_calibration.fitting.registration import register
from labcapture_hardware.base.arrays import Floats

_GROUPS = 6


class ImageChange(NamedTuple):
    """Each error is a standard uncertainty, for a stored image that is as noisy as the mean of the new ones."""

    correlation: float  # once the movement is undone, and as it would be with no noise
    correlation_error: float
    moved_px: float  # of the corner that moved most
    shift_error_px: float  # of all corners together, along each axis
    shape_error_px: float  # of one corner against the others, along each axis
    contrast: float  # of the fine detail, relative to the stored image's
    contrast_error: float


def compare_images(then: Floats, images: Floats, size_px: int) -> ImageChange:
    """`images` are two or more. All are square, and span `size_px` of the pixels in which movement is given."""
    count, now = min(len(images), _GROUPS), images.mean(axis=0)
    groups = np.array([images[start::count].mean(axis=0) for start in range(count)])
    to_error = math.sqrt(2 / count)
    correlation, corners_px = _movement(then, now, size_px)
    # Resampling lowers noise, which rewards any warp of a featureless image. A real movement reverses with the order.
    reverse_correlation, reverse_px = _movement(now, then, size_px)
    bias_px = (corners_px + reverse_px) / 2 * bool(reverse_correlation)
    corners_px = corners_px - bias_px
    # Not against their own mean: a faint image would lock onto the noise that it shares with that.
    moves_px = np.array([_movement(then, group, size_px)[1] for group in groups])
    shifts_px = moves_px.mean(axis=1, keepdims=True)
    shape_error_px = (moves_px - shifts_px).std(axis=0, ddof=1).max() * to_error

    blurred = np.array([_blurred(group, 1.1) for group in groups])  # as `register` blurs
    noise_share = min(blurred.var(axis=0, ddof=1).mean() / count / max(blurred.mean(axis=0).var(), 1e-30), 0.9)

    # Products of different images are free of the noise that a square would add.
    stored, *details = ((_blurred(image, 0.6) - _blurred(image, 1.2)).ravel() for image in (then, *groups))
    own = np.array([detail @ (sum(details) - detail) / (count - 1) for detail in details])
    shared = np.array([detail @ stored for detail in details])
    scale = max(shared.mean(), 1e-3 * abs(own.mean()), 1e-30)
    contrast = own.mean() / scale
    contrast_error = np.std(2 * own - contrast * shared, ddof=1) / scale * to_error
    return ImageChange(
        min(correlation / (1 - noise_share), 1.0),
        correlation * noise_share / 2,
        float(np.hypot(*corners_px.T).max()),
        float(np.sqrt(shifts_px.var(axis=0, ddof=1).mean())) * to_error,
        math.hypot(shape_error_px, np.abs(bias_px).max() / 2),
        float(contrast),
        float(contrast_error),
    )


def _blurred(image: Floats, sigma_px: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_px), float)


def _movement(then: Floats, now: Floats, size_px: int) -> tuple[float, Floats]:
    """The correlation once a movement is undone, and that movement at each corner."""
    correlation, warp = register(then.astype(np.float32), now.astype(np.float32), cv2.MOTION_AFFINE, search_px=12)
    corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1 / len(then)] * 4])
    return float(correlation), ((warp - np.eye(2, 3)) @ corners).T * size_px

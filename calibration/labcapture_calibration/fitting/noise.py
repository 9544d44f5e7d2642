"""Estimating noise, and keeping it out of a measured image."""

import math
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from numpy.typing import ArrayLike

from labcapture_hardware.base.arrays import Array, Floats


def robust_sigma(deviations: Array) -> float:
    """The standard deviation of Gaussian noise with this median absolute deviation."""
    return float(np.median(np.abs(deviations))) / 0.6745


def root(square: float, uncertainty: float) -> tuple[float, float]:
    """The root of an unbiased estimate of a square, which may be negative, and an uncertainty that holds near 0."""
    value = math.sqrt(max(square, 0.0))
    return value, (math.sqrt(value**2 + 2 * uncertainty) - value) / 2


def jackknife(estimate: Callable[[Array], ArrayLike], repeats: Array) -> Floats:
    """The standard error of `estimate(mean of the repeats)`, from leaving out each repeat in turn."""
    count, total = len(repeats), repeats.sum(axis=0)
    found = np.array([estimate((total - repeat) / (count - 1)) for repeat in repeats])
    return np.asarray(np.std(found, axis=0) * math.sqrt(count - 1) * student_factor(count - 1))


def student_factor(degrees: int) -> float:
    """How much larger the error is, on average, than a standard error from so few degrees of freedom."""
    return math.sqrt(degrees / (degrees - 2)) if degrees > 2 else 2.0


def bands(image: Floats, count: int) -> Iterator[tuple[float, Floats]]:
    """The detail of each octave with its scale in pixels, finest first, then the rest. They add up to the image."""
    rest: Array = image
    for sigma_px in 0.7 * 2.0 ** np.arange(count):
        smoother = blur(rest, sigma_px)
        yield sigma_px, rest - smoother
        rest = smoother
    yield math.inf, rest


def blur(image: Array, sigma_px: float) -> Floats:
    """A Gaussian blur. A wide one is made of three box filters, whose cost does not depend on their size."""
    if sigma_px < 4:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_px))
    for _ in range(3):
        image = cv2.blur(image, (2 * int(sigma_px) + 1,) * 2)
    return image


def significant(detail: Floats, sigma_px: float, noise_variance: Floats | float) -> Floats:
    """One band's detail, shrunk towards 0 wherever it is not well above the noise."""
    energy = np.maximum(blur(detail**2, 2 * sigma_px), 1e-30)
    ratio = np.clip(2 * noise_variance, 0, energy) / energy
    return np.asarray(detail * (1 - ratio**2), np.float32)

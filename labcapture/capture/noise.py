"""The noise of a run's frames, and of the images that `process` makes from them."""

import itertools
from collections.abc import Callable, Iterable

import cv2
import numpy as np

from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_hardware.base.arrays import Array, Floats, Words

NoiseCurve = tuple[tuple[float, float], ...]  # a raw level in DN, and the variance of a site at that level

_FINEST = np.array([1, -4, 6, -4, 1], np.float32) / np.float32(70**0.5)  # it keeps the variance of white noise
_LEVELS = 8
_MIN_SITES = 300
_MAX_SITES = 200_000
_ROUNDING_VARIANCE = 1 / 12


def noise_curve(reds: Iterable[Array]) -> NoiseCurve:
    """From the red sites of some frames, which need not show the same image.

    Two frames are subtracted where they are equally bright, which removes the sensor's fixed pattern. Only the finest
    detail of the difference is used, and only in the smoother half of the sites, which removes the images.
    """
    samples = []
    for first, second in itertools.pairwise(np.asarray(red, np.float32) for red in reds):
        one, other = (cv2.blur(red, (5, 5)) for red in (first, second))
        detail = cv2.sepFilter2D(first - second, -1, _FINEST, _FINEST) / 2**0.5
        edges = cv2.morphologyEx(one - other, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
        alike = np.abs(one - other) <= 0.2 * (one + other)
        samples.append(np.array([(one + other) / 2, detail, edges])[:, 2:-2, 2:-2][:, alike[2:-2, 2:-2]])
    found = np.hstack([np.empty((3, 0)), *samples])
    if found.shape[1] < _MIN_SITES:
        return ()
    levels, detail, edges = found[:, :: found.shape[1] // _MAX_SITES + 1]
    low, high = np.quantile(levels, (0.001, 0.999))
    bins = np.digitize(levels, low + (high - low) * np.linspace(0, 1, _LEVELS + 1)[1:-1] ** 2)
    groups = (bins == number for number in range(_LEVELS))
    smooth = (group & (edges <= np.median(edges[group])) for group in groups if group.sum() >= _MIN_SITES)
    return tuple((rounded(levels[sites].mean()), rounded(robust_sigma(detail[sites]) ** 2)) for sites in smooth)


def image_noise(
    curve: NoiseCurve, convert: Callable[[Words], Floats], frames: Iterable[Array]
) -> tuple[float, float] | None:
    """The shot and read variance of the pixels that `convert` makes, or None if the curve is empty.

    Noise is added to the frames and passed through `convert`, so its resampling, gain and camera curve all count.
    """
    if not curve:
        return None
    random, samples = np.random.default_rng(0), []
    variances = np.interp(np.arange(65536), *np.transpose(curve))
    sigmas = np.sqrt(np.maximum(variances - _ROUNDING_VARIANCE, 0)).astype(np.float32)
    for frame in (np.asarray(frame, np.uint16) for frame in frames):
        noisy = frame + sigmas[frame] * random.standard_normal(frame.shape, np.float32)
        image, other = (convert(np.rint(pixels).clip(0, 65535).astype(np.uint16)) for pixels in (frame, noisy))
        samples.append(np.array([image, np.square(other - image)])[:, ::2, ::2][:, image[::2, ::2] != 0])
    values, squares = np.hstack([np.empty((2, 0)), *samples])
    if len(values) < _MIN_SITES or not squares.any():
        return None
    values, weights = values.clip(0), np.ones(len(values))
    for _ in range(3):  # a squared deviation is as uncertain as it is large
        shot, read = np.polyfit(values, squares, 1, w=weights).clip(0)
        weights = 1 / (shot * values + read + 0.02 * squares.mean())
    return rounded(shot), rounded(read)


def rounded(value: float) -> float:
    return float(f"{value:.4g}")

"""What varies from capture to capture: the sensor's noise, the LED's brightness and the image's position."""

from dataclasses import dataclass

import cv2
import numpy as np

from labcapture.data.images import resize
from labcapture.data.noise_record import Noise
from labcapture.optics.noise import grain_weights
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.model import Twin
from labcapture.twin.readings import Reading, root_of
from labcapture_hardware.base.arrays import Array, Floats

_HIGH_PASS_PX = 3.0
_GRAINS_PX = np.linspace(1, 6, 101)
_BLOCKS = 4  # across the frame; the two colours of their checkerboard are measured separately
_EDGE_PX = 2

Pair = tuple[Floats, Floats]  # a noise-free prediction and its capture


@dataclass(frozen=True)
class Randomness:
    noise: Noise
    gain_spread: Reading  # a standard deviation, as a share
    shake_px: Reading  # a standard deviation along each axis, in source pixels


def measure_randomness(twin: Twin, pairs: list[Pair]) -> Randomness:
    black, pattern = (resize(one, *twin.capture_shape) for one in (twin.black, twin.vignetting))
    scale = twin.black.shape[1] / twin.capture_shape[1]
    found = np.array(list(map_in_threads(lambda pair: _changes(pair[0] - black, pair[1] - black, pattern), pairs)))
    changes, weights = found[:, 0], 1 / (1 / found[:, 1]).sum(axis=1)
    shifts = np.concatenate([changes[..., axis] for axis in (1, 2)]) * scale
    gain_spread = root_of(*_shared_variance(changes[..., 0], weights[:, 0]))
    return Randomness(_noise(pairs), gain_spread, root_of(*_shared_variance(shifts, weights[:, 1:].T.ravel())))


def high_pass(error: Floats) -> Floats:
    return np.asarray(error - cv2.GaussianBlur(error, (0, 0), _HIGH_PASS_PX))


def _changes(light: Floats, captured: Floats, vignetting: Floats) -> Array:
    """For each half of the frame: the change of gain, x and y that fits the capture, and each one's weight."""
    picture = cv2.GaussianBlur(light / vignetting, (0, 0), 1.0)  # dust does not move with the picture
    slopes = (cv2.Sobel(picture, -1, *orders, scale=1 / 8) * vignetting for orders in ((1, 0), (0, 1)))
    columns = np.stack([light, *slopes, captured - light])[:, _EDGE_PX:-_EDGE_PX, _EDGE_PX:-_EDGE_PX]
    products = np.zeros((2, 4, 4))
    for row, strip in enumerate(np.array_split(columns, _BLOCKS, axis=1)):
        for column, block in enumerate(np.array_split(strip, _BLOCKS, axis=2)):
            flat = block.reshape(4, -1)
            products[(row + column) % 2] += flat @ flat.T
    inverse = np.linalg.inv(products[:, :3, :3] + (1e-9 * products[:, :1, :1] + 1e-30) * np.eye(3))
    return np.array([(inverse @ products[:, :3, 3:])[..., 0], 1 / np.diagonal(inverse, axis1=1, axis2=2)])


def _shared_variance(halves: Array, weights: Array) -> tuple[float, float]:
    """The covariance of two halves and its uncertainty. Noise and most model errors differ between them."""
    weights = np.minimum(weights, np.median(weights))
    weights = weights / weights.sum()
    products = (halves - weights @ halves).prod(axis=1) / max(1 - weights @ weights, 0.1)
    variance = float(weights @ products)
    # A few products show their own scatter poorly, so it is at least that of normal values.
    normal = float(np.sqrt(((weights @ np.square(halves - weights @ halves)).prod() + variance**2) * weights @ weights))
    return variance, max(float(np.linalg.norm(weights * (products - variance))), normal)


def _noise(pairs: list[Pair]) -> Noise:
    """From the high-pass residual: its variance as a linear function of the signal, and its grain."""

    def sample(pair: Pair) -> Array:
        fine = high_pass(pair[1] - pair[0])
        here = np.s_[::3, :-1:3]
        return np.array([pair[0][here].clip(0), np.square(fine[here]), fine[here] * fine[::3, 1::3]]).reshape(3, -1)

    level, square, with_next = np.hstack(list(map_in_threads(sample, pairs))).astype(float)
    kept, correlation = np.transpose([_after_high_pass(grain_px) for grain_px in _GRAINS_PX])
    nearest = int(abs(correlation - with_next.sum() / (square.sum() or 1)).argmin())
    grain_px, square = round(float(_GRAINS_PX[nearest]), 2), square / kept[nearest]
    floor, slope = np.linalg.lstsq(np.column_stack([np.ones_like(level), level]), square)[0]
    if slope <= 0:
        return Noise(floor=square.mean(), grain_px=grain_px)
    floor, slope = (floor, slope) if floor >= 0 else (0.0, square.mean() / level.mean())
    return Noise(floor=floor, slope=slope, grain_px=grain_px)


def _after_high_pass(grain_px: float) -> tuple[float, float]:
    """The share of the variance of such noise that the filter keeps, and the correlation of neighbouring pixels."""
    weights = np.pad(grain_weights(grain_px), 15).astype(np.float32)
    kernel = high_pass(np.outer(weights, weights))
    kept = float(np.square(kernel).sum())
    return kept, float((kernel[1:] * kernel[:-1]).sum()) / kept

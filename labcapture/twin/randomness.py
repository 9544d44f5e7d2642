"""What varies from capture to capture: the sensor's noise, the LED's brightness and the image's position."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from labcapture.data.noise_record import Noise
from labcapture.data.pixels import resize
from labcapture.optics.noise import grain_weights
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.model import Twin, apply_response
from labcapture.twin.pairs import MAX_FITTED_PIXELS, MIN_PAIRS, CapturePairs
from labcapture.twin.readings import Reading, root_of
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.progress import Progress

_MAX_PAIRS = 100
_HIGH_PASS_PX = 3.0
_LEAST_CAMERA_VARIANCE = 1e-7  # of the squared level: the shot noise of ten million electrons
_GRAINS_PX = np.linspace(1, 6, 101)
_BLOCKS = 4  # across the frame; the two colours of their checkerboard are measured separately
_EDGE_PX = 2
_MIN_TREND_PAIRS = 8
_FAINT_SPOT = 0.1  # of the picture
_SHAKE_ERRORS = (0.06, 0.008)  # relative and in px: the slopes hold noise, and the exposure averages
_MISFIT_AS_GAIN = 0.15  # of the variance of a model error between blocks, the share that they may all have in common


class Pair(NamedTuple):
    predicted: Floats
    captured: Floats
    brightness: float  # the factor of the twin's hot spot


@dataclass(frozen=True)
class Randomness:
    noise: Noise
    gain_spread: Reading  # a standard deviation, as a share
    shake_px: Reading  # a standard deviation along each axis, in source pixels

    def for_twin(self) -> dict[str, object]:
        """The fields of a `TwinFile`, within its limits."""
        gain_spread, shake_px = min(self.gain_spread.value, 10), min(self.shake_px.value, 1000)
        return {"noise": self.noise, "gain_spread": gain_spread, "shake_px": shake_px}


def measure_randomness(twin: Twin, captured: CapturePairs, progress: Progress) -> Randomness:
    """From the first pairs. Gain and position are measured away from a hot spot, which need not follow them."""

    def predict(index: int) -> Pair:
        source, capture = captured.read(index)
        return Pair(twin(source), capture, float((apply_response(source, twin.response) * twin.spot_weights).sum()))

    count = min(len(captured), _MAX_PAIRS, max(MAX_FITTED_PIXELS // math.prod(twin.capture_shape), MIN_PAIRS))
    pairs = list(progress.track(map_in_threads(predict, range(count)), "Measuring noise and vibration", count))
    black, pattern, spot = (resize(one, *twin.capture_shape) for one in (twin.black, twin.vignetting, twin.hot_spot))
    scale, unit = twin.black.shape[1] / twin.capture_shape[1], _FAINT_SPOT * twin.metadata.gain
    clear = 1 / (1 + np.square(cv2.GaussianBlur(abs(spot) + abs(black - np.median(black)), (0, 0), 2) / unit))

    def measure(pair: Pair) -> tuple[Array, float]:
        added = black + spot * np.float32(pair.brightness)
        return _changes(pair.predicted - added, pair.captured - added, pattern, clear)

    measured = list(map_in_threads(measure, pairs))
    found, misfits = map(np.array, zip(*measured, strict=True))
    changes, weights = found[:, 0], 1 / (1 / found[:, 1]).sum(axis=1)
    shifts = np.concatenate([changes[..., axis] for axis in (1, 2)]) * scale
    gains = _unrelated(changes[..., 0], np.array([pair.brightness for pair in pairs]))
    variance, uncertainty = _shared_variance(gains, weights[:, 0])
    gain_spread = root_of(variance, math.hypot(uncertainty, _MISFIT_AS_GAIN * np.median(misfits)))
    return Randomness(
        _noise(pairs), gain_spread, root_of(*_shared_variance(shifts, weights[:, 1:].T.ravel())).widened(*_SHAKE_ERRORS)
    )


def high_pass(error: Floats) -> Floats:
    return np.asarray(error - cv2.GaussianBlur(error, (0, 0), _HIGH_PASS_PX))


def _changes(light: Floats, captured: Floats, vignetting: Floats, weights: Floats) -> tuple[Array, float]:
    """For each half of the frame, the change of gain, x and y that fits the capture, and each one's weight.

    Also the variance of the gain between blocks, which shows how well the twin fits.
    """
    picture = cv2.GaussianBlur(light / vignetting, (0, 0), 1.0)  # dust does not move with the picture
    slopes = [cv2.Sobel(picture, -1, *orders, scale=1 / 8) * vignetting for orders in ((1, 0), (0, 1))]
    error = captured - light
    # A broad model error would pass for a shift, so shifts are measured on the detail.
    width_px = max(min(light.shape) // 6, 5) | 1
    detail = [one - cv2.blur(one, (width_px, width_px)) for one in (*slopes, error)]
    columns = (np.stack([light, *detail, error]) * weights)[:, _EDGE_PX:-_EDGE_PX, _EDGE_PX:-_EDGE_PX]
    blocks = [block for strip in np.array_split(columns, _BLOCKS, 1) for block in np.array_split(strip, _BLOCKS, 2)]
    products = np.array([flat @ flat.T for flat in (block.reshape(len(block), -1) for block in blocks)], float)
    is_white = np.indices((_BLOCKS, _BLOCKS)).sum(axis=0).ravel() % 2 == 0
    halves = np.array([products[is_white].sum(axis=0), products[~is_white].sum(axis=0)])
    inverse = np.linalg.inv(halves[:, :3, :3] + (1e-9 * halves[:, :1, :1] + 1e-30) * np.eye(3))
    changes = (inverse @ halves[:, :3, 3:4])[..., 0]
    power, with_error = products[:, 0, 0] + 1e-30, products[:, 0, 4]
    changes[:, 0] = halves[:, 0, 4] / (halves[:, 0, 0] + 1e-30)
    misfit = float(np.average(np.square(with_error / power - changes[:, 0].mean()), weights=power))
    return np.array([changes, 1 / np.diagonal(inverse, axis1=1, axis2=2)]), misfit


def _unrelated(gains: Array, brightness: Array) -> Array:
    """An LED does not know the image. What follows its brightness is an error in the response or the black level."""
    if len(gains) < _MIN_TREND_PAIRS:
        return gains
    trend = np.vander(np.log(brightness.clip(0) + 0.1 * abs(brightness).mean() + 1e-30), 3)
    return np.asarray(
        (gains - trend @ np.linalg.lstsq(trend, gains)[0]) * math.sqrt((len(gains) - 1) / (len(gains) - 3))
    )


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
        fine = high_pass(pair.captured - pair.predicted)
        here = np.s_[::3, :-1:3]
        return np.array([pair.predicted[here].clip(0), np.square(fine[here]), fine[here] * fine[::3, 1::3]]).reshape(
            3, -1
        )

    level, square, with_next = np.hstack(list(map_in_threads(sample, pairs))).astype(float)
    kept, correlation = np.transpose([_after_high_pass(grain_px) for grain_px in _GRAINS_PX])
    nearest = int(abs(correlation - with_next.sum() / (square.sum() or 1)).argmin())
    grain_px, square = round(float(_GRAINS_PX[nearest]), 2), square / kept[nearest]
    if square.mean() < _LEAST_CAMERA_VARIANCE * level.mean() ** 2:  # the fit's own smooth error, which has no grain
        grain_px = 1.0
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

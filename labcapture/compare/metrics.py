"""SSIM (Wang 2004: Gaussian 11 x 11 window, sigma 1.5, valid region, range 1) and RMSE, without torch.

With s = a + b and d = a - b, each of SSIM's two factors has the form (p(s) - p(d) + 2C) / (p(s) + p(d) + 2C), where p
is the squared local mean or the local variance. That takes four filters where the textbook form takes five.
"""

import math
import threading
from collections.abc import Iterator
from typing import Literal, NamedTuple

import cv2
import numpy as np

from labcapture.data.pixels import to_grey, to_unit
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

WINDOW_PX = 11
SIGMA_PX = 1.5
C1, C2 = 0.01**2, 0.03**2
VALID = slice(WINDOW_PX // 2, -(WINDOW_PX // 2))

Normalize = Literal["robust", "peak", "minmax", "none"]

MAX_PEAK = 1.5  # SSIM's constants assume a range of about 1
STRIP_PX = 1 << 20  # a larger image is scored in strips, so that memory does not grow with it

_scratch = threading.local()


class Scale(NamedTuple):
    """The values, on the 0 to 1 scale of the stored image, that become 0 and 1."""

    low: float = 0.0
    high: float = 1.0

    def __call__(self, image: Array) -> Floats:
        """float32. It is black if there is no range."""
        unit = to_unit(image)
        if self.high <= self.low:
            return np.zeros(image.shape, np.float32)
        unit = unit - np.float32(self.low) if self.low else unit
        return unit if self.high - self.low == 1 else unit / np.float32(self.high - self.low)


def ssim_rmse(a: Array, b: Array) -> tuple[float, float]:
    """Return the SSIM and RMSE of two grey (H, W) or colour (H, W, 3) images. uint8 and uint16 span 0 to 1.

    Colour SSIM is the mean over channels. The function is thread-safe, and threads run in parallel.
    """
    check_shapes(a.shape, b.shape, a.shape[:2])
    return scaled_ssim_rmse(a, b, Scale(), Scale())


def scaled_ssim_rmse(a: Array, b: Array, scale_a: Scale, scale_b: Scale) -> tuple[float, float]:
    similarity = squared_error = 0.0
    for rows in strips(a, WINDOW_PX - 1):
        part_a, part_b = scale_a(a[rows]), scale_b(b[rows])
        similarity += _ssim(part_a, part_b) * (len(part_a) - WINDOW_PX + 1)
        new = WINDOW_PX - 1 if rows.start else 0
        squared_error += cv2.norm(part_a[new:], part_b[new:], cv2.NORM_L2SQR)
    return similarity / (len(a) - WINDOW_PX + 1), math.sqrt(squared_error / a.size)


def strips(image: Array, overlap: int = 0) -> Iterator[slice]:
    step = max(STRIP_PX // image[0].size, 1 + overlap)
    return (slice(start, start + step + overlap) for start in range(0, max(len(image) - overlap, 1), step))


def normalized(image: Array, how: Normalize = "peak") -> Floats:
    """One image as float32, scaled as `compare` scales it."""
    return scale_of(image, how)(image)


def normalized_pair(a: Array, b: Array, how: Normalize) -> tuple[Floats, Floats]:
    scale_a, scale_b = scales_of(a, b, how)
    return scale_a(a), scale_b(b)


def scales_of(a: Array, b: Array, how: Normalize) -> tuple[Scale, Scale]:
    """Small bright features are far above a local mean. If both images have them, both are dimmed by one factor."""
    scale_a, scale_b = scale_of(a, how), scale_of(b, how)
    if how != "robust":
        return scale_a, scale_b
    if min(scale_a.high, scale_b.high) <= 0:  # the capture of a black image is only noise, which must not be magnified
        return scale_of(a, "peak"), scale_of(b, "peak")
    excess = peak_of(a) / scale_a.high / MAX_PEAK
    excess = max(min(excess, peak_of(b) / scale_b.high / MAX_PEAK), 1) if excess > 1 else 1
    return Scale(0, scale_a.high * excess), Scale(0, scale_b.high * excess)


def scale_of(image: Array, how: Normalize) -> Scale:
    """`robust` takes the brightest local mean, since noise raises the maximum of a dim image by a quarter.

    It is at least the RMS, since an image that is almost all noise has a local mean near 0.
    """
    if how == "none":
        return Scale()
    if how == "robust":
        power = sum(cv2.norm(to_unit(image[rows]), cv2.NORM_L2SQR) for rows in strips(image))
        return Scale(0, max(_brightest_local_mean(image), math.sqrt(power / image.size)))
    return Scale(float(to_unit(image.min(keepdims=True)).item()) if how == "minmax" else 0, peak_of(image))


def peak_of(image: Array) -> float:
    return float(to_unit(image.max(keepdims=True)).item())


def match_channels(a: Array, b: Array) -> tuple[Array, Array]:
    """If one image is grey and the other is in colour, average the channels of the latter."""
    if a.ndim == b.ndim:
        return a, b
    grey_a, grey_b = (np.concatenate([to_grey(image[rows]) for rows in strips(image)]) for image in (a, b))
    return grey_a, grey_b


def _brightest_local_mean(image: Array) -> float:
    """Over a square of 1/24 of the shorter side, and at least 5 pixels."""
    side = max(min(image.shape[:2]) // 24 | 1, 5)
    if image.size > STRIP_PX:  # means of blocks first, which a square of several blocks averages in turn
        block = max(side // 5, 1)
        rows = range(0, len(image) - block + 1, block)
        size = (image.shape[1] // block, 1)
        image = np.vstack([cv2.resize(to_unit(image[r : r + block]), size, interpolation=cv2.INTER_AREA) for r in rows])
        side = 5
    return float(cv2.blur(to_unit(image), (side, side), borderType=cv2.BORDER_REFLECT).max())


def _ssim(a: Floats, b: Floats) -> float:
    values, means, squares = _buffers(a.shape, np.float64 if _has_flat_areas(a, b) else np.float32)
    np.add(a, b, out=values[0], dtype=values.dtype)
    np.subtract(a, b, out=values[1], dtype=values.dtype)
    # Variances are taken about a typical level, or float32 would lose them in flat, bright areas.
    level = values[:, ::16, ::16].mean(axis=(1, 2), keepdims=True)
    values -= level
    window_mean(values, means)
    window_mean(np.square(values, out=values), squares)
    squares -= np.square(means, out=values)
    means += level
    structure = _factor(squares, C2, values[0])
    structure *= _factor(np.square(means, out=means), C1, values[0])
    channels = a.size // (a.shape[0] * a.shape[1])
    return float(sum(cv2.mean(structure[VALID, VALID])) / channels)


def check_shapes(a: tuple[int, ...], b: tuple[int, ...], frame: tuple[int, ...]) -> None:
    if a != b:
        raise InputError(f"Images of the shapes {a} and {b} cannot be compared.")
    if min(frame) < WINDOW_PX:
        raise InputError(
            f"SSIM needs images of at least {WINDOW_PX} x {WINDOW_PX} pixels; got {frame[1]} x {frame[0]}."
        )


def window_mean(stack: Floats, out: Floats) -> None:
    """Filter a contiguous (N, H, W) or (N, H, W, 3) stack as one tall image. Only the valid regions are correct."""
    tall, window = (-1, *stack.shape[2:]), (WINDOW_PX, WINDOW_PX)
    cv2.GaussianBlur(stack.reshape(tall), window, SIGMA_PX, dst=out.reshape(tall), borderType=cv2.BORDER_CONSTANT)


def _factor(powers: Floats, constant: float, spare: Floats) -> Floats:
    of_sum, of_difference = powers
    of_sum += 2 * constant
    np.add(of_sum, of_difference, out=spare)
    of_sum -= of_difference
    of_sum /= spare
    return np.asarray(of_sum)


def _has_flat_areas(a: Floats, b: Floats) -> bool:
    """Over large areas of exactly one level, as in a test chart, float32's rounding errors do not average out."""
    sample = a[::16, ::16] + b[::16, ::16]
    return bool(np.count_nonzero(sample[:, 1:] == sample[:, :-1]) > 0.2 * sample.size)


def _buffers(shape: tuple[int, ...], dtype: type[np.float32 | np.float64]) -> Floats:
    """Kept between calls, since allocation takes longer than the arithmetic."""
    if getattr(_scratch, "kind", None) != (shape, dtype):
        _scratch.kind, _scratch.buffers = (shape, dtype), np.empty((3, 2, *shape), dtype)
    buffers: Floats = _scratch.buffers
    return buffers

"""SSIM (Wang 2004: Gaussian 11 x 11 window, sigma 1.5, valid region, range 1) and RMSE, without torch.

With s = a + b and d = a - b, each of SSIM's two factors has the form (p(s) - p(d) + 2C) / (p(s) + p(d) + 2C), where p
is the squared local mean or the local variance. That takes four filters where the textbook form takes five.
"""

import math
import threading
from typing import Literal

import cv2
import numpy as np

from labcapture.data.images import to_unit
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

WINDOW_PX = 11
SIGMA_PX = 1.5
C1, C2 = 0.01**2, 0.03**2
VALID = slice(WINDOW_PX // 2, -(WINDOW_PX // 2))

Normalize = Literal["peak", "minmax", "none"]

_scratch = threading.local()


def ssim_rmse(a: Array, b: Array) -> tuple[float, float]:
    """Return the SSIM and RMSE of two grey (H, W) or colour (H, W, 3) images. uint8 and uint16 span 0 to 1.

    Colour SSIM is the mean over channels. The function is thread-safe, and threads run in parallel.
    """
    check_shapes(a.shape, b.shape, a.shape[:2])
    a, b = to_unit(a), to_unit(b)
    values, means, squares = _buffers(a.shape, np.float64 if _has_flat_areas(a, b) else np.float32)
    np.add(a, b, out=values[0], dtype=values.dtype)
    np.subtract(a, b, out=values[1], dtype=values.dtype)
    rmse = math.sqrt(cv2.norm(values[1], cv2.NORM_L2SQR) / a.size)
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
    return sum(cv2.mean(structure[VALID, VALID])) / channels, rmse


def normalized(image: Array, how: Normalize = "peak") -> Floats:
    """float32, divided by its own maximum, stretched from its minimum to its maximum, or as it is.

    If the divisor is not positive, the result is black.
    """
    if how == "none":
        return to_unit(image)
    low, high = float(image.min()) if how == "minmax" else 0.0, float(image.max())
    if high <= low:
        return np.zeros(image.shape, np.float32)
    return np.divide(image - np.float32(low) if low else image, np.float32(high - low), dtype=np.float32)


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

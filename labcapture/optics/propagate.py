"""Eq. 2: from the field in the pupil to the intensity on each image pixel, for NumPy arrays and torch tensors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

ArrayOrTensor = Any


def pupil_cells(samples: int) -> tuple[Floats, Array]:
    """The centres of square cells across the aperture, in radii, and which of them lie in the disc."""
    centres = (np.arange(samples) + 0.5) * 2 / samples - 1
    return centres, centres[:, None] ** 2 <= 1 - centres**2


def check_psf_size(size_px: int) -> None:
    if size_px % 2 == 0:
        raise InputError(f"A PSF needs an odd size, so that it has a central pixel; got {size_px}.")


def pixel_weights(samples: int, pitch: float, size_px: int) -> Floats:
    """Weights that integrate a far field exactly over pixels of `pitch` λf/D: shape (2, pixels, samples).

    The power is band-limited, so samples at whole (index 0) and half (index 1) multiples of λf/D determine it.
    It repeats every `samples` λf/D; pixels beyond that one period are left out, so no light is counted twice.
    """
    reach_px = min(size_px // 2, math.ceil(samples / 2 / pitch - 0.5))
    edges = np.clip((np.arange(-reach_px, reach_px + 2) - 0.5) * pitch / samples, -0.5, 0.5)
    # The integral of exp(-2πi x lag) over each pixel. Powers take a tenth of the time of as many exponentials.
    integrals = np.diff(np.vander(np.exp(-2j * np.pi * edges), samples + 1, increasing=True), axis=0)
    integrals[:, 0] = np.diff(edges)
    integrals[:, 1:] *= 1j / (2 * np.pi * np.arange(1, samples + 1))
    weights = np.fft.irfft(integrals)
    return np.stack([weights[:, 0::2], weights[:, 1::2]])


def half_sample_ramp(samples: int) -> Array:
    """The tilt that moves a far field by half of λf/D."""
    return np.exp(-1j * np.pi * np.arange(samples) / samples)


def integrate_pixels(
    field: ArrayOrTensor, ramp: ArrayOrTensor, weights: ArrayOrTensor, power: Callable[[ArrayOrTensor], ArrayOrTensor]
) -> ArrayOrTensor:
    """The light on each pixel that `weights` cover. Over an unbounded window it would sum to that of |field|².

    `power` is |FT|² with NumPy's forward sign and layout. Four transforms, offset by half a sample, replace one
    padded transform, which would need four times the memory.
    """
    rows = [power(one) @ weights[0].T + power(one * ramp) @ weights[1].T for one in (field, field * ramp[:, None])]
    return (weights[0] @ rows[0] + weights[1] @ rows[1]).clip(0)


def phase_steps_rad(chebyshev: ArrayOrTensor, table: ArrayOrTensor, inside: ArrayOrTensor) -> ArrayOrTensor:
    """For each profile, the larger of the steps to the next sample in x and y, at about 256 x 256 points."""
    chosen = slice(0, -1, max(len(table) // 256, 1))
    values, steps = table[chosen], (table[1:] - table[:-1])[:: chosen.step]
    in_x, in_y = abs(values @ chebyshev @ steps.T), abs(steps @ chebyshev @ values.T)
    return (in_x + (in_y - in_x).clip(0))[:, inside[chosen, chosen]]


def power_weighted_mean(values: ArrayOrTensor, amplitude: ArrayOrTensor) -> ArrayOrTensor:
    """The mean of (profiles, points), with each profile weighted by its power."""
    return (values.mean(1) * amplitude**2).sum() / (amplitude**2).sum().clip(1e-30)


def aliased_share(steps_rad: ArrayOrTensor, amplitude: ArrayOrTensor) -> float:
    """The share of the light from parts of the pupil where the phase changes by more than π per sample."""
    return float(power_weighted_mean((steps_rad > math.pi) * 1.0, amplitude))

"""The optics that need no metasurface: a lens out of focus, and a stopped-down iris."""

import math
from itertools import product

import numpy as np
from scipy import fft, special

from labcapture.audit.measure import COARSE_CYCLES
from labcapture.optics.design import Design, Profile
from labcapture_hardware.base.arrays import Floats

CLEAR = Design(profiles=(Profile(amplitude=1),))
_DEFOCUS_TERM = 4  # OSA j
_FIRST_ZERO = 3.8317  # of the Bessel function J1


def defocus_design(like: Design, diameter_px: float) -> Design:
    """A clear aperture, defocused so that its rays fill a disc of this diameter."""
    # The unit-RMS term has an edge slope of 4√3 rad per radius, and a slope of π moves a ray by λf/D.
    coefficient_rad = diameter_px / 2 * like.pixel_pitch() * math.pi / (4 * math.sqrt(3))
    profile = Profile(amplitude=1, zernike_rad=(*[0.0] * (_DEFOCUS_TERM - 1), coefficient_rad))
    return like.model_copy(update={"profiles": (profile,), "stand_in": False})


def circular_psf(cutoff: float, diameter_px: float, shape: tuple[int, int]) -> Floats:
    """A round pupil that passes up to `cutoff` cycles per pixel, with this much defocus, integrated over pixels.

    Hopkins' integral gives its transfer function in milliseconds, with no limit on the defocus.
    """
    size = 2 * max(shape)
    table = np.linspace(0, min(cutoff, 1.5), 4 * size)
    values = circular_transfer(table, cutoff, diameter_px)
    rows, columns = np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)
    transfer = sum(
        np.interp(np.hypot(rows + y, columns + x), table, values, right=0) * np.sinc(rows + y) * np.sinc(columns + x)
        for y, x in product((-1, 0, 1), (-1, 0))
    )
    return np.asarray(fft.fftshift(fft.irfft2(transfer)), np.float32)


def circular_transfer(per_px: Floats, cutoff: float, diameter_px: float) -> Floats:
    """The overlap of two shifted pupils, along the shift."""
    shift = np.minimum(per_px / cutoff, 1).astype(np.float32)[:, None]
    points = 128 + 4 * math.ceil(diameter_px)
    along = (1 - shift) * ((np.arange(points, dtype=np.float32) + 0.5) / points)
    chords = np.sqrt(np.maximum(1 - (along + shift) ** 2, 0)) * np.cos(along * (math.pi * diameter_px * cutoff * shift))
    return np.asarray(4 / math.pi * ((1 - shift) * chords).mean(axis=1))


def defocus_with(contrast: float, cutoff: float, shape: tuple[int, int]) -> float:
    """The smallest diameter, in pixels, whose coarse contrast is this. 0 if a sharp lens has no more."""
    per_px, phases = COARSE_CYCLES / max(shape), np.linspace(_FIRST_ZERO, 1e-6, 200)
    sharp = circular_transfer(np.array([per_px]), cutoff, 0)[0] * np.sinc(per_px)
    phase = np.interp(contrast, sharp * 2 * special.j1(phases) / phases, phases)
    return round(float(phase / (math.pi * per_px * max(1 - per_px / cutoff, 0.1))), 1)


def iris_with(contrast: float, cutoff: float, shape: tuple[int, int]) -> float:
    """The share of the aperture's diameter whose coarse contrast is this."""
    per_px, shifts = COARSE_CYCLES / max(shape), np.linspace(1, 1e-6, 200)
    shift = np.interp(contrast, circular_transfer(shifts, 1, 0) * np.sinc(per_px), shifts)
    return min(float(per_px / shift / cutoff), 1.0)

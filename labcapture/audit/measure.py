"""Effective pixels: how many of a scene's spatial frequencies stay above the noise. For NumPy and torch alike."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import fft

from labcapture.audit.scenes import Scenes, picture, planes
from labcapture.data.noise_record import Noise
from labcapture.optics.blur import Blur
from labcapture.optics.noise import grain_weights, variance
from labcapture.optics.propagate import ArrayOrTensor
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

AVERAGED_FRAMES = 100
COARSE_CYCLES = 4  # across the image's longer side


def transfer_of(psf: ArrayOrTensor, shape: tuple[int, int], fft2: Callable[..., ArrayOrTensor]) -> ArrayOrTensor:
    """At an image's own frequencies, up to a shift. The parts of a PSF that is larger than the image are summed."""
    corners = product(range(0, psf.shape[-2], shape[0]), range(0, psf.shape[-1], shape[1]))
    return sum(fft2(psf[..., top : top + shape[0], left : left + shape[1]], shape) for top, left in corners)


def signal_to_noise(
    transfer: ArrayOrTensor, power: ArrayOrTensor, mean_capture: ArrayOrTensor, noise: Noise
) -> ArrayOrTensor:
    """|H|² S / N at each frequency. The ratios of the colour channels add, since an attacker can combine them."""
    if transfer.ndim == 2:
        signal = (transfer * transfer.conj()).real * power[range(len(power)), range(len(power))].real
    else:
        signal = (transfer[:, :, None] * power * transfer.conj()[:, None]).real.sum((1, 2))
    return (signal / variance(mean_capture.mean((1, 2)), noise).clip(1e-20)[:, None, None]).sum(0).clip(0)


def effective_px(ratios: ArrayOrTensor) -> ArrayOrTensor:
    """The side of a sharp picture with as many recoverable values."""
    return (ratios / (1 + ratios)).sum() ** 0.5


def bits(ratios: Floats) -> float:
    return float(np.log2(1 + ratios).sum() / 2)


def exposed(psf: Floats, scenes: Scenes) -> Floats:
    """Scaled so that the brightest pixel of a white frame is 1."""
    white = float(blurred(psf, np.ones_like(scenes.mean[None])).max())
    if white <= 1e-6 * abs(psf).sum():
        raise InputError("None of this PSF's light reaches the image.", "Check its scale and its centre.")
    return np.asarray(psf / white, np.float32)


def ratios_of(psf: Floats, scenes: Scenes, noise: Noise) -> Floats:
    """For a PSF that is `exposed`, and the noise of images whose white is 1."""
    transfer = transfer_of(psf, scenes.shape, fft.fft2)
    ratios = signal_to_noise(transfer, scenes.power, blurred(psf, scenes.mean[None])[0], noise)
    rows, columns = (_sampling_gain(size_px, noise.grain_px) for size_px in scenes.shape)
    return np.asarray(ratios * rows[:, None] * columns)


def effective_px_of(psf: Floats, scenes: Scenes, noise: Noise) -> float:
    return float(effective_px(ratios_of(exposed(psf, scenes), scenes, noise)))


def blurred(psf: Floats, images: Floats) -> Floats:
    """Of (N, channels, H, W) images."""
    blur = Blur(psf, images.shape[-2:])
    return planes(np.array([blur(picture(image)) for image in images]))


def in_grey(psf: Floats) -> Floats:
    """The mean response to grey light."""
    return np.asarray(psf.sum(1).mean(0) if psf.ndim == 4 else psf)


def coarse_contrast(psf: Floats, shape: tuple[int, int]) -> float:
    """The modulation transfer at `COARSE_CYCLES`, averaged over directions."""
    grey, angles = in_grey(psf), np.linspace(0, math.pi, 16, endpoint=False)[:, None]
    rows, columns = (
        np.exp(-2j * math.pi * COARSE_CYCLES / max(shape) * part(angles) * np.arange(size))
        for part, size in zip((np.sin, np.cos), grey.shape, strict=True)
    )
    return float(abs((rows @ grey * columns).sum(1)).mean() / grey.sum())


def _sampling_gain(size_px: int, grain_px: float) -> Array:
    """Between a camera's samples the noise is interpolated, and nothing finer than they are is recorded."""
    per_px, weights = np.fft.fftfreq(size_px), grain_weights(grain_px)
    density = abs(np.exp(-2j * math.pi * np.outer(per_px, range(len(weights)))) @ weights) ** 2
    return np.asarray((abs(per_px) <= 0.5 / grain_px) / np.maximum(density, 1e-6))

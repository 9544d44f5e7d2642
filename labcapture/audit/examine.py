"""One PSF under attack: its figures, its curves, and examples of what can be restored."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from labcapture.audit import measure
from labcapture.audit.scenes import Scenes, ring_means
from labcapture.audit.summary import Figures
from labcapture.data.noise_record import Noise
from labcapture.optics.noise import with_noise
from labcapture.optics.wiener import Wiener
from labcapture_hardware.base.arrays import Floats


@dataclass(frozen=True)
class Examined:
    """The curves have one value for each whole number of cycles across the image. Pictures are (N, channels, H, W)."""

    figures: Figures
    mtf: Floats
    noise_floor: Floats  # the MTF at which signal and noise are equal
    captures: Floats
    restored: Floats


def examine(name: str, psf: Floats, light: float | None, scenes: Scenes, noise: Noise, examples: Floats) -> Examined:
    """`noise` is that of images whose white is 1."""
    psf = measure.exposed(psf, scenes)
    ratios, grey = measure.ratios_of(psf, scenes, noise), measure.in_grey(psf)
    figures = Figures(
        name=name,
        effective_px=measure.effective_px(ratios),
        averaged_effective_px=measure.effective_px(measure.AVERAGED_FRAMES * ratios),
        bits=measure.bits(ratios),
        contrast=measure.coarse_contrast(psf, scenes.shape),
        light=light,
    )
    squared = abs(measure.transfer_of(grey / grey.sum(), scenes.shape, fft.fft2)) ** 2
    random = np.random.default_rng(0)
    captures = with_noise(measure.blurred(psf, examples), noise, lambda shape: random.standard_normal(shape, "f4"))
    return Examined(figures, *curves(squared, ratios), *restored(psf, captures, examples))


def curves(squared_mtf: Floats, ratios: Floats) -> tuple[Floats, Floats]:
    """The RMS over each ring of frequencies, and the noise floor. They are NaN where there is no signal."""
    mtf, ratio = (np.where(one > 0, one, np.nan) for one in map(ring_means, (squared_mtf, ratios)))
    return np.sqrt(mtf), np.sqrt(mtf / ratio)


def restored(psf: Floats, captures: Floats, sources: Floats) -> tuple[Floats, Floats]:
    """The captures at the sources' brightness, and after a Wiener filter."""
    wiener = Wiener(psf, sources.shape[-2:])
    wiener.tune(captures, sources)
    return wiener.at_source_level(captures), wiener(captures)

"""`lowpass`: a design that keeps a defocus's coarse contrast, and pushes all finer detail below the noise."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from labcapture.audit import measure
from labcapture.audit.penalty import Recoverable
from labcapture.audit.plain_optics import circular_psf, defocus_design
from labcapture.audit.scenes import Scenes, check_size, frequencies, measure_scenes, typical_scenes
from labcapture.data.imageset import open_set
from labcapture.data.noise_record import Noise
from labcapture.optics.design import Design, Profile, load_design, save_design
from labcapture.optics.metasurface import Metasurface
from labcapture.optics.noise import SensorSettings
from labcapture.optics.psf import psf_size
from labcapture.optics.psf_cache import cached_psf
from labcapture.runtime.results import refuse_existing_file
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.progress import Progress

BLURS_PX = (4, 128)
_PAPER = Design(profiles=(Profile(amplitude=1 / 3),) * 3)
_STEPS, _TRIES = 200, 4
_RATE_RAD, _START_RAD = 0.015, 0.01
_MIN_LIGHT = 0.7  # of what the pillars can pass
_CYCLES_PER_BLUR = 0.5  # contrast is kept up to here, where a defocus has 0.72
_MARGIN = 0.96  # the penalty allows a small shortfall of contrast, so it aims at a little less blur
_SIDE_TIMES_BLUR = 2.7  # effective pixels times the blur, in image widths, as these designs come out


@dataclass(frozen=True)
class Lowpass:
    """The result of `design_lowpass`, with figures from a checked PSF."""

    design: Design
    blur_px: float
    effective_px: float
    defocus_effective_px: float
    contrast: float
    light: float

    def __str__(self) -> str:
        return (
            f"The design leaves {self.effective_px:.0f} effective pixels, where a defocus of {self.blur_px:.0f} px "
            f"leaves {self.defocus_effective_px:.0f}. Its contrast at {measure.COARSE_CYCLES} cycles across the image "
            f"is {self.contrast:.2f}, and it passes {self.light:.0%} of the light. These figures are without "
            "fabrication error; `audit` gives the tolerances."
        )


def design_lowpass(
    out: Path | str,
    *,
    blur_px: float | None = None,
    effective_px: float | None = None,
    dataset: Path | str | None = None,
    like: Design | Path | str | None = None,
    phase_error_rad: float = 0.0,
    sensor: SensorSettings | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Lowpass:
    """Write a design with the coarse contrast of a defocus of `blur_px`, or one that leaves at most `effective_px`.

    `dataset` gives the scenes, by default photographs of 256 px. `like` gives the geometry and the amplitudes, by
    default the paper's. With `phase_error_rad`, each step has a new fabrication error of this RMS.
    """
    out, progress, noise = Path(out), progress or Progress(), (sensor or SensorSettings()).noise()
    if (blur_px is None) == (effective_px is None):
        raise InputError("Give either --blur-px or --effective-px.", "The shipped `lowpass` has --blur-px 32.")
    if not 0 <= phase_error_rad <= 1:
        raise InputError(f"The phase error is {phase_error_rad:g} rad.", "Give 0 to 1 rad RMS.")
    refuse_existing_file(out, overwrite)
    geometry, scenes = load_design(like or _PAPER), typical_scenes()
    if dataset:
        with open_set(dataset) as images:
            check_size(images)
            scenes = measure_scenes(images, True, progress)
    product = _SIDE_TIMES_BLUR * math.sqrt(math.prod(scenes.shape))
    blur_px = product / max(effective_px, 1e-9) if effective_px is not None else blur_px or 0
    least_px, most_px = BLURS_PX[0], min(BLURS_PX[1], max(*scenes.shape, 32))  # a wider blur leaves the image
    if not least_px <= blur_px <= most_px:
        sides = f"{math.ceil(product / most_px)} to {math.floor(product / least_px)} effective pixels"
        raise InputError(f"That is out of range: a design has a blur of {least_px} to {most_px} px, or about {sides}.")
    for _ in range(_TRIES):
        design = _optimised(geometry, blur_px, scenes, noise, phase_error_rad, seed, progress)
        made = _measured(design, blur_px, scenes, noise, progress)
        if effective_px is None or made.effective_px <= effective_px:
            save_design(out, design)
            return made
        if blur_px == most_px:
            break
        blur_px = min(1.04 * blur_px * made.effective_px / effective_px, most_px)
    raise LabError(f"No design reached {effective_px:g} effective pixels. {made}", "Ask for more, or give a blur.")


def _optimised(
    geometry: Design, blur_px: float, scenes: Scenes, noise: Noise, error_rad: float, seed: int, progress: Progress
) -> Design:
    """Profiles that differ can also taper the aperture, so each starts from the defocus with its own noise."""
    random, pitch = np.random.default_rng(seed), geometry.pixel_pitch()
    table = defocus_design(geometry, blur_px).zernike_table()
    profiles = tuple(Profile(amplitude=profile.amplitude) for profile in geometry.profiles)  # in phase
    start = geometry.model_copy(update={"profiles": profiles, "stand_in": False})
    start = start.with_zernike(table + random.normal(0, _START_RAD, start.zernike_table().shape))
    samples = 64 * max(math.ceil(6 * blur_px * pitch / 64), 4)
    optics, recoverable = Metasurface(start, psf_size(scenes.shape), samples), Recoverable(scenes, noise)
    coarse = torch.from_numpy(frequencies(scenes.shape) <= max(_CYCLES_PER_BLUR / blur_px, 1 / min(scenes.shape)))

    def contrast(psf: Tensor) -> Tensor:
        transfer: Tensor = measure.transfer_of(psf / psf.sum(), scenes.shape, torch.fft.fft2)
        return transfer[coarse].abs()

    wanted = contrast(torch.from_numpy(circular_psf(pitch, _MARGIN * blur_px, scenes.shape)))
    min_light = _MIN_LIGHT * float(optics.throughput().detach())
    optimiser = torch.optim.Adam([optics.zernike_rad], _RATE_RAD, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    for _ in progress.track(range(_STEPS), f"Designing for a blur of {blur_px:.0f} px", _STEPS):
        with optics.with_phase_error(error_rad, lambda shape: torch.from_numpy(random.standard_normal(shape, "f4"))):
            psf = optics()
        shortfall = (wanted - contrast(psf)).relu().square().mean() + (1 - psf.sum() / min_light).relu().square() / 50
        optimiser.zero_grad()
        (recoverable(psf) + 1000 * shortfall + 10 * optics.aliasing_penalty()).backward()
        optimiser.step()
        schedule.step()
    return start.with_zernike(optics.zernike_rad.detach().numpy().astype(float).round(4))


def _measured(design: Design, blur_px: float, scenes: Scenes, noise: Noise, progress: Progress) -> Lowpass:
    psf = cached_psf(design, psf_size(scenes.shape), progress=progress).psf
    defocus = circular_psf(design.pixel_pitch(), blur_px, scenes.shape)
    own, plain = (measure.effective_px_of(one, scenes, noise) for one in (psf, defocus))
    return Lowpass(design, blur_px, own, plain, measure.coarse_contrast(psf, scenes.shape), float(psf.sum()))

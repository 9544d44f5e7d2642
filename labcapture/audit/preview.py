"""A preview of a design: its phase profiles, its PSF, and the audit of one image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import skimage

from labcapture.audit.examine import examine
from labcapture.audit.measure import effective_px_of
from labcapture.audit.plain_optics import circular_psf, defocus_with
from labcapture.audit.scenes import typical_scenes
from labcapture.audit.summary import Figures, identifies_blur
from labcapture.data.images import read_image
from labcapture.data.pixels import resize, to_grey
from labcapture.optics.design import Design, load_design
from labcapture.optics.noise import SensorSettings
from labcapture.optics.psf_cache import cached_psf
from labcapture.optics.zernike import zernike_phase
from labcapture_calibration.fitting.psf_shape import encircled_radius_px
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.progress import Progress

_PUPIL_PX, _IMAGE_PX = 384, 256
_SAMPLES = ("astronaut.png", "chelsea.png", "camera.png", "coffee.png")


@dataclass(frozen=True)
class DesignPreview:
    design: Design
    phases_rad: Floats  # (profiles, H, W), wrapped into 0 to 2π, and NaN outside the aperture
    psf: Floats  # cropped to its bright part
    radius_px: int  # encloses 90% of the light
    source: Floats
    blurred: Floats
    restored: Floats
    figures: Figures
    defocus_effective_px: float | None  # at the same coarse contrast, if that identifies a blur
    mtf: Floats  # as in `Examined`
    noise_floor: Floats


def preview_design(design: Path | str, image: Path | int = 0, progress: Progress | None = None) -> DesignPreview:
    """`image` is a file, or the number of a sample photograph. The figures are those of typical photographs."""
    loaded, source, scenes, noise = load_design(design), _square(image), typical_scenes(), SensorSettings().noise()
    psf = cached_psf(loaded, progress=progress).psf
    found = examine(str(design), psf, float(psf.sum()), scenes, noise, source[None, None])
    diameter_px = defocus_with(found.figures.contrast, loaded.pixel_pitch(), scenes.shape)
    plain_px = effective_px_of(circular_psf(loaded.pixel_pitch(), diameter_px, scenes.shape), scenes, noise)
    radius_px, centre = round(float(encircled_radius_px(psf, 0.9))), len(psf) // 2
    reach_px = min(max(3 * radius_px // 2, 8), centre)
    return DesignPreview(
        design=loaded,
        phases_rad=_phases_rad(loaded),
        psf=psf[centre - reach_px : centre + reach_px + 1, centre - reach_px : centre + reach_px + 1],
        radius_px=radius_px,
        source=source,
        blurred=found.captures[0, 0],
        restored=found.restored[0, 0],
        figures=found.figures,
        defocus_effective_px=plain_px if identifies_blur(found.figures.contrast) else None,
        mtf=found.mtf,
        noise_floor=found.noise_floor,
    )


def _phases_rad(design: Design) -> Floats:
    axis = np.linspace(-1, 1, _PUPIL_PX)
    pistons_rad = np.array([profile.piston_rad for profile in design.profiles])[:, None, None]
    wrapped = (zernike_phase(design.zernike_table(), axis, axis) + pistons_rad) % (2 * np.pi)
    return np.where(np.hypot(axis, axis[:, None]) <= 1, wrapped, np.nan).astype(np.float32)


def _square(image: Path | int) -> Floats:
    if isinstance(image, int):
        image = Path(skimage.__file__).with_name("data") / _SAMPLES[image % len(_SAMPLES)]
    grey = to_grey(read_image(image))
    side = min(grey.shape)
    top, left = (np.array(grey.shape) - side) // 2
    return np.asarray(resize(grey[top : top + side, left : left + side], _IMAGE_PX, _IMAGE_PX), np.float32)

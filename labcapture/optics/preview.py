"""A preview of a design: its phase profiles, its PSF, and one image simulated with it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture.optics.design import Design, load_design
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
    throughput: float
    radius_px: int  # encloses 90% of the light
    source: Floats
    blurred: Floats  # the simulated image, divided by its maximum
    ssim: float


def preview_design(design: Path | str, image: Path | int = 0, progress: Progress | None = None) -> DesignPreview:
    """`image` is a file, or the number of a sample photograph. Its central square is used, in grey."""
    # Imported late, since the window imports this module only for `DesignPreview`.
    from labcapture.compare.metrics import normalized, ssim_rmse
    from labcapture.optics.blur import Blur
    from labcapture.optics.psf_cache import cached_psf

    progress = progress or Progress()
    progress.start("Computing the PSF")
    loaded, source = load_design(design), _square(image)
    resolved = cached_psf(loaded, progress=progress)
    blurred = normalized(Blur(resolved.psf, source.shape)(source), "peak")
    radius_px, centre = round(float(encircled_radius_px(resolved.psf, 0.9))), len(resolved.psf) // 2
    reach_px = min(max(3 * radius_px // 2, 8), centre)
    cropped = resolved.psf[centre - reach_px : centre + reach_px + 1, centre - reach_px : centre + reach_px + 1]
    ssim = ssim_rmse(normalized(source, "peak"), blurred)[0]
    return DesignPreview(loaded, _phases_rad(loaded), cropped, resolved.throughput, radius_px, source, blurred, ssim)


def _phases_rad(design: Design) -> Floats:
    axis = np.linspace(-1, 1, _PUPIL_PX)
    pistons_rad = np.array([profile.piston_rad for profile in design.profiles])[:, None, None]
    wrapped = (zernike_phase(design.zernike_table(), axis, axis) + pistons_rad) % (2 * np.pi)
    return np.where(np.hypot(axis, axis[:, None]) <= 1, wrapped, np.nan).astype(np.float32)


def _square(image: Path | int) -> Floats:
    import skimage

    from labcapture.data.images import read_image, resize, to_grey

    if isinstance(image, int):
        image = Path(skimage.__file__).with_name("data") / _SAMPLES[image % len(_SAMPLES)]
    grey = to_grey(read_image(image))
    side = min(grey.shape)
    top, left = (np.array(grey.shape) - side) // 2
    return np.asarray(resize(grey[top : top + side, left : left + side], _IMAGE_PX, _IMAGE_PX), np.float32)

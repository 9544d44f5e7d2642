"""Measuring the bench's PSF with random patterns that have half of the mirrors on."""

import numpy as np

from labcapture_calibration.fitting.deconvolve import PsfSolver, denoise_psf
from labcapture_calibration.fitting.noise import blur
from labcapture_calibration.fitting.psf_shape import encircled_radius_px
from labcapture_calibration.geometry import red_sites
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import balanced, speckle
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import Picture, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.devices import FULL_SCALE_DN

_CELLS_PX = (1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 12, 16, 16, 24)
_FINE_CELL_PX = 2
_ITERATIONS = 7
_SHARES = (0.5, 0.9)
_DETAIL = 20  # parts of the radius of 50%


def measure_psf(probe: Probe, observed: Observation) -> StepResult:
    halo_px = probe.calibration.halo_px
    radius_px = min(max(halo_px + min(halo_px, 48), 16), probe.size_px * 3 // 2)
    raw, scatter = raw_psf(probe, observed, _CELLS_PX, radius_px, _ITERATIONS)
    total = float(raw.sum())
    raw, scatter = raw / total, scatter / total
    psf = denoise_psf(raw)
    probe.record(psf=psf)
    half_px, wide_px = radii_px = encircled_radius_px(psf, _SHARES)
    # The uncertainty is what denoising changed and what more noise would, the pixel grid, and the scale
    # of a tilted image, over which the PSF is an average.
    changes = [radii_px - encircled_radius_px(other, _SHARES) for other in (raw, denoise_psf(raw + scatter))]
    tilt_px = (radii_px - half_px) * probe.calibration.geometry.keystone
    half_error, wide_error = np.linalg.norm([*changes, (12 * np.maximum(radii_px / 4, 1)) ** -0.5, tilt_px], axis=0)
    # The noise that matters is that of detail in proportion to the PSF's size.
    sigma_px = max(half_px / _DETAIL, 0.5)
    share = float(blur(scatter, sigma_px).std() / blur(psf, sigma_px).max())
    noise = Value(name="noise", value=100 * share, uncertainty=10 * share, unit="% of the peak").check(
        *_noise_remedy(probe, observed), high=probe.limits.max_psf_noise_percent
    )
    detail = f"Half of the PSF's light is within {half_px:.0f} px of its centre. It is saved as psf.npy"
    detail += ", but it is noisy." if noise.exceeded else "."
    if halo_px + 8 > radius_px:
        detail += f" The PSF exceeds the field, and is measured out to {radius_px} px."
    return StepResult.of(
        "psf",
        detail,
        Value(name="radius of 50%", value=half_px, uncertainty=half_error, unit="px"),
        Value(name="radius of 90%", value=wide_px, uncertainty=wide_error, unit="px"),
        noise,
        plots=(Picture.of("Measured PSF (square root)", np.sqrt(psf)),),
    )


def _noise_remedy(probe: Probe, observed: Observation) -> tuple[str, str]:
    if (
        observed.white_dn < probe.limits.min_white_percent / 100 * FULL_SCALE_DN
        or observed.black_dn > observed.white_dn
    ):
        return "Add light, keep room light out, and measure it again.", "labcapture calibrate psf"
    return "The exposure is full, so more light would not help. Fit a twin to captures instead.", "labcapture fit"


def raw_psf(
    probe: Probe, observed: Observation, cells_px: tuple[int, ...], radius_px: int, iterations: int
) -> tuple[Floats, Floats]:
    """The PSF in DN per DMD period, and an image of noise like the noise in it."""
    calibration = probe.calibration
    illumination = calibration.illumination_map()
    view = observed.over(calibration.geometry.roi(min(radius_px, calibration.halo_px + 8), probe.sensor_px))
    # A wide blur hides all but coarse patterns. The finest stay, for any sharp point.
    widening = max(round(6 * calibration.halo_px / probe.size_px) - 1, 1)
    cells_px = tuple(min(cell * widening, probe.size_px // 3) if cell > _FINE_CELL_PX else cell for cell in cells_px)
    patterns = [balanced(speckle(probe.size_px, cell, seed), illumination) for seed, cell in enumerate(cells_px)]
    pairs = np.array([[probe.red(view, half).ravel() for half in (one, 1 - one)] for one in patterns]) / view.periods
    # Every pair adds up to white, so the sums differ by noise alone, and by as much as the differences have.
    sums = pairs.sum(axis=1)
    noise = (sums - sums.mean(axis=0)) * (len(sums) / (len(sums) - 1)) ** 0.5
    scenes = (2 * np.array(patterns) - 1) * illumination
    points = calibration.geometry.camera_to_image(red_sites(view.roi).reshape(-1, 2))
    solver = PsfSolver(scenes, points, radius_px)
    return solver.solve(pairs[:, 0] - pairs[:, 1], iterations), solver.estimate(noise)

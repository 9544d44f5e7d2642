"""Measuring the bench's PSF with random patterns that have half of the mirrors on, and the sharp leak in it."""

from typing import NamedTuple

import cv2
import numpy as np

from labcapture_calibration.fitting.deconvolve import denoise_psf, solve_psf
from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_calibration.fitting.psf_shape import distance_px, encircled_radius_px
from labcapture_calibration.geometry import red_sites
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import speckle
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import Picture, StepResult, Value
from labcapture_hardware.base.arrays import Floats

LEAK_LIMIT = 0.01
_MAX_NOISE = 0.1  # of the PSF's peak
_PSF_CELLS_PX = (1, 1, 1, 2, 2, 2, 2, 2, 4, 4, 8, 16, 32)
_LEAK_CELLS_PX = (2, 2, 2, 4, 12)
_SEARCH_PX = 7
_SHARES = (0.5, 0.9)
# A wider spot would include more of the blur's own speckle. This one holds 90% of a focused point.
_SPOT_PX, _SURROUND_PX, _SPOT_SHARE = 2.0, 3.6, 0.9
_MASK_PX = 4.5


class SharpPoint(NamedTuple):
    share: float  # of the PSF's light, above the point's surround
    uncertainty: float  # from the blur's own speckle nearby
    offset_px: tuple[float, float]


def measure_psf(probe: Probe, observed: Observation) -> StepResult:
    halo_px = probe.calibration.halo_px
    raw = _raw_psf(probe, observed, _PSF_CELLS_PX, min(max(2 * halo_px, 16), probe.size_px * 3 // 4), 7)
    psf = denoise_psf(raw)
    probe.record(psf=psf)
    half_px, wide_px = radii_px = encircled_radius_px(psf, _SHARES)
    # The uncertainty is what denoising changed, plus the pixel grid.
    half_error, wide_error = np.hypot(radii_px - encircled_radius_px(raw, _SHARES), 12**-0.5)
    noise = Value(name="noise", value=100 * float(np.std(raw[:2]) / psf.max()), unit="% of the peak").check(
        "Add light, keep room light out, and measure it again.", high=100 * _MAX_NOISE
    )
    return StepResult.of(
        "psf",
        f"Half of the PSF's light is within {half_px:.0f} px of its centre. It is saved as psf.npy"
        + ("." if noise.passed else ", but it is noisy."),
        Value(name="radius of 50%", value=half_px, uncertainty=half_error, unit="px"),
        Value(name="radius of 90%", value=wide_px, uncertainty=wide_error, unit="px"),
        noise,
        plots=(Picture.of("Measured PSF (square root)", np.sqrt(psf)),),
    )


def measure_leak(probe: Probe, observed: Observation) -> StepResult:
    """Unconverted light is a point in the PSF, near the position of the sharp image. No design is needed to see it."""
    calibration = probe.calibration
    assert calibration.halo is not None
    if not calibration.results["geometry"].passed:
        probe.record(leak=None)
        summary = "The sharp leak cannot be measured, because the manual ROI does not match the image."
        remedy, command = "Run the geometry calibration step.", "labcapture calibrate geometry"
        return StepResult("leak", "failed", detail=summary, remedy=remedy, command=command)
    psf = _raw_psf(probe, observed, _LEAK_CELLS_PX, max(calibration.halo_px + 4, 2 * _SEARCH_PX), 4)
    leak, uncertainty, _ = sharpest_point(psf, calibration.halo.shift_px)
    probe.record(leak=leak)
    remedy = "Align the polarisers with the polarisation calibration step."
    if leak < 4 * uncertainty:
        remedy = f"If the polarisers are aligned, this is a bright speckle of the metasurface's own blur. {remedy}"
    check = Value(name="sharp leak", value=100 * leak, uncertainty=100 * uncertainty, unit="% of the light").check(
        remedy, "labcapture calibrate polarisation", high=100 * LEAK_LIMIT
    )
    return StepResult.of(
        "leak",
        f"{leak:.2%} of the light is sharp; the limit is {LEAK_LIMIT:.0%}."
        + ("" if check.passed else " This leak adds a sharp copy of the scene to the blur, so privacy is lost."),
        check,
        plots=(Picture.of("PSF: a leak is a point near its centre", psf),),
    )


def sharpest_point(psf: Floats, shift_px: tuple[float, float]) -> SharpPoint:
    """The sharpest point near the centre or near `shift_px`."""
    distance = distance_px(2 * int(_SURROUND_PX) + 1)
    spot, surround = distance <= _SPOT_PX, (distance > _SPOT_PX + 0.5) & (distance <= _SURROUND_PX)
    excess = cv2.filter2D(psf, -1, (spot - surround * spot.sum() / surround.sum()).astype(np.float32)) / _SPOT_SHARE
    near = np.minimum(distance_px(len(psf)), distance_px(len(psf), shift_px)) <= _SEARCH_PX
    pointed = cv2.GaussianBlur(psf, (0, 0), 0.7) - cv2.GaussianBlur(psf, (0, 0), 1.4)
    y, x = np.argwhere(near)[pointed[near].argmax()]
    spread = robust_sigma(excess[near])
    return SharpPoint(max(float(excess[y, x]), 0.0), spread, (x - len(psf) // 2, y - len(psf) // 2))


def without_leak(psf: Floats, shift_px: tuple[float, float], design: Floats) -> Floats:
    """A strong leak would dominate a fit to `design`, so it is replaced by the mean of its surround."""
    point = sharpest_point(psf, shift_px)
    if point.share <= LEAK_LIMIT + 2 * sharpest_point(design / design.sum(), (0.0, 0.0)).share:
        return psf
    distance = distance_px(len(psf), point.offset_px)
    surround = psf[(distance > _MASK_PX) & (distance <= _MASK_PX + 2)].mean()
    return np.where(distance <= _MASK_PX, surround, psf)


def _raw_psf(probe: Probe, observed: Observation, cells_px: tuple[int, ...], radius_px: int, iterations: int) -> Floats:
    calibration = probe.calibration
    view = observed.over(calibration.geometry.roi(radius_px, probe.sensor_px))
    patterns = [probe.white] + [speckle(probe.size_px, cell_px, seed) for seed, cell_px in enumerate(cells_px)]
    samples = np.array([probe.difference(view, pattern).ravel() for pattern in patterns]) / observed.white_dn
    scenes = (2 * np.array(patterns) - 1) * calibration.illumination_map()
    points = calibration.geometry.camera_to_image(red_sites(view.roi).reshape(-1, 2))
    psf = solve_psf(scenes, points, samples, radius_px, iterations)
    return np.asarray(psf / psf.sum(), np.float32)

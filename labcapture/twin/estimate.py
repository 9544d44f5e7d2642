"""Estimating a twin from pairs of sources and captures."""

import math
from dataclasses import dataclass

import numpy as np

from labcapture.data.lab_record import LabRecord
from labcapture.optics.design import Design
from labcapture.optics.like import oriented_psf
from labcapture.optics.psf_cache import cached_psf
from labcapture.twin.fitting.fixed_pattern import hot_pixels
from labcapture.twin.fitting.full_size_fit import at_levels, fit_full_size
from labcapture.twin.fitting.smooth_parts import PART
from labcapture.twin.fitting.state import State
from labcapture.twin.fitting.thumbnail_fit import fit_thumbnails
from labcapture.twin.leak import Leak, find_leak
from labcapture.twin.model import Placement, Twin, TwinFile
from labcapture.twin.pairs import CapturePairs
from labcapture.twin.psf_analysis import Point, centred, centroid_px, find_placement, noise_share, placed
from labcapture.twin.readings import Reading, Readings, read_fit
from labcapture_calibration.fitting.likeness import MAX_SIZE_FACTOR
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.limits import Limits

_SMOOTH_PAIRS = 64  # more hardly improve the smooth parts
_HOT_PIXEL_PAIRS = 32
_DEFAULT_PITCH_PX = 1.5
_MIN_SATURATED_PIXELS = 20


@dataclass(frozen=True)
class DesignMatch:
    correlation: Reading  # of the fitted PSF's detail with the design's, corrected for the fit's noise
    size: Reading  # of the fitted PSF, relative to the design's
    is_placed: bool  # whether the two are alike enough for the placement to hold

    @property
    def has_other_size(self) -> bool:
        return abs(math.log(self.size.value)) - 2 * self.size.uncertainty / self.size.value > math.log(MAX_SIZE_FACTOR)


@dataclass(frozen=True)
class Estimate:
    """A twin without its noise, and the extra data for the verdicts and the report."""

    twin: Twin
    design_psf: Floats | None  # as designed, on the twin's grid
    recorded_psf: Floats | None  # as `simulate --like` orients it
    placed_psf: Floats | None  # as the fit found it on the bench
    match: DesignMatch | None
    leak: Leak
    readings: Readings
    pattern: Floats  # the factor of `twin.vignetting` that is dust and fringes
    steady_spot: Floats  # the part of `twin.black` that is a hot spot
    mean_capture: Floats
    misfit: float  # the RMS of the broad error that is left, as a share of the captures' mean
    saturated: float  # the share of the captures' pixels that are at their common maximum


def fixed_gamma(lab: LabRecord | None) -> float | None:
    """If superposition failed, a fitted response would absorb the error. Gamma is then fixed at its measured value."""
    if lab is None or lab.superposition_passed is not False:
        return None
    return 1.0 if lab.inverse_curve else lab.display_gamma or 1.0


def estimate_twin(pairs: CapturePairs, design: Design | None, progress: Progress) -> Estimate:
    lab = pairs.lab.provenance.lab
    design_psfs = _design_psfs(design, progress) if design else {}
    progress.start("Reading pairs")
    sources, captures = pairs.stacks()
    mean_capture, first = captures.mean(axis=0), slice(_SMOOTH_PAIRS)
    level, shown = (
        float(mean_capture.mean()),
        sources[first] if sources.dtype.kind == "u" else sources[first].clip(0, 1),
    )
    if level <= 0 or not np.ptp(shown, axis=0).any() or not np.ptp(captures[first], axis=0).any():
        raise InputError("The sources or the captures are black or all identical, so there is nothing to fit.")
    hot, saturated = hot_pixels(captures[:_HOT_PIXEL_PAIRS]), _saturated_share(captures[first])
    captures -= hot
    captures /= level
    placement, on_bench, likeness = Placement(), None, None

    def design_for(kernel: Floats) -> Floats:
        """The design, scaled by its projection on the free fit, so that a wrong design adds no bias."""
        nonlocal placement, on_bench, likeness
        if not design_psfs:
            return np.zeros_like(kernel)
        placement, likeness = find_placement(kernel, design_psfs, lab)
        on_bench = placed(design_psfs[placement.handedness], placement, lab, kernel.shape)
        return on_bench * (float(np.vdot(kernel, on_bench)) / max(float(np.vdot(on_bench, on_bench)), 1e-30))

    problem, small = fit_thumbnails(sources[first], captures[first], fixed_gamma(lab), progress)
    fit = fit_full_size(problem, small, sources, captures, design_for, progress)
    state, readings = fit.state, read_fit(fit)
    # Few pixels depend on a PSF's far wings, so their sum is uncertain. Normalise to white at the frame's centre.
    total = _light_at_centre(state.kernel, sources.shape[1:])

    pitch_px = max(lab.source_px / lab.red_samples_across if lab and lab.red_samples_across else _DEFAULT_PITCH_PX, 1)
    match, unbiased = None, fit.unbiased_kernel / total
    if likeness:
        found, noise = likeness.pose.correlation, noise_share(state.kernel, fit.kernel_noise, likeness)
        size = Reading(likeness.size, likeness.size_uncertainty)
        match = DesignMatch(_without_noise(found, noise), size, found >= Limits().min_design_correlation)
    if match and match.is_placed and not match.has_other_size and on_bench is not None:
        expected = on_bench / _light_at_centre(on_bench, sources.shape[1:])
        leak = find_leak(unbiased, expected, placement.shift_px, math.sqrt(1 - match.correlation.value**2), pitch_px)
    else:
        leak = find_leak(unbiased, None, None, 0, pitch_px)
    if design is None:
        placement = _placement_without_design(lab, leak.position_px or centroid_px(state.kernel))
    assert state.pattern is not None
    return Estimate(
        twin=_assemble(pairs, state, total, leak, placement, readings.gamma.value, level, hot),
        design_psf=centred(design_psfs[1], state.kernel.shape) if design else None,
        recorded_psf=oriented_psf(design_psfs[lab.psf_handedness or 1], lab) if design and lab else None,
        placed_psf=on_bench,
        match=match,
        leak=leak,
        readings=readings,
        pattern=1 + state.pattern[0],
        steady_spot=state.fields.steady_spot * np.float32(level),
        mean_capture=mean_capture,
        misfit=fit.misfit,
        saturated=saturated,
    )


def _saturated_share(captures: Floats) -> float:
    """Pixels that are at the maximum in most captures are hot, not saturated."""
    counts = (captures == captures.max()).sum(axis=0)
    total = int(counts[counts < 0.9 * len(captures)].sum())
    return total / captures.size if total >= _MIN_SATURATED_PIXELS else 0.0


def _light_at_centre(kernel: Floats, source_shape: tuple[int, ...]) -> np.float32:
    """A PSF that is wider than the frame may have no light there. A share of its sum then takes that light's place."""
    inner = centred(kernel, tuple(side | 1 for side in source_shape)).sum()
    return np.float32((inner if inner > 0.3 * kernel.sum() else 0.3 * kernel.sum()) or 1)


def _without_noise(correlation: float, noise: float) -> Reading:
    """Noise lowers a correlation. The correction for that is taken to be uncertain by half of itself."""
    corrected = float(np.clip(correlation / math.sqrt(max(1 - noise, 1e-3)), 0, 1))
    return Reading(corrected, math.hypot((corrected - correlation) / 2, 0.03 * (1 - corrected**2)))


def _design_psfs(design: Design, progress: Progress) -> dict[int, Floats]:
    """For each handedness."""
    found = {sign: cached_psf(design.with_handedness(sign), progress=progress) for sign in (1, -1)}
    return {sign: one.psf / np.float32(one.throughput) for sign, one in found.items()}


def _placement_without_design(lab: LabRecord | None, shift_px: Point) -> Placement:
    if lab is None or lab.psf_turn_deg is None:
        return Placement(shift_px=(round(shift_px[0], 3), round(shift_px[1], 3)))
    return Placement(turn_deg=lab.psf_turn_deg, mirrored=bool(lab.psf_mirrored), shift_px=lab.shift_px or shift_px)


def _assemble(
    pairs: CapturePairs,
    state: State,
    total: np.float32,
    leak: Leak,
    placement: Placement,
    gamma: float,
    level: float,
    hot: Floats,
) -> Twin:
    """Each part is scaled as `Twin` says, and the gain is the product of the scales."""
    fields, exponent = state.fields, float(np.clip(state.values[PART["spot_exponent"]][0], -10, 10))
    inside = tuple(slice(pairs.halo_px, pairs.halo_px + side) for side in state.parts.source_shape)
    response, illumination = at_levels(fields.response), fields.illumination[inside]
    white, lamp, lens = response.max(), illumination.mean(), fields.vignetting.mean()
    metadata = TwinFile(
        capture_shape=(pairs.lab.shape[0], pairs.lab.shape[1]),
        halo_px=pairs.halo_px,
        gain=float(level * total * white * lamp * lens),
        gamma=round(gamma, 4),
        leak=round(leak.share, 5),
        spot_exponent=exponent,
        placement=placement,
        provenance=pairs.lab.provenance,
    )
    return Twin(
        metadata,
        response=response / white,
        illumination=illumination / lamp,
        psf=state.kernel / total - leak.spot,
        sharp=leak.spot,
        vignetting=fields.vignetting / lens,
        black=fields.black * np.float32(level) + hot,
        hot_spot=fields.spot * np.float32(level * white * lamp**exponent),
    )

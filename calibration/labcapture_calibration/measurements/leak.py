"""Sharp light in the obscured state: a leak through the polarisers, or the metasurface's own core."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labcapture_calibration.fitting.likeness import MAX_SIZE_FACTOR, compare_psfs
from labcapture_calibration.fitting.noise import blur
from labcapture_calibration.fitting.psf_shape import transform_psf
from labcapture_calibration.fitting.sharp_point import NARROW, SEARCH_PX, WIDE, excess, sharpest_point, without_leak
from labcapture_calibration.geometry import red_sites
from labcapture_calibration.measurements.psf import raw_psf
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import balanced
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.states import observe
from labcapture_calibration.record import Calibration, SharpCore
from labcapture_calibration.results import Picture, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.operator import TurnBy
from labcapture_hardware.devices import BenchState

_ALIGN = "Align the polarisers with the polarisation calibration step.", "labcapture calibrate polarisation"
_TEST = "Run the leak test with LP2, which can tell them apart.", "labcapture calibrate leak-source"
_UNIT = "% of the light"
_CELLS_PX = (2, 2, 2, 4, 8, 16)
_TEST_ROUNDS = 4
_MIN_TEST_ERROR = 0.001  # of the light
_LENS_BLUR_PX = 0.7
_CORE_TOLERANCE = 0.15  # a fabricated core may be this much brighter than designed
_NARROW_ERROR, _WIDE_ERROR = 0.08, 0.02  # of a point's light, from its focus and the PSF's sum
_BRIGHT_POINT = 0.025  # of the light: from here on, the focus matters more than the speckle
_MIN_CORE = 0.01
_SPECKLE_SIGMAS = 6  # the brightness of speckles has a long tail
_LENS_TAIL = 0.01  # of a sharp image's light, which may look like the metasurface's blur


class _SharpLight(NamedTuple):
    """In shares of all the light."""

    leak: float  # beyond the design's
    uncertainty: float
    repeatability: float  # the uncertainty of a change, in which the blur's own speckle cancels
    designed: float | None  # None if no design describes this metasurface
    psf: Floats  # in DN per period


def measure_leak(probe: Probe, observed: Observation) -> StepResult:
    """Unconverted light is a point in the PSF, near the position of the sharp image."""
    calibration, limit = probe.calibration, probe.limits.max_leak_percent
    if calibration.misplaced:
        probe.record(leak=None)
        summary = "The sharp leak cannot be measured, because the manual ROI does not match the image."
        remedy, command = "Run the geometry calibration step.", "labcapture calibrate geometry"
        return StepResult("leak", "failed", detail=summary, remedy=remedy, command=command)
    found = _sharp_light(probe, observed)
    leak, plots = max(0.0, found.leak), (Picture.of("PSF: a leak is a point near its centre", found.psf),)
    probe.record(leak=leak)
    value = Value(name="sharp leak", value=100 * found.leak, uncertainty=100 * found.uncertainty, unit=_UNIT)
    allowed = limit + 100 * _CORE_TOLERANCE * (found.designed or 0.0)
    check, detail = value.check(*_ALIGN, high=allowed), f"{leak:.2%} of the light is sharp"
    if found.designed:
        detail += f", beyond the {found.designed:.1%} in the design's own core"
    detail += f"; the limit is {allowed:.2g}%."
    privacy = "adds a sharp copy of the scene to the blur, so privacy is lost."

    core = remembered_core(probe) if check.status != "ok" else None
    if core:
        uncertainty = 100 * math.hypot(found.repeatability, core.uncertainty)
        rise = Value(
            name="rise of the sharp light", value=100 * (leak - core.share), uncertainty=uncertainty, unit=_UNIT
        )
        risen = rise.check(*_ALIGN, high=limit)
        if risen.exceeded:
            detail += f" It has risen from {core.share:.2%} with this metasurface. This leak {privacy}"
            return StepResult.of("leak", detail, value, risen, plots=plots)
        known = "was accepted for this metasurface, and has not risen"
        if core.tested:
            known = "is the metasurface's own, as the test with LP2 showed"
        result = StepResult.of("leak", detail, check, risen, plots=plots)
        return replace(result, status="warning", detail=f"{detail} That {known}. It {privacy}", remedy="", command="")
    result = StepResult.of("leak", detail + f" This leak {privacy}" * check.exceeded, check, plots=plots)
    tested = calibration.results.get("leak-source")
    may_be_own = found.designed is None or leak < _SPECKLE_SIGMAS * found.uncertainty
    if check.status == "unclear" and may_be_own and tested is None:  # a speckle, which would measure alike
        return replace(result, remedy="The test with LP2 can tell a leak from a speckle of the PSF.", command=_TEST[1])
    if check.exceeded and may_be_own and (tested is None or tested.passed):
        if found.designed is None:
            detail += " Without a design that matches the PSF, a leak and the design's own core cannot be told apart."
        else:
            detail += " A leak this small and a speckle from fabrication errors cannot be told apart."
        detail, (remedy, command) = f"{detail} Either {privacy}", _TEST
        if tested and (tested.value or 0.0) > limit:  # repeating the test would not settle it
            detail, (remedy, command) = f"{detail} The test with LP2 points to a leak, but not for certain.", _ALIGN
        return replace(result, status="unclear", detail=detail, remedy=remedy, command=command)
    return result


def measure_leak_source(probe: Probe, observed: Observation) -> StepResult:
    """Converted and unconverted light have opposite polarisations.

    LP2 at its null therefore passes as much of the unconverted light as, 90° from there, it passes of the blur.
    """
    if probe.calibration.polarisation:
        observed = _turn_lp2(probe, "obscured")
    found, halos = _sharp_light(probe, observed), _halos(probe, observed)
    turned, response = _turn_lp2(probe, "reference"), probe.calibration.response.get("video")
    try:
        turned.require_light()
        if response is None:
            turned.require_unsaturated()
        crossed, halos_crossed = _raw_psf(probe, turned)[0], _halos(probe, turned)
    finally:
        _turn_lp2(probe, "obscured")
    grey = float(response.light[turned.view.level]) if response else 1.0
    crossed, total = crossed / grey, float(found.psf.sum())
    point = sharpest_point(crossed, *_shifts_px(probe.calibration), aperture=WIDE)
    sharp, sharp_before = point.share / total, sharpest_point(found.psf, point.offset_px, aperture=WIDE).share / total

    # Beyond the image's border there is only the blur. The other handedness has another shape, but is as wide.
    beyond_px = np.abs(_centred_sites(probe) - point.offset_px).max(axis=-1) - probe.size_px / 2
    band = (beyond_px > WIDE.surround_px) & (beyond_px < max(probe.calibration.halo_px, 2 * WIDE.surround_px))
    ratios = (halos_crossed * band).sum(axis=(1, 2)) / grey / max(float((halos * band).sum()) / len(halos), 1e-30)
    ratio = float(np.clip(ratios.mean(), 0, 0.9))
    # A lens's tail can only add to the halo, so it casts no doubt on a small ratio.
    ratio_error = math.hypot(ratios.std(ddof=1) / len(ratios) ** 0.5, min(_LENS_TAIL * sharp, ratio / 2), 0.1 * ratio)
    leak = max(ratio * (sharp - ratio * sharp_before) / (1 - ratio**2), 0.0)
    leak_error = math.hypot(ratio_error * sharp, _MIN_TEST_ERROR)
    value = Value(name="leak of the polarisers", value=100 * leak, uncertainty=100 * leak_error, unit=_UNIT)
    check = value.check(*_ALIGN, high=probe.limits.max_leak_percent)
    plots = (Picture.of("LP2 at its null", found.psf), Picture.of("LP2 turned by 90°", np.sqrt(np.abs(crossed))))
    if ratio > 0.5:
        detail = "The blur did not fade, so LP2 was not turned by 90°, or it is far from its null."
        return StepResult("leak-source", "failed", detail=detail, remedy=_ALIGN[0], command=_ALIGN[1], plots=plots)
    own = max(sharp_before - leak, 0.0)
    detail = f"{leak:.2%} of the light leaks through the polarisers."
    if value.value > check.limit:  # even if in doubt, the sharp light cannot be called the metasurface's own
        probe.record(sharp_core=None)
    else:
        detail += f" Another {own:.2%} is sharp and is the metasurface's own: its core, or light that it depolarises."
        detail += " No alignment removes that."
        allowed = found.leak - (leak if check.status == "unclear" else 0.0)  # a doubtful leak counts as a rise
        probe.record(sharp_core=_core(probe.calibration, max(allowed, 0.0), found.repeatability, tested=True))
    own_error = 100 * math.hypot(leak_error, found.uncertainty)
    rest = Value(name="the metasurface's own", value=100 * own, uncertainty=own_error, unit=_UNIT)
    return StepResult.of("leak-source", detail, check, rest, plots=plots)


def accept_leak(probe: Probe) -> bool:
    """Remember the sharp light that was last measured, unless a design or the test with LP2 shows it to be a leak."""
    share, tested = probe.calibration.leak, probe.calibration.results.get("leak-source")
    if share is None or _design_of(probe.calibration) or (tested and not tested.passed):
        return False
    probe.record(sharp_core=_core(probe.calibration, share, _WIDE_ERROR * share, tested=False))
    return True


def remembered_core(probe: Probe) -> SharpCore | None:
    """The sharp light that was accepted or tested, if it was that of the metasurface that is in the beam now."""
    core, psf = probe.calibration.sharp_core, probe.calibration.psf
    if core is None or not psf.size or core.design != _design_of(probe.calibration):
        return None
    return core if np.array_equal(core.psf, psf) or resembles(probe, core.psf) else None


def resembles(probe: Probe, psf: Floats) -> bool:
    """Whether the measured PSF may be this one in another rotation or position."""
    pair = probe.calibration.psf, psf
    found = compare_psfs(*(without_leak(one, _shifts_px(probe.calibration)[0]) for one in pair))
    same_size = 1 / MAX_SIZE_FACTOR < found.size < MAX_SIZE_FACTOR
    return same_size and found.pose.correlation >= max(probe.limits.min_design_correlation, found.chance)


def _core(calibration: Calibration, share: float, uncertainty: float, tested: bool) -> SharpCore:
    design = _design_of(calibration)
    return SharpCore(share=share, uncertainty=uncertainty, tested=tested, design=design, psf=calibration.psf)


def _design_of(calibration: Calibration) -> str:
    """The digest of the design, if it matches the measured PSF."""
    match = calibration.psf_match
    return match.design if match and calibration.results["match"].passed else ""


def _shifts_px(calibration: Calibration) -> list[tuple[float, float]]:
    match = calibration.psf_match if _design_of(calibration) else None
    return [part.shift_px for part in (calibration.halo, match) if part]


def _raw_psf(probe: Probe, observed: Observation) -> tuple[Floats, Floats]:
    return raw_psf(probe, observed, _CELLS_PX, max(probe.calibration.halo_px + 4, 3 * SEARCH_PX), len(_CELLS_PX) - 1)


def _centred_sites(probe: Probe) -> Floats:
    return probe.calibration.geometry.camera_to_image(red_sites(probe.calibration.roi)) - (probe.size_px - 1) / 2


def _halos(probe: Probe, observed: Observation) -> Floats:
    """Repeats of each half of the image minus the other, in DN per period. Stray light and a hot spot cancel."""
    view, sides = observed.over(probe.calibration.roi), np.sign(_centred_sites(probe))
    right, illumination = (
        probe.white * (np.arange(probe.size_px) >= probe.size_px // 2),
        probe.calibration.illumination_map(),
    )
    halves = [balanced(half, illumination, zones=1) for half in (right, right.T)]
    rounds = [
        sum(probe.difference(view, halves[axis]) * sides[..., axis] for axis in (0, 1)) for _ in range(_TEST_ROUNDS)
    ]
    return np.asarray(np.array(rounds) / view.periods)


def _sharp_light(probe: Probe, observed: Observation) -> _SharpLight:
    calibration, (raw, noise) = probe.calibration, _raw_psf(probe, observed)
    psf, shifts_px, match = raw / raw.sum(), _shifts_px(calibration), calibration.psf_match
    designed, aperture = None, WIDE if sharpest_point(psf, *shifts_px).share > _BRIGHT_POINT else NARROW
    if probe.predicted_psf and match and _design_of(calibration):
        design = blur(probe.predicted_psf(1).astype(np.float32), _LENS_BLUR_PX)  # first, or rotating changes a point
        placed = transform_psf(design, match.turn_deg, match.mirrored, match.shift_px, len(psf))
        placed /= placed.sum()
        core = sharpest_point(placed, *shifts_px, aperture=WIDE)
        designed = core.share if core.share > max(3 * core.uncertainty, _MIN_CORE) else 0.0  # less is speckle
        psf = (psf - placed) / max(1 - designed, 0.5)  # a leak also lowers the core's share of the light
    point = sharpest_point(psf, *shifts_px, aperture=aperture)
    scale_error = abs(point.share + (designed or 0)) * (_WIDE_ERROR if aperture == WIDE else _NARROW_ERROR)
    repeatability = math.hypot(excess(noise / raw.sum(), aperture).std(), scale_error)
    # The brightest of many speckles is about two standard deviations above its surround, even with no leak.
    leak = math.copysign(math.sqrt(max(point.share**2 - (2 * point.uncertainty) ** 2, 0)), point.share)
    return _SharpLight(leak, math.hypot(point.uncertainty, scale_error), repeatability, designed, raw)


def _turn_lp2(probe: Probe, state: BenchState) -> Observation:
    if polarisation := probe.calibration.polarisation:
        probe.bench.mounts["LP2"].turn_to(polarisation.readings(state)["LP2"])
    else:
        probe.bench.operator.ask(TurnBy("LP2", 90 if state == "reference" else -90))
    return observe(probe)

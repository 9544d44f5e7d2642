"""Sharp light in the obscured state: a leak through the polarisers, or the metasurface's own core."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labcapture_calibration.fitting.likeness import MAX_SIZE_FACTOR, compare_psfs
from labcapture_calibration.fitting.noise import blur
from labcapture_calibration.fitting.psf_shape import distance_px, transform_psf
from labcapture_calibration.fitting.sharp_point import NARROW, SEARCH_PX, WIDE, excess, sharpest_point, without_leak
from labcapture_calibration.measurements.psf import raw_psf
from labcapture_calibration.probing.observation import Observation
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
_TEST_CELLS_PX = (2, 2, 4, 4, 8, 8, 8, 16, 16, 16, 24, 24, 32, 32)  # a faint, wide blur needs coarse patterns
_LENS_BLUR_PX = 0.7
_CORE_TOLERANCE = 0.15  # a fabricated core may be this much brighter than designed
_NARROW_ERROR, _WIDE_ERROR = 0.08, 0.02  # of a point's light, from its focus and the PSF's sum
_BRIGHT_POINT = 0.025  # of the light: from here on, the focus matters more than the speckle
_MIN_CORE = 0.01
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
    leak, plots = max(found.leak, 0.0), (Picture.of("PSF: a leak is a point near its centre", found.psf),)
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
    if check.exceeded and found.designed is None and (tested is None or tested.passed):
        detail += " Without a design that matches the PSF, a leak and the design's own core cannot be told apart."
        return replace(result, status="unclear", detail=f"{detail} Either {privacy}", remedy=_TEST[0], command=_TEST[1])
    return result


def measure_leak_source(probe: Probe, observed: Observation) -> StepResult:
    """Converted and unconverted light have opposite polarisations.

    LP2 at its null therefore passes as much of the unconverted light as, 90° from there, it passes of the blur.
    """
    if probe.calibration.polarisation:
        observed = _turn_lp2(probe, "obscured")
    found = _sharp_light(probe, observed)
    turned, response = _turn_lp2(probe, "reference"), probe.calibration.response.get("video")
    try:
        turned.require_light()
        if response is None:
            turned.require_unsaturated()
        crossed, noise = _raw_psf(probe, turned, _TEST_CELLS_PX)
    finally:
        _turn_lp2(probe, "obscured")
    grey = float(response.light[turned.view.level]) if response else 1.0
    crossed, noise, total = crossed / grey, noise / grey, float(found.psf.sum())
    point = sharpest_point(crossed, *_shifts_px(probe.calibration), aperture=WIDE)
    sharp, sharp_before = point.share / total, sharpest_point(found.psf, point.offset_px, aperture=WIDE).share / total

    # The blur is all light around the sharp point, above any even background. The other handedness has another shape.
    distance = distance_px(len(crossed), point.offset_px)
    around, rim = distance > WIDE.surround_px, distance > 0.4 * len(crossed)
    weights = (around & ~rim) - rim * (around & ~rim).sum() / rim.sum()
    weights /= np.vdot(weights, found.psf)
    ratio = float(np.clip(np.vdot(weights, crossed), 0, 0.9))
    ratio_error = math.hypot(np.vdot(weights, noise), _LENS_TAIL * sharp, 0.1 * ratio)
    leak = max(ratio * (sharp - ratio * sharp_before) / (1 - ratio**2), 0.0)
    leak_error = ratio_error * sharp
    value = Value(name="leak of the polarisers", value=100 * leak, uncertainty=100 * leak_error, unit=_UNIT)
    check = value.check(*_ALIGN, high=probe.limits.max_leak_percent)
    plots = (Picture.of("LP2 at its null", found.psf), Picture.of("LP2 turned by 90°", np.sqrt(np.abs(crossed))))
    if ratio > 0.5:
        detail = "The blur did not fade, so LP2 was not turned by 90°, or it is far from its null."
        return StepResult("leak-source", "failed", detail=detail, remedy=_ALIGN[0], command=_ALIGN[1], plots=plots)
    own = max(sharp_before - leak, 0.0)
    detail = f"{leak:.2%} of the light leaks through the polarisers."
    if check.exceeded:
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
    if np.array_equal(core.psf, psf):
        return core
    found = compare_psfs(*(without_leak(one, _shifts_px(probe.calibration)[0]) for one in (psf, core.psf)))
    same_size = 1 / MAX_SIZE_FACTOR < found.size < MAX_SIZE_FACTOR
    least = max(probe.limits.min_design_correlation, found.chance)
    return core if same_size and found.pose.correlation >= least else None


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


def _raw_psf(probe: Probe, observed: Observation, cells_px: tuple[int, ...] = _CELLS_PX) -> tuple[Floats, Floats]:
    return raw_psf(probe, observed, cells_px, max(probe.calibration.halo_px + 4, 3 * SEARCH_PX), len(cells_px) - 1)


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

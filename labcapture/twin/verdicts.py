"""What a fit says about each cause of error: a value, its uncertainty and a limit."""

from collections.abc import Iterator
from dataclasses import replace

from labcapture.data.lab_record import LabRecord
from labcapture.twin.estimate import Estimate, fixed_gamma
from labcapture.twin.evaluation import MOSTLY_SHARP
from labcapture.twin.randomness import Randomness
from labcapture.twin.readings import Reading
from labcapture_hardware.base.findings import Finding, Status, status_within
from labcapture_hardware.limits import Limits

# The code of the verdict on each cause of `summary.CAUSE_NAMES`.
CODES = {
    "response": "grey-levels",
    "illumination": "uneven-light",
    "hot_spot": "added-light",
    "pattern": "fixed-pattern",
    "leak": "sharp-leak",
    "black": "black-level",
    "shake": "image-shake",
}
LED_NOISE, DESIGN_MATCH = "brightness-noise", "design-mismatch"

_LIMITS = Limits()
_MAX_UNEVENNESS_PERCENT = 10.0
_MAX_BLACK_PERCENT = 2.0
_MAX_GAIN_SPREAD_PERCENT = 0.2
_MAX_SHAKE_PX = 0.1
_MAX_MISFIT = 0.06
_MAX_SATURATED = 0.001
_MORE_PAIRS = "Fit on more pairs, or on less noisy ones."
_CALIBRATE = "labcapture calibrate auto"


def verdicts(estimate: Estimate, randomness: Randomness) -> tuple[Finding, ...]:
    """One for each cause. A fault is a warning, since the twin reproduces it."""
    lab, readings = estimate.twin.metadata.provenance.lab, estimate.readings
    uneven = "The dim parts of the frame get {} less light than the bright parts."
    widen = "Centre and widen the beam on the DMD, and look for an aperture that clips it."
    black = Reading(abs(readings.black.value), readings.black.uncertainty)
    black_level = f"A black image gives {'-' * (readings.black.value < -readings.black.uncertainty)}{{}} of white."
    block = "Block room light and light from the mirrors that are off, and subtract a dark frame of the same exposure."
    varies = "The brightness varies by {} from capture to capture."
    supply = "Check the LED's supply, and that the camera's exposure and gain are fixed."
    moves, clamp = "The image moves by {} from capture to capture.", "Clamp the optics, and damp the table."
    found = (
        _response(estimate, lab),
        _verdict(CODES["illumination"], "Uneven light", uneven, widen, readings.unevenness, _MAX_UNEVENNESS_PERCENT),
        _hot_spot(estimate),
        _pattern(estimate, lab),
        _leak(estimate, lab),
        _verdict(CODES["black"], "Black level", black_level, block, black, _MAX_BLACK_PERCENT),
        _verdict(LED_NOISE, "LED noise", varies, supply, randomness.gain_spread, _MAX_GAIN_SPREAD_PERCENT),
        _verdict(CODES["shake"], "Vibration", moves, clamp, randomness.shake_px, _MAX_SHAKE_PX, "px"),
        *_design(estimate, lab),
    )
    titled = [replace(one, title=f"{one.title}, as fitted") for one in found]  # they travel with the calibration's
    if estimate.misfit <= _MAX_MISFIT:
        return tuple(titled)
    doubt = f"But the twin leaves {estimate.misfit:.0%} of the light unexplained, so something else may be the cause."
    return tuple(
        replace(one, status="unclear", detail=f"{one.detail} {doubt}", remedy="", command="")
        if one.status == "warning"
        else one
        for one in titled
    )


def doubtful_causes(found: tuple[Finding, ...]) -> list[str]:
    """Those that may not be there at all."""
    zero = {one.code for one in found if one.value is None or one.value <= 2 * (one.uncertainty or 0)}
    return [cause for cause, code in CODES.items() if code in zero]


def _verdict(
    code: str, title: str, detail: str, remedy: str, reading: Reading, limit: float, unit: str = "%"
) -> Finding:
    """`detail` has a place for the value. A `reading` in % is given as a share."""
    value, uncertainty = (float(f"{one * (100 if unit == '%' else 1):.4g}") for one in reading)
    found = status_within(value, uncertainty, limit)
    status: Status = "warning" if found == "failed" else found
    digits, suffix = 2 if uncertainty < 0.2 else 1 if uncertainty < 2 else 0, unit if unit == "%" else f" {unit}"
    detail = detail.format(f"{value:.{digits}f} ± {uncertainty:.{digits}f}{suffix}")
    detail += (
        f" These pairs cannot tell if that is above {limit:g}{suffix}."
        if status == "unclear"
        else f" The limit is {limit:g}{suffix}."
    )
    remedy = {"warning": remedy, "unclear": _MORE_PAIRS}.get(status, "")
    return Finding(code, status, title, detail, remedy, value=value, uncertainty=uncertainty, limit=limit, unit=unit)


def _with_command(finding: Finding, command: str) -> Finding:
    return replace(finding, command=command) if finding.status == "warning" else finding


def _response(estimate: Estimate, lab: LabRecord | None) -> Finding:
    code, title, gamma = CODES["response"], "Grey levels", estimate.readings.gamma
    if (fixed := fixed_gamma(lab)) is not None:
        detail = f"Gamma was fixed at {fixed:.2f}, since a fit would take the failed superposition for a curve."
        return Finding(code, "skipped", title, detail)
    power = f"{gamma.value:.2f} ± {max(gamma.uncertainty, 0.01):.2f}"
    detail = f"The response departs from a straight line by {{}} of white. Its gamma is {power}."
    remedy, command = "Make the display linear, and save the camera's images without a curve such as sRGB.", ""
    if lab and (lab.inverse_curve or lab.dmd_mode == "video_pattern"):
        remedy = "The display was set to be linear. Measure its grey levels and the camera's linearity again."
        command = _CALIBRATE
    elif lab and lab.inverse_curve is False:
        remedy = "Capture with the inverse curve on, or in video pattern mode."
    found = _verdict(code, title, detail, remedy, estimate.readings.nonlinearity, _LIMITS.max_nonlinearity_percent)
    if found.status != "ok" and estimate.saturated > _MAX_SATURATED:
        detail = f"{found.detail} But {estimate.saturated:.1%} of the pixels are saturated, which has a similar effect."
        return replace(found, status="unclear", detail=detail, remedy="Capture with a shorter exposure.")
    return _with_command(found, command)


def _hot_spot(estimate: Estimate) -> Finding:
    spot, steady = estimate.readings.hot_spot, estimate.readings.steady_spot
    detail, remedy = (
        "Light that is added in one place reaches {} of the picture's mean.",
        "Look for a reflection there.",
    )
    is_there = spot.value > _LIMITS.max_hot_spot_percent / 100
    if is_there and steady.value - 2 * steady.uncertainty > spot.value / 2:
        detail, remedy = f"{detail} It does not follow the picture.", "Block the stray light that reaches the camera."
    elif is_there and steady.value + 2 * steady.uncertainty < spot.value / 2:
        detail += " It follows the picture's brightness."
        remedy = "Tilt the filters and lenses slightly, so that their reflections miss the sensor."
    return _verdict(CODES["hot_spot"], "Hot spot", detail, remedy, spot, _LIMITS.max_hot_spot_percent)


def _pattern(estimate: Estimate, lab: LabRecord | None) -> Finding:
    """The whole fixed pattern is known more precisely than its gain alone, and is an upper limit for it."""
    remedy, command = "Clean the sensor's glass, or divide the captures by a flat field.", ""
    if lab and lab.recipe == "paper":
        remedy, command = "The default recipe divides by the calibration's flat field.", "labcapture process"
    elif lab:
        remedy, command = "Clean the sensor's glass, and calibrate again to renew the flat field.", _CALIBRATE
    code, title, limit = CODES["pattern"], "Dust and fringes", _LIMITS.max_gain_error_percent
    whole = _verdict(
        code, title, "A fine pattern of {} RMS stays fixed in the frame.", remedy, estimate.readings.pattern, limit
    )
    if whole.status != "warning":
        return whole
    if estimate.readings.gain_pattern is None:
        detail = f"{whole.detail} These few pairs cannot tell gain from added light."
        return replace(whole, status="unclear", detail=detail, remedy=_MORE_PAIRS)
    detail = "The gain has a fine pattern of {} RMS that stays fixed in the frame."
    return _with_command(_verdict(code, title, detail, remedy, estimate.readings.gain_pattern, limit), command)


def _leak(estimate: Estimate, lab: LabRecord | None) -> Finding:
    leak, code, title = estimate.leak, CODES["leak"], "Sharp leak"
    if lab and lab.state == "reference":
        return Finding(code, "skipped", title, "These are unobscured captures, which are meant to be sharp.")
    core = f", beyond the {leak.core:.1%} of the design's own core" if (leak.core or 0) >= 0.005 else ""
    remedy = "Align the polarisers again. A leak lets an attacker see the sharp image."
    reading = Reading(leak.share, leak.uncertainty)
    found = _verdict(code, title, f"{{}} of the light is not blurred{core}.", remedy, reading, _LIMITS.max_leak_percent)
    if found.status == "ok":
        return found
    if leak.share >= MOSTLY_SHARP:
        detail = f"{found.detail} These captures are hardly blurred, so a leak cannot be told from the PSF."
        return replace(found, status="unclear", detail=detail, remedy="")
    test = "Calibration can tell them apart by turning LP2."
    if found.status == "warning" and leak.core is None:
        detail = (
            f"{found.detail} Without a matching design, a leak and the metasurface's own core cannot be told apart."
        )
        return replace(found, status="unclear", detail=detail, remedy=f"{test} Either one passes a sharp image.")
    if found.status == "unclear" and core:
        return replace(found, remedy=f"Fabrication errors change a core, and so hide a leak. {test}")
    return _with_command(found, "labcapture calibrate polarisation")


def _design(estimate: Estimate, lab: LabRecord | None) -> Iterator[Finding]:
    if (match := estimate.match) is None:
        return
    (value, uncertainty), limit = (round(one, 3) for one in match.correlation), _LIMITS.min_design_correlation
    status, remedy = (
        status_within(-value, uncertainty, -limit),
        "Check the focus, and that this is the metasurface's design.",
    )
    detail = f"The fitted PSF's detail has a correlation of {value:.2f} ± {uncertainty:.2f} with the design's."
    detail += f" The minimum is {limit:g}."
    found = Finding(DESIGN_MATCH, "ok", "Design", detail, value=value, uncertainty=uncertainty, limit=limit)
    if status == "failed":
        yield replace(found, status="warning", detail=f"{detail} It does not match at any rotation.", remedy=remedy)
    elif match.has_other_size:
        yield replace(
            found, status="warning", detail=f"{detail} It is {match.size.value:.1f} times as wide.", remedy=remedy
        )
    elif status == "unclear" or not match.is_placed:
        detail = f"{detail} These pairs cannot tell whether it is the design's."
        yield replace(found, status="unclear", detail=detail, remedy=_MORE_PAIRS)
    else:
        yield found
        if estimate.twin.metadata.placement.handedness == -1 and not (lab and lab.psf_handedness == -1):
            detail, remedy = "The PSF is that of the opposite handedness.", "Run the handedness calibration step."
            yield Finding("handedness", "warning", "Design", detail, remedy, command="labcapture calibrate handedness")

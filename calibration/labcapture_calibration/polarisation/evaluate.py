"""The step result of an alignment: its values, whether it passed, and the remedy if it did not."""

import numpy as np

from labcapture_calibration.polarisation.curve import extinction
from labcapture_calibration.polarisation.record import Estimate, Plate, Polarisation
from labcapture_calibration.polarisation.sweep import SETTING_ERROR_DEG
from labcapture_calibration.results import Check, Plot, StepResult, Value
from labcapture_hardware.limits import Limits

_FIXED_METASURFACE_NOTE = (
    "The metasurface stayed in and its light hides the null, so extinction is not measured, QWP2 is not trimmed"
    " and its retardance is approximate. Only the leak step shows how much sharp light passes."
)


def evaluate_alignment(polarisation: Polarisation, plots: tuple[Plot, ...], limits: Limits) -> StepResult:
    settings = ", ".join(f"{dial} {angle:.2f}°" for dial, angle in polarisation.readings("obscured").items())
    summary = f"Obscured: {settings}. Reference: LP2 {polarisation.readings('reference')['LP2']:.2f}°."
    values: list[Value | Check] = [Value(name="LP1", value=polarisation.lp1_deg, unit="°")]
    values += _plate_values("QWP1", polarisation.qwp1, limits) + _plate_values("QWP2", polarisation.qwp2, limits)
    for state in ("obscured", "reference"):
        values.append(_setting(f"LP2 {state}", polarisation.readings(state)["LP2"], polarisation.lp2_null_deg))
    leakage, polarisers, null = polarisation.leakage, polarisation.polariser_leakage, None
    if leakage:
        depth, is_bound = extinction(leakage)
        summary += f" Extinction {'at least ' if is_bound else ''}{depth:,.0f} to 1."
        measured = _value("leakage", leakage)
        if polarisers:
            limit = limits.max_null_leakage
            null = measured.check(_leakage_remedy(polarisation, leakage, polarisers, limit), high=limit)
        values += [null or measured, _extinction("extinction", leakage)]
    else:
        summary += f" {_FIXED_METASURFACE_NOTE}"
    if polarisers:
        values.append(_extinction("extinction of the polarisers alone", polarisers))
    values.append(Value(name="turns", value=polarisation.turns))
    return StepResult.of("polarisation", summary, *values, main=null, plots=plots)


def plate_checks(name: str, plate: Plate, limits: Limits) -> tuple[Check, Check]:
    """Its angle and its circularity. Both only check on the dial, so their limits widen with the meter's noise."""
    angle = _value(f"{name} angle error", plate.miss_deg, "°").check(
        f"{name} is {plate.miss_deg.value:.1f}° from its correct angle. Check its dial, and align again.",
        high=limits.max_plate_error_deg + 3 * plate.miss_deg.uncertainty,
    )
    circularity = _value(f"{name} circularity", plate.circularity).check(
        f"{name} retards by {plate.retardance_deg.value:.0f}° instead of 90°, so the light is not circular."
        " Check that it is a quarter-wave plate for this wavelength, and perpendicular to the beam.",
        low=limits.min_circularity - 2 * plate.circularity.uncertainty,
    )
    return angle, circularity


def _plate_values(name: str, plate: Plate, limits: Limits) -> list[Value | Check]:
    angle, circularity = plate_checks(name, plate, limits)
    return [
        _setting(name, plate.reading_deg, plate.axis_deg),
        angle,
        _value(f"{name} retardance", plate.retardance_deg, "°"),
        circularity,
        Value(name=f"{name} dial direction, relative to LP2", value=plate.direction),
    ]


def _leakage_remedy(polarisation: Polarisation, leakage: Estimate, polarisers: Estimate, limit: float) -> str:
    cause = f"The leakage at the null is {leakage.value:.1e}, above the limit of {limit:.2g}."
    mismatch_deg = abs(polarisation.qwp1.retardance_deg.value - polarisation.qwp2.retardance_deg.value)
    if leakage.value < 2 * leakage.uncertainty:
        return f"{cause} That is within the noise: use more light."
    if polarisers.value > leakage.value / 2:
        return f"{cause} The polarisers alone leak {polarisers.value:.1e}: clean or replace them."
    if np.sin(np.radians(mismatch_deg / 2)) ** 2 > leakage.value / 3:
        return f"{cause} The plates differ by {mismatch_deg:.1f}° in retardance: tilt one, or use a matched pair."
    return f"{cause} Look for a strained lens or window between the plates, and align again."


def _value(name: str, estimate: Estimate, unit: str = "") -> Value:
    return Value(name=name, value=estimate.value, uncertainty=estimate.uncertainty, unit=unit)


def _setting(name: str, reading_deg: float, fitted: Estimate) -> Value:
    return Value(name=name, value=reading_deg, uncertainty=np.hypot(fitted.uncertainty, SETTING_ERROR_DEG), unit="°")


def _extinction(name: str, leakage: Estimate) -> Value:
    depth, is_bound = extinction(leakage)
    if is_bound:
        return Value(name=name, value=depth, unit="or more")
    return Value(name=name, value=depth, uncertainty=depth**2 * leakage.uncertainty)

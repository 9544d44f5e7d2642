"""An alignment in the operator's words: its figures, whether it will do, and what to change if not."""

import numpy as np

from labcapture_calibration.polarisation.curve import extinction
from labcapture_calibration.polarisation.record import Estimate, Polarisation
from labcapture_calibration.polarisation.sweep import SETTING_ERROR_DEG, Sweep
from labcapture_calibration.results import StepResult, Value
from labcapture_hardware.base.findings import status_of

MAX_LEAKAGE = 1e-3
MAX_MISS_DEG = 0.5
MIN_CIRCULARITY = 0.98  # a plate 11° from a quarter wave

_COST_OF_FIXED = (
    "The metasurface stayed in and its light fills the null, so extinction is not measured, QWP2 is not trimmed"
    " and its retardance is rough. Only the leak step shows how much sharp light passes."
)


def judge(polarisation: Polarisation, sweeps: list[Sweep]) -> StepResult:
    settings = ", ".join(f"{dial} {angle:.2f}°" for dial, angle in polarisation.readings("obscured").items())
    summary = f"Obscured: {settings}. Reference: LP2 {polarisation.readings('reference')['LP2']:.2f}°."
    if polarisation.leakage is None:
        summary += f" {_COST_OF_FIXED}"
    else:
        depth, is_bound = extinction(polarisation.leakage)
        summary += f" Extinction {'at least ' if is_bound else ''}{depth:,.0f} to 1."
    remedy = _remedy(polarisation)
    return StepResult(
        "polarisation",
        status_of(not remedy),
        detail=summary,
        remedy=remedy,
        values=tuple(_values(polarisation)),
        plots=tuple(sweep.plot() for sweep in sweeps),
    )


def _remedy(polarisation: Polarisation) -> str:
    for name, plate in (("QWP1", polarisation.qwp1), ("QWP2", polarisation.qwp2)):
        if plate.miss_deg.value - 3 * plate.miss_deg.uncertainty > MAX_MISS_DEG:
            return f"The light says that {name} is {plate.miss_deg.value:.1f}° off. Check its dial, and align again."
        if plate.circularity.value + 2 * plate.circularity.uncertainty < MIN_CIRCULARITY:
            return (
                f"{name} retards by {plate.retardance_deg.value:.0f}° instead of 90°, so the light is not circular."
                " Check that it is a quarter-wave plate for this wavelength, and square to the beam."
            )
    leakage, polarisers = polarisation.leakage, polarisation.polariser_leakage
    if leakage is None or polarisers is None or leakage.value < MAX_LEAKAGE:
        return ""
    cause = f"The null leaks {leakage.value:.1e}, over the aim of {MAX_LEAKAGE:.0e}."
    mismatch_deg = abs(polarisation.qwp1.retardance_deg.value - polarisation.qwp2.retardance_deg.value)
    if leakage.value < 2 * leakage.uncertainty:
        return f"{cause} That is within the noise: use more light."
    if polarisers.value > leakage.value / 2:
        return f"{cause} The polarisers alone leak {polarisers.value:.1e}: clean or replace them."
    if np.sin(np.radians(mismatch_deg / 2)) ** 2 > leakage.value / 3:
        return f"{cause} The plates differ by {mismatch_deg:.1f}° in retardance: tilt one, or use a matched pair."
    return f"{cause} Look for a strained lens or window between the plates, and align again."


def _values(polarisation: Polarisation) -> list[Value]:
    values = [Value(name="LP1", value=polarisation.lp1_deg, unit="°")]
    for name, plate in (("QWP1", polarisation.qwp1), ("QWP2", polarisation.qwp2)):
        values += [
            _setting(name, plate.reading_deg, plate.axis_deg),
            _value(f"{name} retardance", plate.retardance_deg, "°"),
            _value(f"{name} circularity", plate.circularity),
            Value(name=f"{name} dial direction, against LP2's", value=plate.direction),
        ]
    for state in ("obscured", "reference"):
        values.append(_setting(f"LP2 {state}", polarisation.readings(state)["LP2"], polarisation.lp2_null_deg))
    if polarisation.leakage:
        values += [_value("leakage", polarisation.leakage), _extinction("extinction", polarisation.leakage)]
    if polarisation.polariser_leakage:
        values.append(_extinction("extinction of the polarisers alone", polarisation.polariser_leakage))
    return [*values, Value(name="turns", value=polarisation.turns)]


def _value(name: str, estimate: Estimate, unit: str = "") -> Value:
    return Value(name=name, value=estimate.value, uncertainty=estimate.uncertainty, unit=unit)


def _setting(name: str, reading_deg: float, fitted: Estimate) -> Value:
    return Value(name=name, value=reading_deg, uncertainty=np.hypot(fitted.uncertainty, SETTING_ERROR_DEG), unit="°")


def _extinction(name: str, leakage: Estimate) -> Value:
    depth, is_bound = extinction(leakage)
    if is_bound:
        return Value(name=name, value=depth, unit="or more")
    return Value(name=name, value=depth, uncertainty=depth**2 * leakage.uncertainty)

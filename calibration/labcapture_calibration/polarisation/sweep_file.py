"""`calibrate sweep`: the null and extinction in a table of angle and power from any power meter."""

from pathlib import Path
from typing import Literal

import numpy as np

from labcapture_calibration.polarisation.curve import extinction, ratio
from labcapture_calibration.polarisation.sweep_fit import SweepFit, SweptElement, fit_sweep, second_null
from labcapture_calibration.polarisation.sweep_table import ANGLES_DEG, left_out, read_readings
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import Settings
from labcapture_hardware.base.units import unit_size

AngleUnit = Literal["deg", "rad"]

_MAX_RADIANS = 8 * np.pi  # unlabelled angles beyond four turns are degrees
_MAX_NULL_SHARE = 0.1  # of the peak
_MIN_POWER = 1e-30  # the squares of far smaller readings underflow
_POOR_FIT = 0.15  # RMS residual as a share of the readings' range; pure noise gives about 0.25


class SecondNull(Settings):
    """The other minimum within half a turn of a wave plate."""

    null_deg: float
    null_uncertainty_deg: float
    share_of_peak: float  # its fitted power divided by the highest


class SweepReport(Settings):
    """Angles are in degrees and powers in the table's own unit. Uncertainties are one standard error."""

    element: SweptElement
    null_deg: float  # the smallest angle from 0 at which the fitted power is lowest
    null_uncertainty_deg: float
    extinction: float  # highest fitted power divided by the lowest
    extinction_uncertainty: float | None
    extinction_is_lower_bound: bool
    peak_deg: float
    period_deg: float
    min_power: float
    max_power: float
    residual_rms: float
    points: int  # that were fitted
    angle_unit: str  # of the table
    notes: tuple[str, ...]
    second_null: SecondNull | None = None

    def __str__(self) -> str:
        depth = f"{self.extinction:.4g}"
        depth += f" ± {self.extinction_uncertainty:.2g}" if self.extinction_uncertainty else " or more (noise limited)"
        lines = [
            f"Null at {_angle(self.null_deg, self.null_uncertainty_deg)}, repeating every {self.period_deg:g}°.",
            f"Peak at {self.peak_deg:.2f}°. Extinction {depth}.",
            f"{self.points} points, RMS residual {self.residual_rms / self.max_power:.2%} of the peak.",
        ]
        if second := self.second_null:
            where = _angle(second.null_deg, second.null_uncertainty_deg)
            kind = "null" if second.share_of_peak < _MAX_NULL_SHARE else "minimum"
            shares = f"{second.share_of_peak:.2%} of the peak; the first has {self.min_power / self.max_power:.2%}"
            lines.insert(1, f"Second {kind} at {where}, with {shares}.")
        return "\n".join([*lines, *self.notes])


def _angle(angle_deg: float, uncertainty_deg: float) -> str:
    """No dial is set finer than the last place, so a smaller uncertainty is rounded up to it."""
    return f"{angle_deg:.2f}° ± {max(uncertainty_deg, 0.01):.2f}°"


def fit_sweep_file(path: Path | str, element: SweptElement, unit: AngleUnit | None = None) -> SweepReport:
    """Find the null and the extinction in a table of angle and power. Without `unit`, it is inferred from the table."""
    path = Path(path)
    readings = read_readings(path, angle_unit_known=unit is not None)
    angles, powers, notes = readings.angles, readings.powers, readings.notes
    if powers.max() <= _MIN_POWER or np.ptp(powers) == 0:
        remedy = "Check that light reaches the meter. If the power is in decibels, name its column `power_dbm`."
        raise InputError(f"{path}: the power never changes, or is never above zero.", remedy)
    if unit and readings.angle_unit not in (None, unit):
        notes.append(f"The angles were read in {unit}, as you gave, although the table states {readings.angle_unit}.")
    angle_unit = unit or readings.angle_unit
    if angle_unit is None:
        angle_unit = _infer_unit(angles, powers, element, path)
        spelt = "degrees" if angle_unit == "deg" else "radians"
        notes.append(f"The table names no unit. Its angles were read as {spelt}.")
    fit = fit_sweep(angles * unit_size(angle_unit, ANGLES_DEG), powers, element)
    _refuse_poor_fit(fit, powers, element, path)
    for indices, reason in ((fit.clipped, "clipped"), (fit.outliers, "far off the curve")):
        if indices:
            notes.append(left_out(reason, readings.lines[list(indices)]))
    return _report(fit, element, angle_unit, notes)


def _infer_unit(angles: Floats, powers: Floats, element: SweptElement, path: Path) -> AngleUnit:
    if np.abs(angles).max() > _MAX_RADIANS:
        return "deg"
    as_radians = fit_sweep(np.degrees(angles), powers, element)
    # Over a few degrees every such curve is a parabola.
    parabola = np.polynomial.Polynomial.fit(angles, powers, 2)
    parabola_rms = np.sqrt(np.sum((powers - parabola(angles)) ** 2) / (len(powers) - 3))
    if 2 * as_radians.residual_rms < parabola_rms:
        return "rad"
    if 2 * parabola_rms < as_radians.residual_rms and np.ptp(angles) > np.pi:
        return "deg"
    raise InputError(
        f"{path}: angles from {angles.min():g} to {angles.max():g} could be degrees or radians.",
        "Pass --unit deg or --unit rad, or name the column `angle_deg` or `angle_rad`.",
    )


def _refuse_poor_fit(fit: SweepFit, powers: Floats, element: SweptElement, path: Path) -> None:
    swing = fit.curve.swing()
    if fit.residual_rms > _POOR_FIT * np.ptp(np.delete(powers, fit.outliers)) or swing.value < 3 * swing.uncertainty:
        raise InputError(
            f"{path}: the power does not follow the curve of a {element}.",
            "Check --element, the unit of the angles, and that the sweep is wide enough to rise above the noise.",
        )


def _report(fit: SweepFit, element: SweptElement, unit: str, notes: list[str]) -> SweepReport:
    null, peak = fit.curve.null(), fit.curve.peak()
    lowest, highest = fit.curve.at(null.value), fit.curve.at(peak.value)
    leakage = ratio(lowest, highest)
    depth, is_bound = extinction(leakage)
    if leakage.value < -3 * leakage.uncertainty - 1e-4:
        notes.append("The fitted null is below zero, so the extinction is unreliable. Zero the meter in the dark.")
        depth = 1 / abs(leakage.value)
    second = None
    if element == "waveplate" and (other := second_null(fit.curve)):
        share = float(fit.curve(other.value)) / highest.value
        second = SecondNull(null_deg=other.value, null_uncertainty_deg=other.uncertainty, share_of_peak=share)
    return SweepReport(
        element=element,
        null_deg=null.value,
        null_uncertainty_deg=null.uncertainty,
        extinction=depth,
        extinction_uncertainty=None if is_bound else depth**2 * leakage.uncertainty,
        extinction_is_lower_bound=is_bound,
        peak_deg=peak.value,
        period_deg=fit.curve.period_deg,
        min_power=lowest.value,
        max_power=highest.value,
        residual_rms=fit.residual_rms,
        points=len(fit.errors),
        angle_unit=unit,
        notes=tuple(notes),
        second_null=second,
    )

"""`calibrate sweep`: the null and extinction in a table of angle and power from any power meter."""

import re
from pathlib import Path
from typing import Literal

import numpy as np

from labcapture_calibration.polarisation.curve import extinction, ratio
from labcapture_calibration.polarisation.sweep_fit import SweepFit, SweptElement, fit_sweep
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import Settings
from labcapture_hardware.base.tables import Table, read_table

AngleUnit = Literal["deg", "rad"]

MAX_BYTES = 10_000_000
_MAX_RADIANS = 8 * np.pi  # unlabelled angles beyond four turns are degrees
_POOR_FIT = 0.15  # RMS residual as a share of the readings' range; pure noise gives about 0.25
_ANGLE_NAME = re.compile(r"angle|theta|θ|winkel|position|rotation|dial|°|\b(deg|degrees?|grad|rad|radians?)\b")
_POWER_NAME = re.compile(r"power|intensit|signal|leistung|count|volt|current|\b(p|i|[mµμunp]?w|m?v|dbm?|dn)\b")
_ERROR_NAME = re.compile(r"\b(std|stdev|sd|err|error|sigma|uncertainty)\b")
_UNIT_NAMES: dict[AngleUnit, str] = {"deg": r"°|\b(deg|degrees?|grad)\b", "rad": r"\b(rad|radians?)\b"}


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
    angle_unit: AngleUnit  # of the table
    notes: tuple[str, ...]

    def __str__(self) -> str:
        depth = f"{self.extinction:.4g}"
        depth += f" ± {self.extinction_uncertainty:.2g}" if self.extinction_uncertainty else " or more (noise limited)"
        lines = (
            f"Null at {self.null_deg:.2f}° ± {self.null_uncertainty_deg:.2f}°, repeating every {self.period_deg:g}°.",
            f"Peak at {self.peak_deg:.2f}°. Extinction {depth}.",
            f"{self.points} points, RMS residual {self.residual_rms / self.max_power:.2%} of the peak.",
        )
        return "\n".join(lines + self.notes)


def fit_sweep_file(path: Path | str, element: SweptElement, unit: AngleUnit | None = None) -> SweepReport:
    """Find the null and the extinction in a table of angle and power. Without `unit`, it is inferred from the table."""
    path = Path(path)
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a sweep.")
    table = read_table(path)
    names = [name.casefold().replace("_", " ") for name in table.header] or [""] * table.width
    angle_column, power_column = _columns(table, names)
    angles, powers = table.numbers(angle_column), table.numbers(power_column)
    notes = []
    if re.search(r"\bdbm?\b", names[power_column]):
        powers = 10 ** (np.minimum(powers, 300) / 10)
        notes.append("The powers were read as decibels.")
    if powers.max() <= 0 or np.ptp(powers) == 0:
        remedy = "Check that light reaches the meter. If the power is in decibels, name its column `power_dbm`."
        raise InputError(f"{path}: the power never changes, or is never above zero.", remedy)
    unit = unit or next((name for name, words in _UNIT_NAMES.items() if re.search(words, names[angle_column])), None)
    if unit is None:
        unit = _infer_unit(angles, powers, element, path)
        notes.append(f"The table names no unit. Its angles were read as {'degrees' if unit == 'deg' else 'radians'}.")
    fit = fit_sweep(angles if unit == "deg" else np.degrees(angles), powers, element)
    _refuse_poor_fit(fit, powers, element, path)
    for indices, reason in ((fit.clipped, "clipped"), (fit.outliers, "far off the curve")):
        if indices:
            lines = ", ".join(str(table.lines[index]) for index in indices[:20])
            notes.append(f"Left out as {reason}: line {lines}{' and more' if indices[20:] else ''}.")
    return _report(fit, element, unit, notes)


def _columns(table: Table, names: list[str]) -> tuple[int, int]:
    named = [(index, name) for index, name in enumerate(names) if not _ERROR_NAME.search(name)]
    angles = [index for index, name in named if _ANGLE_NAME.search(name)]
    powers = [index for index, name in named if _POWER_NAME.search(name) and index not in angles]
    if table.width == 2:
        return (1, 0) if angles == [1] or powers == [0] else (0, 1)
    if len(angles) != 1 or len(powers) != 1:
        cause = f"{table.path}: cannot identify angle and power among its {table.width} column(s)."
        raise InputError(cause, "Keep two columns, or name exactly one `angle` and exactly one `power`.")
    return angles[0], powers[0]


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


def _report(fit: SweepFit, element: SweptElement, unit: AngleUnit, notes: list[str]) -> SweepReport:
    null, peak = fit.curve.null(), fit.curve.peak()
    lowest, highest = fit.curve.at(null.value), fit.curve.at(peak.value)
    leakage = ratio(lowest, highest)
    depth, is_bound = extinction(leakage)
    if leakage.value < -3 * leakage.uncertainty - 1e-4:
        notes.append("The fitted null is below zero, so the extinction is unreliable. Zero the meter in the dark.")
        depth = 1 / abs(leakage.value)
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
    )

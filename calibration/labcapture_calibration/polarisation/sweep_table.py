"""The angles and powers in a power meter's table, in the units that it states."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import Table, parse_table, read_text
from labcapture_hardware.base.units import TIME, UNCERTAINTY, Units, column_unit, has_word, unit_size, units_in

MAX_BYTES = 10_000_000
ANGLES_DEG: Units = {
    "deg|degs|degrees?|grad|degrés?|°|º": 1.0,
    "rad|radians?": 180 / math.pi,
    "mrad|milliradians?": 0.18 / math.pi,
    "arcmin": 1 / 60,
    "gon|gradians?": 0.9,
    "turns|revs?|revolutions": 360.0,
}
_PREFIXES = {"": 1.0, "m": 1e-3, "[uµμ]": 1e-6, "n": 1e-9, "p": 1e-12}
# Decibels are relative to their size.
_POWERS: Units = {
    **{f"{prefix[2:3] or prefix}{unit}|{prefix}{unit}": size for unit in "WVA" for prefix, size in _PREFIXES.items()},
    "dBm": 1e-3,
    "dBW": 1.0,
    "dB|decibels?": 1.0,
}
_LINEAR = (
    r"a\.? ?u\.?|arb\w*|counts?|cps|k?hz|dn|adu|%|norm\w*|rel\w*|lin\w*|lux|lx|cd|[munµμ]?j|watts?|volts?|mean|avg|raw"
)
_ANGLE_NAME = r"angles?|theta|θ|phi|winkel|position|pos|rotation|azimuth|dial|deg|degrees?|grad|m?rad|radians?|°"
_POWER_NAME = (
    r"power\w*|intensit\w*|signal|leistung|counts?|volt\w*|current|reading|transmi\w*|p|i|[mµμunp]?w|m?v|dbm?|dn"
)
_ELEMENT = r"(lp|qwp|hwp) ?\d?|polari[sz]er|analy[sz]er|dial|set|actual"


@dataclass(frozen=True)
class Readings:
    angles: Floats
    angle_unit: str | None  # a name in `ANGLES_DEG`, if the table states one
    powers: Floats  # linear
    lines: Array
    notes: list[str]


def read_readings(path: Path, angle_unit_known: bool) -> Readings:
    table = parse_table(read_text(path, MAX_BYTES), path)
    names = table.header or [""] * table.width
    angle, power = _columns(table, names)
    angles, powers = table.numbers(angle), table.numbers(power, missing_ok=True)
    kept, lines, notes = ~np.isnan(powers), np.array(table.lines), []
    if not kept.any():
        raise InputError(f"{path} has no readings of the power.")
    if not kept.all():
        notes.append(left_out("empty", lines[~kept]))

    other_words = r"\w+|\W" if angle_unit_known else _ELEMENT
    angle_units = _units(table, angle, names[angle], kept, ANGLES_DEG, other_words)
    if len(set(angle_units)) > 1:
        raise InputError(f"{path} has angles in several units.", "Use one.")
    if not angle_units and has_word(names[angle], r"steps?|counts?|ticks|pulses|mm|µrad|urad|arcsec"):
        raise InputError(
            f"{path}: the column `{names[angle]}` is not in a known unit of angle.", "Convert it to degrees."
        )
    powers, power_units = powers[kept], _units(table, power, names[power], kept, _POWERS, f"{_LINEAR}|{_ELEMENT}")
    if has_word(names[power], r"log\d*|ln|od|absorbance|attenuation|loss"):
        raise InputError(f"{path}: the column `{names[power]}` is not a power.", "Give linear readings, or dBm.")
    if len({unit[-1].replace("m", "W") for unit in power_units}) > 1:
        raise InputError(f"{path} has readings in {' and '.join(sorted(set(power_units)))}.", "Use one kind of unit.")
    if power_units:
        in_decibels = np.char.startswith(power_units, "dB")
        sizes = np.array([unit_size(unit, _POWERS) for unit in power_units])
        powers = np.where(in_decibels, 10 ** (powers.clip(-300, 300) / 10), powers) * sizes / sizes.max()
        notes += ["The powers were read as decibels."] if in_decibels.any() else []
        notes += (
            [f"Readings in {' and '.join(sorted(set(power_units)))} were put on one scale."] if np.ptp(sizes) else []
        )
    return Readings(angles[kept], next(iter(angle_units), None), powers, lines[kept], notes)


def left_out(reason: str, lines: Array) -> str:
    return f"Left out as {reason}: line {', '.join(map(str, lines[:20]))}{' and more' if len(lines) > 20 else ''}."


def _columns(table: Table, names: list[str]) -> tuple[int, int]:
    """Those of the angle and of the power."""
    times = [i for i, name in enumerate(names) if _is_time(name, table.rows[0][i])]
    usable = [i for i, name in enumerate(names) if i not in times and not has_word(name, UNCERTAINTY)]
    usable = [i for i in usable if not _is_unit_column(table, i)]
    angles = [i for i in usable if has_word(names[i], _ANGLE_NAME) and not has_word(names[i], r"temp\w*|°[cf]")]
    powers = [i for i in usable if has_word(names[i], _POWER_NAME) and i not in angles]
    counters = [i for i in usable if has_word(names[i], "samples?|index|frame|no|nr") and i not in angles + powers]
    if not angles and (times or counters) and len(usable) - len(counters) != 2:
        column = (times or counters)[0]
        kind = "time" if times else "a count"
        cause = f"{table.path}: the column `{names[column] or column + 1}` is {kind}, not an angle."
        raise InputError(cause, "Record the dial's reading with each power, in a column `angle_deg`.")
    if len(usable) == 2 and not counters and (angles or not times):
        first, second = usable
        return (second, first) if angles == [second] or powers == [first] else (first, second)
    if len({re.sub(r"[(\[].*", "", names[i]).strip() for i in powers}) == 1 and len({names[i] for i in powers}) == len(
        powers
    ):
        powers = powers[:1]  # meters list each reading in W and in dBm
    if len(angles) != 1 or len(powers) != 1:
        found = f" `{names[times[0]] or times[0] + 1}` is time." if times else ""
        cause = f"{table.path}: cannot identify angle and power among its {table.width} column(s).{found}"
        raise InputError(cause, "Keep two columns, or name exactly one `angle` and exactly one `power`.")
    return angles[0], powers[0]


def _is_time(name: str, cell: str) -> bool:
    named = has_word(name, f"{TIME}|hours?|(?<=[(\\[])(min|h|[uµμ]s)") or name.strip() == "t"
    return bool(re.search(r"\d:\d\d", cell)) or (named and not has_word(name, f"{_ANGLE_NAME}|{_POWER_NAME}"))


def _is_unit_column(table: Table, column: int) -> bool:
    if column >= table.width:
        return False
    cell = table.rows[0][column]
    is_named = bool(table.header) and has_word(table.header[column], "units?|einheit")
    is_unit = "/" not in cell and bool(units_in(cell, {**_POWERS, **ANGLES_DEG}))  # n/a is not in amperes
    return not re.search(r"\d", cell) and (is_named or is_unit)


def _units(table: Table, column: int, name: str, kept: Array, units: Units, other_words: str) -> list[str]:
    """Each row's unit: from a column of units, the column's name, or a phrase such as `in mrad` above the table."""
    others = ANGLES_DEG if units is _POWERS else _POWERS
    for beside in (i for i in range(table.width) if _is_unit_column(table, i)):
        cells = np.array(table.texts(beside))[kept].tolist()
        if units_in(cells[0], units) or (beside == column + 1 and not units_in(cells[0], others)):
            found = {cell: column_unit(table.path, f"({cell.strip()})", units, other_words) for cell in set(cells)}
            if not all(found.values()) and len(found) > 1:
                raise InputError(f"{table.path}: the units {', '.join(map(repr, sorted(found)))} do not convert.")
            if all(found.values()):
                return [str(found[cell]) for cell in cells]
    unit = column_unit(table.path, name, units, other_words)
    if not unit:
        text = "\n".join(note[:300] for note in table.notes)
        phrases = re.findall(r"(?:\bin |\bunits?\b[^\w\n]*|[(\[_])([^\W\d]+)\b(?![^\w\n]*\d)", text, re.IGNORECASE)
        stated = {found for phrase in phrases for found in units_in(phrase, units)}
        if len(stated) > 1:
            raise InputError(
                f"{table.path} mentions {' and '.join(sorted(stated))}.", "Put the unit in the column's name."
            )
        unit = next(iter(stated), None)
    return [unit] * int(kept.sum()) if unit else []

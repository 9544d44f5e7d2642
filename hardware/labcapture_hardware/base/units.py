"""The unit in a column's name, as in `Angle (mrad)`, `rms_nm` or `power / dBm`."""

import re
from collections.abc import Mapping
from pathlib import Path

from labcapture_hardware.base.errors import InputError

# Each unit's spellings as a pattern, and its size. The first spelling is its name.
Units = Mapping[str, float]

LENGTHS_NM: Units = {
    "nm|nanomet(er|re)s?": 1.0,
    "µm|μm|um|microns?|micromet(er|re)s?": 1e3,
    "mm|millimet(er|re)s?": 1e6,
    "metres|meters|(?<=[(\\[])m(?=[)\\]])": 1e9,
    "Å|[aå]ngstr[oö]e?ms?": 0.1,
}
UNCERTAINTY = r"std\w*|sd|se|sem|err|errors?|sigma|σ|unc|uncert\w*|var|variance|tol|tolerance|±|\+/?-"
TIME = r"time\w*|zeit|uhrzeit|date|datum|elapsed|m?s|secs?|seconds?|minutes?"


def has_word(text: str, pattern: str) -> bool:
    """In any letter case. Underscores divide words, as does a capital in `AngleDeg`."""
    text = re.sub(r"(?<=[a-z]{3})(?=[A-Z°])", " ", text)
    return bool(re.search(rf"(?<![^\W_])({pattern})(?![^\W_])", text, re.IGNORECASE))


def unit_name(spellings: str) -> str:
    return spellings.split("|")[0]


def units_in(text: str, units: Units) -> list[str]:
    return [unit_name(spellings) for spellings in units if has_word(text, spellings)]


def unit_size(name: str, units: Units) -> float:
    return {unit_name(spellings): size for spellings, size in units.items()}[name]


def column_unit(path: Path, name: str, units: Units, other_words: str = "(?!)") -> str | None:
    """The unit that a column's name states, if any. Brackets that hold neither a unit nor `other_words` are refused."""
    found = units_in(name, units)
    if len(found) > 1:
        raise InputError(f"{path}: the column `{name}` could be in {found[0]} or in {found[1]}.", "Name one unit.")
    bracketed = re.search(r"[(\[/]\s*([^\s)\]-][^)\]]*)", name)
    if not found and bracketed and not has_word(bracketed[1], other_words):
        known = ", ".join(map(unit_name, units))
        raise InputError(
            f"{path}: `{bracketed[1]}` in the column `{name}` is not a known unit.", f"Use one of: {known}."
        )
    return found[0] if found else None

"""What a file of Zernike coefficients contains, before any convention is applied."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from labcapture.fabrication.zernike_terms import Term, family
from labcapture.optics import array_file
from labcapture.optics.design import MAX_PROFILES
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import Table, parse_table, read_text
from labcapture_hardware.base.units import TIME, UNCERTAINTY, has_word

TermsIn = Literal["rows", "columns"]

MAX_BYTES = 2_000_000
MAX_VALUES = 100_000

_LABEL = re.compile(r"(?:z|j|osa|noll|fringe|term|mode|zern(?:ike)?)[ _]*(\d{1,6})(?![\d.,^]|_-?\d)(.*)", re.IGNORECASE)
_DOUBLE_LABEL = re.compile(r"[zc][ _(\[{]*(\d\d?)\}?[ ,;^_]+\{?([-+]?\d\d?)[)\]}]?(.*)", re.IGNORECASE)
_LENS_ROW = re.compile(r"[ \t]*Z(?: +|(?=.*:))(\d+)[ \t]+([^\s:]+)\s*(?::.*)?")
_CODE_V = re.compile(r"^ *(ZFR|ZRN|ZFE|GRD) +(\d{1,6})\b(.*\bWVL\b.*)$", re.IGNORECASE | re.MULTILINE)
_INDEX_WORDS = r"j|i|k|z|osa|ansi|noll|fringe|index|idx|term|mode|zernike|no|nr|num|number|polynomial|order|standard"
_VALUE_WORDS = r"coef\w*|koef\w*|values?|amplitude|weight|magnitude"
_STATISTICS = r"mean|min|max|average|pv|percent|%|wavelength|ci\d*|lower|upper|delta|diff\w*|r2|residual|snr|contrib\w*"
_ORDER_NAMES = ("n", "radial order", "radial degree", "radial", "order", "degree", "order n", "radial order n")
_FREQUENCY_NAMES = (
    "m",
    "frequency",
    "azimuthal frequency",
    "azimuthal order",
    "azimuthal",
    "angular frequency",
    "freq",
)
_REMEDY = "Give one row for each term, with a column `j` of OSA indices."


@dataclass(frozen=True)
class Listing:
    """`values` is (profiles, terms). The terms are given by `terms`, `numbers`, `names`, or only by their position."""

    path: Path
    values: Floats
    terms: list[Term] | None = None
    numbers: Floats | None = None
    names: Sequence[str] = ()
    index_name: str = ""
    value_names: Sequence[str] = ()
    notes: Sequence[str] = ()  # the file's other text
    left_out: list[str] = field(default_factory=list)  # the names of columns
    from_lens_program: bool = False


def read_listing(path: Path, terms_in: TermsIn | None) -> Listing:
    if path.suffix.lower() in array_file.SUFFIXES:
        return _from_array(path, terms_in)
    text = read_text(path, MAX_BYTES)
    lines = text.splitlines()
    if found := _CODE_V.search("\n".join(lines)):
        return _from_code_v(path, found)
    rows = [_LENS_ROW.fullmatch(line) for line in lines]
    if any(rows) and all(row or not re.match(r"\s*Z *\d", line) for row, line in zip(rows, lines, strict=True)):
        table = parse_table("\n".join(f"{row[1]}\t{row[2]}" if row else "" for row in rows), path)
        notes = [line for row, line in zip(rows, lines, strict=True) if not row]
        return Listing(path, table.numbers(1)[None], numbers=table.numbers(0), notes=notes, from_lens_program=True)
    if section := re.search(r"^\W*\*\*\* ZERNIKE FIT.*?(?=^\W*\*\*\*|\Z)", text, re.MULTILINE | re.DOTALL):
        # A Thorlabs wavefront sensor's export has several tables. Empty lines keep the line numbers.
        listing = _from_table(parse_table("\n" * text.count("\n", 0, section.start()) + section[0], path), terms_in)
        return replace(listing, notes=[*listing.notes, "Thorlabs"])
    return _from_table(parse_table(text, path), terms_in)


def _from_code_v(path: Path, found: re.Match[str]) -> Listing:
    """An interferogram file: a title, a line such as `ZFR 37 WFR WVL 0.6328 SSZ 1`, and numbers in free format."""
    kind, count, words = found[1].upper(), int(found[2]), found[3].upper().split()
    if kind == "GRD" or "WFR" not in words:
        raise InputError(f"{path} is not a wavefront (WFR) in Zernike terms.", "Export the wavefront as ZFR or ZRN.")
    cells = re.sub(r"!.*", "", found.string[found.end() :]).replace(",", " ").split()
    try:
        wavelength_um, per_wave = (float(words[words.index(key) + 1]) for key in ("WVL", "SSZ"))
        values = np.array([float(cell) / per_wave for cell in cells])
    except (ValueError, IndexError, ZeroDivisionError):
        raise InputError(f"{path} needs numbers after WVL and SSZ, and only numbers below them.") from None
    if len(values) != count or not count or not (abs(values) < 1e100).all():
        raise InputError(f"{path} announces {count} terms, but does not hold that many finite numbers.")
    order = "CODE V standard" if kind == "ZRN" else "Fringe"
    notes = [f"{order} terms in waves", f"Wavelength: {wavelength_um} µm"]
    if kind == "ZFE":  # its 37th term continues the pattern
        values = np.append(values, 0)
    return Listing(path, values[None], numbers=np.arange(1.0, len(values) + 1), notes=notes)


def _from_array(path: Path, terms_in: TermsIn | None) -> Listing:
    array, name, notes = array_file.read_array(path, "coef|zern", MAX_VALUES)
    if array.ndim > 2 or abs(array.astype(float)).max() > 1e100:
        raise InputError(f"{path} must hold finite real numbers, shaped (profiles, terms).")
    grid = np.atleast_2d(array).astype(float)
    wide: TermsIn | None = "columns" if len(grid) <= grid.shape[1] else None  # the documented shape
    return replace(_from_grid(path, grid, terms_in, wide), value_names=[name], notes=notes)


def _from_grid(path: Path, grid: Floats, terms_in: TermsIn | None, default: TermsIn | None = None) -> Listing:
    """Numbers with no names. Leading columns, or rows, of whole numbers may be the terms' indices."""
    rows, columns = grid.shape
    if terms_in is None and (min(rows, columns) == 1 or max(rows, columns) > MAX_PROFILES):
        terms_in = "rows" if rows > columns else "columns"
    for values in {"rows": [grid.T], "columns": [grid], None: [grid.T, grid]}[terms_in]:
        for skip in (1, 0) if _is_index(values[0]) else (0,):
            if len(values) > skip + 2 and values.shape[1] > 2 and (terms := _as_terms(*values[skip : skip + 2])):
                return Listing(path, values[skip + 2 :], terms)
        if len(values) > 1 and _is_index(values[0]):
            if len(values) > 2 and _is_index(values[1]):
                raise InputError(f"{path} has two columns that could be the terms' index.", _REMEDY)
            return Listing(path, values[1:], numbers=values[0])
    if not (terms_in := terms_in or default):
        cause = (
            f"{path}: its rows could be terms or profiles: {columns} profiles of {rows} terms, or {rows} of {columns}."
        )
        raise InputError(cause, "Say which way the terms run.", "--terms-in rows|columns")
    return Listing(path, grid.T if terms_in == "rows" else grid)


def _from_table(table: Table, terms_in: TermsIn | None) -> Listing:
    path, header = table.path, table.header or [""] * table.width
    unused = [i for i, name in enumerate(header) if has_word(name, UNCERTAINTY) and not _is_wavefront_error(name)]
    notes = [note for note in table.notes if not table.header or table.separator.join(header) != note]
    columns = [i for i, name in enumerate(header) if _names_terms([name]) and i not in unused]
    if columns and _names_terms(header):
        if table.rows[1:] and any(has_word(name, TIME) for name in header):
            raise InputError(
                f"{path} is a log over time, and a design needs one row for each profile.", "Keep one row."
            )
        labels = [header[i] for i in columns]
        listing = _labelled(path, np.array([table.numbers(i) for i in columns]).reshape(-1, len(table.rows)).T, labels)
        left_out = [name for name in header if name not in labels]
        return replace(listing, value_names=labels, notes=notes, left_out=left_out)

    texts = [i for i in range(table.width) if not any(re.match(r"\s*[-+−]?[.,]?\d+\S*\s*$", c) for c in table.texts(i))]
    labelled = [table.texts(i) for i in texts if _names_terms(table.texts(i), any_name=True)]
    labels = [
        " ".join(cell.strip() for cell in cells) for cells in zip(*sorted(labelled, key=_has_no_numbers), strict=True)
    ]
    n, m = table.find(*_ORDER_NAMES), table.find(*_FREQUENCY_NAMES)
    pair = [n, m] if n is not None and m is not None else []
    numeric = [i for i in range(table.width) if i not in (*texts, *unused, *pair, table.find("profile"))]
    indices = [i for i in numeric if table.header and _is_index_column(header[i], table.numbers(i), len(numeric))]
    columns = sorted((i for i in numeric if i not in indices), key=lambda i: _last_number(header[i]))
    if not columns:
        raise InputError(f"{path} holds 0 profiles: no column has coefficients.", _REMEDY)
    names, values = [header[i] for i in columns], np.array([table.numbers(i) for i in columns])
    if pair:
        terms = _terms_of(table, *pair)
        listing = Listing(path, values, terms, names=labels)
    elif indices:
        index = min(
            indices, key=lambda i: [not has_word(header[i], w) for w in ("osa|ansi", "noll", "fringe", "j", r"\w+")]
        )
        listing = Listing(path, values, numbers=table.numbers(index), names=labels, index_name=header[index])
    elif labels and (_LABEL.match(labels[0]) or not _is_index(values[0]) or len(values) == 1):
        listing = replace(_labelled(path, values, labels), index_name=" ".join(header[i] for i in texts))
    else:
        _refuse_unclear_list(table, values, texts)
        notes = list(table.notes)
        listing = replace(_from_grid(path, values.T, terms_in or ("rows" if labels else None)), names=labels)
        names = names[-len(listing.values) :] if len(table.rows) == listing.values.shape[1] else names[-1:]
    _refuse_other_quantities(path, names)
    notes += [header[i] for i in unused]  # an error is in the unit of its value
    left_out = [header[i] or f"column {i + 1}" for i in (*unused, *texts) if table.texts(i) not in labelled]
    notes += [f"Unit: {unit}" for i in texts if has_word(header[i], "units?") for unit in sorted(set(table.texts(i)))]
    return replace(listing, value_names=names, notes=notes, left_out=left_out)


def _labelled(path: Path, values: Floats, labels: list[str]) -> Listing:
    """Terms called `Z4`, `Z(2,0)` or `defocus`."""
    doubles = [found for label in labels if (found := _DOUBLE_LABEL.match(label))]
    if len(doubles) == len(labels) and (terms := _as_terms(*np.array([one.group(1, 2) for one in doubles], float).T)):
        return Listing(path, values, terms)
    singles = [_LABEL.match(label) for label in labels]
    if any(singles) and not all(singles):
        raise InputError(f"{path}: `{labels[singles.index(None)]}` is not numbered like the other terms.", _REMEDY)
    numbers = np.array([found[1] for found in singles if found], float) if any(singles) else None
    return Listing(path, values, numbers=numbers, names=labels)


def _names_terms(cells: Sequence[str], any_name: bool = False) -> bool:
    """One aberration's name is not enough in a header, where it may be a profile's."""
    cells = [cell.strip()[:100] for cell in cells]
    names = sum(family(cell) is not None for cell in cells)
    has_labels = any(_LABEL.match(cell) or _DOUBLE_LABEL.match(cell) for cell in cells)
    return has_labels or names > (0 if any_name else len(cells) / 2)


def _has_no_numbers(cells: list[str]) -> bool:
    return not _LABEL.match(cells[0].strip())


def _is_wavefront_error(name: str) -> bool:
    return has_word(name, r"(wavefront|phase)[ _]error")


def _is_index_column(name: str, values: Floats, columns: int) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", name))
    if not words:
        return columns > 1 and _is_index(values)
    is_named = all(has_word(word, _INDEX_WORDS) for word in words)
    return is_named and (bool((values == values.round()).all()) or words == ["j"])


def _is_index(values: Floats) -> bool:
    return len(values) > 2 and values[0] >= 0 and bool((values == values.round()).all() and (np.diff(values) > 0).all())


def _as_terms(orders: Floats, frequencies: Floats) -> list[Term] | None:
    terms = [(int(n), int(m)) for n, m in zip(orders, frequencies, strict=True) if _is_term(n, m)]
    return terms if len(set(terms)) == len(orders) else None


def _is_term(n: float, m: float) -> bool:
    return abs(m) <= n < 1e6 and n % 1 == 0 and (n - m) % 2 == 0


def _terms_of(table: Table, n_column: int, m_column: int) -> list[Term]:
    pairs = list(zip(table.numbers(n_column), table.numbers(m_column), strict=True))
    for (n, m), line in zip(pairs, table.lines, strict=True):
        if not _is_term(n, m):
            raise InputError(f"{table.path}, line {line}: there is no Zernike term with n = {n:g} and m = {m:g}.")
    return [(int(n), int(m)) for n, m in pairs]


def _last_number(name: str) -> int:
    """Columns such as `profile 2` are sorted by it."""
    return int([0, *re.findall(r"\d{1,6}", name)][-1])


def _refuse_unclear_list(table: Table, values: Floats, texts: list[int]) -> None:
    """Terms that have no index are counted, so nothing in the table may look like one."""
    if labels := [i for i in texts if re.search(r"\d", table.rows[0][i]) and not _is_index(values[0])]:
        raise InputError(f"{table.path}: cannot tell which term `{table.rows[0][labels[0]][:40]}` is.", _REMEDY)
    numbers = sorted(_last_number(name) for name in table.header if re.search(r"\d$", name))
    if len(table.rows) == 1 and numbers and (numbers[-1] != len(values) or has_word(table.header[0], "profile")):
        raise InputError(f"{table.path}: its columns could be terms or profiles.", "Name terms `Z3`, `Z4` and so on.")
    if table.width == 1:
        above = table.notes[-1].strip() if table.notes else ""
        if re.fullmatch(r"nan|-?inf|#?n/a|#\S+[!?]|[^#]{0,8}[.,．]\d+.{0,2}", above, re.IGNORECASE):
            raise InputError(f"{table.path}: `{above}` could be a title, or the first coefficient.", _REMEDY)
        if np.ptp(steps := np.diff(table.lines) if table.rows[1:] else [1]):
            line = table.lines[int(np.argmax(steps))] + 1
            raise InputError(f"{table.path}, line {line}: this could be a gap, or a term with no value.", _REMEDY)
    whole = not any("." in cell for row in table.rows for cell in row)
    if table.separator == "," and not table.header and len(values) == 2 and whole and not _is_index(values[0]):
        cause = f"{table.path}: `{','.join(table.rows[0])}` could be two numbers, or one with a decimal comma."
        raise InputError(cause, "Name the columns in a first row.")


def _refuse_other_quantities(path: Path, names: list[str]) -> None:
    """Several columns are profiles, unless their names set one apart."""
    plain = [name for name in names if has_word(name, _VALUE_WORDS) and not re.search(r"\d", name)]
    others = [name for name in names if not has_word(name, _VALUE_WORDS)]
    statistics = [name for name in names if has_word(name, _STATISTICS)]
    if len(names) > 1 and ((plain and others) or statistics):
        cause = f"{path}: the columns {', '.join(names)} could be {len(names)} profiles, or one with other quantities."
        raise InputError(cause, "Delete the other columns, or name them `profile 1`, `profile 2` and so on.")

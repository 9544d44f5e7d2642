"""Reading tables as spreadsheets and instruments save them, and writing CSV with no active formulas."""

import csv
import io
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import atomic_file

MAX_BYTES = 1_000_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
SEPARATORS = ("\t", ";", "|", ",", " ")  # on a tie the earlier wins: commas and spaces also occur inside cells
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[1-9]\d{0,2}([,' \u00a0\u202f]\d{3})+(\.\d+)?)", re.A)
_AS_POINTS = {".": str.maketrans("\u2212", "-"), ",": str.maketrans("\u2212,.", "-.,")}
_MISSING = re.compile(r"\s*(-*|nan|#?n/?[av]|none|null)\s*", re.IGNORECASE)
_UNSPLIT = re.compile(r"^[^:(]*\d([,;|\s]+[-+]?\d|,$)[^:]*$")  # numbers in one cell, but not a time or Z(2,0)
COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/?[AV]\b)")  # but not a spreadsheet's #DIV/0! or #N/A
_WORDS = re.compile(r"(?!nan|inf)[^\d]*[^\W\d]{3}|[-=*]{3}", re.IGNORECASE)
_UNIT = re.compile(r"[\[(].*[\])]|[pnuµμm]?([mWVAs]|rad)|deg\w*|rad\w*|waves|[-°%λ]|a\.?u\.?|DN|counts|min|dBm?")
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")

Row = tuple[int, list[str]]  # its line, counted from 1, and its cells


@dataclass(frozen=True)
class Table:
    """Rows of equal width, and each one's line in the file. `notes` are all the other lines."""

    path: Path
    header: list[str]  # empty if the file has none
    rows: list[list[str]]
    lines: list[int]
    separator: str = ","
    notes: Sequence[str] = ()

    @property
    def width(self) -> int:
        return len(self.rows[0]) if self.rows else len(self.header)

    def find(self, *names: str) -> int | None:
        """The column with one of these names, whatever its letter case, spaces and punctuation."""
        name = next((name for name in names if name_key(name) in self._keys), None)
        if name is not None and self._keys.count(name_key(name)) > 1:
            raise InputError(f"{self.path} has two columns named `{name}`.", "Keep one.")
        return None if name is None else self._keys.index(name_key(name))

    def texts(self, column: int | str) -> list[str]:
        index = self.find(column) if isinstance(column, str) else column
        if index is None or index >= self.width:
            wanted = f"`{column}`" if isinstance(column, str) else column + 1
            raise InputError(f"{self.path} has no column {wanted}.", f"It has {', '.join(self.header) or self.width}.")
        return [row[index] for row in self.rows]

    def numbers(self, column: int | str, missing_ok: bool = False) -> Floats:
        """One column as float64, written with decimal points or commas. It is finite, or NaN where `missing_ok`."""
        cells = self.texts(column)
        readings = list(map(readings_of, cells))
        mark = _decimal_mark(readings) or self._mark
        if not mark and (self.separator == "," or not any(re.fullmatch(r"\s*[1-9]\d\d", cell) for cell in cells)):
            mark = "" if self.separator == ";" else "."  # beside 950, 1.250 may be 1250
        values = np.full(len(cells), np.nan)
        for row, (cell, found) in enumerate(zip(cells, readings, strict=True)):
            if not found:
                fault = "is not a number" if cell.strip() else "a number is missing"
            elif len(set(found.values())) > 1 and not (mark and (mark in cell or self._mark + self.separator == ".,")):
                fault = "could be {:g} or, with a thousands separator, {:g}".format(*sorted(found.values(), key=abs))
            elif (mark or ".") not in found:
                fault = "mixes decimal points and decimal commas with the rest"
            else:
                values[row] = found[mark or "."]
                fault = "is too large" if abs(values[row]) > 1e100 else ""
            if fault and not (missing_ok and _MISSING.fullmatch(cell)):
                cause = f"{self.path}, line {self.lines[row]}: {f'{cell[:40]!r} ' if cell.strip() else ''}{fault}."
                raise InputError(cause, "Use one decimal mark, and no thousands separators." if found else "")
        return values

    @cached_property
    def _keys(self) -> list[str]:
        return [name_key(name) for name in self.header]

    @cached_property
    def _mark(self) -> str:
        return _decimal_mark(readings_of(cell) for row in self.rows[:1000] for cell in row)


def read_text(path: Path, max_bytes: int | None = None) -> str:
    """A user's text file, in UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes

    # Its measure of plausibility is made for prose, and misjudges short tables. So the order of preference decides.
    matches = from_bytes(_read_bytes(path, max_bytes or MAX_BYTES), cp_isolation=_ENCODINGS, threshold=np.inf)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.", "Save it as CSV UTF-8.")
    return str(match)


def read_table(path: Path, key_column: str | None = None) -> Table:
    """Read a table that a user made or edited. A table of words needs `key_column`, a name in its header."""
    return parse_table(read_text(path), path, key_column)


def parse_table(text: str, path: Path, key_column: str | None = None) -> Table:
    """Any usual separator is found. Empty rows and columns are left out, and a row of units joins the header."""
    separator = max(SEPARATORS, key=lambda one: _score(rows_of(text[:200_000], one, path), one, key_column))
    rows = list(rows_of(text, separator, path))
    if not key_column:
        header, body = _find_numbers(rows, separator)
        if not (used := {line for line, _ in body}):
            raise InputError(f"{path} has no rows of numbers.", "Units belong in the header, not in the cells.")
        notes = [separator.join(cells).strip(separator) for line, cells in rows if line not in used]
        return rectangle(path, header, body, separator, notes)
    for index, (_, cells) in enumerate(rows[:200]):
        if name_key(key_column) in map(name_key, cells):
            return rectangle(path, cells, rows[index + 1 :], separator)
    raise InputError(f"{path} has no header with a column `{key_column}`.")


def read_written_table(path: Path) -> Table:
    """Read a file of `write_table` that users do not edit. Nothing is guessed."""
    rows = list(rows_of(_read_bytes(path, MAX_BYTES).decode(errors="replace"), ",", path))
    if len({len(cells) for _, cells in rows}) != 1 or ";" in rows[0][1][0]:
        raise InputError(f"{path} is damaged, or was saved by another program.", "Restore it, or make it again.")
    return Table(path, rows[0][1], [cells for _, cells in rows[1:]], [line for line, _ in rows[1:]])


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets an apostrophe, which the readers remove."""
    with atomic_file(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        csv.writer(text).writerows([_escaped(cell) for cell in row] for row in chain([header], rows))
        text.detach()


def _escaped(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes for such a table.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def rows_of(text: str, separator: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator == " ")
    has_apostrophes = "'" in text
    try:
        for cells in reader:
            if has_apostrophes and "'" in "".join(cells):
                cells = [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None


def _score(rows: Iterator[Row], separator: str, key_column: str | None) -> tuple[int, ...]:
    """How well a separator splits the first lines; higher is better."""
    if key_column:
        width = max(
            (len(cells) for _, cells in islice(rows, 200) if name_key(key_column) in map(name_key, cells)), default=0
        )
        return width > 1 and separator != " ", width
    header, body = _find_numbers(list(islice(rows, 200)), separator)
    unsplit = sum(any(_UNSPLIT.search(one.strip()[:60]) and not readings_of(one) for one in cells) for _, cells in body)
    header = [] if any(_UNSPLIT.search(name[:60]) for name in header) else header
    width = max((used_width(cells) for _, cells in body), default=0)
    # A column of decimal commas also splits into numbers, but into more cells than names, or into unequal rows.
    regular = used_width(header) >= width if header else len({len(cells) for _, cells in body}) == 1
    return len(body) + bool(header) - 3 * unsplit, regular or separator != ",", bool(header), width


def _find_numbers(rows: list[Row], separator: str) -> tuple[list[str], list[Row]]:
    """The header and the data, which starts at the first row with as many numbers as most rows have."""
    plain = [row for row in rows if not COMMENT.match(row[1][0])]
    counts = [sum(map(bool, map(readings_of, cells[:50]))) for _, cells in plain[:300]]
    if not any(counts):
        return [], []
    usual = max(set(counts), key=lambda count: (count * counts.count(count), count))
    start = next(index for index, count in enumerate(counts) if count >= usual)
    firsts = [next(filter(None, map(str.strip, cells)))[:60] for _, cells in plain]
    width, numbered, end = used_width(plain[start][1]), readings_of(firsts[start]), len(plain)
    while start and counts[start - 1]:  # a row with a missing or mistyped number is reported, not taken as a title
        under_header = start > 1 and not counts[start - 2] and used_width(plain[start - 2][1]) == width
        fractions = sum(min(readings_of(cell).values(), default=0) % 1 > 0 for cell in plain[start - 1][1][:50])
        if not (under_header or readings_of(firsts[start - 1]) or fractions > bool(_WORDS.match(firsts[start - 1]))):
            break
        start -= 1
    while end > start + 1 and _WORDS.match(firsts[end - 1]) and (numbered or len(plain[end - 1][1]) < width):
        end -= 1
    above = [cells for line, cells in rows if line < plain[start][0] and "".join(cells).strip("-=_#* ")]
    return _header(above, width, separator), plain[start:end]


def _header(above: list[list[str]], width: int, separator: str) -> list[str]:
    """The last row with a name for each column, or else a comment directly above the data that has them."""
    units = [unit.strip() for unit in above[-1]] if above else []
    others = [unit for unit in units if unit and not _UNIT.fullmatch(unit)]  # one letter, such as `j`, is a name
    is_units = units and 2 * len(others) <= sum(map(bool, units)) and 1 not in map(len, others)
    if is_units and (names := _header(above[-20:-1], width, separator)):
        pairs = zip_longest(names, units, fillvalue="")
        return [f"{name} ({unit.strip('()[]')})" if unit.strip("-") else name for name, unit in pairs]
    for cells in [*(cells for cells in reversed(above) if not COMMENT.match(cells[0])), *above[-1:]]:
        names = re.findall(r"[^\s#]+(?: [(\[][^)\]]{0,20}[)\]])?", " ".join(cells)) if separator == " " else cells
        names = names[1:] if names[:1] == ["#"] and len(names) > width else names
        extra = used_width(names) - width
        if extra == 0 or (extra > 0 and separator != " " and not COMMENT.match(cells[0])):
            return [names[0].removeprefix("# "), *names[1:]]
    is_title = separator == " " or not above or re.search(r"^\s*#|, |,\d", ",".join(above[-1]))
    return [] if is_title or used_width(above[-1]) == 1 else above[-1]


def rectangle(path: Path, header: list[str], body: list[Row], separator: str, notes: Sequence[str] = ()) -> Table:
    width = used_width(header) or statistics.mode(used_width(cells) for _, cells in body)
    for line, cells in body:
        if len(cells) != width:
            if used_width(cells) > width:
                cause = f"{path}, line {line}: {used_width(cells)} cells, where the table has {width} columns."
                raise InputError(cause, "Name every column. With decimal commas, separate the columns by semicolons.")
            cells[:] = [*cells, *[""] * width][:width]
    rows = [cells for _, cells in body]
    kept = [i for i in range(width) if (header and header[i].strip()) or any(row[i].strip() for row in rows)]
    rows = rows if len(kept) == width else [[row[i] for i in kept] for row in rows]
    return Table(path, [header[i].strip() for i in kept if header], rows, [line for line, _ in body], separator, notes)


def used_width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def name_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def readings_of(cell: str) -> dict[str, float]:
    """The cell's value with each decimal mark that it could have. It is empty if the cell is not a number."""
    forms = ((mark, cell.strip().translate(swap)) for mark, swap in _AS_POINTS.items() if cell[-1:] != ",")
    return {mark: float(re.sub(r"[,'\s]", "", form)) for mark, form in forms if _NUMBER.fullmatch(form)}


def _decimal_mark(readings: Iterable[dict[str, float]]) -> str:
    return next((next(iter(found)) for found in readings if len(found) == 1), "")

"""Reading tables as spreadsheets and instruments save them, and writing CSV with no active formulas."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import atomic_file

MAX_BYTES = 1_000_000_000

_SEPARATORS = ("\t", ";", "|", ",", " ")  # on a tie the earlier wins: commas and spaces also occur inside cells
_SAMPLE_LINES = 200
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,' \u00a0\u202f])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
_UNSPLIT_NUMBERS = re.compile(r"\d\s*[,;|\s]\s*[-+]?\d|\d,$")
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/?[AV]\b)")  # but not a spreadsheet's #DIV/0! or #N/A
_UNIT = re.compile(r"-?|[\[(].*[\])]|[nuµm]?[mWV]|deg|°|rad|%|a\.?u\.?|DN|counts")
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")

Row = tuple[int, list[str]]  # its line, counted from 1, and its cells


@dataclass(frozen=True)
class Table:
    """Rows of equal width. `header` is empty if the file has none; `lines` gives each row's line in the file."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    separator: str

    @property
    def width(self) -> int:
        return len(self.rows[0]) if self.rows else len(self.header)

    def find(self, *names: str) -> int | None:
        """The column with one of these names, whatever its letter case, spaces and punctuation."""
        keys = [_key(name) for name in self.header]
        for name in names:
            if keys.count(_key(name)) > 1:
                raise InputError(f"{self.path} has two columns named `{name}`.", "Keep one.")
            if _key(name) in keys:
                return keys.index(_key(name))
        return None

    def texts(self, column: int | str) -> list[str]:
        index = self.find(column) if isinstance(column, str) else column
        if index is None or index >= self.width:
            wanted = f"`{column}`" if isinstance(column, str) else column + 1
            raise InputError(f"{self.path} has no column {wanted}.", f"It has {', '.join(self.header) or self.width}.")
        return [row[index] for row in self.rows]

    def numbers(self, column: int | str) -> Floats:
        """One column as finite float64, written with decimal points or decimal commas."""
        cells = [_clean(cell) for cell in self.texts(column)]
        decimal = self._decimal_mark(cells)
        return np.array([self._number(cell, decimal, line) for cell, line in zip(cells, self.lines, strict=True)])

    def _decimal_mark(self, cells: list[str]) -> str:
        """The decimal mark of this column, or else of the table. It is "" if numbers like `1,234` are ambiguous."""
        for evidence in (cells, (_clean(cell) for row in self.rows for cell in row)):
            marks = Counter(filter(None, map(_unambiguous_mark, evidence)))
            if marks:
                return marks.most_common(1)[0][0]
        return ""

    def _number(self, cell: str, decimal: str, line: int) -> float:
        where = f"{self.path}, line {line}"
        if not _is_number(cell):
            raise InputError(f"{where}: {f'{cell[:40]!r} is not a number' if cell else 'a number is missing'}.")
        if not decimal and ("," in cell or ("." in cell and self.separator == ";")) and not _unambiguous_mark(cell):
            cause = f"{where}: the mark in {cell!r} could be a decimal mark or a thousands separator."
            raise InputError(cause, "Save the numbers without thousands separators, with commas between columns.")
        grouped = _GROUPED.fullmatch(cell)
        if grouped and grouped["mark"] != (decimal or "."):
            cell = cell.replace(grouped["mark"], "")
        elif _unambiguous_mark(cell) not in ("", decimal):
            raise InputError(f"{where}: {cell!r} mixes decimal points and decimal commas with the rest.", "Use one.")
        value = float(cell.replace(",", "."))
        if not np.isfinite(value):
            raise InputError(f"{where}: {cell!r} is too large.")
        return value


def read_table(path: Path, key_column: str | None = None) -> Table:
    """Read a UTF-8 table with any usual separator. Title rows, empty rows and empty columns are left out.

    In a table of numbers the header is the last row of words above them, and lines that start with `#` are
    comments. A table of words needs `key_column`, a column name that identifies its header.
    """
    text = _read_text(path)
    try:
        separator = max(_SEPARATORS, key=lambda separator: _separator_score(text, separator, key_column))
        rows = list(_rows(text, separator))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None
    header, body = _split_by_name(rows, key_column, path) if key_column else _split_by_numbers(rows)
    if not body and not key_column:
        raise InputError(f"{path} has no rows of numbers.", "Units belong in the header, not in the cells.")
    header, cells = _equalise_widths(header, body, path)
    return Table(path, [name.strip() for name in header], cells, [line for line, _ in body], separator)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets an apostrophe, which `read_table` removes."""
    with atomic_file(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        csv.writer(text).writerows([_escaped(cell) for cell in row] for row in itertools.chain([header], rows))
        text.detach()


def _escaped(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a table.")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", "In a spreadsheet, save it as CSV UTF-8.") from None


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator == " ")
    for cells in reader:
        joined = "".join(cells)
        if "'" in joined:
            cells = [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]
        if joined.strip():
            yield reader.line_num, cells


def _separator_score(text: str, separator: str, key_column: str | None) -> tuple[int, ...]:
    """How well a separator splits the first lines; higher is better."""
    rows = list(itertools.islice(_rows(text[:200_000], separator), _SAMPLE_LINES))
    if key_column:
        width = max((len(cells) for _, cells in rows if _key(key_column) in map(_key, cells)), default=0)
        return width > 1 and separator != " ", width
    header, body = _split_by_numbers(rows)
    clean = sum(-1 if _has_unsplit_numbers(cells) else any(map(_is_number, cells)) for _, cells in body)
    width = max((_used_width(cells) for _, cells in body), default=0)
    # A column of decimal commas also splits into numbers, but into more cells than names, or into unequal rows.
    regular = _used_width(header) >= width if header else len({len(cells) for _, cells in body}) == 1
    return clean, regular or separator != ",", width


def _has_unsplit_numbers(cells: list[str]) -> bool:
    return any(_UNSPLIT_NUMBERS.search(cell) and not _is_number(cell) for cell in cells)


def _split_by_name(rows: list[Row], key_column: str, path: Path) -> tuple[list[str], list[Row]]:
    for index, (_, cells) in enumerate(rows[:_SAMPLE_LINES]):
        if _key(key_column) in map(_key, cells):
            return cells, rows[index + 1 :]
    raise InputError(f"{path} has no header with a column `{key_column}`.")


def _split_by_numbers(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The data starts at the first row with as many numbers as most rows have. A title may hold a number too."""
    counts = [0 if _is_comment(cells) else sum(map(_is_number, cells)) for _, cells in rows]
    if not any(counts):
        return [], []
    usual = Counter(reversed([count for count in counts if count])).most_common(1)[0][0]
    start = next(index for index, count in enumerate(counts) if count >= usual)
    while start and counts[start - 1] and _is_faulty_data(rows, start - 1):
        start -= 1
    body = [row for row in rows[start:] if not _is_comment(row[1])]
    above = [cells for _, cells in rows[:start] if not cells[0].lower().startswith("sep=")]
    named = [cells for cells in above if _used_width(cells) >= usual] or above[-1:]
    if not named:
        return [], body
    if len(named) > 1 and all(_UNIT.fullmatch(cell.strip()) for cell in named[-1]):
        units = [unit.strip(" ()[]-") for unit in named.pop()]
        named[-1] = [f"{n} ({u})" if u else n for n, u in itertools.zip_longest(named[-1], units, fillvalue="")]
    first, *rest = named[-1]
    return rest if first == "#" and len(rest) >= len(body[0][1]) else [first.removeprefix("# "), *rest], body


def _is_faulty_data(rows: list[Row], index: int) -> bool:
    """A first row with a missing or mistyped number is still data. It must be reported, not dropped."""
    cells, above = rows[index][1], rows[index - 1][1]
    under_header = index > 0 and _used_width(above) == _used_width(cells) and not any(map(_is_number, above))
    return under_header or _is_number(next(cell for cell in cells if cell.strip()))


def _equalise_widths(header: list[str], body: list[Row], path: Path) -> tuple[list[str], list[list[str]]]:
    widths = Counter(len(cells) if cells[-1] else _used_width(cells) for _, cells in body)
    usual = widths.most_common(1)[0][0] if body else 0
    if _used_width(header) < usual:
        if _used_width(header) > 1:
            cause = f"{path}, line {body[0][0]}: the rows have {usual} cells, but the header has {_used_width(header)}."
            raise InputError(cause, "Name every column. With decimal commas, separate the columns by semicolons.")
        header = []  # it was a title
    width = max(_used_width(header), usual)
    for line, cells in body:
        if len(cells) != width:
            if _used_width(cells) > width:
                cause = f"{path}, line {line}: {_used_width(cells)} cells, where the table has {width}."
                raise InputError(cause, "With decimal commas, separate the columns by semicolons.")
            cells[:] = [*cells, *[""] * width][:width]
    rows = [cells for _, cells in body]
    kept = [i for i in range(width) if (header and header[i].strip()) or any(row[i].strip() for row in rows)]
    if len(kept) < width:
        rows = [[row[i] for i in kept] for row in rows]
    return [header[i] for i in kept] if header else [], rows


def _used_width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _is_comment(cells: list[str]) -> bool:
    return bool(_COMMENT.match(cells[0]))


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _clean(cell: str) -> str:
    return cell.strip().replace("\u2212", "-")


def _is_number(cell: str) -> bool:
    cell = _clean(cell)
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def _unambiguous_mark(cell: str) -> str:
    """The decimal mark of a number, unless it has none or the mark could separate thousands."""
    grouped = _GROUPED.fullmatch(cell)
    if not grouped:
        return "".join(mark for mark in ".," if mark in cell) if _NUMBER.fullmatch(cell) else ""
    others = [mark for mark in ".," if mark != grouped["mark"]]
    if cell.count(grouped["mark"]) > 1 and len(others) == 1:
        return others[0]
    return "".join(mark for mark in others if mark in cell)

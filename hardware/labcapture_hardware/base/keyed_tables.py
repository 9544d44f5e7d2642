"""Reading a table whose rows are found by the names in them, such as a list of files with their labels."""

from collections.abc import Callable, Collection
from itertools import islice
from pathlib import Path

from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import (
    COMMENT,
    SEPARATORS,
    Row,
    Table,
    name_key,
    read_text,
    readings_of,
    rectangle,
    rows_of,
    used_width,
)

_SAMPLE = 300


def read_keyed_table(path: Path, is_key: Callable[[str], int], key_names: Collection[str], what: str) -> Table:
    """The header may be missing, or lack the first column's name. `key_names` are usual names of the keys' column.

    `is_key` is higher the more surely a cell is a key, and 0 if it is none. `what` is the user's word for a key.
    """
    text = read_text(path)

    def score(separator: str, count: int | None) -> int:
        rows = islice(rows_of(text[:500_000] if count else text, separator, path), count)
        return sum(max(map(is_key, cells)) for _, cells in rows if used_width(cells) > 1)

    for count in (_SAMPLE, None):  # the keys that are known may all come late
        scores = [score(separator, count) for separator in SEPARATORS]
        if any(scores):
            break
    else:
        raise InputError(f"{path} has no row with {what} and a label.", f"It begins with {text.strip()[:80]!r}.")
    separator = SEPARATORS[scores.index(max(scores))]
    rows = list(rows_of(text, separator, path))
    # A count or a title above the header is not a row, even if it is also a key.
    named = [index for index, (_, cells) in enumerate(rows) if used_width(cells) > 1 and any(map(is_key, cells))]
    plain = [index for index in named if not COMMENT.match(rows[index][1][0]) or is_key(rows[index][1][0]) > 1]
    keyed = plain or named  # if every row starts with #, that is a value, such as a colour
    header, start = _find_header(rows[: keyed[0]], [rows[index][1] for index in keyed[:_SAMPLE]], key_names)
    if separator == " ":  # an empty cell leaves no trace, so the later ones would move to other columns
        width = max(used_width(header), used_width(rows[keyed[0]][1]))
        for line, cells in (rows[index] for index in keyed if used_width(rows[index][1]) < width):
            cause = f"{path}, line {line}: {used_width(cells)} cells, where the table has {width} columns."
            raise InputError(cause, "Complete the row, or separate the columns by commas.")
    body = [row for row in rows[start:] if not (plain and COMMENT.match(row[1][0])) or is_key(row[1][0])]
    return rectangle(path, header, body, separator)


def _find_header(above: list[Row], data: list[list[str]], key_names: Collection[str]) -> tuple[list[str], int]:
    """The names, if there are any, and the index of the first row of data. Rows with unknown keys are data too."""
    widths, values = set(map(used_width, data)), {cell.strip() for cells in data for cell in cells}
    width, start = max(widths), len(above)
    upwards = [(index + 1, [cells[0].removeprefix("# "), *cells[1:]]) for index, (_, cells) in enumerate(above)][::-1]
    for after, cells in upwards:
        if used_width(cells) >= max(min(widths) - 1, 2) and any(name_key(cell) in key_names for cell in cells):
            return cells, after
    for after, cells in upwards:
        is_new = [not (readings_of(cell) or cell.strip() in values) for cell in cells if cell.strip()]
        if used_width(cells) in widths and sum(is_new) < 2 and len(is_new) > 1:
            start = after - 1
        elif COMMENT.match(above[after - 1][1][0]):
            continue
        elif used_width(cells) >= width and any(is_new):
            return cells, after
        elif widths == {used_width(cells) + 1} and all(is_new) and (width > 2 or " " not in cells[0].strip()):
            return ["", *cells], after
    return [], start

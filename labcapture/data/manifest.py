"""A set's or a run's `manifest.csv`, which users edit in spreadsheets: its rows are found by id, never by position."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from labcapture.data.splits import SPLITS
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import name_key, read_table, write_table

MANIFEST = "manifest.csv"
COLUMNS = ("id", "split", "label", "source")

Columns = dict[str, list[str]]


@dataclass(frozen=True)
class Manifest:
    """The rows in the order of the file, with the ids as the file spells them."""

    path: Path
    columns: Columns
    lines: list[int]

    @property
    def ids(self) -> list[str]:
        return self.columns["id"]

    def places_in(self, known_ids: list[str]) -> Array:
        """Each row's place in `known_ids`, or -1. `42` finds `0042`, if no other row or id could be meant."""
        place_of = {name: place for place, name in enumerate(known_ids)}
        places = np.array([place_of.get(name, -1) for name in self.ids], int)
        if (places < 0).any():
            by_value: dict[object, list[int]] = {}
            for name in place_of.keys() - set(self.ids):
                by_value.setdefault(spreadsheet_value(name), []).append(place_of[name])
            for row in np.flatnonzero(places < 0):
                candidates = by_value.get(spreadsheet_value(self.ids[row]), [])
                places[row] = candidates[0] if len(candidates) == 1 else -1
        return places

    def rows_for(self, ids: list[str], remedy: str = "", other_rows: bool = False) -> Array:
        """The row of each id, or -1 if it was deleted. Raise InputError for a repeated or, by default, unknown id."""
        if ids == self.ids:
            return np.arange(len(ids))
        rows = np.full(len(ids), -1)
        for row, place in enumerate(self.places_in(ids).tolist()):
            if place >= 0 and rows[place] < 0:
                rows[place] = row
            elif place >= 0 or not other_rows:
                cause = f"{self.path}, line {self.lines[row]}: the id {self.ids[row]!r} does not identify one image."
                raise InputError(f"{cause} A spreadsheet may have converted ids to numbers or dates.", remedy)
        return rows

    def select(self, ids: list[str], rows: Array) -> Columns:
        if ids == self.ids:
            return self.columns
        return {name: [cells[row] for row in rows.tolist()] for name, cells in self.columns.items()} | {"id": ids}


def columns_of(rows: Sequence[Mapping[str, str]]) -> Columns:
    names = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)])
    return {name: [str(row.get(name, "")) for row in rows] for name in names}


def column_named(name: str, names: Collection[str], where: Path | str) -> str:
    """The one of `names` that is meant, whatever its letter case, spaces and punctuation."""
    found = [name] if name in names else [one for one in names if name_key(one) == name_key(name)]
    if len(found) != 1:
        raise InputError(f"There is no column `{name}` in {where}.", f"The columns are {', '.join(names)}.")
    return found[0]


def check_ids(ids: list[str], where: Path) -> None:
    if not all(map(str.strip, ids)):
        raise InputError(f"{where}: an image has no id.")
    if len(set(ids)) < len(ids):
        raise InputError(f"{where}: the id {Counter(ids).most_common(1)[0][0]!r} is given to more than one image.")


def write_manifest(path: Path, columns: Columns) -> None:
    write_table(path, list(columns), zip(*columns.values(), strict=True))


def read_manifest(path: Path) -> Manifest:
    table = read_table(path, key_column="id")
    known = {index: name for name in COLUMNS if (index := table.find(name)) is not None}
    found = {known.get(index, name): table.texts(index) for index, name in enumerate(table.header)}
    columns = {name: [""] * len(table.rows) for name in COLUMNS} | found
    columns |= {name: [cell.strip() for cell in columns[name]] for name in ("label", "source")}
    columns["split"] = [split.strip().lower() for split in columns["split"]]
    for split, line in zip(columns["split"], table.lines, strict=True):
        if split and split not in SPLITS:
            raise InputError(f"{table.path}, line {line}: the split is {split!r}.", "Use train, val or test.")
    if not table.rows:
        raise InputError(f"{path} has no rows.", "Restore it from a copy.")
    return Manifest(path, columns, list(table.lines))


def spreadsheet_value(name: str) -> object:
    """`0042` and `42` are the same number. `1.2E+11` has lost digits, so it matches no number."""
    try:
        return Decimal(name.replace(",", ".")) if set(name) <= set("0123456789.,-+ ") else name.strip()
    except InvalidOperation:
        return name.strip()

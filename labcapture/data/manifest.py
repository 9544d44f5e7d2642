"""A set's `manifest.csv`, and `order.json`, which restores the row order after editing in a spreadsheet."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path

from labcapture.data.splits import SPLITS
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import read_table, write_table

MANIFEST = "manifest.csv"
ORDER = "order.json"
COLUMNS = ("id", "split", "label", "source")

Columns = dict[str, list[str]]


def columns_of(rows: Sequence[Mapping[str, str]]) -> Columns:
    names = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)])
    return {name: [str(row.get(name, "")) for row in rows] for name in names}


def check_ids(ids: list[str], where: Path) -> None:
    if not all(map(str.strip, ids)):
        raise InputError(f"{where}: an image has no id.")
    if len(set(ids)) < len(ids):
        raise InputError(f"{where}: the id {Counter(ids).most_common(1)[0][0]!r} is given to more than one image.")


def write_manifest(folder: Path, columns: Columns, images: Array) -> None:
    write_table(folder / MANIFEST, list(columns), zip(*columns.values(), strict=True))
    order = {"pixels": _pixel_digest(images), "ids": columns["id"]}
    (folder / ORDER).write_text(json.dumps(order), encoding="utf-8")


def read_manifest(folder: Path, images: Array) -> Columns:
    """The columns in the order of `images`, even if a spreadsheet sorted the rows or dropped the ids' zeros."""
    table = read_table(folder / MANIFEST, key_column="id")
    known = {index: name for name in COLUMNS if (index := table.find(name)) is not None}
    found = {known.get(index, name): table.texts(index) for index, name in enumerate(table.header)}
    columns = {name: [""] * len(table.rows) for name in COLUMNS} | found
    if len(table.rows) != len(images):
        cause = f"{table.path} has {len(table.rows)} rows for {len(images)} images: rows were deleted or added."
        raise InputError(cause, "Restore the manifest. Labels and splits may be edited, but each image keeps its row.")
    columns |= {name: [cell.strip() for cell in columns[name]] for name in ("label", "source")}
    columns["split"] = [split.strip().lower() for split in columns["split"]]
    for split, line in zip(columns["split"], table.lines, strict=True):
        if split and split not in SPLITS:
            raise InputError(f"{table.path}, line {line}: the split is {split!r}.", "Use train, val or test.")
    stored_ids = _ids_if_edited(folder, columns["id"], images)
    if stored_ids is not None:
        order = _find_rows(stored_ids, columns["id"], table.lines, table.path)
        columns = {name: [cells[row] for row in order] for name, cells in columns.items()} | {"id": stored_ids}
    check_ids(columns["id"], table.path)
    return columns


def _ids_if_edited(folder: Path, ids: list[str], images: Array) -> list[str] | None:
    """The ids as they were written, if the manifest has changed since and the images have not."""
    if not (folder / ORDER).exists():
        return None
    try:
        order = json.loads((folder / ORDER).read_bytes())
        stored_ids, digest = [str(name) for name in order["ids"]], order["pixels"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / ORDER} is damaged.", "Delete it if no row of the manifest was moved.") from None
    edited = stored_ids != ids and len(stored_ids) == len(ids) and digest == _pixel_digest(images)
    return stored_ids if edited else None


def _find_rows(stored_ids: list[str], ids: list[str], lines: list[int], path: Path) -> list[int]:
    """The manifest's row for each stored id."""
    known = set(stored_ids)
    by_value: dict[object, list[str]] = {}
    for name in stored_ids:
        by_value.setdefault(_spreadsheet_value(name), []).append(name)
    rows: dict[str, int] = {}
    for row, name in enumerate(ids):
        candidates = [name] if name in known else by_value.get(_spreadsheet_value(name), [])
        if len(candidates) != 1 or candidates[0] in rows:
            raise InputError(
                f"{path}, line {lines[row]}: the id {name!r} does not identify one image of this set. "
                "A spreadsheet may have converted ids to numbers or dates.",
                f"Restore the ids, which {ORDER} lists. If you renamed them and moved no row, delete {ORDER}.",
            )
        rows[candidates[0]] = row
    return [rows[name] for name in stored_ids]


def _spreadsheet_value(name: str) -> object:
    """`0042` and `42` are the same number. `1.2E+11` has lost digits, so it matches no number."""
    try:
        return Decimal(name.replace(",", ".")) if set(name) <= set("0123456789.,-+ ") else name.strip()
    except InvalidOperation:
        return name.strip()


def _pixel_digest(images: Array) -> str:
    """A hash of a sparse grid of pixels, enough to detect whether the images were rewritten or reordered."""
    digest = hashlib.sha256()
    for start in range(0, len(images), 1024):
        digest.update(images[start : start + 1024, ::16, ::8].tobytes())
    return digest.hexdigest()

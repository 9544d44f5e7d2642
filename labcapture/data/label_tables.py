"""Label tables for `dataset folder`: each row finds its image by name, and each column joins the manifest."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from labcapture.data.images import SUFFIXES
from labcapture.data.listing import Listing
from labcapture.data.manifest import COLUMNS, column_named, spreadsheet_value
from labcapture.data.splits import SPLITS, split_named
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.keyed_tables import read_keyed_table
from labcapture_hardware.base.tables import Table, name_key

# As `name_key` gives them, the surest first. `id` and `name` may also be a person's.
_FILE_COLUMNS = (
    *("file", "filename", "filepath", "path", "imagepath", "imagefile", "imagename", "imageid", "imgpath", "imgname"),
    *("imgid", "fname", "image", "img", "photo", "picture", "id", "name"),
)
_HEADERLESS = {"identityceleba": "identity", "listevalpartition": "partition", "labels": "label"}
_PARTITIONS = dict(zip("012", SPLITS, strict=True))  # CelebA's
_MISSING = {"#N/A", "#NV", "N/A", "n/a", "NA", "NaN", "nan", "NULL"}  # as spreadsheets, R, NumPy and SQL write it
_MISSING |= {"#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#BEZUG!", "#WERT!"}  # formulas that failed
_LISTED_COLUMNS = 8


@dataclass
class Labelled:
    """A folder's rows with the tables' columns, and what the user should know of how they were joined."""

    rows: list[dict[str, str]]
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def with_labels(listing: Listing, tables: Sequence[Path], label_column: str | None, resplit: bool) -> Labelled:
    """`label_column` is copied to `label`. By default a lone column is, unless the folders give different labels."""
    finder, result = _Finder(listing), Labelled([dict(row) for row in listing.rows])
    columns: dict[str, dict[int, str]] = {}
    for path in tables:
        table = read_keyed_table(path, finder.likeness, _FILE_COLUMNS, "the name of one of the images")
        result.notes += _join(table, finder, columns)
    names = [name for name in columns if name not in ("split", "partition")]
    if not resplit and (splits := _splits(columns, result.rows)) is not None:
        columns["split"] = splits
    for name, cells in columns.items():
        for index, row in enumerate(result.rows):
            row[name] = cells.get(index, row[name] if name == "split" else "")
    if label_column is not None:
        label_column = column_named(label_column, result.rows[0], "the label tables")
    elif len(names) == 1 and len({row["label"] for row in listing.rows}) == 1:
        label_column = names[0]
    if label_column not in (None, "label"):
        result.notes.append(f"The column `{label_column}` is also the set's label.")
    elif names and "label" not in names and not any(row["label"] for row in result.rows):
        result.notes.append("No column was chosen as the set's label, so name one when you train.")
    result.notes += [note for name in names for note in _spelling_notes(name, set(columns[name].values()))]
    for row in result.rows:
        row.update(label=row[label_column or "label"], split="" if resplit else row["split"])
    lacking = {row["id"]: name for name in names for row in result.rows if not row[name]}
    if lacking:
        example, name = next(iter(lacking.items()))
        detail = (
            f"{len(lacking):,} of {len(result.rows):,} images have no row, an empty cell or NA in the label tables, "
        )
        detail += f"such as {example!r} for `{name}`. Their cells are empty."
        remedy = "Add their labels, or select the images that have them."
        result.findings.append(
            Finding("unlabelled-images", "warning", "Labels", detail, remedy, value=len(lacking), unit="images")
        )
    return result


class _Finder:
    """Finds images by a file name or id: with or without extension and folders, in any letter case."""

    def __init__(self, listing: Listing) -> None:
        self.sources = [entry.source for entry in listing.entries]
        self._by_name: dict[object, dict[int, list[str]]] = {}
        self._by_number: dict[object, dict[int, list[str]]] = {}
        for index, (source, row) in enumerate(zip(self.sources, listing.rows, strict=True)):
            for parts in (row["id"].split("/"), _parts(source)):
                self._by_name.setdefault(parts[-1].casefold(), {})[index] = parts
                if parts[-1].isdigit():  # a spreadsheet saves 000042 as 42
                    self._by_number.setdefault(spreadsheet_value(parts[-1]), {})[index] = parts
        self.find = cache(self._find)

    def likeness(self, cell: str) -> int:
        """2 for the name of one of the images, 1 for that of another image file, else 0."""
        return 2 if self.find(cell) else _has_suffix(cell)

    def certainty(self, cell: str) -> int:
        """Of a cell that finds an image: 2 with an extension, 1 if its leading zeros are the name's, else 0."""
        name = _parts(cell)[-1].casefold()
        return 2 if _has_suffix(cell) else name.startswith("0") and name != "0" and name in self._by_name

    def _find(self, cell: str) -> list[int]:
        """More than one file is ambiguous. The pages of one file all get its labels."""
        parts = _parts(cell)
        named = self._by_name.get(parts[-1].casefold())
        if named is None and parts[-1].isdigit() and not _has_suffix(cell):
            named = self._by_number.get(spreadsheet_value(parts[-1]))
        fits: dict[tuple[int, bool], list[int]] = {}
        for index, known in (named or {}).items():
            shared = min(len(parts), len(known))
            if all(a.casefold() == b.casefold() for a, b in zip(parts[-shared:-1], known[-shared:-1], strict=True)):
                fits.setdefault((shared, parts[-shared:] == known[-shared:]), []).append(index)
        return fits[max(fits)] if fits else []


def _has_suffix(name: str) -> bool:
    return name.strip().lower().endswith(SUFFIXES)


def _parts(name: str) -> list[str]:
    """The folders, and the file's name without its extension."""
    name = unicodedata.normalize("NFC", name.strip())
    name = name.rpartition(".")[0] if _has_suffix(name) else name
    return [part for part in re.split(r"[\\/]", name) if part not in ("", ".")] or [""]


def _join(table: Table, finder: _Finder, columns: dict[str, dict[int, str]]) -> list[str]:
    """Add the table's cells to `columns`, by image. Return notes."""
    key = _file_column(table, finder)
    names, notes = _column_names(table, key, list(columns))
    targets = [(place, name, columns.setdefault(name, {})) for place, name in names.items()]
    strays = []
    for cells, line in zip(table.rows, table.lines, strict=True):
        found = finder.find(cells[key])
        if len(files := sorted({finder.sources[index] for index in found})) > 1:
            cause = f"{table.path}, line {line}: {cells[key]!r} could be {files[0]} or {files[1]}."
            raise InputError(cause, "Write each file's name with its folders.")
        if not found:
            strays.append(f"{cells[key][:60]!r} in line {line}")
        for index in found:
            for place, name, known in targets:
                cell = sys.intern(cells[place].replace("\xa0", " ").strip())
                if cell and cell not in _MISSING and known.setdefault(index, cell) != cell:
                    cause = f"{table.path}, line {line}: `{name}` of {files[0]} is {cell!r}, but it was already given"
                    raise InputError(f"{cause} as {known[index]!r}.", "Give each image one value in each column.")
    listed = ", ".join(list(names.values())[:_LISTED_COLUMNS]) + f", ... ({len(names)})" * (
        len(names) > _LISTED_COLUMNS
    )
    by = f" joined by `{table.header[key]}`" if table.header and table.header[key] else ""
    notes.insert(0, f"{table.path.name}: {len(table.rows) - len(strays):,} rows{by}, with the columns {listed}.")
    return notes + [f"{len(strays):,} more of its rows name no image, such as {first}." for first in strays[:1]]


def _file_column(table: Table, finder: _Finder) -> int:
    """With files named 1, 2, 3, a column of row numbers or classes names images too."""

    def score(place: int) -> tuple[int, int, int]:
        found = [cell for cell in set(table.texts(place)) if finder.find(cell)]
        name = name_key(table.header[place]) if table.header else ""
        sureness = _FILE_COLUMNS[::-1].index(name) + 1 if found and name in _FILE_COLUMNS else 0
        return max(map(finder.certainty, found), default=0), sureness, len(found)

    scores = list(map(score, range(table.width)))
    best = scores.index(max(scores))
    of_files = [place for place in range(table.width) if table.rows and _has_suffix(table.rows[0][place])]
    if not any(scores[best][:2]):
        of_files += [place for place, name in enumerate(table.header) if name_key(name) in _FILE_COLUMNS[:-2]]
    if not scores[best][2] or (of_files and scores[best][0] < 2):
        example = next((cells[(of_files or [0])[0]] for cells in table.rows), "")
        cause = f"No row of {table.path} names an image of the folder: it has {example!r}, and the folder"
        raise InputError(f"{cause} {finder.sources[0]!r}.")
    for rival, (certainty, sureness, count) in enumerate(scores):
        # Beside a heading such as `Photo no`, an `id` may only number the rows.
        of_images = table.header and name_key(table.header[rival]).startswith(_FILE_COLUMNS[:-2])
        as_sure = sureness == scores[best][1] or (of_images and scores[best][1] <= 2)
        is_close = certainty == scores[best][0] and as_sure and count >= 0.9 * scores[best][2]
        if is_close and any(finder.find(cells[rival]) != finder.find(cells[best]) for cells in table.rows):
            cause = f"Columns {min(best, rival) + 1} and {max(best, rival) + 1} of {table.path} both name images."
            raise InputError(cause, "Head the column that names each row's image `file`.")
    return best


def _column_names(table: Table, key: int, earlier: list[str]) -> tuple[dict[int, str], list[str]]:
    """The manifest's name for each label column, by its place. A table without a header gives its own name."""
    places, stem = [place for place in range(table.width) if place != key], table.path.stem
    if table.header:
        given = {place: table.header[place] for place in places}
    elif len(places) == 1:
        given = {places[0]: _HEADERLESS.get(name_key(stem), stem)}
    else:
        given = {place: f"{stem}_{number}" for number, place in enumerate(places, 1)}
    spelling = {name_key(name): name for name in (*earlier, *COLUMNS, "partition", "file")}
    names, notes = {}, []
    for place, name in given.items():
        known = spelling.get(name_key(name) or name, name)
        if not name:
            notes.append(f"Its column {place + 1} has no name, and is left out.")
        elif known in ("id", "source", "file"):
            names[place] = f"table_{known}"
            notes.append(f"Its column `{name}` is stored as `{names[place]}`, since a set has its own `{known}`.")
        else:
            table.find(name)  # refuses two columns of one name
            names[place] = known
    if not names:
        raise InputError(f"{table.path} has no named column of labels.")
    return names, notes


def _spelling_notes(name: str, values: set[str]) -> list[str]:
    first: dict[object, str] = {}
    for value in sorted(values):
        if (other := first.setdefault(spreadsheet_value(value.casefold()), value)) != value:
            return [f"The column `{name}` has both {other!r} and {value!r}, which are different labels."]
    return []


def _splits(columns: dict[str, dict[int, str]], rows: list[dict[str, str]]) -> dict[int, str] | None:
    """Those of a column `split`, or else of a `partition` that holds splits or CelebA's numbers for them."""
    if "split" not in columns:
        splits = {row: _PARTITIONS.get(cell) or split_named(cell) for row, cell in columns.get("partition", {}).items()}
        return splits if splits and all(splits.values()) else None
    for index, cell in columns["split"].items():
        if not split_named(cell):
            cause = f"The label table gives {rows[index]['source']} the split {cell!r}."
            raise InputError(cause, "Use train, val or test, or give the column another name.")
    return {index: split_named(cell) for index, cell in columns["split"].items()}

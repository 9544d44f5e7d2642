"""The images in a folder, with the ids, labels and splits that they get in a set."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from labcapture.data.content import Content
from labcapture.data.copies import groups_of, originals_of, settle_splits
from labcapture.data.exported import FOLDER_MARKER, Exported, images_folder
from labcapture.data.images import count_pages, list_images
from labcapture.data.provenance import Provenance, read_provenance
from labcapture.data.splits import split_named
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding

_NO_LABEL = ("images", "imgs", "img", "data")  # beside split folders, these only hold files


@dataclass(frozen=True)
class Entry:
    """One image: a file, or one page of a TIFF stack."""

    path: Path
    page: int | None
    source: str  # the file's path inside the folder

    def id(self, with_folders: bool) -> str:
        name = (self.source if with_folders else self.source.rpartition("/")[2]).rpartition(".")[0]
        return name if self.page is None else f"{name}_page{self.page + 1}"


@dataclass(frozen=True)
class Listing:
    """A folder as a set. `rows` has the `split` that the folder itself gives an image, which may be empty."""

    entries: list[Entry]
    rows: list[dict[str, str]]
    photographs: list[str]  # equal for images that are known to be cropped from one photograph
    provenance: Provenance
    origin: Content | None = None
    exported: bool = False  # labcapture wrote the files, so white is the largest value of their type

    @property
    def own_splits(self) -> list[str] | None:
        splits = [row["split"] for row in self.rows]
        return splits if any(splits) else None

    def splits(self, read: Callable[[int], Array]) -> tuple[list[str], tuple[Finding, ...]]:
        """The splits that `dataset folder` gives with seed 0, and its findings about them. Every image is read."""
        if self.exported and self.own_splits:  # its provenance has the findings
            return self.own_splits, ()
        groups = groups_of(read, originals_of(self.photographs, bool(self.own_splits)))
        return settle_splits(self.rows, self.photographs, groups, seed=0)


def list_folder(folder: Path) -> Listing:
    folder = images_folder(folder)
    files = list_images(folder, recursive=True)
    if not files:
        raise InputError(f"{folder} is not an image set, and holds no images.")
    return listing_of([entry for file in files for entry in entries_of(file, folder)], folder)


def listing_of(entries: list[Entry], folder: Path) -> Listing:
    rows, marker = rows_of(entries), folder / FOLDER_MARKER
    provenance = read_provenance(marker) if marker.is_file() else Provenance()
    exported = Exported.load(folder)
    if exported is None:
        return Listing(entries, rows, [row["id"] for row in rows], provenance, exported=marker.is_file())
    places = exported.places([entry.path for entry in entries], [entry.id(with_folders=False) for entry in entries])
    order = sorted(range(len(rows)), key=lambda index: (places[index] is None, places[index] or 0))
    photographs, known = [row["id"] for row in rows], [place for place in places if place is not None]
    for index, place in enumerate(places):
        if place is not None:  # folders that the user has sorted the files into outweigh the old label and split
            stored, row = exported.rows[place], rows[index]
            rows[index] = stored | {name: cell for name, cell in row.items() if cell and name != "id"}
            photographs[index] = stored.get("source") or stored["id"]
    _refuse_equal_ids([row["id"] for row in rows], entries)
    origin = exported.origin[sorted(known)] if exported.origin and len(known) == len(rows) else None
    entries, rows = [entries[index] for index in order], [rows[index] for index in order]
    return Listing(entries, rows, [photographs[index] for index in order], provenance, origin, exported=True)


def entries_of(path: Path, folder: Path) -> list[Entry]:
    # macOS stores accents as separate characters, which would give the same name another id.
    source = unicodedata.normalize("NFC", "/".join(path.parts[len(folder.parts) :]))
    source = source.encode(errors="replace").decode()  # a name that is not Unicode could not be stored
    pages = count_pages(path)
    return [Entry(path, page if pages > 1 else None, source) for page in range(pages)]


def rows_of(entries: list[Entry]) -> list[dict[str, str]]:
    """Manifest rows. An id is the file name without extension, with its sub-folders if names repeat."""
    ids = [entry.id(with_folders=False) for entry in entries]
    if len(set(ids)) < len(ids):
        ids = [entry.id(with_folders=True) for entry in entries]
    _refuse_equal_ids(ids, entries)
    meanings = read_folders([entry.source for entry in entries])
    return [
        {"id": name, "split": split, "label": label, "source": entry.source}
        for name, entry, (split, label) in zip(ids, entries, meanings, strict=True)
    ]


def read_folders(sources: Sequence[str]) -> list[tuple[str, str]]:
    """The split and the label that each file's folders give it, as in `train/cat/1.png` or `cat/train/1.png`."""
    paths = [tuple(source.split("/")[:-1]) for source in sources]
    folders = list(dict.fromkeys(paths))
    depth = _split_depth(folders)
    if depth is None:
        return [("", path[0] if path else "") for path in paths]
    splits = {path: split_named(path[depth]) if len(path) > depth else "" for path in folders}
    shared = [len({path[level] for path in folders if splits[path]}) == 1 for level in range(depth)]
    # Unpacking train.zip into a folder of its own name gives `train/train/cat`.
    plain = {path[: depth + 1] for path in folders if splits[path] and path[depth + 1 : depth + 2] != (path[depth],)}
    labels: dict[tuple[str, ...], str] = {}
    classes: set[str] = set()
    for path in sorted(folders, key=lambda path: not splits[path]):
        names = [name for level, name in enumerate(path) if level >= depth or not shared[level]]
        if splits[path]:
            start = shared.count(False)
            del names[start : start + (1 if path[: depth + 1] in plain else 2)]
        else:  # `dev/cat` beside `train/cat` is a cat
            names.sort(key=lambda name: name not in classes)
        labels[path] = next((name for name in names if name.lower() not in _NO_LABEL), "")
        classes |= {labels[path]} if splits[path] else set()
    # `train/Cat` and `val/cat` are one class, but `train/A` and `train/a` are two.
    pairs = {(splits[path], label) for path, label in labels.items()}
    if len({(split, label.casefold()) for split, label in pairs}) == len(pairs):
        spelling = {label.casefold(): label for label in sorted(labels.values())}
        labels = {path: spelling[label.casefold()] for path, label in labels.items()}
    return [(splits[path], labels[path]) for path in paths]


def _split_depth(folders: list[tuple[str, ...]]) -> int | None:
    """The level of the split folders. A lone `train` beside `bus` and `car` is a label."""
    best, best_depth = (0.0, 0), None
    for depth in range(max(map(len, folders), default=0)):
        names = [split_named(path[depth]) if len(path) > depth else "" for path in folders if path]
        share, kinds = sum(map(bool, names)) / len(names), len(set(names) - {""})
        if (kinds > 1 or share == 1) and (share, kinds) > best:
            best, best_depth = (share, kinds), depth
    return best_depth


def _refuse_equal_ids(ids: list[str], entries: list[Entry]) -> None:
    by_id: dict[str, Entry] = {}
    for name, entry in zip(ids, entries, strict=True):
        if by_id.setdefault(name, entry) is not entry:
            cause = f"{by_id[name].path} and {entry.path} would both have the id {name!r}."
            raise InputError(cause, "Rename or remove one of them.")

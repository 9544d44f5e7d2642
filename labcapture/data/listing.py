"""The images in a folder, with the ids and labels that they get in a set."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from labcapture.data.images import count_pages
from labcapture_hardware.base.errors import InputError


@dataclass(frozen=True)
class Entry:
    """One image: a file, or one page of a TIFF stack."""

    path: Path
    page: int | None
    source: str  # the file's path inside the folder

    @property
    def label(self) -> str:
        return self.source.partition("/")[0] if "/" in self.source else ""

    def id(self, with_folders: bool) -> str:
        name = (self.source if with_folders else self.source.rpartition("/")[2]).rpartition(".")[0]
        return name if self.page is None else f"{name}_page{self.page + 1}"


def entries_of(path: Path, folder: Path) -> list[Entry]:
    # macOS stores accents as separate characters, which would give the same name another id.
    source = unicodedata.normalize("NFC", "/".join(path.parts[len(folder.parts) :]))
    source = source.encode(errors="replace").decode()  # a name that is not Unicode could not be stored
    pages = count_pages(path)
    return [Entry(path, page if pages > 1 else None, source) for page in range(pages)]


def rows_of(entries: list[Entry]) -> list[dict[str, str]]:
    """Manifest rows without splits. An id is the file name without extension, with its sub-folders if names repeat."""
    ids = [entry.id(with_folders=False) for entry in entries]
    if len(set(ids)) < len(ids):
        ids = [entry.id(with_folders=True) for entry in entries]
    by_id: dict[str, Entry] = {}
    for name, entry in zip(ids, entries, strict=True):
        if by_id.setdefault(name, entry) is not entry:
            cause = f"{by_id[name].path} and {entry.path} would both have the id {name!r}."
            raise InputError(cause, "Rename or remove one of them.")
    return [{"id": name, "label": entry.label, "source": entry.source} for name, entry in by_id.items()]

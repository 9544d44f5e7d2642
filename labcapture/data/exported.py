"""What `export set` leaves beside its image files, so that they keep their ids, labels, splits and origin."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import xxhash

from labcapture.data.content import Content
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.errors import InputError

FOLDER_MARKER = "provenance.yaml"
IDENTITY = "identity.json"
LISTING = "files.csv"


@dataclass(frozen=True)
class Exported:
    rows: list[dict[str, str]]
    files: list[str]
    digests: list[str]  # of the files' bytes
    origin: Content | None

    def save(self, folder: Path) -> None:
        stored = vars(self) | {"origin": self.origin and self.origin.to_json()}
        (folder / IDENTITY).write_text(json.dumps(stored), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        path = folder / IDENTITY
        if not (path.is_file() and (folder / FOLDER_MARKER).is_file()):
            return None
        try:
            stored = json.loads(path.read_bytes())
            rows = [{name: str(row[name]) for name in ("id", "split", "label", *row)} for row in stored["rows"]]
            origin = Content.from_json(stored["origin"]) if stored["origin"] else None
            if not len(rows) == len(stored["files"]) == len(stored["digests"]) == len(origin or rows):
                raise ValueError
            return cls(rows, list(map(str, stored["files"])), list(map(str, stored["digests"])), origin)
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged.", "Export the set again, or delete this file.") from None

    def places(self, paths: Sequence[Path], names: Sequence[str]) -> list[int | None]:
        """The row of each file: by its content if it was renamed, and by its name if it was edited."""
        digests = list(map_in_threads(file_digest, paths))
        places: list[int | None] = [None] * len(paths)
        taken: set[int | None] = set()
        stems = [name.rpartition(".")[0] for name in self.files]
        for theirs, ours in [
            (zip(digests, names, strict=True), zip(self.digests, stems, strict=True)),
            (digests, self.digests),
            (names, stems),
        ]:
            free: dict[object, list[int]] = {}
            for row, key in enumerate(ours):
                if row not in taken:
                    free.setdefault(key, []).append(row)
            for index, key in enumerate(theirs):
                if places[index] is None and free.get(key):
                    places[index] = free[key].pop()
            taken = set(places)
        return places


def file_digest(path: Path) -> str:
    try:
        return xxhash.xxh3_64_hexdigest(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def images_folder(folder: Path) -> Path:
    """`DIR/images` if `folder` is the `DIR` of an export, else `folder`."""
    is_export = (folder / LISTING).is_file() and (folder / "images" / FOLDER_MARKER).is_file()
    return folder / "images" if is_export else folder

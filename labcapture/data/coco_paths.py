"""Finding the photograph that a COCO `file_name` means. Only files inside the data set's folder are read."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from labcapture.data.splits import split_named

Parts = tuple[str, ...]

_ANNOTATION_FOLDERS = ("annotations", "annotation", "labels")
_IMAGE_FOLDERS = ("images", "data", "img", "imgs", "photos", "jpegimages")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before an uploaded file's name
_MAX_PATHS_SHOWN = 8


class Found(NamedTuple):
    path: Path
    shortened: bool  # only the end of the name was used


def top_of(annotations: Path) -> Path:
    """The folder that an annotation file describes."""
    return annotations.parent.parent if annotations.parent.name.lower() in _ANNOTATION_FOLDERS else annotations.parent


def leaves_folder(name: str) -> bool:
    return bool(re.search(r"^[/\\]|^\w+:|(^|[/\\])\.\.[/\\]", name))


def parts_of(name: str) -> Parts:
    """The parts of a path from any system or of a URL, from after its last `..`."""
    name = re.sub(r"^.*\?d=|^\w+:|^.*(?<![^/\\])\.\.[/\\]", "", name) if leaves_folder(name) else name
    return tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))


class Locator:
    """`names` has every `file_name` of the data set, so that the end of one is never taken for another."""

    def __init__(self, root: Path, names: list[str]) -> None:
        self._root, self._names = root, names
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def folders(self, annotations: Path, split: str, is_only_file: bool) -> list[Path]:
        """Where the photographs of one annotation file may be, the most specific folder first."""
        top, tag = top_of(annotations), re.sub(r"(?i)^instances_", "", annotations.stem)
        general = [found for name in _IMAGE_FOLDERS if (found := self._match(top, (name,)))]
        own = [
            folder
            for parent in (top, *general)
            for folder in self._folders_in(parent)
            if folder.name.casefold() == tag.casefold() or (split and split_named(folder.name) == split)
        ]
        own.sort(key=lambda folder: folder.name != tag)
        own += [found for folder in own for name in _IMAGE_FOLDERS if (found := self._match(folder, (name,)))]
        others = [folder for folder in self._folders_in(top) if folder != annotations.parent]
        only = others if len(others) == 1 and is_only_file and not (split and split_named(others[0].name)) else []
        folders = (*own, annotations.parent, *general, top, *only, self._root)
        return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]

    def find(self, name: str, folders: list[Path]) -> Found | None:
        for parts, shortened in self._readings(name):
            for folder in folders:
                path = folder.joinpath(*parts)
                if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises an error for a very long name)
                    return Found(path, shortened)
                matched = self._match(folder, parts)
                if matched and matched.is_file():
                    return Found(matched, shortened)
        return None

    def tried(self, name: str, folders: list[Path]) -> str:
        paths = [str(folder.joinpath(*parts)) for parts, _ in self._readings(name) for folder in folders]
        paths = list(dict.fromkeys(paths))
        if len(paths) > _MAX_PATHS_SHOWN:
            half = _MAX_PATHS_SHOWN // 2
            paths[half:-half] = [f"{len(paths) - 2 * half} more"]
        return f"{name} was not found. Tried, in any letter case: {', '.join(paths)}."

    def _readings(self, name: str) -> Iterator[tuple[Parts, bool]]:
        """The name as it is; then ever shorter ends of it, as long as they belong to this name alone."""
        parts = parts_of(name)
        if not parts or any(":" in part for part in parts if os.name == "nt"):
            parts = parts[-1:] if parts and ":" not in parts[-1] else ()
        if parts:
            yield parts, leaves_folder(name)
        for end in _ends(name):
            if end != parts and self._claims[_folded("/".join(end))] == 1 and not leaves_folder("/".join(end)):
                yield end, True

    @cached_property
    def _claims(self) -> Counter[str]:
        return Counter(end for name in set(self._names) for end in {_folded("/".join(end)) for end in _ends(name)})

    def _match(self, folder: Path, parts: Parts) -> Path | None:
        """The path in another letter case or Unicode form, if there is exactly one."""
        for part in parts:
            names = self._listing(folder).get(_folded(part), [])
            if part not in names and len(names) != 1:
                return None
            folder /= part if part in names else names[0]
        return folder

    def _folders_in(self, folder: Path) -> list[Path]:
        names = (name for names in self._listing(folder).values() for name in names if "." not in name)
        return sorted(folder / name for name in names if name != "__MACOSX" and (folder / name).is_dir())

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            with suppress(OSError):
                for path in folder.iterdir():
                    self._listings[folder].setdefault(_folded(path.name), []).append(path.name)
        return self._listings[folder]


def _ends(name: str) -> Iterator[Parts]:
    is_url = re.match(r"\w\w+://", name) and "?d=" not in name
    for parts in dict.fromkeys([parts_of(name), parts_of(unquote(name.partition("?")[0] if is_url else name))]):
        yield from (parts[start:] for start in range(len(parts)))
        if parts and (original := _UPLOAD_PREFIX.sub("", parts[-1])) not in (parts[-1], "", ".."):
            yield (original,)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()

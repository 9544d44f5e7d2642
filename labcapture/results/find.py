"""The one search for results, which the table and the window's lists share."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from labcapture_hardware.base.progress import Progress

Kind = Literal["set", "run", "comparison", "twin", "audit", "training", "study", "campaign", "overlay"]
MAX_DEPTH, MAX_FOLDERS = 8, 50_000
# The modules that write these files are too slow to import at start-up.
SET, RUN, COMPARISON, TWIN = "set.yaml", "run.yaml", "shuffled.csv", "twin.yaml"
STUDY, METRICS, SUMMARY, OVERLAY = "study.json", "metrics.json", "summary.json", "overlay.json"
DESIGN, MODEL, SPECTRUM = "design.yaml", "model.safetensors", "audit-mtf.csv"

# Each kind's marker. A name that other programs use too counts only beside one of the files after it.
_MARKERS: dict[Kind, tuple[str, ...]] = {
    "campaign": ("campaign.json",),
    "study": (STUDY,),
    "run": (RUN,),
    "training": (METRICS, "predictions.csv", "history.csv"),  # before `set`, because a reconstruction is both
    "set": (SET,),
    "comparison": (COMPARISON,),
    "twin": (TWIN,),
    "audit": (SPECTRUM, SUMMARY, ".written.json"),
    "overlay": (OVERLAY,),
}
_PARTS = {"figures", "frames", "spare", "calibration", "rejected", "damaged"}  # of a result; they hold no others
_SKIPPED = re.compile(r"^\.|\.(unfinished|partial-[0-9a-f]{6})$|^(node_modules|site-packages|__pycache__)$")


class Found(NamedTuple):
    """A folder. `kind` is None unless it is a result, and `inside` is the kind of the nearest result around it."""

    path: Path
    kind: Kind | None
    inside: Kind | None
    files: frozenset[str]


def find_folders(root: Path, progress: Progress | None = None, max_depth: int = MAX_DEPTH) -> Iterator[Found]:
    """`root` and the folders in it, nearest first. Links are followed, and each folder is visited once."""
    progress, seen = progress or Progress(), set[str]()
    waiting = deque[tuple[Path, str, int, Kind | None]]([(root, os.path.realpath(root), 0, None)])
    while waiting and len(seen) < MAX_FOLDERS:
        path, real, depth, inside = waiting.popleft()
        if real in seen:
            continue
        seen.add(real)
        progress.check()
        files, folders = _contents(path, progress)
        kind = _kind_of(files)
        yield Found(path, kind, inside, files)
        for name, is_link in sorted(folders, key=lambda entry: entry[::-1]) if depth < max_depth else ():
            if not _SKIPPED.search(name) and not (kind and name in _PARTS):
                target = f"{real.rstrip(os.sep)}{os.sep}{name}"
                waiting.append(
                    (path / name, os.path.realpath(target) if is_link else target, depth + 1, kind or inside)
                )
    if waiting:
        progress.note(f"Only the first {MAX_FOLDERS:,} folders were searched. Choose a folder nearer to the results.")


def look_at(path: Path) -> Found:
    return next(find_folders(path, max_depth=0))


def _kind_of(files: frozenset[str]) -> Kind | None:
    for kind, (marker, *beside) in _MARKERS.items():
        if marker in files and (not beside or files.intersection(beside)):
            return kind
    return None


def _contents(path: Path, progress: Progress) -> tuple[frozenset[str], list[tuple[str, bool]]]:
    """The names of the files, and those of the folders with whether each is a link."""
    files, folders = [], []
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                with suppress(OSError):  # a link to itself
                    folders.append((entry.name, entry.is_symlink())) if entry.is_dir() else files.append(entry.name)
    except PermissionError as error:
        progress.note(f"{path} was not searched: {error.strerror}.")
    except OSError:  # it has just been removed
        pass
    return frozenset(files), folders

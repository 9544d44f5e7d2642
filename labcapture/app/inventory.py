"""The working folder: where the application puts its results, and what it finds there from earlier days."""

import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from labcapture.data.provenance import SetFile
from labcapture.runtime.results import unfinished
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.settings import read_settings
from labcapture_hardware.bench_file import BenchFile

if TYPE_CHECKING:
    from labcapture.capture.run import RunSummary
    from labcapture.capture.storage.index import Check, Event

Shelf = Literal["datasets", "runs", "sets", "reports", "models"]
_TWIN = "twin.yaml"
_STUDY = "study.json"


@dataclass(frozen=True)
class FoundRun:
    path: Path
    summary: "RunSummary"
    dataset: Path
    resumable: bool
    obscured: bool
    optics: str  # its bench's design or, with none, the PSF that was measured; empty if neither is known


@dataclass(frozen=True)
class Inventory:
    """Each kind has its newest first."""

    sets: dict[Path, SetFile] = field(default_factory=dict)
    runs: dict[Path, FoundRun] = field(default_factory=dict)
    comparisons: list[Path] = field(default_factory=list)
    twins: list[Path] = field(default_factory=list)
    models: list[Path] = field(default_factory=list)
    designs: list[Path] = field(default_factory=list)
    captured_since: bool = False  # a run has gained frames since the newest comparison

    def sets_of(self, *kinds: str) -> list[Path]:
        return [path for path, found in self.sets.items() if found.kind in kinds]


def fresh_path(shelf: Shelf, name: str) -> Path:
    """A path on that shelf that nothing has yet, so that no result is ever replaced."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or shelf
    paths = (Path(shelf, stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists() and not unfinished(path).exists())


def holds_stopped_training(path: Path) -> bool:
    return unfinished(path).exists() or (path / _STUDY).exists()


def short_path(path: Path | str) -> Path:
    """Relative to the working folder if it lies within."""
    whole, here = Path(path).expanduser().resolve(), Path.cwd().resolve()
    return whole.relative_to(here) if whole.is_relative_to(here) else whole


def optics_argument(optics: str) -> dict[str, Path | str]:
    """Whether a path or name is a `twin`, a `psf` or a `design`, as the keyword that `simulate_set` takes."""
    path = Path(optics)
    if path.name == _TWIN or (path / _TWIN).is_file():
        return {"twin": path.parent if path.name == _TWIN else path}
    return {"psf": path} if path.suffix.lower() in (".npy", ".tif", ".tiff", ".png") else {"design": optics}


def take_inventory(elsewhere: Iterable[Path] = ()) -> Inventory:
    """What lies up to two folders deep, and at the paths `elsewhere`. What cannot be read is left out."""
    folders = {*Path().glob("[!.]*/"), *Path().glob("[!.]*/*/"), *map(short_path, elsewhere)}
    compared_s, captured_s = _times_s(folders, "shuffled.csv"), _times_s(_marked(folders, "run.yaml"), "frames")
    inventory = Inventory(
        captured_since=max(captured_s.values(), default=0) > max(compared_s.values(), default=0),
        comparisons=_marked(folders, "shuffled.csv"),
        twins=_marked(folders, _TWIN),
        models=_classifiers(folders),
        designs=[folder / "design.yaml" for folder in _marked(folders, "design.yaml")],
    )
    for path in _marked(folders, "set.yaml"):
        with suppress(LabError):
            inventory.sets[path] = read_settings(path / "set.yaml", SetFile)
    for path in _marked(folders, "run.yaml"):
        with suppress(LabError, OSError, ValueError, EOFError):
            inventory.runs[path] = find_run(path)
    return inventory


def find_run(path: Path) -> FoundRun:
    from labcapture.capture.run import BENCH, Run

    with Run(path) as run:
        summary = run.summary()
        design = read_settings(path / BENCH, BenchFile).design if (path / BENCH).is_file() else None
        measured = [psf for psf in path.glob("calibration/psf.npy") if np.load(psf).size]
        return FoundRun(
            path=path,
            summary=summary,
            dataset=short_path(run.record.dataset),
            resumable=run.record.plan is not None and not summary.complete,
            obscured=run.sequence.state == "obscured",
            optics=design or str(measured[0] if measured else ""),
        )


def run_history(path: Path) -> "tuple[RunSummary, list[Check], list[Event]]":
    from labcapture.capture.run import Run

    with Run(path) as run:
        return run.summary(), run.index.checks(), run.index.events()


def _classifiers(folders: set[Path]) -> list[Path]:
    """Co-designs and studies keep theirs one or two folders down. A reconstruction's model is no classifier."""
    inside = [
        *(model for design in _marked(folders, "design.yaml") for model in design.glob("*/")),
        *(model for study in _marked(folders, _STUDY) for model in study.glob("models/*/")),
    ]
    return _marked({*folders, *inside} - {*_marked(folders, "set.yaml")}, "model.safetensors")


def _marked(folders: Iterable[Path], marker: str) -> list[Path]:
    times_s = _times_s(folders, marker)
    return sorted(times_s, key=times_s.__getitem__, reverse=True)


def _times_s(folders: Iterable[Path], marker: str) -> dict[Path, float]:
    times_s = {}
    for folder in folders:
        with suppress(OSError):
            times_s[folder] = (folder / marker).stat().st_mtime
    return times_s

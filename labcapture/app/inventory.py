"""The working folder: where the application puts its results, and which results are already there."""

import functools
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

import labcapture.api as lc
from labcapture.data.provenance import SetFile
from labcapture.results.find import COMPARISON, DESIGN, MODEL, RUN, SET, STUDY, TWIN, Found, find_folders, look_at
from labcapture.runtime.results import unfinished
from labcapture_hardware.base.settings import read_settings

if TYPE_CHECKING:
    from labcapture.capture.storage.index import Check, Event

ResultFolder = Literal["datasets", "runs", "sets", "reports", "models", "exports", "campaigns"]
_REMEMBERED = 4096


class Optics(NamedTuple):
    design: str | None = None
    psf: Path | None = None
    twin: Path | None = None


@dataclass(frozen=True)
class FoundRun:
    path: Path
    summary: "lc.RunSummary"
    dataset: Path
    resumable: bool
    obscured: bool
    optics: str  # its bench's design or else the measured PSF; empty if neither is known
    sequence_file: Path
    bench_file: Path


@dataclass(frozen=True)
class Inventory:
    """Each kind is sorted newest first."""

    sets: dict[Path, SetFile] = field(default_factory=dict)
    runs: dict[Path, FoundRun] = field(default_factory=dict)
    comparisons: list[Path] = field(default_factory=list)
    twins: list[Path] = field(default_factory=list)
    models: list[Path] = field(default_factory=list)
    designs: list[Path] = field(default_factory=list)
    campaigns: list[Path] = field(default_factory=list)
    captured_since: bool = False  # a run has gained frames since the newest comparison

    def sets_of(self, *kinds: str) -> list[Path]:
        return [path for path, found in self.sets.items() if found.kind in kinds]

    def made_from(self, run: Path) -> tuple[Path | None, Path | None]:
        """The newest lab set of a run, and the newest simulation that was made like it."""
        whole = str(run.resolve())
        labs = (path for path, one in self.sets.items() if one.kind == "lab" and one.lab and one.lab.run == whole)
        lab = next(labs, None)
        like = (path for path, one in self.sets.items() if Path(one.details.get("like", "")) == lab)
        return lab, next(like, None)

    def latest_complete_run(self, simulated: bool | None) -> FoundRun | None:
        """From a simulated bench, from a real one or, for None, from either."""
        runs = (run for run in self.runs.values() if run.summary.complete)
        return next((run for run in runs if simulated in (None, run.summary.simulated)), None)


def unused_path(folder: ResultFolder, name: str) -> Path:
    """A path in that folder that is still free, so that no result is ever replaced."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or folder
    paths = (Path(folder, stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists() and not unfinished(path).exists())


def holds_stopped_training(path: Path) -> bool:
    return unfinished(path).exists() or (path / STUDY).exists()


def short_path(path: Path | str) -> Path:
    """Relative to the working folder if it is inside it."""
    absolute, here = Path(path).expanduser().resolve(), Path.cwd().resolve()
    return absolute.relative_to(here) if absolute.is_relative_to(here) else absolute


def identify_optics(optics: str) -> Optics:
    """Determine whether a path or name is a twin, a PSF or a design. At most one field is set."""
    path = Path(optics)
    if path.name == TWIN or (path / TWIN).is_file():
        return Optics(twin=path.parent if path.name == TWIN else path)
    return Optics(psf=path) if path.suffix.lower() in (".npy", ".tif", ".tiff", ".png") else Optics(optics or None)


def take_inventory(extra_paths: Iterable[Path] = ()) -> Inventory:
    """List the results in the working folder and at `extra_paths`. Those that cannot be read are left out."""
    everything = {found.path: found for found in (*map(look_at, map(short_path, extra_paths)), *find_folders(Path()))}
    # A study has dozens of sets of its own. Only its classifiers are offered.
    folders = [found for found in everything.values() if found.inside != "study" and found.path != Path()]
    sets, runs, compared_s, designs = (_modified_s(folders, name) for name in (SET, RUN, COMPARISON, DESIGN))
    classifiers = (found for found in everything.values() if SET not in found.files)  # and no reconstructions
    inventory = Inventory(
        captured_since=max(map(_captured_s, runs), default=0) > max(compared_s.values(), default=0),
        comparisons=list(compared_s),
        campaigns=list(_modified_s(folders, "campaign.json")),
        twins=list(_modified_s(folders, TWIN)),
        models=list(_modified_s(classifiers, MODEL)),
        designs=[folder / DESIGN for folder in designs],
    )
    for path in sets:
        with suppress(lc.LabError):
            inventory.sets[path] = _read_set(everything[path], _stamp(everything[path]))
    for path in runs:
        with suppress(lc.LabError, OSError, ValueError, EOFError):
            inventory.runs[path] = _read_run(everything[path], _stamp(everything[path]))
    return inventory


def run_history(path: Path) -> "tuple[lc.RunSummary, list[Check], list[Event]]":
    with lc.Run(path) as run:
        return run.summary(), run.index.checks(), run.index.events()


def _stamp(found: Found) -> object:
    """It changes with the folder's files. The window looks often, and reads only what has changed."""
    with suppress(OSError):
        states = [(found.path / name).stat() for name in sorted(found.files)]
        return Path.cwd(), *((state.st_mtime_ns, state.st_size) for state in states)
    return object()


@functools.lru_cache(_REMEMBERED)
def _read_set(found: Found, _: object) -> SetFile:
    return read_settings(found.path / SET, SetFile)


@functools.lru_cache(_REMEMBERED)
def _read_run(found: Found, _: object) -> FoundRun:
    from labcapture.capture.run import BENCH, SEQUENCE

    path = found.path
    with lc.Run(path) as run:
        summary = run.summary()
        bench = read_settings(path / BENCH, lc.BenchFile) if (path / BENCH).is_file() else None
        design = bench.design_of(run.record.sample) if bench else None
        measured = [psf for psf in path.glob("calibration/psf.npy") if np.load(psf).size]
        return FoundRun(
            path=path,
            summary=summary,
            dataset=short_path(run.record.dataset),
            resumable=run.record.plan is not None and not summary.complete and found.inside != "campaign",
            obscured=run.sequence.state == "obscured",
            optics=design or str(measured[0] if measured else ""),
            sequence_file=path / SEQUENCE,
            bench_file=path / BENCH,
        )


def _captured_s(run: Path) -> float:
    with suppress(OSError):
        return (run / "frames").stat().st_mtime
    return 0


def _modified_s(folders: Iterable[Found], name: str) -> dict[Path, float]:
    """The folders that hold this file, with its modification time, newest first."""
    times_s = {}
    for folder in (found.path for found in folders if name in found.files):
        with suppress(OSError):
            times_s[folder] = (folder / name).stat().st_mtime
    return dict(sorted(times_s.items(), key=lambda item: item[1], reverse=True))

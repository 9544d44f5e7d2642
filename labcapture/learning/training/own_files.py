"""The files that trainings and studies wrote. Nothing else in their folders is ever removed."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from labcapture.data.imageset import IMAGES, MARKER
from labcapture.data.manifest import MANIFEST
from labcapture.data.order import ORDER
from labcapture.learning.history import HISTORY
from labcapture.learning.models.weights import MODEL
from labcapture.learning.result import METRICS, read_result
from labcapture.learning.scoring.predictions import LOG_PROBABILITIES, PREDICTIONS
from labcapture.learning.training.loop import CHECKPOINT
from labcapture.runtime.results import REPORT_FILE, result_folder, written_files
from labcapture_hardware.base.errors import InputError

RECIPE, RECORD, SUMMARY, DESIGN, PAIRS = "recipe.json", "study.json", "summary.json", "design.yaml", "pairs.csv"

_SET = (MARKER, IMAGES, MANIFEST, ORDER)
_EVALUATION = (METRICS, REPORT_FILE, PREDICTIONS, LOG_PROBABILITIES)
_CLASSIFIER = (*_EVALUATION, HISTORY, MODEL)
_BASELINES = ("baseline-person", "baseline-attacker")
_VERSION_1_FILES = {
    "evaluation": _EVALUATION,
    "classifier": _CLASSIFIER,
    "reconstruction": (METRICS, *_SET, REPORT_FILE, HISTORY, MODEL, PAIRS),
    "co-design": (
        *(METRICS, REPORT_FILE, HISTORY, DESIGN, f"task/{MODEL}", f"attacker/{MODEL}"),
        *(f"{folder}/{name}" for folder in _BASELINES for name in _CLASSIFIER),
    ),
}
_CONDITION = r"(unobscured|reference|transfer|(defocus-[\d.e-]+|simulated|lab)(-reconstructed)?)"
_STEP = re.compile(
    rf"(codesign|sets/{_CONDITION}|models/{_CONDITION}-(person|attacker|probe))(?P<stopped>\.unfinished)?"
)
_FIGURE = re.compile(r"(verdict-(trained|probes)|fig(4[ab]|5[abc]|6[ab]|S1[abcd]))\.(svg|pdf|csv)")


def result_files(folder: Path) -> list[Path]:
    """Of a finished training or set. Version 1 has no list of its files, so they are known by name."""
    if listed := written_files(folder):
        return listed
    if not (folder / METRICS).exists():
        return _existing(folder, _SET if (folder / MARKER).exists() else ())
    try:
        return _existing(folder, _VERSION_1_FILES.get(read_result(folder).kind or "", ()))
    except InputError:
        return [folder / METRICS]


def checkpoint_files(folder: Path) -> list[Path]:
    """Of an unfinished training, with the baselines that a co-design trains there and any write that a kill ended."""
    if not folder.is_dir():
        return []
    files = [path for name in (CHECKPOINT, HISTORY) for path in folder.glob(f"{name}.partial*")]
    for name in _BASELINES:
        files += [*result_files(folder / name), *checkpoint_files(folder / f"{name}.unfinished")]
    return [*files, *_existing(folder, (CHECKPOINT, HISTORY, RECIPE))]


def study_files(folder: Path) -> list[Path]:
    """The raw captures in `runs` are not among them."""
    files = _existing(folder, (SUMMARY, REPORT_FILE, DESIGN))
    files += [path for path in folder.glob("figures/*") if _FIGURE.fullmatch(path.name)]
    for step in (*folder.glob("codesign*"), *folder.glob("sets/*"), *folder.glob("models/*")):
        if found := _STEP.fullmatch(step.relative_to(folder).as_posix()):
            files += checkpoint_files(step) if found["stopped"] else result_files(step)
    return [*files, *_existing(folder, [RECORD])]


def remove_files(folder: Path, files: list[Path]) -> None:
    """Also remove `folder`, and the folders in it that held them, where they are then empty."""
    for path in sorted(files, key=lambda path: path.name not in (METRICS, MARKER)):  # no step may look complete
        path.unlink(missing_ok=True)
    parents = {parent for path in files for parent in path.parents if parent.is_relative_to(folder)}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            parent.rmdir()


def replace_study(new: Path, out: Path, inputs: Iterable[Path]) -> None:
    """Put the finished study in `new` in the place of the one in `out`. If that fails, both stay whole."""
    files = study_files(new)
    with result_folder(out, RECORD, True, inputs, also_replaces=study_files(out)) as scratch:
        for path in files:
            target = scratch / path.relative_to(new)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path, target)
            except OSError:  # FAT and some network drives have no links
                shutil.copy2(path, target)
    remove_files(new, files)


def _existing(folder: Path, names: Iterable[str]) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()]

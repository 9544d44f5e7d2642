"""A training's folders: `OUT.unfinished` holds its checkpoints, and `OUT` appears only when the result is complete."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from labcapture.data.imageset import MARKER, ImageSet
from labcapture.data.manifest import column_named
from labcapture.learning.history import HISTORY, CurvePoint, write_history
from labcapture.learning.models.classifier import LABEL
from labcapture.learning.result import FORMAT_VERSION, METRICS, ResultKind, read_json, read_result, write_json
from labcapture.learning.settings import Classification
from labcapture.learning.training.compute import Compute
from labcapture.learning.training.loop import CHECKPOINT
from labcapture.learning.training.own_files import RECIPE, RECORD, checkpoint_files, remove_files, result_files
from labcapture.runtime.locks import take_lock
from labcapture.runtime.results import refuse_existing_folder, result_folder, unfinished
from labcapture_hardware.base.errors import InputError

_NEW_FOLDER = "Choose a new or empty folder."
_AS_IN_VERSION_1 = {"task_column": LABEL, "attacker_column": LABEL, "phase_error_rad": 0.0, "recoverable": 0.0}


class TrainingOutput:
    """Create it before any slow work: it raises InputError if `out` is in use or holds one of the `inputs`."""

    def __init__(
        self, out: Path, kind: ResultKind, overwrite: bool, inputs: Iterable[Path | str | None], compute: Compute
    ) -> None:
        self._out, self._kind, self._overwrite, self._compute = out, kind, overwrite, compute
        self._marker = MARKER if kind == "reconstruction" else METRICS
        self._inputs = [Path(path) for path in inputs if path]
        self.resumes_version_1 = False  # which added no noise to a simulated set
        self._refuse_existing()

    @contextmanager
    def checkpoint_folder(self, recipe: dict[str, Any]) -> Iterator[Path]:
        """Yield the folder, and remove it on success. Earlier checkpoints are kept only for the same `recipe`."""
        folder = unfinished(self._out.resolve())
        recipe = json.loads(json.dumps({"version": FORMAT_VERSION, "kind": self._kind, **recipe}))
        with lock_folder(folder, self._compute):
            self.resumes_version_1 = self._compute.run_once(lambda: self._prepare(folder, recipe))
            yield folder
            self._compute.run_once(lambda: remove_files(folder, checkpoint_files(folder)))

    def write_result(
        self, summary: dict[str, Any], history: Sequence[CurvePoint], write_files: Callable[[Path], None]
    ) -> None:
        """`write_files` gets an empty folder, in the first process only. The history and `metrics.json` are added."""

        def write() -> None:
            self._refuse_existing()
            old = result_files(self._out)
            with result_folder(self._out, self._marker, self._overwrite, self._inputs, old) as folder:
                write_files(folder)
                if history:
                    write_history(folder, history)
                write_json(folder / METRICS, summary)

        self._compute.run_once(write)

    def _refuse_existing(self) -> None:
        out = self._out
        found = read_result(out).kind if (out / METRICS).exists() else None
        if found != self._kind and ((out / METRICS).exists() or (out / MARKER).exists()):
            held = f"a result of another kind ({found})" if found else "a result of another kind"
            raise InputError(f"{out} holds {held}, which this {self._kind} must not replace.", _NEW_FOLDER)
        refuse_existing_folder(out, self._marker, self._overwrite, self._inputs)

    def _prepare(self, folder: Path, recipe: dict[str, Any]) -> bool:
        """Return whether a version 1 training is resumed."""
        self._refuse_existing()  # another training may have finished before the lock was taken
        if any(path.resolve().is_relative_to(folder) for path in self._inputs):
            raise InputError(f"{folder} holds an input of this training.", "Choose another folder for the result.")
        if not (folder / RECIPE).exists():
            if any((folder / name).exists() for name in (CHECKPOINT, HISTORY, RECORD)):
                raise InputError(f"{folder} already exists and is not an unfinished training.", _NEW_FOLDER)
        elif any(folder.rglob("*.safetensors")):
            before = read_json(folder / RECIPE)
            is_version_1 = "version" not in before
            changed = changed_keys(_from_version_1(before, recipe) if is_version_1 else before, recipe)
            if not changed:
                return is_version_1
            if "kind" in changed:
                raise InputError(f"{folder} holds an unfinished training of another kind.", _NEW_FOLDER)
            if not self._overwrite:
                cause = f"{folder} holds an unfinished training that differs in: {', '.join(changed)}."
                raise InputError(cause, "Use its inputs and settings to resume it, or overwrite it.", "--overwrite")
            remove_files(folder, checkpoint_files(folder))
        write_json(folder / RECIPE, recipe)
        return False


def _from_version_1(before: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has no choice of noise, names no kind, and has no fingerprint of a PSF."""
    kind = "co-design" if "baselines" in before else "reconstruction" if "psf" in before else "classifier"
    return before | {"kind": kind, "noise": now.get("noise"), "psf": now.get("psf")}


@contextmanager
def lock_folder(folder: Path, compute: Compute) -> Iterator[None]:
    """Raise InputError if another training is using `folder`. The first process holds the lock."""
    path = folder.resolve().with_name(f".{folder.resolve().name}.lock")
    in_use = InputError(f"Another training is using {folder}.", "Wait for it, or stop it.")
    with ExitStack() as cleanup:

        def lock() -> None:
            held = take_lock(path, in_use)
            cleanup.callback(path.unlink, missing_ok=True)
            cleanup.enter_context(held)

        compute.run_once(lock)
        yield


def describe_set(images: ImageSet, name: str = "set") -> dict[str, str]:
    """The part of a recipe that changes with a set's pixels, labels or splits, but not with its path."""
    manifest = hashlib.sha256(json.dumps([images.labels, images.splits]).encode()).hexdigest()
    return {f"{name} images": images.fingerprint(), f"{name} labels or splits": manifest}


def describe_labelled(images: ImageSet, settings: Classification) -> dict[str, str]:
    """With the other columns that the classifiers use."""
    names = {
        column_named(name, images.columns, images.path) for name in (settings.task_column, settings.attacker_column)
    } - {LABEL}
    digests = {
        f"column {name}": hashlib.sha256(json.dumps(images.columns[name]).encode()).hexdigest() for name in names
    }
    return describe_set(images) | digests


def weights_digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in (*model.parameters(), *model.buffers()):
        digest.update(tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()


def changed_keys(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Format versions do not count, nor does anything else within a key that only one of the two releases has."""
    before = _with_later_settings(before, now)
    return [key for key in {**before, **now} if key != "version" and _differs(before.get(key), now.get(key))]


def _with_later_settings(before: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in _AS_IN_VERSION_1.items() if key in now} | before


def _differs(before: object, now: object) -> bool:
    if isinstance(before, dict) and isinstance(now, dict):
        before = _with_later_settings(before, now)
        return any(_differs(before[key], now[key]) for key in (before.keys() & now.keys()) - {"version"})
    return before != now

"""A training's folders: `OUT.unfinished` holds its checkpoints, and `OUT` appears only when the result is complete."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from labcapture.data.imageset import ImageSet
from labcapture.learning.history import CurvePoint, write_history
from labcapture.learning.training.compute import Compute
from labcapture.runtime.locks import take_lock
from labcapture.runtime.results import refuse_existing_folder, result_folder, unfinished
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically

METRICS = "metrics.json"
_RECIPE = "recipe.json"


class TrainingOutput:
    """Create it before any slow work: it raises InputError if `out` is in use or holds one of the `inputs`."""

    def __init__(
        self, out: Path, overwrite: bool, inputs: Iterable[Path | str | None], compute: Compute, marker: str = METRICS
    ) -> None:
        self._out, self._overwrite, self._compute, self._marker = out, overwrite, compute, marker
        self._inputs = [Path(path) for path in inputs if path]
        refuse_existing_folder(out, marker, overwrite, self._inputs)

    @contextmanager
    def checkpoint_folder(self, recipe: dict[str, Any]) -> Iterator[Path]:
        """Yield the folder, and remove it on success. Earlier checkpoints are kept only for the same `recipe`."""
        folder = unfinished(self._out.resolve())
        with lock_folder(folder, self._compute):
            self._compute.run_once(lambda: self._prepare(folder, json.loads(json.dumps(recipe))))
            yield folder
            self._compute.run_once(lambda: shutil.rmtree(folder))

    def write_result(
        self, summary: dict[str, Any], history: Sequence[CurvePoint], write_files: Callable[[Path], None]
    ) -> None:
        """`write_files` gets an empty folder, in the first process only. The history and `metrics.json` are added."""

        def write() -> None:
            with result_folder(self._out, self._marker, self._overwrite) as folder:
                write_files(folder)
                if history:
                    write_history(folder, history)
                write_json(folder / METRICS, summary)

        self._compute.run_once(write)

    def _prepare(self, folder: Path, recipe: dict[str, Any]) -> None:
        # Another training may have finished before the lock was taken.
        refuse_existing_folder(self._out, self._marker, self._overwrite, self._inputs)
        refuse_existing_folder(folder, _RECIPE, True, self._inputs)
        if (folder / _RECIPE).exists():
            changed = changed_keys(read_json(folder / _RECIPE), recipe)
            if not changed:
                return
            if not self._overwrite and any(folder.rglob("*.safetensors")):
                cause = f"{folder} holds an unfinished training that differs in: {', '.join(changed)}."
                raise InputError(cause, "Use its inputs and settings to resume it, or overwrite it.", "--overwrite")
            shutil.rmtree(folder)
        write_json(folder / _RECIPE, recipe)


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


def describe_set(images: ImageSet, name: str = "set") -> dict[str, Any]:
    """The part of a recipe that changes with a set's pixels, labels or splits, but not with its path."""
    manifest = hashlib.sha256(json.dumps([images.labels, images.splits]).encode()).hexdigest()
    return {f"{name} images": images.fingerprint(), f"{name} labels or splits": manifest}


def weights_digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in (*model.parameters(), *model.buffers()):
        digest.update(tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()


def write_json(path: Path, values: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(values, indent=2, allow_nan=False).encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        values: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged.", "Delete its folder and start again.") from error
    return values


def changed_keys(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [key for key in {**before, **now} if before.get(key) != now.get(key)]

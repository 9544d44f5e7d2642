"""The folder `OUT.unfinished`, where a training keeps what it needs to resume. `OUT` appears only when it is whole."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from labcapture.data.imageset import ImageSet
from labcapture.learning.training.device import World
from labcapture.runtime.locks import take_lock
from labcapture.runtime.results import refuse_existing_folder, unfinished
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically

METRICS = "metrics.json"
_RECIPE = "recipe.json"


@contextmanager
def workspace(
    out: Path, marker: str, recipe: dict[str, Any], world: World, overwrite: bool, inputs: Sequence[Path]
) -> Iterator[Path]:
    """Yield the folder, and remove it on success. What it holds is kept only for the same `recipe`."""
    work = unfinished(out.resolve())
    with ExitStack() as held:

        def claim() -> None:
            refuse_existing_folder(out, marker, overwrite, inputs)
            held.enter_context(sole_user(work))
            _prepare(work, json.loads(json.dumps(recipe)), overwrite, inputs)

        world.once(claim)
        yield work
        world.once(lambda: shutil.rmtree(work))


@contextmanager
def sole_user(folder: Path) -> Iterator[None]:
    """Refuse a second process that would work in `folder`."""
    path = folder.resolve().with_name(f".{folder.resolve().name}.lock")
    held = take_lock(path, InputError(f"Another training is at work in {folder}.", "Wait for it, or stop it."))
    try:
        with held:
            yield
    finally:
        path.unlink(missing_ok=True)


def describe_set(images: ImageSet, name: str = "set") -> dict[str, Any]:
    """The part of a recipe that changes with a set's pixels, labels or splits, but not with its place."""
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
        raise InputError(f"{path} is missing or damaged.", "Delete its folder and run the command again.") from error
    return values


def changed_keys(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [key for key in {**before, **now} if before.get(key) != now.get(key)]


def _prepare(work: Path, recipe: dict[str, Any], overwrite: bool, inputs: Sequence[Path]) -> None:
    refuse_existing_folder(work, _RECIPE, True, inputs)
    if (work / _RECIPE).exists():
        changed = changed_keys(read_json(work / _RECIPE), recipe)
        if not changed:
            return
        if not overwrite and any(work.rglob("*.safetensors")):
            cause = f"{work} holds an unfinished training that differs in: {', '.join(changed)}."
            raise InputError(cause, "Repeat its command to resume it, or pass --overwrite to start again.")
        shutil.rmtree(work)
    write_json(work / _RECIPE, recipe)

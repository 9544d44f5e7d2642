"""The scratch folder in which a result is made, and the swap that puts it in place or is undone, even after a kill."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from labcapture.runtime.locks import take_lock
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.files import partial_name, rename, write_atomically

_NEW, _OLD, _LOCK, _MOVES = "new", "old", "lock", "moves.json"
_NAME = re.compile(r"(.+)\.partial-[0-9a-f]{6}")


@contextmanager
def scratch_beside(out: Path) -> Iterator[Path]:
    """Yield an empty folder on the disk of `out`. It is locked while in use, and removed afterwards."""
    holder = partial_name(out)
    try:
        holder.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write to {out.parent}: {error.strerror}.", "Choose another folder.") from error
    try:
        with take_lock(holder / _LOCK, LabError(f"{holder} is in use.")):
            (holder / _NEW).mkdir()
            yield holder / _NEW
    finally:
        if not (holder / _MOVES).exists():  # or it holds old files that could not be put back yet
            shutil.rmtree(holder, ignore_errors=True)


def swap(scratch: Path, out: Path, old: list[str], new: list[str]) -> None:
    """Move the `old` files out of `out` and the `new` ones in, in the given orders. An error undoes all moves."""
    if not out.exists():
        return rename(scratch, out)
    holder = scratch.parent
    write_atomically(holder / _MOVES, json.dumps(new).encode())
    try:
        for name in old:
            _move(out / name, holder / _OLD / name)
        for name in new:
            _move(scratch / name, out / name)
    finally:
        _undo_unless_complete(holder, out)
    for folder in sorted({parent for name in old for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # it still has files
            (out / folder).rmdir()
    return None


def clear_abandoned(parent: Path) -> None:
    """Remove the scratch folders of commands that were killed, after undoing a swap that was cut short."""
    with suppress(OSError):
        for name in filter(None, map(_NAME.fullmatch, os.listdir(parent))):  # noqa: PTH208 (no Path for each entry)
            holder = parent / name[0]
            with suppress(OSError, LabError):
                if _is_scratch(holder):
                    with take_lock(holder / _LOCK, LabError("In use.")):
                        _undo_unless_complete(holder, parent / name[1])
                    shutil.rmtree(holder)


def files_in(folder: Path) -> list[str]:
    """Relative paths, with forward slashes."""
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [path.relative_to(folder).as_posix() for path in found]


def _is_scratch(holder: Path) -> bool:
    """A user's `run.partial-270102` has such a name too. A command that has only just begun has only its lock."""
    found = {entry.name.partition(".partial-")[0] for entry in holder.iterdir()}
    return len(found) > 1 and bool(found & {_LOCK, _MOVES}) and found <= {_NEW, _OLD, _LOCK, _MOVES}


def _undo_unless_complete(holder: Path, out: Path) -> None:
    if not (holder / _MOVES).exists():
        return
    new = json.loads((holder / _MOVES).read_bytes())
    if (holder / _NEW / new[-1]).exists():
        for name in new:
            if not (holder / _NEW / name).exists():
                _move(out / name, holder / _NEW / name)
        for name in sorted(files_in(holder / _OLD), key=lambda name: name == new[-1]):
            _move(holder / _OLD / name, out / name)
    (holder / _MOVES).unlink()


def _move(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        raise IsADirectoryError(0, f"{source.name} is a folder")
    target.parent.mkdir(parents=True, exist_ok=True)
    rename(source, target)

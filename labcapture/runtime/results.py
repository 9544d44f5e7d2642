"""Result folders and files: never written over an input, and replaced only on request."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import rename

REPORT_FILE = "report.html"


def refuse_existing_file(path: Path, overwrite: bool) -> None:
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(f"{path} already exists.", "Choose another name, or overwrite the file.", "--overwrite")


def refuse_existing_folder(out: Path, marker: str, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Allow a new or empty folder or, with `overwrite`, one that contains `marker`. Call it before any long work."""
    if any(Path(source).resolve().is_relative_to(out.resolve()) for source in inputs):
        raise InputError(f"{out} holds an input of this task.", "Choose another folder for the result.")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out / marker).exists():
        raise InputError(f"{out} already exists and is not a result of this kind.", "Choose a new or empty folder.")
    if not overwrite:
        raise InputError(f"{out} already holds a result.", "Choose another folder, or overwrite it.", "--overwrite")


@contextmanager
def result_folder(out: Path, marker: str, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose content moves into `out` on success, `marker` last. Other files there are kept."""
    refuse_existing_folder(out, marker, overwrite, inputs)
    out = out.resolve()
    with _scratch_beside(out) as scratch:
        yield scratch
        out.mkdir(exist_ok=True)
        (out / marker).unlink(missing_ok=True)
        for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == marker):
            if (out / entry.name).is_dir():
                shutil.rmtree(out / entry.name)
            rename(entry, out / entry.name)


@contextmanager
def result_file(out: Path) -> Iterator[Path]:
    """Yield a scratch path with the same file name. That file replaces `out` on success."""
    with _scratch_beside(out) as scratch:
        yield scratch / out.name
        rename(scratch / out.name, out)


def unfinished(out: Path) -> Path:
    """The folder in which a training run keeps its checkpoints until `out` is complete."""
    return out.with_name(f"{out.name}.unfinished")


@contextmanager
def _scratch_beside(out: Path) -> Iterator[Path]:
    scratch = out.with_name(f"{out.name}.partial-{os.urandom(3).hex()}")
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write to {out.parent}: {error.strerror}.", "Choose another folder.") from error
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)

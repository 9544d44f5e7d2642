"""Result folders and files: never written over an input or a user's file, and replaced only on request."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from labcapture.runtime.scratch import clear_abandoned, files_in, scratch_beside, swap
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.files import partial_name, rename

REPORT_FILE = "report.html"
WRITTEN = ".written.json"  # the files that the command wrote, which are all that a later one may remove


def located(recorded: str, near: Path) -> Path:
    """Results record absolute paths. If the working folder has been moved, the end of the path is still right.

    The caller must check that what is there is what was recorded.
    """
    parts = PureWindowsPath(recorded).parts  # it splits at either kind of slash
    moved = (parent.joinpath(*parts[at:]) for at in range(1, len(parts)) for parent in near.resolve().parents)
    return next((path for path in (Path(recorded), *moved) if path.exists()), Path(recorded))


def refuse_existing_file(path: Path, overwrite: bool) -> None:
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(f"{path} already exists.", "Choose another name, or overwrite the file.", "--overwrite")


def refuse_existing_folder(out: Path, marker: str, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Allow a new or empty folder or, with `overwrite`, one that contains `marker`. Call it before any long work."""
    clear_abandoned(out.resolve().parent)
    if any(Path(source).resolve().is_relative_to(out.resolve()) for source in inputs):
        raise InputError(f"{out} holds an input of this task.", "Choose another folder for the result.")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out / marker).exists():
        raise InputError(f"{out} already exists and is not a result of this kind.", "Choose a new or empty folder.")
    if not overwrite:
        raise InputError(f"{out} already holds a result.", "Choose another folder, or overwrite it.", "--overwrite")


@contextmanager
def result_folder(
    out: Path, marker: str, overwrite: bool = False, inputs: Iterable[Path] = (), also_replaces: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `out` on success, all or none, and `marker` last.

    The files of the old result are removed, with `also_replaces`. Other files there are kept.
    """
    refuse_existing_folder(out, marker, overwrite, inputs)
    out = out.resolve()
    with scratch_beside(out) as scratch:
        yield scratch
        new = sorted({*files_in(scratch), WRITTEN}, key=lambda name: (name == marker, name))
        (scratch / WRITTEN).write_text(json.dumps(new), encoding="utf-8")
        try:
            refuse_existing_folder(out, marker, overwrite)
        except InputError as error:
            raise _kept_beside(out, scratch, f"Another program has written to {out} meanwhile.") from error
        # A link is removed, and never the file behind it.
        paths = [*written_files(out), *(path.parent.resolve() / path.name for path in also_replaces)]
        old = {path.relative_to(out).as_posix() for path in paths if path.is_relative_to(out)}
        taken = {name for name in new if (out / name).exists()}
        if (out / WRITTEN).exists() and (users := taken - old):
            raise _kept_beside(
                out, scratch, f"{out / min(users)} is not part of the old result, and would be replaced."
            )
        try:
            swap(scratch, out, sorted(old | taken, key=lambda name: (name != marker, name)), new)
        except OSError as error:
            cause = f"Cannot replace the result in {out}: {error.strerror}. A program may have one of its files open."
            raise _kept_beside(out, scratch, cause) from error


def written_files(folder: Path) -> list[Path]:
    """The files that a command wrote into `folder`. A version 1 result does not list them."""
    try:
        listed = set(json.loads((folder / WRITTEN).read_bytes()))
    except (OSError, ValueError, TypeError):
        return []
    return [folder / name for name in files_in(folder) if name in listed]


def _kept_beside(out: Path, scratch: Path, cause: str) -> LabError:
    kept = out.with_name(partial_name(out).name.replace(".partial-", ".new-"))
    rename(scratch, kept)
    return LabError(cause, f"The old result is unchanged, and the new one is in {kept}.")


@contextmanager
def result_file(out: Path) -> Iterator[Path]:
    """Yield a scratch path with the same file name. That file replaces `out` on success."""
    clear_abandoned(out.resolve().parent)
    with scratch_beside(out) as scratch:
        yield scratch / out.name
        rename(scratch / out.name, out)


def unfinished(out: Path) -> Path:
    """The folder in which a training run keeps its checkpoints until `out` is complete."""
    return out.with_name(f"{out.name}.unfinished")

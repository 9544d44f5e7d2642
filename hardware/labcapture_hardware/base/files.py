"""Writing a file so that a crash cannot leave it half written."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_RENAME_WAITS_S = (0.05, 0.2, 0.5, 1.0, 3.0)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Write, sync, then rename: `path` is complete or unchanged, even after a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # Windows cannot open a folder, and journals the rename itself
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def partial_name(path: Path) -> Path:
    """A name beside `path` that no other writer uses."""
    return path.with_name(f"{path.name}.partial-{os.urandom(3).hex()}")


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def rename(source: Path, target: Path) -> None:
    """Retry, because Windows refuses to rename a file while a virus scanner or an indexer reads it."""
    for wait_s in _RENAME_WAITS_S:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(wait_s)
    source.replace(target)

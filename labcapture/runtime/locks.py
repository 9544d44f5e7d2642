"""Locks between processes. A lock is released if its process dies."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from labcapture_hardware.base.errors import InputError, LabError


def take_lock(path: Path, busy: LabError) -> AbstractContextManager[object]:
    """Take the lock without waiting, or raise `busy`. Use the result in a `with` block, which releases it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path).acquire(blocking=False)
    except Timeout:
        raise busy from None
    except OSError as error:
        raise InputError(f"Cannot write to {path.parent}: {error.strerror}.", "Choose another folder.") from error

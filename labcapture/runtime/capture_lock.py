"""Keeping heavy work off the processor while a capture needs it to hold its timing."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import platformdirs
from filelock import FileLock, Timeout

from labcapture_hardware.base.progress import Progress

_POLL_S = 0.25


@contextmanager
def capturing() -> Iterator[None]:
    """Tell this user's other processes that a capture is on. The system takes the word back if this one dies.

    A capture is never refused here: if another holds the lock, training is waiting already.
    """
    lock = _lock()
    with suppress(Timeout):
        lock.acquire(timeout=1)  # `capture_is_on` holds it for an instant
    try:
        yield
    finally:
        lock.release()


def capture_is_on() -> bool:
    try:
        with _lock().acquire(blocking=False):
            return False
    except Timeout:
        return True


def wait_for_capture(progress: Progress) -> None:
    """Return once no capture is on. The wait can be cancelled."""
    if not capture_is_on():
        return
    time.sleep(_POLL_S)  # another process may only have been asking the same question
    if not capture_is_on():
        return
    progress.note("A capture is running. Waiting until it ends.")
    while capture_is_on():
        progress.check()
        time.sleep(_POLL_S)
    progress.note("The capture has ended. Going on.")


def _lock() -> FileLock:
    # The runtime folder differs between a desktop and a remote login. A home folder may serve several machines.
    folder = platformdirs.user_state_path("labcapture", ensure_exists=True)
    return FileLock(folder / f"capture-{platform.node()}.lock")

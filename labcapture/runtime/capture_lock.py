"""A lock that pauses heavy computation during a capture, whose timing needs a free processor."""

import platform
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import platformdirs
from filelock import FileLock, Timeout

from labcapture_hardware.base.progress import Progress

_POLL_S = 0.25


@contextmanager
def capturing() -> Iterator[None]:
    """Signal to this user's other processes that a capture is running. The lock is released if this process dies."""
    with ExitStack() as stack:
        with suppress(Timeout):  # another capture has the lock, so other work is already paused
            stack.enter_context(_lock().acquire(timeout=1))  # `capture_is_on` takes it briefly
        yield


def capture_is_on() -> bool:
    try:
        with _lock().acquire(blocking=False):
            return False
    except Timeout:
        return True


def wait_for_capture(progress: Progress) -> None:
    """Wait until no capture is running. The wait can be cancelled."""
    if not capture_is_on():
        return
    time.sleep(_POLL_S)  # another process may only have been testing the lock
    if not capture_is_on():
        return
    progress.note("A capture is running. Waiting until it ends.")
    while capture_is_on():
        progress.check()
        time.sleep(_POLL_S)
    progress.note("The capture has ended. Continuing.")


def _lock() -> FileLock:
    # The runtime folder differs between a desktop and a remote login. Several machines may share a home folder.
    folder = platformdirs.user_state_path("labcapture", ensure_exists=True)
    return FileLock(folder / f"capture-{platform.node()}.lock")

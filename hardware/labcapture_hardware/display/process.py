"""Starting the window's process, and the parent's end of the pipes to it."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import IO

from labcapture_hardware import traffic
from labcapture_hardware.base.errors import DeviceLost, LabError

_CLOSE_TIMEOUT_S = 2.0
SILENCE_TIMEOUT_S = 10.0
START_TIMEOUT_S = 60.0  # a virus scanner can make the first import of Qt very slow
MAX_QUEUED = 2
SCALING_VARIABLES = ("QT_SCALE_FACTOR", "QT_SCREEN_SCALE_FACTORS", "QT_FONT_DPI", "QT_USE_PHYSICAL_DPI")


class WindowProcess:
    """A new Python process. It ends when its standard input closes, so it always ends with its parent.

    Unlike `multiprocessing`, this does not run the parent's main module again. `receive` is called on another thread.
    """

    def __init__(self, receive: Callable[[object], None]) -> None:
        self._receive = receive
        self._changed = threading.Condition()
        self._failure: LabError | None = None
        self._deadline_s = time.monotonic() + START_TIMEOUT_S
        self._outbox: queue.Queue[bytes | None] = queue.Queue(MAX_QUEUED)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - open until `close`
        environment = {name: value for name, value in os.environ.items() if name not in SCALING_VARIABLES}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "labcapture_hardware.display.window"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment | {"QT_ENABLE_HIGHDPI_SCALING": "0"},
        )
        self._threads = [
            threading.Thread(target=self._write, args=[self._process.stdin], name="display writer", daemon=True),
            threading.Thread(target=self._read, args=[self._process.stdout], name="display reader", daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def send(self, message: object) -> None:
        _note(">", message)
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        try:
            self._outbox.put(data, timeout=SILENCE_TIMEOUT_S)
        except queue.Full:
            raise _not_responding() from None

    def check(self) -> None:
        """Raise the error that ended the window, or `DeviceLost` if it has stopped responding."""
        if self._failure:
            raise type(self._failure)(self._failure.cause, self._failure.remedy, self._failure.command)
        if time.monotonic() > self._deadline_s:
            raise _not_responding()

    def wait_until(self, done: Callable[[], object], timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        with self._changed:
            while not done():
                self.check()
                if time.monotonic() > deadline_s:
                    raise _not_responding()
                self._changed.wait(0.1)

    def close(self) -> None:
        with contextlib.suppress(queue.Full, subprocess.TimeoutExpired):
            self._outbox.put_nowait(None)
            self._process.wait(_CLOSE_TIMEOUT_S)
        if self._process.poll() is None:
            self._process.kill()
            self._process.wait()
        with contextlib.suppress(queue.Full):
            self._outbox.put(None, timeout=1.0)
        for thread in self._threads:
            thread.join(_CLOSE_TIMEOUT_S)
        for line in () if self._log.closed else self._log_lines():
            _note("log", line)
        self._log.close()

    def _write(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            while (data := self._outbox.get()) is not None:
                with contextlib.suppress(OSError):  # the reader reports that the window has ended
                    pipe.write(data)
                    pipe.flush()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            while self._failure is None:
                try:
                    message = pickle.load(pipe)
                except (EOFError, pickle.UnpicklingError):
                    message = self._exit_error()
                if message is not None:
                    _note("<", message)
                with self._changed:
                    self._deadline_s = time.monotonic() + SILENCE_TIMEOUT_S
                    if isinstance(message, LabError):
                        self._failure = message
                    else:
                        self._receive(message)
                    self._changed.notify_all()

    def _log_lines(self) -> list[str]:
        self._log.seek(0)
        return [line.strip() for line in self._log.read().decode(errors="replace").splitlines() if line.strip()]

    def _exit_error(self) -> DeviceLost:
        lines = self._log_lines()
        if any("platform plugin" in line for line in lines):  # Qt aborts, and gives the reason only in its log
            remedy = "Run this in a desktop session. On Linux, Qt also needs the package libxcb-cursor0."
            return DeviceLost(f"There is no desktop to open the DMD's window on ({lines[0]}).", remedy)
        return DeviceLost(f"The DMD's window ended unexpectedly{f' ({lines[-1]})' if lines else ''}.")


def _note(direction: str, message: object) -> None:
    traffic.note("display", lambda: f"{direction} {traffic.brief(message)}")


def _not_responding() -> DeviceLost:
    return DeviceLost("The DMD's window has stopped responding.", "Check that the screen is awake and not locked.")

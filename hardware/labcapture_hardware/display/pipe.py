"""The pickled messages between a display and its window's process, and the window's end of the pipes."""

import os
import pickle
import queue
import signal
import sys
import threading
import time
from dataclasses import dataclass

from labcapture_hardware.display.choice import ScreenInfo

HEARTBEAT_S = 0.5
STOPPED_WITH_ESC = "Stopped with Esc on the DMD's screen."


@dataclass(frozen=True)
class Open:
    """The first request to a window. A first request of None asks only for the list of screens."""

    screen: str | None
    mirrors_per_pixel: int
    find_timeout_s: float
    countdown_s: float


@dataclass(frozen=True)
class Opened:
    screen: ScreenInfo
    vsync: bool


@dataclass(frozen=True)
class Swapped:
    playlist: int
    perf_counter_s: float


class Escaped:
    """Esc was pressed, and the window stays open."""


class ParentPipe:
    def __init__(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, at a safe point
        # Graphics drivers print, so the messages get the real standard output and all else goes to the log.
        self._pipe = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._sent_s = 0.0
        self.requests: queue.Queue[object] = queue.Queue(1)
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: object) -> None:
        pickle.dump(message, self._pipe)
        self._pipe.flush()
        self._sent_s = time.monotonic()

    def send_heartbeat(self) -> None:
        """Send None if nothing else was sent recently, so that the parent can detect a frozen window."""
        if time.monotonic() > self._sent_s + HEARTBEAT_S:
            self.send(None)

    def take(self) -> object | None:
        """The waiting request, if there is one."""
        try:
            return self.requests.get_nowait()
        except queue.Empty:
            return None

    def _listen(self) -> None:
        try:
            while True:
                request = pickle.load(sys.stdin.buffer)
                self.take()  # a new playlist replaces one that has not begun, so this thread never blocks here
                self.requests.put_nowait(request)
        finally:
            os._exit(0)  # the parent closed the pipe or ended; the main thread may be stuck in a swap

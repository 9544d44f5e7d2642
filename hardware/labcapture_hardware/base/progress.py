"""How a long function reports to its caller, and how the caller pauses or cancels it."""

import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

from labcapture_hardware.base.errors import Cancelled

T = TypeVar("T")


class Progress:
    """Receives the progress of a long function, and shows nothing. To show it, override `changed`, `note` and `show`.

    The worker calls `start`, `advance` and `check`. Any thread may call `cancel`, `pause` and `resume`.
    """

    def __init__(self) -> None:
        self.stage = ""
        self.done = 0
        self.total: int | None = None
        self._cancelled = threading.Event()
        self._running = threading.Event()
        self._running.set()

    def start(self, stage: str, total: int | None = None, done: int = 0) -> None:
        """Begin a stage of `total` steps, or of unknown length."""
        self.stage, self.total, self.done = stage, total, done
        self.changed()
        self.check()

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        self.changed()
        self.check()

    def track(self, items: Iterable[T], stage: str, total: int | None = None) -> Iterator[T]:
        """Yield the items as the steps of one stage."""
        self.start(stage, total)
        for item in items:
            yield item
            self.advance()

    def check(self) -> None:
        """Raise `Cancelled` if the caller asked to stop."""
        if self.cancelled:
            raise Cancelled

    def wait_while_paused(self) -> None:
        """Called by work that can pause, at a point where pausing is safe."""
        while not self._running.wait(0.1):
            self.check()

    def cancel(self) -> None:
        self._cancelled.set()

    def pause(self) -> None:
        self._running.clear()

    def resume(self) -> None:
        self._running.set()

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    @property
    def paused(self) -> bool:
        return not self._running.is_set()

    def changed(self) -> None:
        """Called when the stage or its count has changed."""

    def note(self, text: str) -> None:
        """Called with a message for the operator."""

    def show(self, view: object) -> None:
        """Called with live data for a window: a small frozen dataclass that the reporting function documents."""

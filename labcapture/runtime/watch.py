"""Deciding when work is worth an alert. The terminal and the window share these rules."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.progress import Progress

LONG_S = 120.0  # after this time, nobody is assumed to be watching
STALL_S = 120.0


class Alert(NamedTuple):
    title: str
    text: str


@runtime_checkable
class _Tally(Protocol):
    """What a capture shows while it takes frames."""

    proved: int
    missing: int


class Watch:
    """Follows one piece of work. Call `look` about once a second.

    Work that is `unattended` from its start, as a capture is, always gives alerts. Other work does once it is long.
    """

    def __init__(self, name: str, progress: Progress, unattended: bool, tell: Callable[[Alert], None]) -> None:
        self._name, self._progress, self._unattended, self._tell = name, progress, unattended, tell
        self._attended_s = self._moved_s = time.monotonic()
        self._answered = self._stalled = self._asking = False
        self._question = self._last_note = ""
        self._capturing: str | None = None  # the stage in which frames are being taken
        self._most_done = self._tallied = 0

    def show(self, view: object) -> None:
        if isinstance(view, _Tally):
            if self._capturing != self._progress.stage or view.proved < self._tallied:  # another run
                self._most_done, self._moved_s = self._progress.done, time.monotonic()
            self._capturing, self._tallied, self._unattended = self._progress.stage, view.proved, True

    def note(self, text: str) -> None:
        self._last_note = text

    def ask(self, question: str) -> None:
        self._asking, self._question = True, question
        self._remind()

    def answered(self) -> None:
        self._asking, self._answered, self._question = False, True, ""
        self._attended_s = self._moved_s = time.monotonic()

    def look(self) -> None:
        """A run that meets a fault tries again for many minutes, in which someone could still mend it."""
        self._remind()
        progress, now_s = self._progress, time.monotonic()
        if progress.stage != self._capturing:
            self._capturing, self._stalled = None, False
        if progress.done > self._most_done and self._stalled:
            self._stalled = False
            self._tell(Alert(f"{self._name} continues", self._count()))
        if self._capturing is None or progress.done > self._most_done or progress.paused or self._asking:
            self._most_done, self._moved_s, self._last_note = progress.done, now_s, ""
        elif now_s - self._moved_s > STALL_S and not self._stalled:
            self._stalled = True
            text = f"No progress for {STALL_S / 60:g} min. {self._count()} {self._last_note}"
            self._tell(Alert(f"{self._name} needs a hand", text.strip()))

    def end(self, result: object = None, error: LabError | None = None) -> None:
        """A result may have `complete`, and `counts` as its summary."""
        if not self._unattended and not self._is_long():
            return
        if error:
            self._tell(Alert(f"{self._name} has stopped", f"{error.cause} {error.remedy}".strip()))
            return
        complete = getattr(result, "complete", None)
        ending = "has ended" if complete is None else "is complete" if complete else "is incomplete"
        failed = [f"{finding.heading}." for finding in getattr(result, "findings", ()) if not finding.passed]
        self._tell(Alert(f"{self._name} {ending}", " ".join([str(getattr(result, "counts", "")), *failed]).strip()))

    def _remind(self) -> None:
        """An operator who has just answered is at the bench, and needs no message for each request."""
        if (question := self._question) and (self._is_long() or (self._unattended and not self._answered)):
            self._question = ""
            self._tell(Alert(f"{self._name} needs a hand", question))

    def _is_long(self) -> bool:
        return time.monotonic() - self._attended_s >= LONG_S

    def _count(self) -> str:
        return f"{self._progress.done:,} of {self._progress.total or 0:,} images."

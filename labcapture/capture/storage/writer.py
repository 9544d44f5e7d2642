"""Writing a run: events as they happen, and blocks in the background while the next is captured."""

import shutil
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from labcapture.capture.run import BASELINE, LOG, Run
from labcapture.capture.storage.blocks import write_block
from labcapture.capture.storage.index import Capture, Event, Row
from labcapture.capture.storage.rejected import Rejected, next_path, write_rejected
from labcapture_hardware.base.arrays import Words
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.progress import Progress

RESERVE_BYTES = 200_000_000  # left free, so that the index and the log can always record why a run stopped
_FRAMES_PER_REASON = 3
_FREE_SPACE = "Free some space, then start the same capture again to continue."


def event_text(error: BaseException) -> str:
    """The window shows events too, so they name no terminal command."""
    return f"{error.cause} {error.remedy}".strip() if isinstance(error, LabError) else repr(error)


class RunWriter:
    """On exit from its `with` block, it waits until everything is on the disk."""

    def __init__(self, run: Run, clock: Clock, progress: Progress) -> None:
        self._run, self._clock, self._progress = run, clock, progress
        latest = "SELECT max(time_s) FROM (SELECT time_s FROM events UNION ALL SELECT time_s FROM checks)"
        self._origin_s = clock.now_s() - float(run.index.value(latest) or 0)
        self._last_block: int = run.index.value("SELECT max(number) FROM blocks") or 0
        self._rows: list[Row] = []
        self._reasons: Counter[str] = Counter()
        self._thread = ThreadPoolExecutor(1, "run-writer")
        self._writing: Future[None] | None = None
        self._writing_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, stop: BaseException | None, traceback: object) -> None:
        try:
            with self._thread:
                try:
                    self.wait()
                finally:
                    self._run.index.add(self._rows)
        except LabError as error:
            if stop is None:
                raise
            self.log("storage", event_text(error))  # not raised, which would hide the reason for the stop

    def time_s(self, host_time_s: float | None = None) -> float:
        """Time since the run began, without the breaks between capture sessions."""
        return (self._clock.now_s() if host_time_s is None else host_time_s) - self._origin_s

    def log(self, kind: str, text: str, notify: bool = True) -> None:
        event = Event.now(self.time_s(), kind, text)
        self.add(event)
        if notify:
            self._progress.note(text)
        with suppress(OSError), (self._run.path / LOG).open("a", encoding="utf-8") as log:  # the disk may be full
            log.write(f"{event.when}  {kind:9} {text}\n")

    def add(self, row: Row) -> None:
        """The row is written to the index with the next block."""
        self._rows.append(row)

    def reject(self, rejected: Rejected, pixels: Words, is_missing: bool) -> None:
        """Keep a rejected frame, if the run has room: the last of a missing image, or the first with each reason."""
        self._reasons[rejected.reason] += 1
        wanted = is_missing or self._reasons[rejected.reason] <= _FRAMES_PER_REASON
        if wanted and (path := next_path(self._run.path, is_missing)):
            write_rejected(path, rejected, pixels)

    def check_free_space(self, block_bytes: int) -> None:
        """Raise `LabError` unless there is space for another block, as well as for the one being written."""
        free = shutil.disk_usage(self._run.path).free
        unwritten_bytes = self._writing_bytes if self._writing and not self._writing.done() else 0
        if free < block_bytes + unwritten_bytes + RESERVE_BYTES:
            raise LabError(f"The disk is full: only {free / 1e6:,.0f} MB are left.", _FREE_SPACE)

    def commit(self, frames: list[tuple[Capture, Words]]) -> None:
        """Store one block. Only one waits to be written, which limits the memory use."""
        self.wait()
        rows, self._rows = self._rows, []
        self._last_block += bool(frames)
        self._writing_bytes = sum(pixels.nbytes for _, pixels in frames)
        self._writing = self._thread.submit(self._write, self._last_block, frames, rows)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, number: int, frames: list[tuple[Capture, Words]], rows: list[Row]) -> None:
        captures = [capture._replace(block=number, page=page) for page, (capture, _) in enumerate(frames)]
        try:
            if frames:
                self._run.keep_spare(BASELINE)
                rows += [write_block(self._run.path, number, [pixels for _, pixels in frames], captures), *captures]
        except OSError as error:
            raise LabError(f"Cannot write to {self._run.path}: {error.strerror or error}.", _FREE_SPACE) from error
        finally:
            self._run.index.add(rows)

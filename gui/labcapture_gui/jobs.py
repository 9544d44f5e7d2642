"""Running blocking calls off the event loop, and bringing what they report back to it."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from PyQt6.QtCore import QObject, Qt, pyqtSignal

from labcapture_hardware.base.errors import Cancelled, LabError, as_lab_error
from labcapture_hardware.base.progress import Progress


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Task:
    """`work` runs on a lane's thread, and the rest on the event loop.

    A task with no title is not shown. Of views of one type only the newest is delivered, unless it is in `every`.
    """

    title: str
    work: Callable[[Progress], Any]
    on_done: Callable[[Any], object] = _ignore
    on_view: Callable[[Any], object] = _ignore
    on_note: Callable[[str], object] = _ignore
    on_end: Callable[[LabError | None], object] = _ignore
    every: tuple[type, ...] = ()
    gives_way: bool = False  # it is cancelled when another is submitted


class Job(Progress):
    """A task under way."""

    def __init__(self, task: Task, wake: Callable[[], None]) -> None:
        super().__init__()
        self.task = task
        self._wake = wake
        self._lock = threading.Lock()
        self._mail: dict[object, tuple[Callable[[Any], object], object]] = {}
        self._numbers = itertools.count()
        self._began = (time.monotonic(), 0)

    def start(self, stage: str, total: int | None = None, done: int = 0) -> None:
        self._began = (time.monotonic(), done)
        super().start(stage, total, done)

    def note(self, text: str) -> None:
        self.post(self.task.on_note, text)

    def show(self, view: object) -> None:
        self.post(self.task.on_view, view, None if isinstance(view, self.task.every) else type(view))

    def time_left_s(self) -> float | None:
        began_s, done_then = self._began
        elapsed_s = time.monotonic() - began_s
        if not self.total or self.done <= done_then or elapsed_s < 1 or self.paused:
            return None
        return elapsed_s * max(self.total - self.done, 0) / (self.done - done_then)

    def resume(self) -> None:
        self._began = (time.monotonic(), self.done)
        super().resume()

    def post(self, receiver: Callable[[Any], object], content: object, replaces: object = None) -> None:
        with self._lock:
            awake = bool(self._mail)
            self._mail.pop(replaces, None)
            self._mail[replaces or next(self._numbers)] = (receiver, content)
        if not awake:
            self._wake()

    def deliver(self) -> None:
        with self._lock:
            mail, self._mail = self._mail, {}
        for receiver, content in mail.values():
            receiver(content)


class Lane(QObject):
    """One thread that runs tasks in turn."""

    changed = pyqtSignal()
    failed = pyqtSignal(LabError)
    _woken = pyqtSignal()

    def __init__(self, name: str, parent: QObject) -> None:
        super().__init__(parent)
        self.job: Job | None = None
        self._last = False
        self._waiting: deque[Task] = deque()
        self._thread = ThreadPoolExecutor(1, name)
        self._woken.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def title(self) -> str:
        """Of the first task that is shown, running or waiting; empty if there is none."""
        tasks = [*([self.job.task] if self.job else []), *self._waiting]
        return next((task.title for task in tasks if task.title), "")

    def submit(self, task: Task) -> None:
        if self._last:
            return
        self._waiting.append(task)
        if self.job and self.job.task.gives_way:
            self.job.cancel()
        self._begin_next()
        self.changed.emit()

    def stop(self) -> None:
        """Cancel the running task, and drop those that wait."""
        if self._last:
            return
        dropped, self._waiting = self._waiting, deque()
        if self.job:
            self.job.cancel()
        for task in dropped:
            task.on_end(Cancelled())
        self.changed.emit()

    def finish(self, last: Task) -> None:
        """Stop, run `last`, and take no more."""
        self.stop()
        self.submit(last)
        self._last = True

    @property
    def finished(self) -> bool:
        return self._last and self.job is None

    def close(self) -> None:
        self._thread.shutdown()

    def _begin_next(self) -> None:
        if self.job is None and self._waiting:
            self.job = Job(self._waiting.popleft(), self._woken.emit)
            self._thread.submit(self._run, self.job)

    def _run(self, job: Job) -> None:
        outcome: tuple[object, LabError | None]
        try:
            outcome = (job.task.work(job), None)
        except Exception as error:
            outcome = (None, as_lab_error(error))
        job.post(self._finish, outcome)

    def _deliver(self) -> None:
        if self.job:
            self.job.deliver()

    def _finish(self, outcome: tuple[object, LabError | None]) -> None:
        assert self.job
        (result, error), task, self.job = outcome, self.job.task, None
        if error and not isinstance(error, Cancelled):
            self.failed.emit(error)
        try:
            task.on_end(error)
            if not error:
                task.on_done(result)
        finally:
            self._begin_next()
            self.changed.emit()

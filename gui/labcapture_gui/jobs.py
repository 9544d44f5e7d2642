"""Running blocking calls on a thread, and passing their progress and results back to the event loop."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, unique
from functools import partial
from typing import Any, TypeVar

from PyQt6.QtCore import QObject, Qt, pyqtSignal

from labcapture_hardware.base.errors import Cancelled, LabError, as_lab_error
from labcapture_hardware.base.progress import Progress

R = TypeVar("R")


@unique
class Activity(Enum):
    """What a task does. The value is its label in the window."""

    FIND_DEVICES = "Finding devices"
    CONNECT = "Connecting"
    DISCONNECT = "Disconnecting"
    STANDBY = "Parking the mirrors"
    DOCTOR = "Checking the devices"
    CALIBRATE = "Calibrating"
    REPORT = "Writing the report"
    BUILD = "Building the data set"
    PREFLIGHT = "Preflight"
    CAPTURE = "Capturing"
    PLAN = "Checking the campaign"
    CAMPAIGN = "Running the campaign"
    STUDY = "Capturing for the study"
    PROCESS = "Processing"
    SIMULATE = "Simulating"
    COMPARE = "Comparing"
    FIT = "Fitting a twin"
    PREVIEW = "Computing the design"
    DEMONSTRATE = "Demonstrating"
    AUDIT = "Auditing"
    TRAIN = "Training"
    OVERLAY = "Overlaying"
    EXPORT = "Exporting"


def _ignore(*_: object) -> None:
    pass


class Task:
    """`work` runs on a queue's thread, and the handlers on the event loop. A task with no activity is not shown.

    Only the constructor is generic. With a generic class, mypy accepts a wrong `on_done` in `submit(Task(...))`.
    """

    def __init__(
        self,
        work: Callable[[Progress], R],
        activity: Activity | None = None,
        on_done: Callable[[R], object] = _ignore,
        on_view: Callable[[object], object] = _ignore,
        on_note: Callable[[str], object] | None = None,  # by default, the queue's signal
        on_end: Callable[[LabError | None], object] = _ignore,
        keep_all: tuple[type, ...] = (),  # of any other type of view, only the newest is delivered
        interruptible: bool = False,  # it is cancelled when another task is submitted
    ) -> None:
        self.work: Callable[[Progress], object] = work
        self.on_done: Callable[[Any], object] = on_done
        self.on_view, self.on_note, self.on_end = on_view, on_note, on_end
        self.activity, self.keep_all, self.interruptible = activity, keep_all, interruptible


class Job(Progress):
    """A running task."""

    def __init__(self, task: Task, queue: "JobQueue") -> None:
        super().__init__()
        self.task, self._queue = task, queue
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self._pending: dict[object, Callable[[], object]] = {}
        self._began = (time.monotonic(), 0)

    def start(self, stage: str, total: int | None = None, done: int = 0) -> None:
        self._began = (time.monotonic(), done)
        super().start(stage, total, done)

    def note(self, text: str) -> None:
        self.post(partial(self.task.on_note or self._queue.note_posted.emit, text))
        self.post(partial(self._queue.noted.emit, text))

    def show(self, view: object) -> None:
        def deliver() -> None:
            self._queue.view_posted.emit(view)
            self.task.on_view(view)

        self.post(deliver, None if isinstance(view, self.task.keep_all) else type(view))

    def time_left_s(self) -> float | None:
        began_s, done_then = self._began
        elapsed_s = time.monotonic() - began_s
        if not self.total or self.done <= done_then or elapsed_s < 1 or self.paused:
            return None
        return elapsed_s * max(self.total - self.done, 0) / (self.done - done_then)

    def resume(self) -> None:
        self._began = (time.monotonic(), self.done)
        super().resume()

    def post(self, handler: Callable[[], object], replaces: type | None = None) -> None:
        with self._lock:
            scheduled = bool(self._pending)
            self._pending.pop(replaces, None)
            self._pending[replaces or next(self._numbers)] = handler
        if not scheduled:
            self._queue.delivery_due.emit()

    def deliver(self) -> None:
        with self._lock:
            pending, self._pending = self._pending, {}
        for handler in pending.values():
            handler()


class JobQueue(QObject):
    """One thread that runs tasks one after another."""

    changed = pyqtSignal()
    failed = pyqtSignal(LabError)
    note_posted = pyqtSignal(str)
    view_posted = pyqtSignal(object)
    delivery_due = pyqtSignal()
    began = pyqtSignal(Job)
    noted = pyqtSignal(str)  # every note, also one that its task takes
    ended = pyqtSignal(object, object)  # the result and the error

    def __init__(self, name: str, parent: QObject) -> None:
        super().__init__(parent)
        self.job: Job | None = None
        self._closing = False
        self._waiting: deque[Task] = deque()
        self._thread = ThreadPoolExecutor(1, name)
        self.delivery_due.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def activity(self) -> Activity | None:
        """That of the first running or waiting task that has one."""
        tasks = [*([self.job.task] if self.job else []), *self._waiting]
        return next((task.activity for task in tasks if task.activity), None)

    @property
    def finished(self) -> bool:
        return self._closing and self.job is None

    def submit(self, task: Task) -> None:
        if self._closing:
            return
        self._waiting.append(task)
        if self.job and self.job.task.interruptible:
            self.job.cancel()
        self._begin_next()

    def stop(self) -> None:
        """Cancel the running task, and drop the waiting ones."""
        if self._closing:
            return
        dropped, self._waiting = self._waiting, deque()
        if self.job:
            self.job.cancel()
        for task in dropped:
            task.on_end(Cancelled())
        self.changed.emit()

    def toggle_pause(self) -> None:
        if job := self.job:
            job.resume() if job.paused else job.pause()
            self.changed.emit()

    def finish(self, clean_up: Callable[[], None] = _ignore, activity: Activity | None = None) -> None:
        """Stop, run `clean_up`, and accept no more tasks."""
        self.stop()
        self.submit(Task(lambda _: clean_up(), activity))
        self._closing = True

    def close(self) -> None:
        self._thread.shutdown()

    def _begin_next(self) -> None:
        if self.job is None and self._waiting:
            self.job = Job(self._waiting.popleft(), self)
            self.began.emit(self.job)
            self._thread.submit(self._run, self.job)
        self.changed.emit()

    def _run(self, job: Job) -> None:
        try:
            job.post(partial(self._end, job.task, job.task.work(job), None))
        except Exception as error:
            job.post(partial(self._end, job.task, None, as_lab_error(error)))

    def _deliver(self) -> None:
        if self.job:
            self.job.deliver()

    def _end(self, task: Task, result: object, error: LabError | None) -> None:
        self.job = None
        if error and not isinstance(error, Cancelled):
            self.failed.emit(error)
        try:
            self.ended.emit(result, error)
            task.on_end(error)
            if not error:
                task.on_done(result)
        finally:
            self._begin_next()

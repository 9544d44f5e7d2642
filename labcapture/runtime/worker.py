"""Calling functions in a process of their own.

A window that does its work this way never waits for an import or for Python's lock, and outlives a crash in a driver.
"""

import multiprocessing
import pkgutil
import queue
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.process import BaseProcess
from typing import Any, Self

import psutil

from labcapture_hardware.base.errors import Cancelled, LabError, as_lab_error
from labcapture_hardware.base.progress import Progress

_POLL_S = 0.02
_COUNT_EVERY_S = 0.05


class WorkerDied(LabError):
    """The process ended without an answer. The next call starts another."""


class Worker:
    """A process that starts at the first call and lasts until `close`. It takes one call at a time.

    Functions are named as `module:function`, so that the caller need not import them. With `host`, a class named in
    the same way, the process holds one instance in a `with` block, and a bare name is one of its methods.
    """

    def __init__(self, name: str, host: str | None = None, low_priority: bool = False) -> None:
        self._name, self._host, self._low_priority = name, host, low_priority
        self._process: BaseProcess | None = None
        self._pipe: Any = None
        self._sending = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call(self, function: str, progress: Progress, /, **arguments: object) -> Any:
        """Call the function with these arguments and a `progress`, and wait for its result or its `LabError`.

        Its stages, notes and views reach `progress`, which can pause and cancel it. So does the caller's death.
        """
        return self._ask(function, arguments, False, progress)

    def describe(self, function: str, progress: Progress, /, **arguments: object) -> str:
        """Like `call`, but only the result's text comes back: for one that is large, or needs a slow import."""
        return str(self._ask(function, arguments, True, progress))

    def tell(self, method: str, /, **arguments: object) -> None:
        """Have the host run a quick method on its second thread, even during a call. Any thread may tell."""
        self._send("tell", method, arguments)

    def close(self) -> None:
        """Wait until the host has left its `with` block. No call may be in progress."""
        with self._sending:
            process, pipe, self._process, self._pipe = self._process, self._pipe, None, None
        if process:
            pipe.close()
            process.join()

    def _start(self) -> None:
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            arguments = (theirs, self._host, self._low_priority)
            self._process = context.Process(target=_serve, args=arguments, name=f"labcapture {self._name}")
            self._process.start()
            theirs.close()

    def _ask(self, function: str, arguments: dict[str, object], as_text: bool, progress: Progress) -> Any:
        self._start()
        self._send("call", function, arguments, as_text)
        try:
            return self._relay(progress)
        except (EOFError, ConnectionError):
            process = self._process
            self.close()
            cause = f"The {self._name} process ended unexpectedly, with status {process and process.exitcode}."
            raise WorkerDied(cause, "What it had stored is kept. Check the free memory, and start it again.") from None

    def _relay(self, progress: Progress) -> Any:
        told = "resume"
        while True:
            wish = "cancel" if progress.cancelled else "pause" if progress.paused else "resume"
            if wish != told:
                told = wish
                self._send("wish", wish)
            if not self._pipe.poll(_POLL_S):
                continue
            match self._pipe.recv():
                case "start", stage, total, done:
                    with suppress(Cancelled):  # the work must first reach a safe point
                        progress.start(stage, total, done)
                case "count", done, total:
                    progress.done, progress.total = done, total
                    progress.changed()
                case "note", text:
                    progress.note(text)
                case "show", view:
                    progress.show(view)
                case "error", kind, *texts:
                    raise kind(*texts)
                case "result", result:
                    return result

    def _send(self, *message: object) -> None:
        with self._sending, suppress(ConnectionError):  # if it has ended, the reader notices
            if self._pipe:
                self._pipe.send(message)


class _Reporter(Progress):
    def __init__(self, send: Callable[..., None]) -> None:
        super().__init__()
        self._send = send
        self._counted_s = 0.0

    def start(self, stage: str, total: int | None = None, done: int = 0) -> None:
        self._send("start", stage, total, done)
        super().start(stage, total, done)

    def changed(self) -> None:
        if self.done == self.total or time.monotonic() > self._counted_s + _COUNT_EVERY_S:
            self._counted_s = time.monotonic()
            self._send("count", self.done, self.total)

    def note(self, text: str) -> None:
        self._send("note", text)

    def show(self, view: object) -> None:
        self._send("show", view)


class _Server:
    """The main thread makes every call. A second one listens, so that a call can be steered."""

    def __init__(self, pipe: Any, host: object) -> None:
        self._pipe, self._host = pipe, host
        self._sending = threading.Lock()
        self._reporter = Progress()
        self._calls: queue.SimpleQueue[tuple[Progress, str, dict[str, object], bool] | None] = queue.SimpleQueue()

    def run(self) -> None:
        signal.signal(signal.SIGINT, lambda *_: self._reporter.cancel())
        signal.signal(signal.SIGTERM, lambda *_: self._end())
        threading.Thread(target=self._listen, daemon=True).start()
        while call := self._calls.get():
            try:
                self._send("result", self._call(*call))
            except Exception as error:
                told = as_lab_error(error)
                self._send("error", _base_kind(told), told.cause, told.remedy, told.command)

    def _call(self, progress: Progress, name: str, arguments: dict[str, object], as_text: bool) -> object:
        function = pkgutil.resolve_name(name) if ":" in name else getattr(self._host, name)
        result = function(**arguments, progress=progress)
        return str(result) if as_text else result

    def _listen(self) -> None:
        try:
            with suppress(EOFError, ConnectionError):
                while True:
                    self._obey(self._pipe.recv())
        finally:
            self._end()

    def _end(self) -> None:
        self._reporter.cancel()
        self._calls.put(None)

    def _obey(self, message: tuple[Any, ...]) -> None:
        match message:
            case "call", name, arguments, as_text:
                self._reporter = _Reporter(self._send)
                self._calls.put((self._reporter, name, arguments, as_text))
            case "wish", wish:
                getattr(self._reporter, wish)()
            case "tell", method, arguments:
                getattr(self._host, method)(**arguments)

    def _send(self, *message: object) -> None:
        with self._sending, suppress(OSError):  # if nobody listens, `_listen` has noticed
            self._pipe.send(message)


def _base_kind(error: LabError) -> type[LabError]:
    """Other subclasses take other arguments, or would make the caller import their modules."""
    return next(kind for kind in type(error).__mro__ if kind.__module__ == LabError.__module__)


def _serve(pipe: Any, host: str | None, low_priority: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if low_priority:
        this = psutil.Process()
        this.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or max(10, this.nice()))
    with ExitStack() as stack:
        _Server(pipe, host and stack.enter_context(pkgutil.resolve_name(host)())).run()

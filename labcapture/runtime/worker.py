"""Calling functions in a separate process.

The caller never waits for an import or for Python's global lock, and survives a crash in a driver.
"""

import multiprocessing
import pickle
import queue
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import psutil

from labcapture_hardware.base.errors import Cancelled, LabError, as_lab_error
from labcapture_hardware.base.progress import Progress

Host = TypeVar("Host")
P = ParamSpec("P")
R = TypeVar("R")
_POLL_S, _COUNT_EVERY_S = 0.02, 0.05


class WorkerDied(LabError):
    """The process ended without a result. The next call starts a new one."""


class Worker(Generic[Host]):
    """A process that starts at the first call and lasts until `close`. It runs one call at a time.

    Functions, arguments and results are pickled, so a function must be defined at the top of a module or class.
    With `host`, the process keeps one instance of that class, and closes it at the end.
    """

    def __init__(
        self,
        name: str,
        host: Callable[[], Host] | None = None,
        on_error: Callable[[LabError], object] = traceback.print_exception,
        low_priority: bool = False,
    ) -> None:
        self._name, self._host, self._on_error, self._low_priority = name, host, on_error, low_priority
        self._process: BaseProcess | None = None
        self._pipe: Any = None
        self._sending = threading.Lock()

    def bind(
        self, function: Callable[Concatenate[Progress, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[Progress], R]:
        """Return a call that runs the function in the process, and waits for its result or its `LabError`.

        It reports to the call's `Progress`, which can pause or cancel it. It is cancelled if the caller dies.
        """
        return partial(self._request, pickle.dumps((function, args, kwargs)), False)

    def bind_method(
        self, method: Callable[Concatenate[Host, Progress, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[Progress], R]:
        """Like `bind`, for a method of the host."""
        return partial(self._request, pickle.dumps((method, args, kwargs)), True)

    def notify(self, method: Callable[Concatenate[Host, P], None], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Run a quick method of the host on its second thread, even during a call. Any thread may notify.

        It does not wait. An exception goes to `on_error`, on a background thread, and does not affect a call.
        """
        self._send("notify", pickle.dumps((method, args, kwargs)))

    def close(self) -> None:
        """Wait until the host is closed and the process has ended. No call may be in progress."""
        with self._sending:
            process, pipe, self._process, self._pipe = self._process, self._pipe, None, None
        if process:
            pipe.close()
            process.join()
            self._error_reader.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        (self._pipe, child_pipe), (errors, child_errors) = context.Pipe(), context.Pipe(duplex=False)
        arguments = (child_pipe, child_errors, self._host, self._low_priority)
        self._process = context.Process(target=_serve, args=arguments, name=f"labcapture {self._name}")
        self._process.start()
        child_pipe.close()
        child_errors.close()
        self._error_reader = threading.Thread(target=self._read_errors, args=(errors,), daemon=True)
        self._error_reader.start()

    def _read_errors(self, errors: Any) -> None:
        with errors, suppress(EOFError, ConnectionError):
            while True:
                self._on_error(errors.recv())

    def _request(self, call: bytes, on_host: bool, progress: Progress) -> Any:
        if self._process is None:
            self._start()
        self._send("call", call, on_host)
        try:
            return self._relay(progress)
        except (EOFError, OSError):  # OSError if it ended in the middle of a message
            process = self._process
            self.close()
            cause = f"The {self._name} process ended unexpectedly, with status {process and process.exitcode}."
            raise WorkerDied(cause, "What it had stored is kept. Check the free memory, and start it again.") from None

    def _relay(self, progress: Progress) -> Any:
        sent = (False, False)
        while True:
            if (wanted := (progress.cancelled, progress.paused)) != sent:
                sent = wanted
                self._send("control", *wanted)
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
                case "error", error:
                    raise error
                case "result", result:
                    return result

    def _send(self, *message: object) -> None:
        with self._sending, suppress(ConnectionError):  # if the process has ended, `_relay` notices
            if self._pipe:
                self._pipe.send(message)


class _RemoteProgress(Progress):
    def __init__(self, send: Callable[..., None]) -> None:
        super().__init__()
        self._send, self._counted_s = send, 0.0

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
    """The main thread runs every call. A second thread listens, so that a call can be paused or cancelled."""

    def __init__(self, pipe: Any, errors: Any, host: object) -> None:
        self._pipe, self._errors, self._host = pipe, errors, host
        self._sending, self._progress = threading.Lock(), Progress()
        self._calls: queue.SimpleQueue[tuple[bytes, tuple[object, ...]] | None] = queue.SimpleQueue()

    def run(self) -> None:
        signal.signal(signal.SIGINT, lambda *_: self._progress.cancel())
        signal.signal(signal.SIGTERM, lambda *_: self._end())
        threading.Thread(target=self._listen, daemon=True).start()
        while call := self._calls.get():
            try:
                self._send("result", _run_pickled(*call))
            except Exception as error:
                self._send("error", _as_base_error(error))

    def _listen(self) -> None:
        try:
            with suppress(EOFError, ConnectionError):
                while True:
                    self._handle(self._pipe.recv())
        finally:
            self._end()

    def _end(self) -> None:
        self._progress.cancel()
        self._calls.put(None)

    def _handle(self, message: tuple[Any, ...]) -> None:
        match message:
            case "call", call, on_host:
                self._progress = _RemoteProgress(self._send)
                self._calls.put((call, (self._host, self._progress) if on_host else (self._progress,)))
            case "control", True, _:
                self._progress.cancel()
            case "control", False, paused:
                self._progress.pause() if paused else self._progress.resume()
            case "notify", call:
                try:
                    _run_pickled(call, (self._host,))
                except BaseException as error:  # if this thread ended, the running call would be cancelled
                    with suppress(OSError):
                        self._errors.send(LabError(*_as_base_error(error).args))  # never a `Cancelled`

    def _send(self, *message: object) -> None:
        with self._sending, suppress(OSError):  # if the caller has gone, `_listen` notices
            self._pipe.send(message)


def _run_pickled(call: bytes, first_args: tuple[object, ...]) -> object:
    function, args, kwargs = pickle.loads(call)
    return function(*first_args, *args, **kwargs)


def _as_base_error(exception: BaseException) -> LabError:
    """Subclasses from other modules take other arguments, or would make the caller import those modules."""
    error = as_lab_error(exception)
    base: type[LabError] = next(kind for kind in type(error).__mro__ if kind.__module__ == LabError.__module__)
    return base(error.cause, error.remedy, error.command)


def _serve(pipe: Any, errors: Any, host: Callable[[], Any] | None, low_priority: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if low_priority:
        this = psutil.Process()
        this.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or max(10, this.nice()))
    with closing(host()) if host else nullcontext() as instance:
        _Server(pipe, errors, instance).run()

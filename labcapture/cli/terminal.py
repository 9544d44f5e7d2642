"""Progress and the operator, in a terminal."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from labcapture.runtime.alerts import send_alert
from labcapture.runtime.watch import Watch
from labcapture_hardware.base.errors import Cancelled, LabError
from labcapture_hardware.base.operator import Adjust, Request, Undo
from labcapture_hardware.base.progress import Progress

_STOP_SIGNALS = ("SIGHUP", "SIGBREAK")
_LOOK_EVERY_S = 1.0


class Terminal(Progress):
    """A progress bar with the time left, on standard error. Also the `Operator`: a prompt pauses the bar."""

    def __init__(self, name: str = "") -> None:
        super().__init__()
        self.result: object = None  # the work's result, if the alert at its end is to say whether it is complete
        self.watch = Watch(name or _command(), self, bool(name), lambda alert: send_alert(*alert))
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=300,
            disable=not self._console.is_terminal,
        )
        self._task = self.bar.add_task("", total=None)
        self._logged_tenths = 0

    def start(self, stage: str, total: int | None = None, done: int = 0) -> None:
        self.bar.remove_task(self._task)
        self._task = self.bar.add_task(stage, total=total, completed=done)
        self._logged_tenths = 0
        if self.bar.disable and stage != self.stage:
            self.note(f"{stage}...")
        super().start(stage, total, done)

    def changed(self) -> None:
        self.bar.update(self._task, completed=self.done, total=self.total)
        task = self.bar.tasks[-1]
        # A log file gets a line for each tenth of a long stage.
        tenths = int(task.percentage // 10)
        if self.bar.disable and tenths > self._logged_tenths and (task.elapsed or 0) > 5 and task.time_remaining:
            self._logged_tenths = tenths
            minutes, seconds = divmod(int(task.time_remaining), 60)
            self.note(f"{self.stage}: {self.done} of {self.total}, {minutes} min {seconds} s left")

    def note(self, text: str) -> None:
        self.watch.note(text)
        self._console.print(text)

    def show(self, view: object) -> None:
        self.watch.show(view)

    def ask(self, request: Request) -> None:
        self.bar.stop()
        try:
            keys = "type u to undo the previous request, or q to stop" if request.can_undo else "or type q to stop"
            self.note(" ".join(filter(None, (f"\n{request}", request.reason, f"Press Enter when done, {keys}."))))
            self.watch.ask(str(request))
            answer = self._show_scores(request) if isinstance(request, Adjust) else self._read_line()
        finally:
            self.watch.answered()
            self.bar.start()
        if not answer:
            raise LabError(f"This step needs an operator: {request}", "Run the command in a terminal at the bench.")
        if answer.strip().lower() == "q":
            raise Cancelled
        if answer.strip().lower() in ("u", "undo"):
            if request.can_undo:
                raise Undo
            self.note("There is nothing to undo here.")
            self.ask(request)

    def _read_line(self) -> str:
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return sys.stdin.readline()
        finally:
            signal.signal(signal.SIGINT, previous)

    def _show_scores(self, request: Adjust) -> str:
        lines: list[str] = []
        threading.Thread(target=lambda: lines.append(sys.stdin.readline()), daemon=True).start()
        while not lines:
            self.check()
            scores = "   ".join(f"{name} {value:7.3f}" for name, value in request.read().items())
            print(f"\r{scores} ", end="", file=sys.stderr, flush=True)
        return lines[0]


@contextmanager
def terminal(name: str = "") -> Iterator[Terminal]:
    """A progress bar and operator prompts. Ctrl-C or SIGTERM stops at the next safe point, a second Ctrl-C at once.

    If alerts are set up, they are sent for work that has a `name`, that captures, or that takes long.
    """
    reporter = Terminal(name)

    def stop(*_: object) -> None:
        reporter.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    # A closed terminal, and Ctrl-Break on Windows. A signal that is ignored, as under nohup, stays ignored.
    others = [one for one in signal.Signals if one.name in _STOP_SIGNALS and signal.getsignal(one) == signal.SIG_DFL]
    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM, *others)}
    try:
        with _watched(reporter), reporter.bar:
            yield reporter
    except KeyboardInterrupt:
        raise Cancelled from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def _watched(reporter: Terminal) -> Iterator[None]:
    ended = threading.Event()

    def look() -> None:
        while not ended.wait(_LOOK_EVERY_S):
            reporter.watch.look()

    thread = threading.Thread(target=look, name="alerts", daemon=True)
    thread.start()
    error: LabError | None = None
    try:
        yield
    except BaseException as caught:
        cause = f"{type(caught).__name__}: {caught}" if isinstance(caught, Exception) else "It was interrupted."
        error = caught if isinstance(caught, LabError) else LabError(cause)
        raise
    finally:
        ended.set()
        thread.join()
        reporter.watch.end(reporter.result, error)


def _command() -> str:
    """Such as `labcapture train classifier`, or a script's name."""
    program = Path(sys.argv[0]).stem.replace("__main__", "labcapture")
    return " ".join([program, *takewhile(str.isalpha, sys.argv[1:3] if program == "labcapture" else ())])

"""What the pages share: the connected bench, the working folder's contents, and the lanes in which work runs."""

import pkgutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QObject, QSettings, QTimer, QUrl, pyqtSignal
from PyQt6.QtGui import QDesktopServices

from labcapture.app.inventory import Inventory, take_inventory
from labcapture.app.live import LiveFrame, LiveSettings, LiveTrouble
from labcapture.app.station_views import Calibrated, Connection, Prompt
from labcapture.runtime.worker import Worker, WorkerDied
from labcapture_gui.jobs import Lane, Task
from labcapture_hardware.base.errors import Cancelled, LabError
from labcapture_hardware.simulated.setup import Setup

_REST_AFTER_MS = 120_000
# A capture's views come from here. Importing it while one runs would keep the capture waiting.
_CAPTURE_VIEWS = ("labcapture.capture.checks.preflight", "labcapture.capture.acquisition.views")


def open_memory() -> QSettings:
    """What the window remembers. It is kept with the working folder, like the calibrations."""
    return QSettings(str(Path.cwd() / ".labcapture" / "window.ini"), QSettings.Format.IniFormat)


class Lab(QObject):
    """The bench has a process of its own, and so has the desk, where sets are made and compared."""

    changed = pyqtSignal()
    inventoried = pyqtSignal()
    failed = pyqtSignal(LabError)
    told = pyqtSignal(str)
    offered = pyqtSignal(str, str, str, object)  # as `Banner.tell` takes them
    prompted = pyqtSignal(Prompt)
    rig_moved = pyqtSignal(Setup)
    watched = pyqtSignal(object)  # LiveFrame or LiveTrouble

    def __init__(self, parent: QObject, station: str) -> None:
        super().__init__(parent)
        self.memory = open_memory()
        self.connection: Connection | None = None
        self.calibrated = Calibrated()
        self.inventory = Inventory()
        self.live = LiveSettings()
        self.closing = False
        self.seeking_exposure = False  # the live view changes its exposure until that is good
        self.station, self.desk_worker = Worker("bench", station), Worker("desk")
        self.lanes = [Lane(name, self) for name in ("bench", "desk", "training", "reading")]
        self.bench, self.desk, self.training, self.reading = self.lanes
        self._live_wanted = self._live_failed = False
        self._rest = QTimer(self)
        self._rest.setSingleShot(True)
        self._rest.timeout.connect(lambda: self.on_bench("", "rest"))
        for lane in self.lanes:
            lane.failed.connect(self.failed)
            lane.changed.connect(self.changed)
        self.bench.failed.connect(self._check_station)
        self.bench.changed.connect(self._keep_watching)

    @property
    def bench_free(self) -> bool:
        return self.connection is not None and not self.bench.title

    def on_bench(self, title: str, method: str, arguments: dict[str, object] | None = None, **handlers: Any) -> None:
        """Call a method of the `Station`. `handlers` are those of a `Task`."""
        on_view: Callable[[object], object] = handlers.pop("on_view", lambda _: None)

        def route(view: object) -> None:
            if isinstance(view, Prompt):
                self.prompted.emit(view)
            elif isinstance(view, Setup):
                self.rig_moved.emit(view)
            else:
                on_view(view)

        handlers.setdefault("on_note", self.told.emit)
        self.bench.submit(
            Task(title, lambda job: self.station.call(method, job, **arguments or {}), on_view=route, **handlers)
        )

    def at_desk(
        self, title: str, function: str, arguments: dict[str, object], on_done: Callable[[str], object]
    ) -> None:
        """Make a result on disk. `on_done` is given its summary."""
        self.desk.submit(
            Task(
                title,
                lambda job: self.desk_worker.describe(function, job, **arguments),
                on_done,
                on_note=self.told.emit,
                on_end=lambda _: self.take_inventory(),
            )
        )

    def read(self, work: Callable[[], object], on_done: Callable[[Any], object]) -> None:
        """For what is too slow for the event loop, and too quick to need a progress bar."""
        self.reading.submit(Task("", lambda _: work(), on_done))

    def take_inventory(self) -> None:
        elsewhere = [Path(path) for path in [self.memory.value("capture/run", "", str)] if path]
        self.read(lambda: take_inventory(elsewhere), self._keep_inventory)

    def connect_bench(self, bench: str | Path, realtime: bool, then: Callable[[], object] = lambda: None) -> None:
        def connected(connection: Connection) -> None:
            self.connection, (width, height) = connection, connection.camera.sensor_px
            self.set_live(
                exposure_us=1e6 / connection.refresh_hz,
                gain_db=connection.config.camera.gain_db,
                crosshair_px=(width / 2, height / 2),
            )
            self.read(lambda: [pkgutil.resolve_name(module) for module in _CAPTURE_VIEWS], lambda _: None)
            self.reload_calibration()
            then()

        self._forget_bench()
        self.on_bench("Connecting", "connect", {"bench": bench, "realtime": realtime}, on_done=connected)

    def disconnect_bench(self) -> None:
        self._forget_bench()
        self.on_bench("Disconnecting", "disconnect")

    def reload_calibration(self) -> None:
        if self.connection:
            self.on_bench("", "calibrated", on_done=lambda stored: setattr(self, "calibrated", stored))

    def set_live(self, **changes: Any) -> None:
        self.live, self._live_failed = replace(self.live, **changes), False
        if self.connection:
            self.station.tell("set_live", settings=self.live)
            self._keep_watching()

    def want_live(self, wanted: bool) -> None:
        if wanted != self._live_wanted:
            self._live_wanted, self._live_failed = wanted, False
            self._keep_watching()

    def work_rig(self, control: str, **arguments: object) -> None:
        self.station.tell("work_rig", control=control, arguments=arguments)

    def open_file(self, path: Path) -> None:
        if not path.exists():
            self.failed.emit(LabError(f"{path} is not there."))
        elif not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path.resolve()))):
            self.failed.emit(LabError(f"No program is set up to open {path}.", "Open it in a web browser."))

    def shut_down(self) -> None:
        """Stop all work at its next safe point, then close the devices. The lanes are idle once that is done."""
        self.closing = True
        self._rest.stop()
        self.reading.finish(Task("", lambda _: None))
        self.training.finish(Task("", lambda _: None))
        self.desk.finish(Task("", lambda _: self.desk_worker.close()))
        self.bench.finish(Task("Closing the bench", lambda _: self.station.close()))

    def _keep_inventory(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.inventoried.emit()

    def _forget_bench(self) -> None:
        self.connection, self.calibrated = None, Calibrated()

    def _check_station(self, error: LabError) -> None:
        if isinstance(error, WorkerDied):
            self._forget_bench()
            self.prompted.emit(Prompt())

    def _keep_watching(self) -> None:
        """The live view fills the bench's free time. With nobody watching, the mirrors soon rest."""
        job, connection = self.bench.job, self.connection
        if job:
            self._rest.stop()
            if job.task.gives_way and not self._live_wanted:
                job.cancel()
        elif connection and not self.closing:
            if self._live_wanted and not self._live_failed and not connection.only_screen:
                self.on_bench("", "watch", on_view=self._watch, on_end=self._watch_ended, gives_way=True)
            else:
                self._rest.start(_REST_AFTER_MS)

    def _watch(self, view: LiveFrame | LiveTrouble) -> None:
        if isinstance(view, LiveFrame) and self.seeking_exposure:
            self.seeking_exposure = view.better_exposure_us is not None
            if view.better_exposure_us:
                self.set_live(exposure_us=view.better_exposure_us)
                self.changed.emit()
        self.watched.emit(view)

    def _watch_ended(self, error: LabError | None) -> None:
        self._live_failed = error is not None and not isinstance(error, Cancelled)

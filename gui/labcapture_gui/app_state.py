"""What the pages share: the connected bench, the working folder's contents, and the job queues."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Concatenate

from PyQt6.QtCore import QObject, QSettings, QTimer, QUrl, pyqtSignal
from PyQt6.QtGui import QDesktopServices

from labcapture.app.controller import BenchController
from labcapture.app.inventory import Inventory, take_inventory
from labcapture.app.live import LiveFault, LiveFrame, LiveSettings
from labcapture.app.views import Connection, Prompt, StoredCalibration
from labcapture.runtime.worker import P, Worker, WorkerDied
from labcapture_gui.jobs import Activity, JobQueue, Task
from labcapture_hardware.base.errors import Cancelled, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.simulated.setup import Setup

_REST_AFTER_MS = 120_000


def open_settings() -> QSettings:
    """The window's size, colours and last choices. They are kept in the working folder, like the calibrations."""
    return QSettings(str(Path.cwd() / ".labcapture" / "window.ini"), QSettings.Format.IniFormat)


def _import_capture_views(_: Progress) -> None:
    """Importing them when the first one arrives would delay the capture."""
    from labcapture.capture.acquisition import views  # noqa: F401
    from labcapture.capture.checks import preflight  # noqa: F401


class AppState(QObject):
    """The bench, the analysis and each training run in separate processes. `loading` is for quick reads from disk.

    The table of results (`listing`) and a test alert (`messages`) neither wait for those reads nor delay them.
    """

    changed = pyqtSignal()
    inventory_changed = pyqtSignal()
    failed = pyqtSignal(LabError)
    note_posted = pyqtSignal(str)
    notice_posted = pyqtSignal(str, str, str, object)  # the arguments of `Banner.show_message`
    prompted = pyqtSignal(Prompt)
    setup_changed = pyqtSignal(Setup)
    live_updated = pyqtSignal(object)  # LiveFrame or LiveFault

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.settings = open_settings()
        self.connection: Connection | None = None
        self.calibration, self.inventory, self.live = StoredCalibration(), Inventory(), LiveSettings()
        self.sample = ""  # whose calibration is shown; empty is the one that was last in the beam
        self.closing = self._live_wanted = self._live_failed = False
        self.misaligned = False  # by the rehearsal, and not aligned again yet
        self.auto_exposing = False  # the live view changes its exposure until that is good
        self._bench_worker = Worker("bench", BenchController, self.failed.emit)
        self._analysis_worker = Worker[None]("analysis")
        self.bench_call, self.analysis_call = self._bench_worker.bind_method, self._analysis_worker.bind
        names = "bench", "analysis", "training", "loading", "listing", "messages"
        self.queues = [JobQueue(name, self) for name in names]
        self.bench, self.analysis, self.training, self.loading, self.listing, self.messages = self.queues
        self._rest_timer = QTimer(self)
        self._rest_timer.setSingleShot(True)
        self._rest_timer.timeout.connect(lambda: self.bench.submit(Task(self.bench_call(BenchController.rest))))
        for queue in self.queues:
            queue.failed.connect(self.failed)
            queue.changed.connect(self.changed)
            queue.note_posted.connect(self.note_posted)
        self.bench.failed.connect(self._check_bench_process)
        self.bench.changed.connect(self._update_live_view)
        self.bench.view_posted.connect(self._forward_view)

    @property
    def bench_free(self) -> bool:
        return self.connection is not None and not self.bench.activity

    def notify_bench(
        self, method: Callable[Concatenate[BenchController, P], None], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        if self.connection:
            self._bench_worker.notify(method, *args, **kwargs)

    def write_result(self, task: Task) -> None:
        """Run an analysis task that adds a result to the working folder."""
        task.on_end = lambda _: self.take_inventory()
        self.analysis.submit(task)

    def take_inventory(self) -> None:
        last_run = Path(self.settings.value("capture/run", "", str))
        extra_paths = [last_run] if last_run.name else []
        self.loading.submit(Task(lambda _: take_inventory(extra_paths), on_done=self._set_inventory))

    def connect_bench(self, path: Path, realtime: bool, then: Callable[[], object] = lambda: None) -> None:
        def connected(connection: Connection) -> None:
            self.connection, (width, height) = connection, connection.camera.sensor_px
            live = replace(self.live, exposure_us=1e6 / connection.refresh_hz, gain_db=connection.config.camera.gain_db)
            self.set_live(replace(live, crosshair_px=(width / 2, height / 2)))
            self.loading.submit(Task(_import_capture_views))
            self.reload_calibration()
            then()

        self._forget_bench()
        self.bench.submit(Task(self.bench_call(BenchController.connect, path, realtime), Activity.CONNECT, connected))

    def disconnect_bench(self) -> None:
        self._forget_bench()
        self.bench.submit(Task(self.bench_call(BenchController.disconnect), Activity.DISCONNECT))

    def put_in_standby(self, config: BenchFile) -> None:
        def parked(_: None) -> None:
            self.notice_posted.emit("The mirrors are parked.", "The DMD may now be switched off.", "", None)

        self._forget_bench()
        self.bench.submit(Task(self.bench_call(BenchController.standby, config), Activity.STANDBY, parked))

    def reload_calibration(self) -> None:
        def loaded(calibration: StoredCalibration) -> None:
            self.calibration = calibration

        if self.connection:
            self.bench.submit(Task(self.bench_call(BenchController.stored_calibration, self.sample), on_done=loaded))

    def set_live(self, settings: LiveSettings) -> None:
        self.live, self._live_failed = settings, False
        self.notify_bench(BenchController.set_live, settings)
        self._update_live_view()

    def want_live(self, wanted: bool) -> None:
        if wanted != self._live_wanted:
            self._live_wanted, self._live_failed = wanted, False
            self._update_live_view()

    def open_file(self, path: Path) -> None:
        if not path.exists():
            self.failed.emit(LabError(f"{path} does not exist."))
        elif not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path.resolve()))):
            self.failed.emit(LabError(f"No program is set up to open {path}.", "Open it in a web browser."))

    def shut_down(self) -> None:
        """Stop all work at its next safe point, then close the devices. The queues are finished once that is done."""
        self.closing = True
        self._rest_timer.stop()
        for queue in (self.loading, self.listing, self.messages, self.training):
            queue.finish()
        self.analysis.finish(self._analysis_worker.close)
        self.bench.finish(self._bench_worker.close, Activity.DISCONNECT)

    def _set_inventory(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.inventory_changed.emit()

    def _forget_bench(self) -> None:
        self.connection, self.calibration = None, StoredCalibration()
        self.sample, self.misaligned = "", False

    def _check_bench_process(self, error: LabError) -> None:
        if isinstance(error, WorkerDied):
            self._forget_bench()
            self.prompted.emit(Prompt())

    def _update_live_view(self) -> None:
        """The live view runs whenever it is visible and the bench is free. An unused DMD is soon set to idle."""
        if job := self.bench.job:
            self._rest_timer.stop()
            if job.task.interruptible and not self._live_wanted:
                job.cancel()
        elif self.connection and not self.closing:
            if self._live_wanted and not self._live_failed and not self.connection.only_screen:
                stream = self.bench_call(BenchController.stream)
                self.bench.submit(Task(stream, on_end=self._live_view_ended, interruptible=True))
            else:
                self._rest_timer.start(_REST_AFTER_MS)

    def _live_view_ended(self, error: LabError | None) -> None:
        self._live_failed = error is not None and not isinstance(error, Cancelled)

    def _forward_view(self, view: object) -> None:
        if isinstance(view, LiveFrame) and self.auto_exposing:
            self.auto_exposing = view.better_exposure_us is not None
            if view.better_exposure_us:
                self.set_live(replace(self.live, exposure_us=view.better_exposure_us))
                self.changed.emit()
        if isinstance(view, LiveFrame | LiveFault):
            self.live_updated.emit(view)
        elif isinstance(view, Prompt):
            self.prompted.emit(view)
        elif isinstance(view, Setup):
            self.setup_changed.emit(view)

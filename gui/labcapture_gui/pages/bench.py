"""The Bench page: choosing, checking and connecting the devices, and the live view."""

from datetime import datetime
from pathlib import Path

from PyQt6.QtWidgets import QTabWidget

from labcapture.app.controller import BenchController
from labcapture.runtime.shipped import find_file, shipped_files
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.bench_form import BenchForm
from labcapture_gui.pages.demonstration import DemonstrationPanel
from labcapture_gui.pages.live import LivePanel
from labcapture_gui.pages.page import NextStep, Page
from labcapture_gui.widgets.basic import button, card, checkbox, choice, column, confirm, label, panel, row, scrolling
from labcapture_gui.widgets.findings import FindingsView
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import YAML, browse
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.settings import read_settings, write_settings
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.doctor.found import FoundDevices

_DEFAULT_FILE = "bench.yaml"
_SIMULATED = {
    "Healthy": "simulated",
    "Rough: vibration, dust, tilt": "simulated-rough",
    "Faulty: lost frames, loose cables": "simulated-faulty",
    "Two samples": "simulated-samples",
}


class BenchPage(Page):
    title = "Bench"
    description = "Connect the camera and the DMD, and see the live image."

    def __init__(self, app: AppState) -> None:
        super().__init__(app)
        self._path = Path(app.settings.value("bench/file", _DEFAULT_FILE, str))
        self._saved: BenchFile | None = None
        self._was_connected = False
        self.form, self.live, self.tabs = BenchForm(), LivePanel(app), QTabWidget()
        self.demonstration = DemonstrationPanel(app)
        self.findings = FindingsView("The doctor tests each device, and lists each problem with its fix.")
        self.try_simulated = button("Try the simulated bench", self._connect_simulated, "primary")
        self.realtime = checkbox("In real time", tip="Take as long as a real bench would")
        self.kind = choice(_SIMULATED)
        self.kind.setAccessibleName("Simulated bench")
        self.connect_button = button("Connect", self._toggle_connection, key="F5")
        self.find_button = button("Find devices", self._find)
        self.doctor = button("Run the doctor", self._examine)
        self.bug_report = button("Bug report", self._write_bug_report, tip="Run the doctor, and save an archive")
        self.standby = button("Standby", self._standby, tip="Park the mirrors, before the DMD is switched off")
        self.open_button, self.save = button("Open…", self._open), button("Save", self._save)
        self._file = label(role="muted")
        self._lay_out()

    def load_last_file(self) -> None:
        if self._path.is_file():
            self._load(self._path)

    def refresh(self) -> None:
        connected, free = self.app.connection is not None, not self.app.bench.activity
        for part in (self.try_simulated, self.realtime, self.kind, self.form, self.find_button, self.open_button):
            part.setEnabled(free and not connected)
        for part in (self.connect_button, self.doctor, self.bug_report, self.standby, self.save):
            part.setEnabled(free)
        self.connect_button.setText("Disconnect" if connected else "Connect")
        self._file.setText(self._path.name if self._saved else "not saved yet")
        self.live.refresh()
        self.demonstration.refresh()
        if connected != self._was_connected:
            self._was_connected = connected
            for tab in (1, 2):
                self.tabs.setTabEnabled(tab, connected)
            self.tabs.setCurrentIndex(int(connected))

    def status(self) -> tuple[Mark, str]:
        if connection := self.app.connection:
            return "ok", "Simulated bench" if connection.simulated else connection.config.name
        return ("busy", activity.value) if (activity := self.app.bench.activity) else ("skipped", "Not connected")

    def next_step(self) -> NextStep | None:
        if self.app.connection:
            return None
        if self._saved:
            return NextStep(f"Connect the bench “{self._saved.name}”.", "Connect", self._toggle_connection)
        advice = "Connect your bench, or try the simulated one, which needs no hardware."
        return NextStep(advice, "Try the simulated bench", self._connect_simulated)

    def wants_live(self) -> bool:
        return self.tabs.currentWidget() is self.live

    def _lay_out(self) -> None:
        about = "The real drivers run on a simulated camera, DMD and metasurface. Results are marked as simulated."
        trial = card(
            label("No hardware?", "heading"),
            label(about, "muted", wrap=True),
            row(self.try_simulated, None),
            row(self.realtime, (self.kind, 1), gap_px=16),
        )
        real = card(
            row(label("Your bench", "heading"), (self._file, 1), self.open_button, self.save),
            (
                scrolling(
                    column(self.form, row(self.find_button, None, self.standby, self.connect_button), None, gap_px=14)
                ),
                1,
            ),
        )
        doctor = card(row(label("Findings", "heading"), None, self.bug_report, self.doctor), (self.findings, 1))
        self.tabs.addTab(panel(row((real, 1), (column(trial, (doctor, 1)), 1), gap_px=10)), "Devices")
        self.tabs.addTab(self.live, "Live view")
        self.tabs.addTab(self.demonstration, "Demonstration")
        for tab in (1, 2):
            self.tabs.setTabEnabled(tab, False)
        self.tabs.currentChanged.connect(self.app.changed)
        self.setLayout(column(self.tabs))

    def _connect_simulated(self) -> None:
        self.app.connect_bench(shipped_files("bench")[self.kind.currentData()], self.realtime.isChecked())

    def _toggle_connection(self) -> None:
        if self.app.connection:
            self.app.disconnect_bench()
        else:
            self._save(then_connect=True)

    def _find(self) -> None:
        def found(devices: FoundDevices) -> None:
            self.form.set_options(devices)
            self.findings.set(devices.findings)

        if config := self.form.read():
            work = self.app.bench_call(BenchController.find_devices, config)
            self.app.bench.submit(Task(work, Activity.FIND_DEVICES, found))

    def _examine(self, report: Path | None = None) -> None:
        connection = self.app.connection
        if config := connection.config if connection else self.form.read():
            work = self.app.bench_call(BenchController.doctor, config, report)
            self.app.bench.submit(Task(work, Activity.DOCTOR, self.findings.set))

    def _write_bug_report(self) -> None:
        self._examine(Path(f"bug-report-{datetime.now():%Y%m%d-%H%M%S}.zip"))

    def _standby(self) -> None:
        connection = self.app.connection
        if config := connection.config if connection else self.form.read():
            self.app.put_in_standby(config)

    def _open(self) -> None:
        if path := browse(self, "Open a bench file", YAML):
            self._load(path)

    def _load(self, path: Path) -> None:
        try:
            self._saved = read_settings(find_file("bench", path), BenchFile)
        except LabError as error:
            self.app.failed.emit(error)
            return
        self._path = path
        self.form.show_bench(self._saved)
        self.app.settings.setValue("bench/file", str(path))
        self.app.changed.emit()

    def _save(self, then_connect: bool = False) -> None:
        config = self.form.read()
        if config is None:
            return

        def write() -> None:
            if config != self._saved or not self._path.is_file():
                write_settings(self._path, config)
                self._load(self._path)
                self.app.note_posted.emit(f"Saved {self._path}.")
            if then_connect:
                self.app.connect_bench(self._path, self.realtime.isChecked())

        if config != self._saved and self._path.is_file() and (not self._saved or b"#" in self._path.read_bytes()):
            confirm(self, f"Replace {self._path}?", "It is rewritten without its comments.", "Replace", write)
        else:
            write()

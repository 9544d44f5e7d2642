"""The Bench page: choosing, checking and connecting the devices, then watching the camera."""

from pathlib import Path

from PyQt6.QtWidgets import QTabWidget

from labcapture.app.station_views import FoundDevices
from labcapture.runtime.shipped import find_file, shipped_files
from labcapture_gui.lab import Lab
from labcapture_gui.pages.bench_form import BenchForm
from labcapture_gui.pages.live import LivePanel
from labcapture_gui.pages.page import NextStep, Page
from labcapture_gui.widgets.basic import ask, button, card, column, label, panel, row, scrolling, tick
from labcapture_gui.widgets.findings import FindingsView
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import YAML, browse
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.settings import read_settings, write_settings
from labcapture_hardware.bench_file import BenchFile

_USUAL_FILE = "bench.yaml"


class BenchPage(Page):
    title = "Bench"
    purpose = "Connect the camera and the DMD, and see what the camera sees."

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self._path = Path(lab.memory.value("bench/file", _USUAL_FILE, str))
        self._saved: BenchFile | None = None
        self._was_connected = False
        self.form, self.live, self.tabs = BenchForm(), LivePanel(lab), QTabWidget()
        self.findings = FindingsView("The doctor tries each device, and names each problem with its fix.")
        self.try_simulated = button("Try the simulated bench", self._connect_simulated, "primary")
        self.realtime = tick("In real time", tip="Take as long as a real bench would")
        self.faulty = tick("With faults", tip="Frames are lost, cables come loose and lights go on during a capture")
        self.connect_button = button("Connect", self._connect_or_leave, key="F5")
        self.find_button = button("Find devices", self._find)
        self.doctor = button("Run the doctor", self._examine)
        self.open_button, self.save = button("Open…", self._open), button("Save", self._save)
        self._file = label(role="muted")
        self._lay_out()

    def load_last_file(self) -> None:
        if self._path.is_file():
            self._load(self._path)

    def refresh(self) -> None:
        connected, free = self.lab.connection is not None, not self.lab.bench.title
        for part in (self.try_simulated, self.realtime, self.faulty, self.form, self.find_button, self.open_button):
            part.setEnabled(free and not connected)
        for part in (self.connect_button, self.doctor, self.save):
            part.setEnabled(free)
        self.connect_button.setText("Disconnect" if connected else "Connect")
        self._file.setText(self._path.name if self._saved else "not saved yet")
        self.live.refresh()
        if connected != self._was_connected:
            self._was_connected = connected
            self.tabs.setTabEnabled(1, connected)
            self.tabs.setCurrentIndex(int(connected))

    def standing(self) -> tuple[Mark, str]:
        if connection := self.lab.connection:
            return "ok", "Simulated bench" if connection.simulated else connection.config.name
        return ("busy", self.lab.bench.title) if self.lab.bench.title else ("skipped", "Not connected")

    def next_step(self) -> NextStep | None:
        if self.lab.connection:
            return None
        if self._saved:
            return NextStep(f"Connect the bench “{self._saved.name}”.", "Connect", self._connect_or_leave)
        advice = "Connect your bench, or try the simulated one, which needs no hardware."
        return NextStep(advice, "Try the simulated bench", self._connect_simulated)

    def wants_live(self) -> bool:
        return self.tabs.currentWidget() is self.live

    def _lay_out(self) -> None:
        about = "The real drivers run on a simulated camera, DMD and metasurface. All of its results are marked."
        trial = card(
            label("No hardware at hand?", "heading"),
            label(about, "muted", wrap=True),
            row(self.try_simulated, None),
            row(self.realtime, self.faulty, None, gap_px=16),
        )
        own = card(
            row(label("Your bench", "heading"), (self._file, 1), self.open_button, self.save),
            (scrolling(column(self.form, row(self.find_button, None, self.connect_button), None, gap_px=14)), 1),
        )
        doctor = card(row(label("Findings", "heading"), None, self.doctor), (self.findings, 1))
        self.tabs.addTab(panel(row((own, 1), (column(trial, (doctor, 1)), 1), gap_px=10)), "Devices")
        self.tabs.addTab(self.live, "Live view")
        self.tabs.setTabEnabled(1, False)
        self.tabs.currentChanged.connect(self.lab.changed)
        self.setLayout(column(self.tabs))

    def _connect_simulated(self) -> None:
        name = "simulated-faulty" if self.faulty.isChecked() else "simulated"
        self.lab.connect_bench(shipped_files("bench")[name], self.realtime.isChecked())

    def _connect_or_leave(self) -> None:
        if self.lab.connection:
            self.lab.disconnect_bench()
        else:
            self._save(then_connect=True)

    def _find(self) -> None:
        def found(devices: FoundDevices) -> None:
            self.form.offer(devices)
            self.findings.set(devices.findings)

        if config := self.form.read():
            self.lab.on_bench("Finding devices", "find_devices", {"config": config}, on_done=found)

    def _examine(self) -> None:
        connection = self.lab.connection
        if config := connection.config if connection else self.form.read():
            self.lab.on_bench("Examining the bench", "doctor", {"bench": config}, on_done=self.findings.set)

    def _open(self) -> None:
        if path := browse(self, "Open a bench file", YAML):
            self._load(path)

    def _load(self, path: Path) -> None:
        try:
            self._saved = read_settings(find_file("bench", path), BenchFile)
        except LabError as error:
            self.lab.failed.emit(error)
            return
        self._path = path
        self.form.show_bench(self._saved)
        self.lab.memory.setValue("bench/file", str(path))
        self.lab.changed.emit()

    def _save(self, then_connect: bool = False) -> None:
        config = self.form.read()
        if config is None:
            return

        def write() -> None:
            if config != self._saved or not self._path.is_file():
                write_settings(self._path, config)
                self._load(self._path)
                self.lab.told.emit(f"Saved {self._path}.")
            if then_connect:
                self.lab.connect_bench(self._path, self.realtime.isChecked())

        if config != self._saved and self._path.is_file() and (not self._saved or b"#" in self._path.read_bytes()):
            ask(
                self, f"Replace {self._path}?", "It is written anew from this form, without comments.", "Replace", write
            )
        else:
            write()

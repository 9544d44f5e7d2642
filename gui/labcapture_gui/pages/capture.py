"""The Capture page: a data set, a sequence and a run folder; preflight, start, pause and stop."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QLineEdit

import labcapture.api as lc
from labcapture.app.controller import BenchController, CaptureInputs
from labcapture.app.inventory import FoundRun, run_history, short_path, unused_path
from labcapture.capture.checks.gates import GATES
from labcapture.results.find import RUN
from labcapture.runtime.results import REPORT_FILE
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, R, Task
from labcapture_gui.pages.dataset import DatasetCard
from labcapture_gui.pages.monitor import Monitor
from labcapture_gui.pages.page import SIDE_PX, NextStep, Page
from labcapture_gui.pages.sequence_card import SequenceCard
from labcapture_gui.widgets.basic import LineLabel, button, card, checkbox, column, label, row, scrolling, set_text
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import browse
from labcapture_gui.widgets.samples import SampleChoice
from labcapture_gui.widgets.settings_form import editable_choice
from labcapture_hardware.base.errors import Cancelled, LabError
from labcapture_hardware.base.progress import Progress


class CapturePage(Page):
    title = "Capture"
    description = "Show a data set on the DMD, and keep a proved frame of each image."
    finished = pyqtSignal(Path)

    def __init__(self, app: AppState) -> None:
        super().__init__(app)
        self._last_run: Path | None = None
        self._named_by_user = self._runs_listed = False
        self._checked: object = None  # what the last preflight was for
        self.dataset, self.sequence, self.monitor = DatasetCard(app), SequenceCard(app), Monitor()
        self.out = editable_choice("A new folder, or a run to resume")
        self.out.setAccessibleName("Run folder")
        self.sample, self.note = SampleChoice(app, "Sample: as the light shows"), QLineEdit()
        self.label, self._about = QLineEdit(), LineLabel(role="muted")
        self.label.setPlaceholderText("Sample")
        self.note.setPlaceholderText("Note, kept with every result")
        self.accept = {gate: checkbox(name, tip="The run and its reports record this.") for gate, name in GATES.items()}
        self.preflight = button("Preflight", self._preflight, tip="Run only the go or no-go checks")
        self.start = button("Start", self._capture, "primary", "F5")
        self.pause = button("Pause", app.bench.toggle_pause, key="Ctrl+P")
        self.stop = button("Stop", app.bench.stop, tip="Proved images are kept (Esc)")
        self.report = button("Run report", self._open_report, tip="Open the report of this run")
        self._shown_run = LineLabel(role="muted")
        self._shown_run.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._lay_out()
        self.dataset.picker.changed.connect(self._inputs_changed)
        self.sequence.changed.connect(self._inputs_changed)
        self.out.activated.connect(lambda: self._choose_folder(self.folder))
        boxes = (box.toggled for box in self.accept.values())
        for signal in (self.out.editTextChanged, self.sample.currentIndexChanged, *boxes):
            signal.connect(app.changed)
        if line := self.out.lineEdit():
            line.textEdited.connect(lambda text: setattr(self, "_named_by_user", bool(text)))
        app.inventory_changed.connect(self._list_runs)
        self._inputs_changed()

    @property
    def running(self) -> bool:
        return self.app.bench.activity is Activity.CAPTURE

    @property
    def folder(self) -> Path:
        return Path(self.out.currentText().strip()).expanduser()

    def refresh(self) -> None:
        app, job = self.app, self.app.bench.job
        ready = app.bench_free and bool(self.dataset.picker.value and self.sequence.value and self.folder.name)
        self._inputs.setEnabled(not self.running)
        for part in (self.preflight, self.start):
            part.setEnabled(ready)
        for part in (self.pause, self.stop):
            part.setEnabled(self.running and not (job and job.cancelled and job.task.activity))
        self.start.setText("Resume" if self._unfinished() else "Start")
        self.pause.setText("Continue" if self.running and job and job.paused else "Pause")
        self.report.setEnabled(self._last_run in app.inventory.runs and not self.running)
        self.label.setVisible(self.sample.isHidden())  # with no list of samples, any name may be given
        shown = app.inventory.runs.get(self._last_run or Path())
        set_text(self._about, shown.summary.about if shown else "")
        self.dataset.refresh()
        self.monitor.follow(job if self.running else None)
        if self._checked != self._to_check() or app.bench.activity in (Activity.CALIBRATE, Activity.CAMPAIGN):
            self.monitor.outdate_preflight()

    def status(self) -> tuple[Mark, str]:
        if self.running:
            return "busy", "Capturing"
        if run := self._unfinished():
            return "warning", f"{run.summary.proved:,} of {run.summary.expected:,}"
        if run := self._latest():
            return "ok", f"{run.summary.proved:,} proved"
        return "skipped", "No run yet"

    def next_step(self) -> NextStep | None:
        if run := self._unfinished():
            return NextStep(
                f"Finish the run {run.path.name}: {run.summary.counts}", "Resume", lambda: self._resume(run)
            )
        if not self.app.connection or self._latest():
            return None
        if not self.dataset.picker.value:
            advice = "Build a data set. The sample photographs need no download."
            return NextStep(advice, "Make the sample set", self.dataset.build_set)
        if self.sequence.value is None:
            return NextStep("Correct the error in the sequence.", "Go to it", self.sequence.editor.text.setFocus)
        return NextStep("Capture the data set. The preflight runs first.", "Start the capture", self.start.click)

    def _lay_out(self) -> None:
        browse_button = button("…", self._browse, tip="Choose a folder")
        browse_button.setFixedWidth(36)
        gates = list(self.accept.values())
        accept = row(column(*gates[::2], gap_px=4), column(*gates[1::2], gap_px=4), None, gap_px=16)
        folder = row((self.out, 1), browse_button, gap_px=4)
        described = column(self.sample, row((self.label, 1), (self.note, 2), gap_px=4), gap_px=6)
        run = card(
            label("Run folder", "strong"), folder, described, label("Capture despite:", "muted"), accept, gap_px=6
        )
        self._inputs = scrolling(column(self.dataset, (self.sequence, 1), run), SIDE_PX)
        controls = row(self.start, self.pause, self.stop, self.preflight, (self._shown_run, 1), self.report, gap_px=6)
        self.setLayout(row(self._inputs, (column(controls, self._about, (self.monitor, 1)), 1), gap_px=10))

    def _to_check(self) -> object:
        accepted = [box.isChecked() for box in self.accept.values()]
        inputs = self.dataset.picker.value, self.sequence.value, self.folder, self.sample.value
        return *inputs, accepted, self.app.connection

    def _unfinished(self) -> FoundRun | None:
        run = self.app.inventory.runs.get(self.folder)
        return run if run and run.resumable else None

    def _latest(self) -> FoundRun | None:
        """A rehearsal on the simulated bench does not count for a real one."""
        return self.app.inventory.latest_complete_run(self.app.connection.simulated if self.app.connection else None)

    def _inputs_changed(self) -> None:
        sequence, dataset = self.sequence.value, self.dataset.picker.value
        if not self._named_by_user and not self.running and sequence and dataset:
            self.out.setEditText(str(unused_path("runs", f"{Path(dataset).name}-{sequence.name}")))
        self.app.changed.emit()

    def _browse(self) -> None:
        if folder := browse(self, "Choose a run to resume, or an empty folder"):
            self._choose_folder(folder)
            self._named_by_user = True
            self.app.settings.setValue("capture/run", str(folder))
            self.app.take_inventory()

    def _choose_folder(self, folder: Path) -> None:
        if run := self.app.inventory.runs.get(folder):
            self.dataset.picker.choose(run.dataset)
            self.sequence.picker.choose(run.sequence_file)
            self.sequence.reload()
            self.sample.choose("")  # the run has its own
            for field in (self.label, self.note):
                field.clear()
            self._show_history(folder)
        self.out.setEditText(str(folder))

    def _list_runs(self) -> None:
        runs, typed = self.app.inventory.runs, self.out.currentText()
        self.out.clear()
        self.out.addItems(map(str, runs))
        self.out.setEditText(typed)
        unfinished = next((run for run in runs.values() if run.resumable), None)
        if unfinished and not self._runs_listed:
            heading = f"The run {unfinished.path.name} is unfinished."
            self.app.notice_posted.emit(
                heading, unfinished.summary.counts, "Resume it", lambda: self._resume(unfinished)
            )
        if runs and not self._runs_listed:
            self._show_history(next(iter(runs)))
        self._runs_listed = True

    def _resume(self, run: FoundRun) -> None:
        """If no bench is connected, connect the one that the run began with."""
        self.show_requested.emit()
        if self.app.bench.activity:
            return
        self._choose_folder(run.path)
        if self.app.connection:
            self._capture()
        else:
            self.app.connect_bench(run.bench_file, False, self._capture)

    def _preflight(self) -> None:
        self._begin(BenchController.preflight, Activity.PREFLIGHT, lambda _: None)

    def _capture(self) -> None:
        self._begin(BenchController.capture, Activity.CAPTURE, self._conclude)

    def _begin(
        self, method: Callable[[BenchController, Progress, CaptureInputs], R], kind: Activity, done: Callable[[R], None]
    ) -> None:
        app, monitor, sequence, out = self.app, self.monitor, self.sequence.value, short_path(self.folder)
        if sequence is None:
            return
        if out != self._last_run:
            self._last_run = None
            self._shown_run.setText(out.name)
            monitor.clear()
        self._checked = self._to_check()
        app.settings.setValue("capture/run", str(out))
        app.settings.sync()  # so that the run is found again after a power cut
        accept = [gate for gate, box in self.accept.items() if box.isChecked()]
        sample = self.label.text() if self.sample.isHidden() else self.sample.value
        inputs = CaptureInputs(sequence, Path(self.dataset.picker.value), out, accept, sample, self.note.text())
        work = app.bench_call(method, inputs)
        app.bench.submit(Task(work, kind, done, monitor.show_view, monitor.add_line, lambda e: self._ended(out, e)))

    def _ended(self, out: Path, error: LabError | None) -> None:
        if error:
            self.monitor.add_line(f"{error.cause} {error.remedy}")
        if isinstance(error, Cancelled):
            self.app.note_posted.emit("Stopped. Proved images are kept.")
        if (out / RUN).is_file():
            self._show_history(out)
        self.app.take_inventory()
        self.app.reload_calibration()

    def _conclude(self, summary: "lc.RunSummary") -> None:
        self.app.note_posted.emit(summary.counts)
        self.finished.emit(summary.path)
        if summary.complete:
            for box in self.accept.values():  # a gate is accepted for one run
                box.setChecked(False)
            self._named_by_user = False
            self._inputs_changed()

    def _show_history(self, run: Path) -> None:
        self._last_run = run
        self._shown_run.setText(run.name)
        self.app.loading.submit(Task(lambda _: run_history(run), on_done=lambda run: self.monitor.show_history(*run)))

    def _open_report(self) -> None:
        if self._last_run:
            self.app.open_file(self._last_run / REPORT_FILE)

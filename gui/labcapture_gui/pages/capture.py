"""The Capture page: a dataset, a sequence and a run folder; preflight, start, pause and stop."""

from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import Qt, pyqtSignal

from labcapture.app.inventory import FoundRun, fresh_path, run_history, short_path
from labcapture_gui.lab import Lab
from labcapture_gui.pages.dataset import DatasetCard
from labcapture_gui.pages.monitor import Monitor
from labcapture_gui.pages.page import SIDE_PX, NextStep, Page
from labcapture_gui.pages.sequence import SequenceCard
from labcapture_gui.widgets.basic import Line, button, card, column, label, panel, row, scrolling, tick
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import browse
from labcapture_gui.widgets.settings_form import editable_choice
from labcapture_hardware.base.errors import Cancelled, LabError

if TYPE_CHECKING:
    from labcapture.capture.run import RunSummary

_CAPTURING = "Capturing"
_GATES = {
    "leak": "sharp light leaks through",
    "stale": "the calibration is stale",
    "weak-light": "the light is weak",
    "sleep": "the computer may go to sleep",
}


class CapturePage(Page):
    title = "Capture"
    purpose = "Show a dataset on the DMD, and keep a proved frame of each image."
    finished = pyqtSignal(Path)

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self._last_run: Path | None = None
        self._own_name = self._greeted = False
        self.dataset, self.sequence, self.monitor = DatasetCard(lab), SequenceCard(lab), Monitor()
        self.out = editable_choice("A new folder, or a run to resume")
        self.out.setAccessibleName("Run folder")
        self.accept = {
            gate: tick(gate, tip=f"Go on although {fault}. The run and its reports record this.")
            for gate, fault in _GATES.items()
        }
        self.preflight = button("Preflight", lambda: self._begin("preflight"), tip="Say go or no-go, and no more")
        self.start = button("Start", lambda: self._begin("capture"), "primary", "F5")
        self.pause = button("Pause", self._toggle_pause, key="Ctrl+P")
        self.stop = button("Stop", lab.bench.stop, tip="What is proved is kept (Esc)")
        self.morning = button("Morning page", self._open_page, tip="Open the run's report")
        self._shown_run = Line(role="muted")
        self._shown_run.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._lay_out()
        self.dataset.picker.changed.connect(self._inputs_changed)
        self.sequence.editor.changed.connect(self._inputs_changed)
        self.out.activated.connect(lambda: self._choose_folder(self.folder))
        self.out.editTextChanged.connect(lab.changed)
        if line := self.out.lineEdit():
            line.textEdited.connect(lambda text: setattr(self, "_own_name", bool(text)))
        lab.inventoried.connect(self._offer_runs)
        self._inputs_changed()

    @property
    def running(self) -> bool:
        return self.lab.bench.title == _CAPTURING

    @property
    def folder(self) -> Path:
        return Path(self.out.currentText().strip()).expanduser()

    def refresh(self) -> None:
        lab, job = self.lab, self.lab.bench.job
        ready = lab.bench_free and bool(self.dataset.picker.value and self.sequence.editor.value and self.folder.name)
        self._inputs.setEnabled(not self.running)
        for part in (self.preflight, self.start):
            part.setEnabled(ready)
        for part in (self.pause, self.stop):
            part.setEnabled(self.running and not (job and job.cancelled and job.task.title))
        self.start.setText("Resume" if self._unfinished() else "Start")
        self.pause.setText("Continue" if self.running and job and job.paused else "Pause")
        self.morning.setEnabled(self._last_run in lab.inventory.runs and not self.running)
        self.dataset.refresh()
        self.monitor.follow(job if self.running else None)

    def standing(self) -> tuple[Mark, str]:
        if self.running:
            return "busy", "Capturing"
        if run := self._unfinished():
            return "warning", f"{run.summary.proved:,} of {run.summary.expected:,}"
        if run := self._latest():
            return "ok", f"{run.summary.proved:,} proved"
        return "skipped", "No run yet"

    def next_step(self) -> NextStep | None:
        if run := self._unfinished():
            return NextStep(f"Finish the run {run.path.name}: {run.summary}", "Resume", lambda: self._resume(run))
        if not self.lab.connection or self._latest():
            return None
        if not self.dataset.picker.value:
            advice = "Build a dataset. The sample photographs need no download."
            return NextStep(advice, "Make the sample set", self.dataset.build_samples)
        if self.sequence.editor.value is None:
            return NextStep("Mend the marked line of the sequence.", "Show it", self.sequence.editor.text.setFocus)
        return NextStep("Capture the dataset. The preflight runs first.", "Start the capture", self.start.click)

    def _lay_out(self) -> None:
        elsewhere = button("…", self._browse, tip="Choose a folder")
        elsewhere.setFixedWidth(36)
        gates = list(self.accept.values())
        accept = row(
            (label("Accept", "muted"), 1), column(*gates[::2], gap_px=4), column(*gates[1::2], gap_px=4), gap_px=12
        )
        run = card(label("Run folder", "strong"), row((self.out, 1), elsewhere, gap_px=4), accept)
        self._inputs = scrolling(column(self.dataset, (self.sequence, 1), run), SIDE_PX)
        controls = panel(
            row(self.start, self.pause, self.stop, self.preflight, (self._shown_run, 1), self.morning, gap_px=6)
        )
        self.setLayout(row(self._inputs, (column(controls, (self.monitor, 1)), 1), gap_px=10))

    def _unfinished(self) -> FoundRun | None:
        run = self.lab.inventory.runs.get(self.folder)
        return run if run and run.resumable else None

    def _latest(self) -> FoundRun | None:
        """A rehearsal on the simulated bench does not count for a real one."""
        connection = self.lab.connection
        runs = (run for run in self.lab.inventory.runs.values() if run.summary.complete)
        return next((run for run in runs if not connection or run.summary.simulated == connection.simulated), None)

    def _inputs_changed(self) -> None:
        sequence, dataset = self.sequence.editor.value, self.dataset.picker.value
        if not self._own_name and not self.running and sequence and dataset:
            self.out.setEditText(str(fresh_path("runs", f"{Path(dataset).name}-{sequence.name}")))
        self.lab.changed.emit()

    def _browse(self) -> None:
        if folder := browse(self, "Choose a run to resume, or an empty folder"):
            self._choose_folder(folder)
            self._own_name = True
            self.lab.memory.setValue("capture/run", str(folder))
            self.lab.take_inventory()

    def _choose_folder(self, folder: Path) -> None:
        if run := self.lab.inventory.runs.get(folder):
            self.dataset.picker.choose(run.dataset)
            self.sequence.picker.choose(folder / "sequence.yaml")
            self.sequence.reload()
            self._show_history(folder)
        self.out.setEditText(str(folder))

    def _offer_runs(self) -> None:
        runs, typed = self.lab.inventory.runs, self.out.currentText()
        self.out.clear()
        self.out.addItems(map(str, runs))
        self.out.setEditText(typed)
        unfinished = next((run for run in runs.values() if run.resumable), None)
        if unfinished and not self._greeted:
            heading = f"The run {unfinished.path.name} is unfinished."
            self.lab.offered.emit(heading, str(unfinished.summary), "Resume it", lambda: self._resume(unfinished))
        if runs and not self._greeted:
            self._show_history(next(iter(runs)))
        self._greeted = True

    def _resume(self, run: FoundRun) -> None:
        """On the connected bench or, with none, on the one that the run began with."""
        self.wanted.emit()
        if self.lab.bench.title:
            return
        self._choose_folder(run.path)
        if self.lab.connection:
            self._begin("capture")
        else:
            self.lab.connect_bench(run.path / "bench.yaml", False, lambda: self._begin("capture"))

    def _begin(self, method: str) -> None:
        if self.sequence.editor.value is None:
            return
        out = short_path(self.folder)
        arguments = {
            "sequence": self.sequence.editor.value,
            "dataset": Path(self.dataset.picker.value),
            "out": out,
            "accept": [gate for gate, box in self.accept.items() if box.isChecked()],
        }
        if out != self._last_run:
            self._last_run = None
            self._shown_run.setText(out.name)
            self.monitor.clear()
        self.lab.memory.setValue("capture/run", str(out))
        self.lab.memory.sync()  # so that the run is found again after a power cut
        self.lab.on_bench(
            _CAPTURING if method == "capture" else "Preflight",
            method,
            arguments,
            on_view=self.monitor.show_view,
            on_note=self.monitor.add_line,
            on_end=lambda error: self._ended(out, error),
            on_done=self._conclude,
        )

    def _toggle_pause(self) -> None:
        if job := self.lab.bench.job:
            job.resume() if job.paused else job.pause()
            self.refresh()

    def _ended(self, out: Path, error: LabError | None) -> None:
        if error:
            self.monitor.add_line(str(error))
        if isinstance(error, Cancelled):
            self.lab.told.emit("Stopped. What was proved is kept.")
        if (out / "run.yaml").is_file():
            self._show_history(out)
        self.lab.take_inventory()
        self.lab.reload_calibration()

    def _conclude(self, summary: "RunSummary | None") -> None:
        if summary is None:  # a preflight
            return
        self.lab.told.emit(str(summary))
        self.finished.emit(summary.path)
        if summary.complete:
            for box in self.accept.values():  # a gate is accepted for one run
                box.setChecked(False)
            self._own_name = False
            self._inputs_changed()

    def _show_history(self, run: Path) -> None:
        self._last_run = run
        self._shown_run.setText(run.name)
        self.lab.read(lambda: run_history(run), lambda history: self.monitor.show_history(*history))

    def _open_page(self) -> None:
        if self._last_run:
            self.lab.open_file(self._last_run / "report.html")

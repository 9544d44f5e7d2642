"""The Train page: start a training in its own process, watch its curves, stop it, and open its report."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from PyQt6.QtWidgets import QLineEdit

from labcapture.app.inventory import fresh_path, holds_stopped_training, optics_argument
from labcapture.learning.history import CurvePoint, curves
from labcapture.learning.process import Job, run_in_process
from labcapture.learning.settings import ClassifierSettings, CodesignSettings, ReconstructSettings
from labcapture.runtime.shipped import shipped_files
from labcapture_gui.jobs import Task
from labcapture_gui.lab import Lab
from labcapture_gui.pages.page import SIDE_PX, Page
from labcapture_gui.widgets.basic import Tile, button, card, choice, column, form, label, row, say, scrolling
from labcapture_gui.widgets.chart import Chart
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import YAML, Picker
from labcapture_gui.widgets.settings_form import SettingsForm, editable_choice
from labcapture_hardware.base.errors import Cancelled, LabError

_NAMES_PX = 108
_SCHEDULE = {"epochs": "Epochs", "batch_size": "Batch size", "learning_rate": "Learning rate", "seed": "Seed"}
_NETWORK = {"task_class": "Task class", "backbone": "Backbone", "weights": "Weights", "input_px": "Input, px"}
_FIGURES = {
    "ap": "Average precision",
    "accuracy": "Accuracy",
    "chance": "Chance",
    "obscured_ssim": "SSIM, obscured",
    "ssim": "SSIM, reconstructed",
}
_CAVEATS = {
    "rehearsal": "a rehearsal",
    "simulated_bench": "from a simulated bench",
    "test_images_seen_in_training": "with test photographs that it was trained on",
}


@dataclass(frozen=True)
class _Kind:
    job: Job
    about: str
    inputs: dict[str, str]  # the function's argument for each picker that it needs
    settings: BaseModel | None = None
    names: dict[str, str] | None = None


_KINDS = {
    "Classifier": _Kind(
        "classifier",
        "The person task, or the attacker who names every class. The backbone “tiny” needs no download.",
        {"Set": "dataset"},
        ClassifierSettings(),
        {"task": "Task", **_NETWORK, **_SCHEDULE},
    ),
    "Test a classifier": _Kind(
        "evaluate", "A trained model on another set: from simulation to lab.", {"Set": "dataset", "Model": "model"}
    ),
    "Co-design": _Kind(
        "codesign",
        "Train the optics with the task and against the attacker. It writes a design.",
        {"Set": "dataset"},
        CodesignSettings(),
        {**_NETWORK, **_SCHEDULE, "optics_learning_rate": "Optics' rate", "baseline_epochs": "Baseline epochs"},
    ),
    "Reconstruction": _Kind(
        "reconstruct",
        "The attacker who knows the PSF, and undoes the blur of an obscured set.",
        {"Set": "obscured", "Source": "source", "Optics": ""},
        ReconstructSettings(),
        {**_SCHEDULE, "width": "U-Net width"},
    ),
    "Study": _Kind("study", "The paper's whole protocol, from one study file.", {"Set": "dataset", "Study": "study"}),
}


class TrainPage(Page):
    title = "Train"
    purpose = "Judge a set by what a network can learn from it. Training waits while a capture runs."

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.points: list[CurvePoint] = []
        self.finished: Path | None = None
        self.kind, self._about = choice(dict(_KINDS)), label(role="small", wrap=True)
        self.pickers = {
            "Set": Picker("Choose an image set"),
            "Source": Picker("Choose the sharp source set"),
            "Model": Picker("Choose a trained model"),
            "Optics": Picker("Choose a design or a PSF", "Design or PSF (*.yaml *.yml *.npy *.tif *.tiff *.png)"),
            "Study": Picker("Choose a study file", YAML),
        }
        self.forms = {kind.job: _form_of(kind.settings, kind.names) for kind in _KINDS.values() if kind.settings}
        self.start = button("Start", self._start, "primary", "F5")
        self.stop = button("Stop", lab.training.stop, tip="Stop at a checkpoint, from which it can be resumed (Esc)")
        self.report = button("Open the report", self._open_report)
        self.state, self.tiles = (
            label("The curves appear as it trains.", "muted", wrap=True),
            {key: Tile(name) for key, name in _FIGURES.items()},
        )
        self.losses, self.scores = Chart("Loss", "epoch"), Chart("Validation", "epoch")
        self.losses.plot.setLimits(xMin=-0.05)  # or a first point alone would show negative epochs
        self._inputs = form({"Kind": self.kind, **self.pickers}, _NAMES_PX)
        self._lay_out()
        self._show_result({})
        for signal in (self.kind.currentIndexChanged, *(picker.changed for picker in self.pickers.values())):
            signal.connect(lab.changed)
        for field in (field for settings in self.forms.values() for field in settings.findChildren(QLineEdit)):
            field.editingFinished.connect(lab.changed)  # Resume holds for one choice of settings
        lab.inventoried.connect(self._offer)

    def refresh(self) -> None:
        kind, running = self.kind.currentData(), bool(self.lab.training.title)
        self._about.setText(kind.about)
        for name, picker in self.pickers.items():
            self._inputs.setRowVisible(picker, name in kind.inputs)
        for job, settings in self.forms.items():
            settings.setVisible(job == kind.job)
        self._side.setEnabled(not running)
        self.start.setEnabled(not running and all(self.pickers[name].value for name in kind.inputs))
        self.start.setText("Resume" if not running and self._stopped() else "Start")
        self.stop.setEnabled(running)
        self.report.setEnabled(self.finished is not None)

    def standing(self) -> tuple[Mark, str]:
        if self.lab.training.title:
            return "busy", "Training"
        return ("ok", "Report ready") if self.finished else ("skipped", "Optional")

    def _lay_out(self) -> None:
        self._side = scrolling(column(card(self._inputs, self._about, *self.forms.values(), None)), SIDE_PX)
        controls = row(self.start, self.stop, (self.state, 1), self.report, gap_px=8)
        charts = (card(self.losses), 1), (card(self.scores), 1)
        tiles = row(*((tile, 1) for tile in self.tiles.values()), gap_px=10)
        self.setLayout(row(self._side, (column(controls, tiles, *charts), 1), gap_px=10))

    def _offer(self) -> None:
        inventory = self.lab.inventory
        self.pickers["Set"].offer(inventory.sets)
        self.pickers["Source"].offer(inventory.sets_of("source"))
        self.pickers["Model"].offer(inventory.models)
        self.pickers["Optics"].offer(
            [*inventory.designs, *shipped_files("design"), *inventory.twins], choose_first=False
        )
        self.pickers["Study"].offer(sorted(shipped_files("study"), reverse=True))

    def _key(self) -> str:
        """A stopped training goes on in its own folder if it is started again with these inputs and settings."""
        kind = self.kind.currentData()
        settings = self.forms[kind.job].read() if kind.settings else None
        asked = f"{kind.job} {[self.pickers[name].value for name in kind.inputs]} {settings!r}"
        return f"train/stopped-{hashlib.sha256(asked.encode()).hexdigest()[:16]}"

    def _stopped(self) -> Path | None:
        out = self.lab.memory.value(self._key(), "", str)
        return Path(out) if out and holds_stopped_training(Path(out)) else None

    def _start(self) -> None:
        kind, key = self.kind.currentData(), self._key()
        arguments: dict[str, object] = {}
        for name, argument in kind.inputs.items():
            value = self.pickers[name].value
            arguments |= {argument: Path(value)} if argument else optics_argument(value)
        if kind.settings:
            arguments["settings"] = self.forms[kind.job].read()
            if arguments["settings"] is None:
                return
        out = self._stopped() or fresh_path("models", f"{Path(self.pickers['Set'].value).name}-{kind.job}")
        self.lab.memory.setValue(key, str(out))
        self.finished = None
        self._clear_curves()
        self._show_result({})
        say(self.state, f"Writing to {out}")
        self.lab.training.submit(
            Task(
                "Training",
                lambda job: run_in_process(kind.job, job, out=out, **arguments),
                lambda metrics: self._finish(key, out, metrics),
                self._add_point,
                self.lab.told.emit,
                self._ended,
                every=(CurvePoint,),
            )
        )

    def _add_point(self, point: object) -> None:
        """One network's curves are shown at a time, since a study trains many."""
        if not isinstance(point, CurvePoint):
            return
        if not self.points or self.points[-1].run != point.run:
            self._clear_curves()
            say(self.state, f"Training: {point.run}")
        self.points.append(point)
        for name, (epochs, values) in curves(self.points).items():
            chart = self.scores if name.startswith("val") and "loss" not in name else self.losses
            chart.draw(name, epochs, values, "both" if name.startswith("val") else "line")

    def _clear_curves(self) -> None:
        self.points = []
        self.losses.clear()
        self.scores.clear()

    def _ended(self, error: LabError | None) -> None:
        if error:
            say(
                self.state,
                "Stopped. Resume goes on from its checkpoint." if isinstance(error, Cancelled) else "Failed.",
            )
        self.lab.take_inventory()

    def _finish(self, key: str, out: Path, metrics: dict[str, Any]) -> None:
        self.finished = out
        self.lab.memory.remove(key)
        say(self.state, ", ".join([f"Done: {out}", *(text for name, text in _CAVEATS.items() if metrics.get(name))]))
        if verdict := metrics.get("against_defocus"):
            self.lab.offered.emit("The study is done.", verdict["text"], "Open its report", self._open_report)
        self._show_result(metrics)

    def _show_result(self, metrics: dict[str, Any]) -> None:
        for key, tile in self.tiles.items():
            tile.setVisible(isinstance(metrics.get(key), float))
            tile.set(f"{metrics[key]:.3f}" if isinstance(metrics.get(key), float) else "", "on the test split")

    def _open_report(self) -> None:
        if self.finished:
            self.lab.open_file(self.finished / "report.html")


def _form_of(settings: BaseModel, names: dict[str, str] | None) -> SettingsForm[BaseModel]:
    assert names
    own = {
        "backbone": editable_choice("", ("resnet50", "resnet18", "tiny")),
        "input_px": editable_choice("The set's own size", ("128", "64")),
        "weights": editable_choice("", ("imagenet", "random")),
    }
    return SettingsForm(settings, names, {key: field for key, field in own.items() if key in names}, _NAMES_PX)

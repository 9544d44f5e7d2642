"""The Train page: start a training in its own process, watch its curves, stop it, and open its report."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from labcapture.app.controller import BenchController
from labcapture.app.inventory import holds_stopped_training, unused_path
from labcapture.app.training import LABELS, Input, Kind, Training, TrainingSettings, needs_real_bench, train
from labcapture.learning.history import CurvePoint
from labcapture.learning.process import in_training_process
from labcapture.learning.settings import ClassifierSettings, CodesignSettings, ReconstructSettings
from labcapture.runtime.results import REPORT_FILE
from labcapture.runtime.shipped import shipped_files
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.page import SIDE_PX, Page
from labcapture_gui.pages.training_view import TrainingView
from labcapture_gui.widgets.basic import button, card, checkbox, choice, column, form, label, row, scrolling, set_text
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import YAML, Picker
from labcapture_gui.widgets.settings_form import Field, SettingsForm, editable_choice
from labcapture_hardware.base.errors import Cancelled, LabError

_LABELS_PX = 108
_SCHEDULE = {"epochs": "Epochs", "batch_size": "Batch size", "learning_rate": "Learning rate", "seed": "Seed"}
_COLUMNS = {"task_column": "Task column", "task_class": "Task class", "attacker_column": "Attacker column"}
_NETWORK = _COLUMNS | {"backbone": "Backbone", "weights": "Weights", "input_px": "Input, px"}
_CAVEATS = {
    "rehearsal": "a rehearsal",
    "simulated_bench": "from a simulated bench",
}


class _Kind(NamedTuple):
    job: Kind
    about: str
    inputs: tuple[Input, ...] = ("set",)


_KINDS = {
    "Classifier": _Kind("classifier", "The person task, or the all-class attacker. Backbone “tiny” needs no download."),
    "Test a classifier": _Kind("evaluate", "Test a trained model on another set, such as a lab set.", ("set", "model")),
    "Label a set": _Kind("predict", "Write a trained model's label for each image of any set.", ("set", "model")),
    "Co-design": _Kind("codesign", "Train the optics for the task and against the attacker. The result is a design."),
    "Reconstruction": _Kind(
        "reconstruct", "An attacker who knows the PSF removes the blur of an obscured set.", ("set", "source", "optics")
    ),
    "Study": _Kind(
        "study", "The paper's whole protocol. A chosen design is evaluated as it is.", ("set", "study", "design")
    ),
}


class TrainPage(Page):
    title = "Train"
    description = "Measure what a network can learn from a set. Training waits while a capture runs."

    def __init__(self, app: AppState) -> None:
        super().__init__(app)
        self.finished: Path | None = None
        self.kind, self._about = choice(dict(_KINDS)), label(role="small", wrap=True)
        self.pickers: dict[Input, Picker] = {
            "set": Picker("Choose an image set"),
            "source": Picker("Choose the sharp source set"),
            "model": Picker("Choose a trained model"),
            "optics": Picker("Choose a design or a PSF", "Design or PSF (*.yaml *.yml *.npy *.tif *.tiff *.png)"),
            "study": Picker("Choose a study file", YAML),
            "design": Picker("Choose a design to evaluate", YAML, "As the study file says"),
        }
        optics = {"optics_learning_rate": "Optics learning rate", "baseline_epochs": "Baseline epochs"}
        self.forms: dict[Kind, SettingsForm[TrainingSettings]] = {
            "classifier": _form_of(ClassifierSettings(), {"task": "Task", **_NETWORK, **_SCHEDULE}),
            "codesign": _form_of(CodesignSettings(), _NETWORK | _SCHEDULE | optics),
            "reconstruct": _form_of(ReconstructSettings(), _SCHEDULE | {"width": "U-Net width"}),
        }
        self.noise = checkbox("Add sensor noise to a noise-free simulation", True)
        self.noise.toggled.connect(app.changed)
        self.start = button("Start", self._start, "primary", "F5")
        self.stop = button("Stop", self._stop, tip="Stop at a checkpoint, from which it can be resumed (Esc)")
        self.report = button("Open the report", self._open_report)
        self.state = label("The curves appear during training.", "muted", wrap=True)
        self.view = TrainingView()
        pickers = {name.title(): picker for name, picker in self.pickers.items()}
        self._inputs = form({"Kind": self.kind, **pickers}, _LABELS_PX)
        self._lay_out()
        for signal in (self.kind.currentIndexChanged, *(picker.changed for picker in self.pickers.values())):
            signal.connect(app.changed)
        for settings in self.forms.values():
            settings.edited.connect(app.changed)  # Resume applies only to the same settings
        self.view.stepped.connect(app.changed)
        app.inventory_changed.connect(self._list_options)

    def refresh(self) -> None:
        kind, running = (
            self.kind.currentData(),
            bool(self.app.training.activity) or self.app.bench.activity is Activity.STUDY,
        )
        self._about.setText(kind.about)
        for name, picker in self.pickers.items():
            self._inputs.setRowVisible(picker, name in kind.inputs)
        for job, settings in self.forms.items():
            settings.setVisible(job == kind.job)
        self.noise.setVisible(kind.job in ("classifier", "evaluate", "reconstruct"))
        self._side.setEnabled(not running)
        self.start.setEnabled(not running and all(self.pickers[name].value for name in kind.inputs if name != "design"))
        self.start.setText("Resume" if not running and self._stopped(self._training()) else "Start")
        self.stop.setEnabled(running)
        self.report.setEnabled(self.finished is not None)

    def status(self) -> tuple[Mark, str]:
        if self.app.training.activity:
            step = self.view.study_step
            return "busy", f"Step {step.number} of {step.total}" if step else "Training"
        return ("ok", "Report ready") if self.finished else ("skipped", "Optional")

    def _lay_out(self) -> None:
        self._side = scrolling(column(card(self._inputs, self._about, *self.forms.values(), self.noise, None)), SIDE_PX)
        controls = row(self.start, self.stop, (self.state, 1), self.report, gap_px=8)
        self.setLayout(row(self._side, (column(controls, (self.view, 1)), 1), gap_px=10))

    def _list_options(self) -> None:
        inventory = self.app.inventory
        self.pickers["set"].set_options(inventory.sets)
        self.pickers["source"].set_options(inventory.sets_of("source"))
        self.pickers["model"].set_options(inventory.models)
        optics: list[Path | str] = [*inventory.designs, *shipped_files("design"), *inventory.twins]
        self.pickers["optics"].set_options(optics, choose_first=False)
        self.pickers["study"].set_options(sorted(shipped_files("study"), reverse=True))
        self.pickers["design"].set_options([*inventory.designs, *shipped_files("design")])

    def _training(self) -> Training:
        kind: _Kind = self.kind.currentData()
        settings = self.forms[kind.job].read() if kind.job in self.forms else None
        inputs = {name: self.pickers[name].value for name in kind.inputs if self.pickers[name].value}
        return Training(kind.job, inputs, settings, self.noise.isChecked())

    def _stopped(self, training: Training) -> Path | None:
        out = self.app.settings.value(training.resume_key, "", str)
        return Path(out) if out and holds_stopped_training(Path(out)) else None

    def _start(self) -> None:
        training = self._training()
        if training.job in self.forms and training.settings is None:
            return
        out = self._stopped(training) or unused_path("models", f"{Path(training.inputs['set']).name}-{training.job}")
        self.app.settings.setValue(training.resume_key, str(out))
        self.finished = None
        self.view.clear()
        set_text(self.state, f"Writing to {out}")
        work, done = in_training_process(train, training, out), partial(self._finish, training, out)
        task = Task(work, Activity.TRAIN, done, self.view.show_view, on_end=self._ended, keep_all=(CurvePoint,))
        submit = partial(self.app.training.submit, task)
        if needs_real_bench(training):
            captures = self.app.bench_call(BenchController.capture_study, training, out)
            self.app.bench.submit(Task(captures, Activity.STUDY, lambda _: submit(), on_end=self._ended))
        else:
            submit()

    def _stop(self) -> None:
        (self.app.bench if self.app.bench.activity is Activity.STUDY else self.app.training).stop()

    def _ended(self, error: LabError | None) -> None:
        if error:
            stopped = isinstance(error, Cancelled)
            set_text(self.state, "Stopped. Resume continues from the checkpoint." if stopped else "Failed.")
        self.app.take_inventory()

    def _finish(self, training: Training, out: Path, metrics: dict[str, Any]) -> None:
        self.finished = out / (LABELS if training.job == "predict" else REPORT_FILE)
        self.app.settings.remove(training.resume_key)
        self.report.setText("Open the labels" if training.job == "predict" else "Open the report")
        if training.job == "predict":
            set_text(self.state, metrics["labels"])
            return
        caveats = (text for name, text in _CAVEATS.items() if metrics.get(name))
        set_text(self.state, ", ".join([f"Done on {metrics['device']}: {out}", *caveats]))
        self.view.show_result(metrics)

    def _open_report(self) -> None:
        if self.finished:
            self.app.open_file(self.finished)


def _form_of(settings: TrainingSettings, labels: dict[str, str]) -> SettingsForm[TrainingSettings]:
    widgets: dict[str, Field] = {
        "backbone": editable_choice("", ("resnet50", "resnet18", "tiny")),
        "input_px": editable_choice("The set's own size", ("128", "64")),
        "weights": editable_choice("", ("imagenet", "random")),
    }
    return SettingsForm(settings, labels, widgets, _LABELS_PX)

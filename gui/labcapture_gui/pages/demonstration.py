"""The live demonstration: a photograph, its capture and its restoration, with the classifiers' answers."""

from pathlib import Path

from PyQt6.QtWidgets import QLineEdit, QWidget

from labcapture.app.controller import BenchController
from labcapture.learning.shown import DemoChoice, DemoFrame
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.widgets.basic import LineLabel, Tile, button, card, checkbox, column, label, row
from labcapture_gui.widgets.findings import ResultFindings
from labcapture_gui.widgets.picker import Picker
from labcapture_gui.widgets.picture import PictureView
from labcapture_gui.widgets.samples import SampleChoice

_CAPTIONS = ("Shown on the DMD", "Captured, upright", "Restored by a Wiener filter")


class DemonstrationPanel(QWidget):
    def __init__(self, app: AppState) -> None:
        super().__init__()
        self._app, self._choice = app, DemoChoice()
        self.frame: DemoFrame | None = None
        self.dataset = Picker("Choose an image set")
        self.task, self.attacker = (
            Picker(f"Choose {name}", none_label="None") for name in ("a task model", "an attacker")
        )
        self.sample = SampleChoice(app, "Sample: as the light shows")
        self.start = button("Start", self._toggle, "primary")
        self.previous = button("Previous", lambda: self._step(-1), key="Left")
        self.next = button("Next", lambda: self._step(1), key="Right")
        self.search, self.restored = QLineEdit(), checkbox("The models see the restoration", key="R")
        self.search.setPlaceholderText("Go to an id")
        self.pictures, self._rate = [PictureView(caption) for caption in _CAPTIONS], LineLabel(role="small")
        self.tiles, self.findings = [Tile(name) for name in ("True label", "Task model", "Attacker")], ResultFindings()
        inputs = {"Set": self.dataset, "Task": self.task, "Attacker": self.attacker}
        header = row(*(part for name, one in inputs.items() for part in (label(name, "muted"), (one, 1))), self.start)
        controls = row(
            self.previous, self.next, self.search, self.restored, (self.sample, 1), (self._rate, 1), gap_px=10
        )
        tiles = row(*((tile, 1) for tile in self.tiles), gap_px=10)
        self.setLayout(column(header, (card((row(*self.pictures), 1), controls), 1), tiles, self.findings))
        self.dataset.changed.connect(app.changed)
        self.restored.toggled.connect(lambda: self._choose(self._choice.image))
        self.search.returnPressed.connect(self._find)
        app.inventory_changed.connect(self._list_options)

    @property
    def running(self) -> bool:
        return self._app.bench.activity is Activity.DEMONSTRATE

    def refresh(self) -> None:
        self.start.setText("Stop" if self.running else "Start")
        self.start.setEnabled(self.running or (self._app.bench_free and bool(self.dataset.value)))
        for picker in (self.dataset, self.task, self.attacker, self.sample):
            picker.setEnabled(not self.running)
        for part in (self.previous, self.next, self.search):
            part.setEnabled(self.running)

    def _list_options(self) -> None:
        self.dataset.set_options(self._app.inventory.sets_of("source"))
        for picker in (self.task, self.attacker):
            picker.set_options(self._app.inventory.models)

    def _toggle(self) -> None:
        app = self._app
        if self.running:
            app.bench.stop()
            return
        self._choice = DemoChoice(0, self.restored.isChecked())
        chosen = self.task.value, self.attacker.value, self.sample.value
        work = app.bench_call(BenchController.demonstrate, Path(self.dataset.value), self._choice, *chosen)
        app.bench.submit(
            Task(work, Activity.DEMONSTRATE, on_view=self._show, on_end=lambda _: app.reload_calibration())
        )

    def _step(self, step: int) -> None:
        self._choose((self.frame.row if self.frame else 0) + step)

    def _find(self) -> None:
        self._choose(self.search.text().strip())
        self.setFocus()  # so that the arrow keys choose images again

    def _choose(self, image: str | int) -> None:
        self._choice = DemoChoice(image, self.restored.isChecked())
        self._app.notify_bench(BenchController.choose_demonstrated, self._choice)

    def _show(self, frame: object) -> None:
        if not isinstance(frame, DemoFrame):
            return
        if not self.frame or frame.findings != self.frame.findings:
            self.findings.set(frame.findings)
        self.frame = frame
        for picture, pixels in zip(self.pictures, (frame.source, frame.capture, frame.restored), strict=True):
            picture.set(pixels)
        for tile, value in zip(self.tiles, (frame.label, frame.task, frame.attacker), strict=True):
            tile.set(str(value or "–"))
        self._rate.setText(f"{frame.id}  ·  {frame.frames_per_s:.1f} fps")

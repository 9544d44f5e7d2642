"""The controls of a simulated bench, for practising the manual steps of a real one."""

from functools import partial

from PyQt6.QtCore import QSignalBlocker
from PyQt6.QtWidgets import QFrame, QGridLayout

from labcapture.app.controller import BenchController
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Task
from labcapture_gui.widgets.basic import button, checkbox, choice, column, fill, form, label, number, row, scrolling
from labcapture_gui.widgets.samples import SampleChoice
from labcapture_hardware.base.operator import DIALS, Dial, Element
from labcapture_hardware.simulated.faults import FAULTS
from labcapture_hardware.simulated.setup import Setup

_FAULT_S = 5.0


class RehearsalPanel(QFrame):
    def __init__(self, app: AppState) -> None:
        super().__init__()
        self._app = app
        self.manual = checkbox("Turn the dials manually", tip="Show a prompt for each turn, as on a real bench")
        self.manual.toggled.connect(self._send_mode)
        self.dials = {dial: number(0, 359.75, 0.25, 2, "°") for dial in DIALS}
        elements: tuple[Element, ...] = ("LP1", "QWP1", "metasurface", "QWP2", "LP2")
        self.inserted = {element: checkbox(element, tip="In the beam") for element in elements}
        grid = QGridLayout()
        for line, (element, box) in enumerate(self.inserted.items()):
            grid.addWidget(box, line, 0, 1, 2 if element == "metasurface" else 1)
            box.toggled.connect(lambda on, element=element: app.notify_bench(BenchController.place, element, on))
            if element != "metasurface":
                grid.addWidget(self.dials[element], line, 1)
                self.dials[element].setWrapping(True)
                self.dials[element].valueChanged.connect(partial(self._turn, element))
        self.sample = SampleChoice(app)
        self.sample.activated.connect(lambda: app.notify_bench(BenchController.swap, self.sample.value))
        self._knobs = number(-30, 30, 0.2, 1, " px"), number(-2, 2, 0.04, 2), number(-2, 2, 0.04, 2)
        for knob in self._knobs:
            knob.valueChanged.connect(self._adjust)
        names = {fault.replace("_", " ").replace("led", "LED").replace("dmd", "DMD"): fault for fault in FAULTS}
        self.fault = choice(dict(names))
        self.cause = button("Inject", self._cause)
        self.repair = button("Repair all", lambda: app.notify_bench(BenchController.repair))
        self.misalign = button("Misalign the bench", self._misalign, tip="Then practise the guided calibration")
        content = column(
            label("Rehearsal", "heading"),
            self.manual,
            label("In the beam, and dials", "strong"),
            grid,
            self.sample,
            form(dict(zip(("Defocus", "Off centre, x", "Off centre, y"), self._knobs, strict=True))),
            self.misalign,
            label("Faults", "strong"),
            self.fault,
            row(self.cause, self.repair),
            None,
        )
        fill(self, row(scrolling(content, 228, (14, 14))), "rehearsal", (0, 0))
        self.hide()
        app.setup_changed.connect(self._show)
        app.changed.connect(lambda: self.misalign.setEnabled(app.bench_free))

    def _show(self, setup: Setup) -> None:
        self._send_mode()
        self.sample.choose(setup.sample)
        values = (*(setup.dials_deg[dial] for dial in DIALS), setup.defocus_px, *setup.decentre)
        for field, value in zip((*self.dials.values(), *self._knobs), values, strict=True):
            with QSignalBlocker(field):
                field.setValue(value)
        for element, box in self.inserted.items():
            with QSignalBlocker(box):
                box.setChecked(element in setup.inserted)

    def _send_mode(self) -> None:
        self._app.notify_bench(BenchController.set_manual_dials, self.manual.isChecked())

    def _turn(self, dial: Dial, reading_deg: float) -> None:
        self._app.notify_bench(BenchController.turn_dial, dial, reading_deg)

    def _adjust(self) -> None:
        defocus, x, y = (knob.value() for knob in self._knobs)
        self._app.notify_bench(BenchController.align, defocus, x, y)

    def _misalign(self) -> None:
        app, text = self._app, "The dials, the focus and the centring are now off. Guided calibration sets them."
        app.misaligned = True
        app.bench.submit(Task(app.bench_call(BenchController.misalign), on_done=lambda _: app.note_posted.emit(text)))

    def _cause(self) -> None:
        self._app.notify_bench(BenchController.cause_fault, self.fault.currentData(), _FAULT_S)

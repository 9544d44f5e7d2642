"""The Calibrate page: each step with its guidance, its live data and its result."""

from functools import partial

from PyQt6.QtWidgets import QMenu, QStackedWidget, QTabWidget

from labcapture.app.controller import BenchController
from labcapture.app.live import Corners
from labcapture.app.views import StepInfo
from labcapture_calibration.results import Picture, Plot, StepResult, StepStarted
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.page import NextStep, Page
from labcapture_gui.pages.roi import RoiPanel
from labcapture_gui.pages.step_list import StepList
from labcapture_gui.pages.step_view import StepView
from labcapture_gui.widgets.basic import LineLabel, button, card, column, empty_state, label, panel, row
from labcapture_gui.widgets.diagram import BenchDiagram
from labcapture_gui.widgets.findings import remedy_of
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.samples import SampleChoice
from labcapture_hardware.base.errors import Cancelled, LabError

_CHECKS = {"check": "Is the calibration outdated?", "state": "Which state is the bench in?"}


class CalibratePage(Page):
    title = "Calibrate"
    description = "Measure the bench. Each step shows its result, and what to do if it fails."

    def __init__(self, app: AppState) -> None:
        super().__init__(app)
        self._steps: dict[str, StepInfo] = {}
        self._unstored: dict[str, StepResult] = {}  # results of the running task
        self._started = ""
        self.list, self.tabs, self._stack = StepList(), QTabWidget(), QStackedWidget()
        self.view, self.roi, self._diagram = StepView(), RoiPanel(app), BenchDiagram()
        self._heading, self._guidance = label(role="heading"), label(role="muted", wrap=True)
        self._needs = LineLabel(role="small")
        self.run_step = button("Run this step", lambda: self.run(self.step), "primary", "F5")
        self.restore = button("Back to the stored settings", lambda: self.run("dials"), tip="Guides you, dial by dial")
        self.run_auto = button("Run the automatic steps", lambda: self.run("auto"), tip="For a bench that is aligned")
        self.run_all = button("Guided calibration", lambda: self.run("all"), tip="With polarisation and focus")
        self.sample = SampleChoice(app, "The sample in the beam")
        self.run_sample = button("Calibrate this sample", lambda: self.run("sample"), tip="Only its obscured state")
        self.report, self.checks = button("Report", self._report), button("Check", lambda: None)
        self._lay_out()
        self.list.chosen.connect(self._choose)
        self.sample.activated.connect(self._choose_sample)
        self.tabs.currentChanged.connect(app.changed)
        self.roi.find_requested.connect(lambda: self.run("geometry"))
        self.roi.accepted.connect(lambda corners: self.run("roi", corners))

    @property
    def step(self) -> str:
        return self.list.step

    @property
    def results(self) -> dict[str, StepResult]:
        stored = {name: result for name, result in self.app.calibration.results.items() if name != self._started}
        return stored | self._unstored

    @property
    def running(self) -> bool:
        return self.app.bench.activity is Activity.CALIBRATE

    def select(self, step: str) -> None:
        self.list.select(step)

    def run(self, step: str, corners: Corners | None = None) -> None:
        work = self.app.bench_call(BenchController.calibrate, step, corners, self.sample.value)
        done = partial(self._conclude, step)
        task = Task(work, Activity.CALIBRATE, done, self._show, self._note, self._ended, keep_all=(StepResult,))
        self.app.bench.submit(task)

    def refresh(self) -> None:
        app = self.app
        self._stack.setCurrentIndex(app.connection is not None)
        if app.connection and not self._steps:
            self._steps = app.connection.steps
            self.list.fill(self._steps)
            self.select("geometry")
        if not self.running and not (app.bench.job and not app.bench.job.task.interruptible):
            self._unstored = {}
        self.list.show_results(self.results, self._started)
        for part in (self.run_step, self.restore, self.run_auto, self.checks, self.sample, self.run_sample):
            part.setEnabled(app.bench_free)
        self.run_sample.setVisible(not self.sample.isHidden())
        self.restore.setVisible(self.step == "polarisation" and app.calibration.has_dial_settings)
        # Without a second screen, the guided calibration fails at the focus step, after the long polarisation step.
        self.run_all.setEnabled(app.bench_free and not (app.connection and app.connection.only_screen))
        self.report.setEnabled(app.bench_free and bool(app.calibration.results))
        if not self.running:
            self.view.show_result(self.results.get(self.step))
        self._diagram.setVisible(self.step == "polarisation" and not self.running and self.step not in self.results)
        self.roi.refresh()

    def status(self) -> tuple[Mark, str]:
        app = self.app
        if self.running:
            return "busy", "Measuring"
        if failed := sum(not result.passed for result in self.results.values()):
            return "warning", f"{failed} step{'s' * (failed > 1)} failed"
        if app.calibration.usable:
            return "ok", f"{app.calibration.sample or 'Done'} {app.calibration.created:%d %b, %H:%M}"
        if app.calibration.results:
            return "skipped", f"{len(app.calibration.results)} of {len(self._steps)} steps"
        return "skipped", "Not calibrated" if app.connection else "Needs a bench"

    def next_step(self) -> NextStep | None:
        app = self.app
        if app.misaligned:
            return NextStep("Align the bench again, and calibrate it.", self.run_all.text(), self.run_all.click)
        if not app.connection or app.calibration.usable:
            return None
        if app.connection.simulated or app.connection.only_screen or app.calibration.has_dial_settings:
            advice = "Calibrate: find the image, the exposure, the blur and the display's response."
            return NextStep(advice, self.run_auto.text(), self.run_auto.click)
        advice = "Align and calibrate. If polarisers and focus are already set, the automatic steps are enough."
        return NextStep(advice, self.run_all.text(), self.run_all.click)

    def wants_live(self) -> bool:
        return self.app.connection is not None and self.tabs.currentWidget() is self.roi

    def _lay_out(self) -> None:
        menu = QMenu(self)
        for name, question in _CHECKS.items():
            menu.addAction(question, lambda name=name: self.run(name))
        self.checks.setMenu(menu)
        actions = panel(
            column(self.run_sample, self.run_auto, self.run_all, row(self.checks, self.report, gap_px=4), gap_px=4)
        )
        steps = panel(column(self.sample, (self.list, 1), actions), "card", (8, 8))
        steps.setFixedWidth(262)
        self.tabs.addTab(self.view, "Result")
        self.tabs.addTab(self.roi, "ROI on the live image")
        heading = row(self._heading, (self._needs, 1), self.restore, self.run_step, gap_px=12)
        step = card(heading, self._guidance, self._diagram, (self.tabs, 1), gap_px=6)
        self._stack.addWidget(empty_state("No bench is connected", "Connect a bench to calibrate it."))
        self._stack.addWidget(panel(row(steps, (step, 1), gap_px=10)))
        self.setLayout(column(self._stack))

    def _choose(self) -> None:
        step, on_image = self._steps[self.step], self.step == "geometry"
        self._heading.setText(step.title)
        needs = [f"in the {step.state} state"] * bool(step.state) + ["guided"] * step.manual
        self._needs.setText(", ".join(needs))
        self._guidance.setText(step.guidance)
        if bar := self.tabs.tabBar():
            bar.setVisible(on_image)
        self.tabs.setCurrentWidget(self.roi if on_image and not self.running else self.view)
        self.view.show_result(self.results.get(self.step))
        self.app.changed.emit()

    def _choose_sample(self) -> None:
        self.app.sample = self.sample.value
        self.app.reload_calibration()

    def _show(self, view: object) -> None:
        if isinstance(view, StepStarted):
            self._started = view.name
            self.app.changed.emit()
        elif isinstance(view, StepResult) and view.code in self._steps:
            self._unstored[view.code] = view
            self.select(view.code)
            self.view.show_result(view)
            self.app.changed.emit()
        elif isinstance(view, Plot | Picture):
            if self._started:
                self.select(self._started)
            self.view.show_live(view)
        self.tabs.setCurrentWidget(self.view)

    def _note(self, text: str) -> None:
        """A step's guidance is on the page already, in full."""
        if all(text != step.guidance for step in self._steps.values()):
            self.app.note_posted.emit(text)

    def _ended(self, error: LabError | None) -> None:
        if error and not isinstance(error, Cancelled) and self._started in self._steps.keys() - self._unstored.keys():
            self.select(self._started)
            self.tabs.setCurrentWidget(self.view)
        self._started = ""
        self.app.reload_calibration()
        if isinstance(error, Cancelled):
            self.app.note_posted.emit(f"Stopped. {error.remedy or 'The stored calibration is unchanged.'}")

    def _conclude(self, step: str, results: tuple[StepResult, ...]) -> None:
        failed = [result for result in results if not result.passed]
        self.app.misaligned &= bool(failed) or step not in ("all", "polarisation")
        if step in ("geometry", "roi") and not failed:
            self.select("geometry")
            self.tabs.setCurrentWidget(self.roi)
        if failed and failed[0].code in self._steps:
            self.select(failed[0].code)
            self.tabs.setCurrentWidget(self.view)
        elif failed:
            self.app.failed.emit(LabError(failed[0].detail, remedy_of(failed[0])))
        else:
            doubts = "; ".join(result.title for result in results if result.status != "ok")
            text = f"No step failed. See: {doubts}." if doubts else f"All {len(results)} steps passed."
            self.app.note_posted.emit(results[0].detail if len(results) == 1 else text)

    def _report(self) -> None:
        work = self.app.bench_call(BenchController.calibration_report, self.app.calibration.sample)
        self.app.bench.submit(Task(work, Activity.REPORT, self.app.open_file))

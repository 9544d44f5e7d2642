"""The Calibrate page: each step with its guidance, its live data and its verdict."""

from PyQt6.QtCore import QSize, Qt
from PyQt6.QtWidgets import QListWidget, QMenu, QStackedWidget, QTabWidget

from labcapture.app.live import Corners
from labcapture.app.station_views import StepInfo
from labcapture_calibration.results import Picture, Plot, StepResult
from labcapture_gui.lab import Lab
from labcapture_gui.pages.page import NextStep, Page
from labcapture_gui.pages.roi import RoiPanel
from labcapture_gui.pages.step_view import StepView
from labcapture_gui.widgets.basic import Line, button, card, column, empty_state, label, panel, row
from labcapture_gui.widgets.diagram import BenchDiagram
from labcapture_gui.widgets.marks import Mark, mark_icon
from labcapture_gui.wording import reworded
from labcapture_hardware.base.errors import Cancelled, LabError

_CALIBRATING = "Calibrating"
_CHECKS = {"check": "Is the calibration stale?", "state": "Which state is the bench in?"}


class CalibratePage(Page):
    title = "Calibrate"
    purpose = "Measure the bench. Each step says what it found, and what to do if that is not good enough."

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self._steps: dict[str, StepInfo] = {}
        self._fresh: dict[str, StepResult] = {}  # of the running task, and not stored yet
        marks: tuple[Mark, ...] = ("ok", "failed", "skipped")
        self._icons = {mark: mark_icon(mark) for mark in marks}
        self.list, self.tabs, self._stack = QListWidget(), QTabWidget(), QStackedWidget()
        self.view, self.roi, self._diagram = StepView(), RoiPanel(lab), BenchDiagram()
        self._heading, self._guidance = label(role="heading"), label(role="muted", wrap=True)
        self._needs = Line(role="small")
        self.run_step = button("Run this step", lambda: self.run(self.step), "primary", "F5")
        self.run_auto = button("Run the automatic steps", lambda: self.run("auto"), tip="For a bench that is aligned")
        self.run_all = button("Guide me through all", lambda: self.run("all"), tip="With polarisation and focus")
        self.report, self.checks = button("Report", self._report), button("Check", lambda: None)
        self._lay_out()
        self.list.currentRowChanged.connect(self._choose)
        self.tabs.currentChanged.connect(lab.changed)
        self.roi.find_wanted.connect(lambda: self.run("geometry"))
        self.roi.adopted.connect(lambda corners: self.run("roi", corners))

    @property
    def step(self) -> str:
        return list(self._steps)[self.list.currentRow()] if self._steps else ""

    @property
    def results(self) -> dict[str, StepResult]:
        return self.lab.calibrated.results | self._fresh

    def select(self, step: str) -> None:
        self.list.setCurrentRow(list(self._steps).index(step))

    def run(self, step: str, corners: Corners | None = None) -> None:
        self.lab.on_bench(
            _CALIBRATING,
            "calibrate",
            {"step": step, "corners": corners},
            on_view=self._show,
            on_end=self._ended,
            on_done=self._conclude,
            every=(StepResult,),
        )

    def refresh(self) -> None:
        lab = self.lab
        self._stack.setCurrentIndex(lab.connection is not None)
        if lab.connection and not self._steps:
            self._steps = lab.connection.steps
            self.list.addItems(step.title for step in self._steps.values())
            self.select("geometry")
        running = lab.bench.title == _CALIBRATING
        if not running and not (lab.bench.job and not lab.bench.job.task.gives_way):
            self._fresh = {}
        for place, name in enumerate(self._steps):
            if item := self.list.item(place):
                result = self.results.get(name)
                item.setIcon(self._icons["skipped" if result is None else "ok" if result.passed else "failed"])
        for part in (self.run_step, self.run_auto, self.checks):
            part.setEnabled(lab.bench_free)
        # The guide would fail at the focus, after all the polarisation's turns: a live score needs a second screen.
        self.run_all.setEnabled(lab.bench_free and not (lab.connection and lab.connection.only_screen))
        self.report.setEnabled(lab.bench_free and bool(lab.calibrated.results))
        if not running:
            self.view.show_result(self.results.get(self.step))
        self._diagram.setVisible(self.step == "polarisation" and not running and self.step not in self.results)
        self._guidance.setVisible(not running)
        self.roi.refresh()

    def standing(self) -> tuple[Mark, str]:
        lab = self.lab
        if lab.bench.title == _CALIBRATING:
            return "busy", "Measuring"
        if failed := sum(not result.passed for result in lab.calibrated.results.values()):
            return "warning", f"{failed} step{'s' * (failed > 1)} failed"
        if lab.calibrated.usable:
            return "ok", f"Done {lab.calibrated.created:%d %b, %H:%M}"
        if lab.calibrated.results:
            return "skipped", f"{len(lab.calibrated.results)} of {len(self._steps)} steps"
        return "skipped", "Not calibrated" if lab.connection else "Needs a bench"

    def next_step(self) -> NextStep | None:
        lab = self.lab
        if not lab.connection or lab.calibrated.usable:
            return None
        if lab.connection.simulated or lab.connection.only_screen or "polarisation" in lab.calibrated.results:
            advice = "Calibrate: find the image, the exposure, the blur and the display's response."
            return NextStep(advice, self.run_auto.text(), self.run_auto.click)
        advice = "Align and calibrate. If polarisers and focus are already set, the automatic steps will do."
        return NextStep(advice, self.run_all.text(), self.run_all.click)

    def wants_live(self) -> bool:
        return self.lab.connection is not None and self.tabs.currentWidget() is self.roi

    def _lay_out(self) -> None:
        menu = QMenu(self)
        for name, question in _CHECKS.items():
            menu.addAction(question, lambda name=name: self.run(name))
        self.checks.setMenu(menu)
        self.list.setIconSize(QSize(14, 14))
        self.list.setAccessibleName("Calibration steps")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setMinimumHeight(40)
        actions = panel(column(self.run_auto, self.run_all, row(self.checks, self.report, gap_px=4), gap_px=4))
        steps = panel(column((self.list, 1), actions), "card", (8, 8))
        steps.setFixedWidth(262)
        self.tabs.addTab(self.view, "Result")
        self.tabs.addTab(self.roi, "ROI on the live image")
        heading = row(self._heading, (self._needs, 1), self.run_step, gap_px=12)
        step = card(heading, self._guidance, self._diagram, (self.tabs, 1), gap_px=6)
        self._stack.addWidget(
            empty_state("No bench is connected", "A calibration belongs to a bench. Connect one first.")
        )
        self._stack.addWidget(panel(row(steps, (step, 1), gap_px=10)))
        self.setLayout(column(self._stack))

    def _choose(self) -> None:
        step, on_image = self._steps[self.step], self.step == "geometry"
        self._heading.setText(step.title)
        needs = [f"in the {step.state} state"] * bool(step.state) + ["guided"] * step.by_hand
        self._needs.setText(", ".join(needs))
        self._guidance.setText(reworded(step.guidance))
        if bar := self.tabs.tabBar():
            bar.setVisible(on_image)
        self.tabs.setCurrentWidget(self.roi if on_image and self.lab.bench.title != _CALIBRATING else self.view)
        self.view.show_result(self.results.get(self.step))
        self.lab.changed.emit()

    def _show(self, view: object) -> None:
        job = self.lab.bench.job
        under_way = [name for name, step in self._steps.items() if job and job.stage == f"Calibrating: {step.title}"]
        if isinstance(view, StepResult) and view.code in self._steps:
            self._fresh[view.code] = view
            self.select(view.code)
            self.view.show_result(view)
            self.lab.changed.emit()
        elif isinstance(view, Plot | Picture):
            if under_way or (job and "polarisation" in job.stage):
                self.select(under_way[0] if under_way else "polarisation")
            if isinstance(view, Plot) or self.step != "polarisation":  # whose frames are mostly of a null
                self.view.show_live(view)
        self.tabs.setCurrentWidget(self.view)

    def _ended(self, error: LabError | None) -> None:
        self.lab.reload_calibration()
        if isinstance(error, Cancelled):
            self.lab.told.emit("Stopped. The stored calibration stands.")

    def _conclude(self, results: tuple[StepResult, ...]) -> None:
        failed = [result for result in results if not result.passed]
        if any(result.code == "geometry" for result in results) and len(results) <= 4 and not failed:
            self.select("geometry")
            self.tabs.setCurrentWidget(self.roi)
        if failed and failed[0].code in self._steps:
            self.select(failed[0].code)
            self.tabs.setCurrentWidget(self.view)
        elif failed:
            self.lab.failed.emit(LabError(failed[0].detail, failed[0].remedy))
        else:
            self.lab.told.emit(results[0].detail if len(results) == 1 else f"All {len(results)} steps passed.")

    def _report(self) -> None:
        self.lab.on_bench("Writing the report", "calibration_report", on_done=self.lab.open_file)

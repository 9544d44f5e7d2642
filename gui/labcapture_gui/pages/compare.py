"""The Compare page: process a run, simulate its source, compare the two, and fit a twin."""

from collections.abc import Callable
from pathlib import Path

from labcapture.app import analysis
from labcapture.app.analysis import CompareInputs, CompareOutputs, Written
from labcapture.app.inventory import FoundRun
from labcapture.runtime.results import REPORT_FILE
from labcapture.runtime.shipped import shipped_files
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.design import submit_audit
from labcapture_gui.pages.page import SIDE_PX, NextStep, Page
from labcapture_gui.pages.scores import ScoresPanel
from labcapture_gui.widgets.basic import button, card, checkbox, choice, column, form, label, row, scrolling
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import Picker
from labcapture_hardware.base.progress import Progress

_LABELS_PX, _WIDEST_PX = 68, 480
_OPTICS = "Design, PSF or twin (*.yaml *.yml *.npy *.tif *.tiff *.png)"


class ComparePage(Page):
    title = "Compare"
    description = "Compare the captures with a simulation of the same optics."

    def __init__(self, app: AppState) -> None:
        super().__init__(app)
        self._filled_for: Path | None = None
        self.run, self.source = Picker("Choose a run"), Picker("Choose the set that was shown")
        self.optics = Picker("Choose a design, a PSF or a twin's twin.yaml", _OPTICS)
        self.simulated, self.captured = Picker("Choose the simulated set"), Picker("Choose the captured set")
        self.recipe = choice({"Red sites, corrected": "red", "As in the paper": "paper"})
        self.normalize = choice(
            {
                "By the brightest area": "robust",
                "By the brightest pixel": "peak",
                "By its range": "minmax",
                "None": "none",
            }
        )
        self.halo = checkbox("With halo", tip="Crop wider, to include the blur's halo")
        self.like = checkbox("As captured", True, tip="Use the captures' PSF orientation, shift, crop and sampling")
        self.partial = checkbox("Use the shared ids only", tip="Needed for a run that is not complete")
        self.all = button("Process, simulate and compare", self._run_all, "primary", "F5")
        self.process = button("Process", lambda: self._submit(analysis.process, Activity.PROCESS), "chip")
        self.simulate = button("Simulate", lambda: self._submit(analysis.simulate, Activity.SIMULATE), "chip")
        self.compare = button("Compare", lambda: self._submit(analysis.compare, Activity.COMPARE), "chip")
        self.fit = button("Fit a twin", self._fit, "chip", tip="Fit the simulator, and list the sources of error")
        self.audit = button("Audit", self._audit, "chip", tip="Find how much the captures reveal of their source")
        self.scores = ScoresPanel(app)
        self._lay_out()
        self.run.changed.connect(self._fill_in_from_run)
        for picker in (self.source, self.optics, self.simulated, self.captured):
            picker.changed.connect(app.changed)
        app.inventory_changed.connect(self._list_options)

    def select_run(self, run: Path) -> None:
        self.run.choose(run)
        self.scores.picker.choose("")

    def refresh(self) -> None:
        run, source, optics = self.run.value, self.source.value, self.optics.value
        for action, ready in (
            (self.all, run and source and (optics or self._unobscured())),
            (self.process, run),
            (self.simulate, source and optics),
            (self.compare, self.simulated.value and self.captured.value),
            (self.fit, source and self.captured.value),
            (self.audit, source and self.captured.value),
        ):
            action.setEnabled(bool(ready) and not self.app.analysis.activity)

    def status(self) -> tuple[Mark, str]:
        activity = self.app.analysis.activity
        if activity in (Activity.PROCESS, Activity.SIMULATE, Activity.COMPARE, Activity.FIT):
            return "busy", activity.value
        if browser := self.scores.browser:
            summary = browser.comparison.summary
            return "ok" if all(one.passed for one in summary.findings) else "warning", f"SSIM {summary.ssim_mean:.3f}"
        return "skipped", "Not compared yet" if self.run.value else "Needs a run"

    def next_step(self) -> NextStep | None:
        if self.scores.browser:
            step = NextStep("The comparison is ready.", "Open the report", self.scores.report.click)
            return step if self.isVisible() else None  # on another page it would be taken for that page's report
        if not self.run.value:
            return None
        if not self.optics.value and not self._unobscured():
            advice = "Choose a design or a PSF to simulate with. The calibration's PSF step measures one."
            return NextStep(advice, "Choose…", self.optics.browse.click)
        return NextStep("Compare the run with a simulation.", "Process, simulate and compare", self.all.click)

    def _lay_out(self) -> None:
        steps = column(
            self.all,
            card(
                row(label("1  Captures", "strong"), None, self.halo, self.process),
                form({"Run": self.run, "Recipe": self.recipe}, _LABELS_PX),
            ),
            card(
                row(label("2  Simulation", "strong"), None, self.like, self.simulate),
                form({"Source": self.source, "Optics": self.optics}, _LABELS_PX),
            ),
            card(
                row(label("3  Scores", "strong"), None, self.audit, self.fit, self.compare, gap_px=4),
                form({"Simulated": self.simulated, "Captured": self.captured, "Normalise": self.normalize}, _LABELS_PX),
                self.partial,
            ),
            None,
        )
        side = scrolling(steps, SIDE_PX)
        side.setMaximumWidth(_WIDEST_PX)  # results have long names
        self.setLayout(row((side, 1), (self.scores, 2), gap_px=10))

    def _chosen_run(self) -> FoundRun | None:
        return self.app.inventory.runs.get(Path(self.run.value))

    def _unobscured(self) -> bool:
        run = self._chosen_run()
        return run is not None and not run.obscured

    def _list_options(self) -> None:
        inventory = self.app.inventory
        self.source.set_options(inventory.sets_of("source"))
        self.optics.set_options([*shipped_files("design"), *inventory.designs, *inventory.twins], choose_first=False)
        self.simulated.set_options(inventory.sets_of("simulation", "source", "reconstruction"), choose_first=False)
        self.captured.set_options(inventory.sets_of("lab"), choose_first=False)
        self.run.set_options(inventory.runs)
        self._fill_in_from_run()

    def _fill_in_from_run(self) -> None:
        """The run's source, optics and sets are filled in once, and may then be changed."""
        run = self._chosen_run()
        if run and run.path != self._filled_for:
            self._filled_for = run.path
            self.source.choose(run.dataset)
            self.optics.choose(run.optics)
            captured, simulated = self.app.inventory.made_from(run.path)
            self.simulated.choose((simulated or "") if run.obscured else run.dataset)
            self.captured.choose(captured or "")
        self.app.changed.emit()

    def _inputs(self) -> CompareInputs:
        paths = self.run.value, self.source.value, self.optics.value, self.simulated.value, self.captured.value
        recipe, halo, like = self.recipe.currentData(), self.halo.isChecked(), self.like.isChecked()
        return CompareInputs(*paths, recipe, halo, like, self.normalize.currentData(), self.partial.isChecked())

    def _run_all(self) -> None:
        self.scores.picker.choose("")  # earlier scores must not be mistaken for this run's
        self._submit(analysis.process_simulate_compare, Activity.COMPARE)

    def _submit(self, step: Callable[[Progress, CompareInputs], CompareOutputs], activity: Activity) -> None:
        self.app.write_result(Task(self.app.analysis_call(step, self._inputs()), activity, self._show, self._show))

    def _show(self, outputs: object) -> None:
        if isinstance(outputs, CompareOutputs):
            for picker, path in zip((self.captured, self.simulated, self.scores.picker), outputs, strict=True):
                if path:
                    picker.choose(path)

    def _audit(self) -> None:
        submit_audit(self.app, self.source.value, captured=self.captured.value)

    def _fit(self) -> None:
        work = self.app.analysis_call(analysis.fit_twin, self._inputs())
        self.app.write_result(Task(work, Activity.FIT, self._fitted))

    def _fitted(self, twin: Written) -> None:
        self.optics.choose(twin.path)
        heading, report = "The twin is fitted, and is now chosen as the optics.", twin.path / REPORT_FILE
        detail = "\n".join([twin.summary, "; ".join(finding.heading for finding in twin.findings)]).strip()
        self.app.notice_posted.emit(heading, detail, "Open its report", lambda: self.app.open_file(report))

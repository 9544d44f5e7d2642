"""The Compare page: process a run, simulate its source, compare the two, and fit a twin."""

from collections.abc import Callable
from pathlib import Path

from labcapture.app.inventory import FoundRun, fresh_path, optics_argument
from labcapture.runtime.shipped import shipped_files
from labcapture_gui.lab import Lab
from labcapture_gui.pages.page import SIDE_PX, NextStep, Page
from labcapture_gui.pages.scores import ScoresPanel
from labcapture_gui.widgets.basic import button, card, choice, column, form, label, row, scrolling, tick
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import Picker

_NAMES_PX = 68
_OPTICS = "Design, PSF or twin (*.yaml *.yml *.npy *.tif *.tiff *.png)"


def _nothing() -> None:
    pass


class ComparePage(Page):
    title = "Compare"
    purpose = "Set the captures against a simulation of the same optics."

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self._followed: Path | None = None
        self.run, self.source = Picker("Choose a run"), Picker("Choose the set that was shown")
        self.optics = Picker("Choose a design, a PSF or a twin's twin.yaml", _OPTICS)
        self.simulated, self.captured = Picker("Choose the simulated set"), Picker("Choose the captured set")
        self.recipe = choice({"Red sites, corrected": "red", "The paper's": "paper"})
        self.normalize = choice({"By each image's peak": "peak", "Over its range": "minmax", "Not at all": "none"})
        self.halo = tick("With halo", tip="Crop wider, to hold the blur's halo")
        self.like = tick("As captured", True, tip="Apply the captured set's PSF orientation, shift, crop and sampling")
        self.partial = tick("Use the shared ids only", tip="Needed for a run that is not complete")
        self.all = button("Process, simulate and compare", self.do_all, "primary", "F5")
        self.process = button("Process", self._process, "chip")
        self.simulate = button("Simulate", self._simulate, "chip")
        self.compare = button("Compare", self._compare, "chip")
        self.fit = button("Fit a twin", self._fit, "chip", tip="Fit the simulator to the captures, and explain the gap")
        self.scores = ScoresPanel(lab)
        self._lay_out()
        self.run.changed.connect(self._follow_run)
        for picker in (self.source, self.optics, self.simulated, self.captured):
            picker.changed.connect(lab.changed)
        lab.inventoried.connect(self._offer)

    def take_run(self, run: Path) -> None:
        self.run.choose(run)
        self.scores.picker.choose("")

    def do_all(self) -> None:
        """An unobscured run is set against its source, with no simulation."""
        self.scores.picker.choose("")  # so that earlier scores cannot pass for this run's
        if self._sharp():
            self.simulated.choose(self.source.value)
            self._process(self._compare)
        else:
            self._process(lambda: self._simulate(self._compare))

    def refresh(self) -> None:
        run, source, optics = self.run.value, self.source.value, self.optics.value
        for action, ready in (
            (self.all, run and source and (optics or self._sharp())),
            (self.process, run),
            (self.simulate, source and optics),
            (self.compare, self.simulated.value and self.captured.value),
            (self.fit, source and self.captured.value),
        ):
            action.setEnabled(bool(ready) and not self.lab.desk.title)

    def standing(self) -> tuple[Mark, str]:
        if self.lab.desk.title in ("Processing", "Simulating", "Comparing", "Fitting a twin"):
            return "busy", self.lab.desk.title
        if browser := self.scores.browser:
            return "ok", f"SSIM {browser.comparison.summary.ssim_mean:.3f}"
        return "skipped", "Not compared yet" if self.run.value else "Needs a run"

    def next_step(self) -> NextStep | None:
        if self.scores.browser:
            return NextStep("The report is ready.", "Open the report", self.scores.report.click)
        if not self.run.value:
            return None
        if not self.optics.value and not self._sharp():
            advice = "Choose a design or a PSF to simulate with. The calibration's PSF step measures one."
            return NextStep(advice, "Choose…", self.optics.browse.click)
        return NextStep("Compare the run with a simulation.", "Process, simulate and compare", self.all.click)

    def _lay_out(self) -> None:
        steps = column(
            self.all,
            card(
                row(label("1  Captures", "strong"), None, self.halo, self.process),
                form({"Run": self.run, "Recipe": self.recipe}, _NAMES_PX),
            ),
            card(
                row(label("2  Simulation", "strong"), None, self.like, self.simulate),
                form({"Source": self.source, "Optics": self.optics}, _NAMES_PX),
            ),
            card(
                row(label("3  Scores", "strong"), None, self.fit, self.compare, gap_px=4),
                form({"Simulated": self.simulated, "Captured": self.captured, "Normalise": self.normalize}, _NAMES_PX),
                self.partial,
            ),
            None,
        )
        self.setLayout(row(scrolling(steps, SIDE_PX), (self.scores, 1), gap_px=10))

    def _run(self) -> FoundRun | None:
        return self.lab.inventory.runs.get(Path(self.run.value))

    def _sharp(self) -> bool:
        run = self._run()
        return run is not None and not run.obscured

    def _offer(self) -> None:
        inventory = self.lab.inventory
        self.source.offer(inventory.sets_of("source"))
        self.optics.offer([*shipped_files("design"), *inventory.designs, *inventory.twins], choose_first=False)
        self.simulated.offer(inventory.sets_of("simulation", "source", "reconstruction"), choose_first=False)
        self.captured.offer(inventory.sets_of("lab"), choose_first=False)
        self.run.offer(inventory.runs)
        self._follow_run()

    def _follow_run(self) -> None:
        """A run knows its source and its optics. They are filled in once, and may then be changed."""
        run = self._run()
        if run and run.path != self._followed:
            self._followed = run.path
            self.source.choose(run.dataset)
            self.optics.choose(run.optics)
            self.simulated.choose("")
            self.captured.choose("")
        self.lab.changed.emit()

    def _make(
        self, title: str, function: str, out: Path, picker: Picker, then: Callable[[], object], **arguments: object
    ) -> None:
        def made(_: str) -> None:
            picker.choose(out)
            then()

        self.lab.at_desk(title, function, {**arguments, "out": out}, made)

    def _process(self, then: Callable[[], object] = _nothing) -> None:
        run = Path(self.run.value)
        arguments = {"run": run, "recipe": self.recipe.currentData(), "halo": self.halo.isChecked()}
        out = fresh_path("sets", f"{run.name}-lab")
        self._make("Processing", "labcapture.capture.process:process_run", out, self.captured, then, **arguments)

    def _simulate(self, then: Callable[[], object] = _nothing) -> None:
        source, optics = Path(self.source.value), optics_argument(self.optics.value)
        alike = self.like.isChecked() and self.captured.value and "twin" not in optics
        like = {"like": Path(self.captured.value)} if alike else {}
        function, out = "labcapture.optics.simulate:simulate_set", fresh_path("sets", f"{source.name}-simulated")
        self._make("Simulating", function, out, self.simulated, then, source=source, **optics, **like)

    def _compare(self) -> None:
        a, b = Path(self.simulated.value), Path(self.captured.value)
        arguments = {"normalize": self.normalize.currentData(), "allow_partial": self.partial.isChecked()}
        function, out = "labcapture.compare.sets:compare_sets", fresh_path("reports", b.name)
        self._make("Comparing", function, out, self.scores.picker, _nothing, a=a, b=b, **arguments)

    def _fit(self) -> None:
        lab, captured = self.lab, Path(self.captured.value)
        out = fresh_path("models", f"{captured.name}-twin")
        arguments: dict[str, object] = {
            "source": Path(self.source.value),
            "lab": captured,
            "out": out,
            "design": optics_argument(self.optics.value).get("design") or None,
            "allow_partial": self.partial.isChecked(),
        }

        def fitted(summary: str) -> None:
            self.optics.choose(out)
            heading = "The twin is fitted, and is now chosen as the optics."
            lab.offered.emit(
                heading,
                " ".join(summary.splitlines()[:2]),
                "Open its report",
                lambda: lab.open_file(out / "report.html"),
            )

        lab.at_desk("Fitting a twin", "labcapture.twin.fit:fit_twin", arguments, fitted)

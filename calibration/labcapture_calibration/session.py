"""Running steps on a bench: bringing it into each step's state, and keeping the results."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import numpy as np

from labcapture_calibration.failures import remembering_failure, set_failure
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.measurements.image_position import adopt_geometry
from labcapture_calibration.measurements.match import design_digest
from labcapture_calibration.measurements.polarisation_steps import swap_plates
from labcapture_calibration.measurements.staleness import CalibrationCheck, check_calibration, devices_of
from labcapture_calibration.probing.guard import MAX_REPEATS, Disturbed
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.states import NotSharp, bring_into, observe, state_of
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult, StepStarted
from labcapture_calibration.samples import calibration_of
from labcapture_calibration.steps import PHOTOMETRIC, STEPS, forget, with_needs
from labcapture_calibration.store import store_calibration
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import BenchState, DmdMode

_MAX_CURVE_CHANGE_DN = 40
_UNNOTICED_MEASUREMENTS = 150


class Session:
    """Nothing is saved before `store`, except dial settings: the operator needs half an hour to find those."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.done: dict[str, StepResult] = {}
        self._observed: Observation | None = None
        self._state: BenchState | None = None
        self._finished: dict[str, int] = {}  # the guard's count at the end of each step in this state
        self._between_states = False  # an alignment ends with LP2 at its null and the metasurface out

    @property
    def calibration(self) -> Calibration:
        return self.probe.calibration

    @property
    def observed(self) -> Observation:
        if self._observed is None:
            with self._guarded():
                self._observed = observe(self.probe)
        return self._observed

    def discard_observation(self) -> None:
        self._observed = self._state = None

    def found_state(self, expected: BenchState) -> BenchState | None:
        """Any other is confirmed, since a disturbed frame must not make the operator turn a dial the wrong way."""
        if state_of(self.probe, self.observed) != expected:
            with self._guarded(), self.probe.guard.carefully():
                self._observed = observe(self.probe)
        return state_of(self.probe, self.observed)

    def enter(self, state: BenchState) -> bool:
        """Return whether the bench had to be changed."""
        if state == self._state:
            return False
        changes, observed = self.found_state(state) != state or self._between_states, self.observed
        self.discard_observation()
        if changes:
            self._between_states = False
            self._finished.clear()
            with self._guarded(), self.probe.guard.carefully():
                observed = bring_into(self.probe, observed, state)
        self._observed, self._state = observed, state
        return changes

    def assume_obscured(self) -> None:
        """A dial is offset on purpose, so the light need not look as it does in the obscured state."""
        self._observed, self._state = None, "obscured"
        self._finished.clear()  # a disturbance must not repeat them with the dials as they are now

    def check(self, state: BenchState, mode: DmdMode = "video") -> CalibrationCheck:
        checks: list[CalibrationCheck] = []

        def measure(probe: Probe, observed: Observation) -> StepResult:
            checks.append(check_calibration(probe, observed, state, mode))
            return checks[-1].result

        self.measured(measure)
        return checks[-1]

    def measured(self, measure: Callable[[Probe, Observation], StepResult]) -> StepResult:
        """Measure something that is not kept."""
        return self.probe.guard.steadily(lambda: self._confirmed(measure), self._look_again)

    def forget(self, names: Iterable[str]) -> None:
        framed = self.calibration.framing is not None
        self.probe.calibration = forget(self.calibration, names)
        if framed and self.calibration.framing is None:
            self.discard_observation()  # it covered only the old ROI

    def run(self, names: Iterable[str]) -> None:
        """Run these steps, even if they have results, and any missing steps that they need."""
        names, curve = list(names), self.calibration.camera_curve
        if {"leak", "leak-source"}.intersection(names) and self.match_is_due():
            names.append("match")  # only light beyond the design's counts as a leak
        self.forget(names + [invalidated for name in names for invalidated in STEPS[name].invalidates])
        plan = with_needs(names, self.calibration)
        passing_through = any(STEPS[name].state == "obscured" for name in plan)
        repeats: Counter[str] = Counter()
        while plan:
            name = plan.pop(0)
            if name in ("exposure-reference", "proof-reference") and passing_through and self.observed.saturated:
                self.probe.progress.note("The light saturates a reference capture, but may suit an obscured one.")
            elif name == "timing" and "halo" in plan and self.observed.saturated:
                plan.append(name)  # the light may suit the obscured state
            elif name not in self.calibration.results:
                try:
                    with remembering_failure(self.probe.bench.folder, name):
                        self._run_one(name)
                except Disturbed:
                    if repeats[name] == MAX_REPEATS:
                        raise
                    repeats[name] += 1
                    plan = with_needs([*self._forget_recent(name), *plan], self.calibration)
                    continue
                if name == "geometry":
                    self.probe.guard.reset()  # it can watch the ROI now, and not the whole sensor
                if name == "linearity":
                    self._follow_curve(curve)

    def match_is_due(self) -> bool:
        predicted_psf, match = self.probe.predicted_psf, self.calibration.psf_match
        return predicted_psf is not None and (match is None or match.design != design_digest(predicted_psf))

    def adopt(self, geometry: Geometry) -> None:
        self.forget(["geometry"])
        self.observed.require_light()
        self._keep(adopt_geometry(self.probe, self.observed, geometry))

    def review_handedness(self) -> None:
        """Report what the latest match says of it, without asking for any turn."""
        self._keep(STEPS["handedness"].measure(self.probe, self.observed))

    def store(self) -> Calibration:
        self.probe.calibration = store_calibration(self.probe.bench.folder, self.calibration)
        return self.calibration

    def _run_one(self, name: str) -> None:
        step = STEPS[name]
        self.probe.progress.start(f"Calibrating: {step.title}")
        self.probe.progress.show(StepStarted(name))
        if step.manual:
            self.probe.progress.note(step.guidance)
        with suppress(*([NotSharp] if name == "focus" else [])):
            if step.state:
                self.enter(step.state)
        if name == "handedness":
            self._correct_handedness()
        if step.manual:
            if name != "polarisation":
                self.observed.require_light()
            self._keep(step.measure(self.probe, self.observed))
            self.discard_observation()
            self._finished.clear()
        else:
            self._keep(self._confirmed(step.measure))
            self._finished[name] = self.probe.guard.measurements
        if name == "polarisation":
            self._between_states = True
            self.store()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self.probe.bench.unattended(), self.probe.guard.watching():
            yield

    def _confirmed(self, measure: Callable[[Probe, Observation], StepResult]) -> StepResult:
        """A failure counts only if a disturbance is ruled out. Otherwise this raises `Disturbed`."""
        with self._guarded():
            try:
                self.observed.require_light()
                result = measure(self.probe, self.observed)
            except BenchError:
                self.probe.guard.suspect()
                raise
            if not result.passed or any(value.status == "failed" for value in result.values):
                self.probe.guard.suspect()
            return result

    def _look_again(self) -> None:
        self.probe.set_mode("video")
        self._observed = None

    def _forget_recent(self, name: str) -> list[str]:
        """Forget this step, and those that a disturbance may have affected before it was noticed."""
        since = self.probe.guard.measurements - _UNNOTICED_MEASUREMENTS
        again = [name, *(step for step, at in self._finished.items() if at > since)]
        self._finished.clear()
        known = set(self.calibration.results)
        self.forget(again)
        self._look_again()
        return [name, *known - set(self.calibration.results)]

    def _follow_curve(self, before: Array) -> None:
        """Light that was measured through another curve of the camera must be measured again."""
        now = self.calibration.camera_curve
        if now.size:
            self.discard_observation()
        if now.size != before.size or np.abs(now - before).max(initial=0) > _MAX_CURVE_CHANGE_DN:
            self.forget(PHOTOMETRIC)

    def _correct_handedness(self) -> None:
        if self.probe.predicted_psf is None:
            return
        if "match" not in self.calibration.results:
            self.run(["match"])
        if self.calibration.psf_match and self.calibration.psf_match.handedness == -1:
            measured = set(self.calibration.results)
            self.forget(["halo"])
            invalidated = measured - {*self.calibration.results, "leak-source"}
            swap_plates(self.probe)
            if self.calibration.polarisation:  # the dial settings that were reported are now 90° off
                self._keep(self.calibration.results["polarisation"])
            self.store()
            self.discard_observation()
            self.run(invalidated)

    def _keep(self, result: StepResult) -> None:
        self.probe.record(results=self.calibration.results | {result.code: result})
        self.done[result.code] = result
        set_failure(self.probe.bench.folder, result.code, None if result.passed else result)
        self.probe.progress.show(result)


def stored_or_blank(bench: Bench) -> Calibration:
    """The calibration of the bench's sample. One for another image size cannot be used, so a blank one replaces it."""
    stored, size = calibration_of(bench.config, bench.folder, bench.sample), {"image_px", "mirrors_per_pixel"}
    if stored and stored.devices.model_dump(include=size) == bench.config.model_dump(include=size):
        return stored
    return blank_calibration(bench, stored)


def blank_calibration(bench: Bench, earlier: Calibration | None = None) -> Calibration:
    """An empty calibration that keeps what only the operator could renew.

    That is the dial settings and any accepted sharp light, and with the same devices the results of the guided steps.
    """
    now = datetime.now(UTC)
    blank = Calibration(bench=bench.config.name, created=now, simulated=bench.simulated, devices=devices_of(bench))
    blank = blank.replace(sample=bench.sample)
    if earlier is None:
        return blank
    guided = [name for name, step in STEPS.items() if step.manual and not step.needs]
    kept = guided if earlier.devices == blank.devices else ["polarisation"]
    results = {name: earlier.results[name] for name in kept if name in earlier.results}
    return blank.replace(polarisation=earlier.polarisation, sharp_core=earlier.sharp_core, results=results)

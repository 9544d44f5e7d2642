"""Running steps on a bench: bringing it into each step's state, and keeping the results."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime

from labcapture_calibration.geometry import Geometry
from labcapture_calibration.measurements import dials
from labcapture_calibration.measurements.locate import adopt_geometry
from labcapture_calibration.measurements.staleness import devices_of
from labcapture_calibration.probing.probe import PredictedPsf, Probe
from labcapture_calibration.probing.states import NotSharp, bring_into, look, state_of
from labcapture_calibration.probing.survey import Survey
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult
from labcapture_calibration.steps import STEPS, forget, with_needs
from labcapture_calibration.store import latest_calibration, store_calibration
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import BenchState


class Session:
    """Nothing reaches the disk before `store`, except dial settings: those cost the operator half an hour."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.done: dict[str, StepResult] = {}
        self._seen: Survey | None = None
        self._state: BenchState | None = None
        self._between_states = False  # an alignment ends with LP2 at its null and the metasurface out

    @property
    def calibration(self) -> Calibration:
        return self.probe.calibration

    @property
    def seen(self) -> Survey:
        if self._seen is None:
            self._seen = look(self.probe)
        return self._seen

    def look_again(self) -> None:
        self._seen = self._state = None

    def enter(self, state: BenchState) -> None:
        if state != self._state:
            seen = self.seen
            self.look_again()
            there = not self._between_states and state_of(self.probe, seen) == state
            self._between_states = False
            self._seen, self._state = seen if there else bring_into(self.probe, seen, state), state

    def forget(self, names: Iterable[str]) -> None:
        framed = self.calibration.framing is not None
        self.probe.calibration = forget(self.calibration, names)
        if framed and self.calibration.framing is None:
            self.look_again()  # the last look was confined to the old ROI

    def run(self, names: Iterable[str]) -> None:
        """Run these steps afresh, and whatever they need that is missing."""
        names = list(names)
        self.forget(names + [spoilt for name in names for spoilt in STEPS[name].spoils])
        plan = with_needs(names, self.calibration)
        passing_through = any(STEPS[name].state == "obscured" for name in plan)
        for name in plan:
            if name == "exposure-reference" and passing_through and self.seen.saturated:
                self.probe.progress.note("The light is too strong for a reference capture, but may suit the blur.")
            elif name not in self.calibration.results:
                self._run_one(name)

    def adopt(self, geometry: Geometry) -> None:
        self.forget(["geometry"])
        self.seen.require_light()
        self._keep("geometry", adopt_geometry(self.probe, self.seen, geometry))

    def store(self) -> Calibration:
        self.probe.calibration = store_calibration(self.probe.bench.folder, self.calibration)
        return self.calibration

    def _run_one(self, name: str) -> None:
        step = STEPS[name]
        self.probe.progress.start(f"Calibrating: {step.title}")
        if step.by_hand:
            self.probe.progress.note(step.guidance)
        with suppress(*([NotSharp] if name == "focus" else [])):
            if step.state:
                self.enter(step.state)
        if name == "handedness":
            self._settle_handedness()
        if name != "polarisation":
            self.seen.require_light()
        self._keep(name, step.measure(self.probe, self.seen))
        if step.by_hand:
            self.look_again()
        if name == "polarisation":
            self._between_states = True
            self.store()

    def _settle_handedness(self) -> None:
        if self.probe.predicted_psf is None:
            return
        if "match" not in self.calibration.results:
            self.run(["match"])
        if self.calibration.psf_match and self.calibration.psf_match.handedness == -1:
            measured = set(self.calibration.results)
            self.forget(["halo"])
            spoilt = measured - set(self.calibration.results)
            dials.swap_plates(self.probe)
            if self.calibration.polarisation:  # the dial settings that were reported are now 90° off
                self._keep("polarisation", self.calibration.results["polarisation"])
            self.store()
            self.look_again()
            self.run(spoilt)

    def _keep(self, name: str, result: StepResult) -> None:
        result = replace(result, title=STEPS[name].title)
        self.probe.record(results=self.calibration.results | {name: result})
        self.done[name] = result
        self.probe.progress.show(result)


@contextmanager
def open_session(
    bench: Bench, calibration: Calibration, predicted_psf: PredictedPsf | None, progress: Progress | None
) -> Iterator[Session]:
    with Probe(bench, calibration, progress or Progress(), predicted_psf) as probe:
        yield Session(probe)


def stored_or_blank(bench: Bench) -> Calibration:
    """A calibration for another size of image says nothing about this one, so it is not merely stale."""
    stored, size = latest_calibration(bench.folder), {"image_px", "mirrors_per_pixel"}
    if stored and stored.devices.model_dump(include=size) == bench.config.model_dump(include=size):
        return stored
    return blank_calibration(bench, stored)


def blank_calibration(bench: Bench, earlier: Calibration | None = None) -> Calibration:
    """A fresh start. Only the dial settings of an `earlier` one carry over."""
    now = datetime.now(UTC)
    blank = Calibration(bench=bench.config.name, created=now, simulated=bench.simulated, devices=devices_of(bench))
    if earlier is None or earlier.polarisation is None:
        return blank
    return blank.replace(polarisation=earlier.polarisation, results={"polarisation": earlier.results["polarisation"]})

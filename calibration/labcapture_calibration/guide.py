"""What `labcapture calibrate` and the Calibrate page run: one step, a group of steps, or the whole guided sequence."""

import difflib
from dataclasses import dataclass

from labcapture_calibration.geometry import Geometry
from labcapture_calibration.measurements.response import step_name
from labcapture_calibration.measurements.staleness import check_calibration, check_devices, devices_of, optics_changed
from labcapture_calibration.probing.probe import PredictedPsf
from labcapture_calibration.probing.states import state_of
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult, Value
from labcapture_calibration.session import Session, blank_calibration, open_session, stored_or_blank
from labcapture_calibration.steps import STEPS
from labcapture_hardware.base.errors import BenchError, InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import BenchState

GROUPS = {
    "all": "The whole guided calibration",
    "auto": "Every step that needs no hand on a knob",
    "exposure": "Exposure in the present state",
    "response": "Response in each DMD mode",
    "roi": "Manual ROI",
    "state": "Bench state",
    "check": "Staleness check",
}
TITLES = {name: step.title for name, step in STEPS.items()} | GROUPS


@dataclass(frozen=True)
class Outcome:
    results: tuple[StepResult, ...]  # of the steps that ran, those that the chosen one needed included
    calibration: Calibration
    stored: bool

    def __str__(self) -> str:
        lines = ["Simulated bench: these results did not come from real hardware."] * self.calibration.simulated
        for result in self.results:
            lines.append(f"{'pass' if result.passed else 'FAIL'}  {TITLES[result.code]}: {result.detail}")
            lines += [f"      {result.remedy}"] * bool(result.remedy)
        return "\n".join(lines)

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)


def require_step(name: str) -> None:
    if name not in TITLES:
        nearest = difflib.get_close_matches(name.lower(), TITLES, 1)
        remedy = f"Did you mean `{nearest[0]}`?" if nearest else f"The steps are: {', '.join(TITLES)}."
        raise InputError(f"There is no calibration step `{name}`.", remedy)


def run_step(
    name: str,
    bench: Bench,
    *,
    geometry: Geometry | None = None,
    predicted_psf: PredictedPsf | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Run one of `TITLES`, with whatever it needs, and store a new calibration. "roi" takes a manual `geometry`.

    `progress.show` is given a `Plot` or `Picture` while a step works, and its `StepResult` when it ends. A bench that
    cannot be measured raises `BenchError`, and nothing is stored. "state" and "check" store nothing in any case.
    """
    require_step(name)
    if (name == "roi") != (geometry is not None):
        raise InputError("A manual ROI goes with the step `roi`.", "Run `calibrate roi` with --box or --corners.")
    earlier = stored_or_blank(bench)
    with open_session(bench, earlier, predicted_psf, progress) as session:
        if name in ("state", "check"):
            session.probe.progress.start(TITLES[name])
            result = _tell_state(session) if name == "state" else _check(session)
            session.probe.progress.show(result)
            return Outcome((result,), earlier, stored=False)
        if name in ("all", "auto") or earlier.devices != devices_of(bench):
            session.probe.calibration = blank_calibration(bench, earlier)
        if geometry:
            session.adopt(geometry)
        else:
            _run(session, _steps_of(name, session))
        return Outcome(tuple(session.done.values()), session.store(), stored=True)


def _steps_of(name: str, session: Session) -> list[str]:
    responses = [step_name(mode) for mode in session.probe.bench.dmd.modes]
    if name == "exposure":
        session.seen.require_light()
        return [f"exposure-{'reference' if session.seen.sharp else 'obscured'}"]
    if name == "response":
        return responses
    if name not in ("all", "auto"):
        return [name]
    left_out = {step for step in STEPS if step.startswith("response")} - set(responses)
    if session.probe.predicted_psf is None:
        left_out.add("match")
    if session.probe.bench.config.metasurface_fixed:
        left_out.add("centring")
    if name == "auto":
        left_out |= {"handedness", *(step for step in STEPS if STEPS[step].by_hand)}
    return [step for step in STEPS if step not in left_out]


def _run(session: Session, names: list[str]) -> None:
    if "geometry" not in names and any(STEPS[name].needs for name in names):
        _drop_moved_geometry(session)
    if {"warmup", "polarisation"} <= set(names) and not session.seen.lit:
        names.remove("warmup")  # the dials happen to be crossed, so it cannot come first
        session.run(["polarisation"])
        session.enter("reference")
        names[names.index("polarisation")] = "warmup"
    session.run(names)
    if names == ["polarisation"]:
        session.enter("obscured")


def _drop_moved_geometry(session: Session) -> None:
    """A single step must not make a stale geometry look fresh."""
    state: BenchState = "reference" if session.seen.sharp else "obscured"
    if not session.seen.lit or state not in session.calibration.light:
        return
    if optics_changed(check_calibration(session.probe, session.seen, state)):
        session.probe.progress.note("The optics have changed since the image was located, so it is located again.")
        session.forget(["geometry"])


def _tell_state(session: Session) -> StepResult:
    seen = session.seen
    seen.require_light()
    summary = {
        "reference": "The picture is sharp: the bench is in the reference state.",
        "obscured": "The picture is blurred: the bench is in the obscured state, or out of focus.",
        None: "The picture is sharp but dim: the light is weak, or only one of LP2 and the metasurface is in place.",
    }[state_of(session.probe, seen)]
    values = (
        Value(name="contrast of a fine pattern", value=seen.contrast),
        Value(name="exposure", value=seen.view.periods, unit="DMD periods"),
    )
    return StepResult("state", "ok", detail=summary, values=values)


def _check(session: Session) -> StepResult:
    calibration = session.calibration
    if not calibration.light:
        raise BenchError("This bench has no calibration to check.", "Run `labcapture calibrate auto`.")
    devices = check_devices(calibration.devices, devices_of(session.probe.bench))
    if not devices.passed:
        return devices
    state = state_of(session.probe, session.seen)
    if state is None or state not in calibration.light:
        state = next(iter(calibration.light))
        session.enter(state)
    return check_calibration(session.probe, session.seen, state)

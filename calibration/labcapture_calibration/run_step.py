"""What `labcapture calibrate` and the Calibrate page run: one step, a group of steps, or the whole guided sequence."""

import difflib
from dataclasses import dataclass

from labcapture_calibration.geometry import Geometry
from labcapture_calibration.measurements.response import step_name
from labcapture_calibration.measurements.staleness import RECALIBRATE, check_devices, devices_of
from labcapture_calibration.offsets import turn_dials
from labcapture_calibration.polarisation.restore import restore_dials
from labcapture_calibration.probing.probe import PredictedPsf, Probe
from labcapture_calibration.probing.states import state_of
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import STEP_TITLES, StepResult, Value
from labcapture_calibration.session import Session, blank_calibration, stored_or_blank
from labcapture_calibration.steps import SAMPLE_STEPS, STEPS
from labcapture_hardware.base.errors import BenchError, InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import BenchState

TITLES = STEP_TITLES | {
    "all": "The whole guided calibration",
    "auto": "Every step that needs no manual adjustment",
    "sample": "The obscured state of one sample",
    "exposure": "Exposure in the present state",
    "flat": "Flat field in the present state",
    "proof": "Proof model in the present state",
    "response": "Response in each DMD mode",
    "roi": "Manual ROI",
}
_VERDICTS = {"ok": "pass", "failed": "FAIL", "skipped": "skip"}


@dataclass(frozen=True)
class Outcome:
    results: tuple[StepResult, ...]  # of every step that ran, including those that the chosen step needed
    calibration: Calibration
    stored: bool

    def __str__(self) -> str:
        lines = ["Simulated bench: these results did not come from real hardware."] * self.calibration.simulated
        for result in self.results:
            lines.append(f"{_VERDICTS.get(result.status, result.status)}  {result.title}: {result.detail}")
            lines += [f"      {value.name}: {value}" for value in result.values if value.status]
            lines += [f"      {result.advice}"] * bool(result.remedy)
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
    """Run one of `TITLES`, and the steps that it needs, and store a new calibration. "roi" takes a manual `geometry`.

    For each step, `progress.show` gets `StepStarted`, then `Plot` or `Picture`, then `StepResult`. A bench that
    cannot be measured raises `BenchError`, and nothing is stored. "state", "check" and "dials" store nothing.
    """
    require_step(name)
    if (name == "roi") != (geometry is not None):
        cause = "The step `roi` needs a manual ROI, and no other step takes one."
        raise InputError(cause, "Run `calibrate roi` with --box or --corners.")
    earlier = stored_or_blank(bench)
    with Probe(bench, earlier, progress or Progress(), predicted_psf) as probe:
        session = Session(probe)
        if name != "state":
            turn_dials(session, {})
        if name in ("state", "check", "dials"):
            probe.progress.start(TITLES[name])
            result = (
                restore_dials(probe) if name == "dials" else (_check if name == "check" else _detect_state)(session)
            )
            probe.progress.show(result)
            return Outcome((result,), earlier, stored=False)
        if name in ("all", "auto") or earlier.devices != devices_of(bench):
            probe.calibration = blank_calibration(bench, earlier)
        if name == "sample":
            session.forget(["halo"])  # another seat in the holder is not a moved camera
        if geometry:
            session.adopt(geometry)
        else:
            _run(session, _steps_of(name, session))
        if name == "auto" and "handedness" in earlier.results:
            session.review_handedness()
        return Outcome(tuple(session.done.values()), session.store(), stored=True)


def _steps_of(name: str, session: Session) -> list[str]:
    responses = [step_name(mode) for mode in session.probe.bench.dmd.modes]
    if name in ("exposure", "flat", "proof"):
        session.observed.require_light()
        return [f"{name}-{'reference' if session.observed.sharp else 'obscured'}"]
    if name == "response":
        return responses
    if name not in ("all", "auto", "sample"):
        return [name]
    left_out = {step for step in STEPS if step.startswith("response")} - set(responses)
    left_out.add("leak-source")  # it is offered when it is needed
    if not (session.probe.bench.config.camera.trigger_line and "video_pattern" in session.probe.bench.dmd.modes):
        left_out.add("trigger")
    if session.probe.predicted_psf is None:
        left_out.add("match")
    if session.probe.bench.config.metasurface_fixed:
        left_out.add("centring")
    if name == "sample":
        left_out |= set(STEPS) - set(SAMPLE_STEPS)
    if name != "all":
        left_out |= {"handedness", *(step for step in STEPS if STEPS[step].manual)}
    return [step for step in STEPS if step not in left_out]


def _run(session: Session, names: list[str]) -> None:
    if "geometry" not in names and any(STEPS[name].needs for name in names):
        _drop_moved_geometry(session)
    if {"warmup", "polarisation"} <= set(names) and not session.observed.has_light:
        names.remove("warmup")  # the polarisers are crossed, so there is no light for it yet
        session.run(["polarisation"])
        session.enter("reference")
        names[names.index("polarisation")] = "warmup"
    session.run(names)
    if names == ["polarisation"]:
        session.enter("obscured")


def _drop_moved_geometry(session: Session) -> None:
    """Otherwise a single step would store an outdated geometry as part of a new calibration."""
    state: BenchState = "reference" if session.observed.sharp else "obscured"
    if not session.observed.has_light or state not in session.calibration.light:
        return
    if session.check(state).optics_changed:
        session.probe.progress.note("The optics have changed since the image was located, so it is located again.")
        session.forget(["geometry"])


def _detect_state(session: Session) -> StepResult:
    observed = session.observed
    observed.require_light()
    summary = {
        "reference": "The image is sharp: the bench is in the reference state.",
        "obscured": "The image is blurred: the bench is in the obscured state, or out of focus.",
        None: "The image is sharp but dim: the light is weak, or only one of LP2 and the metasurface is in place.",
    }[state_of(session.probe, observed)]
    values = (
        Value(name="contrast of a fine pattern", value=observed.contrast),
        Value(name="exposure", value=observed.view.periods, unit="DMD periods"),
    )
    return StepResult("state", "ok", detail=summary, values=values)


def _check(session: Session) -> StepResult:
    calibration = session.calibration
    if not calibration.light:
        raise BenchError("This bench has no calibration to check.", *RECALIBRATE)
    devices = check_devices(calibration.devices, devices_of(session.probe.bench))
    if not devices.passed:
        return devices
    state = state_of(session.probe, session.observed)
    if state is None or state not in calibration.light:
        state = next(iter(calibration.light))
        session.enter(state)
    return session.check(state).result

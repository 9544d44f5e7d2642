"""What a capture asks of calibration: a record that is complete for its state and mode, and still true."""

from collections.abc import Callable, Collection
from dataclasses import replace

from labcapture_calibration.measurements.match import design_digest
from labcapture_calibration.measurements.response import step_name
from labcapture_calibration.measurements.staleness import check_calibration, check_devices, check_place, devices_of
from labcapture_calibration.probing.probe import PredictedPsf
from labcapture_calibration.probing.states import state_of
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult
from labcapture_calibration.session import Session, open_session, stored_or_blank
from labcapture_calibration.steps import STEPS
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import BenchState, DmdMode


class GateFailed(BenchError):
    def __init__(self, finding: StepResult) -> None:
        super().__init__(finding.detail, finding.remedy, finding.command)
        self.finding = finding


def ensure_calibrated(
    bench: Bench,
    state: BenchState,
    dmd_mode: DmdMode,
    *,
    accept: Collection[str] = (),
    on_accepted: Callable[[str, StepResult], None] = lambda gate, result: None,
    predicted_psf: PredictedPsf | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Check the stored calibration, measure and store what it lacks, and leave the bench in `state`.

    Raises `BenchError` if the bench cannot be measured, or if a gate fails that is not in `accept`: "stale" when the
    bench or its devices have changed, and "leak" when too much of the obscured state's light is sharp.
    `on_accepted` is told of each gate that fails and is passed.
    """

    def gate(name: str, result: StepResult) -> None:
        if not result.passed:
            finding = replace(result, code=name, title="Optics")
            if name not in accept:
                raise GateFailed(finding)
            session.probe.progress.note(f"Accepted: {result.detail}")
            on_accepted(name, finding)

    stored = stored_or_blank(bench)
    with open_session(bench, stored, predicted_psf, progress) as session:
        gate("stale", check_devices(stored.devices, devices_of(bench)))
        session.probe.progress.start("Checking the bench")
        if stored.framing:
            found = state_of(session.probe, session.seen)
            if found and found != state and _missing(session, state, dmd_mode):
                _check(session, found, dmd_mode, gate)  # what is added must not rest on a stale geometry
            session.enter(state)
            _check(session, state, dmd_mode, gate)
        session.run(_missing(session, state, dmd_mode))
        for result in session.done.values():
            if not result.passed and result.code != "leak":
                session.probe.progress.note(f"{STEPS[result.code].title}: {result.detail} {result.remedy}")
        if session.done:
            session.store()
        if state == "obscured":
            if "leak" not in session.done:
                session.run(["leak"])  # a dial may have been knocked since
            gate("leak", session.calibration.results["leak"])
        return session.calibration


def _missing(session: Session, state: BenchState, dmd_mode: DmdMode) -> list[str]:
    calibration, predicted_psf = session.calibration, session.probe.predicted_psf
    wanted = ["dark", "timing", f"exposure-{state}", "linearity", step_name(dmd_mode)]
    if state == "obscured":
        wanted += ["halo", "psf", "leak", "superposition"]
    missing = [name for name in wanted if name not in calibration.results]
    if state in calibration.light and calibration.light[state].roi != calibration.roi:
        missing.append(f"exposure-{state}")
    match = calibration.psf_match
    if state == "obscured" and predicted_psf and (match is None or match.design != design_digest(predicted_psf)):
        missing.append("match")
    return missing


def _check(session: Session, state: BenchState, dmd_mode: DmdMode, gate: Callable[[str, StepResult], None]) -> None:
    if state in session.calibration.light:
        gate("stale", check_calibration(session.probe, session.seen, state, dmd_mode))
    elif session.calibration.framing and not session.calibration.framing.manual:
        gate("stale", check_place(session.probe, session.seen))

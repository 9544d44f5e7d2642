"""Before a capture: check that the calibration is up to date, and complete it for the state and DMD mode."""

from collections.abc import Callable, Collection
from dataclasses import replace

from labcapture_calibration.measurements.match import design_digest
from labcapture_calibration.measurements.response import step_name
from labcapture_calibration.measurements.staleness import check_calibration, check_devices, check_rotation, devices_of
from labcapture_calibration.probing.probe import PredictedPsf, Probe
from labcapture_calibration.probing.states import state_of
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult
from labcapture_calibration.session import Session, stored_or_blank
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import BenchState, DmdMode


class GateFailed(BenchError):
    """`finding.code` is the name of the gate."""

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

    Raise `BenchError` if the bench cannot be measured, or if a gate fails that is not in `accept`: "stale" when the
    bench or its devices have changed, and "leak" when too much of the obscured state's light is sharp.
    `on_accepted` is called for each failed gate that is in `accept`.
    """

    def gate(name: str, result: StepResult) -> None:
        if not result.passed:
            finding = replace(result, code=name, title="Optics")
            if name not in accept:
                raise GateFailed(finding)
            probe.progress.note(f"Accepted: {result.detail}")
            on_accepted(name, finding)

    stored = stored_or_blank(bench)
    with Probe(bench, stored, progress or Progress(), predicted_psf) as probe:
        session = Session(probe)
        gate("stale", check_devices(stored.devices, devices_of(bench)))
        probe.progress.start("Checking the bench")
        if stored.framing:
            found = state_of(probe, session.observed)
            if found and found != state and _missing(session, state, dmd_mode):
                _check(session, found, dmd_mode, gate)  # new results must not depend on an outdated geometry
            session.enter(state)
            _check(session, state, dmd_mode, gate)
        session.run(_missing(session, state, dmd_mode))
        for result in session.done.values():
            if not result.passed and result.code != "leak":
                probe.progress.note(f"{result.title}: {result.detail} {result.remedy}")
        if session.done:
            session.store()
        if state == "obscured":
            if "leak" not in session.done:
                session.run(["leak"])  # a dial may have moved since the last measurement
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
        gate("stale", check_calibration(session.probe, session.observed, state, dmd_mode).result)
    elif session.calibration.framing and not session.calibration.framing.manual:
        gate("stale", check_rotation(session.probe, session.observed))

"""Before a capture: check that the calibration is up to date, and complete it for the state and DMD mode."""

from collections.abc import Callable, Collection
from dataclasses import replace

from labcapture_calibration.measurements.leak import accept_leak
from labcapture_calibration.measurements.response import step_name
from labcapture_calibration.measurements.staleness import check_devices, check_rotation, devices_of
from labcapture_calibration.offsets import enter_offsets, resume_offsets, turn_dials
from labcapture_calibration.probing.probe import PredictedPsf, Probe
from labcapture_calibration.probing.states import place_metasurface
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult
from labcapture_calibration.session import Session, stored_or_blank
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import BenchState, DmdMode

_Gate = Callable[[str, StepResult], None]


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
    `on_accepted` is called for each failed gate that is in `accept`. With no design, sharp light that was accepted
    once is accepted again for the same metasurface, until it rises. With `bench.offsets_deg`, the leak
    is measured but is no gate.
    """

    unclear: dict[str, StepResult] = {}

    def gate(name: str, result: StepResult) -> None:
        if not result.passed:
            finding = replace(result, code=name, title="Optics")
            if name not in accept:
                raise GateFailed(finding)
            probe.progress.note(f"Accepted: {result.detail}")
            on_accepted(name, finding)
        elif result.status == "unclear":
            probe.progress.note(result.detail)
            unclear[result.code] = result

    stored = stored_or_blank(bench)
    with Probe(bench, stored, progress or Progress(), predicted_psf) as probe, bench.unattended():
        session = Session(probe)
        gate("stale", check_devices(stored.devices, devices_of(bench)))
        probe.progress.start("Checking the bench")
        if bench.design is None:  # a match to a former design says nothing now
            session.forget(["match"])
        aligned = session.calibration
        # Trying these again is not worth turning a dial back, perhaps in the night.
        due = set(_missing(session, state, dmd_mode)) - {"linearity", "trigger"}.intersection(aligned.results)
        if not bench.offsets_deg or due or not resume_offsets(session, dmd_mode):
            aligned = _complete(session, state, dmd_mode, gate, on_accepted)
        if bench.offsets_deg:
            enter_offsets(session, aligned, dmd_mode)
            unclear.pop("leak", None)  # that of the aligned dials
        return session.calibration.replace(results=session.calibration.results | unclear)


def _complete(session: Session, state: BenchState, dmd_mode: DmdMode, gate: _Gate, on_accepted: _Gate) -> Calibration:
    """With the dials at their aligned readings."""
    probe = session.probe
    if "LP2" in turn_dials(session, {}, state) and state == "reference":
        place_metasurface(probe, False)
    if session.calibration.framing:
        found = session.found_state(state) if _missing(session, state, dmd_mode) else None
        if found and found != state:
            _check(session, found, dmd_mode, gate)  # new results must not depend on an outdated geometry
        session.enter(state)
        _check(session, state, dmd_mode, gate)
    for _ in range(2):  # a new curve of the camera outdates other results
        session.run(name for name in _missing(session, state, dmd_mode) if name not in _current(session))
    for result in session.done.values():
        if result.status in ("warning", "failed") and result.code != "leak":
            probe.progress.note(f"{result.title}: {result.detail} {result.remedy}")
    if session.done:
        session.store()
    if state == "obscured":
        _gate_leak(session, gate, on_accepted)
    return session.calibration


def _gate_leak(session: Session, gate: _Gate, on_accepted: _Gate) -> None:
    if "leak" not in session.done:
        session.run(["leak"])  # a dial may have moved since the last measurement
    result, core = session.calibration.results["leak"], session.calibration.sharp_core
    if result.status == "warning":
        session.probe.progress.note(result.detail)
        if core and not core.tested:
            on_accepted("leak", replace(result, title="Optics"))
        return
    # Light that is sharp for certain stops a capture, even if its cause is unclear.
    sharp = any(value.status == "failed" for value in result.values)
    match = session.calibration.psf_match
    if sharp and match and match.handedness == -1:  # the opposite handedness may focus what the design spreads
        cause = session.calibration.results["match"]
        result = replace(result, detail=f"{result.detail} {cause.detail}", remedy=cause.remedy, command=cause.command)
    gate("leak", replace(result, status="failed") if sharp else result)
    if sharp and accept_leak(session.probe):
        session.store()


def _current(session: Session) -> set[str]:
    return set(session.done).intersection(session.calibration.results)


def _missing(session: Session, state: BenchState, dmd_mode: DmdMode) -> list[str]:
    calibration, results = session.calibration, session.calibration.results
    wanted = ["dark", "timing", f"exposure-{state}", f"flat-{state}", "led-noise", "linearity", step_name(dmd_mode)]
    wanted.append(f"proof-{state}")
    if state == "obscured":
        wanted += ["halo", "psf", "leak", "superposition"]
    if calibration.framing and not calibration.framing.manual:
        wanted.append("illumination")
    missing = [name for name in wanted if name not in results]
    if state in calibration.light and calibration.light[state].roi != calibration.roi:
        missing.append(f"exposure-{state}")
    if state == "obscured" and session.match_is_due():
        missing.append("match")
    if "linearity" in results and not results["linearity"].passed:
        missing.append("linearity")  # version 1 did not measure the curve
    triggered = dmd_mode == "video_pattern" and session.probe.bench.config.camera.trigger_line
    if triggered and ("trigger" not in results or results["trigger"].status != "ok"):
        missing.append("trigger")  # a cable may have been plugged in since
    return missing


def _check(session: Session, state: BenchState, dmd_mode: DmdMode, gate: _Gate) -> None:
    if state in session.calibration.light:
        gate("stale", session.check(state, dmd_mode).result)
    elif session.calibration.framing and not session.calibration.framing.manual:
        gate("stale", session.measured(check_rotation))

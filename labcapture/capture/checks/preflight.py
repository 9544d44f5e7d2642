"""The checks before a run, which end in go or no-go."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from labcapture.calibrate import predicted_psf
from labcapture.capture.checks import computer
from labcapture.capture.checks.burst import BurstImpossible
from labcapture.capture.checks.duration import check_duration
from labcapture.capture.checks.exposure import Exposure, choose_exposure
from labcapture.capture.checks.gates import GATES
from labcapture.capture.run import BENCH, Run
from labcapture.capture.sequence import Sequence
from labcapture.data.imageset import ImageSet, describe_shape
from labcapture.optics.design import load_design
from labcapture.optics.fingerprints import design_fingerprint
from labcapture_calibration.ensure import GateFailed, ensure_calibrated
from labcapture_calibration.recognition import recognise_sample
from labcapture_calibration.record import Calibration
from labcapture_hardware.base.errors import BenchError, InputError, LabError
from labcapture_hardware.base.findings import Finding, carried, failure
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import read_settings
from labcapture_hardware.bench import Bench
from labcapture_hardware.bench_file import BenchFile

_NEW_RUN = "Capture into a new folder, or restore what the run began with."


@dataclass(frozen=True)
class Preflight:
    """The findings of the checks before a run. `go` is true if none of them failed.

    `carried` are those that the run will store, each with its own status. `findings` has them as warnings at worst.
    """

    findings: list[Finding]
    calibration: Calibration | None = None
    exposure: Exposure | None = None
    carried: tuple[Finding, ...] = ()
    accepted: tuple[str, ...] = ()  # the gates that failed and that the operator accepted

    @property
    def go(self) -> bool:
        return all(finding.passed for finding in self.findings)

    def carrying(self, findings: Iterable[Finding]) -> "Preflight":
        """A copy with findings that do not stop a capture, but bear on its results."""
        new = [finding for finding in carried(findings) if finding not in self.carried]
        shown = [finding if finding.passed else replace(finding, status="warning") for finding in new]
        return replace(self, findings=[*self.findings, *shown], carried=(*self.carried, *new))

    @property
    def accept_advice(self) -> list[str]:
        gates = [finding.code for finding in self.findings if finding.code in GATES and not finding.passed]
        how = "To capture despite the {}, pass --accept {gate}. A campaign or study file takes `accept: [{gate}]`."
        return [how.format(GATES[gate], gate=gate) for gate in gates]

    def __str__(self) -> str:
        titles = ", ".join(dict.fromkeys(finding.title for finding in self.carried))
        go = f"The run and its results will carry these findings: {titles}.\nGo." if titles else "Go."
        return "\n".join([*map(str, self.findings), *self.accept_advice, go if self.go else "No-go."])


class NoGo(LabError):
    def __init__(self, preflight: Preflight) -> None:
        self.preflight, self._failed = preflight, [finding for finding in preflight.findings if not finding.passed]
        super().__init__("No-go. " + " ".join(f.detail for f in self._failed), " ".join(f.remedy for f in self._failed))

    @property
    def advice(self) -> str:
        return " ".join([*(finding.advice for finding in self._failed), *self.preflight.accept_advice])


def check_inputs(images: ImageSet, bench: BenchFile, accept: Collection[str]) -> None:
    for name in accept:
        if name not in GATES:
            raise InputError(f"There is no gate `{name}` to accept.", f"The gates are: {', '.join(GATES)}.")
    images.check_depth()
    if images.shape[:2] != (bench.image_px,) * 2:
        size = describe_shape((bench.image_px,) * 2)
        cause = f"The images of {images.path} are {describe_shape(images.shape)}, but this bench shows {size}."
        raise InputError(cause, "Build a set of that size from the image files.", "labcapture dataset folder")


def check_same_run(run: Run, sequence: Sequence, bench: BenchFile) -> None:
    """Raise `InputError` unless the sequence and bench are those that the run began with."""
    if run.record.plan is None:
        raise InputError(f"{run.path} holds imported frames, and cannot be continued.", "Capture into a new folder.")
    if changed := sequence.differences(run.sequence):
        raise InputError(f"{run.path} was started with another sequence: {', '.join(changed)} changed.", _NEW_RUN)
    first = read_settings(run.path / BENCH, BenchFile)
    keys = ("name", "image_px", "mirrors_per_pixel", "simulated")
    changed = [key for key in keys if getattr(first, key) != getattr(bench, key)]
    sample = run.record.sample
    if sequence.state == "obscured" or not (first.samples or bench.samples):
        changed += ["samples"] * (sample not in bench.samples if first.samples else bool(bench.samples))
        changed += ["design"] * (not _same_design(run, first.design_of(sample), bench.design_of(sample)))
    changed += [key for key in ("serial", "gain_db") if getattr(first.camera, key) != getattr(bench.camera, key)]
    if changed:
        raise InputError(f"{run.path} was started on another bench: {', '.join(changed)} changed.", _NEW_RUN)
    run.check_files()


def _same_design(run: Run, then: str | None, now: str | None) -> bool:
    """Its file may have been edited, or moved with the working folder. It has no effect on the reference state."""
    if now and "design" in run.record.inputs:
        return design_fingerprint(load_design(now)) == run.record.inputs["design"]
    if then and now and run.sequence.state == "reference":
        return PureWindowsPath(then).name == PureWindowsPath(now).name
    return then == now


def run_preflight(
    sequence: Sequence,
    bench: Bench,
    images: ImageSet,
    out: Path,
    awake: Finding,
    accept: Collection[str],
    progress: Progress,
    resumed: Run | None = None,
) -> Preflight:
    """Check the computer and the bench for the rest of the images, calibrating if necessary."""
    accepted: list[Finding] = []

    def waive(finding: Finding) -> Finding:
        return finding if finding.passed or finding.code not in accept else record_accepted(finding)

    def record_accepted(finding: Finding) -> Finding:
        detail = f"{finding.detail} The operator accepted the {GATES[finding.code]}."
        accepted.append(replace(finding, detail=detail, remedy="", command=""))
        return replace(finding, status="warning", remedy=f"Accepted: {GATES[finding.code]}.", command="")

    findings = [computer.check_local(out), waive(awake), _check_screen(sequence, bench)]
    if not Preflight(findings).go:
        return Preflight(findings)

    recognised: list[Finding] = []
    try:
        if bench.config.samples and sequence.state == "obscured":
            sample, finding = recognise_sample(bench, progress)
            bench, recognised = replace(bench, sample=sample), [finding]
            findings += [finding] * (finding.status == "ok")
        calibration = ensure_calibrated(
            bench,
            sequence.state,
            sequence.dmd_mode,
            accept=accept,
            on_accepted=lambda _, finding: findings.append(record_accepted(finding)),
            predicted_psf=predicted_psf(bench.config, bench.sample),
            progress=progress,
        )
    except GateFailed as error:
        return Preflight([*findings, error.finding])
    except BenchError as error:
        return Preflight([*findings, failure("optics", "Optics", error)])
    gates = {finding.code for finding in accepted}
    measured = [
        finding for finding in calibration.findings(sequence.state, sequence.dmd_mode) if finding.code not in gates
    ]
    detail = f"The bench is calibrated, and the camera confirms the {sequence.state} state."
    if measured:
        titles = ", ".join(finding.title for finding in measured)
        detail = f"The camera confirms the {sequence.state} state, but these calibration steps did not pass: {titles}."
    findings.append(Finding("optics", "warning" if measured else "ok", "Optics", detail))
    exposure = None
    if resumed and resumed.record.plan:
        plan = resumed.record.plan
        if calibration.devices != resumed.calibration.devices:
            detail = "These are not the devices that the run began with."
            findings.append(Finding("devices", "failed", "Devices", detail, _NEW_RUN))
    else:
        progress.start("Measuring the light level")
        try:
            exposure = choose_exposure(bench, sequence, calibration, progress)
        except BurstImpossible as error:
            return Preflight([*findings, error.finding])
        plan = exposure.plan
        findings += [waive(finding) for finding in exposure.findings]
    count = len(images) - (resumed.summary().proved if resumed else 0)
    model = calibration.proof[sequence.state].with_error(exposure.thumbnail_noise if exposure else 0.0)
    findings.append(computer.check_disk(out, count * plan.frame_bytes))
    findings.append(check_duration(sequence, plan, calibration, model, images, count, bool(resumed)))
    names = tuple(sorted({finding.code for finding in accepted}))
    return Preflight(findings, calibration, exposure, carried(accepted), names).carrying([*recognised, *measured])


def _check_screen(sequence: Sequence, bench: Bench) -> Finding:
    if sequence.dmd_mode not in bench.dmd.modes:
        cause = f"The sequence needs {sequence.dmd_mode} mode, which a DMD without USB cannot enter."
        return Finding("screen", "failed", "Screen", cause, "Connect its USB cable, or use `paper` or `stepped`.")
    return Finding("screen", "ok", "Screen", f"{bench.display.identity}, at {bench.display.refresh_hz:.2f} Hz.")

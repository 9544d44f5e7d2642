"""The checks before a run, which end in go or no-go."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from labcapture.calibrate import predicted_psf
from labcapture.capture.checks import computer
from labcapture.capture.checks.exposure import Exposure, choose_exposure
from labcapture.capture.checks.gates import GATES
from labcapture.capture.plan import Plan
from labcapture.capture.proof.slots import PROBES
from labcapture.capture.run import BENCH, Run
from labcapture.capture.sequence import Sequence
from labcapture.data.imageset import ImageSet, describe_shape
from labcapture_calibration.ensure import GateFailed, ensure_calibrated
from labcapture_calibration.record import Calibration
from labcapture_hardware.base.errors import BenchError, InputError, LabError
from labcapture_hardware.base.findings import Finding, failure
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import read_settings
from labcapture_hardware.bench import Bench
from labcapture_hardware.bench_file import BenchFile

_NEW_RUN = "Capture into a new folder, or restore what the run began with."


@dataclass(frozen=True)
class Preflight:
    """The findings of the checks before a run. `go` is true if none of them failed."""

    findings: list[Finding]
    calibration: Calibration | None = None
    exposure: Exposure | None = None

    @property
    def go(self) -> bool:
        return all(finding.passed for finding in self.findings)

    @property
    def accepted(self) -> tuple[str, ...]:
        """The gates that failed and that the operator accepted. A gate that passed is not listed, even if named."""
        return tuple(sorted({f.code for f in self.findings if f.code in GATES and f.status == "warning"}))

    @property
    def accept_advice(self) -> list[str]:
        gates = [finding.code for finding in self.findings if finding.code in GATES and not finding.passed]
        return [f"To capture despite the {GATES[gate]}, pass --accept {gate}." for gate in gates]

    def __str__(self) -> str:
        return "\n".join([*map(str, self.findings), *self.accept_advice, "Go." if self.go else "No-go."])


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


def check_same_run(run: Run, sequence: Sequence, dataset_fingerprint: str, bench: BenchFile) -> None:
    """Raise `InputError` unless the data set, sequence and bench are those that the run began with."""
    if run.record.plan is None:
        raise InputError(f"{run.path} holds imported frames, and cannot be continued.", "Capture into a new folder.")
    if dataset_fingerprint != run.record.fingerprint:
        raise InputError(f"{run.path} was started with another data set, or the set has changed since.", _NEW_RUN)
    if changed := sequence.differences(run.sequence):
        raise InputError(f"{run.path} was started with another sequence: {', '.join(changed)} changed.", _NEW_RUN)
    first = read_settings(run.path / BENCH, BenchFile)
    keys = ("name", "image_px", "mirrors_per_pixel", "design", "simulated")
    changed = [key for key in keys if getattr(first, key) != getattr(bench, key)]
    changed += [key for key in ("serial", "gain_db") if getattr(first.camera, key) != getattr(bench.camera, key)]
    if changed:
        raise InputError(f"{run.path} was started on another bench: {', '.join(changed)} changed.", _NEW_RUN)
    run.check_sizes()


def run_preflight(
    sequence: Sequence,
    bench: Bench,
    images: int,
    out: Path,
    awake: Finding,
    accept: Collection[str],
    progress: Progress,
    resumed: Run | None = None,
) -> Preflight:
    """Check the computer and the bench for `images` more captures, calibrating if necessary."""
    findings = [computer.check_local(out), _waive(awake, accept), _check_screen(sequence, bench)]
    if not Preflight(findings).go:
        return Preflight(findings)

    try:
        calibration = ensure_calibrated(
            bench,
            sequence.state,
            sequence.dmd_mode,
            accept=accept,
            on_accepted=lambda _, finding: findings.append(_waive(finding, accept)),
            predicted_psf=predicted_psf(bench.config),
            progress=progress,
        )
    except GateFailed as error:
        return Preflight([*findings, error.finding])
    except BenchError as error:
        return Preflight([*findings, failure("optics", "Optics", error)])
    detail = f"The bench is calibrated, and the camera confirms the {sequence.state} state."
    findings.append(Finding("optics", "ok", "Optics", detail))
    exposure = None
    if resumed and resumed.record.plan:
        plan = resumed.record.plan
        if calibration.devices != resumed.calibration.devices:
            detail = "These are not the devices that the run began with."
            findings.append(Finding("devices", "failed", "Devices", detail, _NEW_RUN))
    else:
        progress.start("Measuring the light level")
        exposure = choose_exposure(bench, sequence, calibration, progress)
        plan = exposure.plan
        findings += [_waive(finding, accept) for finding in exposure.findings]
    findings += [computer.check_disk(out, images * plan.frame_bytes), _duration(sequence, plan, images, bool(resumed))]
    return Preflight(findings, calibration, exposure)


def _waive(finding: Finding, accept: Collection[str]) -> Finding:
    if finding.status == "failed" and finding.code in GATES and finding.code in accept:
        return replace(finding, status="warning", remedy=f"Accepted: {GATES[finding.code]}.", command="")
    return finding


def _check_screen(sequence: Sequence, bench: Bench) -> Finding:
    if sequence.dmd_mode not in bench.dmd.modes:
        cause = f"The sequence needs {sequence.dmd_mode} mode, which a DMD without USB cannot enter."
        return Finding("screen", "failed", "Screen", cause, "Connect its USB cable, or use `paper` or `stepped`.")
    return Finding("screen", "ok", "Screen", f"{bench.display.identity}, at {bench.display.refresh_hz:.2f} Hz.")


def _duration(sequence: Sequence, plan: Plan, images: int, resumed: bool) -> Finding:
    probing_s = 0 if resumed else 2.8 * PROBES * (plan if plan.frames_summed == 1 else plan.summing(1)).image_s
    duration = timedelta(seconds=round(plan.duration_s(images, sequence.block_images) + probing_s))
    end = datetime.now() + duration
    detail = f"{images:,} images at {1 / plan.image_s:.3g} per second take {duration}, until {end:%a %H:%M}."
    return Finding("duration", "ok", "Time", detail, value=duration.total_seconds(), unit="s")

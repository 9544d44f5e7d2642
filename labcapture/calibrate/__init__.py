"""Calibrating a bench: runs the steps with the PSFs that its design predicts, and writes the report."""

import functools
from dataclasses import replace
from pathlib import Path

from labcapture.optics.bench_optics import bench_optics
from labcapture.optics.design import load_design
from labcapture.runtime.results import REPORT_FILE
from labcapture_calibration.failures import failed_steps
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.probing.probe import PredictedPsf
from labcapture_calibration.recognition import is_obscured, recognise_sample
from labcapture_calibration.record import load_calibration
from labcapture_calibration.run_step import Outcome, require_step, run_step
from labcapture_calibration.steps import SAMPLE_STEPS
from labcapture_calibration.store import latest_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.bench_file import BenchFile


def predicted_psf(config: BenchFile, sample: str = "") -> PredictedPsf | None:
    """The PSF of the sample's design for each handedness, or None if the bench file names no design."""
    design = config.design_of(sample)
    if design is None:
        return None
    optics = bench_optics(load_design(design))
    return functools.cache(lambda handedness: optics(None, handedness))


def calibrate(
    bench: Bench,
    step: str = "all",
    *,
    sample: str | None = None,
    geometry: Geometry | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Run one calibration step, or a group such as "all" or "auto", and store the result as a new calibration.

    The step "roi" takes a manual `geometry`. `progress.show` gets `StepStarted`, `Plot`, `Picture` and `StepResult`.
    On a bench that lists samples, the obscured state is that of `sample`, or else of the one that the light shows.
    """
    require_step(step)
    progress, bench = progress or Progress(), replace(bench, sample=named_sample(bench.config, sample))
    # The whole calibration takes the sample out, and then asks for it by its name.
    asks = step in ("all", "auto") and bench.sample
    if bench.config.samples and _is_of_a_sample(step, bench, progress) and not asks:
        name, finding = recognise_sample(bench, progress, calibrating=True)
        progress.note(finding.detail)
        bench = replace(bench, sample=name)
    predicted = predicted_psf(bench.config, bench.sample)
    return run_step(step, bench, geometry=geometry, predicted_psf=predicted, progress=progress)


def _is_of_a_sample(step: str, bench: Bench, progress: Progress) -> bool:
    if step in ("check", "exposure", "flat", "proof"):  # these measure whichever state the bench is in
        return is_obscured(bench, progress)
    return step in ("all", "auto", "sample", *SAMPLE_STEPS)


def named_sample(config: BenchFile, sample: str | None) -> str:
    """As the bench file spells it. A bench that lists only one needs no name."""
    if sample:
        return config.listed_sample(sample)
    return next(iter(config.samples)) if len(config.samples) == 1 else ""


def calibration_report(bench_folder: Path | str, sample: str | None = None) -> Path:
    """Write the report of the newest calibration, or of a `sample`'s, into its folder, and return its path.

    A step that has failed since is shown as failed, even if there is no calibration yet.
    """
    from labcapture.calibrate.report import write_calibration_report

    folder, failed = latest_folder(bench_folder, sample), failed_steps(bench_folder)
    if folder is None and not failed:
        raise InputError(f"There is no calibration in {bench_folder}.", "Calibrate the bench.", "labcapture calibrate")
    path = (folder or Path(bench_folder)) / REPORT_FILE
    write_calibration_report(path, load_calibration(folder) if folder else None, failed)
    return path

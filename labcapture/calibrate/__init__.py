"""Calibrating a bench: runs the steps with the PSFs that its design predicts, and writes the report."""

import functools
from pathlib import Path

from labcapture.optics.bench_optics import bench_optics
from labcapture.optics.design import load_design
from labcapture.runtime.results import REPORT_FILE
from labcapture_calibration.failures import failed_steps
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.probing.probe import PredictedPsf
from labcapture_calibration.record import load_calibration
from labcapture_calibration.run_step import Outcome, run_step
from labcapture_calibration.store import latest_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.bench_file import BenchFile


def predicted_psf(config: BenchFile) -> PredictedPsf | None:
    """The PSF of the bench's design for each handedness, or None if the bench file names no design."""
    if config.design is None:
        return None
    optics = bench_optics(load_design(config.design))
    return functools.cache(lambda handedness: optics(None, handedness))


def calibrate(
    bench: Bench, step: str = "all", *, geometry: Geometry | None = None, progress: Progress | None = None
) -> Outcome:
    """Run one calibration step, or a group such as "all" or "auto", and store the result as a new calibration.

    The step "roi" takes a manual `geometry`. `progress.show` gets `StepStarted`, `Plot`, `Picture` and `StepResult`.
    """
    return run_step(step, bench, geometry=geometry, predicted_psf=predicted_psf(bench.config), progress=progress)


def calibration_report(bench_folder: Path | str) -> Path:
    """Write the report of the bench's newest calibration into that calibration's folder, and return its path.

    A step that has failed since is shown as failed, even if there is no calibration yet.
    """
    from labcapture.calibrate.report import write_calibration_report

    folder, failed = latest_folder(bench_folder), failed_steps(bench_folder)
    if folder is None and not failed:
        raise InputError(f"There is no calibration in {bench_folder}.", "Calibrate the bench.", "labcapture calibrate")
    path = (folder or Path(bench_folder)) / REPORT_FILE
    write_calibration_report(path, load_calibration(folder) if folder else None, failed)
    return path

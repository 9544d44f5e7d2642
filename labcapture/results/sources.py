"""The distributions, the spectrum and the PSF that belong to a result."""

import json
from datetime import datetime
from pathlib import Path

import numpy as np

from labcapture.capture.run import Run
from labcapture.compare.result import PAIRS, open_comparison
from labcapture.data.imageset import open_set
from labcapture.data.provenance import read_provenance
from labcapture.optics.design import load_design
from labcapture.optics.psf_cache import cached_psf
from labcapture.optics.psf_source import DesignPsf, FilePsf, recorded_options
from labcapture.results.find import DESIGN, SET, SPECTRUM, SUMMARY
from labcapture.results.row import Result
from labcapture.runtime.results import located
from labcapture.twin.model import load_twin
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import read_table

_PSF_PX = 511
_LEVEL_IMAGES = 500


def distributions_of(result: Result) -> dict[str, Floats]:
    """One value for each pair or image, by the name of the quantity."""
    if result.kind == "comparison":
        comparison = open_comparison(result.path)
        return {"SSIM": comparison.ssim, "RMSE": comparison.rmse}
    if result.kind == "run":
        with Run(result.path) as run:
            residuals = [capture.residual for capture in run.index.worst_captures(run.record.images)]
        return {"Residual of the proof (% of white)": 100 * np.array(residuals, np.float32)}
    if result.kind == "set":
        with open_set(result.path) as images:
            rows = np.argsort(images.ids)[:: len(images) // _LEVEL_IMAGES + 1]  # the same ids in each such set
            return {"Mean level of an image": np.array([images.read([row]).mean() for row in rows.tolist()])}
    if result.type == "reconstruction":
        return {"SSIM of a reconstruction": read_table(result.path / PAIRS, key_column="id").numbers("ssim")}
    return {}


def spectrum_of(result: Result) -> Floats | None:
    """An audit's rows of cycles across the image, MTF and noise floor, where it could measure all three."""
    if result.kind != "audit":
        return None
    table = read_table(result.path / SPECTRUM, key_column="cycles_per_image")
    cells = zip(*map(table.texts, ("cycles_per_image", "mtf", "noise_floor")), strict=True)
    try:
        return np.array([row for row in cells if all(row)], np.float32).reshape(-1, 3)
    except ValueError:
        raise InputError(f"{table.path} is damaged.", "Audit again.") from None


def psf_of(result: Result, progress: Progress) -> tuple[Floats, str] | None:
    """The PSF in image pixels, and where it comes from. Raise `LabError` if that has been moved or replaced."""
    path = result.path
    if result.kind == "run":
        return _measured(path)
    if result.kind == "twin":
        return load_twin(path).total_psf, "fitted"
    if result.kind == "set":
        return _of_set(path, progress)
    if result.kind == "comparison":
        return _of_inputs(result, progress)
    if (path / DESIGN).is_file():
        return cached_psf(load_design(path / DESIGN), _PSF_PX, False, progress).psf, "designed"
    return None


def _of_inputs(result: Result, progress: Progress) -> tuple[Floats, str] | None:
    """That of its lab set, or else of its simulation."""
    summary, origins = json.loads((result.path / SUMMARY).read_bytes()), {}
    for role in ("b", "a"):
        recorded = summary.get("inputs", {}).get(role)  # version 1 has none
        with open_set(located(summary[role], result.path) if recorded else summary[role]) as images:
            if images.is_derived and recorded not in (None, images.content.fingerprint):
                raise InputError(f"{images.path} has been made again since.")
            origins[images.provenance.kind] = images.path
    path = origins.get("lab") or origins.get("simulation")
    return _of_set(path, progress) if path and (path / SET).is_file() else None


def _of_set(path: Path, progress: Progress) -> tuple[Floats, str] | None:
    provenance = read_provenance(path / SET)
    lab, details = provenance.lab, provenance.details
    if provenance.kind == "lab" and lab:
        return _measured(located(lab.run, path) if lab.captured else Path(lab.run), lab.captured)
    if provenance.kind != "simulation":
        return None

    def file_of(role: str) -> Path:
        recorded = details.get(role, provenance.design).partition(", at a scale")[0]
        return located(recorded, path) if role in provenance.inputs else Path(recorded)

    if "twin" in details:
        twin = load_twin(file_of("twin"))
        role, fingerprint, psf = "twin", twin.fingerprint(), twin.total_psf
    elif "psf" in details:
        file = file_of("psf")
        optics = FilePsf(file, recorded_options(provenance, file), lab, progress)
        role, fingerprint, psf = "psf", optics.fingerprint(), optics.at_size(_PSF_PX, False)
    else:
        designed = DesignPsf(load_design(file_of("design")), "", lab, progress)
        role, fingerprint, psf = "design", designed.fingerprint(), designed.at_size(_PSF_PX, False)
    if provenance.inputs.get(role, fingerprint) != fingerprint:
        raise InputError(f"The {role} that it was simulated with has changed since.")
    return psf, "simulated"


def _measured(path: Path, began: datetime | None = None) -> tuple[Floats, str] | None:
    with Run(path) as run:
        if began not in (None, run.record.created):
            raise InputError(f"{path} is now another run.")
        psf = run.calibration.psf
        if not psf.size or run.sequence.state != "obscured":
            return None
        # Runs may share a calibration, whose PSF then says nothing about a change between them.
        aligned = ", without the dial offset" * bool(run.record.offsets_deg)
        return psf, f"calibration of {run.calibration.created:%Y-%m-%d %H:%M}{aligned}"

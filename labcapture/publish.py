"""`export set`, with the PSF and the source's record. Both are taken from other files, if these are unchanged."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from labcapture.capture.run import Run
from labcapture.data import export
from labcapture.data.card import PSF_FILE, Background
from labcapture.data.imageset import ImageSet, open_set, pair_ids
from labcapture.data.provenance import Provenance
from labcapture.optics.design import SpectraFiles
from labcapture.optics.psf_source import PsfOptions, recorded_options
from labcapture.optics.simulate import choose_optics
from labcapture.runtime.results import located
from labcapture.twin.model import Twin
from labcapture_calibration.offsets import describe_offsets
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.progress import Progress


def export_set(
    dataset: Path | str,
    out: Path | str,
    *,
    file_format: Literal["png", "tiff"] | None = None,
    licence: str = "",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> int:
    """Write a set's images, a data card that states `licence`, its PSF and checksums. Return the number of images.

    `out/images` has every value if it is TIFF; PNG stores floats as 16 bits, clipped to 0 to 1. The default is PNG,
    unless that would change an image's light by over 1%. `out/data` is 8-bit, for Hugging Face and torchvision.
    """
    return export.export_set(
        dataset, out, file_format=file_format, licence=licence, overwrite=overwrite, progress=progress, find=_background
    )


def _background(images: ImageSet, progress: Progress) -> Background:
    about, source = images.provenance, _source(images)
    if about.kind not in ("lab", "simulation") or (about.kind == "lab" and about.lab and about.lab.state != "obscured"):
        return Background(source)
    try:
        psf, note = _measured(about, images.path) if about.kind == "lab" else _simulated(images)
    except (LabError, OSError) as error:
        progress.note(f"The export has no {PSF_FILE}. {error.cause if isinstance(error, LabError) else error}")
        return Background(source, None, "It was not measured, or its file was gone or changed at the export")
    axes = "; its first axes are the output and the input colour" * (psf.ndim == 4)
    return Background(source, psf, f"{note}; float32, centred, in pixels of the source images{axes}")


def _source(images: ImageSet) -> Provenance | None:
    if images.provenance.kind == "source":
        return images.provenance
    details = images.provenance.details
    if path := details.get("dataset") or details.get("source"):
        with suppress(LabError, OSError), open_set(located(path, images.path)) as source:
            pair_ids(source, images, allow_partial=True, a_is_source=True)  # it may have been built again
            return source.provenance
    return None


def _measured(about: Provenance, near: Path) -> tuple[Floats, str]:
    if about.lab is None:
        raise InputError("The set does not record its run.")
    with Run(located(about.lab.run, near) if about.lab.captured else about.lab.run) as run:
        if about.lab.captured not in (None, run.record.created):
            raise InputError(f"{run.path} now holds another run.")
        if not run.calibration.psf.size:
            raise InputError(f"The calibration of {run.path} did not measure one.")
        note = "The PSF that the run's calibration measured, upright and summing to 1"
        if offsets := describe_offsets(run.record.offsets_deg):
            note += f". It is that of the aligned dials, and lacks the sharp leak that the offset {offsets}° adds"
        return run.calibration.psf, note


def _simulated(images: ImageSet) -> tuple[Floats, str]:
    about, details = images.provenance, images.provenance.details
    role = next((role for role in ("twin", "psf", "design") if role in details), None)
    if role is None:
        raise InputError("The set does not record the file of its optics.")
    file = located(details[role].partition(", at a scale of ")[0], images.path)
    options = recorded_options(about, file) if role == "psf" else PsfOptions()
    spectra = {kind: details.get(f"{kind} spectra", "stand-in") for kind in SpectraFiles.model_fields}
    files = SpectraFiles(**{kind: located(name, images.path) for kind, name in spectra.items() if name != "stand-in"})
    design, psf, twin = (file if role == one else None for one in ("design", "psf", "twin"))
    optics = choose_optics(design, psf, twin, about.lab, options, files)
    if about.inputs.get(role) != optics.fingerprint():
        raise InputError(f"{file} is not known to be the {role} that was simulated.")
    if isinstance(optics, Twin):
        return optics.total_psf, "The PSF of the twin that was simulated, with its sharp leak"
    side_px = about.lab.source_px + about.lab.halo_px if about.lab else max(images.raw(0).shape[:2])
    return optics.for_simulation(side_px - 1, images.raw(0).ndim == 3), "The PSF that was simulated"

"""`simulate`: an image set as it would look through a design, a measured PSF or a fitted twin."""

from pathlib import Path

from labcapture.data.imageset import FOLDER_MARKER, MARKER, ImageSet, open_set
from labcapture.data.provenance import LabRecord, Provenance, accepted_by
from labcapture.optics.design import Design, SpectraFiles, load_design
from labcapture.optics.imagers import Optic, blurring, design_optic, file_optic
from labcapture.optics.psf_file import read_psf
from labcapture.optics.simulated_set import Depth, Imager, write_simulation
from labcapture.runtime.results import refuse_existing_folder
from labcapture.twin.imager import twin_imager
from labcapture_calibration.record import RECORD_FILE
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress


def simulate_set(
    source: Path | str,
    out: Path | str,
    *,
    design: Design | Path | str | None = None,
    psf: Path | str | None = None,
    twin: Path | str | None = None,
    like: Path | str | None = None,
    psf_scale: float = 1.0,
    psf_dark: float | None = None,
    psf_upright: bool = False,
    spectra: SpectraFiles | None = None,
    grey: bool = False,
    depth: Depth = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> ImageSet:
    """Simulate a set or a folder of images, through a `design`, a `psf` file or a `twin`, and return the new set.

    Results are linear in the source and scaled so that a large white area gives 1. Colour images go through the
    design's broadband model, in which `spectra` replaces its files, unless `grey` averages their channels first.
    `like` names a lab set, whose PSF orientation, shift, crop and red-site sampling are applied; `psf_upright` leaves
    out the first two. `psf_scale` and `psf_dark` are as in `read_psf`. A twin gives noise-free captures in the
    units of the lab set that it was fitted on.
    """
    progress, out = progress or Progress(), Path(out)
    if [design, psf, twin].count(None) != 2:
        raise InputError("Give exactly one of --design, --psf and --twin.", "`--design example` is a shipped stand-in.")
    if psf is None and (psf_scale != 1 or psf_dark is not None or psf_upright):
        raise InputError("--psf-scale, --psf-dark and --psf-upright apply only to --psf.")
    if design is None and spectra and any(file for _, file in spectra):
        raise InputError("Spectra apply only to --design.")
    images = open_set(source)
    lab_set = _open_lab(Path(like), progress) if like is not None else None
    lab = lab_set.provenance.lab if lab_set else None
    inputs = [Path(path) for path in (like, psf, twin) if path is not None]
    marker = FOLDER_MARKER if (out / FOLDER_MARKER).exists() else MARKER
    refuse_existing_folder(out, marker, overwrite, [images.path, *inputs])

    if twin is not None:
        imager = twin_imager(Path(twin), images, lab_set, progress)
        write_simulation(images, out, imager, depth=depth, overwrite=overwrite, inputs=inputs, progress=progress)
        return open_set(out)
    if psf is not None:
        path, stand_in = Path(psf), False
        upright = psf_upright or path.with_name(RECORD_FILE).is_file()  # calibrations store it upright
        optic = file_optic(read_psf(path, psf_scale, psf_dark, progress), path, lab, upright, progress)
        named = {"psf": f"{path}, at a scale of {psf_scale:g}"}
    else:
        chosen = _with_spectra(design if isinstance(design, Design) else load_design(str(design)), spectra)
        optic, stand_in = design_optic(chosen, lab, progress), chosen.stand_in
        named = {"design": "given in Python" if isinstance(design, Design) else str(design)}
    imager = Imager(
        blurring(optic, grey, lab_set), lambda: _provenance(images, lab_set, optic, named, stand_in), bounded=True
    )
    write_simulation(images, out, imager, depth=depth, overwrite=overwrite, inputs=inputs, progress=progress)
    return open_set(out)


def _open_lab(path: Path, progress: Progress) -> ImageSet:
    lab_set = open_set(path)
    lab: LabRecord | None = lab_set.provenance.lab
    if lab is None:
        raise InputError(f"{path} holds no record of a bench.", "--like takes a set that `process` made.")
    if lab.state == "reference":
        progress.note(f"{path} is an unobscured reference, which a blurred simulation will not resemble.")
    elif lab.psf_turn_deg is None:
        progress.note(f"The PSF's orientation was not measured for {path}, so it stays as given.")
    return lab_set


def _with_spectra(design: Design, spectra: SpectraFiles | None) -> Design:
    given = {kind: file for kind, file in spectra or () if file}
    return design.model_copy(update={"spectra": design.spectra.model_copy(update=given)})


def _provenance(
    source: ImageSet, like: ImageSet | None, optic: Optic, named: dict[str, str], stand_in: bool
) -> Provenance:
    origins = [one.provenance for one in (source, like) if one]
    return Provenance(
        kind="simulation",
        simulated_bench=any(origin.simulated_bench for origin in origins),
        stand_in_design=stand_in or source.provenance.stand_in_design,
        accepted=accepted_by(origins),
        lab=like.provenance.lab if like else None,
        details={"source": str(source.path), **named, **({"like": str(like.path)} if like else {}), **optic.details},
    )

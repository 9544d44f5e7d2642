"""`simulate`: an image set as it would look through a design, a measured PSF or a fitted twin."""

import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from labcapture.data.images import resize, to_grey
from labcapture.data.imageset import FOLDER_MARKER, MARKER, ImageSet, describe_shape, open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.provenance import Provenance, accepted_by
from labcapture.optics.blur import Blur
from labcapture.optics.design import Design, SpectraFiles, design_name, load_design
from labcapture.optics.psf_source import DesignPsf, FilePsf, PsfOptions
from labcapture.optics.simulated_set import Depth, SimulationWriter
from labcapture.runtime.results import refuse_existing_folder
from labcapture.twin.model import Twin, load_twin
from labcapture_hardware.base.arrays import Floats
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

    Results are linear in the source and scaled so that a large white area gives 1. Colour images use the design's
    broadband model, unless `grey` averages their channels first. `spectra` replaces the design's spectra files.
    `like` names a lab set, whose PSF orientation, shift, crop and red-site sampling are applied; `psf_upright` skips
    the first two. `psf_scale` and `psf_dark` are as in `read_psf`. A twin gives noise-free captures in the
    units of the lab set that it was fitted on.
    """
    progress, out = progress or Progress(), Path(out)
    options = PsfOptions(scale=psf_scale, dark=psf_dark, upright=psf_upright)
    images = open_set(source)
    lab_set = _open_lab(Path(like), progress) if like is not None else None
    inputs = [images.path, *(Path(path) for path in (like, psf, twin) if path is not None)]
    refuse_existing_folder(out, FOLDER_MARKER if (out / FOLDER_MARKER).exists() else MARKER, overwrite, inputs)
    optics = choose_optics(design, psf, twin, lab_set.provenance.lab if lab_set else None, options, spectra, progress)
    if isinstance(optics, Twin):
        if lab_set:
            _check_crop(optics, str(twin), lab_set, progress)
        render: Callable[[Floats], Floats] = optics
        bench, details = optics.metadata.provenance, {"twin": str(twin)}
        placeholder = bench.stand_in_design
    else:
        render = _blur_function(optics, lab_set, grey)
        bench, details = lab_set.provenance if lab_set else Provenance(), optics.details
        details |= {"like": str(lab_set.path)} if lab_set else {}  # in place: `optics` adds more while rendering
        placeholder = isinstance(optics, DesignPsf) and optics.design.stand_in

    def provenance() -> Provenance:
        return Provenance(
            kind="simulation",
            simulated_bench=images.provenance.simulated_bench or bench.simulated_bench,
            stand_in_design=images.provenance.stand_in_design or placeholder,
            accepted=accepted_by([images.provenance, bench]),
            lab=bench.lab,
            details={"source": str(images.path), **details},
        )

    SimulationWriter(images, render, provenance, twin is None, progress).write(out, depth, overwrite, inputs)
    return open_set(out)


def choose_optics(
    design: Design | Path | str | None,
    psf: Path | str | None,
    twin: Path | str | None,
    lab: LabRecord | None,
    psf_options: PsfOptions,
    spectra: SpectraFiles | None = None,
    progress: Progress | None = None,
) -> DesignPsf | FilePsf | Twin:
    """Load the one of `design`, `psf` and `twin` that is given. The first two are oriented as `lab` records."""
    if [design, psf, twin].count(None) != 2:
        remedy = "`--design example` is a shipped placeholder. If you have no design or PSF, fit a twin."
        raise InputError("Give exactly one of --design, --psf and --twin.", remedy, "labcapture fit")
    if psf is None and psf_options != PsfOptions():
        raise InputError("--psf-scale, --psf-dark and --psf-upright apply only to --psf.")
    if design is None and spectra and any(file for _, file in spectra):
        raise InputError("Spectra apply only to --design.")
    if twin is not None:
        return load_twin(twin)
    if psf is not None:
        return FilePsf(Path(psf), psf_options, lab, progress or Progress())
    assert design is not None
    loaded = load_design(design)
    files = loaded.spectra.model_copy(update={kind: file for kind, file in spectra or () if file})
    return DesignPsf(loaded.model_copy(update={"spectra": files}), design_name(design), lab, progress or Progress())


def _open_lab(path: Path, progress: Progress) -> ImageSet:
    lab_set = open_set(path)
    lab = lab_set.provenance.lab
    if lab is None:
        raise InputError(f"{path} has no record of a bench.", "Use a set that was processed from a run.")
    if lab.state == "reference":
        progress.note(f"{path} is an unobscured reference, which a blurred simulation will not resemble.")
    elif lab.psf_turn_deg is None:
        progress.note(f"The PSF's orientation was not measured for {path}, so the PSF is not rotated.")
    return lab_set


def _blur_function(optics: DesignPsf | FilePsf, like: ImageSet | None, grey: bool) -> Callable[[Floats], Floats]:
    lab = like.provenance.lab if like else None
    halo_px, lock = lab.halo_px if lab else 0, threading.Lock()

    @lru_cache(maxsize=4)
    def blur_for(shape: tuple[int, ...]) -> Blur:
        if like and lab and shape != (lab.source_px, lab.source_px):
            cause = f"{like.path} was captured from images of {lab.source_px} px, not {describe_shape(shape)}."
            raise InputError(cause, "Simulate the set that was shown.")
        with lock:
            psf = optics.for_simulation(max(shape[:2]) + halo_px - 1, len(shape) == 3)
        return Blur(psf, shape, halo_px)

    def render(image: Floats) -> Floats:
        image = to_grey(image) if grey or like else image
        blurred = blur_for(image.shape)(image)
        return resize(blurred, *like.shape[:2]) if like else blurred

    return render


def _check_crop(twin: Twin, folder: str, like: ImageSet, progress: Progress) -> None:
    lab = like.provenance.lab
    if lab and (lab.halo_px, like.shape[:2]) != (twin.metadata.halo_px, twin.capture_shape):
        raise InputError(f"{like.path} and the twin in {folder} have different crops.", "Fit a twin on that set.")
    progress.note("A twin already includes the orientation, shift and sampling, so the lab set is not used.")

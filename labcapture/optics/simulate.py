"""`simulate`: an image set as it would look through a design, a measured PSF or a fitted twin."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from labcapture.data.exported import FOLDER_MARKER
from labcapture.data.imageset import MARKER, ImageSet, closing_sets, open_set, refuse_other_kind, refuse_other_source
from labcapture.data.lab_record import LabRecord
from labcapture.data.noise_record import Noise
from labcapture.data.pixels import to_unit
from labcapture.data.provenance import Provenance
from labcapture.optics.design import Design, SpectraFiles, design_name, load_design
from labcapture.optics.noise import SensorSettings, grain_px, lab_noise, with_noise
from labcapture.optics.psf_source import DesignPsf, FilePsf, PsfOptions
from labcapture.optics.render import Render, read_flat, renderer
from labcapture.optics.simulated_set import Depth, SimulationWriter
from labcapture.runtime.results import refuse_existing_folder
from labcapture.twin.model import Twin, load_twin
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress

_SAMPLED_IMAGES = 16

Rows = tuple[Array, Array]  # of the shared ids, in the source and in the lab set


@closing_sets()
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
    psf_centre: bool | None = None,
    spectra: SpectraFiles | None = None,
    grey: bool = False,
    noise: bool = False,
    seed: int = 0,
    depth: Depth = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> ImageSet:
    """Simulate a set or a folder of images, through a `design`, a `psf` file or a `twin`, and return the new set.

    Results are linear in the source and scaled so that a large white area gives 1. Colour images use the design's
    broadband model, unless `grey` averages their channels first. `spectra` replaces the design's spectra files.
    `like` names a lab set, whose PSF orientation, shift, crop, sampling and illumination are applied; `psf_upright`
    skips the first two. The other `psf_` options are as in `read_psf`. A twin gives captures in the units of the
    lab set that it was fitted on. `noise` adds that of the twin, the lab set or the default sensor, drawn from `seed`.
    """
    progress, out = progress or Progress(), Path(out)
    if noise and depth == "uint16":
        raise InputError(
            "16-bit integers would cut the noise at 0, which adds light.", "Use another depth.", "--depth auto"
        )
    if seed < 0:
        raise InputError(f"The seed is {seed}, and must not be negative.")
    options = PsfOptions(scale=psf_scale, dark=psf_dark, upright=psf_upright, centre=psf_centre)
    images = open_set(source)
    lab_set = _open_lab(Path(like), progress) if like is not None else None
    shared = _shared_rows(images, lab_set, progress) if lab_set else None
    lab = lab_set.provenance.lab if lab_set else None
    optics = choose_optics(design, psf, twin, lab, options, spectra, progress)
    files = [file for _, file in optics.design.spectra] if isinstance(optics, DesignPsf) else []
    inputs = [Path(path) for path in (source, like, psf, twin, design, *files) if isinstance(path, Path | str)]
    refuse_other_kind(out, "simulation")
    refuse_existing_folder(out, FOLDER_MARKER if (out / FOLDER_MARKER).exists() else MARKER, overwrite, inputs)
    role = "twin" if twin is not None else "psf" if psf is not None else "design"
    fingerprints = {"source": images.content.fingerprint, role: optics.fingerprint()}
    details, parents = {"source": str(images.path.resolve())}, [images.provenance]
    if isinstance(optics, Twin):
        if lab_set:
            _check_crop(optics, str(twin), lab_set, progress)
        render: Render = optics
        details["twin"], lab, sensor = str(twin), optics.provenance.lab, optics.metadata.noise
    else:
        render, sensor = _with_sensor(images, renderer(optics, lab_set, grey), lab_set, shared)
        if lab_set:
            details["like"], fingerprints["like"] = str(lab_set.path), lab_set.content.fingerprint
            parents.append(lab_set.provenance)
    findings = tuple(_findings(images, grey or bool(lab_set or twin), lab_set, fingerprints))

    def noisy(image: Floats, name: str) -> Floats:
        """The noise depends on the seed and the id, and so is the same in any subset of the source."""
        random = np.random.default_rng([seed, *name.encode(errors="replace")])
        clean = optics(image, random) if isinstance(optics, Twin) else render(image)
        return with_noise(clean, sensor, lambda shape: random.standard_normal(shape, np.float32))

    def provenance() -> Provenance:
        return Provenance(
            kind="simulation",
            stand_in_design=images.provenance.stand_in_design or optics.provenance.stand_in_design,
            findings=findings,
            inputs=fingerprints,
            lab=lab,
            noise=sensor,
            noise_seed=seed if noise else None,
            details=details | optics.provenance.details,
        ).inheriting(optics.provenance, *parents)

    bounded = twin is None and not noise and not (lab and (lab.illumination or lab.recipe == "paper"))
    writer = SimulationWriter(images, noisy if noise else lambda image, _: render(image), provenance, bounded, progress)
    writer.write(out, depth, overwrite, inputs)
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
        raise InputError("--psf-scale, --psf-dark, --psf-centre and --psf-upright apply only to --psf.")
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
    return lab_set


def _shared_rows(images: ImageSet, lab_set: ImageSet, progress: Progress) -> Rows | None:
    """Other images may be simulated like a lab set, but not under its ids, which would pair them with its captures."""
    in_lab = {name: index for index, name in enumerate(lab_set.ids)}
    shared = [(index, in_lab[name]) for index, name in enumerate(images.ids) if name in in_lab]
    if not shared:
        progress.note(f"No image of {images.path} was captured in {lab_set.path}, so the two cannot be compared.")
        return None
    of_source, of_lab = np.transpose(shared)
    if lab_set.is_derived:
        refuse_other_source(images, lab_set, of_source, of_lab)
    return of_source, of_lab


def _with_sensor(
    images: ImageSet, render: Render, lab_set: ImageSet | None, shared: Rows | None
) -> tuple[Render, Noise]:
    """Add any dark frame that the lab set still shows. The noise is the lab set's, or else the default sensor's."""
    lab, size_px = (lab_set.provenance.lab, lab_set.shape[1]) if lab_set else (None, 0)
    dark, scale = read_flat(lab_set).get("dark") if lab_set else None, 0.0  # from the lab set's units to ours
    if lab_set and (dark is not None or lab_noise(lab, size_px)):
        rows = shared or (np.arange(len(images)), np.arange(len(lab_set)))
        of_source, of_lab = (one[:: len(one) // _SAMPLED_IMAGES + 1] for one in rows)
        simulated = np.mean([render(to_unit(images.finite(row))).mean() for row in of_source])
        captured = np.mean([to_unit(lab_set.finite(row)).mean() for row in of_lab])
        captured -= 0 if dark is None else dark.mean()
        scale = float(simulated / captured) if min(simulated, captured) > 0 else 0.0
    noise = lab_noise(lab, size_px, scale) if scale else None
    if noise is None:
        white = max(float(render(np.ones(images.raw(0).shape, np.float32)).max()), 0)
        noise = SensorSettings().noise(white).model_copy(update={"grain_px": grain_px(lab, size_px)})
    if dark is None:
        return render, noise
    offset = dark * np.float32(scale)
    return lambda image: render(image) + offset, noise


def _findings(images: ImageSet, grey: bool, lab_set: ImageSet | None, inputs: dict[str, str]) -> Iterator[Finding]:
    of_lab = lab_set.provenance if lab_set else Provenance()
    is_said = any(finding.code == "shown-as-grey" for finding in of_lab.findings)
    sample = range(0, len(images), len(images) // _SAMPLED_IMAGES + 1)
    if grey and not is_said and any(images.raw(index).ndim == 3 for index in sample):
        detail = "The data set is in colour, but each image was simulated in grey, as the mean of its channels."
        yield Finding("shown-as-grey", "warning", "Colour", detail)
    if "design" in inputs and of_lab.inputs.get("design", inputs["design"]) != inputs["design"]:
        detail = f"The simulated design is not the one that the lab set's bench file gave ({of_lab.design})."
        yield Finding(
            "other-design", "warning", "Design", detail, "To compare with the captures, simulate that design."
        )


def _check_crop(twin: Twin, folder: str, like: ImageSet, progress: Progress) -> None:
    lab = like.provenance.lab
    if lab and (lab.halo_px, like.shape[:2]) != (twin.metadata.halo_px, twin.capture_shape):
        raise InputError(f"{like.path} and the twin in {folder} have different crops.", "Fit a twin on that set.")
    progress.note("A twin already includes the orientation, sampling and illumination, so the lab set is not used.")

"""The image sets of a study: simulated through a design or through plain defocus, and checked against its source."""

from pathlib import Path

from torch import Tensor

from labcapture.data.imageset import ImageSet, pair_ids
from labcapture.data.placeholders import PLACEHOLDER_DESIGN
from labcapture.data.provenance import Provenance
from labcapture.learning.inputs.batches import Batch
from labcapture.learning.inputs.camera import IdealCamera
from labcapture.learning.inputs.reader import ImageReader
from labcapture.learning.inputs.set_writer import write_set
from labcapture.learning.inputs.targets import rows_agree
from labcapture.learning.models.trainable_optics import fixed_psf
from labcapture.learning.scoring.seen import checked_provenance
from labcapture.learning.settings import SensorSettings
from labcapture.learning.training.compute import Compute
from labcapture.optics.design import Design
from labcapture.optics.fingerprints import design_fingerprint
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress


def simulate_with_noise(
    source: ImageSet,
    design: Design,
    name: str,
    sensor: SensorSettings,
    out: Path,
    compute: Compute,
    progress: Progress,
    glass: bool,
) -> None:
    """Simulate with the camera of co-design. Without noise, a blur could be inverted almost exactly.

    With `glass` (an ordinary lens, not pillars), every colour gets the PSF of the design wavelength.
    """
    psf = fixed_psf(design, source.shape[:2] if glass else source.shape).to(compute.device)
    details = {"source": str(source.path), **{name: f"{value:g}" for name, value in sensor}}
    camera, rows = IdealCamera(sensor), [source.rows(index) for index in range(len(source))]
    provenance = Provenance(
        kind="simulation",
        design=name,
        stand_in_design=design.stand_in,
        findings=(PLACEHOLDER_DESIGN,) if design.stand_in else (),
        inputs={"source": source.content.fingerprint, "design": design_fingerprint(design)},
        noise=camera.noise,
        noise_seed=0,
        details=details,
    ).inheriting(checked_provenance(source))

    def captured(batch: Batch) -> Tensor:
        return camera.forward(batch.images, batch.rng, psf)

    progress.start(f"{out.name}: simulating", len(source))
    read = ImageReader(source)
    write_set(out, rows, source.shape, provenance, source.origin, read, captured, compute, progress, overwrite=True)


def check_derived(images: ImageSet, source: ImageSet, design: Design | None) -> None:
    """Raise InputError unless the set has every image of the source, with its split and label, through this design."""
    if missing := set(source.ids).difference(images.ids):
        cause = f"{images.path} lacks {len(missing):,} of the {len(source):,} images of {source.path}."
        raise InputError(cause, "A study needs a capture of every image. Resume the run, and process it again.")
    try:
        matched = zip(*pair_ids(source, images, a_is_source=True), strict=True)
    except InputError as error:
        raise InputError(error.cause, "A study needs a capture of exactly its own source set.") from None
    for i, j in matched:
        if not rows_agree(source, i, images, j):
            cause = f"{source.ids[i]!r} has a different split or label in {images.path} and {source.path}."
            raise InputError(cause, "Make `split` and `label` agree in the manifest.csv of the two sets.")
    recorded = images.provenance.inputs.get("design")
    if design and recorded and recorded != design_fingerprint(design):
        cause = f"{images.path} was made with the design {images.provenance.design}, and the study's design differs."
        raise InputError(cause, "To evaluate that design, give it as `design`, with `codesign: null`.")


def is_derived(images: ImageSet, source: ImageSet, design: Design | None) -> bool:
    try:
        check_derived(images, source, design)
    except InputError:
        return False
    return True

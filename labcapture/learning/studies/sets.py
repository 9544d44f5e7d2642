"""The image sets of a study: simulated through a design or through plain defocus, or captured on a bench."""

import hashlib
import math
from functools import partial
from pathlib import Path

from labcapture.bench import load_bench
from labcapture.capture.engine import capture
from labcapture.capture.process import process_run
from labcapture.capture.sequence import load_sequence
from labcapture.data.imageset import ImageSet, open_set, pair_ids
from labcapture.data.provenance import Provenance
from labcapture.learning.inputs.batches import read_images
from labcapture.learning.inputs.camera import IdealCamera
from labcapture.learning.inputs.set_writer import write_set
from labcapture.learning.models.trainable_optics import fixed_psf
from labcapture.learning.settings import SensorSettings
from labcapture.learning.studies.file import LabSection, Study
from labcapture.learning.training.compute import Compute
from labcapture.optics.design import Design, Profile
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.operator import Operator
from labcapture_hardware.base.progress import Progress

_DEFOCUS_TERM = 4  # OSA j


def defocus_design(like: Design, diameter_px: float) -> Design:
    """A clear aperture, defocused so that its rays fill a disc of this diameter."""
    # The unit-RMS term has an edge slope of 4√3 rad per radius, and a slope of π moves a ray by λf/D.
    coefficient_rad = diameter_px / 2 * like.pixel_pitch() * math.pi / (4 * math.sqrt(3))
    profile = Profile(amplitude=1, zernike_rad=(*[0.0] * (_DEFOCUS_TERM - 1), coefficient_rad))
    return like.model_copy(update={"profiles": (profile,), "stand_in": False})


def simulate_with_noise(
    source: ImageSet,
    design: Design,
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
    provenance = Provenance(kind="simulation", stand_in_design=design.stand_in, details=details)
    camera, rows = IdealCamera(sensor), [source.rows(index) for index in range(len(source))]
    read, shape = partial(read_images, source), source.shape
    progress.start(f"{out.name}: simulating", len(source))
    write_set(out, rows, shape, provenance, read, lambda batch: camera(batch.images, batch.rng, psf), compute, progress)


def check_lab(study: Study, source: ImageSet) -> None:
    """Check the study's `lab` section now, before hours of training."""
    lab = study.lab
    if lab is None:
        return
    if len(source.shape) == 3:
        raise InputError("The bench has one wavelength, and cannot capture colour.", "Remove `lab`, or use a grey set.")
    bench = load_bench(lab.bench) if lab.bench else None
    load_sequence(lab.sequence)
    if bench and bench.simulated is None and study.codesign:
        remedy = "Run the study without `lab`, fabricate its design, then add `lab: {set: ...}` and run it again."
        raise InputError("A real bench cannot capture a design that is not fabricated yet.", remedy)
    if bench and source.shape != (bench.image_px, bench.image_px):
        raise InputError(f"The bench shows images of {bench.image_px} px, and {source.path} has a different size.")
    for path, state in ((lab.set, "obscured"), (lab.reference_set, "reference")):
        if path:
            _check_captured_set(open_set(path), state, source)


def capture_lab(
    lab: LabSection,
    source: ImageSet,
    design: Path,
    out: Path,
    reference: bool,
    operator: Operator | None,
    progress: Progress,
) -> None:
    """Capture and process one state into the set `out`. Only a simulated bench uses `design`."""
    config = load_bench(lab.bench)
    if config.simulated:  # each design needs its own calibrations, and so its own bench name
        name = f"study-{hashlib.sha256(config.model_dump_json().encode() + design.read_bytes()).hexdigest()[:10]}"
        config = config.with_simulated(design=None).model_copy(update={"name": name, "design": str(design.resolve())})
    sequence, run = load_sequence(lab.sequence), out.parent.with_name("runs") / f"{config.name}-{out.name}"
    if reference:  # the same pacing and display mode, so that only the optics differ
        sequence = sequence.model_copy(update={"state": "reference"})
    capture(sequence, source.path, config, run, accept=lab.accept, operator=operator, progress=progress)
    process_run(run, out, progress=progress)


def _check_captured_set(captured: ImageSet, state: str, source: ImageSet) -> None:
    record = captured.provenance.lab
    if record and record.state != state:
        raise InputError(f"{captured.path} was captured in the {record.state} state, not in the {state} state.")
    try:
        matched = zip(*pair_ids(source, captured), strict=True)
    except InputError as error:
        remedy = "A study needs a capture of every image. Resume the run, and process it again."
        raise InputError(error.cause, remedy) from None
    for i, j in matched:
        if (source.splits[i], source.labels[i]) != (captured.splits[j], captured.labels[j]):
            raise InputError(f"{source.ids[i]!r} has a different split or label in {captured.path} and {source.path}.")

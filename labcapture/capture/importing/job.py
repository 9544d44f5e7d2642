"""`import`: make a run from frames that other software recorded while the set played as a video."""

from collections.abc import Sequence as SequenceOf
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from labcapture.capture.importing.given import Given, given_bench, given_roi
from labcapture.capture.importing.map_fit import MapFitter
from labcapture.capture.importing.pairing import MIN_IMAGES, Pair, Shown, fit_recording, pair_all
from labcapture.capture.importing.recording import Recording
from labcapture.capture.importing.region import Region, measure_region, no_match
from labcapture.capture.new_run import create_run, new_record
from labcapture.capture.run import RECORD, Run, RunSummary
from labcapture.capture.sequence import Sequence
from labcapture.capture.source import Source
from labcapture.capture.storage.index import Capture, Check, Missing
from labcapture.capture.storage.writer import RunWriter
from labcapture.data.images import read_image
from labcapture.data.imageset import ImageSet, describe_shape, open_set
from labcapture.report.morning import try_write_report
from labcapture.runtime.results import refuse_existing_folder, result_folder
from labcapture_calibration.proof.thumbnails import Thumbnailer
from labcapture_hardware.base.arrays import Words
from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import CLIPPING_DN, BenchState

_FRAME_S = 0.1  # only for the report's time axis: pairing needs no frame rate
_BLOCK_IMAGES = 300
_CHECK_IMAGES = 50
_MAX_ERROR = 0.2
_MAX_SATURATED = 0.002  # of a frame's red sites, which allows for hot pixels


def import_frames(
    frames: Path | str,
    dataset: Path | str,
    out: Path | str,
    *,
    bench: Path | str | None = None,
    roi: SequenceOf[float] | None = None,
    dark: Path | str | None = None,
    state: BenchState = "obscured",
    sample: str | None = None,
    progress: Progress | None = None,
) -> RunSummary:
    """Make a run from `frames` that other software recorded while the images of `dataset` were shown in order.

    The image is expected in `roi` (x, y, width, height, or four corners) with `dark`, or else where `bench`'s
    calibration has it. Its true place, the red sites, the bit depth and the camera's curve are measured from the
    content. An image with no proved frame is recorded as missing.
    """
    out, progress, dark = Path(out), progress or Progress(), Path(dark) if dark else None
    if (out / RECORD).exists():
        raise InputError(f"{out} already holds a run.", "Choose another folder.")
    refuse_existing_folder(out, RECORD, overwrite=False)
    with open_set(dataset) as images:
        images.check_depth()
        recording, image_px = Recording(Path(frames)), images.shape[0]
        if len(images) < MIN_IMAGES or images.shape[0] != images.shape[1]:
            cause = f"{images.path} holds {len(images)} images of {describe_shape(images.shape)}."
            raise InputError(cause, f"Pairing by content needs at least {MIN_IMAGES} square images.")
        if dark:
            recording.checked(read_image(dark), dark)
        elif roi:
            raise InputError("`--roi` needs `--dark`.", "Give a frame of a black screen, recorded in the same way.")
        from_bench = partial(given_bench, recording, bench, state, image_px, sample)
        given = given_roi(recording, roi, state, image_px) if roi else from_bench()
        if roi and bench:  # the calibration still gives the PSF, and with it the exact position
            given = replace(from_bench(), geometry=given.geometry, box=None)
        region, pairs, gamma = _pair(recording, given, dark, Shown(images), progress)
        calibration, source = region.calibration, Source(images, images.fingerprint())
        findings = (*given.calibration.findings(state, "video"), *region.findings)
        sample = given.calibration.sample or sample or ""
        design = given.config.design_of(sample) if given.config and state == "obscured" else None
        fields = {"simulated": calibration.simulated, "roi": calibration.roi, "sample": sample}
        record = new_record(source, design, findings, **fields)
        sequence = Sequence(name="imported", state=state, inverse_curve=False)
        with (
            result_folder(out, RECORD) as scratch,
            create_run(scratch, record, source, sequence, calibration, region.dark, {}) as run,
            RunWriter(run, VirtualClock(), progress) as writer,
        ):
            read = f"It was read as {region.bits}-bit, with the first red site at {recording.red_site}."
            writer.log(
                "imported", f"Imported from {recording.path.resolve()}. {read} The display's gamma is about {gamma:g}."
            )
            run.add_findings(_store(writer, recording, region, images, pairs, progress), ())
    try_write_report(out, progress)
    with Run(out) as run:
        return run.summary()


def _pair(
    recording: Recording, given: Given, dark: Path | None, shown: Shown, progress: Progress
) -> tuple[Region, list[Pair], float]:
    fitter = MapFitter(shown.image_px)
    while True:
        region = measure_region(recording, given, dark, shown, fitter, progress)
        thumbnailer = Thumbnailer(region.calibration.geometry, region.calibration.roi, region.dark[0::2, 0::2])
        frames = progress.track(recording.frames(), "Reading the frames", recording.count or None)
        thumbnails = np.array([thumbnailer(region.table.take(recording.red(frame, region.box))) for frame in frames])
        if recording.peak < 2**region.bits:  # otherwise the first frames were too dim to show the bit depth
            break
    progress.start("Fitting the proof model to the recording")
    fit = fit_recording(fitter, thumbnails, region.pairs, shown, progress)
    if fit is None or fit.relative_error > _MAX_ERROR:
        raise no_match(recording, shown)
    return region, pair_all(fitter, fit, thumbnails, shown, progress), fit.gamma


def _store(
    writer: RunWriter, recording: Recording, region: Region, images: ImageSet, pairs: list[Pair], progress: Progress
) -> list[Finding]:
    """Store the frames in linear 12-bit counts, and return a finding if any are saturated."""
    for image in sorted(set(range(len(images))) - {pair.image for pair in pairs}):
        writer.add(Missing(image, "No frame shows only this image, or it is too similar to the image next to it."))
    block: list[tuple[Capture, Words]] = []
    frames, saturated = recording.frames([pair.frame for pair in pairs]), 0
    mosaics = (region.table.take(recording.mosaic(frame, region.box)) for frame in frames)
    for pair, mosaic in progress.track(zip(pairs, mosaics, strict=True), "Storing the frames", len(pairs)):
        time_s = pair.frame * _FRAME_S
        # With no white frames to measure it by, the light level is reported but not corrected.
        capture = Capture(pair.image, images.ids[pair.image], 0, 0, 1, 0, pair.frame, time_s, pair.residual, pair.blend)
        block.append((capture._replace(evidence="order"), mosaic))
        saturated += bool(np.mean(mosaic[0::2, 0::2] >= CLIPPING_DN) > _MAX_SATURATED)
        if len(block) % _CHECK_IMAGES == 1 or pair is pairs[-1]:
            writer.add(Check(time_s, pair.light, 0.0, 0.0, 0.0))
        if len(block) == _BLOCK_IMAGES or pair is pairs[-1]:
            writer.commit(block)
            block = []
    writer.wait()
    detail = (
        f"The sensor is saturated in {saturated:,} of the {len(pairs):,} frames, so their bright parts are too dark."
    )
    remedy = "Record again with less light or a shorter exposure."
    return (
        [Finding("saturation", "failed", "Light", detail, remedy, value=saturated, unit="frames")] if saturated else []
    )

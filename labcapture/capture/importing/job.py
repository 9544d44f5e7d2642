"""`import`: make a run from frames that other software recorded while the set played as a video."""

import functools
import itertools
import zlib
from collections.abc import Sequence as SequenceOf
from pathlib import Path

import numpy as np

from labcapture.capture.importing.map_fit import MapFitter
from labcapture.capture.importing.pairing import MIN_IMAGES, Pair, fit_recording, pair_all
from labcapture.capture.importing.recording import Recording
from labcapture.capture.importing.region import Region, region_from_bench, region_from_roi
from labcapture.capture.proof.thumbnails import Thumbnailer, components
from labcapture.capture.run import RECORD, Run, RunSummary, create_run, fingerprint, new_record
from labcapture.capture.sequence import Sequence
from labcapture.capture.storage.index import Capture, Check, Missing
from labcapture.capture.storage.writer import RunWriter
from labcapture.data.images import to_dmd_grey
from labcapture.data.imageset import ImageSet, describe_shape, open_set
from labcapture.report.morning import try_write_report
from labcapture.runtime.results import refuse_existing_folder, result_folder
from labcapture_hardware.base.arrays import Floats, Words
from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import FULL_SCALE_DN, BenchState

_FRAME_S = 0.1  # only for the report's time axis: pairing needs no frame rate
_BLOCK_IMAGES = 300
_CAMERA_GAMMA = 2.2


def import_frames(
    frames: Path | str,
    dataset: Path | str,
    out: Path | str,
    *,
    bench: Path | str | None = None,
    roi: SequenceOf[float] | None = None,
    dark: Path | str | None = None,
    state: BenchState = "obscured",
    progress: Progress | None = None,
) -> RunSummary:
    """Make a run from `frames` that other software recorded while the images of `dataset` were shown in order.

    The image is located by `roi` (x, y, width, height, or four corners) with `dark`, or else by `bench`'s calibration.
    An image with no proved frame is recorded as missing.
    """
    out, progress, images = Path(out), progress or Progress(), open_set(dataset)
    if (out / RECORD).exists():
        raise InputError(f"{out} already holds a run.", "Choose another folder.")
    refuse_existing_folder(out, RECORD, overwrite=False)
    images.check_depth()
    if len(images) < MIN_IMAGES or images.shape[0] != images.shape[1]:
        cause = f"{images.path} holds {len(images)} images of {describe_shape(images.shape)}."
        raise InputError(cause, f"Pairing by content needs at least {MIN_IMAGES} square images.")
    recording, image_px = Recording(Path(frames)), images.shape[0]
    if roi:
        region = region_from_roi(recording, roi, dark, image_px)
    else:
        region = region_from_bench(recording, bench, state, dark, image_px)
    region, pairs, note = _pair(recording, region, images, progress)
    record = new_record(images, fingerprint(images), region.calibration.simulated, region.calibration.roi)
    sequence = Sequence(name="imported", state=state, inverse_curve=False)
    with (
        result_folder(out, RECORD) as scratch,
        create_run(scratch, record, images, sequence, region.calibration, region.dark, {}) as run,
        RunWriter(run, VirtualClock(), progress) as writer,
    ):
        writer.log("imported", f"Imported from {recording.path.resolve()}. {note}")
        _store(writer, recording, region, images, pairs, progress)
    try_write_report(out, progress)
    with Run(out) as run:
        return run.summary()


def _pair(recording: Recording, region: Region, images: ImageSet, progress: Progress) -> tuple[Region, list[Pair], str]:
    repeats = _repeats(images)

    @functools.cache  # both camera curves need the same values
    def shown(gamma: float, count: int) -> Floats:
        curve = np.linspace(0, 1, 256, dtype=np.float32) ** np.float32(gamma)
        return np.array([components(curve.take(to_dmd_grey(images.raw(rows[0])))) for rows in repeats[:count]])

    fitter = MapFitter(images.shape[0])
    thumbnails = _read_thumbnails(recording, region, progress)
    progress.start("Fitting the proof model to the recording")
    found = {gamma: one for gamma, seen in thumbnails.items() if (one := fit_recording(fitter, seen, shown, progress))}
    if not found:
        cause = f"The frames of {recording.path} do not match the images of {images.path}."
        raise LabError(cause, "Check the set, that it was played in order from near its start, and the ROI.")
    camera_gamma = min(found, key=lambda gamma: found[gamma].error / found[gamma].spread)
    fit = found[camera_gamma]
    lights = shown(fit.gamma, len(images))
    pairs = pair_all(fitter, fit, thumbnails[camera_gamma], lights, repeats, images.shape[0], progress)
    note = f"The display's gamma is about {fit.gamma:g}."
    if camera_gamma != 1:
        note += " The frames are not linear in intensity: the camera's sRGB curve was on. They are stored unchanged."
    return region.reordered(fit.corners), pairs, note


def _repeats(images: ImageSet) -> list[range]:
    """The set's rows, with identical neighbours grouped: a recording shows them as one longer image."""
    groups = itertools.groupby(range(len(images)), key=lambda row: zlib.crc32(to_dmd_grey(images.raw(row)).tobytes()))
    return [range(rows[0], rows[-1] + 1) for rows in (list(group) for _, group in groups)]


def _read_thumbnails(recording: Recording, region: Region, progress: Progress) -> dict[float, Floats]:
    """Each frame's thumbnail as recorded, and with the camera's default sRGB curve undone, in case it was on."""
    levels = np.linspace(0, 1, FULL_SCALE_DN + 1, dtype=np.float32)
    curves = {gamma: levels ** np.float32(gamma) for gamma in (1.0, _CAMERA_GAMMA)}
    dark = np.clip(region.dark[0::2, 0::2] / FULL_SCALE_DN, 0, 1)
    calibration = region.calibration
    thumbnailers = {gamma: Thumbnailer(calibration.geometry, calibration.roi, dark**gamma) for gamma in curves}
    thumbnails: dict[float, list[Floats]] = {gamma: [] for gamma in curves}
    for mosaic in progress.track(recording.mosaics(region.box), "Reading the frames", recording.count or None):
        for gamma, curve in curves.items():
            thumbnails[gamma].append(thumbnailers[gamma](curve.take(mosaic[0::2, 0::2])))
    if len(thumbnails[1.0]) < MIN_IMAGES:
        raise InputError(f"{recording.path} holds only {len(thumbnails[1.0])} frames.")
    return {gamma: np.array(cells) for gamma, cells in thumbnails.items()}


def _store(
    writer: RunWriter, recording: Recording, region: Region, images: ImageSet, pairs: list[Pair], progress: Progress
) -> None:
    for image in sorted(set(range(len(images))) - {pair.image for pair in pairs}):
        writer.add(Missing(image, "No frame shows only this image, or it is too similar to the image next to it."))
    block: list[tuple[Capture, Words]] = []
    mosaics = recording.mosaics(region.box, [pair.frame for pair in pairs])
    for pair, mosaic in progress.track(zip(pairs, mosaics, strict=True), "Storing the frames", len(pairs)):
        time_s = pair.frame * _FRAME_S
        # With no white frames to measure it by, the light level is reported but not corrected.
        capture = Capture(pair.image, images.ids[pair.image], 0, 0, 1, 0, pair.frame, time_s, pair.residual, pair.blend)
        block.append((capture, mosaic))
        if len(block) == _BLOCK_IMAGES or pair is pairs[-1]:
            writer.add(Check(time_s, pair.light, 0.0, 0.0, 0.0))
            writer.commit(block)
            block = []

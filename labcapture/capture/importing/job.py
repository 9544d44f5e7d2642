"""`import`: make a run from frames that other software recorded while the set played as a video."""

import functools
import itertools
import zlib
from collections.abc import Sequence as SequenceOf
from datetime import datetime
from pathlib import Path

import numpy as np

from labcapture.capture.checks.preflight import fingerprint
from labcapture.capture.importing.framing import View, view_from_bench, view_from_roi
from labcapture.capture.importing.mapping import MapFitter
from labcapture.capture.importing.pairing import FEWEST_IMAGES, Pair, learn, pair_all
from labcapture.capture.importing.recording import Recording
from labcapture.capture.proof.thumbnails import Thumbnailer, components
from labcapture.capture.run import RECORD, Run, RunRecord, RunSummary, create_run
from labcapture.capture.sequence import Sequence
from labcapture.capture.storage.index import Capture, Check, Missing
from labcapture.capture.storage.journal import Journal
from labcapture.data.images import to_shown
from labcapture.data.imageset import ImageSet, describe_shape, open_set
from labcapture.report.morning import write_page_or_say_why
from labcapture.runtime.results import refuse_existing_folder, result_folder
from labcapture_hardware.base.arrays import Floats, Words
from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import FULL_SCALE_DN, BenchState

_FRAME_S = 0.1  # only for the page's time axis: pairing needs no frame rate
_BLOCK = 300
_CAMERA_GAMMA = 2.2


def import_frames(
    frames: Path | str,
    dataset: Path | str,
    out: Path | str,
    *,
    bench: Path | str | None = None,
    roi: SequenceOf[float] | None = None,
    dark: Path | None = None,
    state: BenchState = "obscured",
    progress: Progress | None = None,
) -> RunSummary:
    """Pair `frames` with `dataset`, whose images must have been shown in order. What is not proved is missing.

    The image is found by `roi` (x, y, width, height, or four corners) with `dark`, or else by `bench`'s calibration.
    """
    out, progress, images = Path(out), progress or Progress(), open_set(dataset)
    if (out / RECORD).exists():
        raise InputError(f"{out} already holds a run.", "Choose another folder.")
    refuse_existing_folder(out, RECORD, overwrite=False)
    images.check_depth()
    if len(images) < FEWEST_IMAGES or images.shape[0] != images.shape[1]:
        cause = f"{images.path} holds {len(images)} images of {describe_shape(images.shape)}."
        raise InputError(cause, f"Pairing by content needs at least {FEWEST_IMAGES} square images.")
    recording, image_px = Recording(Path(frames)), images.shape[0]
    view = (
        view_from_roi(recording, roi, dark, image_px)
        if roi
        else view_from_bench(recording, bench, state, dark, image_px)
    )
    view, pairs, finding = _pair(recording, view, images, progress)
    record = RunRecord(
        created=datetime.now().astimezone().replace(microsecond=0),
        dataset=str(images.path.resolve()),
        fingerprint=fingerprint(images),
        images=len(images),
        simulated=view.calibration.simulated,
        roi=view.calibration.roi,
    )
    sequence = Sequence(name="imported", state=state, inverse_curve=False)
    with (
        result_folder(out, RECORD) as scratch,
        create_run(scratch, record, images, sequence, view.calibration, view.dark, {}) as run,
        Journal(run, VirtualClock(), progress) as journal,
    ):
        journal.event("imported", f"Imported from {recording.path.resolve()}. {finding}")
        _store(journal, recording, view, images, pairs, progress)
    write_page_or_say_why(out, progress)
    with Run(out) as run:
        return run.summary()


def _pair(recording: Recording, view: View, images: ImageSet, progress: Progress) -> tuple[View, list[Pair], str]:
    repeats = _repeats(images)

    @functools.cache  # both camera curves ask for the same
    def shown(gamma: float, count: int) -> Floats:
        curve = np.linspace(0, 1, 256, dtype=np.float32) ** np.float32(gamma)
        return np.array([components(curve.take(to_shown(images.raw(rows[0])))) for rows in repeats[:count]])

    fitter = MapFitter(images.shape[0])
    thumbnails = _read_thumbnails(recording, view, progress)
    progress.start("Learning how images look in this recording")
    found = {gamma: one for gamma, seen in thumbnails.items() if (one := learn(fitter, seen, shown, progress))}
    if not found:
        cause = f"The frames of {recording.path} do not follow the images of {images.path}."
        raise LabError(cause, "Check the set, that it was played in order from near its start, and the ROI.")
    camera_gamma = min(found, key=lambda gamma: found[gamma].error / found[gamma].spread)
    learnt = found[camera_gamma]
    lights = shown(learnt.gamma, len(images))
    pairs = pair_all(fitter, learnt, thumbnails[camera_gamma], lights, repeats, images.shape[0], progress)
    finding = f"The display's gamma is about {learnt.gamma:g}."
    if camera_gamma != 1:
        finding += " The frames are not linear in light: the camera's sRGB curve was on. They are stored as they are."
    return view.reordered(learnt.corners), pairs, finding


def _repeats(images: ImageSet) -> list[range]:
    """The set's rows, with identical neighbours together: in a recording they are one picture that stays longer."""
    groups = itertools.groupby(range(len(images)), key=lambda row: zlib.crc32(to_shown(images.raw(row)).tobytes()))
    return [range(rows[0], rows[-1] + 1) for rows in (list(group) for _, group in groups)]


def _read_thumbnails(recording: Recording, view: View, progress: Progress) -> dict[float, Floats]:
    """Of each frame as it is, and with the camera's default sRGB curve undone, since it may have been left on."""
    levels = np.linspace(0, 1, FULL_SCALE_DN + 1, dtype=np.float32)
    curves = {gamma: levels ** np.float32(gamma) for gamma in (1.0, _CAMERA_GAMMA)}
    dark = np.clip(view.dark[0::2, 0::2] / FULL_SCALE_DN, 0, 1)
    calibration = view.calibration
    reducers = {gamma: Thumbnailer(calibration.geometry, calibration.roi, dark**gamma) for gamma in curves}
    thumbnails: dict[float, list[Floats]] = {gamma: [] for gamma in curves}
    for mosaic in progress.track(recording.mosaics(view.box), "Reading the frames", recording.count or None):
        for gamma, curve in curves.items():
            thumbnails[gamma].append(reducers[gamma](curve.take(mosaic[0::2, 0::2])))
    if len(thumbnails[1.0]) < FEWEST_IMAGES:
        raise InputError(f"{recording.path} holds only {len(thumbnails[1.0])} frames.")
    return {gamma: np.array(cells) for gamma, cells in thumbnails.items()}


def _store(
    journal: Journal, recording: Recording, view: View, images: ImageSet, pairs: list[Pair], progress: Progress
) -> None:
    for image in sorted(set(range(len(images))) - {pair.image for pair in pairs}):
        journal.add(Missing(image, "No frame shows it alone, or it cannot be told from the image next to it."))
    block: list[tuple[Capture, Words]] = []
    mosaics = recording.mosaics(view.box, [pair.frame for pair in pairs])
    for pair, mosaic in progress.track(zip(pairs, mosaics, strict=True), "Storing the frames", len(pairs)):
        time_s = pair.frame * _FRAME_S
        # With no white frames to measure it by, the light is reported but not corrected.
        capture = Capture(pair.image, images.ids[pair.image], 0, 0, 1, 0, pair.frame, time_s, pair.residual, pair.blend)
        block.append((capture, mosaic))
        if len(block) == _BLOCK or pair is pairs[-1]:
            journal.add(Check(time_s, pair.light, 0.0, 0.0, 0.0))
            journal.commit(block)
            block = []

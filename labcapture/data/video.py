"""Writing a set as a lossless video, for labs that show it with a media player as the paper did."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from labcapture.data.imageset import ImageSet, closing_sets, open_set
from labcapture.data.pixels import to_dmd_grey
from labcapture.runtime.results import refuse_existing_file, result_file
from labcapture_hardware.base.arrays import Bytes
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import write_table
from labcapture_hardware.devices import DMD_SIZE_PX
from labcapture_hardware.dmd.layout import centred_box

SUFFIXES = (".mkv", ".avi")


@closing_sets()
def write_video(
    dataset: Path | str,
    out: Path | str,
    *,
    rate_hz: float = 5.0,
    mirrors_per_pixel: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Write one FFV1 frame for each image, in the set's order, and check that all read back exactly.

    Frames are the DMD's size. Each image is centred on black and enlarged by `mirrors_per_pixel`, by default the
    largest factor that fits. Return the path of a table that gives each frame's id and time.
    """
    dataset, out, progress = Path(dataset), Path(out), progress or Progress()
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"{out} cannot hold a lossless video.", f"End its name in {' or '.join(SUFFIXES)}.")
    if not 0.1 <= rate_hz <= 120:
        raise InputError(f"The frame rate must be from 0.1 to 120 per second, not {rate_hz:g}.")
    table = out.with_name(f"{out.name}.csv")
    for path in (out, table):
        refuse_existing_file(path, overwrite)
    images = open_set(dataset)
    images.check_depth()
    largest = min(DMD_SIZE_PX[0] // images.shape[1], DMD_SIZE_PX[1] // images.shape[0])
    box = centred_box(images.shape[:2], mirrors_per_pixel or max(largest, 1))
    with result_file(out) as partial:
        _encode(partial, progress.track(_frames(images, box), "Writing the video", len(images)), rate_hz)
        _verify(partial, progress.track(_frames(images, box), "Reading it back", len(images)))
    rows = ((index, round(index / rate_hz, 4), name) for index, name in enumerate(images.ids))
    write_table(table, ("frame", "time_s", "id"), rows)
    if len(images.shape) == 3:
        progress.note("The video shows the colour images as grey, the mean of R, G and B.")
    for finding in images.provenance.findings:
        progress.note(str(finding))
    return table


def _frames(images: ImageSet, box: tuple[int, int, int, int]) -> Iterator[Bytes]:
    x, y, width, height = box
    frame = np.zeros(DMD_SIZE_PX[::-1], np.uint8)
    for index in range(len(images)):
        shown = to_dmd_grey(images.read([index])[0])
        frame[y : y + height, x : x + width] = cv2.resize(shown, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        yield frame


def _encode(path: Path, frames: Iterator[Bytes], rate_hz: float) -> None:
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"FFV1"), rate_hz, DMD_SIZE_PX, False)
    try:
        if not writer.isOpened():
            raise LabError(f"OpenCV cannot write an FFV1 video at {path}.", "Reinstall opencv-python-headless.")
        for frame in frames:
            writer.write(frame)
    finally:
        writer.release()


def _verify(path: Path, frames: Iterator[Bytes]) -> None:
    reader = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    try:
        reader.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # converting grey to colour takes almost as long as decoding
        decoded = (np.atleast_3d(reader.retrieve()[1])[..., 0] for _ in iter(reader.grab, False))
        for index, (written, read) in enumerate(itertools.zip_longest(frames, decoded)):
            if written is None or read is None or not np.array_equal(written, read):
                raise LabError(f"Frame {index} of the video does not read back exactly.", "Check the free disk space.")
    finally:
        reader.release()

"""The first frames of a recording in which the set plays, made small, and the part of them that the image lights."""

from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from labcapture.capture.importing.recording import Recording
from labcapture_calibration.geometry import Geometry, roi_between
from labcapture_calibration.proof.model import rms
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import Roi

_FRAMES = 400
_STEADY_FRAMES = 100
_SAMPLES_ACROSS = 64  # the fewest to keep across the image
_FOOTPRINT_LEVEL = 0.4


class Footprint(NamedTuple):
    """Where a stack of images varies, in its own pixels."""

    mask: Array
    centre: Floats
    side: float  # of a square with the same area
    angle_deg: float  # of its edges


@dataclass(frozen=True)
class Excerpt:
    """Red sites as recorded, in the files' own counts, averaged over squares of `binning` sites."""

    start: int  # the number of its first frame in the recording
    frames: Floats
    window: Roi
    binning: int

    def to_camera(self, points: Floats) -> Floats:
        return 2 * self.binning * points + self.binning - 1 + (self.window.x, self.window.y)

    def from_camera(self, points: Floats) -> Floats:
        return (points - self.to_camera(np.zeros(2))) / (2 * self.binning)


def footprint_of(stack: Floats, near: Floats | None = None) -> Footprint:
    """The largest connected area that varies, or that with the most pixels inside the corners `near`."""
    spread = cv2.blur(cv2.medianBlur(stack.std(axis=0, dtype=np.float32), 3), (3, 3))
    floor, top = np.quantile(spread, 0.02), cv2.blur(spread, (7, 7)).max()
    lit = spread >= min(floor, 0.2 * top) * (1 - _FOOTPRINT_LEVEL) + _FOOTPRINT_LEVEL * top
    parts = cv2.connectedComponents(lit.astype(np.uint8))[1]
    inside = np.zeros(lit.shape, np.uint8)
    if near is not None:
        cv2.fillConvexPoly(inside, np.rint(near).astype(np.int32), (1,))
    mask = parts == np.bincount(parts[lit & (inside > 0)] if inside[lit].any() else parts[lit]).argmax()
    points = np.argwhere(mask)[:, ::-1].astype(np.float32)
    return Footprint(mask, points.mean(axis=0), len(points) ** 0.5, cv2.minAreaRect(points)[2])


def read_excerpt(recording: Recording, expected: Geometry | None, progress: Progress) -> Excerpt:
    """`expected` chooses among several lit areas, such as the DMD's diffraction orders."""
    reds = np.array([_binned(recording.red(frame), 2) for frame in recording.sample])
    if not reds.std(axis=0).any():
        raise InputError(f"The frames of {recording.path} are all the same.", "Record while the set's video plays.")
    found = footprint_of(reds, None if expected is None else expected.corners / 4)
    lit = 4.0 * np.argwhere(found.mask)[:, ::-1]
    side = 4 * found.side
    if expected and (np.abs(expected.corners.mean(axis=0) - 4 * found.centre) < side).all():
        lit, side = np.vstack([lit, expected.corners]), min(side, 2 * expected.red_samples_across)
    window = roi_between(lit.min(axis=0) - side / 2, lit.max(axis=0) + side / 2, recording.size_px)
    binning = max(int(side / 2 / _SAMPLES_ACROSS), 1)

    def small(frame: Array) -> Floats:
        return _binned(recording.red(frame, window), binning)

    first: list[Floats] = []
    thumbnails: list[Array] = []
    moving: list[bool] = []
    threshold = 0.04 * float(reds.std(axis=0)[found.mask].mean())
    with closing(recording.frames()) as frames:
        for frame in progress.track(map(small, frames), "Finding the image in the frames"):
            first += [frame] if len(first) < _FRAMES + _STEADY_FRAMES else []
            thumbnails = [*thumbnails[-3:], cv2.resize(frame, (8, 8), interpolation=cv2.INTER_AREA).ravel()]
            moving.append(bool(rms(thumbnails[-1] - thumbnails[0]) > threshold))
            if len(moving) >= _FRAMES + _STEADY_FRAMES and np.mean(moving[-_STEADY_FRAMES:]) > 0.7:
                break
    start = _start_of_play(np.array(moving))
    wanted = range(start, start + _FRAMES)
    if wanted.stop <= len(first) or len(first) == len(moving):
        return Excerpt(start, np.array(first[start : wanted.stop]), window, binning)
    return Excerpt(start, np.array([small(frame) for frame in recording.frames(wanted)]), window, binning)


def _start_of_play(moving: Array) -> int:
    """The frame from which the image changes steadily. Earlier frames show a still screen or the desktop."""
    changes = np.convolve(moving, np.ones(min(_STEADY_FRAMES, len(moving))), "valid")
    steady = int(np.argmax(changes >= 0.8 * changes.max()))
    return max(steady + int(np.argmax(moving[steady:])) - 5, 0)


def _binned(red: Array, binning: int) -> Floats:
    rows, columns = np.array(red.shape) // binning
    whole = red[: rows * binning, : columns * binning].astype(np.float32)
    return np.asarray(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA), np.float32)

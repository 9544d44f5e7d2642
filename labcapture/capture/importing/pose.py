"""The image's rough place, size, rotation and mirroring in a recording, and the first pairs of frames and images."""

import math
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np

from labcapture.capture.importing.excerpt import Excerpt, footprint_of
from labcapture.capture.importing.map_fit import MapFitter, orientations
from labcapture.capture.importing.pairing import Pairs, Shown, fit_recording, pair_by_brightness
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.proof.thumbnails import Thumbnailer
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import Roi

_CAMERA_GAMMAS = (1.0, 2.2)
_SEARCH_PAIRS = 24
_MIN_SIDE_PX = 24
_MAX_ERROR = 0.5  # a rough pose leaves a large one
_SCALES = (0.8, 0.9, 1.0, 1.12, 1.25)


class RoughPose(NamedTuple):
    geometry: Geometry
    pairs: Pairs  # the frames are numbered within the excerpt
    display_gamma: float


def rough_pose(
    excerpt: Excerpt, expected: Geometry | None, shown: Shown, fitter: MapFitter, progress: Progress
) -> RoughPose | None:
    """Pair by brightness, which needs no geometry, and take the pose in which one blur explains those pairs best."""
    image_px = shown.image_px
    found = footprint_of(excerpt.frames, None if expected is None else excerpt.from_camera(expected.corners))
    black = np.quantile(excerpt.frames[:, ::3, ::3], 0.01)
    pairs = pair_by_brightness(excerpt.frames[:, found.mask].mean(axis=1) - black, shown)
    if len(pairs.images) < 4:
        return None
    images, frames = (rows[:_SEARCH_PAIRS] for rows in pairs)
    # Images with a dark surround light only part of the square.
    own = footprint_of(np.array([cv2.blur(shown.levels(image, 32), (5, 5)) for image in images]))
    side_px = 2 * excerpt.binning * found.side * 32 / own.side
    if side_px < _MIN_SIDE_PX:
        return None
    centre = excerpt.to_camera(found.centre)
    candidates = [_square(centre, side_px, found.angle_deg + turn, image_px) for turn in range(0, 90, 15)]
    if expected:
        offset = centre - expected.corners.mean(axis=0)
        candidates += [expected.shifted(offset), *([expected] if np.hypot(*offset) < side_px / 2 else [])]

    def thumbnails(geometry: Geometry, frames: Floats) -> Floats:
        """The excerpt's pixels serve as the red sites of a coarser camera."""
        coarse = Geometry.from_corners(2 * excerpt.from_camera(geometry.corners), image_px)
        roi = Roi(x=0, y=0, width=2 * frames.shape[2], height=2 * frames.shape[1])
        return np.array(list(map(Thumbnailer(coarse, roi, np.zeros_like(frames[0])), frames)))

    lights, chosen = shown.components(1.8)[images], excerpt.frames[frames]

    def trials(geometry: Geometry, ways: int) -> Iterator[tuple[float, Geometry]]:
        progress.check()
        seen = thumbnails(geometry, chosen)
        spread = max(float(np.abs(seen - seen.mean(axis=0)).mean()), 1e-9)
        for order, cells in orientations()[:ways]:
            error = fitter.fit_blur(lights, seen[:, cells])[1] / spread
            yield error, Geometry.from_corners(geometry.corners[order], image_px)

    best = min((trial for geometry in candidates for trial in trials(geometry, 8)), key=itemgetter(0))[1]
    resized = (Geometry.from_corners(centre + scale * (best.corners - centre), image_px) for scale in _SCALES)
    best = min((trial for geometry in resized for trial in trials(geometry, 1)), key=itemgetter(0))[1]
    unit = excerpt.frames / max(float(excerpt.frames.max()), 1.0)
    for camera_gamma in _CAMERA_GAMMAS:
        fit = fit_recording(fitter, thumbnails(best, unit**camera_gamma), pairs, shown, progress)
        if fit and fit.relative_error < _MAX_ERROR:
            return RoughPose(best, fit.pairs, fit.gamma)
    return None


def _square(centre: Array, side_px: float, angle_deg: float, image_px: int) -> Geometry:
    cos, sin = (side_px / 2 * part(math.radians(angle_deg)) for part in (math.cos, math.sin))
    return Geometry(image_px=image_px, terms=((centre[0], centre[1]), (cos, sin), (-sin, cos)))

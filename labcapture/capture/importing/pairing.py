"""Pairing a recording's frames with a set's images by content, with no marker frames and no clock."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from labcapture.capture.importing.map_fit import MapFitter, orientations
from labcapture.capture.importing.path_search import best_path
from labcapture.capture.proof.matching import ProofModel, match_frames, rms
from labcapture.capture.proof.thumbnails import components
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.progress import Progress

MIN_IMAGES = 12
_FIRST_FRAMES, _FIRST_IMAGES = 1600, 1200  # to which the map is fitted
_GAMMAS = (1.0, 1.4, 1.8, 2.0, 2.2, 2.4, 2.8)
_CHUNK = 500
_STEADY_FRAMES = 100
_MAX_ROUNDS = 10
_MAX_ERROR = 0.2  # as a fraction of the difference between two images

Shown = Callable[[float, int], Floats]  # the components of the first images, under a display gamma


@dataclass(frozen=True)
class PairFit:
    error: float  # in the thumbnails' unit
    spread: float  # between the thumbnails of different images
    gamma: float
    corners: Array  # the order of the given ROI's corners that makes the image upright
    cells: Array
    images: Array
    thumbnails: Floats  # one for each of `images`


@dataclass(frozen=True)
class Pair:
    image: int
    frame: int
    residual: float
    blend: float
    light: float


def fit_recording(fitter: MapFitter, thumbnails: Floats, shown: Shown, progress: Progress) -> PairFit | None:
    """Align the start of the recording by brightness, then refine the pairs and the map alternately."""
    seen = thumbnails[_start_of_play(thumbnails) :][:_FIRST_FRAMES]
    by_gamma = {gamma: shown(gamma, _FIRST_IMAGES) for gamma in _GAMMAS}
    guesses = [_by_brightness(seen[:400].mean(axis=1), by_gamma[gamma][:, 0]) for gamma in _GAMMAS[::2]]
    images, frames = _best_frames(*min(guesses, key=lambda guess: guess[0])[1:])
    error_before = np.inf
    for _ in range(_MAX_ROUNDS):
        progress.check()
        if len(images) < MIN_IMAGES - 2:
            return None
        fit, predictions = _fit(fitter, by_gamma, images, seen[frames])
        costs = _costs(seen[:, fit.cells], predictions, min(8 * fit.error, fit.spread))
        path = best_path(costs)[0]
        count_before = len(images)
        images, frames = _best_frames(path, costs[np.arange(len(path)), path])
        if abs(fit.error / error_before - 1) < 0.02 and len(images) <= count_before:
            break
        error_before = max(fit.error, 1e-12)
    return fit if fit.error < _MAX_ERROR * fit.spread else None


def pair_all(
    fitter: MapFitter,
    fit: PairFit,
    thumbnails: Floats,
    shown: Floats,
    repeats: list[range],
    image_px: int,
    progress: Progress,
) -> list[Pair]:
    """The best proved frame of each image that has one, by the same test as a capture's.

    `repeats` holds, for each image of `shown`, the consecutive rows of the set that contain it.
    """
    matrix, offset = fitter.fit(shown[fit.images], fit.thumbnails)
    predictions = shown @ matrix
    predictions[fit.images] = fitter.predict_unseen(shown, fit.images, fit.thumbnails) - offset
    white = float((components(np.ones((image_px, image_px), np.float32)) @ matrix).mean())
    if white <= 0:
        raise LabError("The frames get darker as the images get brighter.", "Check that they show this set.")
    predictions /= white
    seen = (thumbnails[:, fit.cells] - offset) / white
    model = ProofModel(matrix / white, fit.error / white, fit.error / white)
    identities = np.arange(len(shown))
    proved: dict[int, list[Pair]] = defaultdict(list)
    matched: set[int] = set()
    first, light = 0, 1.0
    for start in progress.track(range(0, len(seen), _CHUNK), "Pairing", -(-len(seen) // _CHUNK)):
        chunk = seen[start : start + _CHUNK]
        for last in (first + 2 * _CHUNK, len(predictions)):  # look far ahead only after a gap in the recording
            path, cost = best_path(_costs(chunk / light, predictions[first:last], 8 * model.error + 0.03))
            if cost < 0.8:
                break
        matches = match_frames(model, chunk, first + path + 0.5, predictions, identities, 1, 1, light)
        matched.update(int(image) for image in matches.slot[matches.in_tolerance])
        for i in np.flatnonzero(matches.proved):
            pair = Pair(int(matches.slot[i]), start + int(i), *matches.scores(i))
            proved[pair.image].append(pair)
        if matches.proved.sum() >= 5:
            first, light = max(int(np.median(matches.slot[matches.proved][-5:])) - 5, 0), float(matches.light[-1])
    confirmed = (image for image in proved if {image - 1, image + 1} & matched)
    pairs = (pair for image in confirmed for pair in _assign_rows(proved[image], repeats[image]))
    return sorted(pairs, key=lambda pair: pair.frame)


def _assign_rows(frames: list[Pair], rows: range) -> list[Pair]:
    """Assign the best frames of one image to its rows, one each."""
    best = sorted(frames, key=lambda pair: pair.residual)
    return [replace(pair, image=row) for row, pair in zip(rows, best, strict=False)]


def _start_of_play(thumbnails: Floats) -> int:
    """The frame from which the image changes steadily. Earlier frames show a still screen or the desktop."""
    moving = rms(thumbnails[3:] - thumbnails[:-3]) > 0.02 * np.quantile(thumbnails, 0.99)
    changes = np.convolve(moving, np.ones(min(_STEADY_FRAMES, len(moving))), "valid")
    steady = int(np.argmax(changes >= 0.8 * changes.max()))
    return max(steady + int(np.argmax(moving[steady:])) - 2, 0)


def _fit(fitter: MapFitter, by_gamma: dict[float, Floats], images: Array, pairs: Floats) -> tuple[PairFit, Floats]:
    """The fit to these pairs, and a prediction of every image by a map fitted without it."""
    corners, cells = min(orientations(), key=lambda way: fitter.fit_blur(by_gamma[1.8][images], pairs[:, way[1]])[1])
    pairs = pairs[:, cells]
    gamma = min(_GAMMAS, key=lambda gamma: fitter.fit_blur(by_gamma[gamma][images], pairs)[1])
    core = fitter.consistent(by_gamma[gamma][images], pairs)
    matrix, offset = fitter.fit(by_gamma[gamma][images[core]], pairs[core])
    unseen = by_gamma[gamma][images] @ matrix + offset
    unseen[core] = fitter.predict_unseen(by_gamma[gamma], images[core], pairs[core])
    residuals = rms(unseen - pairs)
    inliers = residuals <= 2.5 * np.median(residuals)
    spread = float(np.median(rms(pairs - np.roll(pairs, len(pairs) // 2, axis=0))))
    fit = PairFit(float(np.median(residuals)), spread, gamma, corners, cells, images[inliers], pairs[inliers])
    matrix, offset = fitter.fit(by_gamma[gamma][fit.images], fit.thumbnails)
    predictions = by_gamma[gamma] @ matrix + offset
    predictions[images] = unseen
    return fit, predictions


def _by_brightness(seen: Floats, shown: Floats) -> tuple[float, Array, Floats]:
    """The mean cost, the path and its costs, at the best gain."""
    seen = seen / max(float(np.quantile(seen, 0.9)), 1e-9)
    shown = shown / max(float(np.quantile(shown[: len(seen)], 0.9)), 1e-9)
    trials = []
    for gain in np.geomspace(0.7, 1.4, 15):
        costs = np.minimum(np.abs(seen[:, None] - gain * shown) / (0.5 * seen.std() + 1e-9), 1)
        path, cost = best_path(costs)
        trials.append((cost, path, costs[np.arange(len(path)), path]))
    return min(trials, key=lambda trial: trial[0])


def _best_frames(path: Array, costs: Floats) -> tuple[Array, Array]:
    """The images on a path, each with its lowest-cost frame, unless even that matches nothing."""
    groups = itertools.groupby(range(len(path)), key=lambda frame: path[frame])
    frames = np.array([min(group, key=lambda frame: costs[frame]) for _, group in groups])
    frames = frames[costs[frames] < 1]
    return path[frames], frames


def _costs(seen: Floats, predictions: Floats, cap: float) -> Floats:
    squares = np.square(seen).sum(axis=1)[:, None] + np.square(predictions).sum(axis=1) - 2 * seen @ predictions.T
    costs: Floats = np.minimum(np.sqrt(np.maximum(squares, 0) / seen.shape[1]) / max(cap, 1e-9), 1)
    return costs

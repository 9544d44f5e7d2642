"""Pairing a recording's frames with a set's images by content, with no marker frames and no clock."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from labcapture.capture.importing.mapping import MapFitter, orientations
from labcapture.capture.importing.order import best_path
from labcapture.capture.proof.matching import ProofModel, judge, rms
from labcapture.capture.proof.thumbnails import components
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.progress import Progress

FEWEST_IMAGES = 12
_FIRST_FRAMES, _FIRST_IMAGES = 1600, 1200  # from which the map is learnt
_GAMMAS = (1.0, 1.4, 1.8, 2.0, 2.2, 2.4, 2.8)
_CHUNK = 500
_STEADY_FRAMES = 100
_MOST_ROUNDS = 10
_WORST_ERROR = 0.2  # as a share of the difference between two images

Shown = Callable[[float, int], Floats]  # the components of the first images, under a display gamma


@dataclass(frozen=True)
class Learnt:
    error: float  # in the thumbnails' unit
    spread: float  # between the thumbnails of different images
    gamma: float
    corners: Array  # the order of the given ROI's corners that makes the picture upright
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


def learn(fitter: MapFitter, thumbnails: Floats, shown: Shown, progress: Progress) -> Learnt | None:
    """Line the start of the recording up by brightness, then refine the pairs and the map in turn."""
    seen = thumbnails[_start_of_play(thumbnails) :][:_FIRST_FRAMES]
    by_gamma = {gamma: shown(gamma, _FIRST_IMAGES) for gamma in _GAMMAS}
    guesses = [_by_brightness(seen[:400].mean(axis=1), by_gamma[gamma][:, 0]) for gamma in _GAMMAS[::2]]
    images, frames = _best_frames(*min(guesses, key=lambda guess: guess[0])[1:])
    error_before = np.inf
    for _ in range(_MOST_ROUNDS):
        progress.check()
        if len(images) < FEWEST_IMAGES - 2:
            return None
        learnt, predictions = _fit_pairs(fitter, by_gamma, images, seen[frames])
        costs = _costs(seen[:, learnt.cells], predictions, min(8 * learnt.error, learnt.spread))
        path = best_path(costs)[0]
        count_before = len(images)
        images, frames = _best_frames(path, costs[np.arange(len(path)), path])
        if abs(learnt.error / error_before - 1) < 0.02 and len(images) <= count_before:
            break
        error_before = max(learnt.error, 1e-12)
    return learnt if learnt.error < _WORST_ERROR * learnt.spread else None


def pair_all(
    fitter: MapFitter,
    learnt: Learnt,
    thumbnails: Floats,
    shown: Floats,
    repeats: list[range],
    image_px: int,
    progress: Progress,
) -> list[Pair]:
    """The best proved frame of each image that has one, by the same test as a capture's.

    `repeats` holds, for each picture of `shown`, the rows of the set that show it one after another.
    """
    matrix, offset = fitter.fit(shown[learnt.images], learnt.thumbnails)
    predictions = shown @ matrix
    predictions[learnt.images] = fitter.predict_unseen(shown, learnt.images, learnt.thumbnails) - offset
    white = float((components(np.ones((image_px, image_px), np.float32)) @ matrix).mean())
    if white <= 0:
        raise LabError("The frames get darker as the images get brighter.", "Check that they show this set.")
    predictions /= white
    seen = (thumbnails[:, learnt.cells] - offset) / white
    model = ProofModel(matrix / white, learnt.error / white, learnt.error / white)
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
        verdicts = judge(model, chunk, first + path + 0.5, predictions, identities, reach=1, rivals=1, light=light)
        matched.update(int(image) for image in verdicts.slot[verdicts.matches])
        for i in np.flatnonzero(verdicts.proved):
            values = (float(column[i]) for column in (verdicts.residual, verdicts.blend, verdicts.light))
            pair = Pair(int(verdicts.slot[i]), start + int(i), *values)
            proved[pair.image].append(pair)
        if verdicts.proved.sum() >= 5:
            first, light = max(int(np.median(verdicts.slot[verdicts.proved][-5:])) - 5, 0), float(verdicts.light[-1])
    vouched = (picture for picture in proved if {picture - 1, picture + 1} & matched)
    pairs = (pair for picture in vouched for pair in _deal_out(proved[picture], repeats[picture]))
    return sorted(pairs, key=lambda pair: pair.frame)


def _deal_out(frames: list[Pair], rows: range) -> list[Pair]:
    """The best frames of one picture, one to each of its rows."""
    best = sorted(frames, key=lambda pair: pair.residual)
    return [replace(pair, image=row) for row, pair in zip(rows, best, strict=False)]


def _start_of_play(thumbnails: Floats) -> int:
    """Where the picture begins to change steadily. Before that come a still screen, or someone at the desktop."""
    moving = rms(thumbnails[3:] - thumbnails[:-3]) > 0.02 * np.quantile(thumbnails, 0.99)
    changes = np.convolve(moving, np.ones(min(_STEADY_FRAMES, len(moving))), "valid")
    steady = int(np.argmax(changes >= 0.8 * changes.max()))
    return max(steady + int(np.argmax(moving[steady:])) - 2, 0)


def _fit_pairs(fitter: MapFitter, by_gamma: dict[float, Floats], images: Array, pairs: Floats) -> tuple[Learnt, Floats]:
    """What these pairs teach, and a prediction of every image by a map that has not seen it."""
    corners, cells = min(orientations(), key=lambda way: fitter.fit_blur(by_gamma[1.8][images], pairs[:, way[1]])[1])
    pairs = pairs[:, cells]
    gamma = min(_GAMMAS, key=lambda gamma: fitter.fit_blur(by_gamma[gamma][images], pairs)[1])
    core = fitter.consistent(by_gamma[gamma][images], pairs)
    matrix, offset = fitter.fit(by_gamma[gamma][images[core]], pairs[core])
    unseen = by_gamma[gamma][images] @ matrix + offset
    unseen[core] = fitter.predict_unseen(by_gamma[gamma], images[core], pairs[core])
    misses = rms(unseen - pairs)
    sound = misses <= 2.5 * np.median(misses)
    spread = float(np.median(rms(pairs - np.roll(pairs, len(pairs) // 2, axis=0))))
    learnt = Learnt(float(np.median(misses)), spread, gamma, corners, cells, images[sound], pairs[sound])
    matrix, offset = fitter.fit(by_gamma[gamma][learnt.images], learnt.thumbnails)
    predictions = by_gamma[gamma] @ matrix + offset
    predictions[images] = unseen
    return learnt, predictions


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
    """The images on a path, each with its cheapest frame, unless even that matches nothing."""
    groups = itertools.groupby(range(len(path)), key=lambda frame: path[frame])
    frames = np.array([min(group, key=lambda frame: costs[frame]) for _, group in groups])
    frames = frames[costs[frames] < 1]
    return path[frames], frames


def _costs(seen: Floats, predictions: Floats, cap: float) -> Floats:
    squares = np.square(seen).sum(axis=1)[:, None] + np.square(predictions).sum(axis=1) - 2 * seen @ predictions.T
    costs: Floats = np.minimum(np.sqrt(np.maximum(squares, 0) / seen.shape[1]) / max(cap, 1e-9), 1)
    return costs

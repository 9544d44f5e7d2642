"""Pairing a recording's frames with a set's images by content, with no marker frames and no clock."""

import itertools
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labcapture.capture.importing.map_fit import MapFitter
from labcapture.capture.importing.path_search import best_path
from labcapture.capture.proof.matching import match_frames
from labcapture.data.imageset import ImageSet
from labcapture.data.pixels import resize, to_dmd_grey
from labcapture_calibration.proof.model import ProofModel, rms
from labcapture_calibration.proof.thumbnails import components
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.progress import Progress

MIN_IMAGES = 12
_FIRST_FRAMES, _FIRST_IMAGES = 1600, 1200  # to which the map is fitted
_GAMMAS = (1.0, 1.4, 1.8, 2.0, 2.2, 2.4, 2.8)
_LEAD_FRAMES = 20
_CHUNK = 500
_MAX_ROUNDS = 10


class Shown:
    """A set as a recording shows it: identical neighbours are one longer image. `rows` are those of each."""

    def __init__(self, images: ImageSet) -> None:
        self.images, self.image_px = images, images.shape[0]
        groups = itertools.groupby(range(len(images)), lambda row: zlib.crc32(to_dmd_grey(images.raw(row)).tobytes()))
        self.rows = [range(rows[0], rows[-1] + 1) for rows in (list(group) for _, group in groups)]
        self._first: dict[float, Floats] = {}

    def components(self, gamma: float, everything: bool = False) -> Floats:
        """Of the light under a display gamma: for the first images, or for all."""
        if gamma not in self._first:
            self._first[gamma] = self._components(gamma, self.rows[:_FIRST_IMAGES])
        if everything and len(self.rows) > _FIRST_IMAGES:
            return np.vstack([self._first[gamma], self._components(gamma, self.rows[_FIRST_IMAGES:])])
        return self._first[gamma]

    def levels(self, image: int, size_px: int, response: Floats | None = None, gamma: float = 1.0) -> Floats:
        """One image from 0 to 1, resized in linear light. It is left in linear light if the `response` is given."""
        curve = _power(gamma) if response is None else response.astype(np.float32)
        light = resize(curve.take(to_dmd_grey(self.images.raw(self.rows[image][0]))), size_px, size_px)
        return light ** np.float32(1 / gamma) if response is None else light

    def _components(self, gamma: float, groups: list[range]) -> Floats:
        return np.array([components(_power(gamma).take(to_dmd_grey(self.images.raw(rows[0])))) for rows in groups])


class Pairs(NamedTuple):
    images: Array  # their places in `Shown.rows`
    frames: Array


@dataclass(frozen=True)
class PairFit:
    error: float  # in the thumbnails' unit
    spread: float  # between the thumbnails of different images
    gamma: float
    pairs: Pairs
    thumbnails: Floats  # one for each pair

    @property
    def relative_error(self) -> float:
        """As a fraction of the difference between two images."""
        return self.error / max(self.spread, 1e-12)


@dataclass(frozen=True)
class Pair:
    image: int
    frame: int
    residual: float
    blend: float
    light: float


def pair_by_brightness(brightness: Floats, shown: Shown) -> Pairs:
    """A first guess, of which many pairs may be wrong."""
    totals = [shown.components(gamma)[:, 0] for gamma in _GAMMAS[::2]]
    totals += [np.abs(totals[index]) ** 0.45 for index in (0, 2)]  # through a camera's sRGB curve
    guesses = [_by_brightness(brightness, total) for total in totals]
    return _best_frames(*min(guesses, key=lambda guess: guess[0])[1:])


def fit_recording(
    fitter: MapFitter, thumbnails: Floats, pairs: Pairs, shown: Shown, progress: Progress
) -> PairFit | None:
    """Refine the pairs at the start of the recording and the map alternately."""
    start = max(int(pairs.frames[0]) - _LEAD_FRAMES, 0)
    seen = thumbnails[start : start + _FIRST_FRAMES]
    by_gamma = {gamma: shown.components(gamma) for gamma in _GAMMAS}
    images, frames = pairs.images, pairs.frames - start
    error_before = np.inf
    for _ in range(_MAX_ROUNDS):
        progress.check()
        if len(images) < MIN_IMAGES - 2:
            return None
        fit, predictions = _fit(fitter, by_gamma, Pairs(images, start + frames), seen[frames])
        costs = _costs(seen, predictions, min(8 * fit.error, fit.spread))
        path = best_path(costs)[0]
        count_before = len(images)
        images, frames = _best_frames(path, costs[np.arange(len(path)), path])
        if abs(fit.error / error_before - 1) < 0.02 and len(images) <= count_before:
            break
        error_before = max(fit.error, 1e-12)
    return fit


def pair_all(fitter: MapFitter, fit: PairFit, thumbnails: Floats, shown: Shown, progress: Progress) -> list[Pair]:
    """The best proved frame of each image that has one, by the same test as a capture's."""
    lights, images = shown.components(fit.gamma, everything=True), fit.pairs.images
    matrix, offset = fitter.fit(lights[images], fit.thumbnails)
    predictions = lights @ matrix
    predictions[images] = fitter.predict_unseen(lights, images, fit.thumbnails) - offset
    white = float((components(np.ones((shown.image_px,) * 2, np.float32)) @ matrix).mean())
    if white <= 0:
        raise LabError("The frames get darker as the images get brighter.", "Check that they show this set.")
    predictions /= white
    seen = (thumbnails - offset) / white
    model = ProofModel(matrix=matrix / white, error=fit.error / white)
    identities = np.arange(len(lights))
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
    pairs = (pair for image in confirmed for pair in _assign_rows(proved[image], shown.rows[image]))
    return sorted(pairs, key=lambda pair: pair.frame)


def _assign_rows(frames: list[Pair], rows: range) -> list[Pair]:
    """Assign the best frames of one image to its rows, one each."""
    best = sorted(frames, key=lambda pair: pair.residual)
    return [replace(pair, image=row) for row, pair in zip(rows, best, strict=False)]


def _power(gamma: float) -> Floats:
    return np.linspace(0, 1, 256, dtype=np.float32) ** np.float32(gamma)


def _fit(fitter: MapFitter, by_gamma: dict[float, Floats], guess: Pairs, pairs: Floats) -> tuple[PairFit, Floats]:
    """The fit to these pairs' thumbnails, and a prediction of every image by a map fitted without it."""
    images = guess.images
    gamma = min(_GAMMAS, key=lambda gamma: fitter.fit_blur(by_gamma[gamma][images], pairs)[1])
    core = fitter.consistent(by_gamma[gamma][images], pairs)
    matrix, offset = fitter.fit(by_gamma[gamma][images[core]], pairs[core])
    unseen = by_gamma[gamma][images] @ matrix + offset
    unseen[core] = fitter.predict_unseen(by_gamma[gamma], images[core], pairs[core])
    residuals = rms(unseen - pairs)
    inliers = residuals <= 2.5 * np.median(residuals)
    spread = float(np.median(rms(pairs - np.roll(pairs, len(pairs) // 2, axis=0))))
    fit = PairFit(
        float(np.median(residuals)), spread, gamma, Pairs(images[inliers], guess.frames[inliers]), pairs[inliers]
    )
    matrix, offset = fitter.fit(by_gamma[gamma][fit.pairs.images], fit.thumbnails)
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


def _best_frames(path: Array, costs: Floats) -> Pairs:
    """The images on a path, each with its lowest-cost frame, unless even that matches nothing."""
    groups = itertools.groupby(range(len(path)), key=lambda frame: path[frame])
    frames = np.array([min(group, key=lambda frame: costs[frame]) for _, group in groups])
    frames = frames[costs[frames] < 1]
    return Pairs(path[frames], frames)


def _costs(seen: Floats, predictions: Floats, cap: float) -> Floats:
    squares = np.square(seen).sum(axis=1)[:, None] + np.square(predictions).sum(axis=1) - 2 * seen @ predictions.T
    costs: Floats = np.minimum(np.sqrt(np.maximum(squares, 0) / seen.shape[1]) / max(cap, 1e-9), 1)
    return costs

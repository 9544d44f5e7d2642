"""Testing a twin: its scores, its noise, and how much of the gap between simulation and lab each cause explains."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from labcapture.compare.metrics import normalized, ssim_rmse
from labcapture.data.images import resize
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.estimate import Estimate
from labcapture.twin.model import LEVELS, Noise, Twin
from labcapture.twin.pairs import Pairs
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.progress import Progress

MAX_SHARED_PAIRS = 100

_GRAIN_PX = 3.0
MOSTLY_SHARP = 0.5  # as in a reference capture, where the sharp light is the picture and no fault


@dataclass(frozen=True)
class Scores:
    """One value for each tested pair, after dividing each image by its own maximum."""

    ssim: Floats
    rmse: Floats
    plain_rmse: Floats  # of the simulation that knows nothing of the bench
    mean_capture_rmse: Floats  # of the mean fitted capture, which knows nothing of the source


def plain_twin(estimate: Estimate) -> Twin:
    """An ideal bench with the design's PSF as it was designed or, with no design, the fitted one."""
    return _without(estimate, _causes(estimate))


def score(estimate: Estimate, pairs: Pairs, progress: Progress) -> Scores:
    plain, mean = plain_twin(estimate), normalized(resize(estimate.mean_capture, *estimate.twin.capture_shape))

    def of_pair(index: int) -> tuple[float, ...]:
        source, capture = pairs.read(index)
        capture = normalized(capture)
        return (
            *ssim_rmse(normalized(estimate.twin(source)), capture),
            _rmse(plain(source), capture),
            _rmse(mean, capture),
        )

    scores = progress.track(map_in_threads(of_pair, range(len(pairs))), "Testing the twin", len(pairs))
    return Scores(*np.array(list(scores)).T)


def share_gap(estimate: Estimate, pairs: Pairs, progress: Progress) -> dict[str, float]:
    """Shares of the plain simulation's mean squared error, which sum to 1.

    What the twin removes is divided among the causes by how much its error grows when each alone is left out.
    What it leaves is noise, or unexplained.
    """
    read = [pairs.read(index) for index in range(min(len(pairs), MAX_SHARED_PAIRS))]

    def error_without(*causes: str) -> float:
        twin = _without(estimate, causes)
        return float(np.mean([_rmse(twin(source), normalized(capture)) ** 2 for source, capture in read]))

    causes = _causes(estimate)
    start, left = error_without(*causes), error_without()
    errors = progress.track(map_in_threads(error_without, causes), "Sharing out the gap", len(causes))
    costs = {cause: max(error - left, 0) for cause, error in zip(causes, errors, strict=True)}
    if "placement" in costs:  # only the design can be put back as it was, which leaves out the fitted shape too
        costs["placement"] = max(costs["placement"] - costs["psf"], 0)
    start = max(start, left)
    shares = {cause: (start - left) * cost / (sum(costs.values()) or 1) for cause, cost in costs.items()}
    predictions = ((estimate.twin(source), capture) for source, capture in read)
    noise = np.mean([_rmse(clean, normalized(clean + _grain(capture - clean))) ** 2 for clean, capture in predictions])
    shares |= {"noise": min(float(noise), left), "unexplained": max(left - float(noise), 0.0)}
    return {cause: share / max(start, 1e-30) for cause, share in shares.items()}


def fit_noise(twin: Twin, pairs: Pairs) -> Noise:
    """From the grain that the twin leaves, as a straight line against brightness."""
    levels, squares = [], []
    for index in range(min(len(pairs), MAX_SHARED_PAIRS)):
        source, capture = pairs.read(index)
        clean = twin(source)
        levels.append(clean[::2, ::2].clip(0).ravel())
        squares.append(np.square(_grain(capture - clean)[::2, ::2]).ravel())
    level, square = np.concatenate(levels).astype(float), np.concatenate(squares).astype(float)
    floor, slope = np.linalg.lstsq(np.column_stack([np.ones_like(level), level]), square)[0]
    if slope <= 0:
        return Noise(floor=square.mean())
    return Noise(floor=floor, slope=slope) if floor >= 0 else Noise(slope=square.mean() / level.mean())


def _causes(estimate: Estimate) -> tuple[str, ...]:
    of_design = () if estimate.design_psf is None else ("placement", "psf")
    return (*of_design, "response", "illumination", "leak", "black")


def _without(estimate: Estimate, causes: tuple[str, ...]) -> Twin:
    """The twin with these causes made ideal. Light from a black image counts as black level."""
    twin, floor = estimate.twin, estimate.twin.response[0]
    if "response" in causes:
        twin = replace(twin, response=np.linspace(floor, 1, LEVELS, dtype=np.float32))
    if "black" in causes:
        twin = replace(twin, response=twin.response - floor, black=np.zeros_like(twin.black))
    if "illumination" in causes:
        twin = replace(twin, illumination=np.ones_like(twin.illumination), vignetting=np.ones_like(twin.vignetting))
    if "leak" in causes and twin.facts.leak < MOSTLY_SHARP:
        twin = replace(twin, sharp=np.zeros_like(twin.sharp))
    if "psf" in causes and estimate.placed_psf is not None:
        twin = replace(twin, psf=estimate.placed_psf * np.float32(1 - twin.facts.leak))
    if "placement" in causes and estimate.design_psf is not None:
        twin = replace(twin, psf=estimate.design_psf * np.float32(1 - twin.facts.leak))
    return twin


def _grain(error: Floats) -> Floats:
    return np.asarray(error - cv2.GaussianBlur(error, (0, 0), _GRAIN_PX))


def _rmse(prediction: Floats, normalized_capture: Floats) -> float:
    return math.sqrt(cv2.norm(normalized(prediction), normalized_capture, cv2.NORM_L2SQR) / prediction.size)

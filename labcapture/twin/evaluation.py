"""Testing a twin: its scores, its noise, and each cause's share of the error between simulation and lab."""

import math
from dataclasses import dataclass, replace
from itertools import starmap

import cv2
import numpy as np

from labcapture.compare.metrics import normalized, ssim_rmse
from labcapture.data.images import resize
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.estimate import Estimate
from labcapture.twin.model import LEVELS, Noise, Twin
from labcapture.twin.pairs import CapturePairs
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.progress import Progress

MAX_ANALYSED_PAIRS = 100

_HIGH_PASS_PX = 3.0
MOSTLY_SHARP = 0.5  # as in a reference capture, where the sharp light is the image and not a fault


@dataclass(frozen=True)
class Scores:
    """One value for each tested pair, after dividing each image by its own maximum."""

    ssim: Floats
    rmse: Floats
    plain_rmse: Floats  # of the simulation of an ideal bench
    mean_capture_rmse: Floats  # of the mean fitted capture, the same prediction for every source


def plain_twin(estimate: Estimate) -> Twin:
    """An ideal bench with the design's PSF as it was designed or, with no design, the fitted one."""
    return _without(estimate, _causes(estimate))


def score(estimate: Estimate, pairs: CapturePairs, progress: Progress) -> Scores:
    plain, mean = plain_twin(estimate), normalized(resize(estimate.mean_capture, *estimate.twin.capture_shape))

    def of_pair(index: int) -> tuple[float, ...]:
        source, capture = pairs.read(index)
        capture = normalized(capture)
        ssim, rmse = ssim_rmse(normalized(estimate.twin(source)), capture)
        return ssim, rmse, _rmse(plain(source), capture), _rmse(mean, capture)

    scores = progress.track(map_in_threads(of_pair, range(len(pairs))), "Testing the twin", len(pairs))
    return Scores(*np.array(list(scores)).T)


def error_shares(estimate: Estimate, pairs: CapturePairs, scores: Scores, progress: Progress) -> dict[str, float]:
    """Shares of the plain simulation's mean squared error, which sum to 1. `scores` are those of the same pairs.

    The error that the twin removes is divided among the causes by how much it grows when each one is left out.
    The remaining error is noise, or unexplained.
    """
    images = [pairs.read(index) for index in range(min(len(pairs), MAX_ANALYSED_PAIRS))]

    def error_without(cause: str) -> float:
        twin = _without(estimate, (cause,))
        return float(np.mean([_rmse(twin(source), normalized(capture)) ** 2 for source, capture in images]))

    def error_and_noise(source: Floats, capture: Floats) -> tuple[float, float]:
        clean = estimate.twin(source)
        return _rmse(clean, normalized(capture)), _rmse(clean, normalized(clean + _high_pass(capture - clean)))

    remaining, noise = (float(np.mean(np.square(one))) for one in zip(*starmap(error_and_noise, images), strict=True))
    causes = _causes(estimate)
    errors = progress.track(map_in_threads(error_without, causes), "Finding the causes of the error", len(causes))
    costs = {cause: max(error - remaining, 0) for cause, error in zip(causes, errors, strict=True)}
    if "placement" in costs:  # leaving out the placement uses the design's PSF, so it also leaves out the fitted shape
        costs["placement"] = max(costs["placement"] - costs["psf"], 0)
    total = max(float(np.mean(scores.plain_rmse[: len(images)] ** 2)), remaining)
    shares = {cause: (total - remaining) * cost / (sum(costs.values()) or 1) for cause, cost in costs.items()}
    shares |= {"noise": min(noise, remaining), "unexplained": max(remaining - noise, 0.0)}
    return {cause: share / max(total, 1e-30) for cause, share in shares.items()}


def fit_noise(twin: Twin, pairs: CapturePairs) -> Noise:
    """The variance of the high-pass residual, as a linear function of the signal."""
    levels, squares = [], []
    for index in range(min(len(pairs), MAX_ANALYSED_PAIRS)):
        source, capture = pairs.read(index)
        clean = twin(source)
        levels.append(clean[::2, ::2].clip(0).ravel())
        squares.append(np.square(_high_pass(capture - clean)[::2, ::2]).ravel())
    level, square = np.concatenate(levels).astype(float), np.concatenate(squares).astype(float)
    floor, slope = np.linalg.lstsq(np.column_stack([np.ones_like(level), level]), square)[0]
    if slope <= 0:
        return Noise(floor=square.mean())
    return Noise(floor=floor, slope=slope) if floor >= 0 else Noise(slope=square.mean() / level.mean())


def _causes(estimate: Estimate) -> tuple[str, ...]:
    of_design = () if estimate.design_psf is None else ("placement", "psf")
    return (*of_design, "response", "illumination", "leak", "black")


def _without(estimate: Estimate, causes: tuple[str, ...]) -> Twin:
    """The twin with these causes of error removed. Light from a black image counts as black level."""
    twin, floor = estimate.twin, estimate.twin.response[0]
    if "response" in causes:
        twin = replace(twin, response=np.linspace(floor, 1, LEVELS, dtype=np.float32))
    if "black" in causes:
        twin = replace(twin, response=twin.response - floor, black=np.zeros_like(twin.black))
    if "illumination" in causes:
        twin = replace(twin, illumination=np.ones_like(twin.illumination), vignetting=np.ones_like(twin.vignetting))
    if "leak" in causes and twin.metadata.leak < MOSTLY_SHARP:
        twin = replace(twin, sharp=np.zeros_like(twin.sharp))
    if "psf" in causes and estimate.placed_psf is not None:
        twin = replace(twin, psf=estimate.placed_psf * np.float32(1 - twin.metadata.leak))
    if "placement" in causes and estimate.design_psf is not None:
        twin = replace(twin, psf=estimate.design_psf * np.float32(1 - twin.metadata.leak))
    return twin


def _high_pass(error: Floats) -> Floats:
    return np.asarray(error - cv2.GaussianBlur(error, (0, 0), _HIGH_PASS_PX))


def _rmse(prediction: Floats, normalized_capture: Floats) -> float:
    return math.sqrt(cv2.norm(normalized(prediction), normalized_capture, cv2.NORM_L2SQR) / prediction.size)

"""Testing a twin: its scores, and each cause's share of the error between simulation and lab."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import cv2
import numpy as np

from labcapture.compare.metrics import Normalize, normalized_pair, ssim_rmse
from labcapture.data.pixels import resize
from labcapture.optics.like import illumination_map
from labcapture.optics.render import read_flat
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.estimate import Estimate
from labcapture.twin.model import LEVELS, Twin
from labcapture.twin.pairs import MAX_FITTED_PIXELS, CapturePairs
from labcapture.twin.psf_analysis import centred
from labcapture.twin.randomness import high_pass
from labcapture.twin.start import Start
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.progress import Progress

MAX_ANALYSED_PAIRS = 48
MOSTLY_SHARP = 0.5  # as in a reference capture, where the sharp light is the image and not a fault

_BENCH_CAUSES = ("response", "illumination", "hot_spot", "pattern", "leak", "black")


@dataclass(frozen=True)
class Scores:
    """One value for each tested pair."""

    ssim: Floats
    rmse: Floats
    start_rmse: Floats
    mean_capture_rmse: Floats  # of the mean fitted capture, the same prediction for every source


@dataclass(frozen=True)
class Evaluation:
    estimate: Estimate
    start: Start
    normalize: Normalize
    progress: Progress

    def scores(self, pairs: CapturePairs) -> Scores:
        twin = self.estimate.twin
        mean = resize(self.estimate.mean_capture, *twin.capture_shape)

        def of_pair(index: int) -> tuple[float, ...]:
            source, capture = pairs.read(index)
            ssim, rmse = ssim_rmse(*normalized_pair(twin(source), capture, self.normalize))
            return ssim, rmse, self._rmse(self.start.image(pairs.id(index), source), capture), self._rmse(mean, capture)

        scores = self.progress.track(map_in_threads(of_pair, range(len(pairs))), "Testing the twin", len(pairs))
        return Scores(*np.array(list(scores)).T)

    def start_rmse(self, pairs: CapturePairs) -> list[float]:
        """Of all these pairs, or of a sample if they are many."""
        pairs = pairs.sample(MAX_FITTED_PIXELS // self.estimate.mean_capture.size)

        def of_pair(index: int) -> float:
            source, capture = pairs.read(index)
            return self._rmse(self.start.image(pairs.id(index), source), capture)

        scores = map_in_threads(of_pair, range(len(pairs)))
        return list(self.progress.track(scores, "Scoring the simulation", len(pairs)))

    def error_shares(self, pairs: CapturePairs, scores: Scores, doubtful: Collection[str]) -> dict[str, float]:
        """Shares of the start's mean squared error, which sum to 1. `scores` are those of the same pairs.

        The error that the twin removes is divided among the causes by how much it grows when each one is left out.
        What a `doubtful` cause would get counts as unexplained.
        """
        count = min(len(pairs), MAX_ANALYSED_PAIRS)
        images, twin = [pairs.read(index) for index in range(count)], self.estimate.twin
        causes = (*(() if self.estimate.design_psf is None else ("placement", "psf")), *_BENCH_CAUSES)

        def error_without(left_out: tuple[str, ...]) -> float:
            other = without(self.estimate, left_out, pairs if self.start.is_like_lab else None)
            return float(np.mean([self._rmse(other(source), capture) ** 2 for source, capture in images]))

        def random_errors(index: int) -> Array:
            source, capture = images[index]
            clean, shaken = twin(source), twin(source, np.random.default_rng(index))
            return np.square([self._rmse(clean, clean + high_pass(capture - clean)), self._rmse(clean, shaken)])

        trials = [causes, *((cause,) for cause in causes)]
        stage = "Finding the causes of the error"
        modelled, *errors = self.progress.track(map_in_threads(error_without, trials), stage, len(trials))
        remaining = float(np.mean(scores.rmse[:count] ** 2))
        total = max(float(np.mean(scores.start_rmse[:count] ** 2)), remaining)
        costs = {cause: max(error - remaining, 0) for cause, error in zip(causes, errors, strict=True)}
        if "placement" in costs:  # leaving it out uses the design's PSF, so it also leaves out the fitted shape
            costs["placement"] = max(costs["placement"] - costs["psf"], 0)
        removed = float(np.clip(modelled, remaining, total)) - remaining if any(costs.values()) else 0
        shares = {cause: removed * cost / (sum(costs.values()) or 1) for cause, cost in costs.items()}
        if self.start.is_users:  # its PSF may be neither the design's nor the fitted one
            shares["psf"] = shares.get("psf", 0) + total - remaining - removed
        noise, shake = np.mean(list(map_in_threads(random_errors, range(count))), axis=0)
        shares |= {"noise": min(noise, remaining), "shake": float(np.clip(remaining - noise, 0, shake))}
        shares |= dict.fromkeys(doubtful, 0.0)
        shares["unexplained"] = max(total - sum(shares.values()), 0)
        return {cause: share / max(total, 1e-30) for cause, share in shares.items()}

    def _rmse(self, prediction: Floats, capture: Floats) -> float:
        a, b = normalized_pair(prediction, capture, self.normalize)
        return math.sqrt(cv2.norm(a, b, cv2.NORM_L2SQR) / a.size)


def ideal_start(estimate: Estimate) -> Start:
    """For a fit that was given neither a design nor a simulation."""
    ideal = without(estimate, _BENCH_CAUSES, None)
    return Start("the fitted PSF on an ideal bench", lambda _, source: ideal(source), False, is_users=False)


def without(estimate: Estimate, causes: tuple[str, ...], like: CapturePairs | None) -> Twin:
    """The twin with these parts as a simulation has them: ideal, or as they were measured for the pairs `like`."""
    twin, floor, frame = estimate.twin, estimate.twin.response[0], estimate.twin.black.shape
    lab, flat = (like.lab.provenance.lab, read_flat(like.lab)) if like else (None, {})
    blurred_share = np.float32(1 - twin.metadata.leak)
    if "response" in causes:
        twin = replace(twin, response=np.linspace(floor, 1, LEVELS, dtype=np.float32))
    if "black" in causes:  # light from a black image counts as black level
        twin = replace(twin, response=twin.response - floor, black=estimate.steady_spot)
    if "hot_spot" in causes:
        spot = resize(flat["hot_spot"], *frame) * twin.metadata.gain if "hot_spot" in flat else 0 * twin.hot_spot
        twin = replace(twin, hot_spot=spot, black=twin.black - estimate.steady_spot)
    if "illumination" in causes:
        lamp = illumination_map(lab).clip(1e-3) if lab else np.ones_like(twin.illumination)
        twin = replace(twin, illumination=lamp, vignetting=estimate.pattern)
    if "pattern" in causes:
        gain = resize(flat["gain"], *frame) if "gain" in flat else 1
        twin = replace(twin, vignetting=twin.vignetting / estimate.pattern * gain)
    if "leak" in causes and twin.metadata.leak < MOSTLY_SHARP:
        twin = replace(twin, sharp=np.zeros_like(twin.sharp))
    if "psf" in causes and estimate.placed_psf is not None:
        twin = replace(twin, psf=estimate.placed_psf * blurred_share)
    if "placement" in causes and estimate.design_psf is not None:
        psf = estimate.design_psf if lab is None or estimate.recorded_psf is None else estimate.recorded_psf
        twin = replace(twin, psf=centred(psf, twin.psf.shape) * blurred_share)
    return twin

"""Scoring the pairs: each on its own, with one common gain, and shuffled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from labcapture.compare.metrics import Normalize, match_channels, normalized, ssim_rmse
from labcapture.compare.pairs import PairedSets
from labcapture.data.images import resize, to_grey, to_unit
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.progress import Progress

MAX_SHUFFLED = 500
MAX_ONE_GAIN = 1000
_THUMBNAIL_PX = 32
_BATCH = 16


@dataclass(frozen=True)
class Scores:
    """One value for each pair. `peak_*`, `product` and `power_b` are taken before normalising, on the 0 to 1 scale."""

    ssim: Floats
    rmse: Floats
    peak_a: Floats
    peak_b: Floats
    product: Floats  # the sum of a * b
    power_b: Floats  # the sum of b * b
    blank: Floats  # 1 if either image has a single level
    greyed: Floats  # 1 if one image of the pair was in colour and the other not


@dataclass(frozen=True)
class Baseline:
    """The scores of shuffled pairs, and the top-1 match rate of the same sample."""

    ssim: Floats
    rmse: Floats
    best_match_share: float


@dataclass(frozen=True)
class OneGain:
    """Scores after dividing all of A by its brightest pixel and fitting one factor to all of B."""

    gain: float  # B times this matches A by least squares over all pairs
    ssim: Floats
    rmse: Floats


def score_pairs(pairs: PairedSets, normalize: Normalize, progress: Progress) -> Scores:
    def score(index: int) -> Sequence[float]:
        stored = pairs.stored(index)
        a, b = map(to_unit, match_channels(*stored))
        peak_a, peak_b = float(a.max()), float(b.max())
        power_a, power_b = cv2.norm(a, cv2.NORM_L2SQR), cv2.norm(b, cv2.NORM_L2SQR)
        product = (power_a + power_b - cv2.norm(a, b, cv2.NORM_L2SQR)) / 2
        blank = (a.flat[0] == peak_a and a.min() == peak_a) or (b.flat[0] == peak_b and b.min() == peak_b)
        scores = ssim_rmse(normalized(a, normalize), normalized(b, normalize))
        return *scores, peak_a, peak_b, product, power_b, blank, stored[0].ndim != stored[1].ndim

    return Scores(*_table(score, np.arange(len(pairs)), "Comparing", progress).T)


def score_one_gain(pairs: PairedSets, scores: Scores, seed: int, progress: Progress) -> OneGain:
    """Unlike scaling each image on its own, this keeps the differences in brightness between images."""
    gain = float(scores.product.sum() / (scores.power_b.sum() or 1))
    peak = float(scores.peak_a.max()) if scores.peak_a.max() > 0 else 1.0

    def score(index: int) -> Sequence[float]:
        a, b = map(to_unit, match_channels(*pairs.stored(index)))
        return ssim_rmse(a * np.float32(1 / peak), b * np.float32(gain / peak))

    sample = np.sort(np.random.default_rng(seed).permutation(len(pairs))[:MAX_ONE_GAIN])
    return OneGain(gain, *_table(score, sample, "Scoring with one gain", progress).T)


def score_shuffled(pairs: PairedSets, normalize: Normalize, seed: int, progress: Progress) -> Baseline | None:
    """Each image of a seeded sample of A is scored against the next id's image in B. None for a single pair."""
    if len(pairs) < 2:
        return None
    sample = np.random.default_rng(seed).permutation(len(pairs))[:MAX_SHUFFLED]
    partners = dict(zip(sample.tolist(), np.roll(sample, -1).tolist(), strict=True))

    def score(index: int) -> Array:
        in_a, in_b = int(pairs.in_a[index]), int(pairs.in_b[partners[index]])
        a, b = match_channels(pairs.a.raw(in_a), pairs.b.raw(in_b))
        a, b = normalized(a, normalize), normalized(resize(b, *a.shape[:2]), normalize)
        thumbnails = [to_grey(resize(image, _THUMBNAIL_PX, _THUMBNAIL_PX)).ravel() for image in (a, b)]
        return np.concatenate([ssim_rmse(a, b), *thumbnails])

    table = _table(score, sample, "Scoring shuffled pairs", progress)
    of_a, of_partners = np.split(table[:, 2:], 2, axis=1)
    return Baseline(table[:, 0], table[:, 1], _best_match_share(of_a, np.roll(of_partners, 1, axis=0)))


def _best_match_share(a: Floats, b: Floats) -> float:
    """By the correlation of thumbnails, after subtracting each set's mean image, such as the blur's dark rim."""
    a, b = (rows - rows.mean(axis=0) for rows in (a, b))
    a, b = (rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12) for rows in (a, b))
    correlation = a @ b.T
    matched = correlation.diagonal()
    return float(np.mean((matched >= correlation.max(axis=1) - 1e-6) & (matched > 0)))


def _table(score: Callable[[int], Sequence[float] | Array], indices: Array, stage: str, progress: Progress) -> Floats:
    progress.start(stage, len(indices))
    batches = (indices[start : start + _BATCH] for start in range(0, len(indices), _BATCH))
    parts = []
    for part in map_in_threads(lambda batch: np.array([score(index) for index in batch], float), batches):
        parts.append(part)
        progress.advance(len(part))
    return np.concatenate(parts)

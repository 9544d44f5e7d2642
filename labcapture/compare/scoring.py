"""Scoring the pairs: each on its own, with one common gain, and shuffled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from labcapture.compare.metrics import STRIP_PX, Normalize, Scale, peak_of, scaled_ssim_rmse, scales_of, strips
from labcapture.compare.pairs import PairedSets, reduced
from labcapture.data.content import digest_of
from labcapture.data.pixels import resize, to_grey, to_unit
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.progress import Progress

MAX_SHUFFLED = 500
MAX_ONE_GAIN = 1000
_THUMBNAIL_PX = 32
_BATCH = 16
_MAX_PARALLEL_VALUES = 16_000_000  # larger images are held one pair at a time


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
    digests: Array  # of A's images and of B's, as they were read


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
    digests = np.zeros((2, len(pairs)), np.uint64)

    def score(index: int) -> Sequence[float]:
        stored = pairs.stored(index)
        digests[:, index] = [digest_of(image) for image in stored]
        a, b = (to_unit(image) if image.size <= STRIP_PX else image for image in pairs.comparable(*stored))
        product = power_b = 0.0
        for rows in strips(a):
            part_a, part_b = to_unit(a[rows]), to_unit(b[rows])
            power = cv2.norm(part_b, cv2.NORM_L2SQR)
            product += (cv2.norm(part_a, cv2.NORM_L2SQR) + power - cv2.norm(part_a, part_b, cv2.NORM_L2SQR)) / 2
            power_b += power
        blank = any(image.flat[0] == image.flat[-1] and image.min() == image.max() for image in (a, b))
        scores = scaled_ssim_rmse(a, b, *scales_of(a, b, normalize))
        return *scores, peak_of(a), peak_of(b), product, power_b, blank, stored[0].ndim != stored[1].ndim

    ssim, rmse, peak_a, peak_b, product, power_b, blank, greyed = _table(
        score, pairs, np.arange(len(pairs)), "Comparing", progress
    ).T
    return Scores(ssim, rmse, peak_a, peak_b, product, power_b, blank, greyed, digests)


def score_one_gain(pairs: PairedSets, scores: Scores, seed: int, progress: Progress) -> OneGain:
    """Unlike scaling each image on its own, this keeps the differences in brightness between images."""
    gain = float(scores.product.sum() / (scores.power_b.sum() or 1))
    peak = float(scores.peak_a.max()) if scores.peak_a.max() > 0 else 1.0

    def score(index: int) -> Sequence[float]:
        a, b = pairs.comparable(*pairs.stored(index))
        return scaled_ssim_rmse(a, b, Scale(0, peak), Scale(0, peak / gain if gain > 0 else 0))

    sample = np.sort(np.random.default_rng(seed).permutation(len(pairs))[:MAX_ONE_GAIN])
    return OneGain(gain, *_table(score, pairs, sample, "Scoring with one gain", progress).T)


def score_shuffled(pairs: PairedSets, normalize: Normalize, seed: int, progress: Progress) -> Baseline | None:
    """Each image of a seeded sample of A is scored against the next id's image in B. None for a single pair."""
    if len(pairs) < 2:
        return None
    sample = np.random.default_rng(seed).permutation(len(pairs))[:MAX_SHUFFLED]
    partners = dict(zip(sample.tolist(), np.roll(sample, -1).tolist(), strict=True))

    def score(index: int) -> Array:
        in_a, in_b = int(pairs.in_a[index]), int(pairs.in_b[partners[index]])
        a, b = pairs.comparable(pairs.a.raw(in_a), pairs.b.raw(in_b))
        b = resize(b, *a.shape[:2])
        scales = scales_of(a, b, normalize)
        small = [
            scale(reduced(image, _THUMBNAIL_PX, _THUMBNAIL_PX)) for scale, image in zip(scales, (a, b), strict=True)
        ]
        return np.concatenate([scaled_ssim_rmse(a, b, *scales), *(to_grey(image).ravel() for image in small)])

    table = _table(score, pairs, sample, "Scoring shuffled pairs", progress)
    of_a, of_partners = np.split(table[:, 2:], 2, axis=1)
    return Baseline(table[:, 0], table[:, 1], _best_match_share(of_a, np.roll(of_partners, 1, axis=0)))


def _best_match_share(a: Floats, b: Floats) -> float:
    """By the correlation of thumbnails, after subtracting each set's mean image, such as the blur's dark rim."""
    a, b = (rows - rows.mean(axis=0) for rows in (a, b))
    a, b = (rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12) for rows in (a, b))
    correlation = a @ b.T
    matched = correlation.diagonal()
    return float(np.mean((matched >= correlation.max(axis=1) - 1e-6) & (matched > 0)))


def _table(
    score: Callable[[int], Sequence[float] | Array], pairs: PairedSets, indices: Array, stage: str, progress: Progress
) -> Floats:
    def score_all(batch: Array) -> Floats:
        return np.array([score(index) for index in batch], float)

    progress.start(stage, len(indices))
    large = pairs.a.raw(int(pairs.in_a[0])).size > _MAX_PARALLEL_VALUES
    size = 1 if large else _BATCH
    batches = (indices[start : start + size] for start in range(0, len(indices), size))
    parts = []
    for part in map(score_all, batches) if large else map_in_threads(score_all, batches):
        parts.append(part)
        progress.advance(len(part))
    return np.concatenate(parts)

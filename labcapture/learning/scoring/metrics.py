"""Average precision, accuracy and their bootstrap intervals.

Each metric takes `counts`, of shape (resamples, images): how often each image occurs in each resample.
"""

from collections.abc import Sequence

import numpy as np

from labcapture_hardware.base.arrays import Array

RESAMPLES = 1000
_MAX_COUNTS = 20_000_000  # limits the memory for a very large test split


def precision_recall(positive: Array, scores: Array, counts: Array | None = None) -> tuple[Array, Array]:
    """Precision and recall at each distinct score, from the highest down."""
    order = np.argsort(-scores, kind="stable")
    weights = np.ones(len(scores)) if counts is None else counts[..., order]
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    true_positives = np.cumsum(weights * positive[order], axis=-1)[..., ends]
    predicted = np.cumsum(weights, axis=-1)[..., ends]
    with np.errstate(invalid="ignore"):  # with no positive image, recall is undefined
        return true_positives / np.maximum(predicted, 1), true_positives / true_positives[..., -1:]


def average_precision(positive: Array, scores: Array, counts: Array | None = None) -> Array:
    """The step-wise area under the precision-recall curve, as scikit-learn defines it."""
    precision, recall = precision_recall(positive, scores, counts)
    return np.asarray(np.sum(precision * np.diff(recall, prepend=0), axis=-1))


def hit_rate(hits: Array, among: Array, counts: Array | None = None) -> Array:
    """The fraction of the images in `among` that are also in `hits`."""
    weights = np.ones(len(hits)) if counts is None else counts
    with np.errstate(invalid="ignore"):
        return np.asarray((weights @ (hits & among)) / (weights @ among))


def resample_counts(sources: Sequence[str] | Array) -> Array:
    """Sample photographs with replacement, since crops of one photograph are not independent.

    The same photographs always get the same samples, so results on one split can be compared resample by resample.
    """
    names, photograph = np.unique(np.asarray(sources), return_inverse=True)
    resamples = min(RESAMPLES, max(200, _MAX_COUNTS // len(sources)))
    counts = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), size=resamples)
    return counts[:, photograph].astype(np.float64)


def interval(resampled: Array) -> tuple[float, float]:
    """The central 95% of the resamples in which the metric is defined."""
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return float(low), float(high)

"""Telling a white frame's gain from its added light, and the sensor's gain from the beam's profile.

A site gets gain * (picture + added light * the picture's mean). A half-lit pattern minus its complement has no added
light, so it gives the gain, though with more noise than white. What white has beyond that gain is added light.
Arrays with two `rounds` hold two independent measurements, whose difference is their noise.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.polynomial import chebyshev

from labcapture_calibration.fitting.noise import bands, blur, robust_sigma, significant
from labcapture_hardware.base.arrays import Array, Floats

_OCTAVES = 6
_MIN_SPOT = 0.05  # of the picture's mean
_DEGREES = {2: 1.0, 4: 0.9, 6: 0.7, 8: 0.7}  # each with the most that it may leave of a lower one's residual
_FIT_SITES = 6000
_CORNER_FALL = 0.1  # of the logarithm, from the dimmest site that is fitted to the very corner


def added_light(whites: Floats, differences: Floats, expected: Floats, white: Floats) -> Floats:
    """In each round, from `whites` and the `differences` of some patterns, of which a gain of 1 gives `expected`."""
    prior = (0.15 * white) ** 2 + 0.02**2  # where the patterns have no contrast, the gain is taken as 1
    gains = ((differences * expected).sum(axis=1) + prior) / ((expected**2).sum(axis=0) + prior)
    return np.asarray(whites - gains * white, np.float32)


def hot_spots(added: Floats, bright: Array) -> Floats:
    """The patches of added light that stand out from the rest of the `bright` sites, without noise; 0 elsewhere."""
    mean: Floats = added.mean(axis=0)
    smooth = blur(mean, 1.5)
    # The lower half of the values shows the model's error, unless a spot is so wide that it covers most of them.
    low, middle = np.percentile(smooth[bright], (16, 50))
    certain = 2 * _MIN_SPOT + 2 * robust_sigma(blur(added[0] - added[1], 1.5)[bright])
    edge = np.clip(middle + 3 * (middle - low), _MIN_SPOT / 2, certain)
    _, labels, stats, _ = cv2.connectedComponentsWithStats((smooth > edge).astype(np.uint8))
    found = np.setdiff1d(labels[smooth > 2 * edge - middle * (0 < middle < edge)], 0)
    if not found.size:
        return np.zeros_like(mean)
    radius = math.sqrt(stats[found, cv2.CC_STAT_AREA].max() / math.pi)
    distance = cv2.distanceTransform((~np.isin(labels, found)).astype(np.uint8), cv2.DIST_L2, 3)
    clean = without_noise(added, (), keep_coarsest=True)
    return np.asarray(np.maximum(clean, 0) * np.clip(1 - distance / (radius / 2 + 2), 0, 1), np.float32)


def without_noise(rounds: Floats, errors: Sequence[Floats], keep_coarsest: bool = False) -> Floats:
    """The mean of two rounds, with only the detail that exceeds their noise and that of some possible `errors`."""
    kept: Floats = np.zeros_like(rounds[0])
    images = rounds.mean(axis=0), (rounds[0] - rounds[1]) / 2, *errors
    for (sigma_px, detail), *others in zip(*(bands(image, _OCTAVES) for image in images), strict=True):
        if sigma_px < math.inf:
            noise = blur(np.sum([other**2 for _, other in others], axis=0), 3 * sigma_px)
            kept += significant(detail, sigma_px, noise)
        elif keep_coarsest:
            kept += detail
    return kept


def fit_beam(points: Floats, light: Floats, grid: int) -> Floats:
    """A smooth profile through `light` at `points` from -1 to 1, at the cell centres of a square grid.

    Its logarithm is a polynomial of the lowest degree that fits, so dust and fringes are not part of it.
    """
    step = max(len(points) // _FIT_SITES, 1)
    points, logs = points[::step], np.log(np.maximum(light[::step], 1e-3 * light.max()))
    best: tuple[float, int, Array] | None = None
    for degree, share in _DEGREES.items():
        terms = _terms(points, degree)
        solution = _robust_fit(terms, logs)
        # A higher degree must remove much of the residual, or it would only follow fringes and noise.
        spread = float(np.abs(logs - terms @ solution).mean())
        if best is None or spread < share * best[0]:
            best = spread, degree, solution
    assert best is not None
    at = (np.arange(grid) + 0.5) * 2 / grid - 1
    cells = np.stack(np.meshgrid(at, at), axis=-1).reshape(-1, 2)
    # At a beam's steep edge, a polynomial overshoots in the corners.
    fitted = np.maximum(_terms(cells, best[1]) @ best[2], logs.min() - _CORNER_FALL)
    return np.asarray(np.exp(fitted).reshape(grid, grid), np.float32)


def refine_white(white: Floats, changes: Sequence[Floats], points: Floats, measured: Floats, used: Array) -> Floats:
    """A model of `white`, with as much of each of some `changes` as fits. The amounts vary slowly over the `points`.

    A blur is not quite the same over a tilted image, and what that changes must not be taken for gain.
    """
    smooth = _terms(points.reshape(-1, 2), 2).astype(np.float32)
    terms = np.hstack([smooth * change.reshape(-1, 1) for change in (white, *changes)] + [smooth[:, :1]])
    sites = np.flatnonzero(used)[:: max(int(used.sum()) // (2 * _FIT_SITES), 1)]
    weights = 1 / (white.ravel()[sites] + 0.1)
    solution = _robust_fit(terms[sites] * weights[:, None], (measured - white).ravel()[sites] * weights)
    return np.asarray(white + (terms @ solution.astype(np.float32)).reshape(white.shape))


def _robust_fit(terms: Floats, values: Floats) -> Array:
    """Least squares in which outliers, such as dust, count for little."""
    terms, weights = terms.astype(float), np.ones(len(values))
    for _ in range(4):
        solution = np.linalg.lstsq(terms.T @ (terms * weights[:, None]), terms.T @ (values * weights), rcond=1e-10)[0]
        residual = values - terms @ solution
        weights = 1 / (1 + (residual / (2.4 * robust_sigma(residual) + 1e-6)) ** 2)
    return solution


def _terms(points: Floats, degree: int) -> Floats:
    orders = np.add.outer(*[np.arange(degree + 1)] * 2).ravel()
    x, y = points.T.astype(float)
    return np.asarray(chebyshev.chebvander2d(x, y, [degree, degree])[:, orders <= degree])

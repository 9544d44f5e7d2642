"""The figures that a fit's smooth parts give, each with its standard uncertainty."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from labcapture.twin.fitting.full_size_fit import FullSizeFit
from labcapture.twin.fitting.smooth_parts import KNOTS, PART
from labcapture.twin.fitting.state import State
from labcapture_hardware.base.arrays import Array

_DRAWS = 200
_GAMMAS = np.geomspace(0.1, 10, 2001)
_FIELD_GRID = (24, 24)
_FORM_ERROR = 0.02  # relative: no real curve, beam or spot has quite the form that is fitted
_PATTERN_ERROR = 0.05  # relative: dim areas are left out
_PATTERN_AS_BLACK = 0.15  # of its RMS: the broad part of a pattern trades off against the black level
_MIN_PATTERN = 8e-4  # the PSF's own error leaves this much


class Reading(NamedTuple):
    value: float
    uncertainty: float

    def widened(self, relative: float = _FORM_ERROR, absolute: float = 0.0) -> "Reading":
        return Reading(self.value, math.hypot(self.uncertainty, relative * self.value, absolute))


@dataclass(frozen=True)
class Readings:
    gamma: Reading  # of the power law that is nearest to the response, over the levels that the sources use
    nonlinearity: Reading  # the response's RMS distance from a straight line over those levels, as a share of white
    unevenness: Reading  # the share of the light that the dim parts of the frame lack, against the bright parts
    black: Reading  # as a share of white
    hot_spot: Reading  # its peak, as a share of the mean of the rest of the picture
    steady_spot: Reading  # the part of it that does not follow the picture
    pattern: Reading  # the RMS of what is fine and fixed, as a share of the light
    gain_pattern: Reading | None  # of the part that is gain; None if there are too few pairs to tell


def root_of(square: float, uncertainty: float) -> Reading:
    """From an unbiased square, which may be negative."""
    root = math.sqrt(max(square, 0))
    return Reading(root, (math.sqrt(root**2 + 2 * uncertainty) - math.sqrt(max(root**2 - 2 * uncertainty, 0))) / 3.6)


def read_fit(fit: FullSizeFit) -> Readings:
    state, parts, mean_light = fit.state, fit.state.parts, fit.mean_light
    spreads, axes = np.linalg.eigh(fit.covariance)
    offsets = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(axes))) * np.sqrt(spreads.clip(0)) @ axes.T
    draws = state.values + np.r_[np.zeros_like(offsets[:1]), offsets, -offsets]  # the first is the fit itself
    curves, shares = np.array([parts.response(draw) for draw in draws], float), parts.knot_shares + 1e-4
    white = curves.max(axis=1) * mean_light
    black = _reading((draws[:, PART["black"].start] + curves[:, 0] * mean_light) / white)

    profile_peak = float(state.fields.spot_profile.max())
    steady, total = (profile_peak * draws[:, PART["spot"]] @ share / mean_light for share in ([0, 1, 0], [1, 1, 0]))
    fine = 0 if state.pattern is None else cv2.GaussianBlur(state.pattern[1] + state.pattern[2], (0, 0), 1.0)
    peak = float((state.smooth.spot + state.smooth.steady_spot + fine).max()) / mean_light
    pattern = root_of(*fit.pattern.power()).widened(_PATTERN_ERROR, _MIN_PATTERN)
    gain_power = fit.pattern.gain_power()
    return Readings(
        gamma=_reading(_nearest_gammas(curves, shares)),
        nonlinearity=_distance(_from_straight(curves, shares)).widened(),
        unevenness=_distance(_unevenness(state, draws)).widened(
            _FORM_ERROR / 2, pattern.value
        ),  # dust has a broad part too
        black=black.widened(absolute=_PATTERN_AS_BLACK * pattern.value),
        hot_spot=Reading(max(peak, 0), float(total.std())).widened(math.hypot(_FORM_ERROR, pattern.value)),
        steady_spot=_reading(steady),
        pattern=pattern,
        gain_pattern=gain_power and root_of(*gain_power).widened(_PATTERN_ERROR),
    )


def _reading(draws: Array) -> Reading:
    return Reading(float(draws[0]), float(draws[1:].std()))


def _distance(draws: Array) -> Reading:
    """Any error makes a distance longer. The draws show by how much, and that is taken off."""
    squares = np.square(draws)
    return root_of(float(squares[0] - max(squares[1:].mean() - squares[0], 0)), float(squares[1:].std()))


def _standardised(curves: Array, shares: Array) -> Array:
    return np.asarray((curves - (curves @ shares / shares.sum())[:, None]) * np.sqrt(shares / shares.sum()))


def _nearest_gammas(curves: Array, shares: Array) -> Array:
    laws = _standardised(KNOTS ** _GAMMAS[:, None], shares)
    likeness = abs(_standardised(curves, shares) @ laws.T) / np.linalg.norm(laws, axis=1)
    return np.asarray(_GAMMAS[likeness.argmax(axis=1)])


def _from_straight(curves: Array, shares: Array) -> Array:
    (line,), centred = _standardised(KNOTS[None], shares), _standardised(curves, shares)
    bends = centred - np.outer(centred @ line, line) / (line @ line)
    return np.asarray(np.linalg.norm(bends, axis=1) / abs(curves).max(axis=1))


def _unevenness(state: State, draws: Array) -> Array:
    """Only the product of illumination and vignetting counts, since the PSF can move a slope from one to the other."""
    sides = zip(_FIELD_GRID, state.parts.frame_shape, state.parts.source_shape, strict=True)
    halos = [round(cells * (frame - source) / 2 / source) for cells, frame, source in sides]
    bases = state.parts.bases(tuple(cells + 2 * halo for cells, halo in zip(_FIELD_GRID, halos, strict=True)))
    logs = sum(np.tensordot(draws[:, PART[name]], bases[name], 1) for name in ("illumination", "vignetting"))
    inside = np.asarray(logs)[:, halos[0] :, halos[1] :][:, : _FIELD_GRID[0], : _FIELD_GRID[1]]
    dim, bright = np.percentile(inside, [2, 98], axis=(1, 2))
    return np.asarray(1 - np.exp(dim - bright))

"""The parts of a twin that have few parameters: response, illumination, vignetting, black level and one hot spot.

Captures are in units of their mean, and positions run from -1 to 1 across the captures' frame.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from labcapture.data.pixels import resize
from labcapture_hardware.base.arrays import Array, Floats

KNOTS = np.linspace(0, 1, 17) ** 1.5  # closer near black, where a gamma below 1 curves most

_FIELD_DEGREE, _BLACK_DEGREE = 4, 2
# The standard deviation of each parameter's prior. These matter when there are few pairs.
_SIGMAS = {
    "gamma": [1.5],  # its logarithm
    "knots": [0.02] + [0.45] * 16,  # corrections to the power law; the first is the light at level 0
    "illumination": [0.25] * 14,
    "vignetting": [0.5] * 14,
    "black": [0.3] + [0.015] * 5,
    "spot": [10.0, 3.0, 0.1],  # light in proportion to the image's mean, steady light, and gain
    "spot_exponent": [1.0],  # 1 if the illumination weights that mean, 0 if it does not
    "spot_shape": [0.3, 0.3, 1.0, 1.0, 0.5, 0.5],  # x, y, the logarithms of two widths, shear, that of the flatness
}
_CURVATURE_SIGMA = 0.15  # from knot to knot, so that rarely used levels follow their neighbours
_ENDS = list(accumulate(map(len, _SIGMAS.values())))
_STEP = 1e-3
_MAX_SPOT_GRID_PX = 512

PART = {name: slice(end - len(sigmas), end) for (name, sigmas), end in zip(_SIGMAS.items(), _ENDS, strict=True)}
COUNT = _ENDS[-1]

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Fields:
    """The smooth parts on one grid over the captures' frame."""

    response: Floats  # at the knots, scaled so that the sources' mean light is 1
    illumination: Floats
    vignetting: Floats
    black: Floats
    steady_spot: Floats  # the part of `black` that is in the spot
    spot_profile: Floats  # 1 at its centre
    spot: Floats  # the added light, for a source of mean brightness
    spot_weights: Floats  # the spot follows the mean of these times the displayed light


@dataclass(frozen=True)
class SmoothParts:
    """Turns a vector of parameters into fields. `PART` gives each part's place in the vector."""

    source_shape: Shape
    frame_shape: Shape
    knot_shares: Floats  # of the sources' pixels

    def fields(self, values: Array, shape: Shape) -> Fields:
        bases, profile = self.bases(shape), self.spot_profile(values[PART["spot_shape"]], shape)
        lamp, lens, black = (np.tensordot(values[PART[name]].astype(np.float32), bases[name], 1) for name in bases)
        following, steady, gain = values[PART["spot"]].astype(np.float32)
        frame_over_source = math.prod(self.frame_shape) / math.prod(self.source_shape)
        return Fields(
            response=self.response(values),
            illumination=np.exp(lamp),
            vignetting=np.exp(lens + gain * profile),
            black=black + steady * profile,
            steady_spot=steady * profile,
            spot_profile=profile,
            spot=following * profile,
            spot_weights=np.exp(lamp * float(values[PART["spot_exponent"]][0])) * frame_over_source,
        )

    def response(self, values: Array) -> Floats:
        curve = KNOTS ** math.exp(values[PART["gamma"]][0]) + values[PART["knots"]]
        return np.asarray(curve / (curve @ self.knot_shares), np.float32)

    def response_slopes(self, values: Array) -> Floats:
        """The change of the response with gamma and with each knot's correction."""
        steps = _STEP * np.eye(COUNT)[: PART["knots"].stop]
        return np.stack([self.response(values + step) - self.response(values - step) for step in steps]) / (2 * _STEP)

    def spot_profile(self, form: Array, shape: Shape) -> Floats:
        """An elliptical Gaussian that may have a flat top. It is sampled finely, since it may be narrow."""
        sizes = (max(min(side, _MAX_SPOT_GRID_PX), new) for side, new in zip(self.frame_shape, shape, strict=True))
        rows, columns = (positions(size).astype(np.float32) for size in sizes)
        x, y, log_width, log_height, shear, log_flatness = form.tolist()
        down = (rows[:, None] - y) * math.exp(-log_height)
        squares = (np.square((columns - x) * math.exp(-log_width) + shear * down) + np.square(down)) / 2
        power = np.exp(np.minimum(np.log(squares + 1e-12) * math.exp(log_flatness), 3.5))  # avoids denormal numbers
        return resize(np.exp(-power), *shape)

    def spot_slopes(self, form: Array, shape: Shape) -> Floats:
        """The change of the spot's profile with each parameter of its shape."""
        profiles = [self.spot_profile(form + step, shape) for step in _STEP * np.eye(len(form))]
        return (np.stack(profiles) - self.spot_profile(form, shape)) / _STEP

    def bases(self, shape: Shape) -> dict[str, Floats]:
        frame = [positions(side) for side in shape]
        widths = zip(frame, self.frame_shape, self.source_shape, strict=True)
        source = [np.clip(axis * outer / inner, -1, 1) for axis, outer, inner in widths]
        return {
            "illumination": _legendre(source, _FIELD_DEGREE)[1:],  # the constant term is the PSF's scale
            "vignetting": _legendre(frame, _FIELD_DEGREE)[1:],
            "black": _legendre(frame, _BLACK_DEGREE),
        }


def initial_values(gamma: float, spot_form: Array) -> Array:
    """These are also the means of the priors."""
    values = np.zeros(COUNT)
    values[PART["gamma"]], values[PART["spot_exponent"]], values[PART["spot_shape"]] = math.log(gamma), 0.5, spot_form
    return values


def prior_precision() -> Array:
    curvature = np.diff(np.eye(COUNT)[PART["knots"]], 2, axis=0) / _CURVATURE_SIGMA
    return np.asarray(np.diag(np.concatenate(list(_SIGMAS.values())) ** -2.0) + curvature.T @ curvature)


def positions(count: int) -> Floats:
    return (np.arange(count) + 0.5) * 2 / count - 1


def _legendre(axes: Sequence[Floats], degree: int) -> Floats:
    """Polynomials over the frame, each with a root mean square of 1."""
    scales = np.sqrt(2 * np.arange(degree + 1) + 1)
    rows, columns = ((np.polynomial.legendre.legvander(axis, degree) * scales).astype(np.float32) for axis in axes)
    return np.stack([np.outer(rows[:, i], columns[:, j]) for i in range(degree + 1) for j in range(degree + 1 - i)])

"""The sharp leak in a fitted PSF: light in a spot as narrow as the camera's sampling, beyond the design's own."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares, nnls
from scipy.special import erf

from labcapture.twin.psf_analysis import Point, centred
from labcapture_hardware.base.arrays import Array, Floats

_MIN_LEAK = 0.003  # a weaker spot does not determine the image's position
_SPOT_REACH_PX = 7
_SEARCH_PX = 12
_PULL = 6  # moving the spot to a bound costs as much as this many standard deviations of one pixel
_BLUR_WIDTHS = (1.05, 1.4, 1.9, 2.5)  # in the camera's samples: a peak as wide as these is blur, not leak
_NEIGHBOURS = (2, 6)  # the distances, in samples, at which the spot's filter meets only speckle and noise
_MIN_UNCERTAINTY = 5e-4  # noise alone gives a spot this strong, once its place and width are fitted
_SHAPE_ERROR = 0.04  # relative, since a real spot is not quite Gaussian


@dataclass(frozen=True)
class Leak:
    """Shares of the PSF's light."""

    share: float
    uncertainty: float
    core: float | None  # the sharp light that a matching design predicts, which `share` leaves out
    spot: Floats  # the leak's part of the PSF
    position_px: Point | None  # None if it is too weak to have one


@dataclass(frozen=True)
class _Spot:
    light: float
    profile: Floats  # over the PSF, summing to 1
    position_px: Point
    uncertainty: float


def find_leak(psf: Floats, design: Floats | None, near: Point | None, mismatch: float, pitch_px: float) -> Leak:
    """`psf` and the placed `design` sum to 1. `mismatch` is the relative difference of their fine detail.

    Without `near`, the sharpest central spot is used. It may be a speckle of the PSF, which also passes a sharp image.
    """
    start_px = near or _sharpest_spot(psf)
    if abs(start_px[0]) >= psf.shape[1] // 2 or abs(start_px[1]) >= psf.shape[0] // 2:
        return Leak(0.0, 1.0, None, np.zeros_like(psf), None)
    core, rest = 0.0, None
    if design is not None:
        own = _fit_spot(design, None, start_px, pitch_px)
        core, rest = min(own.light, 0.99), design - own.light * own.profile
    found = _fit_spot(psf, rest, start_px, pitch_px)
    share = float(np.clip((found.light - core) / (1 - core), 0, 1))
    # Fabrication errors change the core as they change the other details, and a leak may hide in what it has lost.
    uncertainty = math.hypot(
        found.uncertainty, _SHAPE_ERROR * found.light, _MIN_UNCERTAINTY, min(core * mismatch, found.light / 2)
    )
    spot, position_px = share * found.profile, found.position_px if share > _MIN_LEAK else None
    return Leak(share, uncertainty, None if design is None else core, spot, position_px)


def _fit_spot(psf: Floats, design: Floats | None, start_px: Point, pitch_px: float) -> _Spot:
    """On a smooth background, and a share of the `design`."""
    y, x = np.indices(psf.shape) - np.array(psf.shape)[:, None, None] // 2
    distance_px = np.hypot(x - start_px[0], y - start_px[1])
    window = distance_px <= _SPOT_REACH_PX * max(pitch_px / 2, 1)
    at_x, at_y, scale = x[window], y[window], max(float(abs(psf).max()), 1e-30)
    u, v = at_x - start_px[0], at_y - start_px[1]
    polynomial = np.array([u**0, u, v, u * u, v * v, u * v])
    known, values = [] if design is None else [design[window] / scale], psf[window] / scale

    def solve(spot: Array) -> tuple[Array, Array]:
        peaks = [_gaussian(at_x, at_y, spot[0], spot[1], px) for px in (spot[2], *np.multiply(_BLUR_WIDTHS, pitch_px))]
        # Peaks and design cannot be negative. The polynomial is given with both signs, so it is unconstrained.
        columns = np.array([*peaks, *known, *polynomial, *-polynomial])
        return columns, nnls(columns.T, values, maxiter=2000)[0]

    def residuals(spot: Array) -> Array:
        columns, weights = solve(spot)
        return np.asarray(weights @ columns - values)

    start, margin = np.array([*start_px, 0.5 * pitch_px]), np.array([1.5, 1.5, 0.3 * pitch_px])
    # Without this pull, a spot that is too weak to have a place and a width would move onto a nearby speckle.
    pull = _PULL * residuals(start).std() / margin
    spot = least_squares(
        lambda spot: np.r_[residuals(spot), pull * (spot - start)], start, bounds=(start - margin, start + margin)
    ).x
    columns, weights = solve(spot)
    profile = np.zeros_like(psf)
    profile[window] = columns[0]

    # The fit is nearly a linear filter. What that filter finds beside the spot is the scatter of its result.
    peaks = 1 + len(_BLUR_WIDTHS)
    used = np.array([columns[0], *columns[1:peaks][weights[1:peaks] > 0], *polynomial])
    linear, others = np.zeros_like(psf), psf - (0 if design is None else weights[peaks] * design)
    linear[window] = np.linalg.pinv(used.T)[0]
    others[window] -= scale * weights[:peaks] @ columns[:peaks]
    rows, across = (np.flatnonzero(window.any(axis=axis)) for axis in (1, 0))
    linear = linear[rows[0] : rows[-1] + 1, across[0] : across[-1] + 1]
    beside = (distance_px >= _NEIGHBOURS[0] * pitch_px) & (distance_px <= _NEIGHBOURS[1] * pitch_px)
    scatter = float(np.sqrt(np.square(cv2.filter2D(others, -1, linear)[beside]).sum() / max(beside.sum(), 1)))
    return _Spot(float(weights[0]) * scale, profile, (float(spot[0]), float(spot[1])), scatter)


def _sharpest_spot(psf: Floats) -> Point:
    """Near the centre, the strongest negative curvature in the flattest direction, which rejects ridges."""
    smooth = cv2.GaussianBlur(centred(psf, (2 * _SEARCH_PX + 9,) * 2), (0, 0), 1.0)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *orders)[4:-4, 4:-4] for orders in ((2, 0), (0, 2), (1, 1)))
    y, x = np.indices(xx.shape) - _SEARCH_PX
    curvature = -(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    best = np.argmax(np.where(np.hypot(x, y) <= _SEARCH_PX, curvature, -np.inf))
    return float(x.flat[best]), float(y.flat[best])


def _gaussian(x: Array, y: Array, at_x: float, at_y: float, sigma_px: float) -> Array:
    """Of unit sum, integrated over each pixel."""
    scale = np.sqrt(2) * sigma_px
    across, down = (erf((d + 0.5) / scale) - erf((d - 0.5) / scale) for d in (x - at_x, y - at_y))
    return np.asarray(across * down / 4)

"""Finding a hot spot, and fitting the shape of one that is too narrow for the joint step's cells."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares

from labcapture.twin.fitting.smooth_parts import PART, positions
from labcapture.twin.fitting.state import State
from labcapture_hardware.base.arrays import Array, Floats

_WIDTHS = 0.7 * 1.4 ** np.arange(9)  # in thumbnail pixels
_MAX_NARROW_WIDTH = 0.1  # in half frames
_MIN_HEIGHT = 0.1  # of the picture's mean
_WINDOW_WIDTHS = 5
_FORM_MARGINS = np.array([0.05, 0.05, 2, 2, 1, 1.5])


def brightest_spot(excess: Floats) -> tuple[float, Array]:
    """The height and shape of the most prominent Gaussian, from the Laplacian at a range of scales."""
    inner = excess[1:-1, 1:-1]
    heights = np.array([-2 * width**2 * ndimage.gaussian_laplace(inner, width) for width in _WIDTHS])
    scale, row, column = np.unravel_index(heights.argmax(), heights.shape)
    log_height, log_width = (math.log(2 * _WIDTHS[scale] / side) for side in excess.shape)
    x, y = positions(excess.shape[1])[column + 1], positions(excess.shape[0])[row + 1]
    return float(heights.max()), np.array([x, y, log_width, log_height, 0, 0])


def with_narrow_spot(state: State) -> State | None:
    """The state, which has no pattern, with its spot fitted to every pixel. None if the spot is faint or wide."""
    form, heights, outcome = state.values[PART["spot_shape"]], state.values[PART["spot"]], state.outcome
    height, widths = heights[0] * (outcome.gains * outcome.brightness).mean() + heights[1], np.exp(form[2:4])
    rows, columns = map(positions, state.level.shape)
    window = np.hypot(columns - form[0], rows[:, None] - form[1]) < _WINDOW_WIDTHS * widths.max()
    if height < _MIN_HEIGHT or widths.min() > _MAX_NARROW_WIDTH or window.sum() < 20:
        return None
    seen = (outcome.residuals.mean(axis=0) / height + state.smooth.spot_profile)[window]

    def residuals(trial: Array) -> Array:
        """The last two are the height and a background."""
        return np.asarray(trial[-2] * state.parts.spot_profile(trial[:-2], window.shape)[window] + trial[-1] - seen)

    def slopes(trial: Array) -> Array:
        of_form = trial[-2] * state.parts.spot_slopes(trial[:-2], window.shape)[:, window]
        profile = state.parts.spot_profile(trial[:-2], window.shape)[window]
        return np.column_stack([*of_form, profile, np.ones_like(profile)])

    start, margins = np.r_[form, 1, 0], np.r_[_FORM_MARGINS, np.inf, np.inf]
    found = least_squares(residuals, start, slopes, (start - margins, start + margins), x_scale="jac", max_nfev=20).x
    values = state.values.copy()
    values[PART["spot_shape"]], values[PART["spot"]] = found[:-2], heights * (found[-2], found[-2], 0)
    return replace(state, values=values)

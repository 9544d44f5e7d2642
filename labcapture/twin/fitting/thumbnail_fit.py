"""The first stage of a fit: all parts together on thumbnails, where steps are cheap."""

from dataclasses import replace

import cv2
import numpy as np

from labcapture.data.pixels import resize, to_unit
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.fitting.fixed_pattern import FixedPattern
from labcapture.twin.fitting.hot_spot import brightest_spot
from labcapture.twin.fitting.joint_step import JointStep, Problem
from labcapture.twin.fitting.psf_fit import PsfFit
from labcapture.twin.fitting.smooth_parts import COUNT, KNOTS, PART, Shape, SmoothParts, initial_values
from labcapture.twin.fitting.state import Level, State, thumbnail_shape
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.progress import Progress

_FIRST_ROUNDS, _MAX_ROUNDS = 2, 12
_PSF_STEPS = 8
_FIRST_RIDGE = 0.25  # for one pair
_MIN_IMPROVEMENT = 0.01


def fit_thumbnails(
    sources: Array, captures: Floats, fixed_gamma: float | None, progress: Progress
) -> tuple[Problem, State]:
    """`captures` have a mean of 1 and may cover a halo. With `fixed_gamma`, the response is not fitted."""
    progress.start("Fitting response, illumination and black level", _MAX_ROUNDS)
    frame_shape, shape = captures.shape[1:], thumbnail_shape(captures.shape[1:])
    shares = np.stack(list(map_in_threads(lambda one: _knot_shares(one, frame_shape, shape), sources)))
    knot_shares = shares.mean(axis=(0, 2, 3))
    parts = SmoothParts(sources.shape[1:], frame_shape, knot_shares / knot_shares.sum())
    level = Level(
        np.stack([resize(capture, *shape) for capture in captures]),
        lambda response: np.einsum("k,nkyx->nyx", response, shares).__getitem__,
        # In the outermost cells a thumbnail of the blur is not the blur of the thumbnail.
        np.pad(np.ones((shape[0] - 2, shape[1] - 2), np.float32), 1),
    )
    state = _first_state(level, parts, fixed_gamma or 1.0, progress)
    free = np.ones(COUNT, bool)
    free[PART["gamma"]] = free[PART["knots"]] = fixed_gamma is None
    cells = (shares[..., ::2, ::2] + shares[..., 1::2, ::2] + shares[..., ::2, 1::2] + shares[..., 1::2, 1::2]) / 4
    problem = Problem(cells, initial_values(fixed_gamma or 1.0, state.values[PART["spot_shape"]]), free)
    # The first rounds fit fewer parameters: they find the right minimum, and rarely used levels follow gamma.
    fewer = problem.holding(PART["knots"], PART["black"].start)
    for finished in range(_MAX_ROUNDS):
        before = state.variance
        pattern = FixedPattern(state).maps() if finished else None
        state = replace(state.with_fitted_gains() if finished >= _FIRST_ROUNDS else state, pattern=pattern)
        state = JointStep(problem if finished >= _FIRST_ROUNDS else fewer, state).taken()
        fit = state.psf_fit((shape[0] - 1, shape[1] - 1))
        change = fit.change(
            state.outcome.residuals, (state.core(state.kernel) - 1) * state.kernel, _PSF_STEPS, progress
        )
        state = replace(state, kernel=state.kernel + change.best)
        progress.advance()
        if finished > _FIRST_ROUNDS + 1 and abs(state.variance / before - 1) < _MIN_IMPROVEMENT:
            break
    return problem, state


def _first_state(level: Level, parts: SmoothParts, gamma: float, progress: Progress) -> State:
    """The PSF is fitted to what a hot spot cannot cause: the differences between images of equal brightness."""
    values = initial_values(gamma, np.zeros(6))
    shown = np.stack([level.displayed(parts.response(values))(index) for index in range(len(level))])
    spot_levels = np.column_stack([shown.mean(axis=(1, 2)), np.ones(len(level), np.float32)])
    spot_levels = spot_levels[:, : 1 + (len(level) >= 8)]
    without_spot = np.eye(len(level), dtype=np.float32) - spot_levels @ np.linalg.pinv(spot_levels)
    light, captures = (np.tensordot(without_spot, stack, 1) for stack in (shown, level.captures))
    reach = (level.shape[0] - 1, level.shape[1] - 1)
    nothing = np.zeros((2 * reach[0] + 1, 2 * reach[1] + 1), np.float32)
    fit = PsfFit(light.__getitem__, len(level), level.mask, reach, _FIRST_RIDGE / len(level))
    state = State(level, parts, values, fit.change(captures * level.mask, nothing, 2 * _PSF_STEPS, progress).best)
    values = values.copy()
    values[PART["spot"].start], values[PART["spot_shape"]] = brightest_spot(state.outcome.residuals.mean(axis=0))
    return replace(state, values=values)


def _knot_shares(source: Array, frame_shape: Shape, shape: Shape) -> Floats:
    """The response acts before shrinking. It is linear in its knots, so each knot's share is shrunk once."""
    if source.dtype == np.uint8:
        position = cv2.LUT(source, np.interp(np.linspace(0, 1, 256), KNOTS, range(len(KNOTS))).astype(np.float32))
    else:
        position = np.interp(to_unit(source), KNOTS, range(len(KNOTS))).astype(np.float32)
    position = np.pad(position, (frame_shape[0] - source.shape[0]) // 2, constant_values=-1)
    return np.stack([resize(np.maximum(1 - abs(position - knot), 0), *shape) for knot in range(len(KNOTS))])

"""The second stage of a fit: the PSF and the fixed pattern at full size, and last steps in the smooth parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from labcapture.data.pixels import resize
from labcapture.twin.fitting.fixed_pattern import FixedPattern
from labcapture.twin.fitting.hot_spot import with_narrow_spot
from labcapture.twin.fitting.joint_step import JointStep, Problem
from labcapture.twin.fitting.psf_fit import Change
from labcapture.twin.fitting.smooth_parts import KNOTS, PART, Shape
from labcapture.twin.fitting.state import Level, State
from labcapture.twin.model import LEVELS, apply_response
from labcapture.twin.psf_analysis import centred
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.progress import Progress

STAGES = 4

_MAX_STEPS, _MIN_STEPS = 10, 2
_TRANSFORMED_PIXELS = 200_000_000  # in all steps of one refinement. More pairs need fewer steps.
_ENERGY_IN_REACH = 0.995
_NOISE_MEDIANS = 4.4  # twice the mean square of normal noise, over its median square
_MARGIN_THUMBNAIL_PX = 3
_WINGS_BLUR_THUMBNAIL_PX = 1.5
_PRIOR_BLUR_PX = 1.0
_MISFIT_SHARE = 0.02  # of the residuals' coarse variance: the part that is taken to mimic any one smooth part
_COARSE_CELLS = 4


@dataclass(frozen=True)
class FullSizeFit:
    state: State
    covariance: Array  # of the smooth parameters
    misfit: float  # the RMS of the residuals' broad part, as a share of the captures' mean
    mean_light: float  # of the blurred pictures, without black level and hot spot
    pattern: FixedPattern
    unbiased_kernel: Floats
    kernel_noise: Floats  # one draw of its error


def fit_full_size(
    problem: Problem,
    small: State,
    sources: Array,
    captures: Floats,
    design_for: Callable[[Floats], Floats],
    progress: Progress,
) -> FullSizeFit:
    """The pairs of `small` come first. `design_for` gives the design's PSF, placed like a free fit, or zeros."""
    progress.start("Fitting the PSF", STAGES)
    count, frame_shape = len(small.level), captures.shape[1:]
    reach, kernel = _enlarged(small.kernel, frame_shape)
    window = (2 * reach[0] + 1, 2 * reach[1] + 1)

    def refined(state: State, design: Floats) -> Change:
        """The new kernel. Where it is bright, only its finest detail is pulled to the design."""
        departure = state.kernel - design
        pull = small.core(state.kernel) * cv2.GaussianBlur(departure, (0, 0), _PRIOR_BLUR_PX) - departure
        fit = state.psf_fit(reach)
        steps = int(np.clip(_TRANSFORMED_PIXELS // fit.pixels, _MIN_STEPS, _MAX_STEPS))
        changes = fit.change(state.outcome.residuals, centred(pull, window), steps, progress)
        progress.advance()
        return Change(*(state.kernel + centred(change, state.kernel.shape) for change in changes))

    state = State(_level(sources[:count], captures[:count]), small.parts, small.values, kernel, small.gain_weight)
    if narrow := with_narrow_spot(state):
        state, problem = narrow, problem.holding(PART["spot_shape"], PART["spot"].stop - 1)
    state = replace(state, pattern=FixedPattern(state).maps())
    state = replace(state, kernel=refined(state, np.zeros_like(kernel)).best)
    design = design_for(state.kernel)
    state = JointStep(problem, replace(state, pattern=FixedPattern(state).maps())).taken()
    state = replace(state, kernel=refined(state, design).best)
    step, misfit = JointStep(problem, state), _coarse_misfit(state, problem.cells)
    state, covariance = step.taken(), step.covariance(_MISFIT_SHARE * misfit)
    # Residuals with random signs hold no PSF, so what is fitted to them is error.
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (count, 1, 1))
    noise = state.psf_fit(reach).change(signs * state.outcome.residuals, np.zeros(window, np.float32), 2, progress).best
    progress.advance()

    state = replace(state, level=_level(sources, captures)) if len(sources) > count else state
    pattern, (kernel, unbiased) = FixedPattern(state), refined(state, design)
    noise = centred(noise, kernel.shape) * np.float32((count / len(sources)) ** 0.5)
    mean_light = float(state.outcome.blurred[:count].mean())
    state = replace(state, kernel=kernel, pattern=pattern.maps())
    return FullSizeFit(state, covariance, misfit**0.5, mean_light, pattern, unbiased, noise)


def at_levels(knots: Floats) -> Floats:
    return np.interp(np.linspace(0, 1, LEVELS), KNOTS, knots).astype(np.float32)


def _level(sources: Array, captures: Floats) -> Level:
    halo_px = (captures.shape[1] - sources.shape[1]) // 2

    def displayed(knots: Floats) -> Callable[[int], Floats]:
        response = at_levels(knots)
        return lambda index: np.pad(apply_response(sources[index], response), halo_px)

    return Level(captures, displayed, np.ones(captures.shape[1:], np.float32))


def _coarse_misfit(state: State, cells: Shape) -> float:
    """The variance of the residuals over blocks of cells, less what their noise adds."""
    fine = [resize(one, *cells) for one in state.outcome.residuals]
    blocks = [max(side // _COARSE_CELLS, 1) for side in cells]
    coarse = np.square([resize(one, *blocks) for one in fine]).mean()
    return max(float(coarse - np.square(fine).mean() * np.prod(blocks) / np.prod(cells)), 0)


def _enlarged(kernel: Floats, frame_shape: Shape) -> tuple[tuple[int, int], Floats]:
    """How far a thumbnail's kernel has detail, and the kernel for the full frame. Beyond that reach it is smooth."""
    centre_y, centre_x = (side // 2 for side in kernel.shape)
    y, x = np.ogrid[-centre_y : centre_y + 1, -centre_x : centre_x + 1]
    distance = np.maximum(abs(y), abs(x))
    energy = np.square(kernel)
    beyond_noise = np.cumsum(np.bincount(distance.ravel(), (energy - _NOISE_MEDIANS * np.median(energy)).ravel()))
    radius = int(np.argmax(beyond_noise >= _ENERGY_IN_REACH * beyond_noise.max())) + _MARGIN_THUMBNAIL_PX
    wings = kernel * (distance >= radius)
    kernel = kernel - wings + cv2.GaussianBlur(wings, (0, 0), _WINGS_BLUR_THUMBNAIL_PX)

    step_y, step_x = (centre_y + 1) / frame_shape[0], (centre_x + 1) / frame_shape[1]
    to_thumbnail = np.array(
        [[step_x, 0, centre_x - step_x * (frame_shape[1] - 1)], [0, step_y, centre_y - step_y * (frame_shape[0] - 1)]]
    )
    size = (2 * frame_shape[1] - 1, 2 * frame_shape[0] - 1)
    enlarged = cv2.warpAffine(kernel, to_thumbnail, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    reach = min(round(radius / step_y), frame_shape[0] - 1), min(round(radius / step_x), frame_shape[1] - 1)
    return reach, np.asarray(enlarged * step_x * step_y, np.float32)

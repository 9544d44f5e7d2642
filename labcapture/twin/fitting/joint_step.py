"""A Gauss-Newton step in all smooth parts together, and their covariance.

These parts trade off against each other and against the coarse shape of the PSF, so that shape is in the step too.
Derivatives are taken on cells of 2 x 2 thumbnail pixels, whatever the resolution of the residuals.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labcapture.data.pixels import resize
from labcapture.twin.fitting.smooth_parts import COUNT, PART, Shape, prior_precision
from labcapture.twin.fitting.state import State, kernel_offsets, kernel_on
from labcapture_hardware.base.arrays import Array, Floats

_HAT_OFFSETS = np.array([-1, -0.6, -0.33, -0.15, 0, 0.15, 0.33, 0.6, 1])  # in frames
_POWERS = [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (2, 0)]
_INDEPENDENT_PAIRS = 16  # model errors repeat in every pair, so more pairs than this do not weaken the priors
_MAX_STEP_SIGMAS = 1.0  # of a parameter's prior
_HALVINGS = 4


@dataclass(frozen=True)
class Problem:
    """What all steps of one fit share."""

    shares: Floats  # (pairs, knots, rows, columns): each knot's share of the sources, on the cells
    prior_values: Array
    free: Array  # for each smooth parameter, whether it is fitted

    def holding(self, *parts: slice | int) -> "Problem":
        free = self.free.copy()
        for part in parts:
            free[part] = False
        return replace(self, free=free)

    @property
    def cells(self) -> Shape:
        return tuple(self.shares.shape[2:])


class JointStep:
    """The least-squares problem of a state, linearised. Each image's gain is eliminated from it."""

    def __init__(self, problem: Problem, state: State) -> None:
        self._problem, self._state = problem, state
        self._free = np.r_[problem.free, np.ones(len(_POWERS) + len(_HAT_OFFSETS) ** 2, bool)]
        self._weight = state.variance / min(len(state.level), _INDEPENDENT_PAIRS)
        self._kernel = kernel_on(state.kernel, problem.cells)
        self._ridge = state.ridge(problem.cells) * (1 - state.core(self._kernel))
        hats = [_hats(side) for side in problem.cells]
        self._reweighted = kernel_on(_reweighted(state.kernel), problem.cells)
        changes = np.r_[self._reweighted, np.einsum("ai,bj->abij", *hats).reshape(-1, *self._kernel.shape)]
        changes = changes.reshape(len(changes), -1).astype(float)

        products = self._products(hats)
        with_gain, of_gain = products[:, :-2, -2], products[:, -2, -2] + state.gain_weight
        gain_slopes = with_gain / of_gain[:, None]
        self._hessians = products[:, :-2, :-2] - gain_slopes[:, :, None] * with_gain[:, None]
        self._scores = products[:, :-2, -1]  # the gains are already at their best
        self._hessian, self._gradient = self._hessians.mean(axis=0), self._scores.mean(axis=0)
        self._hessian[:COUNT, :COUNT] += self._weight * prior_precision()
        self._gradient[:COUNT] -= self._weight * prior_precision() @ (state.values - problem.prior_values)
        self._hessian[COUNT:, COUNT:] += self._ridge.ravel() * changes @ changes.T
        self._gradient[COUNT:] -= changes @ (self._ridge * self._kernel).ravel()
        mean_slope = gain_slopes.mean(axis=0)  # the gains keep a mean of 1, or they would replace the PSF's scale
        self._hessian += np.outer(mean_slope, mean_slope)
        self._gradient += mean_slope * (state.outcome.gains.mean() - 1)
        self._hessian += np.diag(1e-7 * self._hessian.diagonal() + 1e-14)  # the products have float32's precision

    def taken(self) -> State:
        """The state after the step, which is halved until the loss falls."""
        step = np.zeros(len(self._free))
        step[self._free] = np.linalg.solve(self._of_free(self._hessian), self._gradient[self._free])
        sigmas = np.linalg.inv(prior_precision()).diagonal() ** 0.5
        step /= max(abs(step[:COUNT] / sigmas).max() / _MAX_STEP_SIGMAS, 1)
        state, loss = self._state, self._loss(self._state)
        rows, columns = (_hats(side) for side in state.level.shape)
        factors, heights = np.split(step[COUNT:].astype(np.float32), [len(_POWERS)])
        change = np.tensordot(factors, _reweighted(state.kernel), 1) + rows.T @ heights.reshape(len(rows), -1) @ columns
        for share in 0.5 ** np.arange(_HALVINGS):
            trial = replace(
                state, values=state.values + share * step[:COUNT], kernel=state.kernel + float(share) * change
            )
            if self._loss(trial) < loss:
                return trial
        return state

    def covariance(self, misfit_variance: float) -> Array:
        """Of the smooth parameters: the jackknife over the pairs, and the bias that a model error may cause."""
        count, hessian = len(self._scores), self._of_free(self._hessian)
        scores = (self._scores - self._scores.mean(axis=0))[:, self._free, None]
        changes = np.linalg.solve(count * hessian - self._of_free(self._hessians), scores)[..., 0]
        covariance = np.zeros_like(self._hessian)
        covariance[np.ix_(self._free, self._free)] = changes.T @ changes + misfit_variance * np.linalg.inv(hessian)
        return np.asarray(covariance[:COUNT, :COUNT])

    def _of_free(self, matrices: Array) -> Array:
        return np.asarray(matrices[..., self._free, :][..., self._free])

    def _loss(self, state: State) -> float:
        cells, offsets = self._problem.cells, state.values - self._problem.prior_values
        error = np.mean([np.square(resize(one, *cells)).mean() for one in state.outcome.residuals])
        roughness = (self._ridge * np.square(kernel_on(state.kernel, cells))).sum()
        error += state.gain_weight * np.square(state.outcome.gains - 1).mean()
        return float(error + roughness + self._weight * offsets @ prior_precision() @ offsets)

    def _products(self, hats: list[Floats]) -> Array:
        """For each pair, the mean products of its derivatives by each parameter, that by its gain, and its residual."""
        state, cells, outcome = self._state, self._problem.cells, self._state.outcome
        fields, bases = state.parts.fields(state.values, cells), state.parts.bases(cells)
        mask = resize(state.level.mask, *cells)
        dust = resize(state.level.mask * (1 if state.pattern is None else 1 + state.pattern[0]), *cells)
        lens, spot = (resize(one * state.level.mask, *cells) for one in (state.fields.vignetting, state.fields.spot))
        following, steady, spot_gain = state.values[PART["spot"]].tolist()
        exponent, profile = float(state.values[PART["spot_exponent"]][0]), fields.spot_profile
        response_slopes = state.parts.response_slopes(state.values)
        shape_slopes = state.parts.spot_slopes(state.values[PART["spot_shape"]], cells)
        shown = np.einsum("k,nkyx->nyx", fields.response, self._problem.shares)
        light = shown * fields.illumination
        blur, down, across = _matrix(self._kernel), _toeplitz(hats[0]), _toeplitz(hats[1])
        reweighted = np.stack([light.reshape(len(light), -1) @ _matrix(one) for one in self._reweighted], axis=1)
        columns = np.empty((len(self._free) + 2, *cells), np.float32)
        columns[PART["black"]], columns[PART["spot"]][1] = bases["black"] * mask, profile * dust
        products = []
        for index, (gain, brightness) in enumerate(zip(outcome.gains, outcome.brightness, strict=True)):
            blurred, weights = gain * resize(outcome.blurred[index], *cells), gain * lens
            by_response = np.tensordot(response_slopes, self._problem.shares[index], 1)
            by_lamp = shown[index] * bases["illumination"]
            of_light = (np.r_[by_response, by_lamp] * fields.illumination).reshape(-1, lens.size) @ blur
            of_mean = np.r_[by_response, exponent * by_lamp, [shown[index] * np.log(fields.illumination)]]
            of_spot = np.tensordot(of_mean, fields.spot_weights, 2)[:, None, None] * (gain / lens.size * spot)
            columns[: len(of_light)] = of_light.reshape(-1, *cells) * weights + of_spot[:-1]
            columns[PART["vignetting"]] = bases["vignetting"] * blurred
            columns[PART["spot"]][::2] = gain * brightness * profile * dust, blurred * profile
            columns[PART["spot_exponent"]] = of_spot[-1]
            height = (following * gain * brightness + steady) * dust + spot_gain * blurred
            columns[PART["spot_shape"]] = shape_slopes * height
            columns[COUNT : COUNT + len(_POWERS)] = reweighted[index].reshape(-1, *cells) * weights
            by_hats = (down @ light[index])[:, None] @ across.swapaxes(1, 2)
            np.multiply(by_hats.reshape(-1, *cells), weights, out=columns[COUNT + len(_POWERS) : -2])
            columns[-2:] = blurred / gain + brightness * spot, resize(outcome.residuals[index], *cells)
            flat = columns.reshape(len(columns), -1)
            products.append(flat @ flat.T)
        return np.asarray(np.array(products, float) / math.prod(cells))


def _hats(side: int) -> Floats:
    """Triangles along one axis of a kernel. Their products give it a smooth change."""
    hats = [np.interp(kernel_offsets(side), _HAT_OFFSETS, one) / side for one in np.eye(len(_HAT_OFFSETS))]
    return np.array(hats, np.float32)


def _reweighted(kernel: Floats) -> Floats:
    """The kernel times low powers of the offset. These changes can cancel those of illumination and vignetting."""
    y, x = (kernel_offsets(size // 2 + 1).astype(np.float32) for size in kernel.shape)
    return np.stack([kernel * y[:, None] ** i * x**j for i, j in _POWERS])


def _toeplitz(lines: Floats) -> Floats:
    """For each line, the matrix [output, input] that convolves with it."""
    return np.ascontiguousarray(sliding_window_view(lines, lines.shape[1] // 2 + 1, axis=1)[..., ::-1])


def _matrix(kernel: Floats) -> Floats:
    """The matrix [input, output] that convolves a flattened image with the kernel."""
    shape = (kernel.shape[0] // 2 + 1, kernel.shape[1] // 2 + 1)
    return np.asarray(sliding_window_view(kernel, shape)[::-1, ::-1].reshape(math.prod(shape), -1))

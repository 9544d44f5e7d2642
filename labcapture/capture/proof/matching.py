"""Which slot of a playlist each frame matches best, and how much of a neighbouring slot it may hold."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labcapture.capture.proof.slots import MAX_FOREIGN
from labcapture_calibration.proof.model import ProofModel, fit_gain, rms
from labcapture_hardware.base.arrays import Array, Floats

MIN_CONTRAST = 1.2  # of a change that must be detected, in units of the model's error
_SHORT_FRAMES, _LONG_FRAMES = 5, 41


@dataclass(frozen=True)
class Matches:
    """One entry for each frame."""

    slot: Array  # the slot that it matches best
    light: Floats  # the light level at that time, relative to the model's
    residual: Floats  # RMS difference from that slot's prediction
    blend: Floats  # the largest fraction of a neighbouring slot in it
    distinct: Array  # whether it certainly holds less than `MAX_FOREIGN` of each neighbour
    in_tolerance: Array  # whether the residual is small enough

    @property
    def proved(self) -> Array:
        both: Array = self.distinct & self.in_tolerance
        return both

    def scores(self, frame: int | np.integer) -> tuple[float, float, float]:
        return float(self.residual[frame]), float(self.blend[frame]), float(self.light[frame])


def match_frames(
    model: ProofModel,
    thumbnails: Floats,
    positions: Floats,
    predictions: Floats,
    identities: Array,
    position_error: int,
    neighbours: int,
    light: float = 1.0,
) -> Matches:
    """Match frames to the slots of one playlist.

    A frame may belong to a slot up to `position_error` from its position. It must then differ from the `neighbours`
    slots on either side, except those of the same identity: for identical images either label is correct.
    `light` is the last known level, used if no frame is bright enough to measure it.
    """
    expected = np.floor(positions).astype(int)
    candidates = around(expected, neighbours, len(predictions))
    products = np.take_along_axis(thumbnails.astype(float) @ predictions.T.astype(float), candidates, axis=1)
    seen_squares, squares = (np.square(one, dtype=float).sum(axis=1) for one in (thumbnails, predictions))

    def residuals(gains: Array) -> Floats:
        total = seen_squares[:, None] - 2 * gains * products + gains**2 * squares[candidates]
        return np.asarray(np.sqrt(np.maximum(total, 0) / thumbnails.shape[1]))

    own_gains = products / np.maximum(squares[candidates], 1e-12)
    fits = (residuals(own_gains) <= model.tolerance) & (own_gains > 0.5 * light) & (own_gains < 2 * light)
    # A blend with a dark slot has the shape of its image, and would be mistaken for a lower light level.
    near = np.abs(candidates - expected[:, None]) <= position_error
    may_blend = (near & (rms(predictions)[candidates] < 0.05)).any(axis=1) & (position_error > 0)
    bright = rms(thumbnails) > min(25 * model.tolerance, 0.25)
    gains = _light_levels(model, np.where(fits & bright[:, None], own_gains, np.nan), candidates, may_blend, light)
    lateness = 1e-3 * model.tolerance * np.abs(candidates + 0.5 - positions[:, None])  # only breaks ties
    costs = np.where(near, residuals(gains[:, None]) + lateness, np.inf)
    slot = candidates[np.arange(len(candidates)), costs.argmin(axis=1)]
    return score_frames(model, thumbnails, gains, predictions, identities, slot, neighbours)


def score_frames(
    model: ProofModel,
    thumbnails: Floats,
    gains: Floats,
    predictions: Floats,
    identities: Array,
    slot: Array,
    neighbours: int,
) -> Matches:
    """Compare each frame with its given `slot`, at the light level `gains`."""
    best = gains[:, None] * predictions[slot]
    others = around(slot, neighbours, len(predictions))
    changes = MAX_FOREIGN * (gains[:, None, None] * predictions[others] - best[:, None])
    amounts, ruled_out = rule_out(model, thumbnails, best, changes)
    different = identities[others] != identities[slot][:, None]
    blend, distinct = MAX_FOREIGN * np.where(different, amounts, 0).max(axis=1), (ruled_out | ~different).all(axis=1)
    residual = rms(_discount_gain(model, (thumbnails - best)[:, None], best)[:, 0])
    in_tolerance = residual <= model.tolerance
    # A frame's own gain counts as far as the LED's noise in it outweighs the model's error.
    signal = np.square(model.light_noise * rms(best))
    trust = np.where(distinct & in_tolerance, signal / (signal + model.error**2 + 1e-30), 0)
    light_levels = gains * (1 + trust * (fit_gain(thumbnails, best) - 1))
    return Matches(slot, light_levels, residual, blend, distinct, in_tolerance)


def rule_out(model: ProofModel, thumbnails: Floats, best: Floats, changes: Floats) -> tuple[Floats, Array]:
    """How much of each (frame, k, cell) change from `best` each frame shows, and whether that is certainly under 1.

    A thumbnail has about nine independent values, so its error is three standard deviations along any one change.
    """
    changes = _discount_gain(model, changes, best)
    amounts = fit_gain(_discount_gain(model, (thumbnails - best)[:, None], best), changes)
    contrast = rms(changes) / model.allowed_error
    return amounts, (contrast >= MIN_CONTRAST) & ((1 - amounts) * contrast >= 1)


def contrasts(model: ProofModel, predictions: Floats) -> Floats:
    """(slot, other): the contrast of `MAX_FOREIGN` of the other in a frame of the slot, as `rule_out` measures it."""
    products = predictions @ predictions.T / np.float32(predictions.shape[1])
    squares = products.diagonal()
    along = np.square(products - squares[:, None]) / np.maximum(squares, 1e-12)[:, None]
    discounted = squares + squares[:, None] - 2 * products - along * (1 - _kept(model, predictions) ** 2)[:, None]
    return np.asarray(np.sqrt(np.maximum(discounted, 0)) * np.float32(MAX_FOREIGN / model.allowed_error))


def around(slots: Array, radius: int, count: int) -> Array:
    window: Array = np.clip(slots[:, None] + np.arange(-radius, radius + 1), 0, count - 1)
    return window


def _light_levels(model: ProofModel, gains: Array, candidates: Array, may_blend: Array, light: float) -> Floats:
    """The running median of the `gains` of frames that have the shape of a bright slot, which are NaN otherwise."""
    highest, lowest = np.fmax.reduce(gains, axis=1), np.fmin.reduce(gains, axis=1)
    # Uniform greys all have one shape, so a frame that fits two of them cannot measure the light level.
    usable = np.flatnonzero(highest < 1.01 * lowest)
    slots, brightest = candidates[usable, np.nanargmax(gains[usable], axis=1)], np.zeros(candidates.max() + 1)
    np.maximum.at(brightest, slots, highest[usable])
    usable = usable[~may_blend[usable] | (highest[usable] == brightest[slots])]
    if not len(usable):
        return np.full(len(gains), light, np.float32)
    # The short median counts where the light has really changed, and the long one through mere noise.
    short, long = (
        np.median(sliding_window_view(np.pad(highest[usable], count // 2, "reflect"), count), axis=1)
        for count in (_SHORT_FRAMES, _LONG_FRAMES)
    )
    levels = np.where(np.abs(short - long) < 2.5 * model.light_noise * long, long, short)
    return np.asarray(np.interp(np.arange(len(gains)), usable, levels), np.float32)


def _kept(model: ProofModel, best: Floats) -> Floats:
    kept: Floats = model.tolerance / np.hypot(model.tolerance, 2 * model.gain_spread * rms(best))
    return kept


def _discount_gain(model: ProofModel, differences: Floats, best: Floats) -> Floats:
    """Reduce the part of each (frame, k, cell) difference that a slight change of the light level would explain."""
    along = fit_gain(differences, best[:, None]) * (1 - _kept(model, best))[:, None]
    discounted: Floats = differences - along[..., None] * best[:, None]
    return discounted

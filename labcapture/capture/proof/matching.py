"""Proving that a frame shows the image that it is labelled with, without knowing the PSF."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from labcapture.capture.proof.slots import Slot
from labcapture_hardware.base.arrays import Array, Floats

_MAX_BLEND = 0.15
MAX_SLIGHT_CHANGE = 0.025  # of white, in any one cell: less than a notification or room light adds
_GAIN_SPREAD = 0.01  # how far one frame's light level may differ from its neighbours', with a steady LED
_SHORT_FRAMES, _LONG_FRAMES = 5, 41
_MIN_TOLERANCE = 0.003


def rms(cells: Floats) -> Floats:
    root: Floats = np.sqrt(np.mean(np.square(cells), axis=-1))
    return root


def fit_gain(seen: Floats, expected: Floats) -> Floats:
    gain: Floats = (seen * expected).sum(axis=-1) / np.maximum(np.square(expected).sum(axis=-1), 1e-12)
    return gain


@dataclass(frozen=True)
class ProofModel:
    """A linear map from a shown image's components to its frame's thumbnail, in units of white."""

    matrix: Floats  # (components, cells)
    error: float  # the typical RMS residual of a good frame: noise, and what the map cannot represent
    noise: float  # the RMS noise of one frame alone
    coherence: float = 0.0  # see `Slot.light_components`
    light_noise: float = 0.0  # the LED's relative standard deviation from frame to frame

    @property
    def gain_spread(self) -> float:
        return float(np.hypot(_GAIN_SPREAD, 2 * self.light_noise))

    @property
    def tolerance(self) -> float:
        """A frame with a larger residual shows something else."""
        return max(4 * self.error, _MIN_TOLERANCE)

    @property
    def separation(self) -> float:
        """Predictions must be this far apart for a blend of the two to be detected reliably."""
        return 2 * self.tolerance

    def predict(self, slots: list[Slot]) -> Floats:
        predictions: Floats = np.array([slot.light_components(self.coherence) for slot in slots]) @ self.matrix
        return predictions


def fit_map(components: Floats, thumbnails: Floats, ridge: float = 1e-5) -> Floats:
    inputs = components.astype(np.float64)
    normal = inputs.T @ inputs + ridge * np.eye(inputs.shape[1])
    return np.linalg.solve(normal, inputs.T @ thumbnails).astype(np.float32)


@dataclass(frozen=True)
class Matches:
    """One entry for each frame."""

    slot: Array  # the slot that it matches best
    light: Floats  # the light level at that time, relative to the model's
    residual: Floats  # RMS difference from that slot's prediction
    blend: Floats  # the largest fraction of a neighbouring slot in it
    distinct: Array  # whether it can be distinguished from every neighbour, and is not a blend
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
    nearby = _around(expected, position_error, len(predictions))
    # A blend with black has the shape of its image, and would be mistaken for a lower light level.
    may_blend = (rms(predictions)[nearby].min(axis=1) < 0.05) & (position_error > 0)
    candidates = predictions[_around(expected, neighbours, len(predictions))]
    gains = _light_levels(model, thumbnails, candidates, may_blend, light)
    residuals = rms(thumbnails[:, None] - gains[:, None, None] * predictions[nearby])
    lateness = 1e-3 * model.tolerance * np.abs(nearby + 0.5 - positions[:, None])  # only breaks ties
    slot = nearby[np.arange(len(nearby)), np.argmin(residuals + lateness, axis=1)]

    best = gains[:, None] * predictions[slot]
    others = _around(slot, neighbours, len(predictions))
    difference = _discount_gain(model, (thumbnails - best)[:, None], best)
    towards = _discount_gain(model, gains[:, None, None] * predictions[others] - best[:, None], best)
    different = identities[others] != identities[slot][:, None]
    blend = np.where(different, fit_gain(difference, towards), 0).max(axis=1)
    separated = ((rms(towards) >= model.separation) | ~different).all(axis=1)
    residual = rms(difference[:, 0])
    distinct, in_tolerance = separated & (blend <= _MAX_BLEND), residual <= model.tolerance
    # A frame's own gain counts as far as the LED's noise in it outweighs the model's error.
    signal = np.square(model.light_noise * rms(best))
    trust = np.where(distinct & in_tolerance & ~may_blend, signal / (signal + model.error**2 + 1e-30), 0)
    light_levels = gains * (1 + trust * (fit_gain(thumbnails, best) - 1))
    return Matches(slot, light_levels, residual, blend, distinct, in_tolerance)


def follow_light(gains: Floats, light_noise: float, short_frames: int = _SHORT_FRAMES) -> Floats:
    """A running median: a short one where the light has really changed, and a long one through mere noise."""
    short, long = (median_filter(gains, count, mode="mirror") for count in (short_frames, _LONG_FRAMES))
    levels: Floats = np.where(np.abs(short - long) < 2.5 * light_noise * long, long, short)
    return levels


def _around(slots: Array, radius: int, count: int) -> Array:
    window: Array = np.clip(slots[:, None] + np.arange(-radius, radius + 1), 0, count - 1)
    return window


def _light_levels(model: ProofModel, thumbnails: Floats, candidates: Floats, skip: Array, light: float) -> Floats:
    """The running median of the gain of frames that have the shape of a bright slot."""
    gains = fit_gain(thumbnails[:, None], candidates)
    residuals = rms(thumbnails[:, None] - gains[..., None] * candidates)
    fits = (residuals <= model.tolerance) & (gains > 0.5 * light) & (gains < 2 * light)
    highest, lowest = np.where(fits, gains, 0).max(axis=1), np.where(fits, gains, np.inf).min(axis=1)
    # Uniform greys all have one shape, so a frame that fits two of them cannot measure the light level.
    usable = fits.any(axis=1) & (highest < 1.01 * lowest) & (rms(thumbnails) > min(25 * model.tolerance, 0.25))
    usable &= ~skip
    if not usable.any():
        return np.full(len(gains), light, np.float32)
    frames = np.arange(len(gains))
    return np.asarray(np.interp(frames, frames[usable], follow_light(highest[usable], model.light_noise)), np.float32)


def _discount_gain(model: ProofModel, differences: Floats, best: Floats) -> Floats:
    """Reduce the part of each (frame, k, cell) difference that a slight change of the light level would explain."""
    kept = model.tolerance / np.hypot(model.tolerance, 2 * model.gain_spread * rms(best))
    along = fit_gain(differences, best[:, None]) * (1 - kept)[:, None]
    discounted: Floats = differences - along[..., None] * best[:, None]
    return discounted

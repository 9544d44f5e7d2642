"""The optical proof that a frame shows the image that it is filed under, with no knowledge of the PSF."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from labcapture.capture.proof.slots import Slot
from labcapture_hardware.base.arrays import Array, Floats

MOST_BLEND = 0.15
SLIGHT = 0.025  # of white, in any one cell: less than a notification or a lamp adds
_GAIN_SPREAD = 0.01  # how far one frame's light may stand from its neighbours'
_LEAST_TOLERANCE = 0.003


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
    error: float  # the usual RMS miss of a good frame: noise, and what the map cannot follow
    noise: float  # the RMS noise of one frame alone
    coherence: float = 0.0  # see `Slot.smooth_light`

    @property
    def tolerance(self) -> float:
        """A frame that misses its prediction by more holds something else."""
        return max(4 * self.error, _LEAST_TOLERANCE)

    @property
    def separation(self) -> float:
        """Predictions must be this far apart before a blend of the two is sure to show."""
        return 2 * self.tolerance

    def predict(self, slots: list[Slot]) -> Floats:
        predictions: Floats = np.array([slot.smooth_light(self.coherence) for slot in slots]) @ self.matrix
        return predictions


def fit_map(components: Floats, thumbnails: Floats, ridge: float = 1e-5) -> Floats:
    inputs = components.astype(np.float64)
    normal = inputs.T @ inputs + ridge * np.eye(inputs.shape[1])
    return np.linalg.solve(normal, inputs.T @ thumbnails).astype(np.float32)


@dataclass(frozen=True)
class Verdicts:
    """One entry for each frame."""

    slot: Array  # the slot that it matches best
    light: Floats  # the light at that time, relative to the model's
    residual: Floats  # RMS miss of that slot's prediction
    blend: Floats  # the largest share of a neighbouring slot in it
    alone: Array  # whether it is told apart from every neighbour, and is no blend
    matches: Array  # whether the residual is within tolerance

    @property
    def proved(self) -> Array:
        both: Array = self.alone & self.matches
        return both


def judge(
    model: ProofModel,
    thumbnails: Floats,
    positions: Floats,
    predictions: Floats,
    identities: Array,
    *,
    reach: int,
    rivals: int,
    light: float = 1.0,
) -> Verdicts:
    """Match frames to the slots of one playlist.

    A frame may belong to a slot up to `reach` from its position. It must then be told apart from the `rivals`
    slots on either side, except those of the same identity: either label is right for the very same picture.
    `light` is the last known level, used if no frame is bright enough to measure it.
    """
    expected = np.floor(positions).astype(int)
    nearby = _around(expected, reach, len(predictions))
    # A blend with black has its picture's shape, and would pass for less light.
    may_blend = (rms(predictions)[nearby].min(axis=1) < 0.05) & (reach > 0)
    gains = _follow_light(model, thumbnails, predictions[_around(expected, rivals, len(predictions))], may_blend, light)
    misses = rms(thumbnails[:, None] - gains[:, None, None] * predictions[nearby])
    lateness = 1e-3 * model.tolerance * np.abs(nearby + 0.5 - positions[:, None])  # only settles ties
    slot = nearby[np.arange(len(nearby)), np.argmin(misses + lateness, axis=1)]

    own = gains[:, None] * predictions[slot]
    others = _around(slot, rivals, len(predictions))
    miss = _allow_gain(model, (thumbnails - own)[:, None], own)
    towards = _allow_gain(model, gains[:, None, None] * predictions[others] - own[:, None], own)
    different = identities[others] != identities[slot][:, None]
    blend = np.where(different, fit_gain(miss, towards), 0).max(axis=1)
    told_apart = ((rms(towards) >= model.separation) | ~different).all(axis=1)
    residual = rms(miss[:, 0])
    return Verdicts(slot, gains, residual, blend, told_apart & (blend <= MOST_BLEND), residual <= model.tolerance)


def _around(slots: Array, radius: int, count: int) -> Array:
    window: Array = np.clip(slots[:, None] + np.arange(-radius, radius + 1), 0, count - 1)
    return window


def _follow_light(model: ProofModel, thumbnails: Floats, candidates: Floats, unfit: Array, light: float) -> Floats:
    """The running median of the gain of frames that have the shape of a bright slot."""
    gains = fit_gain(thumbnails[:, None], candidates)
    misses = rms(thumbnails[:, None] - gains[..., None] * candidates)
    fits = (misses <= model.tolerance) & (gains > 0.5 * light) & (gains < 2 * light)
    highest, lowest = np.where(fits, gains, 0).max(axis=1), np.where(fits, gains, np.inf).min(axis=1)
    # Flat greys share one shape. A frame that fits two of them must not vouch for its own light.
    usable = fits.any(axis=1) & (highest < 1.01 * lowest) & (rms(thumbnails) > min(25 * model.tolerance, 0.25))
    usable &= ~unfit
    if not usable.any():
        return np.full(len(gains), light, np.float32)
    frames = np.arange(len(gains))
    return np.asarray(np.interp(frames, frames[usable], median_filter(highest[usable], 5, mode="mirror")), np.float32)


def _allow_gain(model: ProofModel, differences: Floats, own: Floats) -> Floats:
    """Discount the part of each (frame, k, cell) difference that a slight change of the light would explain."""
    kept = model.tolerance / np.hypot(model.tolerance, 2 * _GAIN_SPREAD * rms(own))
    along = fit_gain(differences, own[:, None]) * (1 - kept)[:, None]
    discounted: Floats = differences - along[..., None] * own[:, None]
    return discounted

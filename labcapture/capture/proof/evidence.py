"""Deciding which frames of a playlist are proved, and by which evidence.

`content`: no other slot of the playlist, and not darkness, could look like the frame.
`markers`: something could, but the frames just before and after it are the bright slots that belong there.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from labcapture.capture.proof.matching import MIN_CONTRAST, Matches, around, contrasts, rule_out, score_frames
from labcapture.capture.proof.slots import MAX_FOREIGN, Slot
from labcapture_calibration.proof.model import ProofModel, fit_gain, rms
from labcapture_hardware.base.arrays import Array, Floats

_MAX_PEAK = 7.0  # of a frame's residual in any one cell, in units of the error at its brightness


class Spacing(NamedTuple):
    """In slots."""

    position_error: int  # how far a frame may be from its place on the timeline
    tear: int = 1  # to the slot that the same pattern of the next refresh shows

    @property
    def neighbours(self) -> int:
        return self.position_error + 2 if self.position_error else 1


class Pace(NamedTuple):
    """In patterns. A repeated refresh brings back its other slots. If a marker is lost, only the time shows that."""

    starts: Floats  # of each frame, on the camera's clock
    holds: Array  # of each slot


@dataclass(frozen=True)
class Verdicts:
    """For each frame. A frame is proved if it has `evidence` and no `fault`."""

    matches: Matches
    seen: Floats  # (frames, cells): the thumbnails
    evidence: Array  # "content", "markers", or empty if its slot is not certain
    fault: Array  # why its content is in doubt, or empty
    bracketed: Array  # whether it lies between the two slots that belong around its own
    residuals: Floats
    peak_limit: Floats


def weigh_frames(
    model: ProofModel,
    seen: Floats,
    positions: Floats,
    slots: list[Slot],
    matches: Matches,
    spacing: Spacing,
    dark_noise: float,
    pace: Pace | None,
) -> Verdicts:
    """`matches` are those of `match_frames`. `dark_noise` is the RMS noise of a black frame's thumbnail."""
    predictions, identities = model.predict(slots), np.array([slot.identity for slot in slots])
    lit = float(np.median(matches.light)) * predictions
    visible = MAX_FOREIGN * rms(lit) >= MIN_CONTRAST * model.allowed_error
    unique = visible & ((contrasts(model, lit) >= MIN_CONTRAST) | (identities == identities[:, None])).all(axis=1)
    bracketed, slot = _between_anchors(matches, visible & ~_has_twin(identities, spacing.neighbours), pace)
    # Between its two neighbours, a frame need not differ from any other slot.
    near = score_frames(model, seen, matches.light, predictions, identities, slot, 1)
    by_content = unique[slot] & (slot == matches.slot) & matches.distinct
    matches = Matches(
        *(np.where(by_content, *(getattr(one, part.name) for one in (matches, near))) for part in fields(near))
    )

    best = matches.light[:, None] * predictions[slot]
    residuals = seen - np.where(visible[slot], fit_gain(seen, best), 1)[:, None] * best
    residuals -= np.median(residuals, axis=1, keepdims=True)  # the black level drifts
    peak_limit = _MAX_PEAK * np.hypot(dark_noise, model.allowed_error * np.sqrt(2 * best.max(axis=1).clip(0)))
    faults = {
        "It differs from its prediction.": ~matches.in_tolerance,
        "It may hold part of the image before or after it.": ~matches.distinct,
        "It may be torn.": _may_be_torn(model, seen, best, slots, matches, spacing.tear),
        "It is darker than its image, as if the video had dropped out.": _is_dark(model, seen, best, dark_noise),
        "Part of it differs from its prediction, as under an overlay.": np.abs(residuals).max(axis=1) > peak_limit,
    }
    sure = (by_content & _follows_or_precedes(matches)) | (bracketed & (visible[slot] | ~_too_long(matches, positions)))
    evidence = np.where(
        sure & ~_beside_disturbance(matches.in_tolerance), np.where(by_content, "content", "markers"), ""
    )
    return Verdicts(
        matches, seen, evidence, np.select(list(faults.values()), list(faults), ""), bracketed, residuals, peak_limit
    )


def _has_twin(identities: Array, neighbours: int) -> Array:
    places = np.arange(len(identities))
    others = around(places, neighbours, len(places))
    twins: Array = ((identities[others] == identities[:, None]) & (others != places[:, None])).any(axis=1)
    return twins


def _between_anchors(matches: Matches, may_anchor: Array, pace: Pace | None) -> tuple[Array, Array]:
    """Whether each frame lies between proved frames of two slots that have one slot between them, and its slot."""
    is_anchor, frames = matches.proved & may_anchor[matches.slot], np.arange(len(matches.slot))
    anchors = np.flatnonzero(is_anchor)
    # An anchor may itself be bracketed, so the search passes over the anchors of its own slot.
    firsts = anchors[np.diff(matches.slot[anchors], prepend=-1) != 0]
    if not len(firsts):
        return np.zeros(len(frames), bool), matches.slot
    order = np.concatenate([[-9], matches.slot[firsts], [-9]])
    lasts = anchors[np.diff(matches.slot[anchors], append=-1) != 0]
    ended, begun = np.searchsorted(lasts, frames), np.searchsorted(firsts, frames, side="right")
    before, after = order[ended], order[begun + 1]
    bracketed = (after - before == 2) & (~is_anchor | (matches.slot == before + 1))
    if pace:
        gaps = pace.starts[firsts.take(begun, mode="clip")] - pace.starts[lasts[ended - 1]]
        bracketed &= gaps < pace.holds.take(before + 1, mode="clip") + 1.5
    return bracketed, np.where(bracketed, before + 1, matches.slot)


def _follows_or_precedes(matches: Matches) -> Array:
    """A frozen screen could match one image by chance, but not its neighbour as well."""
    seen = matches.slot[matches.in_tolerance]
    return np.asarray(np.isin(matches.slot - 1, seen) | np.isin(matches.slot + 1, seen))


def _too_long(matches: Matches, positions: Floats) -> Array:
    """Whether the frames of a slot last longer than it does. If it is dark, the video may have dropped out."""
    first, last = np.full(matches.slot.max() + 1, np.inf), np.full(matches.slot.max() + 1, -np.inf)
    np.minimum.at(first, matches.slot[matches.in_tolerance], positions[matches.in_tolerance])
    np.maximum.at(last, matches.slot[matches.in_tolerance], positions[matches.in_tolerance])
    return np.asarray((last - first)[matches.slot] > 0.98)


def _beside_disturbance(in_tolerance: Array) -> Array:
    """An overlay lasts for several frames, and may be faint on the first or the last of them."""
    bad = np.pad(~in_tolerance, 2)
    return np.asarray((bad[:-4] & bad[1:-3]) | (bad[3:-1] & bad[4:]))


def _may_be_torn(
    model: ProofModel, seen: Floats, best: Floats, slots: list[Slot], matches: Matches, tear: int
) -> Array:
    strips, slot = np.array([one.strips for one in slots]) @ model.matrix, matches.slot
    others = around(slot, tear, len(slots))[:, [0, -1]]
    changes = matches.light[:, None, None] * (strips[others, (0, 1)] - strips[slot])
    identities = np.array([one.identity for one in slots])
    return np.asarray(
        ~(rule_out(model, seen, best, changes)[1] | (identities[others] == identities[slot, None])).all(axis=1)
    )


def _is_dark(model: ProofModel, seen: Floats, best: Floats, dark_noise: float) -> Array:
    """A dark image has far less error than a bright one, so even a small dot shows whether it is there."""
    detail = best - best.mean(axis=1, keepdims=True)
    error = np.hypot(dark_noise, 2 * model.allowed_error * rms(best)) / np.maximum(rms(detail), 1e-9)
    return np.asarray(fit_gain(seen, detail) < np.minimum(1 - 2 * MAX_FOREIGN / 3, 1 - 2 * error))

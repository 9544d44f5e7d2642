"""Putting markers between those images of a playlist whose content alone would not prove them."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from labcapture.capture.proof.evidence import Spacing
from labcapture.capture.proof.matching import contrasts
from labcapture.capture.proof.slots import MAX_FOREIGN, Slot, Slots
from labcapture_calibration.proof.model import ProofModel, rms
from labcapture_hardware.base.arrays import Array, Floats

_CONTRAST = 2.4  # twice what the proof demands, so that noise seldom fails a good frame


def arrange(
    model: ProofModel, light: float, slots: Slots, images: list[Slot], doubtful: Collection[Slot], spacing: Spacing
) -> list[Slot]:
    """The playlist of these images, in their order. Those that are `doubtful` get a marker on each side in any case."""
    pool = [*images, slots.test, slots.white, slots.black, *slots.markers]
    test, white, black = len(images), len(images) + 1, len(images) + 2
    arranger = _Arranger(model, light, pool, spacing)
    arranger.alone[: len(images)] &= [image not in doubtful for image in images]
    order, coming = [white] * spacing.tear, [*range(len(images)), test, *[black] * spacing.tear]
    for place, index in enumerate(coming):
        for _ in range(spacing.tear):
            if not arranger.may_follow(order, index):
                order.append(arranger.marker(order, coming[place : place + spacing.neighbours]))
        order.append(index)
    return [pool[index] for index in order]


class _Arranger:
    """Slots are their places in `pool`."""

    def __init__(self, model: ProofModel, light: float, pool: list[Slot], spacing: Spacing) -> None:
        predictions, self._spacing = light * model.predict(pool), spacing
        self._identities = np.array([slot.identity for slot in pool])
        self._is_image = [slot.image >= 0 for slot in pool]
        self._markers = np.flatnonzero([slot.role == "marker" for slot in pool])
        apart, same = contrasts(model, predictions), self._identities == self._identities[:, None]
        self._apart = np.minimum(apart, apart.T)
        self._strips = np.array([slot.strips for slot in pool]) @ model.matrix * (light / model.allowed_error)
        visible = MAX_FOREIGN * rms(predictions) >= _CONTRAST * model.allowed_error
        self.alone = visible & ((self._apart >= _CONTRAST) | same).all(axis=1)  # its content will prove it
        self._may_anchor = same.sum(axis=1) == 1
        self._pairs: Counter[tuple[int, int]] = Counter()

    def may_follow(self, order: list[int], index: int) -> bool:
        last, torn_with = order[-1], order[-self._spacing.tear]
        for one, other in ((last, index), (index, last)):
            if self._is_image[one] and not self.alone[one] and not self._is_anchor(order, other):
                return False
        harmless = self._identities[torn_with] == self._identities[index]
        harmless |= not (self._is_image[torn_with] or self._is_image[index])
        return bool(harmless or self._tear_contrast(np.array([torn_with]), [index]) >= _CONTRAST)

    def marker(self, order: list[int], coming: list[int]) -> int:
        """One that differs from all around it. Two markers around an image are not used again while others will do."""
        tear, markers = self._spacing.tear, self._markers
        contrast = self._apart[order[-self._spacing.neighbours :] + coming].min(axis=0)[markers]
        images = [index for index in (order[-tear], *coming[:tear]) if self._is_image[index]]
        contrast = np.minimum(np.minimum(contrast, self._tear_contrast(markers, images)), 2 * _CONTRAST)
        earlier = order[-2] if len(order) > 1 else -1
        uses = np.array([self._pairs[earlier, marker] for marker in markers.tolist()])
        chosen = int(markers[np.lexsort((-contrast, uses, np.maximum(_CONTRAST - contrast, 0)))[0]])
        self._pairs[earlier, chosen] += 1
        return chosen

    def _is_anchor(self, order: list[int], index: int) -> bool:
        is_twin = order[-self._spacing.neighbours :].count(index) > 1
        return index >= self._markers[0] or bool(self.alone[index] and self._may_anchor[index] and not is_twin)

    def _tear_contrast(self, slots: Array, others: list[int]) -> Floats:
        """For each of `slots`, the least that its top or its bottom differs from those of the others."""
        differences = self._strips[slots, None] - self._strips[others]
        return np.asarray(rms(differences).min(axis=(1, 2), initial=np.inf))

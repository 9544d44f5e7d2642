"""Choosing three pillars from a library."""

from collections.abc import Sequence

import numpy as np

from labcapture.fabrication.fin import Fin
from labcapture_hardware.base.arrays import Floats

DISTINCT_RATIO = 1.15
_MAX_CANDIDATES = 100  # for each wavelength


def pick_three(fins: Sequence[Fin], efficiencies: Floats) -> tuple[int, ...]:
    """Return the indices of three fins whose aspect ratios differ by 15% or more, or () if there are no such three.

    `efficiencies` is (fins, 3): column n applies to pick n. The product is maximised, so that no pick is weak.
    """
    best = [np.argsort(-column, kind="stable")[:_MAX_CANDIDATES] for column in efficiencies.T]
    first, second, third = np.ix_(*best)
    aspects = np.log([fin.length_nm / fin.width_nm for fin in fins])
    score = efficiencies[first, 0] * efficiencies[second, 1] * efficiencies[third, 2]
    for one, other in ((first, second), (first, third), (second, third)):
        score = np.where(np.abs(aspects[one] - aspects[other]) >= np.log(DISTINCT_RATIO), score, -1)
    if score.max() < 0:
        return ()
    return tuple(int(order[at]) for order, at in zip(best, np.unravel_index(score.argmax(), score.shape), strict=True))

"""Whether a design hides more than plain defocus does, at the same score on the task."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from labcapture.learning.scoring.metrics import interval
from labcapture_hardware.base.arrays import Array


@dataclass(frozen=True)
class Verdict:
    """`margin` is the attacker's accuracy behind defocus less that behind the design: above 0, the design wins."""

    margin: float
    interval: tuple[float, float]
    outcome: Literal["better", "worse", "undecided", "out of range"]

    def __str__(self) -> str:
        low, high = (100 * end for end in self.interval)
        figures = (
            f"At the same task AP, the design's attacker scores {abs(100 * self.margin):.1f} points "
            f"{'lower' if self.margin > 0 else 'higher'}. The design's lead is {low:+.1f} to {high:+.1f} points (95%)."
        )
        return {
            "better": f"The design beats plain defocus. {figures}",
            "worse": f"Plain defocus beats the design. {figures}",
            "undecided": f"This study cannot tell the design from plain defocus. {figures}",
            "out of range": "No defocus that was tried costs the task as much as the design does, so none compares "
            "with it. Add larger `defocus_px` and run the study again.",
        }[self.outcome]


def accuracy_at(ap: float, curve_ap: Array, curve_accuracy: Array) -> float:
    """The least accuracy that the curve offers with at least this AP. Its points come in order of strength.

    Between neighbouring strengths the curve is straight. Above its best AP, its best point stands in.
    """
    ap = min(ap, float(curve_ap.max()))
    offers = list(curve_accuracy[curve_ap >= ap])
    for first in np.flatnonzero((curve_ap[:-1] - ap) * (curve_ap[1:] - ap) < 0):
        share = (ap - curve_ap[first]) / (curve_ap[first + 1] - curve_ap[first])
        offers.append(curve_accuracy[first] + share * (curve_accuracy[first + 1] - curve_accuracy[first]))
    return float(min(offers))


def against_defocus(design: Array, curve: Array) -> Verdict:
    """`design` is (2, draws): AP and accuracy. `curve` is (strengths, 2, draws), from sharp to strongest.

    Draw 0 is the test split itself. The others are resamples, the same for every condition.
    """
    defined = np.flatnonzero(np.isfinite(design + curve.sum(axis=0)).all(axis=0))
    margins = np.array([accuracy_at(design[0, draw], *curve[:, :, draw].T) - design[1, draw] for draw in defined])
    margin, (low, high) = float(margins[0]), interval(margins[1:])
    if high < 0:
        return Verdict(margin, (low, high), "worse")
    if design[0, 0] < curve[:, 0, 0].min():  # a stronger defocus might hide as much
        return Verdict(margin, (low, high), "out of range")
    return Verdict(margin, (low, high), "better" if low > 0 else "undecided")

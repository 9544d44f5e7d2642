"""A study's verdict: whether a design hides more than plain defocus does, at the same task score."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from labcapture.learning.scoring.metrics import interval
from labcapture_hardware.base.arrays import Array


@dataclass(frozen=True)
class Verdict:
    """`margin` is the attacker's accuracy with defocus minus that with the design. Above 0, the design is better."""

    margin: float
    interval: tuple[float, float]
    outcome: Literal["better", "worse", "undecided", "out of range"]

    def __str__(self) -> str:
        low, high = (100 * end for end in self.interval)
        details = (
            f"At the same task AP, the attacker's accuracy is {abs(100 * self.margin):.1f} percentage points "
            f"{'lower' if self.margin > 0 else 'higher'} with the design. "
            f"The 95% interval of the design's advantage is {low:+.1f} to {high:+.1f} points."
        )
        return {
            "better": f"The design is better than plain defocus. {details}",
            "worse": f"Plain defocus is better than the design. {details}",
            "undecided": f"This study cannot distinguish the design from plain defocus. {details}",
            "out of range": "The design lowers the task's AP more than any defocus that was tried, so they cannot be "
            "compared. Add larger values to `defocus_px` and run the study again.",
        }[self.outcome]


def accuracy_at(ap: float, curve_ap: Array, curve_accuracy: Array) -> float:
    """The lowest accuracy on the curve at this AP or higher. The points are in order of defocus.

    The curve is linear between its points. Above its highest AP, the point with that AP is used.
    """
    ap = min(ap, float(curve_ap.max()))
    candidates = list(curve_accuracy[curve_ap >= ap])
    for first in np.flatnonzero((curve_ap[:-1] - ap) * (curve_ap[1:] - ap) < 0):
        fraction = (ap - curve_ap[first]) / (curve_ap[first + 1] - curve_ap[first])
        candidates.append(curve_accuracy[first] + fraction * (curve_accuracy[first + 1] - curve_accuracy[first]))
    return float(min(candidates))


def compare_with_defocus(design: Array, curve: Array) -> Verdict:
    """`design` is (2, samples): AP and accuracy. `curve` is (points, 2, samples), in order of defocus.

    Sample 0 is the test split itself. The others are resamples, the same for every condition.
    """
    defined = np.flatnonzero(np.isfinite(design + curve.sum(axis=0)).all(axis=0))
    margins = np.array([accuracy_at(design[0, n], *curve[:, :, n].T) - design[1, n] for n in defined])
    margin, (low, high) = float(margins[0]), interval(margins[1:])
    if high < 0:
        return Verdict(margin, (low, high), "worse")
    if design[0, 0] < curve[:, 0, 0].min():  # a stronger defocus might hide as much
        return Verdict(margin, (low, high), "out of range")
    return Verdict(margin, (low, high), "better" if low > 0 else "undecided")

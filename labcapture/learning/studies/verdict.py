"""A study's verdict: whether a design hides more than plain defocus does, at the same task score."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from labcapture.learning.scoring.metrics import interval
from labcapture_hardware.base.arrays import Array


@dataclass(frozen=True)
class Verdict:
    """`margin` is the design's lead: the attacker's accuracy with defocus minus that with the design."""

    margin: float
    interval: tuple[float, float]
    outcome: Literal["better", "worse", "undecided", "out of range"]
    attacker_near_chance: bool = False  # even on unobscured images
    task_near_chance: bool = False

    def __str__(self) -> str:
        if self.attacker_near_chance or self.task_near_chance:
            who, effect = ("attacker", "hide") if self.attacker_near_chance else ("task", "cost it")
            return (
                f"Even on unobscured images the {who} is near chance, so this study cannot tell what any optics "
                f"{effect}. Use more images, fewer classes, or a pre-trained backbone."
            )
        low, high = (100 * end for end in self.interval)
        details = (
            f"The design's lead is {100 * self.margin:+.1f} points (95% interval {low:+.1f} to {high:+.1f}): the "
            "attacker's accuracy with defocus minus that with the design, at the same task AP."
        )
        return {
            "better": f"The design is better than plain defocus. {details}",
            "worse": f"Plain defocus is better than the design. {details}",
            "undecided": f"This study cannot distinguish the design from plain defocus. {details}",
            "out of range": "The design lowers the task's AP more than any defocus that was tried, so they cannot be "
            "compared. Add larger values to `defocus_px` and run the study again.",
        }[self.outcome]


@dataclass(frozen=True)
class Tradeoff:
    """Each optics has (views, 2, samples) scores: AP and accuracy, as captured and, if it was tried, restored.

    The task and the attacker each take the view that serves them better, in every resample.
    """

    views: dict[str, Array]
    about: dict[str, dict[str, Any]]
    curve: list[str]  # in order of defocus, from the unobscured images
    chance: dict[str, float]

    @cached_property
    def verdict(self) -> Verdict | None:
        """The simulated design against simulated defocus, so that both have the same camera."""
        if len(self.curve) < 2:
            return None
        design, *curve = (self.views[name].max(axis=0) for name in ("simulated", *self.curve))
        return compare_with_defocus(design, np.array(curve), (self.chance["ap"], self.chance["accuracy"]))

    @cached_property
    def rows(self) -> dict[str, dict[str, Any]]:
        rows = {name: dict(about) for name, about in self.about.items()}
        for name, views in self.views.items():
            for key, scores in zip(("ap", "accuracy"), views.transpose(1, 0, 2), strict=True):
                best, (captured, *restored) = scores.max(axis=0), scores[:, 0].tolist()
                rows[name] |= {key: float(best[0]), f"{key}_interval": interval(best[1:])}
                rows[name] |= {f"captured_{key}": captured, f"restored_{key}": next(iter(restored), None)}
        return rows

    def summary(self) -> dict[str, Any]:
        verdict = self.verdict
        return {"strongest": self.rows, "against_defocus": verdict and {**asdict(verdict), "text": str(verdict)}}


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


def compare_with_defocus(design: Array, curve: Array, chance: tuple[float, float] = (0, 0)) -> Verdict:
    """`design` is (2, samples): AP and accuracy. `curve` is (points, 2, samples), in order of defocus.

    Sample 0 is the scored images themselves. The others are resamples, the same for every condition. `chance` is the
    task's and the attacker's.
    """
    defined = np.flatnonzero(np.isfinite(design + curve.sum(axis=0)).all(axis=0))
    margins = np.array([accuracy_at(design[0, n], *curve[:, :, n].T) - design[1, n] for n in defined])
    margin, (low, high) = float(margins[0]), interval(margins[1:])
    task, attacker = (interval(scores[1:])[0] <= level for scores, level in zip(curve[0], chance, strict=True))
    if task or attacker:
        return Verdict(margin, (low, high), "undecided", attacker, task)
    if high < 0 and design[0, 0] <= curve[:, 0, 0].max():  # above the curve, no defocus serves the task as well
        return Verdict(margin, (low, high), "worse")
    if design[0, 0] < curve[:, 0, 0].min():  # a stronger defocus might hide as much
        return Verdict(margin, (low, high), "out of range")
    return Verdict(margin, (low, high), "better" if low > 0 else "undecided")

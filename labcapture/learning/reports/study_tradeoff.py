"""Fig. 4a-b and 6: the task against the attacker, and the task's precision against its recall."""

from typing import Any

from matplotlib.ticker import PercentFormatter

from labcapture.learning.reports.study_chart import COLOURS, Chart
from labcapture.learning.reports.training import draw_precision_recall
from labcapture.learning.studies.results import Condition, StudyResults
from labcapture.report.page import GREY, new_figure

_SCORES = ("ap", "ap_low", "ap_high", "accuracy", "accuracy_low", "accuracy_high")
_CHANCE_STYLE = {"color": "black", "linestyle": ":", "linewidth": 1}


def tradeoff(name: str, results: StudyResults, conditions: list[Condition]) -> Chart:
    figure, (axes,) = new_figure(size_in=(9, 4.8))
    sharp = results.conditions["unobscured"]
    chance_accuracy, chance_ap = sharp.attacker.chance(), sharp.task.chance()
    for condition in conditions:
        colour = COLOURS[condition.name]
        _draw_intervals(axes, condition, colour, 1.0)
        axes.plot(*_point(condition), "o", color=colour, ms=8, label=condition.title, zorder=4)
        if condition.paper:
            axes.plot(*condition.paper[::-1], "D", color=colour, fillstyle="none", ms=8)
    axes.plot([], [], "D", color="black", fillstyle="none", label="The paper, in the same colours")
    if results.defocus:
        curve = [_point(condition) for condition in (sharp, *results.defocus.values())]
        axes.plot(*zip(*curve, strict=True), "s-", color=GREY, ms=4, label="Plain defocus")
    for diameter_px, condition in results.defocus.items():
        _draw_intervals(axes, condition, GREY, 0.35)
        at = _point(condition)
        axes.annotate(f"{diameter_px:g} px", at, xytext=(4, -11), textcoords="offset points", color="#5c6773", size=8)
    axes.axvline(chance_accuracy, label="Chance", **_CHANCE_STYLE)
    axes.axhline(chance_ap, **_CHANCE_STYLE)
    axes.set(xlabel="Attacker's accuracy", xlim=(0, 1))
    axes.set(ylabel="Task's average precision", ylim=(max(0, chance_ap - 0.1), 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center")
    rows = [_row(condition) for condition in (*conditions, *results.defocus.values())]
    rows.append(["chance", chance_ap, "", "", chance_accuracy, "", "", "", ""])
    caption = "The trade-off: top left is best. Bars are 95% intervals. Defocus is given as the blur's diameter."
    return Chart(name, caption, figure, ("condition", *_SCORES, "paper_ap", "paper_accuracy"), rows)


def precision_recall(name: str, conditions: list[Condition]) -> Chart:
    figure, (axes,) = new_figure(size_in=(9, 3.8))
    rows: list[list[object]] = []
    for condition in conditions:
        paper = f" (paper {condition.paper[0]:.1%})" if condition.paper else ""
        label = f"{condition.title}: {condition.row['ap']:.1%}{paper}"
        precision, recall = draw_precision_recall(axes, condition.task, color=COLOURS[condition.name], label=label)
        rows += [[condition.name, *point] for point in zip(recall.tolist(), precision.tolist(), strict=True)]
    axes.axhline(conditions[0].task.chance(), label="Chance", **_CHANCE_STYLE)
    figure.legend(loc="outside right center")
    caption = "The task's precision against its recall. The area under a curve is its AP."
    return Chart(name, caption, figure, ("condition", "recall", "precision"), rows)


def _point(condition: Condition) -> tuple[float, float]:
    return condition.row["accuracy"], condition.row["ap"]


def _draw_intervals(axes: Any, condition: Condition, colour: str, alpha: float) -> None:
    row = condition.row
    axes.hlines(row["ap"], *row["accuracy_interval"], color=colour, alpha=alpha, linewidth=1)
    axes.vlines(row["accuracy"], *row["ap_interval"], color=colour, alpha=alpha, linewidth=1)


def _row(condition: Condition) -> list[object]:
    row = condition.row
    scores = [row["ap"], *row["ap_interval"], row["accuracy"], *row["accuracy_interval"]]
    return [condition.name, *scores, *(condition.paper or ("", ""))]

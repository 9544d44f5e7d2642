"""Fig. 4a-b and 6: the task against the attacker, and the task's precision against its recall."""

from typing import Any

from matplotlib.ticker import PercentFormatter

from labcapture.learning.reports.study_chart import COLOURS, Chart
from labcapture.learning.reports.training import draw_precision_recall
from labcapture.learning.studies.results import Condition, StudyResults
from labcapture.report.page import GREY, new_figure

_HEADER = (
    "condition",
    "ap",
    "ap_low",
    "ap_high",
    "accuracy",
    "accuracy_low",
    "accuracy_high",
    "paper_ap",
    "paper_accuracy",
)


def tradeoff(name: str, results: StudyResults, conditions: list[Condition]) -> Chart:
    figure, (axes,) = new_figure(size_in=(9, 4.8))
    sharp = results.conditions["unobscured"]
    chance = sharp.attacker.chance(), sharp.task.chance()
    for condition in conditions:
        colour = COLOURS[condition.name]
        _draw_intervals(axes, condition, colour, 1.0)
        axes.plot(
            condition.row["accuracy"], condition.row["ap"], "o", color=colour, ms=8, label=condition.title, zorder=4
        )
        if condition.paper:
            axes.plot(*condition.paper[::-1], "D", color=colour, fillstyle="none", ms=8)
    axes.plot([], [], "D", color="black", fillstyle="none", label="The paper, in the same colours")
    if results.defocus:
        curve = [sharp, *results.defocus.values()]
        axes.plot(
            *([one.row[key] for one in curve] for key in ("accuracy", "ap")),
            "s-",
            color=GREY,
            ms=4,
            label="Plain defocus",
        )
    for diameter_px, condition in results.defocus.items():
        _draw_intervals(axes, condition, GREY, 0.35)
        at = condition.row["accuracy"], condition.row["ap"]
        axes.annotate(f"{diameter_px:g} px", at, xytext=(4, -11), textcoords="offset points", color="#5c6773", size=8)
    axes.axvline(chance[0], color="black", linestyle=":", linewidth=1, label="Chance")
    axes.axhline(chance[1], color="black", linestyle=":", linewidth=1)
    axes.set(
        xlabel="Attacker's accuracy",
        ylabel="Task's average precision",
        xlim=(0, 1),
        ylim=(max(0, chance[1] - 0.1), 1.02),
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center")
    rows = [_row(condition) for condition in (*conditions, *results.defocus.values())]
    rows.append(["chance", chance[1], "", "", chance[0], "", "", "", ""])
    caption = "The trade-off: up and to the left is better. Bars are 95% intervals. Defocus is a disc's diameter."
    return Chart(name, caption, figure, _HEADER, rows)


def precision_recall(name: str, conditions: list[Condition]) -> Chart:
    figure, (axes,) = new_figure(size_in=(9, 3.8))
    rows: list[list[object]] = []
    for condition in conditions:
        paper = f" (paper {condition.paper[0]:.1%})" if condition.paper else ""
        label = f"{condition.title}: {condition.row['ap']:.1%}{paper}"
        precision, recall = draw_precision_recall(axes, condition.task, color=COLOURS[condition.name], label=label)
        rows += [[condition.name, *point] for point in zip(recall.tolist(), precision.tolist(), strict=True)]
    axes.axhline(conditions[0].task.chance(), color="black", linestyle=":", linewidth=1, label="Chance")
    figure.legend(loc="outside right center")
    caption = "The task's precision against its recall. The area under a curve is its AP."
    return Chart(name, caption, figure, ("condition", "recall", "precision"), rows)


def _draw_intervals(axes: Any, condition: Condition, colour: str, alpha: float) -> None:
    row = condition.row
    axes.hlines(row["ap"], *row["accuracy_interval"], color=colour, alpha=alpha, linewidth=1)
    axes.vlines(row["accuracy"], *row["ap_interval"], color=colour, alpha=alpha, linewidth=1)


def _row(condition: Condition) -> list[object]:
    row = condition.row
    ours = [row["ap"], *row["ap_interval"], row["accuracy"], *row["accuracy_interval"]]
    return [condition.name, *ours, *(condition.paper or ("", ""))]

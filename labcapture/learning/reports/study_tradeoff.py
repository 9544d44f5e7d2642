"""Fig. 4a-b and 6: the task against the attacker, and the task's precision against its recall."""

from typing import Any

from matplotlib.ticker import PercentFormatter

from labcapture.learning.reports.study_chart import COLOURS, Chart
from labcapture.learning.reports.training import draw_precision_recall
from labcapture.learning.studies.results import Condition, StudyResults
from labcapture.learning.studies.verdict import Tradeoff
from labcapture.report.page import GREY, new_figure

_SCORES = ("ap", "ap_low", "ap_high", "accuracy", "accuracy_low", "accuracy_high")
_CHANCE_STYLE = {"color": "black", "linestyle": ":", "linewidth": 1}

Row = dict[str, Any]


def tradeoff(name: str, results: StudyResults, conditions: list[Condition], lenses: list[Condition]) -> Chart:
    rows = {one.name: one.row for one in (*conditions, *lenses)}
    return _chart(name, "The trade-off: top left is best.", rows, results.trained.chance)


def strongest(name: str, about: str, found: Tradeoff) -> Chart:
    caption = f"{about} The task and the attacker each use the images as captured or restored, whichever is better."
    return _chart(name, caption, found.rows, found.chance)


def _chart(name: str, caption: str, rows: dict[str, Row], chance: dict[str, float]) -> Chart:
    figure, (axes,) = new_figure(size_in=(9, 4.8))
    lenses = [row for key, row in rows.items() if key not in COLOURS]
    for key, row in rows.items():
        _draw_intervals(axes, row, COLOURS.get(key, GREY), 1.0 if key in COLOURS else 0.35)
        if key in COLOURS:
            axes.plot(*_point(row), "o", color=COLOURS[key], ms=8, label=row["title"], zorder=4)
        else:
            diameter = row["title"].split(", ")[1]
            axes.annotate(diameter, _point(row), xytext=(4, -11), textcoords="offset points", color="#5c6773", size=8)
        if row.get("paper_ap"):
            axes.plot(row["paper_accuracy"], row["paper_ap"], "D", color=COLOURS[key], fillstyle="none", ms=8)
    if rows["unobscured"].get("paper_ap"):
        axes.plot([], [], "D", color="black", fillstyle="none", label="The paper, in the same colours")
    if lenses:
        curve = map(_point, (rows["unobscured"], *lenses))
        axes.plot(*zip(*curve, strict=True), "s-", color=GREY, ms=4, label="Plain defocus")
    axes.axvline(chance["accuracy"], label="Chance", **_CHANCE_STYLE)
    axes.axhline(chance["ap"], **_CHANCE_STYLE)
    axes.set(xlabel="Attacker's accuracy", xlim=(0, 1))
    axes.set(ylabel="Task's average precision", ylim=(max(0, chance["ap"] - 0.1), 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center")
    table = [_cells(key, row) for key, row in rows.items()]
    table.append(["chance", chance["ap"], "", "", chance["accuracy"], "", "", "", ""])
    caption += " Bars are 95% intervals. Defocus is given as the blur's diameter."
    return Chart(name, caption, figure, ("condition", *_SCORES, "paper_ap", "paper_accuracy"), table)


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


def _point(row: Row) -> tuple[float, float]:
    return row["accuracy"], row["ap"]


def _draw_intervals(axes: Any, row: Row, colour: str, alpha: float) -> None:
    axes.hlines(row["ap"], *row["accuracy_interval"], color=colour, alpha=alpha, linewidth=1)
    axes.vlines(row["accuracy"], *row["ap_interval"], color=colour, alpha=alpha, linewidth=1)


def _cells(name: str, row: Row) -> list[object]:
    scores = [row["ap"], *row["ap_interval"], row["accuracy"], *row["accuracy_interval"]]
    return [name, *scores, row.get("paper_ap") or "", row.get("paper_accuracy") or ""]

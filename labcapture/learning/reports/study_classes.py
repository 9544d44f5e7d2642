"""Fig. S1: which classes stay recognisable, and where the task model makes errors."""

import math
from collections.abc import Iterator

import numpy as np

from labcapture.learning.reports.study_chart import COLOURS, Chart
from labcapture.learning.studies.results import Condition, StudyResults
from labcapture.report.page import GREY, new_figure

_MARKERS = "osD^v<>pPX*h"
_MAX_CATEGORIES = 24
# From the supplement's section 4: the task's mean loss on persons, and the fraction of them that it detects.
_PAPER_LOSS = {"simulated": 0.9708, "lab": 0.6934}
_PAPER_DETECTED = {"unobscured": 0.95, "simulated": 0.52, "lab": 0.62}


def charts(results: StudyResults) -> Iterator[Chart]:
    sharp, obscured = results.conditions["unobscured"], results.select("simulated", "lab")
    caption = "The attacker's AP for each class, with and without the optics. Below the line, a class is hidden."
    yield _class_scatter("figS1a", caption, [(sharp, condition) for condition in obscured])
    if results.study.reconstruct:
        pairs = [(condition, results.conditions[f"{condition.name}-reconstructed"]) for condition in obscured]
        yield _class_scatter("figS1b", "The same for reconstruction. Above the line, it helps the attacker.", pairs)
    yield _category_losses([sharp, *obscured], results.colour)
    yield _task_class_losses([sharp, *obscured], results.colour)


def _class_scatter(name: str, caption: str, pairs: list[tuple[Condition, Condition]]) -> Chart:
    figure, panels = new_figure(1, len(pairs), (1.8 + 3.7 * len(pairs), 3.9))
    attacker = pairs[0][0].attacker
    category = dict(zip(attacker.labels.tolist(), attacker.categories.tolist(), strict=True))
    rows: list[list[object]] = []
    for axes, (x_axis, y_axis) in zip(panels, pairs, strict=True):
        x, y = x_axis.attacker.class_precisions(), y_axis.attacker.class_precisions()
        groups = sorted({category[label] for label in x})
        for number, group in enumerate(groups):
            labels = [label for label in x if category[label] == group]
            marker = _MARKERS[number % len(_MARKERS)]
            axes.plot([x[k] for k in labels], [y[k] for k in labels], marker, alpha=0.75, label=group, clip_on=False)
        axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
        axes.set(xlabel=f"AP: {x_axis.title.lower()}", ylabel=f"AP: {y_axis.title.lower()}", xlim=(0, 1), ylim=(0, 1))
        rows += [[label, category[label], x_axis.name, x[label], y_axis.name, y[label]] for label in x]
    if 0 < len(groups) <= len(_MARKERS):
        figure.legend(panels[0].lines[: len(groups)], groups, loc="outside right center")
    return Chart(name, caption, figure, ("class", "category", "x_condition", "x_ap", "y_condition", "y_ap"), rows)


def _category_losses(conditions: list[Condition], colour: bool) -> Chart:
    figure, (losses, sizes) = new_figure(2, 1, (9, 4.6))
    names, counts = np.unique(conditions[0].task.categories, return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
    names, counts, positions, width = names[largest], counts[largest], np.arange(len(largest)), 0.8 / len(conditions)
    rows: list[list[object]] = []
    for number, condition in enumerate(conditions):
        task = condition.task
        means = [float(task.log_losses()[task.categories == name].mean()) for name in names]
        at = positions + (number + 0.5) * width - 0.4
        losses.bar(at, means, width, color=COLOURS[condition.name], label=condition.title)
        if condition.name in _PAPER_LOSS and condition.paper and "person" in names and not colour:
            label = "The paper" if condition.name == "simulated" else None
            losses.plot(at[names == "person"], _PAPER_LOSS[condition.name], "kD", fillstyle="none", label=label)
        rows += [[condition.name, *row] for row in zip(names.tolist(), counts.tolist(), means, strict=True)]
    sizes.bar(positions, counts, 0.8, color=GREY)
    sizes.set_xticks(positions, names, rotation=30, ha="right")
    sizes.set_ylabel("Test images")
    losses.set(ylabel="Mean log-loss", xticks=[], xlim=sizes.get_xlim())
    figure.legend(loc="outside right center")
    header = ("condition", "category", "test_images", "mean_log_loss")
    return Chart("figS1c", "The task's unweighted log-loss in each category.", figure, header, rows)


def _task_class_losses(conditions: list[Condition], colour: bool) -> Chart:
    figure, (axes,) = new_figure(size_in=(9, 3.4))
    rows: list[list[object]] = []
    for condition in conditions:
        losses = np.sort(condition.task.log_losses()[condition.task.positive])
        percentiles = 100 * np.arange(1, len(losses) + 1) / len(losses)
        paper = "" if colour or not condition.paper else f" (paper {_PAPER_DETECTED[condition.name]:.0%})"
        label = f"{condition.title}: {np.mean(losses < math.log(2)):.0%} detected{paper}"
        axes.plot(percentiles, losses, color=COLOURS[condition.name], label=label)
        rows += [[condition.name, *row] for row in zip(percentiles.tolist(), losses.tolist(), strict=True)]
    axes.axhline(math.log(2), color="black", linestyle="--", linewidth=1, label="A probability of 50%")
    axes.set(xlabel="Percentile", ylabel="Log-loss", xlim=(0, 100))
    figure.legend(loc="outside right center")
    caption = f"The task's log-loss on the images of the class {conditions[0].task.task_class}."
    return Chart("figS1d", caption, figure, ("condition", "percentile", "log_loss"), rows)

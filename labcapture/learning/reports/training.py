"""The reports of single trainings: a classifier, a co-design, a reconstruction."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from labcapture.learning.history import CurvePoint, curves, is_loss, is_validation
from labcapture.learning.reports import mistakes
from labcapture.learning.result import TrainingResult
from labcapture.learning.scoring.metrics import precision_recall
from labcapture.learning.scoring.predictions import Predictions
from labcapture.report.page import GREY, new_figure, write_page
from labcapture.runtime.results import REPORT_FILE
from labcapture_calibration.fitting.psf_shape import encircled_radius_px
from labcapture_hardware.base.arrays import Array

_CLASSES_LISTED = 100


def write_classifier_report(
    folder: Path,
    summary: TrainingResult,
    result: Predictions,
    history: Sequence[CurvePoint],
    read: Callable[[int], Array],
) -> None:
    """`read` gives the image of a row of `result`."""
    is_task = result.task == "person"
    title = f"Task model: detecting {result.task_class}" if is_task else "Attacker: predicting every class"
    title += "" if summary["column"] == "label" else f" in the column {summary['column']}"
    curve, classes = (_precision_recall(result), []) if is_task else (None, _class_rows(result))
    parts = {"score": summary[result.metric], "curve": curve, "classes": classes}
    parts |= {"confusion": None if is_task else mistakes.confusion(result), "examples": mistakes.examples(result, read)}
    _write(folder, "training_classifier.html", title, summary, history, **parts)


def write_codesign_report(
    folder: Path, summary: TrainingResult, history: Sequence[CurvePoint], psf: Array, scenes: Array, obscured: Array
) -> None:
    stages = {"Source": scenes, "Obscured": obscured}
    _write(folder, "training_codesign.html", "Co-design", summary, history, psf=_psf(psf), stages=stages)


def write_reconstruction_report(
    folder: Path, summary: TrainingResult, history: Sequence[CurvePoint], examples: Sequence[Array]
) -> None:
    stages = dict(zip(("Source", "Obscured", "Wiener", "Wiener and U-Net"), examples, strict=True))
    _write(folder, "training_reconstruction.html", "Reconstruction attack", summary, history, stages=stages)


def draw_precision_recall(axes: Any, result: Predictions, **style: object) -> tuple[Array, Array]:
    precision, recall = precision_recall(result.positive, result.scores)
    axes.step(np.append(0, recall), np.append(precision[0], precision), where="pre", **style)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    return precision, recall


def write_report(folder: Path, template: str, title: str, summary: TrainingResult, **context: object) -> None:
    about = {
        "Design": summary["design"],
        "Made": datetime.fromisoformat(summary["created"]),
        "Image set": summary["set"],
        "Noise": summary["noise"]["text"],
        "Device": summary["device"],
    }
    write_page(
        folder / REPORT_FILE,
        f"learning/reports/{template}",
        title=title,
        simulated=summary["simulated_bench"],
        findings=summary.findings,
        about=about,
        summary=summary,
        **context,
    )


def _write(
    folder: Path, template: str, title: str, summary: TrainingResult, history: Sequence[CurvePoint], **context: object
) -> None:
    chart = _curves(history) if len(history) > 1 else None
    write_report(folder, template, title, summary, curves=chart, **context)


def _curves(history: Sequence[CurvePoint]) -> Figure:
    figure, (losses, scores) = new_figure(1, 2)
    for name, (epochs, values) in curves(history).items():
        (losses if is_loss(name) else scores).plot(epochs, values, "o-" if is_validation(name) else "-", label=name)
    for axes, label in ((losses, "Loss"), (scores, "Score")):
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    return figure


def _precision_recall(result: Predictions) -> Figure:
    figure, (axes,) = new_figure(size_in=(4.6, 3.4))
    draw_precision_recall(axes, result, label="Test split")
    axes.axhline(result.chance(), color=GREY, linestyle=":", label="Chance")
    axes.legend(loc="lower left")
    return figure


def _class_rows(result: Predictions) -> list[tuple[str, int, int, float]]:
    """The classes that the attacker recognises best: name, test images, correct predictions, and AP."""
    rows = []
    for name, precision in result.class_precisions().items():
        in_class = result.labels == name
        rows.append((name, int(in_class.sum()), int((result.predicted[in_class] == name).sum()), precision))
    return sorted(rows, key=lambda row: (-row[3], -row[1]))[:_CLASSES_LISTED]


def _psf(psf: Array) -> Figure:
    """The square root shows the faint parts. The axes cover 95% of the energy."""
    picture = np.sqrt(np.clip(np.moveaxis(psf.sum(axis=1), 0, -1) if psf.ndim == 4 else psf, 0, None))
    centre = len(picture) // 2
    radius = min(centre, max(8, int(encircled_radius_px(np.atleast_3d(picture**2).sum(axis=2), 0.95)))) + 0.5
    figure, (axes,) = new_figure(size_in=(4.2, 4))
    edge = centre + 0.5
    axes.imshow(picture / picture.max(), cmap="magma", extent=(-edge, edge, edge, -edge))
    axes.set(xlim=(-radius, radius), ylim=(radius, -radius), xlabel="x (image pixels)", ylabel="y (image pixels)")
    axes.grid(visible=False)
    return figure

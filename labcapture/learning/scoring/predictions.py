"""A classifier's predictions on one split, and the scores computed from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from labcapture.learning.scoring import metrics
from labcapture.learning.settings import Task
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.tables import read_written_table, write_table

PREDICTIONS = "predictions.csv"
LOG_PROBABILITIES = "log_probabilities.npy"


@dataclass(frozen=True)
class Predictions:
    """One row for each image. For the task, `classes` is (all other classes, the task class)."""

    task: Task
    task_class: str
    classes: tuple[str, ...]
    ids: list[str]
    labels: Array
    sources: list[str]
    categories: Array
    log_probabilities: Array

    @property
    def metric(self) -> str:
        return "ap" if self.task == "person" else "accuracy"

    @cached_property
    def positive(self) -> Array:
        return np.asarray(self.labels == self.task_class)

    @property
    def scores(self) -> Array:
        """The task model's probability of the task class."""
        return np.asarray(np.exp(self.log_probabilities[:, 1]))

    @cached_property
    def predicted(self) -> Array:
        return np.asarray(np.array(self.classes)[self.log_probabilities.argmax(axis=1)])

    @property
    def scored(self) -> Array:
        """The attacker's score leaves out the task class."""
        return np.ones(len(self.ids), bool) if self.task == "person" else ~self.positive

    def findings(self) -> Iterator[Finding]:
        unknown = self.labels[self.scored & ~np.isin(self.labels, self.classes)]
        if self.task == "attacker" and len(unknown):
            detail = (
                f"{len(unknown):,} of the {self.scored.sum():,} scored images have a label that the attacker has no "
                f"class for, such as {str(unknown[0])!r}. They count as wrong, so its accuracy is too low."
            )
            remedy = "Train an attacker on this set."
            yield Finding("unknown-labels", "warning", "Labels", detail, remedy, value=len(unknown), unit="images")

    def score(self, counts: Array | None = None) -> Array:
        """The task's average precision, or the attacker's accuracy on the images outside the task class."""
        if self.task == "person":
            return metrics.average_precision(self.positive, self.scores, counts)
        return metrics.hit_rate(self.predicted == self.labels, self.scored, counts)

    def chance(self) -> float:
        """The best score of a constant prediction. For the attacker, that is always the most common class."""
        if self.task == "person":
            return float(self.positive.mean())
        counts = np.unique(self.labels[~self.positive], return_counts=True)[1]
        return float(counts.max() / counts.sum())

    def resampled(self) -> Array:
        return self.score(metrics.resample_counts(self.sources))

    def class_precisions(self) -> dict[str, float]:
        """The attacker's average precision for each class in the split, except the task class."""
        return {
            name: float(metrics.average_precision(self.labels == name, column))
            for name, column in zip(self.classes, self.log_probabilities.T, strict=True)
            if name != self.task_class and name in self.labels
        }

    def log_losses(self) -> Array:
        """The task's unweighted loss on each image."""
        return np.asarray(-self.log_probabilities[np.arange(len(self.ids)), self.positive.astype(int)])

    def summary(self) -> dict[str, Any]:
        return {
            "task": self.task,
            self.metric: float(self.score()),
            "interval": metrics.interval(self.resampled()),
            "chance": self.chance(),
            "test_images": len(self.ids),
            "scored_images": int(self.scored.sum()),
            "task_class": self.task_class,
            "classes": self.classes,
        }


def write_predictions(folder: Path, result: Predictions) -> None:
    name, values = ("score", result.scores) if result.task == "person" else ("predicted", result.predicted)
    columns = (result.ids, result.labels.tolist(), values.tolist(), result.sources, result.categories.tolist())
    write_table(folder / PREDICTIONS, ["id", "label", name, "source", "category"], zip(*columns, strict=True))
    np.save(folder / LOG_PROBABILITIES, result.log_probabilities)


def read_predictions(folder: Path, summary: dict[str, Any]) -> Predictions:
    """`summary` is the content of the folder's `metrics.json`."""
    table = read_written_table(folder / PREDICTIONS)
    return Predictions(
        summary["task"],
        summary["task_class"],
        tuple(summary["classes"]),
        table.texts("id"),
        np.array(table.texts("label")),
        table.texts("source"),
        np.array(table.texts("category")),
        np.load(folder / LOG_PROBABILITIES),
    )

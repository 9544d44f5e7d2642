"""A classifier's target classes and their weights in the loss, made from a set's labels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labcapture.data.imageset import ImageSet
from labcapture.learning.models.classifier import LABEL, Goal, ModelCard
from labcapture.learning.settings import Classification, Task
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import name_key

MAX_CLASSES = 10_000
OTHER = "(other)"


def label_key(label: str) -> str:
    """`Person` and `person ` are one class."""
    return label.strip().casefold()


def labels_of(images: ImageSet, column: str = LABEL) -> Array:
    labels = np.array([label_key(label) for label in images.column(column)])
    unlabelled = np.flatnonzero(labels == "")
    if len(unlabelled):
        cause = f"{len(unlabelled)} images of {images.path} have no {column}, such as {images.ids[unlabelled[0]]!r}."
        remedy = f"Fill in `{column}` in its manifest.csv, choose another column, or sort the images into sub-folders."
        raise InputError(cause, remedy)
    return labels


def rows_agree(one: ImageSet, i: int, other: ImageSet, j: int) -> bool:
    """Whether two rows have the same split, and the same class in each column that both sets have."""
    names = (one.columns.keys() & other.columns.keys()) - {"id", "source"}
    return all(label_key(one.columns[name][i]) == label_key(other.columns[name][j]) for name in names)


def goal_of(settings: Classification, task: Task) -> Goal:
    """An attacker with a column of its own is scored on every image."""
    task_column, attacker_column = settings.task_column, settings.attacker_column
    if task == "attacker" and name_key(attacker_column) != name_key(task_column):
        return Goal(task=task, task_class="", column=attacker_column)
    return Goal(task=task, task_class=label_key(settings.task_class), column=task_column)


def classes_for(goal: Goal, images: ImageSet) -> tuple[str, ...]:
    if goal.task == "person":
        return OTHER, goal.task_class
    classes = tuple(np.unique(labels_of(images, goal.column)).tolist())
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{images.path} has {len(classes):,} labels, more than the limit of {MAX_CLASSES:,}.")
    return classes


def check_scorable(goal: Goal, images: ImageSet, splits: dict[str, Array]) -> None:
    """Raise InputError unless each split has images outside the task class and, for the task, inside it too."""
    labels, task_class, is_task = labels_of(images, goal.column), goal.task_class, goal.task == "person"
    if is_task and task_class not in labels:
        names, counts = np.unique(labels, return_counts=True)
        remedy = f"Choose another task class. The most common labels are: {', '.join(names[np.argsort(-counts)[:8]])}."
        raise InputError(f"No image of {images.path} has the label {task_class!r}.", remedy, "--task-class")
    for split, indices in splits.items():
        inside = labels[indices] == task_class
        if inside.all() or (is_task and not inside.any()):
            amount = "only" if inside.all() else "no"
            cause = f"The `{split}` split of {images.path} has {amount} {task_class!r} images."
            raise InputError(cause, "Add images, or change `split` in its manifest.csv.")
    if not is_task and "train" in splits and "test" in splits:
        scored = labels[splits["test"]][labels[splits["test"]] != task_class]
        if not np.isin(scored, labels[splits["train"]]).any():
            cause = f"No {goal.column} of the `test` split of {images.path} occurs in `train`."
            remedy = "An attacker can name only classes that it was trained on, so assign new splits."
            raise InputError(cause, remedy, "labcapture dataset --resplit")


def class_indices(task: Task, classes: tuple[str, ...], labels: Array) -> Array:
    if task == "person":
        return np.asarray(labels == classes[1], np.int64)
    index_of = {name: index for index, name in enumerate(classes)}
    return np.array([index_of[label] for label in labels], np.int64)


def class_weights(task: Task, counts: Array, task_class_index: int | None) -> Array:
    """The task's two classes get equal total weights. An attacker's class gets the square root of its size.

    Equal totals would lower the attacker's accuracy, and a weak attacker overstates privacy. The task class is not in
    the attacker's score, and gets the average total however common it is.
    """
    totals = np.sign(counts) if task == "person" else np.sqrt(counts)
    if task == "attacker" and task_class_index is not None and counts[task_class_index]:
        others = np.delete(totals, task_class_index)
        totals[task_class_index] = others[others > 0].mean()
    return np.asarray(totals / np.maximum(counts, 1))


@dataclass(frozen=True)
class Targets:
    """For every image of a set: its class index, and its weight in the loss."""

    classes: Tensor
    weights: Tensor

    @classmethod
    def of(cls, card: ModelCard, images: ImageSet, train: Array, weighted: bool) -> "Targets":
        classes = class_indices(card.task, card.classes, labels_of(images, card.column))
        counts = np.bincount(classes[train], minlength=len(card.classes))
        task_class_index = card.classes.index(card.task_class) if card.task_class in card.classes else None
        weights = class_weights(card.task, counts, task_class_index) if weighted else np.sign(counts)
        return cls(torch.from_numpy(classes), torch.from_numpy(weights[classes]).float())

    def loss(self, logits: Tensor, indices: Array, all_indices: Array, cap: float | None = None) -> Tensor:
        """The part of the weighted mean cross-entropy over `all_indices` that comes from the images at `indices`."""
        weights = self.weights[indices] / self.weights[all_indices].sum().clamp_min(1e-30)
        losses = functional.cross_entropy(logits, self.classes[indices].to(logits.device), reduction="none")
        return ((losses if cap is None else losses.clamp(max=cap)) * weights.to(logits.device)).sum()

"""From a set's labels to what a classifier must answer, and how much each answer weighs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labcapture.data.imageset import ImageSet
from labcapture.learning.models.network import ModelCard
from labcapture.learning.settings import Task
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError

MAX_CLASSES = 10_000
OTHER = "(other)"


def label_key(label: str) -> str:
    """`Person` and `person ` are one class."""
    return label.strip().casefold()


def labels_of(images: ImageSet) -> Array:
    labels = np.array([label_key(label) for label in images.labels])
    unlabelled = np.flatnonzero(labels == "")
    if len(unlabelled):
        cause = f"{len(unlabelled)} images of {images.path} have no label, such as {images.ids[unlabelled[0]]!r}."
        raise InputError(cause, "Fill in `label` in its manifest.csv, or sort a folder's images into sub-folders.")
    return labels


def classes_for(task: Task, task_class: str, images: ImageSet) -> tuple[str, ...]:
    if task == "person":
        return OTHER, task_class
    classes = tuple(np.unique(labels_of(images)).tolist())
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{images.path} has {len(classes):,} labels, more than the limit of {MAX_CLASSES:,}.")
    return classes


def check_scorable(task: Task, task_class: str, images: ImageSet, splits: dict[str, Array]) -> None:
    """Each split needs images outside the task's class and, for the task, inside it too."""
    labels = labels_of(images)
    if task == "person" and task_class not in labels:
        names, counts = np.unique(labels, return_counts=True)
        remedy = f"Name the class with --task-class. The commonest are: {', '.join(names[np.argsort(-counts)[:8]])}."
        raise InputError(f"No image of {images.path} has the label {task_class!r}.", remedy)
    for split, indices in splits.items():
        inside = labels[indices] == task_class
        if inside.all() or (task == "person" and not inside.any()):
            cause = (
                f"The `{split}` split of {images.path} has {'only' if inside.all() else 'no'} {task_class!r} images."
            )
            raise InputError(cause, "Add images, or change `split` in its manifest.csv.")


def class_numbers(task: Task, classes: tuple[str, ...], labels: Array) -> Array:
    """The right answer for each label."""
    if task == "person":
        return np.asarray(labels == classes[1], np.int64)
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers[label] for label in labels], np.int64)


def class_weights(task: Task, counts: Array, task_class_number: int | None) -> Array:
    """The task's two classes weigh the same in all. The attacker's classes weigh as the root of their size.

    Full balance would cost the attacker accuracy, and a weak attacker overstates privacy. The task's class, which
    its score leaves out, weighs as an average class however common it is.
    """
    totals = np.sign(counts) if task == "person" else np.sqrt(counts)
    if task == "attacker" and task_class_number is not None and counts[task_class_number]:
        others = np.delete(totals, task_class_number)
        totals[task_class_number] = others[others > 0].mean()
    return np.asarray(totals / np.maximum(counts, 1))


@dataclass(frozen=True)
class Targets:
    """For every image of a set: its class's number, and its weight in the loss."""

    numbers: Tensor
    weights: Tensor

    @classmethod
    def of(cls, card: ModelCard, images: ImageSet, train: Array, weighted: bool) -> "Targets":
        task, task_class, classes = card.task, card.task_class, card.classes
        numbers = class_numbers(task, classes, labels_of(images))
        counts = np.bincount(numbers[train], minlength=len(classes))
        own = classes.index(task_class) if task_class in classes else None
        weights = class_weights(task, counts, own) if weighted else np.sign(counts)
        return cls(torch.from_numpy(numbers), torch.from_numpy(weights[numbers]).float())

    def loss(self, logits: Tensor, indices: Array, whole: Array, cap: float | None = None) -> Tensor:
        """The share that the images at `indices` have in the weighted mean cross-entropy of the `whole` batch."""
        weights = self.weights[indices] / self.weights[whole].sum().clamp_min(1e-30)
        each = functional.cross_entropy(logits, self.numbers[indices].to(logits.device), reduction="none")
        return ((each if cap is None else each.clamp(max=cap)) * weights.to(logits.device)).sum()

"""Where a classifier is right and wrong: its confusion matrix, and examples of both."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from labcapture.learning.scoring.predictions import Predictions
from labcapture_hardware.base.arrays import Array

_CLASSES, _EXAMPLES = 20, 6


class Confusion(NamedTuple):
    """`counts[label, predicted]`. With `has_rest`, a last row and column hold all further classes."""

    names: list[str]
    counts: Array
    has_rest: bool


class Example(NamedTuple):
    image: Array
    label: str
    predicted: str
    probability: float


def confusion(result: Predictions) -> Confusion:
    """Of the scored images, the most common classes first."""
    labels, predicted = result.labels[result.scored].tolist(), result.predicted[result.scored].tolist()
    every = [name for name, _ in Counter(labels + predicted).most_common()]
    names, has_rest = every[:_CLASSES], len(every) > _CLASSES
    place, size = {name: min(index, _CLASSES) for index, name in enumerate(every)}, len(names) + has_rest
    counts = np.zeros((size, size), int)
    np.add.at(counts, ([place[name] for name in labels], [place[name] for name in predicted]), 1)
    return Confusion(names, counts, has_rest)


def examples(result: Predictions, read: Callable[[int], Array]) -> dict[str, list[Example]]:
    """The most confident right and wrong answers. `read` gives the image of a row of `result`."""
    best = result.log_probabilities.max(axis=1)
    if result.task == "person":
        right = (result.scores > 0.5) == result.positive
        answers = np.where(result.scores > 0.5, result.task_class, f"not {result.task_class}")
    else:
        right, answers = result.predicted == result.labels, result.predicted
    order = np.argsort(-best, kind="stable")
    return {
        name: [
            Example(read(row), str(result.labels[row]), str(answers[row]), float(np.exp(best[row])))
            for row in order[(chosen & result.scored)[order]][:_EXAMPLES]
        ]
        for name, chosen in (("right", right), ("wrong", ~right))
    }

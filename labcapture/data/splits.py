"""Splits: a source's own, or seeded and stratified ones that keep a photograph and its copies together."""

import math
import re
from collections.abc import Sequence

import numpy as np

from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError

SPLITS = ("train", "val", "test")
PAPER_COUNTS = (35_218, 11_334, 5_913)

_LEVEL_IMAGES = 256
_SPLIT_NAME = re.compile(r"(train|val|test)(?:ing|id|idation|idate)?(?:[-_ ]?(?:set|data|images|split|20\d\d))?")


def level_rows(splits: Sequence[str]) -> Array:
    """The rows that give a set's mean level: evenly spaced in `train`, or in all if there is none."""
    is_train = np.asarray(splits) == "train"
    rows = np.flatnonzero(is_train) if is_train.any() else np.arange(len(splits))
    return rows[:: math.ceil(len(rows) / _LEVEL_IMAGES)]


def split_named(name: str) -> str:
    """The split that a folder such as `Train`, `valid` or `test_set` stands for, or an empty string."""
    match = _SPLIT_NAME.fullmatch(name.strip().lower())
    return match[1] if match else ""


def known_split(name: str) -> str:
    """As `split_named`, but raise InputError for any other name."""
    if not split_named(name):
        raise InputError(f"There is no split {name!r}.", "Use train, val or test.")
    return split_named(name)


def assign_splits(labels: Sequence[str], sources: Sequence[str], seed: int = 0) -> list[str]:
    """The split of each image, in the paper's proportions overall and, as nearly as possible, within each label.

    Photographs are assigned one by one, rarest label first, to the split that is furthest below its target for
    that label. A label that is on three or more photographs is first given to every split.
    """
    if not labels:
        return []
    label_of, photograph_of = _numbered(labels), _numbered(sources)
    n_labels, counts = int(label_of.max()) + 1, np.bincount(photograph_of)
    frequency = np.bincount(np.unique(photograph_of * n_labels + label_of) % n_labels)  # photographs per label
    rarity = np.full(len(counts), np.iinfo(np.int64).max)
    np.minimum.at(rarity, photograph_of, frequency[label_of] * n_labels + label_of)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    order = shuffled[np.lexsort((-counts[shuffled], rarity[shuffled]))]
    rank_of = np.argsort(order)[photograph_of]
    chosen = _assign(label_of[np.argsort(rank_of)].tolist(), counts[order], rarity[order] % n_labels, frequency)
    return [SPLITS[split] for split in np.array(chosen)[rank_of].tolist()]


def _numbered(names: Sequence[str]) -> Array:
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.array([numbers[name] for name in names], np.int64)


def _assign(labels: list[int], counts: Array, rarest: Array, frequency: Array) -> list[int]:
    """The split of each photograph, in order. Photograph i has the next `counts[i]` entries of `labels`."""
    fractions = [count / sum(PAPER_COUNTS) for count in PAPER_COUNTS]
    assigned, sizes = [[0, 0, 0] for _ in frequency], [0, 0, 0]
    chosen, total = [], 0
    for count, label in zip(counts.tolist(), rarest.tolist(), strict=True):
        of_label, total = assigned[label], total + count
        if 0 in of_label and (frequency[label] >= len(SPLITS) or not of_label[0]):
            split = of_label.index(0)
        else:
            # Rare labels overfill val and test; the common ones, which come last, compensate.
            target = sum(of_label) + count + total
            deficits = [fractions[k] * target - of_label[k] - sizes[k] for k in range(len(SPLITS))]
            split = deficits.index(max(deficits))
        chosen.append(split)
        sizes[split] += count
        for image_label in labels[total - count : total]:
            assigned[image_label][split] += 1
    return chosen

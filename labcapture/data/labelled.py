"""A set's images with class indices, in the form that torch's `DataLoader` collates. Torch is not needed here."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from labcapture.data.pixels import to_unit
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError


class LabelledImages:
    """Get one from `ImageSet.labelled`. Item `i` is the set's image `rows[i]`, with the class index `targets[i]`."""

    def __init__(self, read: Callable[[int], Array], rows: list[int], labels: list[str], classes: Sequence[str]):
        number_of = {name: number for number, name in enumerate(classes)}
        labels = [label if label in number_of else label.casefold() for label in labels]  # as a model's classes are
        if unknown := set(labels) - number_of.keys():
            raise InputError(f"The label {min(unknown)!r} is not one of the given classes.")
        self._read, self.rows, self.classes = read, rows, list(classes)
        self.targets = [number_of[label] for label in labels]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Floats, int]:
        return channels_first(self._read(self.rows[index])), self.targets[index]


def channels_first(image: Array) -> Floats:
    """A writable float32 copy, which keeps no file mapped."""
    return np.array(np.atleast_3d(to_unit(image)).transpose(2, 0, 1), order="C")


def classes_of(labels: Iterable[str]) -> list[str]:
    """Each label once, sorted: by value if all are whole numbers, so that CelebA's -1 and 1 are classes 0 and 1."""
    names = sorted(set(labels) - {""})
    try:
        return sorted(names, key=int)
    except ValueError:
        return names

"""What every image set offers, whether it is stored or a plain folder. `imageset` opens, writes and pairs sets."""

import hashlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from labcapture.data.content import Content, content_of
from labcapture.data.labelled import LabelledImages, channels_first, classes_of
from labcapture.data.manifest import (
    Columns,
    column_named,
)
from labcapture.data.provenance import Provenance
from labcapture.data.splits import known_split
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

MAX_IMAGES = 2_000_000

Indices = Sequence[int] | Array
Shape = tuple[int, ...]


class ImageSet(ABC):
    """Images with their manifest. Get one from `open_set`. Reading is thread-safe.

    It is also a data set for torch's `DataLoader`. A pickled set holds no pixels, and reads the same files again.
    """

    _recorded_origin: Content | None = None

    def __init__(self, path: Path, columns: Columns, provenance: Provenance) -> None:
        self.path = path
        self._columns = columns
        self.provenance = provenance
        self.ids, self.labels, self.sources = columns["id"], columns["label"], columns["source"]

    @cached_property
    def columns(self) -> Columns:
        """The manifest, by column."""
        return self._columns

    @property
    def splits(self) -> list[str]:
        return self.columns["split"]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> tuple[Floats, int]:
        """The image as float32 (channels, height, width), and its label's place in `classes`, or -1 without one."""
        return channels_first(self.raw(operator.index(index))), self._class_numbers.get(self.labels[index], -1)

    @property
    def classes(self) -> list[str]:
        """The labels that occur, sorted."""
        return list(self._class_numbers)

    @cached_property
    def _class_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(classes_of(self.labels))}

    def column(self, name: str) -> list[str]:
        """One column of the manifest, named in any letter case."""
        found = column_named(name, self._columns, self.path)
        return self.splits if found == "split" else self._columns[found]

    def labelled(
        self, column: str = "label", split: str | None = None, classes: Sequence[str] | None = None
    ) -> LabelledImages:
        """The images that have a value in `column`, each with that value's class index, for a `DataLoader`.

        The classes are those of all splits. Pass another set's `classes` to get the same indices from both.
        """
        cells, wanted = self.column(column), None if split is None else known_split(split)
        rows = [row for row, cell in enumerate(cells) if cell and (wanted is None or self.splits[row] == wanted)]
        if not rows:
            raise InputError(f"{self.path} has no {f'{wanted} ' * bool(wanted)}image with a value in `{column}`.")
        return LabelledImages(self.raw, rows, [cells[row] for row in rows], classes or classes_of(cells))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027 (a plain folder keeps no file open)
        """Release the set's files, so that Windows can replace them. Reading opens them again."""

    @cached_property
    def content(self) -> Content:
        """A digest and a thumbnail of each image."""
        return content_of(self.raw, len(self))

    @property
    def origin(self) -> Content | None:
        """The content of the source image that each row stems from: its own in a source set. None if not recorded."""
        return self._recorded_origin or (self.content if self.provenance.kind == "source" else None)

    @property
    def is_derived(self) -> bool:
        """Whether it records that it was made from other images. A source set may hold captures without saying so."""
        return self._recorded_origin is not None

    def photograph(self, index: int) -> str:
        """The photograph that an image was cropped from: its `source`, or its id if it has none."""
        return self.sources[index] or self.ids[index]

    def rows(self, index: int) -> dict[str, str]:
        """The manifest's row for one image."""
        return {name: cells[index] for name, cells in self.columns.items()}

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """The shape that all images share. Raise InputError for a plain folder in which they differ."""

    @abstractmethod
    def raw(self, index: int) -> Array:
        """One image as it is stored: uint8, uint16 or float32. It may be read-only."""

    def finite(self, index: int) -> Array:
        """As `raw`, but raise InputError if the image contains NaN or infinity."""
        image = self.raw(index)
        if image.dtype.kind == "f" and not np.isfinite(image).all():
            raise InputError(f"The image {self.ids[index]!r} in {self.path} contains NaN or infinite values.")
        return image

    @abstractmethod
    def read(self, indices: Indices) -> Floats:
        """Return these images as a new float32 stack. uint8 and uint16 values are scaled to 0 to 1."""

    def check_depth(self) -> None:  # noqa: B027 (a stored set always passes)
        """Raise InputError if the bit depth would make the images almost black on the DMD."""

    @cached_property
    def is_12_bit(self) -> bool:
        """Whether `dataset` would take 4095 as the white of its 16-bit images."""
        return False

    def refuse_images_in(self, out: Path) -> None:  # noqa: B027 (a stored set always passes)
        """Raise InputError if image files written to `out` would become part of this set."""

    def fingerprint(self) -> str:
        """A hash of the ids and all pixels. Labels and splits do not affect it."""
        digest = hashlib.sha256("\0".join(self.ids).encode())
        batches = (range(start, min(start + 256, len(self))) for start in range(0, len(self), 256))
        for part in map_in_threads(self._digest, batches):
            digest.update(part)
        return digest.hexdigest()

    def _digest(self, indices: range) -> bytes:
        digest = hashlib.sha256()
        for image in map(self.raw, indices):
            digest.update(f"{image.shape}{image.dtype}".encode())
            digest.update(np.ascontiguousarray(image).data)
        return digest.digest()


def describe_shape(shape: Shape) -> str:
    return f"{shape[1]} x {shape[0]} {'RGB' if len(shape) == 3 else 'grey'}"


def refuse_too_many(count: int, where: Path) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{where}: {count:,} images are more than the limit of {MAX_IMAGES:,} for a set.")


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """It changes when the file is replaced or written to. None if the file is gone."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


def replaced(path: Path) -> InputError:
    return InputError(f"{path} has been replaced since it was opened.", "Open it again.")

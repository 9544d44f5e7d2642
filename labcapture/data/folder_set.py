"""A plain folder of images, read as an image set."""

from functools import cache, cached_property
from pathlib import Path

import numpy as np

from labcapture.data.base_set import ImageSet, Indices, Shape, describe_shape, file_stamp, refuse_too_many, replaced
from labcapture.data.depth import white_level
from labcapture.data.images import WHITE_12_BIT, is_deep, read_image
from labcapture.data.listing import list_folder
from labcapture.data.manifest import Columns, columns_of
from labcapture.data.pixels import to_unit
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import carried


class FolderSet(ImageSet):
    """A plain folder of images, each with its own size and depth. Splits are those of `dataset folder`, seed 0."""

    def __init__(self, path: Path) -> None:
        self._listing = list_folder(path)
        self._entries, self._recorded_origin = self._listing.entries, self._listing.origin
        refuse_too_many(len(self._entries), path)
        super().__init__(path, columns_of(self._listing.rows), self._listing.provenance)
        self._sample = np.unique(np.linspace(0, len(self) - 1, 16).astype(int))
        self._opened_in, self._stamps = Path.cwd(), [file_stamp(entry.path) for entry in self._entries]
        self._is_copy = False

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_is_copy": True}

    @cached_property
    def columns(self) -> Columns:
        """Assigning the splits reads every image, to keep copies together, so it waits until they are needed."""
        splits, findings = self._listing.splits(self.raw)
        self.provenance = self.provenance.model_copy(update={"findings": carried(self.provenance.findings, findings)})
        return self._columns | {"split": splits}

    @cached_property
    def shape(self) -> Shape:
        """Only a sample of the images is checked here. `read` checks each image that it reads."""
        for index in self._sample:
            self._raw_of_same_shape(index)
        return self._first_shape

    def raw(self, index: int) -> Array:
        entry = self._entries[index]
        path = self._opened_in / entry.path
        # Only a pickled copy checks, since a capture must not stop because a backup touched a file.
        if self._is_copy and file_stamp(path) != self._stamps[index]:
            raise replaced(self.path)
        return read_image(path, entry.page)

    def read(self, indices: Indices) -> Floats:
        stack = np.empty((len(indices), *self._first_shape), np.float32)
        for position, image in enumerate(map_in_threads(self._raw_of_same_shape, indices)):
            stack[position] = to_unit(image)
        return stack

    def check_depth(self) -> None:
        if self.is_12_bit:
            cause = f"The 16-bit images in {self.path} seem to hold 12-bit values, so they would be shown almost black."
            remedy = "Build an image set from the folder, which scales them unless 16 bits are specified."
            raise InputError(cause, remedy, "labcapture dataset folder [--bits 16]")

    @cached_property
    def is_12_bit(self) -> bool:
        if self._listing.exported:  # an export spans 16 bits
            return False
        deep = cache(is_deep)
        return white_level(self.raw(i) for i, entry in enumerate(self._entries) if deep(entry.path)) == WHITE_12_BIT

    def refuse_images_in(self, out: Path) -> None:
        if out.resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"{out} is inside the source folder {self.path}.", "Choose a folder outside it.")

    @cached_property
    def _first_shape(self) -> Shape:
        return tuple(self.raw(0).shape)

    def _raw_of_same_shape(self, index: int) -> Array:
        image = self.raw(index)
        if image.shape != self._first_shape:
            raise InputError(
                f"The images in {self.path} differ: {self.sources[0]} is {describe_shape(self._first_shape)}, "
                f"and {self.sources[index]} is {describe_shape(image.shape)}.",
                "Build an image set from the folder, which resizes them.",
                "labcapture dataset folder",
            )
        return image

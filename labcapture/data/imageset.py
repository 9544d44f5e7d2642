"""Image sets: the one form in which sources, captures, simulations and reconstructions are kept."""

import hashlib
import math
import mmap
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from labcapture.data.images import MAX_PIXELS, WHITE_12_BIT, list_images, read_image, to_unit
from labcapture.data.listing import entries_of, rows_of
from labcapture.data.manifest import MANIFEST, Columns, check_ids, columns_of, read_manifest, write_manifest
from labcapture.data.provenance import Provenance, read_provenance, write_provenance
from labcapture.data.splits import assign_splits
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import result_folder
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

MARKER = "set.yaml"
FOLDER_MARKER = "provenance.yaml"  # optional, in a plain folder
IMAGES = "images.npy"
MAX_IMAGES = 2_000_000

_REDO = "Make or copy the set again."

Indices = Sequence[int] | Array


class ImageSet(ABC):
    """Images with their manifest. `open_set` makes one. Any thread may read from it."""

    def __init__(self, path: Path, columns: Columns, provenance: Provenance) -> None:
        self.path = path
        self.columns = columns
        self.provenance = provenance
        self.ids, self.splits = columns["id"], columns["split"]
        self.labels, self.sources = columns["label"], columns["source"]

    def __len__(self) -> int:
        return len(self.ids)

    def photograph(self, index: int) -> str:
        """What an image was cut from. One with no `source` is a photograph of its own."""
        return self.sources[index] or self.ids[index]

    def rows(self, index: int) -> dict[str, str]:
        """The manifest's row for one image."""
        return {name: cells[index] for name, cells in self.columns.items()}

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape that all images share. Raises `InputError` for a folder in which they differ."""

    @abstractmethod
    def raw(self, index: int) -> Array:
        """One image as it is stored: uint8, uint16 or float32. It may be read-only."""

    @abstractmethod
    def read(self, indices: Indices) -> Floats:
        """A new float32 stack, on which the range of uint8 and uint16 is 0 to 1."""

    def check_depth(self) -> None:
        """Before images are shown: refuse a plain folder of 12-bit values in 16-bit files, which would be black."""
        sample = (self.raw(index) for index in self._sample()) if isinstance(self, FolderSet) else ()
        if 0 < max((image.max() for image in sample if image.dtype == np.uint16), default=0) <= WHITE_12_BIT:
            cause = f"The 16-bit images in {self.path} seem to hold 12-bit values, so they would be shown almost black."
            raise InputError(cause, "`labcapture dataset folder` scales them, or keeps them with --bits 16.")

    def refuse_images_in(self, out: Path) -> None:
        """Image files that are written inside a plain folder would become part of it."""
        if isinstance(self, FolderSet) and out.resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"{out} is inside {self.path}, where its files would join the source.", "Choose another.")

    def fingerprint(self) -> str:
        """A hash of the ids and all pixels. It changes with neither labels nor splits."""
        digest = hashlib.sha256("\0".join(self.ids).encode())
        batches = (range(start, min(start + 256, len(self))) for start in range(0, len(self), 256))
        for part in map_in_threads(self._digest, batches):
            digest.update(part)
        return digest.hexdigest()

    def _sample(self) -> Array:
        return np.unique(np.linspace(0, len(self) - 1, 16).astype(int))

    def _digest(self, indices: range) -> bytes:
        digest = hashlib.sha256()
        for image in map(self.raw, indices):
            digest.update(f"{image.shape}{image.dtype}".encode())
            digest.update(np.ascontiguousarray(image).data)
        return digest.digest()


class StoredSet(ImageSet):
    """A set in labcapture's own format. `images` is the read-only memory map."""

    def __init__(self, path: Path) -> None:
        provenance = read_provenance(path / MARKER)
        self.images = _map_images(path / IMAGES)
        super().__init__(path, read_manifest(path, self.images), provenance)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.images.shape[1:])

    def raw(self, index: int) -> Array:
        image: Array = self.images[index]
        return image if image.dtype.kind == "u" else to_unit(image)

    def read(self, indices: Indices) -> Floats:
        return to_unit(self.images[np.asarray(indices, dtype=np.intp)])


class FolderSet(ImageSet):
    """A plain folder of images, each in its own size and depth, split as `dataset folder` would with seed 0."""

    def __init__(self, path: Path) -> None:
        files = list_images(path, recursive=True)
        if not files:
            raise InputError(f"{path} is not an image set, and holds no images.")
        refuse_too_many(len(files), path)
        self._entries = [entry for file in files for entry in entries_of(file, path)]
        provenance = read_provenance(path / FOLDER_MARKER) if (path / FOLDER_MARKER).is_file() else Provenance()
        columns = columns_of(rows_of(self._entries))
        # The pages of a stack are separate pictures, so they need not share a split.
        columns["split"] = assign_splits(columns["label"], columns["id"], 0)
        super().__init__(path, columns, provenance)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """That of the first image and of a sample of the rest. `read` checks each image that it reads."""
        for index in self._sample():
            self._same_shape(index)
        return self._first_shape

    def raw(self, index: int) -> Array:
        return read_image(self._entries[index].path, self._entries[index].page)

    def read(self, indices: Indices) -> Floats:
        stack = np.empty((len(indices), *self._first_shape), np.float32)
        for position, image in enumerate(map_in_threads(self._same_shape, indices)):
            stack[position] = to_unit(image)
        return stack

    @cached_property
    def _first_shape(self) -> tuple[int, ...]:
        return tuple(self.raw(0).shape)

    def _same_shape(self, index: int) -> Array:
        image = self.raw(index)
        if image.shape != self._first_shape:
            raise InputError(
                f"The images in {self.path} differ: {self.sources[0]} is {describe_shape(self._first_shape)}, "
                f"and {self.sources[index]} is {describe_shape(image.shape)}.",
                "`labcapture dataset folder` brings them to one size.",
            )
        return image


def open_set(path: Path | str) -> ImageSet:
    """Open an image set, or a plain folder of images."""
    path = Path(path)
    if not path.is_dir():
        problem = "is a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}.", "Give the folder of an image set, or a folder of images.")
    if not (path / MARKER).exists() and not (path / IMAGES).exists():
        return FolderSet(path)
    missing = [name for name in (IMAGES, MANIFEST, MARKER) if not (path / name).is_file()]
    if missing:
        raise InputError(f"{path} is a half-written image set: it has no {' and no '.join(missing)}.", _REDO)
    return StoredSet(path)


@contextmanager
def create_set(
    out: Path,
    rows: Sequence[Mapping[str, str]],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    provenance: Provenance,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> Iterator[Array]:
    """Yield the (N, *shape) array to fill. The set appears at `out` only if the block ends without an error."""
    columns = columns_of(rows)
    check_ids(columns["id"], out)
    with result_folder(out, MARKER, overwrite, inputs) as scratch:
        check_room(scratch, (len(rows), *shape), dtype)
        images = np.lib.format.open_memmap(scratch / IMAGES, "w+", dtype, (len(rows), *shape))
        with unmapped_after(images):
            yield images
            images.flush()
            finish_set(scratch, columns, images, provenance)


def check_room(folder: Path, shape: tuple[int, ...], dtype: DTypeLike) -> None:
    """A write to a memory map on a full disk kills the process, so look first."""
    if not shape[0]:
        raise InputError("There are no images to put in the set.")
    refuse_too_many(shape[0], folder.parent)
    needed, free = math.prod(shape) * np.dtype(dtype).itemsize, shutil.disk_usage(folder).free
    if needed > free:
        cause = f"The set needs {needed / 1e9:,.1f} GB, and {folder.parent} has {free / 1e9:,.1f} GB free."
        raise InputError(cause, "Free some space, or choose another disk.")


@contextmanager
def unmapped_after(images: np.memmap[Any, Any]) -> Iterator[None]:
    """Windows cannot move a mapped file. Elsewhere the map may outlive the block, so a stray view stays safe."""
    try:
        yield
    finally:
        if os.name == "nt":
            cast(mmap.mmap, images.base).close()


def finish_set(folder: Path, columns: Columns, images: Array, provenance: Provenance) -> None:
    write_manifest(folder, columns, images)
    write_provenance(folder / MARKER, provenance)


def pair_ids(a: ImageSet, b: ImageSet, allow_partial: bool = False) -> tuple[Array, Array]:
    """Where the shared ids are in each set, in the order of `a`."""
    in_b = {name: index for index, name in enumerate(b.ids)}
    shared = [index for index, name in enumerate(a.ids) if name in in_b]
    if not shared:
        cause = f"{a.path} and {b.path} share no id: their first ids are {a.ids[0]!r} and {b.ids[0]!r}."
        raise InputError(cause, "Images are paired by id, which in a plain folder is the file's name.")
    if not allow_partial and not len(shared) == len(a) == len(b):
        lone = "; ".join(filter(None, [_only_in(a, b), _only_in(b, a)]))
        cause = f"The ids only partly match: {len(shared)} are in both sets; {lone}."
        raise InputError(cause, "Pass --allow-partial to use the shared ones.")
    return np.array(shared), np.array([in_b[a.ids[index]] for index in shared])


def describe_shape(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} x {shape[0]} {'RGB' if len(shape) == 3 else 'grey'}"


def refuse_too_many(count: int, where: Path) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{where}: {count:,} images are more than the limit of {MAX_IMAGES:,} for a set.")


def _only_in(one: ImageSet, other: ImageSet) -> str:
    others = set(other.ids)
    lone = [name for name in one.ids if name not in others]
    return f"{len(lone)} only in {one.path}, such as {lone[0]!r}" if lone else ""


def _map_images(path: Path) -> Array:
    try:
        images: Array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}).", _REDO) from None
    if images.ndim < 3 or images.shape[3:] not in ((), (3,)) or not images.size:
        raise InputError(f"{path} has the shape {images.shape}.", "A set holds (N, H, W) or (N, H, W, 3).")
    if images.dtype not in (np.uint8, np.uint16) and images.dtype.kind != "f":
        raise InputError(f"{path} holds {images.dtype}.", "A set holds uint8, uint16 or float32.")
    if images.shape[1] * images.shape[2] > MAX_PIXELS:
        raise InputError(f"The images in {path} are larger than the limit of {MAX_PIXELS:,} pixels.")
    refuse_too_many(len(images), path)
    return images

"""Image sets: the common format of sources, captures, simulations and reconstructions."""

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

_MAKE_AGAIN = "Make or copy the set again."

Indices = Sequence[int] | Array
Shape = tuple[int, ...]


class ImageSet(ABC):
    """Images with their manifest. Get one from `open_set`. Reading is thread-safe."""

    def __init__(self, path: Path, columns: Columns, provenance: Provenance) -> None:
        self.path = path
        self.columns = columns
        self.provenance = provenance
        self.ids, self.splits = columns["id"], columns["split"]
        self.labels, self.sources = columns["label"], columns["source"]

    def __len__(self) -> int:
        return len(self.ids)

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


class StoredSet(ImageSet):
    """A set in labcapture's own format. `images` is the read-only memory map."""

    def __init__(self, path: Path) -> None:
        provenance = read_provenance(path / MARKER)
        self.images = _map_images(path / IMAGES)
        super().__init__(path, read_manifest(path, self.images), provenance)

    @property
    def shape(self) -> Shape:
        return tuple(self.images.shape[1:])

    def raw(self, index: int) -> Array:
        image: Array = self.images[index]
        return image if image.dtype.kind == "u" else to_unit(image)

    def read(self, indices: Indices) -> Floats:
        return to_unit(self.images[np.asarray(indices, dtype=np.intp)])


class FolderSet(ImageSet):
    """A plain folder of images, each with its own size and depth. Splits are those of `dataset folder`, seed 0."""

    def __init__(self, path: Path) -> None:
        files = list_images(path, recursive=True)
        if not files:
            raise InputError(f"{path} is not an image set, and holds no images.")
        refuse_too_many(len(files), path)
        self._entries = [entry for file in files for entry in entries_of(file, path)]
        provenance = read_provenance(path / FOLDER_MARKER) if (path / FOLDER_MARKER).is_file() else Provenance()
        columns = columns_of(rows_of(self._entries))
        # The pages of a stack are separate images, so they may be in different splits.
        columns["split"] = assign_splits(columns["label"], columns["id"], 0)
        super().__init__(path, columns, provenance)
        self._sample = np.unique(np.linspace(0, len(self) - 1, 16).astype(int))

    @cached_property
    def shape(self) -> Shape:
        """Only a sample of the images is checked here. `read` checks each image that it reads."""
        for index in self._sample:
            self._raw_of_same_shape(index)
        return self._first_shape

    def raw(self, index: int) -> Array:
        return read_image(self._entries[index].path, self._entries[index].page)

    def read(self, indices: Indices) -> Floats:
        stack = np.empty((len(indices), *self._first_shape), np.float32)
        for position, image in enumerate(map_in_threads(self._raw_of_same_shape, indices)):
            stack[position] = to_unit(image)
        return stack

    def check_depth(self) -> None:
        peaks = (image.max() for image in map(self.raw, self._sample) if image.dtype == np.uint16)
        if 0 < max(peaks, default=0) <= WHITE_12_BIT:
            cause = f"The 16-bit images in {self.path} seem to hold 12-bit values, so they would be shown almost black."
            remedy = "Build an image set from the folder, which scales them unless 16 bits are specified."
            raise InputError(cause, remedy, "labcapture dataset folder [--bits 16]")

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
        raise InputError(f"{path} is an incomplete image set: it has no {' and no '.join(missing)}.", _MAKE_AGAIN)
    return StoredSet(path)


@contextmanager
def create_set(
    out: Path | str,
    rows: Sequence[Mapping[str, str]],
    shape: Shape,
    dtype: DTypeLike,
    provenance: Provenance,
    overwrite: bool = False,
    inputs: Iterable[Path | str] = (),
) -> Iterator[Array]:
    """Write an image set: yield the (N, *shape) array to fill. `out` is made only if the block raises no error."""
    out, columns = Path(out), columns_of(rows)
    check_ids(columns["id"], out)
    with set_folder(out, (len(rows), *shape), dtype, overwrite, map(Path, inputs)) as scratch:
        images = np.lib.format.open_memmap(scratch / IMAGES, "w+", dtype, (len(rows), *shape))
        with unmapped_after(images):
            yield images
            images.flush()
            finish_set(scratch, columns, images, provenance)


@contextmanager
def set_folder(out: Path, shape: Shape, dtype: DTypeLike, overwrite: bool, inputs: Iterable[Path]) -> Iterator[Path]:
    """A `result_folder` with space for the images. Writing to a memory map on a full disk would kill the process."""
    with result_folder(out, MARKER, overwrite, inputs) as scratch:
        if not shape[0]:
            raise InputError("There are no images to put in the set.")
        refuse_too_many(shape[0], scratch.parent)
        needed, free = math.prod(shape) * np.dtype(dtype).itemsize, shutil.disk_usage(scratch).free
        if needed > free:
            cause = f"The set needs {needed / 1e9:,.1f} GB, and {scratch.parent} has {free / 1e9:,.1f} GB free."
            raise InputError(cause, "Free some space, or choose another disk.")
        yield scratch


@contextmanager
def unmapped_after(images: np.memmap[Any, Any]) -> Iterator[None]:
    """Windows cannot move a mapped file. Other systems keep the map open, so remaining views stay valid."""
    try:
        yield
    finally:
        if os.name == "nt":
            cast(mmap.mmap, images.base).close()


def finish_set(folder: Path, columns: Columns, images: Array, provenance: Provenance) -> None:
    write_manifest(folder, columns, images)
    write_provenance(folder / MARKER, provenance)


def pair_ids(a: ImageSet, b: ImageSet, allow_partial: bool = False) -> tuple[Array, Array]:
    """Return the indices of the shared ids in each set, in the order of `a`."""
    in_b = {name: index for index, name in enumerate(b.ids)}
    shared = [index for index, name in enumerate(a.ids) if name in in_b]
    if not shared:
        cause = f"{a.path} and {b.path} share no id: their first ids are {a.ids[0]!r} and {b.ids[0]!r}."
        raise InputError(cause, "Images are paired by id, which in a plain folder is the file's name.")
    if not allow_partial and not len(shared) == len(a) == len(b):
        unmatched = "; ".join(filter(None, [_only_in(a, b), _only_in(b, a)]))
        cause = f"The ids only partly match: {len(shared)} are in both sets; {unmatched}."
        raise InputError(cause, "Use the shared ids only.", "--allow-partial")
    return np.array(shared), np.array([in_b[a.ids[index]] for index in shared])


def describe_shape(shape: Shape) -> str:
    return f"{shape[1]} x {shape[0]} {'RGB' if len(shape) == 3 else 'grey'}"


def refuse_too_many(count: int, where: Path) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{where}: {count:,} images are more than the limit of {MAX_IMAGES:,} for a set.")


def _only_in(one: ImageSet, other: ImageSet) -> str:
    others = set(other.ids)
    extra = [name for name in one.ids if name not in others]
    return f"{len(extra)} only in {one.path}, such as {extra[0]!r}" if extra else ""


def _map_images(path: Path) -> Array:
    try:
        images: Array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}).", _MAKE_AGAIN) from None
    if images.ndim < 3 or images.shape[3:] not in ((), (3,)) or not images.size:
        raise InputError(f"{path} has the shape {images.shape}.", "A set holds (N, H, W) or (N, H, W, 3).")
    if images.dtype not in (np.uint8, np.uint16) and images.dtype.kind != "f":
        raise InputError(f"{path} holds {images.dtype}.", "A set holds uint8, uint16 or float32.")
    if images.shape[1] * images.shape[2] > MAX_PIXELS:
        raise InputError(f"The images in {path} are larger than the limit of {MAX_PIXELS:,} pixels.")
    refuse_too_many(len(images), path)
    return images

"""Image sets: the common format of sources, captures, simulations and reconstructions."""

import hashlib
import math
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from traceback import clear_frames
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from labcapture.data.content import Content, content_of
from labcapture.data.depth import white_level
from labcapture.data.images import WHITE_12_BIT, is_deep, read_image, to_unit
from labcapture.data.images_file import MAKE_AGAIN, map_images, new_images
from labcapture.data.listing import list_folder
from labcapture.data.manifest import MANIFEST, Columns, check_ids, columns_of, read_manifest, write_manifest
from labcapture.data.order import ORDER, read_order, stamp_images, write_order
from labcapture.data.provenance import Kind, Provenance, kind_stated_in, read_provenance, write_provenance
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import result_folder
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, carried

MARKER = "set.yaml"
IMAGES = "images.npy"
MAX_IMAGES = 2_000_000

Indices = Sequence[int] | Array
Shape = tuple[int, ...]

_closing: ContextVar[ExitStack | None] = ContextVar("closing", default=None)


class ImageSet(ABC):
    """Images with their manifest. Get one from `open_set`. Reading is thread-safe."""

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


class StoredSet(ImageSet):
    """A set in labcapture's own format. An image whose row was deleted from the manifest is left out."""

    def __init__(self, path: Path) -> None:
        provenance = read_provenance(path / MARKER)
        self._file, self._stamp = path.absolute() / IMAGES, _stamp(path / IMAGES)
        refuse_too_many(len(self._stored), path)
        manifest = read_manifest(path / MANIFEST)
        order = read_order(path / IMAGES, self._stored, manifest, made_here=provenance.created is not None)
        remedy = f"Restore the ids, which {ORDER} lists. If you renamed them and moved no row, delete {ORDER}."
        rows = manifest.rows_for(order.ids, remedy, other_rows=order.images_removed)
        self._places, self._shape = np.flatnonzero(rows >= 0), tuple(self._stored.shape[1:])
        columns = manifest.select([order.ids[place] for place in self._places.tolist()], rows[self._places])
        check_ids(columns["id"], manifest.path)
        findings = list(order.findings)
        if left_out := len(order.ids) + len(manifest.ids) - 2 * len(self._places):
            detail = f"{left_out:,} images of {path.name} are left out, since their row or their pixels were deleted."
            findings.append(Finding("images-left-out", "warning", "Images", detail, value=left_out, unit="images"))
        super().__init__(
            path, columns, provenance.model_copy(update={"findings": carried(provenance.findings, findings)})
        )
        if order.content:
            self.content = order.content[self._places]
        self._recorded_origin = order.origin[self._places] if order.origin else None

    @property
    def images(self) -> Array:
        """All images as they are stored. It is a read-only memory map, unless images are left out."""
        return self._stored if len(self._places) == len(self._stored) else self._stored[self._places]

    @property
    def shape(self) -> Shape:
        return self._shape

    def raw(self, index: int) -> Array:
        image: Array = self._stored[self._places[index]]
        return image if image.dtype.kind == "u" else to_unit(image)

    def read(self, indices: Indices) -> Floats:
        return to_unit(self._stored[self._places[np.asarray(indices, dtype=np.intp)]])

    def close(self) -> None:
        vars(self).pop("_stored", None)

    @cached_property
    def _stored(self) -> Array:
        if _stamp(self._file) != self._stamp:
            raise InputError(f"{self.path} has been replaced since it was opened.", "Open it again.")
        return map_images(self._file)


class FolderSet(ImageSet):
    """A plain folder of images, each with its own size and depth. Splits are those of `dataset folder`, seed 0."""

    def __init__(self, path: Path) -> None:
        self._listing = list_folder(path)
        self._entries, self._recorded_origin = self._listing.entries, self._listing.origin
        refuse_too_many(len(self._entries), path)
        super().__init__(path, columns_of(self._listing.rows), self._listing.provenance)
        self._sample = np.unique(np.linspace(0, len(self) - 1, 16).astype(int))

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
        return read_image(self._entries[index].path, self._entries[index].page)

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
        raise InputError(f"{path} is an incomplete image set: it has no {' and no '.join(missing)}.", MAKE_AGAIN)
    stored = StoredSet(path)
    if (stack := _closing.get()) is not None:
        stack.enter_context(stored)
    return stored


@contextmanager
def closing_sets() -> Iterator[None]:
    """Close each set that is opened meanwhile, since Windows cannot replace an open one. It is a decorator too."""
    with ExitStack() as stack:
        stack.callback(_closing.reset, _closing.set(stack))
        try:
            yield
        except InputError as error:
            clear_frames(error.__traceback__)  # their images would keep the files mapped
            raise


@contextmanager
def create_set(
    out: Path | str,
    rows: Sequence[Mapping[str, str]],
    shape: Shape,
    dtype: DTypeLike,
    provenance: Provenance,
    overwrite: bool = False,
    inputs: Iterable[Path | str] = (),
    origin: Content | None = None,
) -> Iterator[Array]:
    """Write an image set: yield the (N, *shape) array to fill. `out` is made only if the block raises no error.

    `origin` is the `origin` of the set that the images were made from, indexed like `rows`.
    """
    out, columns, size = Path(out), columns_of(rows), (len(rows), *shape)
    check_ids(columns["id"], out)
    with (
        set_folder(out, size, dtype, overwrite, map(Path, inputs), provenance.kind) as scratch,
        new_images(scratch / IMAGES, size, dtype) as images,
    ):
        yield images
        finish_set(scratch, columns, images, provenance, origin)


@contextmanager
def set_folder(
    out: Path, shape: Shape, dtype: DTypeLike, overwrite: bool, inputs: Iterable[Path], kind: Kind = "source"
) -> Iterator[Path]:
    """A `result_folder` that has space for the images, and replaces only a set of the same kind."""
    refuse_other_kind(out, kind)
    with result_folder(out, MARKER, overwrite, inputs) as scratch:
        if not shape[0]:
            raise InputError("There are no images to put in the set.")
        refuse_too_many(shape[0], out)
        needed, free = math.prod(shape) * np.dtype(dtype).itemsize, shutil.disk_usage(scratch).free
        if needed > free:
            cause = f"The set needs {needed / 1e9:,.1f} GB, and {out.resolve().parent} has {free / 1e9:,.1f} GB free."
            raise InputError(cause, "Free some space, or choose another disk.")
        yield scratch
        stamp_images(scratch / IMAGES)


def refuse_other_kind(out: Path, kind: Kind) -> None:
    """A command replaces only the kind of set that it makes."""
    found = kind_stated_in(out / MARKER) or kind
    if found != kind:
        raise InputError(f"{out} holds a {found} set, which a {kind} set must not replace.", "Choose another folder.")


def finish_set(
    folder: Path, columns: Columns, images: Array, provenance: Provenance, origin: Content | None = None
) -> None:
    write_manifest(folder / MANIFEST, columns)
    write_order(folder / IMAGES, columns["id"], images, origin)
    write_provenance(folder / MARKER, provenance)


def pair_ids(a: ImageSet, b: ImageSet, allow_partial: bool = False, a_is_source: bool = False) -> tuple[Array, Array]:
    """Return the indices of the shared ids in each set, in the order of `a`.

    Raise InputError if the sets stem from different images. `a_is_source` says that `b` must stem from `a`'s.
    """
    in_b = {name: index for index, name in enumerate(b.ids)}
    shared = [index for index, name in enumerate(a.ids) if name in in_b]
    if not shared:
        cause = f"{a.path} and {b.path} share no id: their first ids are {a.ids[0]!r} and {b.ids[0]!r}."
        raise InputError(cause, "Images are paired by id, which in a plain folder is the file's name.")
    if not allow_partial and not len(shared) == len(a) == len(b):
        unmatched = "; ".join(filter(None, [_only_in(a, b), _only_in(b, a)]))
        cause = f"The ids only partly match: {len(shared)} are in both sets; {unmatched}."
        raise InputError(cause, "Use the shared ids only.", "--allow-partial")
    in_a, of_b = np.array(shared), np.array([in_b[a.ids[index]] for index in shared])
    if (a_is_source and b.is_derived) or _must_match(a, b) or _must_match(b, a):
        refuse_other_source(a, b, in_a, of_b)
    return in_a, of_b


def refuse_other_source(a: ImageSet, b: ImageSet, in_a: Array, in_b: Array) -> None:
    """Raise InputError if a set records its source images, and the other set holds or stems from different ones."""
    recorded = a.is_derived or b.is_derived
    if recorded and a.origin and b.origin and not (same := a.origin[in_a].same_as(b.origin[in_b])).all():
        example = a.ids[in_a[same.argmin()]]
        raise InputError(
            f"{a.path} and {b.path} stem from different source images: {(~same).sum():,} of {len(same):,} ids, "
            f"such as {example!r}, show another image.",
            "Use one source set for both. If it was built again, build it with its first seed and settings.",
        )


def _must_match(derived: ImageSet, other: ImageSet) -> bool:
    """A source set may hold captures, so it counts as the source only if it is at its path or shares its images."""
    if not derived.is_derived or not derived.origin:
        return False
    if other.is_derived or str(other.path.resolve()) in map(derived.provenance.details.get, ("dataset", "source")):
        return True
    return isinstance(other, StoredSet) and bool(np.isin(derived.origin.digests, other.content.digests).mean() > 0.5)


def describe_shape(shape: Shape) -> str:
    return f"{shape[1]} x {shape[0]} {'RGB' if len(shape) == 3 else 'grey'}"


def refuse_too_many(count: int, where: Path) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{where}: {count:,} images are more than the limit of {MAX_IMAGES:,} for a set.")


def _only_in(one: ImageSet, other: ImageSet) -> str:
    others = set(other.ids)
    extra = [name for name in one.ids if name not in others]
    return f"{len(extra)} only in {one.path}, such as {extra[0]!r}" if extra else ""


def _stamp(path: Path) -> tuple[int, int, int]:
    found = path.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns

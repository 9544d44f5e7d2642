"""Opening, writing and pairing image sets: the common format of sources, captures, simulations and reconstructions."""

import math
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from traceback import clear_frames

import numpy as np
from numpy.typing import DTypeLike

from labcapture.data.base_set import (
    ImageSet as ImageSet,
    Indices as Indices,
    Shape as Shape,
    describe_shape as describe_shape,
    refuse_too_many as refuse_too_many,
)
from labcapture.data.content import Content, ids_fingerprint
from labcapture.data.folder_set import FolderSet as FolderSet
from labcapture.data.images_file import MAKE_AGAIN, new_images
from labcapture.data.manifest import MANIFEST, Columns, check_ids, columns_of, write_manifest
from labcapture.data.order import stamp_images, write_order
from labcapture.data.provenance import Kind, Provenance, kind_stated_in, write_provenance
from labcapture.data.stored_set import IMAGES as IMAGES, MARKER as MARKER, StoredSet as StoredSet
from labcapture.runtime.results import result_folder
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError

_closing: ContextVar[ExitStack | None] = ContextVar("closing", default=None)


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
    files: Iterable[Path | str] = (),
) -> Iterator[Array]:
    """Write an image set: yield the (N, *shape) array to fill. `out` is made only if the block raises no error.

    `origin` is the `origin` of the set that the images were made from, indexed like `rows`. `files` are copied in.
    """
    out, columns, size = Path(out), columns_of(rows), (len(rows), *shape)
    check_ids(columns["id"], out)
    with (
        set_folder(out, size, dtype, overwrite, map(Path, inputs), provenance.kind) as scratch,
        new_images(scratch / IMAGES, size, dtype) as images,
    ):
        yield images
        for file in map(Path, files):
            shutil.copyfile(file, scratch / file.name)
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

    Raise InputError if the sets stem from different images, or if one lacks ids that no selection left out.
    `a_is_source` says that `b` must stem from `a`'s.
    """
    in_b = {name: index for index, name in enumerate(b.ids)}
    shared = [index for index, name in enumerate(a.ids) if name in in_b]
    if not shared:
        cause = f"{a.path} and {b.path} share no id: their first ids are {a.ids[0]!r} and {b.ids[0]!r}."
        raise InputError(cause, "Images are paired by id, which in a plain folder is the file's name.")
    in_a, of_b = np.array(shared), np.array([in_b[a.ids[index]] for index in shared])
    if (a_is_source and b.is_derived) or _must_match(a, b) or _must_match(b, a):
        refuse_other_source(a, b, in_a, of_b)
    if not (allow_partial or len(shared) == len(a) == len(b) or is_selection(a, b, in_a, of_b)):
        unmatched = "; ".join(filter(None, [_only_in(a, b), _only_in(b, a)]))
        cause = f"The ids only partly match: {len(shared)} are in both sets; {unmatched}."
        raise InputError(cause, "Use the shared ids only.", "--allow-partial")
    return in_a, of_b


def is_selection(a: ImageSet, b: ImageSet, in_a: Array, in_b: Array) -> bool:
    """Whether the larger set has all images of the smaller, and only `dataset select` left the others out.

    A set that has lost an image, as an incomplete capture has, no longer has the ids that were selected.
    """
    parents = a.provenance.selected_from | b.provenance.selected_from
    if not parents or len(in_a) < min(len(a), len(b)):
        return False
    if _lineage(a, parents).isdisjoint(_lineage(b, parents)):
        return False
    return not (a.origin and b.origin) or bool(a.origin[in_a].same_as(b.origin[in_b]).all())


def _lineage(images: ImageSet, parents: dict[str, str]) -> set[str]:
    """The fingerprints of its ids, and of those of each set that they were selected from."""
    found, name = set(), ids_fingerprint(images.ids)
    while name not in found:
        found.add(name)
        name = parents.get(name, name)
    return found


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


def _only_in(one: ImageSet, other: ImageSet) -> str:
    others = set(other.ids)
    extra = [name for name in one.ids if name not in others]
    return f"{len(extra)} only in {one.path}, such as {extra[0]!r}" if extra else ""

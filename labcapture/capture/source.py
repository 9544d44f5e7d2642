"""A run's source set. It is recognised by its ids and pixels, wherever it is and however it is sorted."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from labcapture.capture.run import IDS, ORIGIN, Run
from labcapture.data.content import Content
from labcapture.data.imageset import ImageSet, Indices, Shape, open_set
from labcapture.data.manifest import MANIFEST, read_manifest
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.findings import Finding, carried


@dataclass(frozen=True)
class Source:
    """A set in a run's order, with the fingerprint of its ids and pixels, which takes long to compute."""

    images: ImageSet
    fingerprint: str

    @property
    def full_fingerprint(self) -> str:
        return _with_labels(self.fingerprint, self.images.labels, self.images.splits)

    @property
    def findings(self) -> tuple[Finding, ...]:
        detail = "The data set is in colour, but the DMD showed each image in grey, as the mean of its channels."
        grey = [Finding("shown-as-grey", "warning", "Colour", detail)] if len(self.images.shape) == 3 else []
        return carried(self.images.provenance.findings, grey)

    def relabelled_since(self, run: Run) -> tuple[Finding, ...]:
        """A finding if the set's labels or splits are no longer those that `process` will give the captures."""
        if self.full_fingerprint == run.record.fingerprint:
            return ()
        with suppress(LabError):
            kept = run.columns(self.images.ids)
            if (kept["label"], kept["split"]) == (self.images.labels, self.images.splits):
                return ()
        detail = "The data set's labels or splits changed during the run. The captures have the earlier ones."
        remedy = f"To use the new ones, copy the data set's {MANIFEST} into the run before you process it."
        return (Finding("labels-changed", "warning", "Labels", detail, remedy),)

    def save(self, folder: Path) -> list[str]:
        """Write what identifies the images into a run's folder, and return the names of the files."""
        write_atomically(folder / IDS, json.dumps(self.images.ids).encode())
        if (origin := self.images.origin) is None:
            return [IDS]
        origin.save(folder / ORIGIN)
        return [IDS, ORIGIN]


def recognise(run: Run, images: ImageSet) -> Source:
    """`images` in the run's order. Raise `InputError` unless they are the images that the run began with."""
    difference = f"the run has {run.record.images:,} images, and the set has {len(images):,}"
    for ids in _possible_orders(run, images) if len(images) == run.record.images else ():
        if absent := set(ids) - set(images.ids):
            difference = f"it has no image {min(absent)!r}"
            continue
        ordered = images if ids == images.ids else _Reordered(images, ids)
        source, difference = Source(ordered, ordered.fingerprint()), "their ids or pixels differ"
        if _matches(run, source):
            return source
    cause = f"{run.path} was started with another data set than {images.path}, or it has changed: {difference}."
    raise InputError(cause, "Capture into a new folder, or restore what the run began with.")


@contextmanager
def recorded_source(run: Run) -> Iterator[Source | None]:
    """The set at the path that the run recorded, or None if it is gone or has changed."""
    with ExitStack() as stack:
        source = None
        with suppress(LabError, OSError):
            source = recognise(run, stack.enter_context(open_set(run.record.dataset)))
        yield source


def _possible_orders(run: Run, images: ImageSet) -> Iterator[list[str]]:
    """Version 1 lists its ids only in its manifest, which may have been sorted."""
    if run.ids:
        yield run.ids
        return
    yield images.ids
    with suppress(LabError):
        manifest = read_manifest(run.path / MANIFEST)
        places = manifest.places_in(images.ids).tolist()
        if sorted(places) == list(range(len(images))) != places:
            yield [images.ids[place] for place in places]


def _matches(run: Run, source: Source) -> bool:
    if run.record.pixels_fingerprint:
        return source.fingerprint == run.record.pixels_fingerprint
    if source.full_fingerprint == run.record.fingerprint:
        return True
    with suppress(LabError):  # version 1 has only the fingerprint that covers the labels and splits too
        kept = run.columns(source.images.ids)
        return _with_labels(source.fingerprint, kept["label"], kept["split"]) == run.record.fingerprint
    return False


def _with_labels(fingerprint: str, labels: list[str], splits: list[str]) -> str:
    return hashlib.sha256(json.dumps([fingerprint, labels, splits]).encode()).hexdigest()


class _Reordered(ImageSet):
    def __init__(self, images: ImageSet, ids: list[str]) -> None:
        row_of = {name: row for row, name in enumerate(images.ids)}
        self._images, self._rows = images, np.array([row_of[name] for name in ids])
        columns = {name: [cells[row] for row in self._rows] for name, cells in images.columns.items()}
        super().__init__(images.path, columns, images.provenance)

    @property
    def shape(self) -> Shape:
        return self._images.shape

    @property
    def origin(self) -> Content | None:
        return None if self._images.origin is None else self._images.origin[self._rows]

    @cached_property
    def content(self) -> Content:
        return self._images.content[self._rows]

    def raw(self, index: int) -> Array:
        return self._images.raw(int(self._rows[index]))

    def read(self, indices: Indices) -> Floats:
        return self._images.read(self._rows[np.asarray(indices, np.intp)])

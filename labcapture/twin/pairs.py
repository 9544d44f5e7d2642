"""Choosing and reading the pairs that a twin is fitted on and tested on."""

from dataclasses import dataclass

import numpy as np

from labcapture.data.imageset import FolderSet, ImageSet, describe_shape, pair_ids
from labcapture.data.pixels import resize, to_grey
from labcapture.data.splits import assign_splits
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

FEW_PAIRS = 30
MIN_PAIRS = 3
MIN_SIDE_PX = 16
MAX_FRAME_PIXELS = 4_000_000
MAX_FITTED_PIXELS = 60_000_000  # of all fitted pairs together, which limits time and memory


@dataclass(frozen=True)
class CapturePairs:
    """Some pairs of a source set and a lab set, read on demand and in grey."""

    source: ImageSet
    lab: ImageSet
    in_source: Array
    in_lab: Array

    def __len__(self) -> int:
        return len(self.in_lab)

    @property
    def halo_px(self) -> int:
        return self.lab.provenance.lab.halo_px if self.lab.provenance.lab else 0

    @property
    def frame_shape(self) -> tuple[int, int]:
        """The captures' frame, in source pixels."""
        return self.source.shape[0] + 2 * self.halo_px, self.source.shape[1] + 2 * self.halo_px

    def id(self, index: int) -> str:
        return self.lab.ids[int(self.in_lab[index])]

    def read(self, index: int) -> tuple[Array, Floats]:
        """A grey 8-bit source stays as it is, since its response is then a quick look-up."""
        source = _checked(self.source, self.in_source[index])
        source = source if source.dtype == np.uint8 and source.ndim == 2 else to_grey(source)
        return source, to_grey(_checked(self.lab, self.in_lab[index]))

    def stacks(self) -> tuple[Array, Floats]:
        """All sources, and all captures resampled to source pixels."""
        sources, captures = [], np.empty((len(self), *self.frame_shape), np.float32)
        for index, (source, capture) in enumerate(map_in_threads(self.read, range(len(self)))):
            sources.append(source)
            captures[index] = resize(capture, *self.frame_shape)
        is_mixed = len({source.dtype for source in sources}) > 1
        return np.stack(list(map(to_grey, sources)) if is_mixed else sources), captures

    def sample(self, count: int, among: Array | None = None) -> "CapturePairs":
        """A seeded choice, in random order."""
        chosen = np.random.default_rng(0).permutation(len(self) if among is None else np.flatnonzero(among))[:count]
        return CapturePairs(self.source, self.lab, self.in_source[chosen], self.in_lab[chosen])

    def without(self, other: "CapturePairs") -> "CapturePairs":
        kept = ~np.isin(self.in_lab, other.in_lab)
        return CapturePairs(self.source, self.lab, self.in_source[kept], self.in_lab[kept])


@dataclass(frozen=True)
class ChosenPairs:
    every: CapturePairs
    fitted: CapturePairs
    held_out: CapturePairs | None  # None if all are needed for the fit

    @property
    def used(self) -> CapturePairs:
        """The held-out pairs, and then the fitted ones."""
        parts = [self.held_out, self.fitted] if self.held_out else [self.fitted]
        in_source, in_lab = np.hstack([(part.in_source, part.in_lab) for part in parts])
        return CapturePairs(self.every.source, self.every.lab, in_source, in_lab)


def choose_pairs(source: ImageSet, lab: ImageSet, count: int, allow_partial: bool) -> ChosenPairs:
    """Up to `count` pairs of the training split, and as many held-out ones."""
    _check_sets(source, lab)
    pairs = CapturePairs(source, lab, *pair_ids(source, lab, allow_partial, a_is_source=True))
    height, width = pairs.frame_shape
    if min(*source.shape[:2], *lab.shape[:2]) < MIN_SIDE_PX or height * width > MAX_FRAME_PIXELS:
        raise InputError(f"A twin needs images from {MIN_SIDE_PX} px per side to {MAX_FRAME_PIXELS:,} pixels in all.")
    count = min(count, MAX_FITTED_PIXELS // (height * width))
    training = _training(pairs)
    fitted = pairs.sample(count, training)
    if len(fitted) < MIN_PAIRS:
        raise InputError(f"A twin needs at least {MIN_PAIRS} pairs to fit on, and there are {len(fitted)}.")
    return ChosenPairs(pairs, fitted, None if training.all() else pairs.sample(max(count, FEW_PAIRS), ~training))


def _training(pairs: CapturePairs) -> Array:
    """Which pairs may be fitted: by a stored split if there is one, else by a seeded split unless they are few."""
    for images, indices in ((pairs.source, pairs.in_source), (pairs.lab, pairs.in_lab)):
        training = np.array([images.splits[index] == "train" for index in indices])
        if not isinstance(images, FolderSet) and training.any() and not training.all():
            return training
    if len(pairs) < FEW_PAIRS:
        return np.ones(len(pairs), bool)
    splits = assign_splits([""] * len(pairs), [pairs.id(index) for index in range(len(pairs))])
    return np.array([split == "train" for split in splits])


def _check_sets(source: ImageSet, lab: ImageSet) -> None:
    if source.provenance.kind == "lab" and lab.provenance.kind == "source" and not isinstance(lab, FolderSet):
        raise InputError(f"{source.path} contains captures, and {lab.path} contains sources.", "Give the source first.")
    source.check_depth()
    record = lab.provenance.lab
    if record and source.shape[:2] != (record.source_px, record.source_px):
        cause = f"{lab.path} was captured from images of {record.source_px} px, not {describe_shape(source.shape)}."
        raise InputError(cause, "Use the set that was shown.")


def _checked(images: ImageSet, index: int) -> Array:
    image = images.finite(index)
    if image.shape[:2] != images.shape[:2]:
        raise InputError(f"{images.ids[index]!r} in {images.path} differs in size from the other images.")
    return image

"""Groups of identical and nearly identical pictures, which must not be in different splits."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import Protocol, Self

import numpy as np

from labcapture.data.likeness import SIDE_PX, Sketch, possible_copies, same_picture, sketch_of
from labcapture.data.splits import SPLITS, assign_splits
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Bytes, Floats
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress

SPLIT_OVERLAP = "split-overlap"
SPLIT_CODES = (SPLIT_OVERLAP, "empty-split", "no-split")

_MIN_OUTLINE_CORRELATIONS = (0.65, 0.88, 0.92)  # to compare an image with its nearest, second and third neighbour
_MAX_SEARCHED = 65_536  # more images are searched in overlapping parts, so that the time is not quadratic
_BLOCK = 64
_MAX_MEMORY_BYTES = 256_000_000
_PAGE = re.compile(r"_page\d+$")
_AUGMENTED = re.compile(r"(?:.*/)?([^/]+)\.rf\.[0-9a-f]{32}(?:\.\w+)?")


class Images(Protocol):
    """The part of an image set that is needed here."""

    @property
    def ids(self) -> list[str]: ...
    @property
    def sources(self) -> list[str]: ...
    def raw(self, index: int) -> Array: ...


class CopyFinder:
    """Add a sketch for each image, then ask for the groups. Sketches past 256 MB are kept in a temporary file."""

    def __init__(self) -> None:
        self._digests: list[int] = []
        self._outlines: list[Floats] = []
        self._file = SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115 (closed on exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def count(self) -> int:
        return len(self._digests)

    def add(self, sketch: Sketch) -> None:
        self._digests.append(sketch.digest)
        self._outlines.append(sketch.outline)
        self._file.write(sketch.pixels.tobytes())

    def groups(self, photographs: Sequence[Hashable], progress: Progress | None = None) -> Array:
        """For each image, the first row of its group: its copies, and all crops of their `photographs`."""
        parents = list(range(len(photographs)))

        def first(row: int) -> int:
            while parents[row] != row:
                parents[row] = parents[parents[row]]
                row = parents[row]
            return row

        def join(one: int, other: int) -> None:
            low, high = sorted((first(one), first(other)))
            parents[high] = low

        for keys in (photographs, self._digests):
            seen: dict[Hashable, int] = {}
            for row, key in enumerate(keys):
                join(row, seen.setdefault(key, row))
        outlines = np.array(self._outlines, np.float32)
        pairs = list(_candidates(outlines, np.arange(len(outlines))))
        starts = range(0, len(pairs), _BLOCK)
        for start in (progress or Progress()).track(starts, "Looking for copies", len(starts)):
            block = [(one, other) for one, other in pairs[start : start + _BLOCK] if first(one) != first(other)]
            for index, match in possible_copies(*map(self._pixels, zip(*block, strict=True))) if block else ():
                one, other = block[index]
                if first(one) != first(other) and same_picture(match):
                    join(one, other)
        return np.array([first(row) for row in range(len(parents))], np.intp)

    def _pixels(self, rows: Sequence[int]) -> Bytes:
        stack = np.empty((len(rows), SIDE_PX, SIDE_PX), np.uint8)
        for pixels, row in zip(stack, rows, strict=True):
            self._file.seek(row * pixels.size)
            self._file.readinto(pixels.data)
        return stack


def copy_groups(images: Images, progress: Progress | None = None) -> Array:
    """For each image of a set, the first row that shows the same picture or is cropped from the same photograph.

    Every image is read once. Blur hides differences, so give the source set where there is one.
    """
    return groups_of(images.raw, photographs_of(images), progress)


def photographs_of(images: Images) -> list[str]:
    """The photograph that each image was cropped from. Each page of a TIFF stack is a photograph of its own."""
    rows = zip(images.ids, images.sources, strict=True)
    return [f"{source}#{name}" if not source or _PAGE.search(name) else source for name, source in rows]


def originals_of(photographs: Sequence[str], own_splits: bool) -> Sequence[str]:
    """Roboflow names the mirrored and rotated versions of a photograph NAME.rf.HASH. New splits keep them together."""
    return photographs if own_splits else [m[1] if (m := _AUGMENTED.fullmatch(name)) else name for name in photographs]


def groups_of(read: Callable[[int], Array], photographs: Sequence[Hashable], progress: Progress | None = None) -> Array:
    with CopyFinder() as finder:
        sketches = map_in_threads(lambda row: sketch_of(read(row)), range(len(photographs)))
        for sketch in (progress or Progress()).track(sketches, "Reading the images", len(photographs)):
            finder.add(sketch)
        return finder.groups(photographs, progress)


def settle_splits(
    rows: Sequence[Mapping[str, str]], photographs: Sequence[str], groups: Array, seed: int, pooled: bool = False
) -> tuple[list[str], tuple[Finding, ...]]:
    """Keep the splits that `rows` have. If they have none, assign splits that keep each of `groups` together.

    `pooled` is the paper's recipe, in which no image changes its split unless it is a copy.
    """
    ids, labels, splits = ([row.get(name, "") for row in rows] for name in ("id", "label", "split"))
    if any(splits):
        return splits, tuple(_own_split_findings(ids, splits, groups))
    if pooled:
        plain = assign_splits(labels, photographs, seed)
        splits = [plain[first] for first in groups.tolist()]
    if not pooled or _lacking(splits):
        splits = assign_splits(labels, [photographs[first] for first in groups.tolist()], seed)
    if _lacking(splits) and _lacking(splits) != _lacking(assign_splits(labels, photographs, seed)):
        detail = (
            f"Copies and near-copies stay in one split, which leaves no {_lacking(splits)} images: "
            f"the {len(splits):,} images show only {len(np.unique(groups)):,} different picture(s)."
        )
        return splits, (Finding("empty-split", "warning", "Empty split", detail, "To train, add different pictures."),)
    return splits, ()


def _lacking(splits: list[str]) -> str:
    return " and no ".join(name for name in SPLITS if name not in splits)


def _own_split_findings(ids: list[str], splits: list[str], groups: Array) -> Iterator[Finding]:
    remedy = "Build the set with newly assigned splits"
    command = "labcapture dataset --resplit"
    for finding in overlap_findings(ids, splits, groups.tolist()):
        yield replace(finding, remedy=f"{remedy}, which keep copies together.", command=command)
    if _lacking(splits):
        detail = f"The source's own splits were kept, and it has no {_lacking(splits)} images."
        yield Finding("empty-split", "warning", "Empty split", detail, f"{remedy} to train on it.", command=command)
    if count := splits.count(""):
        detail = f"{count:,} image(s), such as {ids[splits.index('')]}, are in none of the source's own splits."
        yield Finding("no-split", "warning", "No split", detail, f"{remedy} to train on them too.", command=command)


def overlap_findings(ids: Sequence[str], splits: Sequence[str], groups: Iterable[Hashable]) -> tuple[Finding, ...]:
    """The finding `split-overlap`, if a val or test image is in one group with an image of an earlier split."""
    members: dict[tuple[Hashable, str], int] = {}
    keys = list(zip(groups, splits, strict=True))
    for row, key in enumerate(keys):
        members.setdefault(key, row)
    earlier = {"val": ("train",), "test": ("train", "val")}
    pairs = {}
    for row, (group, split) in enumerate(keys):
        others = [members[group, name] for name in earlier.get(split, ()) if (group, name) in members]
        if others:
            pairs[row] = others[0]
    if not pairs:
        return ()
    held_out, (row, other) = sum(split in earlier for split in splits), next(iter(pairs.items()))
    detail = (
        f"{len(pairs):,} of the {held_out:,} val and test images show the same picture or photograph as an image of "
        f"another split, such as {ids[row]} ({splits[row]}) and {ids[other]} ({splits[other]}). "
        "Scores on them overstate the scores on new photographs."
    )
    remedy = "For scores that matter, use a set in which each photograph is in one split."
    value = float(len(pairs))
    return (Finding(SPLIT_OVERLAP, "warning", "Splits overlap", detail, remedy, value=value, limit=0, unit="images"),)


def _candidates(outlines: Floats, rows: Array) -> Iterator[tuple[int, int]]:
    """Pair each of `rows` with the few earlier ones whose outlines are most like its own."""
    vectors = outlines[rows]
    if len(rows) > _MAX_SEARCHED:
        centred = vectors - vectors.mean(axis=0)
        order = rows[np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1])]
        size = len(rows) * 11 // 20
        yield from _candidates(outlines, np.sort(order[:size]))
        yield from _candidates(outlines, np.sort(order[-size:]))
        return
    for start in range(0, len(rows), _BLOCK):
        block = vectors[start : start + _BLOCK]
        alike, lines = block @ vectors[: start + _BLOCK].T, np.arange(len(block))
        alike[:, start:] *= np.tri(len(block), k=-1, dtype=np.float32)
        for least in _MIN_OUTLINE_CORRELATIONS:
            best = alike.argmax(axis=1)
            close = alike[lines, best] >= least
            yield from zip(rows[start + lines[close]].tolist(), rows[best[close]].tolist(), strict=True)
            alike[lines, best] = 0

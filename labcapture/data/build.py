"""Code shared by the builders of source sets: resizing, storing, splitting, and listing skipped items."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
import xxhash

from labcapture.data.content import digest_of
from labcapture.data.copies import CopyFinder, originals_of, overlap_findings, settle_splits
from labcapture.data.images_file import unmapped_after
from labcapture.data.imageset import IMAGES, finish_set, set_folder
from labcapture.data.likeness import SIDE_PX, Sketch, sketch_of
from labcapture.data.manifest import check_ids, columns_of
from labcapture.data.pixels import from_unit, resize, to_grey, to_unit
from labcapture.data.provenance import Provenance
from labcapture.data.splits import SPLITS
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import write_table

SKIPPED = "skipped.csv"
SIZES_PX = range(8, 4097)
NO_SPLIT = "in no split"

_MIN_GREY_CONTRAST = 0.3  # as a share of the contrast in colour


class Skipped(NamedTuple):
    item: str
    reason: str  # one of a few phrases, so that they can be counted
    detail: str = ""


class SourceImage(NamedTuple):
    row: dict[str, str]  # a `split` in it is kept
    group: str  # its photograph; images of one group stay in one split
    pixels: Array
    sketch: Sketch | None = None  # to find its copies; all images of a set have one, or none has
    colour_lost: bool = False


@dataclass(frozen=True)
class ImageFormat:
    """The size, colour and bit depth that every image of a set is converted to."""

    size_px: int = 256
    color: bool = False
    dtype: type[np.uint8 | np.uint16] = np.uint8

    def __post_init__(self) -> None:
        if self.size_px not in SIZES_PX:
            raise InputError(f"The size must be from {SIZES_PX[0]} to {SIZES_PX[-1]} pixels, not {self.size_px}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size_px, self.size_px, 3) if self.color else (self.size_px, self.size_px)

    def convert(self, image: Array) -> Array:
        """Stretch the whole image to the square, as the paper does. Values are rounded once, at the end."""
        return self._levels(self._unit(image))

    def source_image(self, row: dict[str, str], group: str, image: Array, digest: int | None = None) -> SourceImage:
        """Convert and sketch an image. `digest` identifies the photograph that it was cropped from."""
        unit = self._unit(image)
        pixels = self._levels(unit)
        sketch = sketch_of(pixels if self.size_px >= 2 * SIDE_PX else unit, digest or digest_of(pixels))
        return SourceImage(row, group, pixels, sketch, not self.color and _needs_colour(image))

    def _unit(self, image: Array) -> Array:
        return to_unit(image) if self.color else to_grey(image)

    def _levels(self, unit: Array) -> Array:
        levels = from_unit(resize(unit, self.size_px, self.size_px), self.dtype)
        return np.dstack([levels] * 3) if self.color and levels.ndim == 2 else levels


@dataclass(frozen=True)
class BuildSummary:
    """The result of building a set. `str()` gives a readable summary."""

    path: Path
    splits: dict[str, int]
    labels: int
    skipped: list[Skipped]
    notes: list[str] = field(default_factory=list)
    findings: tuple[Finding, ...] = ()

    @property
    def count(self) -> int:
        return sum(self.splits.values())

    def __str__(self) -> str:
        splits = ", ".join(f"{count:,} {name}" for name, count in self.splits.items())
        labels = f"; {self.labels:,} label{'s' * (self.labels > 1)}" if self.labels else ""
        lines = [f"Wrote {self.count:,} images to {self.path} ({splits}{labels}).", *self.notes]
        if self.skipped:
            lines += [f"Skipped {len(self.skipped):,}, all listed in {self.path / SKIPPED}:", *_reasons(self.skipped)]
        return "\n".join([*lines, *map(str, self.findings)])


def write_source_set(
    out: Path,
    items: Iterable[SourceImage | Skipped],
    max_count: int,
    form: ImageFormat,
    *,
    seed: int,
    details: dict[str, str],
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    progress: Progress | None = None,
    findings: Iterable[Finding] = (),
    fingerprints: Mapping[str, str] | None = None,
    parent: Provenance | None = None,
    pooled: bool = False,
) -> BuildSummary:
    """Store the images, at most `max_count` of them, and keep or assign their splits. See `settle_splits`."""
    rows, photographs, skipped, colourless, digest = [], [], [], [], xxhash.xxh3_128()
    shape = (max(max_count, 1), *form.shape)
    with set_folder(out, shape, form.dtype, overwrite, inputs) as scratch, CopyFinder() as finder:
        with (scratch / IMAGES).open("wb") as file:
            _write_header(file, 0, form)
            for item in items:
                if isinstance(item, Skipped):
                    skipped.append(item)
                    continue
                file.write(item.pixels.tobytes())
                rows.append(item.row)
                photographs.append(item.group)
                colourless += [item.row["id"]] * item.colour_lost
                digest.update(str(item.sketch.digest if item.sketch else digest_of(item.pixels)).encode())
                if item.sketch:
                    finder.add(item.sketch)
            _write_header(file, len(rows), form)
            file.flush()
            os.fsync(file.fileno())
        if not rows:
            raise no_usable_image(skipped)
        columns = columns_of(rows)
        check_ids(columns["id"], out)
        kept = any(columns["split"])
        groups = finder.groups(originals_of(photographs, kept), progress)
        columns["split"], about_splits = settle_splits(rows, photographs, groups, seed, pooled)
        if not finder.count:  # nothing was searched, but the manifest names the photographs
            about_splits += overlap_findings(columns["id"], columns["split"], columns["source"])
        provenance = Provenance(
            details=details | ({"splits": "the source's own"} if kept else {"seed": str(seed)}),
            findings=carried(findings, about_splits, _colour_findings(colourless, len(rows))),
            inputs={"images": digest.hexdigest(), **(fingerprints or {})},
        ).inheriting(parent or Provenance())
        write_table(scratch / SKIPPED, Skipped._fields, skipped)
        images = np.lib.format.open_memmap(scratch / IMAGES, "r")
        with unmapped_after(images):
            finish_set(scratch, columns, images, provenance)
    splits = count_splits(columns["split"])
    notes = ["The source's own splits were kept."] if kept else _copy_notes(groups, photographs)
    return BuildSummary(out, splits, len(set(columns["label"]) - {""}), skipped, notes, provenance.findings)


def no_usable_image(skipped: list[Skipped]) -> InputError:
    return InputError("\n".join(["No image could be used.", *_reasons(skipped)]))


def count_splits(splits: list[str]) -> dict[str, int]:
    return {name: splits.count(name) for name in SPLITS} | ({NO_SPLIT: splits.count("")} if "" in splits else {})


def _copy_notes(groups: Array, photographs: list[str]) -> list[str]:
    copies = len(set(photographs)) - len(np.unique(groups))
    largest = int(np.bincount(groups).max())
    note = f"{copies:,} pictures are copies or near-copies. Each group, of up to {largest:,} images, is in one split."
    return [note] if copies else []


def _needs_colour(image: Array) -> bool:
    """Whether most of the contrast is between colours of one brightness."""
    if image.ndim == 2:
        return False
    sample = to_unit(image[:: len(image) // 24 + 1, :: image.shape[1] // 24 + 1])
    in_colour = float(np.sqrt(np.mean(cv2.meanStdDev(sample)[1] ** 2)))
    return in_colour > 0.02 and cv2.meanStdDev(to_grey(sample))[1].item() < _MIN_GREY_CONTRAST * in_colour


def _colour_findings(ids: list[str], count: int) -> list[Finding]:
    detail = f"{len(ids):,} of {count:,} images, such as {min(ids, default='')}, lost most of their contrast as grey."
    remedy = "If the colours matter, build the set in colour."
    finding = Finding("colour-lost", "warning", "Converted to grey", detail, remedy, command="--color")
    return [finding] if len(ids) > count / 20 else []


def _write_header(file: BinaryIO, count: int, form: ImageFormat) -> None:
    header = {"descr": np.dtype(form.dtype).str, "fortran_order": False, "shape": (count, *form.shape)}
    file.seek(0)  # NumPy pads the header, so it can be rewritten in place with a larger count
    np.lib.format.write_array_header_1_0(file, header)


def _reasons(skipped: list[Skipped]) -> list[str]:
    first = {item.reason: item for item in reversed(skipped)}
    counts = Counter(item.reason for item in skipped)
    lines = []
    for reason, count in counts.most_common():
        lines.append(f"  {count:,} {reason}: {first[reason].item}{', ...' * (count > 1)}")
        lines += [f"    {first[reason].detail}"] * first[reason].detail.endswith(".")  # a sentence, not a size
    return lines

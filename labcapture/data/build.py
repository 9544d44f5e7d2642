"""Code shared by the builders of source sets: resizing, storing, splitting, and listing skipped items."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from labcapture.data.images import from_unit, resize, to_grey, to_unit
from labcapture.data.imageset import IMAGES, finish_set, set_folder, unmapped_after
from labcapture.data.manifest import check_ids, columns_of
from labcapture.data.provenance import Provenance
from labcapture.data.splits import SPLITS, assign_splits
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import write_table

SKIPPED = "skipped.csv"
SIZES_PX = range(8, 4097)


class Skipped(NamedTuple):
    item: str
    reason: str  # one of a few phrases, so that they can be counted
    detail: str = ""


class SourceImage(NamedTuple):
    row: dict[str, str]
    group: str  # images of one group stay in one split
    pixels: Array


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
        unit = resize(to_unit(image) if self.color else to_grey(image), self.size_px, self.size_px)
        levels = from_unit(unit, self.dtype)
        return np.dstack([levels] * 3) if self.color and levels.ndim == 2 else levels


@dataclass(frozen=True)
class BuildSummary:
    """The result of building a set. `str()` gives a readable summary."""

    path: Path
    splits: dict[str, int]
    labels: int
    skipped: list[Skipped]
    notes: list[str] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(self.splits.values())

    def __str__(self) -> str:
        splits = ", ".join(f"{count:,} {name}" for name, count in self.splits.items())
        labels = f"; {self.labels:,} label{'s' * (self.labels > 1)}" if self.labels else ""
        lines = [f"Wrote {self.count:,} images to {self.path} ({splits}{labels}).", *self.notes]
        if self.skipped:
            lines += [f"Skipped {len(self.skipped):,}, all listed in {self.path / SKIPPED}:", *_reasons(self.skipped)]
        return "\n".join(lines)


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
) -> BuildSummary:
    """Store the images, at most `max_count` of them, and assign their splits."""
    rows, groups, skipped = [], [], []
    with set_folder(out, (max(max_count, 1), *form.shape), form.dtype, overwrite, inputs) as scratch:
        with (scratch / IMAGES).open("wb") as file:
            _write_header(file, 0, form)
            for item in items:
                if isinstance(item, Skipped):
                    skipped.append(item)
                else:
                    file.write(item.pixels.tobytes())
                    rows.append(item.row)
                    groups.append(item.group)
            _write_header(file, len(rows), form)
            file.flush()
            os.fsync(file.fileno())
        if not rows:
            raise InputError("\n".join(["No image could be used.", *_reasons(skipped)]))
        columns = columns_of(rows)
        check_ids(columns["id"], out)
        columns["split"] = assign_splits(columns["label"], groups, seed)
        write_table(scratch / SKIPPED, Skipped._fields, skipped)
        images = np.lib.format.open_memmap(scratch / IMAGES, "r")
        with unmapped_after(images):
            finish_set(scratch, columns, images, Provenance(details=details | {"seed": str(seed)}))
    splits = {name: columns["split"].count(name) for name in SPLITS}
    return BuildSummary(out, splits, len(set(columns["label"]) - {""}), skipped)


def _write_header(file: BinaryIO, count: int, form: ImageFormat) -> None:
    header = {"descr": np.dtype(form.dtype).str, "fortran_order": False, "shape": (count, *form.shape)}
    file.seek(0)  # NumPy pads the header, so it can be rewritten in place with a larger count
    np.lib.format.write_array_header_1_0(file, header)


def _reasons(skipped: list[Skipped]) -> list[str]:
    first = {item.reason: item.item for item in reversed(skipped)}
    counts = Counter(item.reason for item in skipped)
    return [f"  {n:,} {reason}: {first[reason]}{', ...' * (n > 1)}" for reason, n in counts.most_common()]

"""The window's work on image sets: building one, choosing a subset, and reading pictures to browse."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import labcapture.api as lc
from labcapture.app.analysis import Written
from labcapture.app.inventory import unused_path
from labcapture.data.splits import SPLITS
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.progress import Progress

if TYPE_CHECKING:
    from labcapture.data.coco import BoxesOn

SetKind = Literal["sample", "folder", "coco"]


@dataclass(frozen=True)
class Selection:
    """The options of `select_set`."""

    split: Sequence[str] = ()
    label: Sequence[str] = ()
    limit: int | None = None
    equal: bool = False
    seed: int = 0


def build_set(
    progress: Progress,
    kind: SetKind,
    folder: Path,
    size_px: int,
    resplit: bool,
    boxes_on: "BoxesOn | None",
    labels: Sequence[Path] = (),
    label_column: str | None = None,
) -> Written:
    """`folder` holds the images or COCO. The sample set needs none."""
    out = unused_path("datasets", "sample" if kind == "sample" else folder.resolve().name)
    if kind == "sample":
        built = lc.build_sample_set(out, size_px=size_px, progress=progress)
    elif kind == "coco":
        built = lc.build_coco_set(folder, out, size_px=size_px, resplit=resplit, boxes_on=boxes_on, progress=progress)
    else:
        built = lc.build_folder_set(
            folder, out, labels=labels, label_column=label_column, size_px=size_px, resplit=resplit, progress=progress
        )
    return Written(out, str(built), bool(built.notes or built.skipped or built.findings))


def label_choices(progress: Progress, folder: Path, tables: list[Path]) -> list[str]:
    from labcapture.data.folder import label_choices

    return label_choices(folder, tables, progress)


def make_subset(progress: Progress, dataset: Path, selection: Selection) -> Written:
    with lc.open_set(dataset) as images:
        is_source = images.provenance.kind == "source"
    out = unused_path("datasets" if is_source else "sets", f"{dataset.resolve().name}-subset")
    return Written(out, str(lc.select_set(dataset, out, **vars(selection), progress=progress)))


class SetView:
    """A set that is being browsed. It keeps no file open, so that Windows can replace the set meanwhile."""

    def __init__(self, path: Path) -> None:
        with lc.open_set(path) as self.images:
            columns = self.images.columns
        self.splits = {name: count for name in SPLITS if (count := columns["split"].count(name))}
        self.label_columns = [name for name in columns if name not in ("id", "split", "source") and any(columns[name])]

    def values(self, column: str) -> dict[str, int]:
        """The number of images with each value."""
        from labcapture.data.labelled import classes_of

        counts = Counter(self.images.column(column))
        return {value: counts[value] for value in classes_of(counts)}

    def rows(self, selection: Selection) -> list[int]:
        from labcapture.data.select import choose_rows

        return choose_rows(self.images, **vars(selection))

    def picture(self, row: int, side_px: int) -> Floats:
        """Its longer side is `side_px`."""
        from labcapture.data.pixels import resize, to_unit

        with self.images:
            image = to_unit(self.images.finite(row)).copy()
        height, width = (max(side * side_px // max(image.shape[:2]), 1) for side in image.shape[:2])
        return resize(image, height, width)

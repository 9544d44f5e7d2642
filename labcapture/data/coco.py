"""The paper's data set: large objects cropped from COCO (section 3.1 of the paper), or from an export in its format."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from labcapture.data import coco_file
from labcapture.data.build import BuildSummary, ImageFormat, Skipped, SourceImage, write_source_set
from labcapture.data.coco_boxes import Photograph, choose_boxes
from labcapture.data.coco_paths import top_of
from labcapture.data.content import digest_of
from labcapture.data.depth import read_as_12_bit, read_or_black, white_level
from labcapture.data.images import WHITE_12_BIT, is_deep, read_oriented, upright
from labcapture.data.imageset import MARKER, refuse_other_kind
from labcapture.data.pixels import is_clipped
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import refuse_existing_folder
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

BoxesOn = Literal["upright", "stored"]

_UNDO = {6: 8, 8: 6}  # each other EXIF orientation undoes itself


def build_coco_set(
    root: Path | str,
    out: Path | str,
    *,
    size_px: int = 256,
    min_box_px: int = 256,
    color: bool = False,
    seed: int = 0,
    resplit: bool = False,
    boxes_on: BoxesOn | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> BuildSummary:
    """Build an image set from the COCO boxes that are wider and taller than `min_box_px` and are not crowds.

    `root` is COCO's folder, an annotation tool's export, or one annotation file. An export's own splits are kept,
    unless `resplit` asks to assign them again; COCO's are pooled, as in the paper. `boxes_on` says where the boxes lie
    on photographs with an EXIF rotation, if their recorded size does not show it.
    """
    root, out, progress = Path(root), Path(out), progress or Progress()
    form = ImageFormat(size_px, color)
    if boxes_on not in (None, "upright", "stored"):
        raise InputError(f"Boxes lie on the upright or the stored pixels, not on {boxes_on!r}.")
    files = coco_file.find_annotation_files(root)
    folder = top_of(root.absolute()) if root.is_file() or top_of(root / "_") != root else root
    files = files if folder is root else [file.absolute() for file in files]
    refuse_existing_folder(out, MARKER, overwrite, [folder])
    refuse_other_kind(out, "source")
    with _no_collection():
        photographs, skipped, fingerprint = choose_boxes(files, folder, min_box_px, resplit, progress)
    pooled = coco_file.is_papers_layout(files)
    white = white_level(read_or_black(one.path) for one in photographs if _may_be_deep(one.path))
    crops = map_in_threads(partial(_crop, form, boxes_on, white), photographs)
    summary = write_source_set(
        out,
        chain(chain.from_iterable(progress.track(crops, "Cropping photographs", len(photographs))), skipped),
        sum(len(photograph.crops) for photograph in photographs),
        form,
        seed=seed,
        details={"made by": "dataset coco", "from": str(root), "boxes over": f"{min_box_px} px"},
        overwrite=overwrite,
        inputs=[folder],
        progress=progress,
        fingerprints={"annotations": fingerprint},
        findings=[read_as_12_bit(folder.resolve().name)] if white == WHITE_12_BIT else [],
        pooled=pooled,
    )
    notes = ["COCO's own splits were pooled and split again, as in the paper."] if pooled else []
    return replace(summary, notes=notes + summary.notes)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Python would search the millions of new records for cycles again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _may_be_deep(path: Path) -> bool:
    with suppress(InputError):
        return path.suffix.lower() not in (".jpg", ".jpeg") and is_deep(path)
    return False


def _crop(
    form: ImageFormat, boxes_on: BoxesOn | None, white: int, photograph: Photograph
) -> list[SourceImage | Skipped]:
    path, record = photograph.path, photograph.record
    try:
        pixels, orientation = read_oriented(path)
    except InputError as error:
        return [*photograph.skip("with a missing or unreadable photograph", error.cause)]
    digest = digest_of(pixels)
    if pixels.dtype == np.uint16:
        pixels = np.divide(pixels, white, dtype=np.float32)
    elif pixels.dtype.kind == "f" and is_clipped(pixels):
        return [*photograph.skip("with pixels below black or above white", str(path))]
    readings: dict[str, Array] = {"upright": pixels}
    if orientation in range(2, 9):
        readings["stored"] = upright(pixels, _UNDO.get(orientation, orientation))
    size = (record.get("height") or 0, record.get("width") or 0)
    fitting = [name for name, image in readings.items() if min(size) <= 0 or image.shape[:2] == size]
    if not fitting:
        detail = f"{path} is {pixels.shape[1]} x {pixels.shape[0]}, and is annotated as {size[1]:g} x {size[0]:g}."
        return [*photograph.skip("with a photograph whose size differs from its annotation", detail)]
    reading = fitting[0] if len(fitting) == 1 else boxes_on
    if reading is None:
        detail = (
            f"{path} has the EXIF orientation {orientation}, and its size does not show whether the boxes lie on the "
            "upright or the stored pixels. In the terminal, --boxes-on says which."
        )
        return [*photograph.skip("that are ambiguous, on a photograph with an EXIF rotation", detail)]
    crops: list[SourceImage | Skipped] = []
    for name, (x, y, width, height), category, rotated in photograph.crops:
        left, top, right, bottom = (round(min(max(edge, 0), 1e9)) for edge in (x, y, x + width, y + height))
        crop = readings[reading][top:bottom, left:right]
        if not crop.size or (not rotated and (crop.shape[0] < height - 2 or crop.shape[1] < width - 2)):
            crops.append(Skipped(name, "extending outside the photograph", str(path)))
            continue
        row = {"id": name, "split": photograph.split, "label": str(category["name"]), "source": photograph.source}
        row["category"] = str(category.get("supercategory") or "")
        crop = upright(crop, orientation) if reading == "stored" else crop
        crops.append(form.source_image(row, photograph.source, crop, digest))
    return crops

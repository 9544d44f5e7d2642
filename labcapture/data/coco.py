"""The paper's data set: large objects cropped from COCO (section 3.1 of the paper)."""

import re
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, NotRequired

from pydantic import FiniteFloat, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from labcapture.data.build import BuildSummary, ImageFormat, Skipped, SourceImage, write_source_set
from labcapture.data.images import read_image
from labcapture.data.imageset import MARKER
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import refuse_existing_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

MAX_BYTES = 4_000_000_000

# Segmentation outlines are 90% of the file. Removing them is much faster than parsing them.
_OUTLINE = re.compile(rb'"segmentation"\s*:\s*\[[^"{}]*\]')


class _Image(TypedDict):
    id: int
    file_name: str
    width: int
    height: int


class _Box(TypedDict):
    id: int
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: NotRequired[bool]


class _Category(TypedDict):
    id: int
    name: str
    supercategory: NotRequired[str | None]


class _Instances(TypedDict):
    images: list[_Image]
    annotations: list[_Box]
    categories: list[_Category]


class _Photograph(NamedTuple):
    folder: Path
    record: _Image
    boxes: list[tuple[_Box, _Category]]


def build_coco_set(
    root: Path | str,
    out: Path | str,
    *,
    size_px: int = 256,
    min_box_px: int = 256,
    color: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> BuildSummary:
    """Build an image set from the COCO boxes that are wider and taller than `min_box_px` and are not crowds.

    `root` contains `annotations/instances_NAME.json`, with the photographs in `NAME/` or `images/NAME/`.
    """
    root, out, progress = Path(root), Path(out), progress or Progress()
    form = ImageFormat(size_px, color)
    files = sorted((root / "annotations").glob("instances_*.json"))
    if not files:
        remedy = "Give the folder that holds annotations, train2017 and val2017."
        raise InputError(f"{root} has no annotations/instances_*.json.", remedy)
    refuse_existing_folder(out, MARKER, overwrite, [root])
    photographs: list[_Photograph] = []
    skipped: list[Skipped] = []
    seen: set[str] = set()
    for file in progress.track(files, "Reading the annotations", len(files)):
        photographs += _select(_read_instances(file), _photo_folder(file), min_box_px, seen, skipped)
    crops = progress.track(map_in_threads(partial(_crop, form), photographs), "Cropping photographs", len(photographs))
    items = chain(chain.from_iterable(crops), skipped)
    details = {"made by": "dataset coco", "from": str(root), "boxes over": f"{min_box_px} px"}
    count = sum(len(photograph.boxes) for photograph in photographs)
    return write_source_set(out, items, count, form, seed=seed, details=details, overwrite=overwrite, inputs=[root])


def _read_instances(path: Path) -> _Instances:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for an annotation file.")
    content = _OUTLINE.sub(b'"segmentation":0', path.read_bytes())
    try:
        return TypeAdapter(_Instances).validate_json(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = f" at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
        raise InputError(f"{path} is not a valid COCO annotation file{where}: {first['msg']}.") from None


def _photo_folder(annotations: Path) -> Path:
    root, name = annotations.parents[1], annotations.stem.removeprefix("instances_")
    return next((folder for folder in (root / name, root / "images" / name) if folder.is_dir()), root / name)


def _select(
    instances: _Instances, folder: Path, min_box_px: int, seen: set[str], skipped: list[Skipped]
) -> list[_Photograph]:
    images = {image["id"]: image for image in instances["images"]}
    categories = {category["id"]: category for category in instances["categories"]}
    too_small = f"not over {min_box_px} px in both width and height"
    chosen: dict[int, _Photograph] = {}
    for box in instances["annotations"]:
        name, (width, height) = _id(box), box["bbox"][2:]
        if box.get("iscrowd"):
            skipped.append(Skipped(name, "marked as a crowd"))
        elif min(width, height) <= min_box_px:
            skipped.append(Skipped(name, too_small, f"{width:g} x {height:g}"))
        elif box["image_id"] not in images or box["category_id"] not in categories:
            skipped.append(Skipped(name, "with an unlisted photograph or category"))
        elif name in seen:
            skipped.append(Skipped(name, "listed twice"))
        else:
            seen.add(name)
            photograph = chosen.setdefault(box["image_id"], _Photograph(folder, images[box["image_id"]], []))
            photograph.boxes.append((box, categories[box["category_id"]]))
    return [chosen[image_id] for image_id in sorted(chosen)]


def _id(box: _Box) -> str:
    return f"{box['image_id']}_{box['id']}"


def _crop(form: ImageFormat, photograph: _Photograph) -> list[SourceImage | Skipped]:
    record = photograph.record
    path = photograph.folder / record["file_name"]

    def skip_all(reason: str, detail: str) -> list[SourceImage | Skipped]:
        return [Skipped(_id(box), reason, detail) for box, _ in photograph.boxes]

    if ".." in Path(record["file_name"]).parts or not path.is_relative_to(photograph.folder):
        return skip_all("with a photograph outside the data set's folder", record["file_name"])
    try:
        pixels = read_image(path)
    except InputError as error:
        return skip_all("with a missing or unreadable photograph", error.cause)
    if pixels.shape[:2] != (record["height"], record["width"]):
        return skip_all("with a photograph whose size differs from its annotation", str(path))
    crops: list[SourceImage | Skipped] = []
    for box, category in sorted(photograph.boxes, key=lambda pair: pair[0]["id"]):
        x, y, width, height = box["bbox"]
        left, top, right, bottom = (max(round(edge), 0) for edge in (x, y, x + width, y + height))
        crop = pixels[top:bottom, left:right]
        if crop.shape[0] < height - 2 or crop.shape[1] < width - 2 or not crop.size:
            crops.append(Skipped(_id(box), "extending outside the photograph", str(path)))
            continue
        row = {"id": _id(box), "label": category["name"], "source": record["file_name"]}
        row["category"] = category.get("supercategory") or ""
        crops.append(SourceImage(row, record["file_name"], form.convert(crop)))
    return crops

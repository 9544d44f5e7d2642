"""Finding and reading COCO annotation files, as COCO itself and annotation tools write them."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypeVar

import xxhash
from pydantic import Field, FiniteFloat, StrictInt, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from labcapture.data.images import natural_key
from labcapture.data.splits import split_named
from labcapture_hardware.base.errors import InputError

MAX_BYTES = 4_000_000_000

# Segmentation outlines are 90% of the file. Removing them is much faster than parsing them.
_OUTLINE = re.compile(rb'"segmentation"\s*:\s*\[[^"{}]*\]')
_PAPERS = re.compile(r"instances_(train|val)20\d\d\.json")
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_DEPTHS = ("*", "*/*", "*/*/*")

Rectangle = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]  # x, y, width, height
_FIRST_THAT_FITS = Field(union_mode="left_to_right")
Id = Annotated[StrictInt | str | int, _FIRST_THAT_FITS]  # the last reads 7.0


class ImageRecord(TypedDict):
    id: Id
    file_name: str
    width: NotRequired[FiniteFloat | None]
    height: NotRequired[FiniteFloat | None]


class _Attributes(TypedDict):
    rotation: FiniteFloat


class Box(TypedDict):
    id: NotRequired[Id]
    image_id: Id
    category_id: Id | None
    bbox: Annotated[Rectangle | tuple[()] | str | None, _FIRST_THAT_FITS]
    iscrowd: NotRequired[bool | None]
    attributes: NotRequired[Annotated[_Attributes | Any, _FIRST_THAT_FITS]]


class Category(TypedDict):
    id: Id
    name: Id
    supercategory: NotRequired[Id | None]


class _Instances(TypedDict):
    images: list[ImageRecord]
    annotations: list[Box]
    categories: list[Category]


@dataclass(frozen=True)
class Instances:
    """One annotation file. Its ids mean nothing in another file."""

    path: Path
    images: dict[Id, ImageRecord]
    categories: dict[Id, Category]
    boxes: list[Box]
    fingerprint: str


def find_annotation_files(root: Path) -> list[Path]:
    """`annotations/instances_*.json`, or else all files of boxes in `root` and up to two levels below it."""
    if root.is_file():
        return [root]
    files = [path for path in root.glob("annotations/*") if fnmatchcase(path.name.lower(), "instances_*.json")]
    if not files:
        found = (path for depth in _DEPTHS for path in root.glob(f"{depth}.[jJ][sS][oO][nN]"))
        visible = [path for path in found if not re.search(r"(^|/)(\.|__MACOSX)", path.relative_to(root).as_posix())]
        files = [path for path in visible if not path.name.startswith(_OTHER_TASKS) and _is_coco(path)]
    if not files:
        cause = f"{root} has no COCO annotation file: a JSON file with images, annotations and categories."
        raise InputError(cause, "Give the unpacked folder of the export, or the file itself.")
    return sorted(files, key=lambda path: natural_key(path.as_posix()))


def is_papers_layout(files: Iterable[Path]) -> bool:
    return any(_PAPERS.fullmatch(path.name) for path in files)


def split_of_file(path: Path, root: Path) -> str:
    """The split in a name such as `instances_Train.json` or `valid/_annotations.coco.json`, or an empty string."""
    named = {split_named(word) for word in re.split(r"[\W_]+", path.stem)} - {""}
    folders = filter(None, map(split_named, path.relative_to(root).parts[:-1]))
    return named.pop() if len(named) == 1 else next(folders, "")


def read_instances(path: Path) -> Instances:
    try:
        content = _OUTLINE.sub(b'"segmentation":0', _as_utf8(path))
        found = TypeAdapter(_Instances).validate_json(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = f" at {'.'.join(map(str, first['loc'][:3]))}" if first["loc"] else ""
        raise InputError(f"{path} is not a valid COCO annotation file{where}: {first['msg']}.") from None
    for category in found["categories"]:  # one class must have one label in all files
        category["name"] = " ".join(unicodedata.normalize("NFC", str(category["name"])).replace("\0", "").split())
    images, categories = _by_id(found["images"], "file_name", path), _by_id(found["categories"], "name", path)
    instances = Instances(path, images, categories, found["annotations"], xxhash.xxh3_128_hexdigest(content))
    for index, box in enumerate(instances.boxes):
        if type(box["bbox"]) is str:
            box["bbox"] = _rectangle_in(box["bbox"], f"{path}, annotations.{index}.bbox")
    _refuse_other_conventions(instances)
    return instances


def key(name: Id | None) -> Id:
    """`7` and `"7"` are one id."""
    if isinstance(name, str):
        name = name.strip()
        return int(name) if name.isdecimal() and len(name) < 100 else name
    return "" if name is None else name


def rectangle_of(box: Box) -> Rectangle | None:
    """CVAT stores a rotated box as the box before its rotation, so the upright box around it is returned."""
    bbox = box["bbox"]
    if not bbox or isinstance(bbox, str):
        return None
    if not (angle_rad := math.radians(rotation_deg(box))):
        return bbox
    (x, y, width, height), cos, sin = bbox, abs(math.cos(angle_rad)), abs(math.sin(angle_rad))
    across, down = width * cos + height * sin, width * sin + height * cos
    return x + (width - across) / 2, y + (height - down) / 2, across, down


def rotation_deg(box: Box) -> float:
    attributes = box.get("attributes")
    rotation = attributes.get("rotation") if isinstance(attributes, dict) else None
    return rotation if isinstance(rotation, float) and math.isfinite(rotation) else 0.0


def _as_utf8(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for an annotation file.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    encoding = json.detect_encoding(content)
    return content if encoding.startswith("utf-8") else content.decode(encoding, "replace").encode()


def _is_coco(path: Path) -> bool:
    """A truncated file must count, so that it is refused and its split does not go missing."""
    if not path.is_file():
        return False
    if path.name.lower().startswith(("instances", "_annotations")):
        return True
    content = _as_utf8(path)
    has_records = b'"bbox"' in content or (b'"file_name"' in content and b'"caption"' not in content)
    return has_records and (b'"annotations"' in content or not content.rstrip().endswith((b"}", b"]")))


_Record = TypeVar("_Record", ImageRecord, Category)


def _by_id(records: list[_Record], field: str, path: Path) -> dict[Id, _Record]:
    found: dict[Id, _Record] = {}
    for record in records:
        first = found.setdefault(key(record["id"]), record)
        if first is not record and first.get(field) != record.get(field):
            kind = "category" if field == "name" else "image"
            cause = f"{path} gives the {kind} id {record['id']} to both {first.get(field)} and {record.get(field)}."
            raise InputError(cause, "Give each its own id. If you joined several files, keep them separate.")
    return found


def _rectangle_in(text: str, where: str) -> Rectangle | None:
    words = re.findall(r"[^\s,;()\[\]]+", text)
    try:
        return TypeAdapter(Rectangle).validate_python(words) if words else None
    except ValidationError:
        raise InputError(f"{where}: {text!r} is not the four numbers x, y, width and height.") from None


def _refuse_other_conventions(instances: Instances) -> None:
    """Converters from other formats leave boxes as fractions or as corners, which would crop the wrong pixels."""
    remedy = "COCO's boxes are x, y, width and height, in pixels."
    boxes = [(box, found) for box in instances.boxes[:1000] if (found := rectangle_of(box))]
    if boxes and all(max(found) <= 1 for _, found in boxes) and any(found[2] % 1 for _, found in boxes):
        raise InputError(f"The boxes in {instances.path} are fractions of the image: no number is over 1.", remedy)
    outside = 0
    for box, (x, y, right, bottom) in boxes:
        record = instances.images.get(key(box["image_id"]))
        width, height = (record.get("width") or 0, record.get("height") or 0) if record else (0, 0)
        if not (x < right <= width + 1 and y < bottom <= height + 1):
            return
        outside += x + right > 1.1 * width or y + bottom > 1.1 * height
    if outside >= max(len(boxes) / 5, 2):
        cause = f"The boxes in {instances.path} seem to be two corners: otherwise {outside:,} leave their photograph."
        raise InputError(cause, remedy)

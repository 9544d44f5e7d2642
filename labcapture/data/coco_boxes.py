"""Choosing the boxes of a COCO data set, and giving each its photograph, its own split and a unique id."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import xxhash

from labcapture.data import coco_file
from labcapture.data.build import Skipped
from labcapture.data.coco_file import Category, Id, ImageRecord, Instances, Rectangle, key
from labcapture.data.coco_paths import Found, Locator, leaves_folder, parts_of
from labcapture.data.images import natural_key
from labcapture.data.listing import read_folders
from labcapture_hardware.base.progress import Progress

_COCO_NAME = re.compile(r"(?:COCO_[a-z]+2014_)?(\d{12})\.jpg")


class _Crop(NamedTuple):
    id: str
    rectangle: Rectangle
    category: Category
    rotated: bool


@dataclass
class Photograph:
    file: Path  # the annotation file
    record: ImageRecord
    split: str
    crops: list[_Crop] = field(default_factory=list)
    found: Found | None = None
    source: str = ""

    @property
    def path(self) -> Path:
        assert self.found
        return self.found.path

    def skip(self, reason: str, detail: str = "") -> list[Skipped]:
        return [Skipped(crop.id, reason, detail) for crop in self.crops]


def choose_boxes(
    files: list[Path], folder: Path, min_box_px: int, resplit: bool, progress: Progress
) -> tuple[list[Photograph], list[Skipped], str]:
    """Return the photographs with their crops, the skipped boxes, and a fingerprint of the annotations."""
    pooled = coco_file.is_papers_layout(files)
    photographs: list[Photograph] = []
    skipped: list[Skipped] = []
    names, digest = [], xxhash.xxh3_128()
    for file in progress.track(files, "Reading the annotations", len(files)):
        instances = coco_file.read_instances(file)
        photographs += _select(instances, coco_file.split_of_file(file, folder), min_box_px, skipped)
        names += [record["file_name"] for record in instances.images.values()]
        digest.update(instances.fingerprint.encode())
        del instances  # it may take gigabytes
    photographs = _locate(photographs, Locator(folder, names), len(files) == 1, skipped)
    _name_sources(photographs, folder)
    _settle_own_splits(photographs, folder, keep=not (resplit or pooled))
    photographs = _without_repeats(photographs, pooled, skipped)
    _make_ids_unique(photographs, folder)
    return photographs, skipped, digest.hexdigest()


def _select(instances: Instances, split: str, min_box_px: int, skipped: list[Skipped]) -> list[Photograph]:
    too_small = f"not over {min_box_px} px in both width and height"
    chosen: dict[Id, Photograph] = {}
    for number, box in enumerate(instances.boxes, 1):
        rectangle = coco_file.rectangle_of(box) if "attributes" in box else box["bbox"]
        name = f"{box['image_id']}_{box.get('id', number)}"
        if box.get("iscrowd"):
            skipped.append(Skipped(name, "marked as a crowd"))
        elif not rectangle or isinstance(rectangle, str):
            skipped.append(Skipped(name, "without a box"))
        elif rectangle[2] <= min_box_px or rectangle[3] <= min_box_px:
            skipped.append(Skipped(name, too_small, f"{rectangle[2]:g} x {rectangle[3]:g}"))
        else:
            image_id, category = key(box["image_id"]), instances.categories.get(key(box["category_id"]))
            if image_id not in instances.images or category is None:
                skipped.append(Skipped(name, "with an unlisted photograph or category"))
                continue
            photograph = chosen.setdefault(image_id, Photograph(instances.path, instances.images[image_id], split))
            name = f"{image_id}_{key(box.get('id', number))}"
            photograph.crops.append(_Crop(name, rectangle, category, bool(coco_file.rotation_deg(box))))
    for photograph in chosen.values():
        if len(photograph.crops) > 1:
            photograph.crops.sort(key=lambda crop: natural_key(crop.id))
    return [chosen[name] for name in sorted(chosen, key=lambda name: (isinstance(name, str), name))]


def _locate(
    photographs: list[Photograph], locator: Locator, one_file: bool, skipped: list[Skipped]
) -> list[Photograph]:
    splits = {one.file: one.split for one in photographs}
    folders = {file: locator.folders(file, split, one_file) for file, split in splits.items()}
    for one in photographs:
        one.found = locator.find(one.record["file_name"], folders[one.file])
    meanings = {(one.found.path, one.record["file_name"]) for one in photographs if one.found}
    claims = Counter(path for path, _ in meanings)
    located = []
    for one in photographs:
        name = one.record["file_name"]
        if one.found and not (one.found.shortened and claims[one.found.path] > 1):
            located.append(one)
            continue
        outside = "with a photograph outside the data set's folder"
        detail = f"{name} and another name both lead to {one.found.path}." if one.found else ""
        reason = outside if leaves_folder(name) else "with a missing or unreadable photograph"
        skipped += one.skip(reason, detail or locator.tried(name, folders[one.file]))
    return located


def _name_sources(photographs: list[Photograph], folder: Path) -> None:
    """`source` identifies a photograph: by its `file_name` if that does, else by its path in the data set."""
    pairs = {(one.record["file_name"], one.path) for one in photographs}
    unique = len(pairs) == len({name for name, _ in pairs}) == len({path for _, path in pairs})
    by_name = unique and not any(one.found and one.found.shortened for one in photographs)
    for one in photographs:
        one.source = "/".join(parts_of(one.record["file_name"]) if by_name else one.path.relative_to(folder).parts)


def _settle_own_splits(photographs: list[Photograph], folder: Path, keep: bool) -> None:
    """One annotation file may list photographs in several split folders."""
    if keep and not any(one.split for one in photographs):
        paths = [one.path.relative_to(folder).as_posix() for one in photographs]
        for one, (split, _) in zip(photographs, read_folders(paths), strict=True):
            one.split = split
    for one in () if keep else photographs:
        one.split = ""


def _without_repeats(photographs: list[Photograph], pooled: bool, skipped: list[Skipped]) -> list[Photograph]:
    """Drop boxes that are listed again, as in `all.json` beside `train.json`, or in COCO 2014 beside COCO 2017."""
    seen: dict[object, list[tuple[Photograph, str]]] = {}
    for one in sorted(photographs, key=lambda one: not one.split):
        official = _COCO_NAME.fullmatch(one.record["file_name"]) if pooled else None
        crops, one.crops = one.crops, []
        for crop in crops:
            same = (official[1], crop.id) if official else one.source, crop.rectangle, crop.category["name"]
            earlier = seen.setdefault(same, [])
            if any(name == crop.id if was.file == one.file else one.split in ("", was.split) for was, name in earlier):
                skipped.append(Skipped(crop.id, "listed twice"))
            else:
                earlier.append((one, crop.id))
                one.crops.append(crop)
    return [one for one in photographs if one.crops]


def _make_ids_unique(photographs: list[Photograph], folder: Path) -> None:
    """If ids restart in each file, all begin with their file's name. If they repeat within one, they are numbered."""
    owners = {(crop.id, one.file) for one in photographs for crop in one.crops}
    prefixes = dict.fromkeys({one.file for one in photographs}, "")
    if len({name for name, _ in owners}) < len(owners):
        for file in prefixes:
            words = re.split(r"[\W_]+", file.relative_to(folder).with_suffix("").as_posix())
            common = ("", "annotations", "instances", "coco")
            prefixes[file] = "".join(f"{word}_" for word in words if word.lower() not in common)
    counts: Counter[str] = Counter()
    for one in photographs:
        for index, crop in enumerate(one.crops):
            name = prefixes[one.file] + crop.id
            counts[name] += 1
            one.crops[index] = crop._replace(id=name if counts[name] == 1 else f"{name}~{counts[name]}")

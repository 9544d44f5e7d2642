"""`dataset coco` on an annotation file as large as COCO's own, and splits and manifests at 500,000 rows."""

import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from _side_by_side import SHARED_DATA, command, report, seconds
from labcapture.data.coco import build_coco_set
from labcapture.data.imageset import create_set, open_set
from labcapture.data.provenance import Provenance
from labcapture.data.splits import assign_splits

PHOTOGRAPHS, BOXES, LARGE_BOXES = 118_000, 860_000, 2_000


def write_large_coco(root: Path) -> Path:
    """Few of the boxes are large, so reading the annotations dominates the time. All photographs are identical."""
    rng = np.random.default_rng(0)
    (root / "train2017").mkdir(parents=True)
    (root / "annotations").mkdir()
    photograph = cv2.imencode(".jpg", cv2.resize(rng.integers(0, 256, (60, 80, 3), np.uint8), (640, 480)))[1]
    for index in range(LARGE_BOXES):
        (root / "train2017" / f"{index:012d}.jpg").write_bytes(photograph.tobytes())
    images = [{"id": i, "file_name": f"{i:012d}.jpg", "width": 640, "height": 480} for i in range(PHOTOGRAPHS)]
    categories = [{"id": i, "name": f"class {i}"} for i in range(80)]
    outlines = [json.dumps([rng.uniform(0, 480, 52).round(2).tolist()]) for _ in range(100)]
    path = root / "annotations" / "instances_train2017.json"
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"images": {json.dumps(images)}, "categories": {json.dumps(categories)}, "annotations": [')
        for i in range(BOXES):
            side = 300.5 if i < LARGE_BOXES else 40.25
            file.write(
                f'{"," * (i > 0)}{{"segmentation": {outlines[i % 100]}, "area": 702.1, "iscrowd": 0, "id": {i}, '
                f'"image_id": {i % PHOTOGRAPHS}, "bbox": [10.5, 20.25, {side}, {side}], "category_id": {i % 80}}}'
            )
        file.write("]}")
    return path


def plain_crops(root: Path):
    """The baseline: a simple script with json and Pillow."""
    crops = []
    for path in (root / "annotations").glob("instances_*.json"):
        instances = json.loads(path.read_bytes())
        names = {image["id"]: image["file_name"] for image in instances["images"]}
        for box in instances["annotations"]:
            x, y, width, height = box["bbox"]
            if min(width, height) > 256 and not box.get("iscrowd"):
                with Image.open(root / path.stem.removeprefix("instances_") / names[box["image_id"]]) as image:
                    crop = image.convert("RGB").crop((x, y, x + width, y + height)).resize((256, 256))
                crops.append(np.asarray(crop).mean(axis=2).astype(np.uint8))
    return crops


def manifest_seconds(out: Path, count: int):
    rng = np.random.default_rng(0)
    labels, sources = (
        [f"class {i}" for i in rng.zipf(1.5, count) % 80],
        [f"{i}.jpg" for i in rng.integers(0, count, count)],
    )
    rows = [{"id": f"image_{i}", "label": labels[i], "source": sources[i]} for i in range(count)]

    def write():
        with create_set(out, rows, (8, 8), np.uint8, Provenance()):
            pass

    jobs = {"split": lambda: assign_splits(labels, sources), "write": write, "open": lambda: open_set(out)}
    return {name: seconds(job) for name, job in jobs.items()}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if (SHARED_DATA / "coco").is_dir():
            ours_s = seconds(lambda: build_coco_set(SHARED_DATA / "coco", folder / "sample"))
            report("COCO sample", ours_s, "json and Pillow", seconds(lambda: plain_crops(SHARED_DATA / "coco")), 2)
        size_mb = write_large_coco(folder / "coco").stat().st_size / 1e6
        ours_s = seconds(lambda: command("dataset", "coco", folder / "coco", "--out", folder / "large"))
        name = f"dataset coco, {size_mb:.0f} MB, {BOXES:,} boxes, {len(open_set(folder / 'large')):,} crops"
        report(name, ours_s, "json and Pillow", seconds(lambda: plain_crops(folder / "coco")))
        small, large = (manifest_seconds(folder / str(count), count) for count in (50_000, 500_000))
        for job, small_s in small.items():
            growth = large[job] / small_s
            print(f"{job}: 50,000 rows {small_s:.2f} s; 500,000 rows {large[job]:.2f} s; {growth:.1f}x (linear is 10x)")


if __name__ == "__main__":
    main()

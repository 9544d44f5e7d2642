import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from labcapture.data.coco import build_coco_set
from labcapture.data.folder import build_folder_set
from labcapture.data.imageset import open_set
from labcapture.data.samples import build_sample_set
from labcapture_hardware.base.errors import Cancelled
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import read_table

PHOTOGRAPH = np.random.default_rng(0).integers(0, 256, (540, 600, 3), np.uint8)
GREY = PHOTOGRAPH[:32, :32, 0]


def box(number, bbox=(10, 20, 512, 512), image_id=1, **more):
    return {"id": number, "image_id": image_id, "category_id": 7, "bbox": bbox, "segmentation": [[1.5, 2]], **more}


def write_coco(boxes, files=("a.png",)):
    Path("coco/annotations").mkdir(parents=True)
    Path("coco/val2017").mkdir()
    Image.fromarray(PHOTOGRAPH).save("coco/val2017/a.png", compress_level=0)
    images = [{"id": n + 1, "file_name": name, "width": 600, "height": 540} for n, name in enumerate(files)]
    instances = {"images": images, "annotations": boxes, "categories": [{"id": 7, "name": "person"}]}
    Path("coco/annotations/instances_val2017.json").write_text(json.dumps(instances, indent=1), encoding="utf-8-sig")


def skipped():
    return {row[0]: row[1] for row in read_table(Path("set/skipped.csv"), "item").rows}


@pytest.mark.parametrize("color", [False, True])
def test_a_crop_is_its_box_resized_and_grey_is_the_unweighted_mean(cli, color):
    write_coco([box(1)])
    assert cli("dataset", "coco", "coco", "--out", "set", *["--color"] * color)[0] == 0
    halved = PHOTOGRAPH[20:532, 10:522].reshape(256, 2, 256, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(open_set("set").raw(0), halved if color else halved.mean(axis=2), atol=0.501)
    assert open_set("set").rows(0) == {
        "id": "1_1",
        "split": "train",
        "label": "person",
        "source": "a.png",
        "category": "",
    }


def test_every_box_is_kept_or_listed_with_its_reason():
    crowd = box(3, iscrowd=1, segmentation={"counts": [1, 2], "size": [540, 600]})
    boxes = [box(1, (0, 0, 256.1, 257)), box(2, (0, 0, 256, 400)), crowd, box(4, (400, 0, 300, 300))]
    boxes += [box(5, image_id=2), box(6, image_id=3), box(7, image_id=4), box(8, image_id=9)]
    write_coco(boxes, ["a.png", "absent.png", "../val2017/a.png", "small.png"])
    Image.fromarray(GREY).save("coco/val2017/small.png")
    assert build_coco_set(Path("coco"), Path("set")).count == len(open_set("set")) == 1
    words = {"1_2": "not over 256", "1_3": "crowd", "1_4": "extending outside", "2_5": "missing"}
    words |= {"3_6": "outside the data set", "4_7": "size differs", "9_8": "unlisted"}
    assert {item: words[item] in reason for item, reason in skipped().items()} == dict.fromkeys(words, True)


def test_bad_coco_input_exits_with_its_cause(cli):
    assert cli("dataset", "coco", "nowhere", "--out", "set")[0] == 2
    write_coco([box(1, (0, 0, 9, 9))])
    path = Path("coco/annotations/instances_val2017.json")
    valid = path.read_bytes()
    for content, cause in [(valid, "not over 256"), (valid[:-40], "EOF"), (valid.replace(b"bbox", b"box"), "0.bbox")]:
        path.write_bytes(content)
        status, printed = cli("dataset", "coco", "coco", "--out", "set")
        assert (status, cause in printed, Path("set").exists()) == (2, True, False)


def test_the_coco_sample_gives_the_known_counts(shared):
    build_coco_set(shared / "data/coco", Path("set"), size_px=32)
    found = open_set("set")
    assert (len(found), found.labels.count("person"), len(set(found.labels))) == (639, 198, 62)
    assert len(set(zip(found.sources, found.splits, strict=True))) == len(set(found.sources))
    np.testing.assert_allclose([found.splits.count(name) for name in ("train", "val", "test")], [429, 138, 72], atol=5)


def test_a_folder_gives_labels_and_lists_what_it_skips(cli):
    for name in ["cat/2.png", "cat/10.PNG", "=dog/é.tif"]:
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(GREY).save(Path("photos", name))
    Path("photos/cat/cut.png").write_bytes(Path("photos/cat/2.png").read_bytes()[:200])
    for name in ["notes.txt", "Thumbs.db", "cat/._2.png", "empty.jpg"]:
        Path("photos", name).touch()
    status, printed = cli("dataset", "folder", "photos", "--out", "set", "--size", 32)
    found = open_set("set")
    assert (status, found.ids, found.labels) == (0, ["é", "2", "10"], ["=dog", "cat", "cat"])
    np.testing.assert_array_equal(found.images, np.stack([GREY] * 3), strict=True)
    assert sorted(skipped()) == ["cat/cut.png", "empty.jpg", "notes.txt"]
    assert "Skipped 3" in printed
    assert cli("dataset", "folder", "photos", "--out", "set")[0] == 2


@pytest.mark.parametrize(
    ("white", "bits", "scale"), [(65535, None, 1), (4095, None, 1), (1023, 10, 1), (4095, 16, 1 / 16)]
)
def test_16_bit_files_are_scaled_by_their_bit_depth(white, bits, scale):
    Path("photos").mkdir()
    tifffile.imwrite("photos/a.tif", np.rint(GREY / 255 * white).astype(np.uint16))
    summary = build_folder_set(Path("photos"), Path("set"), size_px=32, bits=bits)
    np.testing.assert_allclose(open_set("set").read([0])[0], GREY / 255 * scale, atol=1e-3)
    assert ("12-bit" in str(summary)) == (white == 4095 and bits is None)


def test_unexpected_pixel_ranges_are_reported():
    Path("photos").mkdir()
    for name, pixels in {"full": GREY * np.uint16(257), "dim": GREY * np.uint16(16), "float": GREY * 1.0}.items():
        tifffile.imwrite(f"photos/{name}.tif", pixels)
    assert "dim.tif" in build_folder_set(Path("photos"), Path("set")).notes[0]
    assert "above white" in skipped()["float.tif"]


def test_samples_are_distinct_seeded_and_have_people_in_every_split():
    build_sample_set(Path("a"), 30, size_px=32)
    build_sample_set(Path("b"), 30, size_px=32)
    found = open_set("a")
    assert found.fingerprint() == open_set("b").fingerprint()
    assert len({image.tobytes() for image in found.images}) == 30
    assert len({(split, label == "person") for split, label in zip(found.splits, found.labels, strict=True)}) == 6


def test_a_cancelled_build_leaves_nothing():
    progress = Progress()
    progress.changed = lambda: progress.done == 3 and progress.cancel()
    with pytest.raises(Cancelled):
        build_sample_set(Path("set"), 10, size_px=16, progress=progress)
    assert not list(Path().iterdir())

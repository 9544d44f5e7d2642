"""COCO as annotation tools export it. Each photograph is one grey level, so a crop shows where it came from."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from PIL import ExifTags, Image, ImageOps

from labcapture.data.coco import build_coco_set
from labcapture.data.coco_paths import Locator
from labcapture.data.imageset import open_set
from labcapture_hardware.base.errors import InputError

CATEGORIES = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]


def photograph(name, level):
    Path("in", name).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.full((24, 32), level, np.uint8) if np.isscalar(level) else level
    Image.fromarray(pixels).save(Path("in", name))


def annotations(name, files, categories=CATEGORIES, image=None, encoding="utf-8", **box):
    images = [{"id": n, "file_name": file, "width": 32, "height": 24} | (image or {}) for n, file in enumerate(files)]
    boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [2, 2, 10, 8]} | box for n in range(len(files))]
    Path("in", name).parent.mkdir(parents=True, exist_ok=True)
    Path("in", name).write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": categories}), encoding
    )


def build(root="in", **options):
    return build_coco_set(root, "set", **{"size_px": 8, "min_box_px": 0, "overwrite": True} | options)


def crops(root="in", **options):
    build(root, **options)
    with open_set("set") as found:
        return {int(found.raw(row).mean()): (found.splits[row], found.labels[row]) for row in range(len(found))}


@pytest.mark.parametrize(
    ("file", "name", "stored"),
    [
        ("annotations/instances_default.json", "a.png", "images/a.png"),
        ("annotations/instances_default.json", "day1\\a.png", "images/default/day1/a.png"),
        ("Annotations/boxes.JSON", "A.PNG", "JPEGImages/a.png"),
        ("annotations/boxes.json", "../pictures/a.png", "pictures/a.png"),
        ("export/_annotations.coco.json", "./a.png", "export/a.png"),
        ("labels.json", "a.png", "any name/a.png"),
        ("result.json", "images\\1/90fbb0c7-a.png", "images/90fbb0c7-a.png"),
        ("result.json", "..\\..\\label-studio\\media\\upload\\4\\cb0618f6-a.png", "images/cb0618f6-a.png"),
        ("result.json", "/data/upload/4/cb0618f6-a.png", "images/a.png"),
        ("result.json", "/data/local-files/?d=lab/my%20a.png", "lab/my a.png"),
        ("result.json", "https://bucket.invalid/lab/a.png?signature=1/2", "images/a.png"),
        ("result.json", "C:\\Users\\me\\e\u0301.png", "\u00e9.png"),
    ],
)
def test_a_photograph_is_found_where_tools_put_it(file, name, stored):
    annotations(file, [name])
    photograph(stored, 70)
    assert crops() == crops(Path("in", file)) == {70: ("train", "cat")}


@pytest.mark.parametrize(
    ("file", "stored"),
    [
        ("{}/_annotations.coco.json", "{}/1.png"),
        ("annotations/instances_{}.json", "images/{}/1.png"),
        ("{}/labels.json", "{}/data/1.png"),
        ("{}_boxes.json", "{}/1.png"),
    ],
)
def test_each_file_has_its_own_split_ids_names_and_categories(file, stored):
    swapped = [{"id": 1, "name": " dog\u00a0"}, {"id": 2, "name": "cat"}]
    for level, split, categories in [(10, "Train", CATEGORIES), (20, "valid", swapped), (30, "TEST", CATEGORIES)]:
        annotations(file.format(split), ["1.png"], categories)
        photograph(stored.format(split), level)
    assert crops() == {10: ("train", "cat"), 20: ("val", "dog"), 30: ("test", "cat")}
    assert (len(set(open_set("set").sources)), open_set("set").provenance.findings) == (3, ())
    assert crops(resplit=True)[20] == ("train", "dog")


def test_the_papers_files_are_pooled_and_a_copy_joins_its_original():
    rng = np.random.default_rng(0)
    pictures = rng.integers(0, 256, (12, 24, 32), np.uint8)
    for split, shift in [("train2017", 0), ("val2017", 12)]:
        annotations(f"annotations/instances_{split}.json", [f"{n}.png" for n in range(12)], bbox=[shift, 2, 10, 8])
        for n in range(12):
            photograph(f"{split}/{n}.png", pictures[n])
    assert min(build().splits.values()) > 0
    assert open_set("set").splits[:12] == open_set("set").splits[12:]


def test_a_file_of_all_boxes_beside_the_splits_adds_nothing():
    for name, files in {"all": ["a.png", "b.png"], "train": ["a.png"], "test": ["b.png"]}.items():
        annotations(f"{name}.json", files)
    photograph("images/a.png", 10)
    photograph("images/b.png", 20)
    assert (crops(), build().count) == ({10: ("train", "cat"), 20: ("test", "cat")}, 2)


@pytest.mark.parametrize(
    "form",
    [
        {"image": {"id": "a 1"}, "image_id": "a 1", "id": "x"},
        {"image_id": "0", "category_id": 1.0, "iscrowd": None},
        {"image": {"width": None, "height": None}, "attributes": []},
        {"image": {"width": "32", "height": 24.0}, "bbox": ["2", "2.0", "10", "8"]},
        {"bbox": "[2, 2, 10, 8]", "encoding": "utf-16"},
        {"bbox": [3, 1, 8, 10], "attributes": {"rotation": 90, "occluded": False}},
    ],
)
def test_other_spellings_give_the_same_crop(form):
    photograph("a.png", np.pad(np.full((8, 10), 200, np.uint8), [(2, 14), (2, 20)]))
    annotations("boxes.json", ["a.png"], **form)
    assert list(crops()) == [200]


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"image": {"id": 7}}, "image id 7 to both a.png and b.png"),
        ({"categories": [*CATEGORIES, {"id": "1", "name": "fox"}]}, "category id 1 to both cat and fox"),
        ({"bbox": [0.1, 0.1, 0.5, 0.5]}, "fractions"),
        ({"bbox": [20, 10, 30, 22]}, "two corners"),
        ({"bbox": "2,5 2,5 10,5 8,5"}, "four numbers"),
    ],
)
def test_a_file_with_two_readings_is_refused(form, cause):
    annotations("boxes.json", ["a.png", "b.png"], **form)
    with pytest.raises(InputError, match=cause):
        build()


def test_other_json_files_are_ignored_but_a_truncated_split_is_refused():
    photograph("a.png", 10)
    annotations("labels_train.json", ["a.png"], caption="a cat")
    Path("in/predictions.json").write_text('[{"image_id": 0, "bbox": [1, 2, 3, 4]}]')
    assert crops() == {10: ("train", "cat")}
    Path("in/val.json").write_text(Path("in/labels_train.json").read_text()[:50])
    with pytest.raises(InputError, match=r"val\.json"):
        build()


def test_a_missing_photograph_is_never_replaced_by_another_of_its_name():
    annotations("annotations/instances_val.json", ["day1/a.png", "day2/a.png", "b.png", str(Path("c.png").absolute())])
    for name in ["val/a.png", "train/b.png", "../c.png"]:
        photograph(name, 10)
    with pytest.raises(InputError, match="No image") as refusal:
        build()
    assert str(Path("in/val/day1/a.png")) in refusal.value.cause


@pytest.mark.parametrize("boxes_on", ["stored", "upright"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_recorded_size_decides_an_exif_rotation_or_the_box_is_listed(orientation, boxes_on):
    def with_exif(image):
        image.getexif()[ExifTags.Base.Orientation] = orientation
        return image

    stored = with_exif(Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32), np.uint8)))
    annotated = stored if boxes_on == "stored" else ImageOps.exif_transpose(stored)
    annotations(
        "boxes.json", ["a.png"], image={"width": annotated.width, "height": annotated.height}, bbox=[2, 3, 8, 8]
    )
    stored.save("in/a.png", exif=stored.getexif())
    if orientation in (2, 3, 4):
        with pytest.raises(InputError, match=f"(?s)ambiguous.*orientation {orientation}"):
            build()
    build(boxes_on=boxes_on if orientation in (2, 3, 4) else None)
    crop = Image.fromarray(np.asarray(annotated)[3:11, 2:10])
    expected = ImageOps.exif_transpose(with_exif(crop)) if boxes_on == "stored" else crop
    np.testing.assert_array_equal(open_set("set").raw(0), expected)


def test_no_file_name_leads_out_of_the_data_sets_folder():
    photograph("images/a.png", 10)
    photograph("../a.png", 20)
    pieces = ["..", "/", "\\", "%2e%2e", "%2F", "?d=", "C:", "images", "a.png", "\0", "x" * 300, str(Path.cwd())]

    @settings(derandomize=True, max_examples=100, deadline=None)
    @given(st.lists(st.sampled_from(pieces), max_size=6).map("".join))
    def check(start):
        name = f"{start}a.png"
        found = Locator(Path("in"), [name]).find(name, [Path("in/images"), Path("in")])
        assert found is None or found.path == Path("in/images/a.png")

    check()

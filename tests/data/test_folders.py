"""Split folders, and TIFF files whose pages are not all images."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from labcapture.data.folder import build_folder_set
from labcapture.data.images import count_pages, read_image, read_pages
from labcapture.data.imageset import open_set
from labcapture.data.listing import read_folders
from labcapture.data.pixels import to_unit

PLANES = np.random.default_rng(0).integers(0, 65536, (2, 3, 32, 48), np.uint16)
RGB = np.moveaxis(PLANES, 1, -1)
SCENE = np.asarray(Image.fromarray((PLANES[0, 0, :4, :6] >> 8).astype(np.uint8)).resize((96, 64)))


@pytest.mark.parametrize(
    "meanings",
    [
        {"Train/cat": "train cat", "VALID/Cat": "val cat", "test/dog/day1": "test dog"},
        {"training": "train ", "Validation": "val ", "test_set": "test "},
        {"cat/train": "train cat", "cat/val/day1": "val cat", "dog/test": "test dog"},
        {"pets/train/cat": "train cat", "pets/test/dog": "test dog"},
        {"train/images": "train ", "valid/images": "val "},
        {"images/train": "train ", "images/val": "val "},
        {"test/cat": "test cat", "": " "},
        {"train/train": "train train", "train/bus": "train bus", "val/train": "val train"},
        {"train/train": "train train", "train/val": "val train", "bus/train": "train bus", "bus/val": "val bus"},
        {"train/A": "train A", "train/a": "train a", "val/a": "val a", "extra": " extra"},
        {"train/train/cat": "train cat", "train/train/dog": "train dog", "val/cat": "val cat", "test/test": "test "},
        {"dev/cat": " cat", "train/cat": "train cat", "test/cat": "test cat"},
        {"bus": " bus", "train": " train"},
        {"test1": " test1", "test2": " test2", "value": " value"},
    ],
)
def test_folders_give_splits_and_labels(meanings):
    found = read_folders([f"{folder}/1.png".lstrip("/") for folder in meanings])
    assert [" ".join(meaning) for meaning in found] == list(meanings.values())


def test_a_folders_own_splits_are_kept_unless_asked(cli):
    for n, folder in enumerate(["train/cat"] * 3 + ["Valid/cat"] * 6 + ["extra"]):
        Path("in", folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(SCENE * 0 + n).save(f"in/{folder}/{n}.png")
    assert cli("dataset", "folder", "in", "--out", "kept", "--size", 8)[0] == 0
    assert open_set("kept").splits == open_set("in").splits == ["", *["train"] * 3, *["val"] * 6]
    assert [finding.code for finding in open_set("kept").provenance.findings] == ["empty-split", "no-split"]
    assert cli("dataset", "folder", "in", "--out", "new", "--size", 8, "--resplit")[0] == 0
    assert (set(open_set("new").splits), open_set("new").labels[1:]) == ({"train", "val", "test"}, ["cat"] * 9)


def luts(*order):
    return [np.outer(np.eye(3)[colour], np.arange(256)).astype(np.uint8) for colour in order]


@pytest.mark.parametrize(
    ("planes", "options", "expected"),
    [
        (PLANES[0], {"imagej": True, "metadata": {"mode": "composite"}}, RGB[:1]),
        (PLANES[0, ::-1], {"imagej": True, "metadata": {"mode": "composite", "LUTs": luts(2, 1, 0)}}, RGB[:1]),
        (PLANES, {"imagej": True, "metadata": {"axes": "TCYX"}}, RGB),
        (PLANES[0], {"imagej": True, "metadata": {"axes": "ZYX"}}, PLANES[0]),
        (PLANES[0, :2], {"imagej": True}, [np.rint(PLANES[0, :2].mean(axis=0))]),
        (np.tile(PLANES[0], (3, 1, 1)), {"imagej": True}, np.tile(PLANES[0], (3, 1, 1))),
        (PLANES, {"ome": True, "metadata": {"axes": "ZCYX"}}, RGB),
        (PLANES.swapaxes(0, 1), {"ome": True, "metadata": {"axes": "CTYX"}}, RGB),
        (PLANES[0, ::-1], {"ome": True, "metadata": {"Channel": {"Color": [65535, 16711935, -16776961]}}}, RGB[:1]),
        (PLANES[0], {"metadata": {"axes": "CYX"}}, RGB[:1]),
    ],
)
def test_channels_are_one_image(planes, options, expected):
    tifffile.imwrite("a.tif", planes, photometric="minisblack", **options)
    np.testing.assert_array_equal(list(read_pages(Path("a.tif"), range(count_pages(Path("a.tif"))))), expected)


@pytest.mark.parametrize(
    "pages",
    [[(1, 0), (4, 1)], [(4, 1), (1, 0)], [(1, 0), (2, 1), (4, 1)], [(1, 0), (2, 0), (4, 0)]],
    ids=["thumbnail", "thumbnail first", "pyramid", "unmarked pyramid"],
)
def test_a_smaller_version_is_no_image(pages):
    with tifffile.TiffWriter("a.tif") as tiff:
        for step, reduced in pages:
            tiff.write(SCENE[::step, ::step], subfiletype=reduced, metadata=None)
    np.testing.assert_array_equal(read_image(Path("a.tif")), SCENE)


def test_a_smaller_page_with_another_picture_is_an_image():
    Image.fromarray(SCENE).save("a.tif", save_all=True, append_images=[Image.fromarray(SCENE[::-2, ::2])])
    assert count_pages(Path("a.tif")) == 2


def test_grey_is_reported_only_if_it_loses_the_picture():
    Path("in").mkdir()
    for channels, codes in [([SCENE, SCENE // 2, SCENE], []), ([SCENE, ~SCENE, SCENE * 0], ["colour-lost"])]:
        Image.fromarray(np.dstack(channels)).save("in/a.png")
        assert [finding.code for finding in build_folder_set("in", "set", size_px=8, overwrite=True).findings] == codes


def test_every_float16_value_is_converted_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for image in (values, values.reshape(4, 128, 128)[:, ::2], values[:-1].reshape(257, 85, 3), values[:4]):
        np.testing.assert_array_equal(to_unit(image), image.astype(np.float32), strict=True)

from pathlib import Path

import cv2
import numpy as np
import pytest
import scipy.linalg
import skimage.data

from labcapture.data import copies
from labcapture.data.copies import copy_groups, groups_of
from labcapture.data.folder import build_folder_set
from labcapture.data.imageset import open_set
from labcapture.data.listing import list_folder
from labcapture.data.samples import build_sample_set

CAMERA = skimage.data.camera()
PHOTOGRAPHS = [CAMERA[::2, ::2], skimage.data.coins(), CAMERA[100:260, 180:340]]
CHANGES = {
    "re-encoded": lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 0),
    "resized": lambda image: cv2.resize(image, (100, 90), interpolation=cv2.INTER_AREA),
    "cropped": lambda image: image[len(image) // 20 :, : -len(image) // 14],
    "brightened": lambda image: cv2.convertScaleAbs(image, alpha=1.15, beta=10),
    "16-bit colour": lambda image: np.dstack([image.astype(np.uint16) * 257] * 3),
}


def groups(images):
    return groups_of(images.__getitem__, range(len(images))).tolist()


def smooth(seed):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (6, 8), np.uint8), (64, 48), None, 0, 0, 2)


def save(images):
    for name, image in images.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"in/{name}", image)


def written(text):
    return cv2.putText(np.zeros((128, 128), np.uint8), text, (5, 80), cv2.FONT_HERSHEY_SIMPLEX, 1.2, 255, 2)


def dot(x, radius_px):
    return cv2.circle(np.zeros((256, 256), np.uint8), (x, 100), radius_px, 255, -1)


def on_one_background(seed):
    image = PHOTOGRAPHS[0].copy()
    image[100:148, 100:164] = smooth(seed)
    return image


LOOK_ALIKES = {
    "faces": lambda: list(skimage.data.lfw_subset()[:40].astype(np.float32)),
    "numbers": lambda: [written(f"No {n:02}") for n in range(30)],
    "dots": lambda: [dot(100 + 2 * n, 6) for n in range(10)] + [dot(n, 0) for n in range(10)],
    "hadamard": lambda: [np.float32(np.outer(row, row) > 0) for row in scipy.linalg.hadamard(128)[:20]],
    "fringes": lambda: [np.tile(np.cos(np.arange(64, dtype=np.float32) / 3 + n / 3), (64, 1)) for n in range(12)],
    "dark": lambda: [smooth(n) // 50 for n in range(20)],
    "flat": lambda: [np.full((16, 16), n, np.uint8) for n in range(10)],
    "objects": lambda: [on_one_background(n) for n in range(10)],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_picture_is_grouped_with_its_original(change):
    assert groups([*PHOTOGRAPHS, *map(CHANGES[change], PHOTOGRAPHS)]) == [0, 1, 2] * 2


@pytest.mark.parametrize("kind", LOOK_ALIKES)
def test_pictures_that_only_look_alike_stay_apart(kind):
    images = LOOK_ALIKES[kind]()
    assert groups([*images, images[3].copy()]) == [*range(len(images)), 3]


def test_the_frames_of_a_pan_are_one_group():
    assert set(groups([CAMERA[100:260, 150 + 3 * n : 310 + 3 * n] for n in range(20)])) == {0}


def test_a_large_set_is_searched_in_parts_from_a_file(monkeypatch):
    monkeypatch.setattr(copies, "_MAX_SEARCHED", 70)
    monkeypatch.setattr(copies, "_MAX_MEMORY_BYTES", 10_000)
    images = [smooth(n) for n in range(80)]
    assert groups([*images, *map(CHANGES["resized"], images)]) == list(range(80)) * 2


@pytest.mark.parametrize("size_px", [8, 128])
def test_copies_under_other_names_and_labels_share_a_split(size_px):
    save({f"a/{n}.png": smooth(n) for n in range(12)} | {f"b/x{n}.jpg": smooth(n)[2:, 2:] for n in range(12)})
    summary, splits = build_folder_set("in", "set", size_px=size_px), open_set("set").splits
    assert (splits[:12], len(set(splits)), summary.findings) == (splits[12:], 3, ())
    assert "12 pictures are copies" in str(summary)
    assert list_folder(Path("in")).splits(open_set("in").raw) == (splits, ())


def test_roboflows_mirrored_versions_share_a_new_split():
    save({f"train/{n}_jpg.rf.{flip + 1:032x}.png": cv2.flip(smooth(n), flip) for n in range(6) for flip in (0, 1)})
    build_folder_set("in", "set", size_px=8, resplit=True)
    assert open_set("set").splits[::2] == open_set("set").splits[1::2]


def test_copies_that_empty_a_split_are_reported():
    save({f"{n}.png": smooth(n % 2) for n in range(12)})
    assert "no test images" in str(build_folder_set("in", "set", size_px=8))
    assert [finding.code for finding in open_set("set").provenance.findings] == ["empty-split"]


def test_overlap_in_a_sources_own_splits_is_a_finding():
    save({"train/a.png": smooth(0), "train/b.png": smooth(1), "val/c.png": smooth(2), "test/d.jpg": smooth(0)})
    assert "d (test) and a (train)" in str(build_folder_set("in", "set", size_px=8))
    assert [(finding.code, finding.value) for finding in open_set("set").provenance.findings] == [("split-overlap", 1)]
    assert build_folder_set("in", "again", size_px=8, resplit=True).findings == ()


def test_the_sample_sets_splits_share_photographs():
    assert [finding.code for finding in build_sample_set("set", 30, size_px=16).findings] == ["split-overlap"]
    assert len(set(copy_groups(open_set("set")).tolist())) == 9

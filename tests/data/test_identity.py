"""Rows find their images, and sets find their source, by content."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.linalg import hadamard

from labcapture.data.imageset import create_set, open_set, pair_ids
from labcapture.data.provenance import Provenance
from labcapture_hardware.base.errors import InputError, LabError

COUNT = 16
SHUFFLED = np.random.default_rng(0).permutation(COUNT)
PATTERNS = (255 * (hadamard(1024)[np.arange(1, 4, 2)[:, None] + 32 * np.arange(8)] > 0)).astype(np.uint8)
CONVERSIONS = {
    "as it was": lambda images: images,
    "float": lambda images: images / 255,
    "16 bits with gamma": lambda images: (65535 * (images / 255) ** 2.2).astype(np.uint16),
    "inverted": lambda images: 255 - images,
    "rotated": lambda images: np.rot90(images, axes=(1, 2)),
    "half size, in colour": lambda images: np.stack([images[:, ::2, ::2]] * 3, axis=-1),
}


def photographs(seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (COUNT, 6, 6), np.uint8)
    return np.array([cv2.resize(image, (32, 32)) for image in coarse])


def store(name, images, origin=None, overwrite=False, **provenance):
    rows = [{"id": f"{index:03}", "label": f"label {index}"} for index in range(len(images))]
    made = Provenance(**provenance)
    with create_set(name, rows, images.shape[1:], images.dtype, made, overwrite, origin=origin) as target:
        target[:] = images
    with open_set(name) as found:
        return found


def keep_rows(rows, name="set"):
    header, *lines = Path(name, "manifest.csv").read_text("utf-8").splitlines()
    Path(name, "manifest.csv").write_text("\n".join([header, *(lines[row] for row in rows)]), "utf-8")


def assert_rows_have_their_images(expected, count=COUNT):
    found = open_set("set")
    assert found.labels == [f"label {int(name)}" for name in found.ids]
    np.testing.assert_array_equal(found.images, expected[[int(name) for name in found.ids]])
    assert len(found) == count
    return found


@pytest.mark.parametrize("images_moved", [False, True])
@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_sorted_rows_find_converted_images(conversion, images_moved):
    store("set", photographs())
    converted = CONVERSIONS[conversion](photographs())
    np.save("set/images.npy", converted[SHUFFLED] if images_moved else converted)
    keep_rows(SHUFFLED)
    assert not assert_rows_have_their_images(converted).provenance.findings


@pytest.mark.parametrize("conversion", ["as it was", "float"])
@pytest.mark.parametrize("moved", [SHUFFLED, [1, 0, *range(2, COUNT)]])
def test_images_moved_without_their_rows_are_found(conversion, moved):
    source = store("source", photographs(1))
    store("set", photographs(), source.origin, kind="lab")
    converted = CONVERSIONS[conversion](photographs())
    np.save("set/images.npy", converted[moved])
    pair_ids(source, assert_rows_have_their_images(converted), a_is_source=True)


@pytest.mark.parametrize(
    ("rows", "images", "reported"), [(True, False, True), (False, True, True), (True, True, False)]
)
def test_deleting_rows_or_images_gives_a_subset(rows, images, reported):
    store("set", photographs())
    if rows:
        keep_rows(SHUFFLED[:5])
    if images:
        np.save("set/images.npy", photographs()[SHUFFLED[:5]])
    found = assert_rows_have_their_images(photographs(), 5)
    assert [finding.value for finding in found.provenance.findings] == [COUNT - 5] * reported


@pytest.mark.parametrize("images", [PATTERNS.reshape(-1, 32, 32), photographs()], ids=["alike", "unrecognisable"])
def test_moved_rows_are_refused_when_content_cannot_tell(images):
    store("set", images)
    np.save("set/images.npy", images / 255 if len(np.unique(images)) == 2 else photographs(1))
    keep_rows(SHUFFLED)
    with pytest.raises(InputError, match="does not show which"):
        open_set("set")


def test_other_images_under_the_same_rows_lose_their_origin():
    store("set", photographs(), store("source", photographs()).origin, kind="lab")
    np.save("set/images.npy", photographs(1))
    found = open_set("set")
    assert (found.origin, [finding.code for finding in found.provenance.findings]) == (None, ["unverified-images"])


def test_a_version_1_set_is_refused_only_if_sorted_and_converted():
    shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/set", "set")
    assert "content" not in json.loads(Path("set/order.json").read_bytes())
    images = np.load("set/images.npy")
    keep_rows([2, 0, 1])
    for stored in (images, images[[2, 0, 1]]):
        np.save("set/images.npy", stored)
        with open_set("set") as found:
            np.testing.assert_array_equal(found.raw(found.ids.index("grey")), images[2])
    np.save("set/images.npy", images / 65535)
    with pytest.raises(InputError, match="does not show which"):
        open_set("set")


def test_sets_from_different_sources_are_refused_and_other_forms_of_one_source_are_not():
    source = store("source", photographs())
    lab = store("lab", photographs(5), source.origin, kind="lab", details={"dataset": str(source.path.resolve())})
    pair_ids(store("small", CONVERSIONS["half size, in colour"](photographs())), lab, a_is_source=True)
    pair_ids(store("captures", photographs(6)), lab)  # a source set may hold another program's captures
    one_changed = photographs()
    one_changed[3] = photographs(1)[3]
    with pytest.raises(InputError, match="1 of 16 ids, such as '003'"):
        pair_ids(lab, store("edited", one_changed))
    rebuilt = store("source", photographs(1), overwrite=True)
    for other in (rebuilt, store("simulated", photographs(5), rebuilt.origin, kind="simulation")):
        with pytest.raises(InputError, match="different source images"):
            pair_ids(other, lab)


def test_images_that_look_alike_under_each_others_ids_are_refused():
    patterns = PATTERNS.reshape(-1, 32, 32)
    lab = store("lab", patterns, store("source", patterns).origin, kind="lab")
    with pytest.raises(InputError, match="different source images"):
        pair_ids(store("moved", patterns[SHUFFLED]), lab, a_is_source=True)


def test_a_set_is_replaced_only_by_its_own_kind():
    store("set", photographs(), kind="lab")
    with pytest.raises(InputError, match="holds a lab set"):
        store("set", photographs(), overwrite=True)


def test_a_closed_set_reopens_unless_it_was_replaced():
    found = store("set", photographs())
    np.testing.assert_array_equal(found.raw(3), photographs()[3])
    found.close()
    store("set", photographs(1), overwrite=True)
    with pytest.raises(InputError, match="replaced since"):
        found.raw(3)


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="this system reserves the space of a map itself")
def test_a_disk_that_fills_up_gives_an_error_before_any_write(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full)
    with pytest.raises(LabError, match="disk is full"):
        store("set", photographs())
    assert not list(Path().iterdir())


def test_a_converted_subset_of_alike_images_is_refused_once_its_rows_are_sorted():
    patterns = PATTERNS.reshape(-1, 32, 32)
    store("set", patterns)
    np.save("set/images.npy", patterns[:6] / 255)
    keep_rows(range(6))
    assert_rows_have_their_images(patterns / 255, 6).close()
    keep_rows([5, 4, 3, 2, 1, 0])
    with pytest.raises(InputError, match="does not show which"):
        open_set("set")


@pytest.mark.parametrize("first", [5, 13])
def test_appended_images_keep_their_rows_or_are_refused(first):
    store("set", photographs()[:first])
    store("all", photographs())
    for name in ("images.npy", "manifest.csv"):
        shutil.copy(Path("all", name), "set")
    with assert_rows_have_their_images(photographs()) as found:
        assert [finding.code for finding in found.provenance.findings] == ["unverified-images"]
    keep_rows(SHUFFLED)
    with pytest.raises(InputError, match="Images were added"):
        open_set("set")


def test_a_set_with_a_mistyped_key_is_still_replaced_only_by_its_own_kind():
    store("set", photographs(), kind="lab")
    Path("set/set.yaml").write_text(Path("set/set.yaml").read_text("utf-8") + "my_note: Tuesday\n", "utf-8")
    with pytest.raises(InputError, match="holds a lab set"):
        store("set", photographs(), overwrite=True)
    store("set", photographs(), overwrite=True, kind="lab")


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("side", [4, 16])
def test_mirrored_dots_are_not_taken_for_the_dots_opposite(side, noise):
    dots = 200 * np.kron(np.eye(side**2).reshape(-1, side, side), np.ones((32 // side, 32 // side)))
    dots = (dots + np.random.default_rng(0).integers(0, noise + 1, dots.shape)).astype(np.uint8)
    store("set", dots)
    np.save("set/images.npy", dots[:, :, ::-1])
    assert not assert_rows_have_their_images(dots[:, :, ::-1], side**2).provenance.findings

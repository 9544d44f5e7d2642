from pathlib import Path

import cv2
import numpy as np
import pytest

from labcapture.data import video
from labcapture.data.export import export_set
from labcapture.data.folder import build_folder_set
from labcapture.data.images import read_image
from labcapture.data.imageset import create_set, open_set
from labcapture.data.pixels import from_unit
from labcapture.data.provenance import Provenance
from labcapture.runtime.results import WRITTEN
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.tables import read_table


def make_set(ids, shape=(256, 256), dtype=np.uint8):
    unit = np.random.default_rng(0).random((len(ids), *shape), np.float32)
    rows = [{"id": name} for name in ids]
    with create_set(Path("set"), rows, shape, dtype, Provenance(simulated_bench=True)) as images:
        images[:] = unit if dtype is np.float32 else from_unit(unit, dtype)
    return open_set("set")


@pytest.mark.parametrize("name", ["a.mkv", "b é.AVI"])
def test_the_video_contains_each_image_exactly_at_five_per_second(cli, name):
    images = make_set(["a", "b"]).images
    assert cli("dataset", "video", "set", "--out", name)[0] == 0
    reader = cv2.VideoCapture(name)
    assert reader.get(cv2.CAP_PROP_FPS) == 5
    for image in images:
        expected = np.pad(np.kron(image, np.ones((4, 4), np.uint8)), [(28, 28), (448, 448)])
        np.testing.assert_array_equal(reader.read()[1][..., 1], expected)
    assert not reader.read()[0]
    assert read_table(Path(f"{name}.csv"), "id").rows == [["0", "0.0", "a"], ["1", "0.2", "b"]]
    assert cli("dataset", "video", "set", "--out", name)[0] == 2


def test_a_video_that_does_not_read_back_is_not_kept(cli, monkeypatch):
    make_set(["a", "b"], (16, 16))
    assert cli("dataset", "video", "set", "--out", "a.mp4")[0] == 2
    assert cli("dataset", "video", "set", "--out", "a.mkv", "--mirrors-per-pixel", 100)[0] == 2
    encode = video._encode
    monkeypatch.setattr(video, "_encode", lambda path, frames, rate_hz: encode(path, [next(frames)], rate_hz))
    with pytest.raises(LabError, match="Frame 1"):
        video.write_video(Path("set"), Path("a.mkv"))
    assert [path.name for path in Path().iterdir()] == ["set"]


@pytest.mark.parametrize("shape", [(5, 3), (5, 7, 3)])
@pytest.mark.parametrize(("file_format", "dtype"), [("png", np.uint8), ("png", np.uint16), ("tiff", np.float32)])
def test_an_export_is_the_same_set_as_a_plain_folder(cli, shape, file_format, dtype):
    images = make_set(["a1", "a2.5"], shape, dtype)
    assert cli("export", "set", "set", "--out", "out", "--format", file_format)[0] == 0
    assert open_set("out/images").fingerprint() == images.fingerprint()
    assert open_set("out/images").provenance.simulated_bench


def test_unsafe_ids_get_unique_file_names_inside_the_export():
    ids = ["../x", ".._x", "/etc/x", "C:\\x", "CON", "nul.1", "a", "A", "=1+1", "<b>", ".", "é" * 300]
    images = make_set(ids, (4, 4))
    export_set(Path("set"), Path("out"))
    listing = read_table(Path("out/files.csv"), "id")
    assert listing.texts("id") == ids
    assert len({path.name.lower() for path in Path("out/images").glob("*.png")}) == len(ids)
    np.testing.assert_array_equal([read_image(Path("out", name)) for name in listing.texts("file")], images.images)
    assert sorted(path.name for path in Path().iterdir()) == ["out", "set"]


def test_an_export_is_not_written_into_its_source_or_over_a_users_images(cli):
    Path("mine/images").mkdir(parents=True)
    Path("mine/files.csv").touch()
    cv2.imwrite("mine/images/a.png", np.zeros((4, 4), np.uint8))
    make_set(["b"], (4, 4))
    assert cli("export", "set", "mine", "--out", "mine/copy")[0] == 2
    assert cli("export", "set", "set", "--out", "mine", "--overwrite")[0] == 2
    assert open_set("mine").ids == ["a"]
    assert [cli("export", "set", "set", "--out", "new", *flag)[0] for flag in ([], [], ["--overwrite"])] == [0, 2, 0]


def make_lab_set(pixels):
    source = make_set(["b", "a", "CON"], (8, 8))
    rows = [source.rows(n) | {"split": split, "label": "cat"} for n, split in enumerate(["test", "train", "val"])]
    provenance = Provenance(kind="lab", findings=(Finding("flicker", "failed"),))
    with create_set("lab", rows, pixels.shape[1:], np.float16, provenance, origin=source.origin) as images:
        images[:] = pixels
    return source


def test_exported_files_keep_their_rows_origin_and_findings_under_any_name():
    source = make_lab_set(np.random.default_rng(1).random((3, 8, 8)))
    export_set("lab", "out")
    for old, new in [("a", "x"), ("b", "a"), ("x", "b")]:
        Path(f"out/images/{old}.png").rename(f"out/images/{new}.png")
    for found in map(open_set, ["out", "out/images"]):
        assert (found.ids, found.splits, found.labels) == (source.ids, ["test", "train", "val"], ["cat"] * 3)
        assert found.origin.digests.tolist() == source.content.digests.tolist()
        assert found.provenance.findings == open_set("lab").provenance.findings
        np.testing.assert_allclose(found.read(range(3)), open_set("lab").read(range(3)), atol=1e-5)
    assert [finding.code for finding in build_folder_set("out", "new", size_px=8).findings] == ["flicker"]


def test_noise_below_zero_is_not_clipped_silently():
    make_lab_set(np.random.default_rng(1).normal(0.001, 0.01, (3, 8, 8)))
    export_set("lab", "default")
    np.testing.assert_array_equal(open_set("default").read(range(3)), open_set("lab").read(range(3)))
    export_set("lab", "png", file_format="png")
    assert [finding.code for finding in open_set("png").provenance.findings] == ["flicker", "png-clipped"]


@pytest.mark.parametrize("version", [1, 2])
def test_overwriting_an_export_removes_its_old_images_and_nothing_else(version):
    make_set(["a"], (4, 4))
    export_set("set", "out")
    for name in [WRITTEN, "images/identity.json"] * (version == 1):
        Path("out", name).unlink()
    for name in ["notes.txt", "mine.png"]:
        Path("out/images", name).touch()
    if version == 1:
        with pytest.raises(LabError, match=r"README\.md is your own"):
            export_set("set", "out", overwrite=True)
        Path("out/README.md").unlink()
    export_set("set", "out", file_format="tiff", overwrite=True)
    assert {"a.tif", "a.png", "notes.txt", "mine.png"} - {path.name for path in Path("out/images").iterdir()} == {
        "a.png"
    }

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from labcapture.data import base_set
from labcapture.data.imageset import create_set, open_set, pair_ids
from labcapture.data.provenance import Provenance
from labcapture_hardware.base.errors import InputError

IDS = ["0042", "../x", "=1+1", "<b>", "1.50", "Zoë, 2"]


def make_set(name="set", ids=IDS, **provenance):
    rows = [{"id": one, "split": "train", "label": f"label {index}"} for index, one in enumerate(ids)]
    with create_set(Path(name), rows, (4, 6), np.uint8, Provenance(**provenance)) as images:
        images[:] = np.arange(len(ids))[:, None, None]
    return open_set(name)


def save_again(edit, **dialect):
    with Path("set/manifest.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    with Path("set/manifest.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows(edit(header, rows))


def test_a_set_reads_back():
    found = make_set(kind="lab", simulated_bench=True)
    assert (found.ids, found.shape, len(found)) == (IDS, (4, 6), 6)
    assert found.provenance == Provenance(kind="lab", simulated_bench=True, created=found.provenance.created)
    assert found.provenance.created
    assert found.rows(2) == {"id": "=1+1", "split": "train", "label": "label 2", "source": ""}
    np.testing.assert_array_equal(found.read([5, 1])[:, 0, 0], np.float32([5, 1]) / 255)


def test_create_set_takes_paths_as_text():
    with create_set("set", [{"id": "a"}], (4, 4), np.uint8, Provenance(), inputs=["photos"]) as images:
        images[:] = 7
    assert open_set("set").raw(0).min() == 7


def test_placeholder_spectra_are_read_from_the_details():
    assert make_set(details={"camera spectra": "stand-in"}).provenance.stand_in_spectra
    assert not Provenance(details={"camera spectra": "camera.csv"}).stand_in_spectra


def test_the_stored_version_1_set_opens():
    found = open_set(Path(__file__).parents[1] / "fixtures/v1/set")
    assert found.ids == ["007", "=ramp", "grey"]
    assert (found.splits, found.labels) == (["train", "val", "test"], ["person", "cat", "person"])
    assert (found.provenance.simulated_bench, found.provenance.lab.shift_px) == (True, (1.5, -2.0))
    np.testing.assert_array_equal(found.images, np.arange(3 * 16 * 16).reshape(3, 16, 16) * 85)


def test_a_set_written_by_another_script_opens():
    Path("set").mkdir()
    np.save("set/images.npy", np.full((2, 4, 4, 3), 0.25))
    Path("set/manifest.csv").write_text(",id\n0,a\n1,b\n")
    Path("set/set.yaml").write_text("version: 1\n")
    found = open_set("set")
    assert (found.ids, found.labels, found.raw(1).dtype, found.read([0]).mean()) == (["a", "b"], ["", ""], "f4", 0.25)


@pytest.mark.parametrize(
    "edit",
    [
        lambda header, rows: [header, *rows],
        lambda header, rows: [header, *sorted(rows)],
        lambda header, rows: [["My set"], [], [name.upper() for name in header], *rows, [""] * 4],
        lambda header, rows: [row[::-1] for row in [header, *rows]],
        lambda header, rows: [header, *([{"0042": "42", "1.50": "1,5"}.get(r[0], r[0]), *r[1:]] for r in rows[::-1])],
    ],
    ids=["as it was", "sorted", "title", "columns moved", "ids as numbers"],
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_manifest_from_a_spreadsheet_keeps_every_label_on_its_image(edit, delimiter):
    clean = make_set().columns
    save_again(edit, delimiter=delimiter)
    assert open_set("set").columns == clean


def test_labels_and_splits_may_be_edited():
    make_set()
    save_again(lambda header, rows: [header, *rows[1:], ["0042", "Test ", "dog", ""]])
    assert open_set("set").rows(0) == {"id": "0042", "split": "test", "label": "dog", "source": ""}


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda header, rows: [header, *rows, ["added", "", "", ""]], "line 8.*'added'"),
        (lambda header, rows: [header, ["4.2E+01", *rows[0][1:]], *rows[1:]], "line 2.*numbers or dates"),
        (lambda header, rows: [header, rows[1], *rows[1:]], "line 3"),
        (lambda header, rows: [header, ["0042", "trian", "", ""], *rows[1:]], "line 2.*'trian'"),
        (lambda header, rows: rows, "no header"),
    ],
)
def test_a_manifest_that_does_not_match_the_images_is_refused(edit, cause):
    make_set()
    save_again(edit)
    with pytest.raises(InputError, match=cause):
        open_set("set")


def test_ids_that_became_the_same_number_are_not_guessed():
    make_set(ids=["01", "001"])
    save_again(lambda header, rows: [header, *(["1", *row[1:]] for row in rows)])
    with pytest.raises(InputError, match="does not identify one image"):
        open_set("set")


def test_a_script_may_reorder_images_and_manifest_together():
    make_set()
    np.save("set/images.npy", np.load("set/images.npy")[::-1])
    save_again(lambda header, rows: [header, *rows[::-1]])
    found = open_set("set")
    assert [found.raw(found.ids.index(name))[0, 0] for name in IDS] == list(range(6))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: Path("set/set.yaml").unlink(), "incomplete.*set.yaml"),
        (lambda: Path("set/images.npy").unlink(), "incomplete.*images.npy"),
        (lambda: Path("set/images.npy").write_bytes(Path("set/images.npy").read_bytes()[:-9]), "truncated"),
        (lambda: Path("set/images.npy").write_bytes(b""), "truncated"),
        (lambda: np.save("set/images.npy", np.array([{}] * 6)), "damaged"),
        (lambda: np.save("set/images.npy", np.zeros((6, 4, 4), np.int64)), "int64"),
        (lambda: np.save("set/images.npy", np.zeros((6, 3, 4, 4), np.uint8)), "shape"),
        (lambda: Path("set/set.yaml").write_text("version: 3\nnew: 1\n"), "version 3.*newer"),
        (lambda: Path("set/order.json").write_text("{"), "order.json is damaged"),
        (lambda: shutil.rmtree("set"), "does not exist"),
    ],
)
def test_damage_is_reported_with_its_cause(damage, cause):
    make_set()
    damage()
    with pytest.raises(InputError, match=cause):
        open_set("set")


def test_a_set_that_cannot_be_made_leaves_nothing(monkeypatch):
    with pytest.raises(InputError, match="more than one image"):
        make_set(ids=["a", "a"])
    with (
        pytest.raises(InputError, match="GB free"),
        create_set(Path("set"), [{"id": "a"}], (10**8,) * 2, "f4", Provenance()),
    ):
        pass
    monkeypatch.setattr(base_set, "MAX_IMAGES", 5)
    with pytest.raises(InputError, match="limit"):
        make_set()
    assert not list(Path().iterdir())


def test_the_fingerprint_depends_on_ids_and_every_pixel():
    first = make_set().fingerprint()
    assert make_set("same").fingerprint() == first != make_set("renamed", IDS[::-1]).fingerprint()
    images = np.load("same/images.npy")
    images[3, 1, 1] += 1
    np.save("same/images.npy", images)
    assert open_set("same").fingerprint() != first


def test_pairing_is_by_id_and_never_silently_partial():
    a, b, c = make_set("a", list("xyz")), make_set("b", list("zxy")), make_set("c", list("zw"))
    assert [list(indices) for indices in pair_ids(a, b)] == [[0, 1, 2], [1, 2, 0]]
    with pytest.raises(InputError, match=r"1 are in both.*2 only in a.*1 only in c, such as 'w'"):
        pair_ids(a, c)
    assert [list(indices) for indices in pair_ids(a, c, allow_partial=True)] == [[2], [0]]
    with pytest.raises(InputError, match="share no id"):
        pair_ids(a, make_set("d"), allow_partial=True)


def save(name, shape=(4, 4), dtype=np.uint8):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full(shape, 200, dtype)).save(name)


def test_a_plain_folder_keeps_size_and_depth():
    save("plain/b10.png", (5, 7), np.uint16)
    save("plain/b2.v1.PNG")
    save("plain/e\u0301.png")
    tifffile.imwrite("plain/stack.tif", np.zeros((2, 4, 4), np.uint16), photometric="minisblack")
    found = open_set("plain")
    assert found.ids == ["b2.v1", "b10", "\u00e9", "stack_page1", "stack_page2"]
    assert (found.raw(1).shape, found.raw(1).dtype) == ((5, 7), np.uint16)
    with pytest.raises(InputError, match=r"b10.png is 7 x 5"):
        found.read([0, 1])


def test_sub_folders_are_labels_and_one_stem_twice_is_refused():
    save("plain/cat/1.png")
    save("plain/dog/1.png")
    assert (open_set("plain").ids, open_set("plain").labels) == (["cat/1", "dog/1"], ["cat", "dog"])
    save("plain/dog/1.jpg")
    with pytest.raises(InputError, match=r"1.jpg and .*1.png would both"):
        open_set("plain")


def test_twelve_bit_values_are_detected_before_they_are_shown():
    save("plain/a.png", dtype=np.uint16)
    with pytest.raises(InputError, match="12-bit"):
        open_set("plain").check_depth()
    tifffile.imwrite("plain/b.tif", np.full((4, 4), 50_000, np.uint16))
    open_set("plain").check_depth()

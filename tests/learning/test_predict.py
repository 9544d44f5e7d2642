"""Label columns, `predict` and `load_model`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import labcapture.api as lc
from labcapture_hardware.base.tables import read_table
from learning.toys import TINY, codes, save_set, toy_images

COLUMNS = {"task_column": "smiling", "task_class": "1", "attacker_column": "Identity"}


@pytest.fixture
def faces():
    """The stripes give the identity, and a bright band the smile. There is no `label`."""
    rows, images = toy_images()
    images[1::2, :8] += 0.3
    rows = [row | {"label": "", "Identity": row["label"], "Smiling": 2 * (n % 2) - 1} for n, row in enumerate(rows)]
    return save_set(Path("faces"), rows, images)


def test_the_task_and_the_attacker_each_learn_their_own_column(faces, cli):
    options = [
        "--backbone=tiny",
        "--epochs=0",
        *(f"--{key.replace('_', '-')}={value}" for key, value in COLUMNS.items()),
    ]
    for task in ("person", "attacker"):
        assert cli("train", "classifier", faces, "--task", task, *options, "--out", task)[0] == 0
    task, attacker = (json.loads(Path(name, "metrics.json").read_bytes()) for name in ("person", "attacker"))
    assert (task["ap"] > 0.8, task["chance"], attacker["scored_images"]) == (True, 0.5, 14)
    assert attacker["classes"] == ["<b>dog</b>", "=1+1", "cat", "person"]
    assert lc.evaluate_classifier("attacker", faces, "again")["accuracy"] == attacker["accuracy"] > 0.7
    with pytest.raises(lc.InputError, match="The columns are id, split, label, source, Identity, Smiling"):
        lc.train_classifier(faces, "out", lc.ClassifierSettings(**TINY, task_column="Male"))


def test_a_study_keeps_to_its_columns(faces, no_study_figures):
    classifier = lc.Classification(**TINY, epochs=0, **COLUMNS)
    study = lc.Study(classifier=classifier, codesign=lc.Codesign(epochs=1), defocus_px=(), reconstruct=None)
    found = lc.run_study(study, "study", dataset=faces)
    assert (found["attacker_scored_images"], found["probes"]["chance"]) == (14, {"ap": 0.5, "accuracy": 3 / 7})
    manifest = faces / "manifest.csv"
    manifest.write_text(manifest.read_text("utf-8").replace(",cat,", ",lynx,", 1), "utf-8")
    with pytest.raises(lc.InputError, match="differs in: column Identity"):
        lc.run_study(study, "study", dataset=faces)


def test_splits_that_share_no_identity_are_refused():
    rows, images = toy_images()
    strangers = save_set("strangers", [row | {"who": row["split"]} for row in rows], images)
    with pytest.raises(lc.InputError, match="No who of the `test` split"):
        lc.train_classifier(strangers, "out", lc.ClassifierSettings(**TINY, task="attacker", attacker_column="who"))


def test_predict_and_the_loaded_module_give_the_trainings_own_predictions(toy_set, baselines, cli):
    rows, images = toy_images()
    tested = np.exp(np.load(baselines["attacker"] / "log_probabilities.npy"))
    model = lc.load_model(baselines["attacker"])
    assert model(torch.tensor(images[4::5])).softmax(1).detach().numpy() == pytest.approx(tested, abs=1e-4)
    with pytest.raises(lc.InputError, match="floats from 0 to 1"):
        model(torch.zeros(2, 32, 32, 3))

    status, printed = cli("predict", baselines["attacker"], toy_set, "--out", "labels.csv")
    table = read_table(Path("labels.csv"), key_column="id")
    assert (status, table.texts("id")) == (0, [row["id"] for row in rows])
    assert table.texts("predicted")[4::5] == [model.classes[number] for number in tested.argmax(1)]
    assert table.numbers("probability")[4::5] == pytest.approx(tested.max(1), abs=0.05)
    assert "used in training" in printed
    assert b",=1+1" not in Path("labels.csv").read_bytes()
    for out in ("labels.csv", toy_set / "manifest.csv"):
        assert (
            cli("predict", baselines["attacker"], toy_set, "--out", out, *["--overwrite"] * (out != "labels.csv"))[0]
            == 2
        )


def test_an_image_has_the_same_probabilities_in_a_subset_as_in_its_parent(baselines):
    rows, images = toy_images()
    dark = np.array([row["label"] == "person" for row in rows])
    whole = lc.predict(baselines["attacker"], save_set(Path("set"), rows, images / np.float32(1 + dark)[:, None, None]))
    lc.select_set("set", "part", label="person")
    lc.select_set("part", "few", limit=3)
    for found in (lc.predict(baselines["attacker"], name) for name in ("part", "few")):
        expected = whole.probabilities[[whole.ids.index(name) for name in found.ids]]
        assert found.probabilities == pytest.approx(expected, abs=0.02)


def test_a_folder_of_any_sizes_and_colours_is_labelled(baselines):
    Path("new").mkdir()
    for number, (image, size, mode) in enumerate(zip(toy_images()[1], (32, 90, 64), ("L", "RGB", "L"), strict=False)):
        Image.fromarray(np.uint8(255 * image[:, ::-1])).resize((size, size)).convert(mode).save(f"new/{number}.png")
    found = lc.predict(baselines["person"], "new")
    assert (found.labels, codes(found) - {"seen-in-training"}) == (["person", "person", "(other)"], set())

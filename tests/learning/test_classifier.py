import csv
import json
import re
import threading

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from sklearn.metrics import accuracy_score, average_precision_score

from labcapture.data.imageset import open_set
from labcapture.learning.classifier import evaluate_classifier, train_classifier
from labcapture.learning.history import is_loss, is_validation
from labcapture.learning.inputs.augmentation import augment, is_sharp
from labcapture.learning.inputs.batches import fixed_rng
from labcapture.learning.models.backbones import create_backbone
from labcapture.learning.models.classifier import Classifier, ModelCard, load_classifier
from labcapture.learning.models.weights import load_tensors, save_tensors
from labcapture.learning.rehearsal import rehearse
from labcapture.learning.settings import ClassifierSettings
from labcapture.learning.training import loop
from labcapture.learning.training.classifier_task import ClassifierTask
from labcapture.runtime.capture_lock import capturing
from labcapture_hardware.base.errors import Cancelled, InputError, LabError
from learning.toys import TINY, Watcher, save_set, toy_images

SETTINGS = ClassifierSettings(**TINY, epochs=2)


def result(folder):
    with (folder / "predictions.csv").open(encoding="utf-8") as file:
        return json.loads((folder / "metrics.json").read_bytes()), list(csv.DictReader(file))


def same_result(a, b):
    files = ("model.safetensors", "predictions.csv", "history.csv")
    return all((a / name).read_bytes() == (b / name).read_bytes() for name in files)


def test_the_task_is_learned_and_scored_as_scikit_learn_scores_it(baselines, toy_set):
    found, rows = result(baselines["person"])
    images = open_set(toy_set)
    assert [row["id"] for row in rows] == [i for i, s in zip(images.ids, images.splits, strict=True) if s == "test"]
    expected = average_precision_score([r["label"] == "person" for r in rows], [float(r["score"]) for r in rows])
    assert found["ap"] == pytest.approx(expected)
    assert found["ap"] > 0.9 > 0.3 > found["chance"]


def test_the_attacker_is_scored_without_persons_and_labels_stay_text(baselines):
    found, rows = result(baselines["attacker"])
    others = [row for row in rows if row["label"] != "person"]
    assert found["accuracy"] == accuracy_score([r["label"] for r in others], [r["predicted"] for r in others])
    assert found["accuracy"] > found["chance"] == 0.6
    assert "'=1+1" in {row["label"] for row in rows}
    page = (baselines["attacker"] / "report.html").read_text(encoding="utf-8")
    assert "<b>dog" not in page
    cells = re.findall(r"rgba\((\d+)[^>]*>(\d+)<", page)  # of the confusion matrix, with the red of their colour
    assert sum(int(count) for _, count in cells) == len(others)
    assert sum(int(count) for red, count in cells if red == "46") == round(found["accuracy"] * len(others))
    assert "most confident right answers" in page


def test_the_test_split_has_no_effect_on_the_model(baselines, tmp_path):
    rows, images = toy_images()
    images[4::5] = images[4::5, ::-1].mT / 2
    train_classifier(save_set(tmp_path / "other", rows, images), tmp_path / "out", SETTINGS)
    assert (tmp_path / "out/model.safetensors").read_bytes() == (baselines["person"] / "model.safetensors").read_bytes()


@pytest.mark.parametrize("steps", [2, 3])  # within an epoch, and between its last step and its validation
def test_a_stopped_training_resumes_to_the_same_result(baselines, toy_set, tmp_path, steps):
    out = tmp_path / "person"
    with pytest.raises(Cancelled):
        train_classifier(toy_set, out, SETTINGS, progress=Watcher("training", steps))
    assert not out.exists()
    with pytest.raises(InputError, match="differs in: learning_rate"):
        train_classifier(toy_set, out, SETTINGS.model_copy(update={"learning_rate": 0.01}))
    watcher = Watcher()
    train_classifier(toy_set, out, SETTINGS, progress=watcher)
    assert watcher.notes[-1] == f"Resuming person at step {steps} of 6."
    assert same_result(out, baselines["person"])
    assert [path.name for path in tmp_path.iterdir()] == ["person"]


def test_a_training_that_crashes_resumes_from_its_last_checkpoint(baselines, toy_set, tmp_path, monkeypatch):
    gradients, steps = ClassifierTask.gradients, iter(range(4))
    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
        patch.setattr(ClassifierTask, "gradients", lambda *given: (1 / (3 - next(steps)), gradients(*given))[1])
        with pytest.raises(ZeroDivisionError):
            train_classifier(toy_set, tmp_path / "person", SETTINGS)
    watcher = Watcher()
    train_classifier(toy_set, tmp_path / "person", SETTINGS, progress=watcher)
    assert "step 3 of 6" in watcher.notes[-1]
    assert same_result(tmp_path / "person", baselines["person"])


def test_training_waits_while_a_capture_runs(toy_set, tmp_path):
    watcher, waiting = Watcher(), threading.Event()
    watcher.note = lambda text: "capture" in text and waiting.set()
    worker = threading.Thread(
        target=train_classifier, args=(toy_set, tmp_path / "out", SETTINGS), kwargs={"progress": watcher}
    )
    with capturing():
        worker.start()
        assert waiting.wait(60)
        assert not watcher.views
    worker.join()
    assert (tmp_path / "out/metrics.json").exists()


def test_a_model_is_tested_on_a_darker_set_and_fine_tuned_on_it(baselines, tmp_path):
    rows, images = toy_images()
    dark = save_set(tmp_path / "dark", rows, images / 20, kind="lab", simulated_bench=True)
    tested = evaluate_classifier(str(baselines["person"]), str(dark), str(tmp_path / "tested"))
    assert tested["ap"] == pytest.approx(result(baselines["person"])[0]["ap"])
    assert (tested["simulated_bench"], tested["test_images_seen_in_training"]) == (True, 0)
    assert "Simulated bench" in (tmp_path / "tested/report.html").read_text(encoding="utf-8")
    train_classifier(str(dark), "tuned", ClassifierSettings(epochs=0), start_from=str(baselines["person"]))
    before, after = (load_classifier(folder).backbone.conv1[0] for folder in (baselines["person"], tmp_path / "tuned"))
    assert torch.equal(before.weight, after.weight)
    with pytest.raises(InputError, match="--task attacker"):
        train_classifier(dark, tmp_path / "wrong", SETTINGS, start_from=baselines["attacker"])


def test_a_test_on_photographs_from_training_gives_a_warning(baselines, tmp_path, cli):
    rows, images = toy_images()
    resplit = save_set(tmp_path / "resplit", [row | {"split": "test"} for row in rows], images)
    status, printed = cli("train", "evaluate", baselines["person"], resplit, "--out", "out")
    assert status == 0
    assert re.search(r"56 of the 70 .* used in training", printed)


def test_only_sharp_sets_are_flipped(tmp_path):
    ramps = torch.linspace(0, 1, 32).expand(64, 1, 32, 32)
    for kind, flipped in (("source", True), ("simulation", False), ("lab", False), ("reconstruction", False)):
        sharp = is_sharp(open_set(save_set(tmp_path / kind, *toy_images(2), kind=kind)))
        varied = augment(ramps, fixed_rng(ramps), sharp)
        assert bool((varied[..., 0] > varied[..., -1]).any()) == flipped


def test_the_rehearsal_takes_the_most_common_class_and_is_marked(tmp_path):
    rows, images = toy_images()
    rows = [row | {"label": row["label"].replace("person", "zebra").replace("cat", " Cat")} for row in rows]
    found = rehearse(str(save_set(tmp_path / "set", rows, images)), str(tmp_path / "out"))
    assert (found["rehearsal"], found["task_class"]) == (True, "cat")
    assert "Rehearsal" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_efficientnet"])
def test_other_timm_families_give_their_inner_layers(name):
    card = ModelCard(task="person", task_class="a", classes=("b", "a"), backbone=name, input_px=32, colour=False)
    model, images = Classifier(card).eval(), torch.rand(2, 1, 48, 48)
    activations = model.activations(images)
    assert torch.equal(activations.logits, model(images))
    assert torch.equal(activations.first, model.first_activation(images))


def test_a_local_weights_file_must_match_the_backbone_and_a_pickle_is_never_opened(tmp_path):
    weights = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(weights, tmp_path / "good.safetensors")
    assert torch.equal(
        create_backbone("test_resnet", "good.safetensors", 32).conv1[0].weight, weights["conv1.0.weight"]
    )
    with pytest.raises(InputError, match="does not fit tiny"):
        create_backbone("tiny", "good.safetensors", 32)
    torch.save(weights, tmp_path / "pickled.pth")
    with pytest.raises(InputError, match="not a complete safetensors file"):
        create_backbone("test_resnet", "pickled.pth", 32)
    save_tensors(tmp_path / "new.safetensors", weights, {"version": 3})
    with pytest.raises(InputError, match="format version 3"):
        load_tensors(tmp_path / "new.safetensors")


def test_a_trained_classifier_is_not_accepted_as_backbone_weights(baselines):
    with pytest.raises(InputError, match="is a trained classifier") as raised:
        create_backbone("tiny", str(baselines["person"] / "model.safetensors"), 32)
    assert raised.value.command == "--start-from"


def test_each_curve_has_its_chart():
    names = ["train loss", "val loss", "train attacker loss", "train ssim", "val ap"]
    assert [is_loss(name) for name in names] == [True, True, True, False, False]
    assert [is_validation(name) for name in names] == [False, True, False, False, True]


def test_with_no_network_the_missing_weights_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(LabError, match=r"could not be downloaded.*timm/resnet18"):
        create_backbone("resnet18", "imagenet", 32)


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        (["--task-class", "horse"], {}, "most common labels are: cat, person"),
        (["--backbone", "resnet17"], {}, "no backbone named"),
        (["--epochs", "-1"], {}, "--epochs is -1"),
        (["--weights", "absent"], {}, "no file absent"),
        ([], {"split": "train"}, "no `val` split"),
        ([], {"label": ""}, "have no label"),
        ([], {"label": "person"}, "has only 'person'"),
    ],
)
def test_bad_input_is_reported_and_leaves_no_files(cli, tmp_path, options, change, cause):
    rows, images = toy_images()
    save_set(tmp_path / "set", [row | change for row in rows], images)
    status, printed = cli("train", "classifier", "set", "--backbone", "tiny", *options, "--out", "out")
    assert status == 2
    assert cause in printed
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_a_result_is_replaced_only_on_request(cli, toy_set, tmp_path):
    (tmp_path / "settings.yaml").write_text("backbone: tiny\nepochs: 7\nlearning_rate: 1e-3\n", encoding="utf-8")
    command = ("train", "classifier", toy_set, "--settings", "settings.yaml", "--epochs", "0", "--out", "out")
    assert [cli(*command, *extra)[0] for extra in ([], [], ["--overwrite", "--seed", "3"])] == [0, 2, 0]
    used = result(tmp_path / "out")[0]["settings"]
    assert (used["epochs"], used["learning_rate"], used["seed"]) == (0, 1e-3, 3)


def test_an_image_that_is_not_finite_is_reported(tmp_path):
    rows, images = toy_images()
    images[6, 3, 3] = np.nan
    with pytest.raises(InputError, match=r"i6 .* not finite"):
        train_classifier(save_set(tmp_path / "set", rows, images), tmp_path / "out", SETTINGS)

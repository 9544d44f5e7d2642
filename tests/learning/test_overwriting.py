"""Overwriting removes only what the same kind of command wrote."""

import json
import shutil
from pathlib import Path

import pytest

from labcapture.learning import classifier
from labcapture.learning.classifier import evaluate_classifier, train_classifier
from labcapture.learning.reconstruct import train_reconstruction
from labcapture.learning.settings import ClassifierSettings
from labcapture.learning.study import run_study
from labcapture_hardware.base.errors import Cancelled, InputError
from learning.toys import TINY, Watcher, files_of, save_set, toy_images

PROBE = ClassifierSettings(**TINY, epochs=0)
VERSION_1 = Path(__file__).parents[1] / "fixtures/v1"


def write(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    "metrics", [{"val_ap": 1}, {"wiener_ssim": 1, "best_epoch": 0}, {"model": "x"}, {"kind": "co-design"}, {"loss": 1}]
)
def test_a_classifier_replaces_no_other_kind_of_result(toy_set, metrics):
    write("out/metrics.json", json.dumps(metrics))
    with pytest.raises(InputError, match="another kind"):
        train_classifier(toy_set, "out", PROBE, overwrite=True)


def test_an_evaluation_replaces_no_model_and_a_reconstruction_no_other_set(baselines, toy_set):
    with pytest.raises(InputError, match="another kind"):
        evaluate_classifier(baselines["person"], toy_set, baselines["attacker"], overwrite=True)
    lab = save_set(Path("lab"), *toy_images(), kind="lab")
    with pytest.raises(InputError, match="another kind"):
        train_reconstruction(lab, toy_set, shutil.copytree(lab, "copy"), design="example", overwrite=True)


def test_an_unfinished_training_of_another_kind_is_kept(toy_set):
    write("out.unfinished/recipe.json", json.dumps({"baselines": []}))
    write("out.unfinished/checkpoint.safetensors")
    with pytest.raises(InputError, match="another kind"):
        train_classifier(toy_set, "out", PROBE, overwrite=True)


def test_a_users_files_stay_and_a_failure_leaves_the_old_result_whole(toy_set, monkeypatch):
    shutil.copytree(VERSION_1 / "training/classifier", "out")
    shutil.copytree(VERSION_1 / "training/tuned.unfinished", "out.unfinished")
    mine = ("out/notes.txt", "out/best.safetensors", "out.unfinished/notes.txt", "out.unfinished/kept.safetensors")
    for name in mine:
        write(name)
    before = files_of("out")
    with monkeypatch.context() as patch:
        patch.setattr(classifier, "write_classifier_report", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train_classifier(toy_set, "out", PROBE, overwrite=True)
    assert files_of("out") == before
    train_classifier(toy_set, "out", PROBE, overwrite=True)
    assert all(Path(name).read_bytes() == b"mine" for name in mine)
    assert files_of("out.unfinished").keys() == {"notes.txt", "kept.safetensors"}


def test_a_study_is_replaced_only_when_the_new_one_is_complete(no_study_figures):
    shutil.copytree(VERSION_1 / "study", ".", dirs_exist_ok=True)
    mine = ("models/mine/metrics.json", "models/defocus-8-person/notes.txt", "figures/mine.svg", "runs/a/run.yaml")
    for name in mine:
        write(f"result/{name}")
    write("study.yaml", Path("study.yaml").read_text("utf-8").replace("[8]", "[]").replace("4000", "50"))
    before = files_of("result")
    with pytest.raises(Cancelled):
        run_study("study.yaml", "result", overwrite=True, progress=Watcher("simulated: simulating"))
    assert files_of("result") == before
    watcher = Watcher()
    assert run_study("study.yaml", "result", progress=watcher)["noise"]["slope"] == 1 / 50
    assert not any(point.run.startswith("unobscured") for point in watcher.views if point.values)
    after = files_of("result")
    assert [after[name] for name in mine] == [b"mine"] * 4
    assert [name for name in after if "defocus" in name] == [mine[1]]
    assert json.loads(after["summary.json"])["version"] == 2
    assert not Path("result.unfinished").exists()

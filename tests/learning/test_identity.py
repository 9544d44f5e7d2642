"""What a model has seen, which sets belong together, and the findings that travel."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from labcapture.data.content import content_of
from labcapture.data.copies import SPLIT_OVERLAP
from labcapture.data.imageset import open_set
from labcapture.learning.classifier import evaluate_classifier, train_classifier
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.reconstruction_pairs import ReconstructionPairs
from labcapture.learning.models.classifier import Classifier, ModelCard, load_classifier, save_classifier
from labcapture.learning.scoring.recognition import first_copies
from labcapture.learning.scoring.seen import checked_provenance, record_training, seen_in_training
from labcapture.learning.settings import ClassifierSettings
from labcapture.learning.training.compute import find_compute
from labcapture.optics.simulate import simulate_set
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress
from learning.toys import TINY, codes, save_set, toy_images

PROBE = ClassifierSettings(**TINY, epochs=0)
VERSION_1_MODEL = Path(__file__).parents[1] / "fixtures/v1/training/classifier"


def pictures(count, seed=0):
    detail = gaussian_filter(np.random.default_rng(seed).normal(size=(count, 64, 64)), (0, 3, 3))
    return np.clip(128 + 450 * detail, 0, 255).astype(np.uint8)


def content(images):
    return content_of(images.__getitem__, len(images))


def seen(model, path):
    images = open_set(path)
    found = seen_in_training(load_classifier(model), images, np.flatnonzero(np.array(images.splits) == "test"))
    return {finding.status: finding.value for finding in found}


def found_in_pairs(obscured, source, psf):
    pairs = ReconstructionPairs(open_set(obscured), open_set(source))
    optics = pairs.optics(None, psf, None, False)
    return codes(pairs.provenance(optics, pairs.psf(optics)))


def test_near_copies_are_recognised_from_thumbnails_and_other_pictures_are_not():
    known = pictures(300)
    changes = (
        lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], 0),
        lambda image: cv2.resize(image, (40, 40), interpolation=cv2.INTER_AREA),
        lambda image: image / np.float32(400) + np.float32(0.1),
    )
    for change in changes:
        assert first_copies(content([change(image) for image in known[:40]]), content(known)).tolist() == [*range(40)]
    assert (first_copies(content(pictures(300, seed=1)), content(known)) == -1).all()
    stripes = toy_images(400)[1]
    assert (first_copies(content(stripes[:100]), content(stripes[100:])) == -1).all()


@pytest.mark.parametrize("seed", range(4))
def test_seen_images_are_counted_under_any_name_in_any_order_and_through_any_optics(seed):
    rows, images, chosen = toy_images()[0], pictures(70), np.random.default_rng(seed).permutation(70)[:30]
    source = open_set(save_set(Path("source"), rows, images))
    model = Classifier(
        ModelCard(task="person", task_class="a", classes=("b", "a"), backbone="tiny", input_px=32, colour=False)
    )
    record_training(model, BatchLoader(source, 32, find_compute(), Progress()), source.provenance, obscured=False)
    save_classifier(Path(), model)
    renamed = [{"id": f"i{n}", "source": f"{n}.jpg", "split": "test", "label": "cat"} for n in range(30)]
    expected = {"warning": sum(rows[index]["split"] != "test" for index in chosen)}
    assert seen(Path(), save_set(Path("copies"), renamed, images[chosen])) == expected
    assert seen(Path(), save_set(Path("smaller"), renamed, images[chosen, ::2, ::2] // 2)) == expected
    blurred = gaussian_filter(images[chosen], (0, 9, 9))
    assert seen(Path(), save_set(Path("lab"), renamed, blurred, source.origin[chosen], kind="lab")) == expected
    assert seen(Path(), save_set(Path("namesakes"), renamed, pictures(30, seed + 1))) == {}


def test_another_crop_of_a_seen_photograph_counts(baselines):
    rows = [{"id": "a", "split": "train", "source": "x"}, {"id": "b", "split": "test", "source": "x"}]
    assert seen(baselines["person"], save_set(Path("crops"), rows, toy_images()[1][[0, 4]])) == {"warning": 1}


def test_names_alone_give_an_unclear_finding(baselines):
    rows, images = toy_images(10)
    rows = [row | {"split": "test"} for row in rows]
    assert seen(baselines["person"], save_set(Path("no-origin"), rows, images / 2, kind="lab")) == {"unclear": 8}
    name = load_classifier(VERSION_1_MODEL).card.photographs[0]
    assert seen(VERSION_1_MODEL, save_set(Path("set"), [rows[0] | {"source": name}], images[:1])) == {"unclear": 1}


def test_overlap_follows_an_edited_manifest():
    rows, images = toy_images(10)[0], pictures(10)
    images[4] = images[0] * 0.9
    stored = Finding(SPLIT_OVERLAP, "warning", detail="as it was built")
    source = open_set(save_set(Path("set"), rows, images, findings=(stored,)))
    lab = open_set(save_set(Path("lab"), rows, pictures(10, seed=1), source.origin, kind="lab"))
    assert [[finding.value for finding in checked_provenance(one).findings] for one in (source, lab)] == [[1], [1]]
    manifest = Path("set/manifest.csv")
    manifest.write_bytes(manifest.read_bytes().replace(b"i4,test", b"i4,train"))
    assert checked_provenance(open_set("set")).findings == ()


def test_findings_travel_from_a_set_through_its_model_to_a_test_on_another_set(toy_set, cli):
    rows, images = toy_images()
    images[4] = images[0]
    flicker = Finding("flicker", "failed", "Flicker", "The laser <varies>.", value=3)
    origin = content(images)
    lab = save_set(Path("lab"), rows, images / 2, origin, kind="lab", design="mine", findings=(flicker,))
    trained = train_classifier(lab, "model", PROBE)
    assert codes(trained) == {"flicker", SPLIT_OVERLAP, "seen-in-training"}
    assert (trained["test_images_seen_in_training"], trained["inputs"]["set"]) == (1, open_set(lab).content.fingerprint)
    status, printed = cli("train", "evaluate", "model/model.safetensors", toy_set, "--out", "tested")
    assert status == 0
    assert str(flicker) in printed
    assert "Device: " in printed
    stored, page = json.loads(Path("tested/metrics.json").read_bytes()), Path("tested/report.html").read_text("utf-8")
    assert (stored["version"], stored["design"], stored["test_images_seen_in_training"]) == (2, "mine", 0)
    assert all(text in page for text in ("The laser &lt;varies&gt;.", "Design: mine", stored["created"][:10]))


def test_an_attackers_result_says_what_was_scored(baselines, cli):
    rows, images = toy_images()
    save_set(Path("set"), [row | {"label": row["label"].replace("cat", "lynx")} for row in rows], images)
    printed = cli("train", "evaluate", baselines["attacker"], "set", "--out", "out")[1]
    assert "on 10 test images" in printed
    assert "the task class 'person' (4 of the 14 test images)" in printed
    assert "6 of the 10 scored images have a label that the attacker has no class for" in printed


def test_a_reconstruction_refuses_another_source_and_reports_other_optics_and_splits(toy_set):
    rows, images = toy_images()
    for name, psf in (("used.npy", np.tri(5)), ("other.npy", np.eye(5))):
        np.save(name, psf)
    simulated = simulate_set(toy_set, "simulated", psf="used.npy")
    with pytest.raises(InputError, match="different source images"):
        ReconstructionPairs(simulated, open_set(save_set(Path("rebuilt"), rows, images[::-1])))

    assert found_in_pairs(simulated.path, toy_set, "used.npy") == set()
    rows[0]["split"] = "test"
    resplit = save_set(Path("resplit"), rows, images)
    assert found_in_pairs(simulated.path, resplit, "other.npy") == {"other-optics", "manifests-differ"}


def test_wrong_pairs_with_no_recorded_origin_fail_the_top_1_match():
    rows, images = toy_images(20)[0], pictures(20)
    np.save("psf.npy", np.ones((9, 9)))
    captures = (gaussian_filter(images / 255, (0, 3, 3)) * np.linspace(0.2, 1, 64) + 0.1).astype(np.float32)
    lab = save_set(Path("lab"), rows, captures, kind="lab")
    assert found_in_pairs(lab, save_set(Path("source"), rows, images), "psf.npy") == set()
    assert found_in_pairs(lab, save_set(Path("rebuilt"), rows, pictures(20, seed=1)), "psf.npy") == {"top-1-match"}


def test_blurred_images_with_no_origin_are_not_taken_for_copies():
    rows, images = toy_images()
    blurred = gaussian_filter(images, (0, 6, 6), mode="constant")
    assert checked_provenance(open_set(save_set(Path("lab"), rows, blurred, kind="lab"))).findings == ()


def test_a_dark_set_with_negative_values_is_scored(baselines):
    rows, images = toy_images()
    dark = save_set(Path("dark"), rows, (images / 20 - 0.01).astype(np.float16), kind="lab")
    assert open_set(dark).read([0]).min() < 0
    tested = evaluate_classifier(baselines["person"], dark, "tested")
    assert tested["ap"] > 0.8
    assert codes(tested) == set()

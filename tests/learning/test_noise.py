"""The noise that training adds to a noise-free simulated set."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from labcapture.data.imageset import open_set
from labcapture.data.noise_record import Noise
from labcapture.learning.classifier import evaluate_classifier, train_classifier
from labcapture.learning.inputs.reader import ImageReader
from labcapture.learning.reconstruct import train_reconstruction
from labcapture.learning.settings import ClassifierSettings, ReconstructSettings
from labcapture_hardware.base.errors import Cancelled, InputError
from learning.toys import TINY, Watcher, codes, save_set, toy_images

ROWS = np.arange(20)
NOISE = Noise(floor=1e-3, slope=4e-3)


def flat_set(name, rows=None, **provenance):
    return open_set(save_set(Path(name), rows or toy_images(20)[0], np.full((20, 32, 32), 0.25, "f4"), **provenance))


def test_noise_has_the_recorded_variance_is_new_in_each_epoch_and_fixed_for_testing():
    read = ImageReader(flat_set("set", kind="simulation", noise=NOISE))
    tested, first, second = read(ROWS), read(ROWS, (0, 0)), read(ROWS, (0, 1))
    assert (float(tested.mean()), float(tested.var())) == pytest.approx((0.25, 2e-3), rel=0.04)
    assert abs(np.corrcoef([one.ravel() for one in (tested, first, second)]) - np.eye(3)).max() < 0.03
    sorted_otherwise = ImageReader(flat_set("other", toy_images(20)[0][::-1], kind="simulation", noise=NOISE))
    assert torch.equal(sorted_otherwise(np.array([16])), tested[3:4])


def test_no_set_gets_noise_twice():
    study_set = open_set(Path(__file__).parents[1] / "fixtures/v1/study/result/sets/simulated")
    noisy = flat_set("noisy", kind="simulation", noise=NOISE, noise_seed=0)
    for images in (study_set, noisy, *(flat_set(kind, kind=kind) for kind in ("source", "lab", "reconstruction"))):
        read = ImageReader(images)
        assert np.array_equal(read(ROWS)[:, 0], images.read(ROWS))
        assert (read.describe_noise()["origin"], read.findings) == ("set", ())


def test_noise_lowers_a_reconstructions_score_unless_it_is_turned_off(toy_set):
    np.save("psf.npy", np.ones((1, 1)))
    simulated = save_set(Path("simulated"), *toy_images(), kind="simulation", noise=NOISE)
    settings = ReconstructSettings(epochs=0, width=4)
    noisy = train_reconstruction(simulated, toy_set, "out", settings, psf="psf.npy")
    clean = train_reconstruction(simulated, toy_set, "out", settings, psf="psf.npy", noise=False, overwrite=True)
    assert noisy["obscured_rmse"] == pytest.approx(np.sqrt(1e-3 + 4e-3 * 0.45), rel=0.1)
    assert noisy["wiener_ssim"] < clean["wiener_ssim"] - 0.01
    assert (noisy["noise"]["slope"], codes(noisy)) == (4e-3, set())
    assert (clean["noise"]["origin"], codes(clean), codes(open_set("out").provenance)) == (
        "none",
        *[{"noise-free"}] * 2,
    )


def test_a_version_1_training_resumes_without_noise_and_says_so():
    simulated = save_set(Path("simulated"), *toy_images(), kind="simulation", noise=NOISE)
    settings, recipe = ClassifierSettings(**TINY, epochs=1), Path("out.unfinished/recipe.json")
    with pytest.raises(Cancelled):
        train_classifier(simulated, "out", settings, noise=False, progress=Watcher("training", 2))
    with pytest.raises(InputError, match="differs in: noise"):
        train_classifier(simulated, "out", settings)
    stored = json.loads(recipe.read_bytes())
    recipe.write_text(json.dumps({key: stored[key] for key in stored.keys() - {"version", "kind", "noise"}}), "utf-8")
    assert train_classifier(simulated, "out", settings)["noise"]["origin"] == "none"
    tested = evaluate_classifier("out", simulated, "tested")
    assert (tested["noise"]["origin"], codes(tested)) == ("sensor", {"noise-free"})

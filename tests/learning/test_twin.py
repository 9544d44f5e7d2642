import numpy as np
import pytest
import torch

from labcapture.data.imageset import open_set
from labcapture.data.provenance import Provenance
from labcapture.learning.classifier import evaluate_classifier, train_classifier
from labcapture.learning.codesign import train_codesign
from labcapture.learning.inputs.batches import fixed_rng
from labcapture.learning.inputs.camera import TwinCamera
from labcapture.learning.models.classifier import load_classifier
from labcapture.learning.reconstruct import train_reconstruction
from labcapture.learning.settings import ClassifierSettings, CodesignSettings, ReconstructSettings
from labcapture.optics.design import load_design
from labcapture.optics.simulate import simulate_set
from labcapture.twin.model import Noise, Placement, Twin, TwinFile, load_twin, save_twin
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from learning.toys import TINY, codes, save_set, toy_images


@pytest.fixture
def twin(tmp_path):
    metadata = TwinFile(
        capture_shape=(32, 32),
        halo_px=0,
        gain=0.3,
        gamma=2.2,
        leak=0,
        noise=Noise(floor=1e-6),
        placement=Placement(turn_deg=30),
        provenance=Provenance(kind="lab", simulated_bench=True),
        findings=(Finding("flicker", "warning"),),
    )
    flat, psf = np.ones((32, 32)), np.pad(np.tri(3) / 6, 30)
    (tmp_path / "twin").mkdir()
    save_twin(tmp_path / "twin", Twin(metadata, np.linspace(0, 1, 256) ** 2.2, flat, psf, 0 * psf, flat, flat / 100))
    return tmp_path / "twin"


def test_training_gets_the_twins_captures_with_its_noise(toy_set, twin):
    images = open_set(toy_set)
    scenes, model = torch.from_numpy(images.read(range(8)))[:, None], load_twin(twin)
    captures = TwinCamera(twin, images)(scenes, fixed_rng(scenes))[:, 0].numpy() * 0.31
    noise = captures - [model(scene) for scene in images.read(range(8))]
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1e-3), abs=1e-4)


def test_a_classifier_trained_through_a_twin_works_on_its_bench(toy_set, twin, tmp_path):
    found = train_classifier(toy_set, tmp_path / "model", ClassifierSettings(**TINY, epochs=1), twin=twin)
    assert (found["simulated_bench"], found["noise"]["origin"]) == (True, "twin")
    assert "flicker" in codes(load_classifier(tmp_path / "model").card)
    lab = simulate_set(toy_set, tmp_path / "lab", twin=twin).path
    assert evaluate_classifier(tmp_path / "model", lab, tmp_path / "tested")["ap"] > 0.9
    restored = train_reconstruction(
        lab, toy_set, tmp_path / "restored", ReconstructSettings(epochs=0, width=4), twin=twin
    )
    assert restored["wiener_ssim"] > restored["obscured_ssim"]
    with pytest.raises(InputError, match="sharp source set"):
        train_classifier(lab, tmp_path / "twice", twin=twin)
    with pytest.raises(InputError, match="takes images of"):
        train_classifier(save_set(tmp_path / "large", *toy_images(size=48)), tmp_path / "wrong-size", twin=twin)


def test_codesign_trains_through_a_twin(toy_set, baselines, twin, tmp_path):
    models = {"task_model": baselines["person"], "attacker_model": baselines["attacker"]}
    settings = CodesignSettings(**TINY, epochs=1, start_rad=0.001, optics_learning_rate=0.03)
    assert train_codesign(toy_set, tmp_path / "out", settings, **models, twin=twin)["simulated_bench"]
    assert load_design(tmp_path / "out/design.yaml").zernike_table().std() > 0.02

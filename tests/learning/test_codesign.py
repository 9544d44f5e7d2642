import math

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity
from torch.nn import functional

from labcapture.data.imageset import open_set
from labcapture.learning.codesign import check_baseline, train_codesign
from labcapture.learning.inputs.batches import Batch, fixed_rng, split_indices
from labcapture.learning.inputs.camera import IdealCamera
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.targets import Targets
from labcapture.learning.models.classifier import load_classifier
from labcapture.learning.models.trainable_optics import TrainableOptics, sampling_for, starting_design
from labcapture.learning.settings import CodesignSettings, LossWeights, SensorSettings
from labcapture.learning.training.codesign_task import CodesignTask
from labcapture.learning.training.compute import find_compute
from labcapture.optics.design import Design, Profile, load_design
from labcapture.optics.simulate import simulate_set
from labcapture_hardware.base.errors import Cancelled
from labcapture_hardware.base.progress import Progress
from learning.toys import TINY, Watcher, codes, save_set, toy_images

INDICES = np.array([0, 1, 2, 5, 6, 10])


def training_for(toy_set, baselines, **changes):
    settings, compute = CodesignSettings(**TINY, start_rad=0.1, augment=False, **changes), find_compute("float32")
    loader = BatchLoader(open_set(toy_set), 16, compute, Progress())
    optics = TrainableOptics(starting_design(None, settings), (32, 32), 128)
    models = [load_classifier(folder) for folder in baselines.values()]
    training = CodesignTask(optics, IdealCamera(settings.sensor), models, loader, settings)
    training.model.train()
    with torch.no_grad():  # so that confusing a baseline with its co-trained model fails the test
        for parameter in (*training.task.parameters(), *training.attacker.parameters()):
            parameter.mul_(1 + 0.05 * torch.randn_like(parameter))
    return training, loader, compute


def batch_of(training, compute):
    images = training.read(INDICES).to(compute.device)
    return Batch(INDICES, images, fixed_rng(images))


def reference_terms(training, loader, compute, fft_norm):
    """The supplement's section 2, as it is written."""
    batch = batch_of(training, compute)
    scene = batch.images
    obscured = training.camera(scene, batch.rng, training.optics())

    def layers(model, images):
        normalised = ((images * loader.gain).repeat(1, 3, 1, 1) - model.mean) / model.std
        features = model.backbone.forward_features(normalised)
        spectrum = torch.fft.fft2(model.backbone.conv1[0](normalised), norm={"none": "backward"}.get(fft_norm, "ortho"))
        return spectrum, features, model.head(features.mean((2, 3)))

    def cross_entropy(model, logits):
        targets = Targets.of(model.card, loader.images, split_indices(loader.images)["train"], True)
        by_class = torch.zeros(logits.shape[1]).index_put_((targets.classes,), targets.weights)
        return functional.cross_entropy(logits.cpu(), targets.classes[INDICES], weight=by_class)

    def blur(planes):
        gaussian = torch.exp(-((torch.arange(11, device=compute.device) - 5) ** 2) / (2 * 1.5**2))
        return functional.conv2d(planes, (gaussian[:, None] * gaussian / gaussian.sum() ** 2)[None, None])

    a, b = blur(scene), blur(obscured)
    variances, covariance = blur(scene**2 + obscured**2) - a**2 - b**2, blur(scene * obscured) - a * b
    ssim = ((2 * a * b + 1e-4) * (2 * covariance + 9e-4) / ((a**2 + b**2 + 1e-4) * (variances + 9e-4))).mean()
    cv, cv_base = layers(training.task, obscured), layers(training.task_baseline, scene)
    atk, atk_base = layers(training.attacker, obscured), layers(training.attacker_baseline, scene)
    noise = batch.rng.normal(*atk[1].shape[1:])
    return {
        "ssim": ssim,
        "task": cross_entropy(training.task, cv[2]),
        "attacker": cross_entropy(training.attacker, atk[2]),
        "perceptual": ((cv[1] - cv_base[1]) ** 2).mean() + ((atk[1] - torch.relu(noise)) ** 2).mean(),
        "frequency": ((cv[0] - cv_base[0]).abs() ** 2).mean() - ((atk[0] - atk_base[0]).abs() ** 2).mean(),
    }


@pytest.mark.parametrize("fft_norm", ["ortho", "none"])
def test_each_term_matches_its_equation(toy_set, baselines, fft_norm):
    training, loader, compute = training_for(toy_set, baselines, fft_norm=fft_norm)
    batch = batch_of(training, compute)
    with torch.no_grad():
        obscured = training.camera(batch.images, batch.rng, training.optics())
        terms = training.terms(batch.images, obscured, batch)
        for name, value in reference_terms(training, loader, compute, fft_norm).items():
            assert float(getattr(terms, name)) == pytest.approx(float(value), rel=1e-3), name
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": 0}
    pair = (images[:, 0].cpu().numpy() for images in (batch.images, obscured))
    assert float(terms.ssim) == pytest.approx(structural_similarity(*pair, **options), abs=1e-5)


def test_each_model_gets_its_own_gradient_of_eq_s19_and_the_baselines_get_none(toy_set, baselines):
    training, loader, compute = training_for(toy_set, baselines, cap_attacker=False, min_light=0)
    training.gradients(batch_of(training, compute))
    L = reference_terms(training, loader, compute, "ortho")
    rules = (
        0.7 * L["ssim"] + 0.2 * L["task"] - 0.1 * L["attacker"] + 0.1 * L["perceptual"] + 0.01 * L["frequency"]
        + 10 * training.optics.metasurface.aliasing_penalty(),
        L["task"] + 0.1 * L["perceptual"] + 0.01 * L["frequency"],
        L["attacker"],
    )  # fmt: skip
    for loss, (parameters, _) in zip(rules, training.parameter_groups(), strict=True):
        expected = torch.cat([part.flatten() for part in torch.autograd.grad(loss, parameters, retain_graph=True)])
        found = torch.cat([parameter.grad.flatten() for parameter in parameters])
        assert (found - expected).norm() < 1e-4 * expected.norm()
    assert all(p.grad is None for p in (*training.task_baseline.parameters(), *training.attacker_baseline.parameters()))


def test_the_optics_gain_nothing_from_an_attacker_that_is_worse_than_chance(toy_set, baselines):
    only_attacker = LossWeights(ssim=0, task=0, perceptual=0, frequency=0)
    training, _, compute = training_for(toy_set, baselines, loss_weights=only_attacker)
    with torch.no_grad():
        training.attacker.head.weight.neg_()
        batch = batch_of(training, compute)
        terms = training.terms(batch.images, batch.images, batch)
    assert terms.attacker > 1.5 * math.log(4)
    assert float(terms.for_optics(only_attacker)) == pytest.approx(-0.1 * math.log(4))


def test_the_audits_measure_alone_removes_detail_also_under_fabrication_error(toy_set, baselines):
    weights = dict.fromkeys(LossWeights.model_fields, 0) | {"recoverable": 1}
    training, loader, _ = training_for(toy_set, baselines, loss_weights=weights, phase_error_rad=0.05)
    training.optics.penalty = lambda *_: 0
    scenes, terms = loader.read(INDICES), training.optics.metasurface.zernike_rad
    before, gradients = training.recoverable(training.optics()), []
    for seed in (0, 0, 1):
        terms.grad = None
        training.gradients(Batch(INDICES, scenes, fixed_rng(scenes, seed)))
        gradients.append(terms.grad)
    assert torch.equal(gradients[0], gradients[1])
    assert not torch.allclose(gradients[0], gradients[2], rtol=0.01)
    terms.data -= 0.02 * gradients[0] / gradients[0].norm()
    assert training.recoverable(training.optics()) < before


def test_darkness_changes_neither_the_image_nor_its_noise():
    camera = IdealCamera(SensorSettings(white_electrons=400, read_noise_electrons=5))
    grey = torch.full((8, 1, 64, 64), 0.25)
    bright, dark = (camera(grey, fixed_rng(grey), torch.full((1, 1), light)) for light in (1.0, 0.001))
    assert torch.allclose(bright, dark, atol=1e-5)
    assert (float(dark.mean()), float(dark.std())) == pytest.approx((0.25, math.sqrt(100 + 25) / 400), rel=0.02)


def test_aliasing_and_lost_light_are_penalised():
    def penalty(amplitude, tilt_rad):
        optics = TrainableOptics(
            Design(profiles=(Profile(amplitude=amplitude, zernike_rad=(tilt_rad,)),)), (32, 32), 128
        )
        return float(optics.penalty(optics(), torch.ones(1, 1, 32, 32), 0.1).detach())

    assert penalty(1, 1) == 0
    assert penalty(0.1, 1) > 1
    assert penalty(1, 128 * math.pi / 2) > 1  # on this grid its light aliases to the exact centre
    assert sampling_for(Design(profiles=(Profile(amplitude=1, zernike_rad=(300,)),))) == 1024


def test_codesign_obscures_resumes_and_writes_a_design_that_simulate_accepts(toy_set, tmp_path, figures):
    settings, out = CodesignSettings(**TINY, epochs=2, baseline_epochs=0, optics_learning_rate=0.1), tmp_path / "out"
    with pytest.raises(Cancelled):
        train_codesign(toy_set, out, settings, progress=Watcher("out: training", 2))
    watcher = Watcher()
    found = train_codesign(str(toy_set), str(out), settings, progress=watcher)
    assert {point.run for point in watcher.views} == {"out"}  # the baselines were kept
    assert found["val_ssim"] < watcher.views[0].values["val ssim"] - 0.2
    assert found["rmse_at_twice_the_sampling"] < 2e-3
    assert load_design(out / "design.yaml").zernike_table().shape == (3, 252)
    assert simulate_set(toy_set, tmp_path / "simulated", design=out / "design.yaml").provenance.stand_in_design
    assert load_classifier(out / "task").card.task == "person"
    assert codes(found) == codes(load_classifier(out / "task").card) == {"placeholder-design"}
    assert [path.name for path in tmp_path.glob("out*")] == ["out"]


def test_a_baseline_from_other_or_obscured_images_or_other_splits_is_reported(baselines, toy_set, tmp_path):
    def found(images):
        return {finding.code for finding in check_baseline(model, open_set(images))}

    model, (rows, images) = load_classifier(baselines["person"]), toy_images()
    assert found(toy_set) == set()
    assert found(save_set(tmp_path / "other", rows, 1 - images)) == {"baseline-other-images"}
    assert found(save_set(tmp_path / "resplit", rows[1:], images[:-1])) == {"baseline-saw-test"}
    model.card = model.card.model_copy(update={"obscured": True})
    assert found(toy_set) == {"baseline-obscured"}


def test_a_colour_set_gets_a_gradient_through_the_broadband_model(baselines, tmp_path):
    settings, compute = CodesignSettings(**TINY), find_compute("float32")
    loader = BatchLoader(open_set(save_set(tmp_path / "set", *toy_images(colour=True))), 16, compute, Progress())
    optics = TrainableOptics(starting_design(None, settings), (32, 32, 3), 64)
    models = [load_classifier(folder) for folder in baselines.values()]
    training = CodesignTask(optics, IdealCamera(settings.sensor), models, loader, settings)
    training.gradients(batch_of(training, compute))
    assert optics().shape == (3, 3, 63, 63)
    assert (optics.metasurface.zernike_rad.grad.norm(dim=1) > 0).all()
    assert 0 < training.validate()[0]["ssim"] < 1

"""Time a co-design step, the fraction of it that optics and data loading take, and a plain float32 version.

A GPU runs ResNet-50, which has the 2x target. A CPU runs ResNet-18. Weights are random, so nothing is downloaded.
"""

import copy
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from torch.nn import functional

from _side_by_side import best_seconds, report
from labcapture.data.imageset import open_set
from labcapture.data.samples import build_sample_set
from labcapture.learning.classifier import starting_model
from labcapture.learning.inputs.batches import Batch, fixed_rng, split_indices
from labcapture.learning.inputs.camera import IdealCamera
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.models.trainable_optics import TrainableOptics, sampling_for, starting_design
from labcapture.learning.settings import ClassifierSettings, CodesignSettings
from labcapture.learning.training.codesign_task import CodesignTask
from labcapture.learning.training.compute import find_compute
from labcapture.optics.zernike import TERMS, zernike_phase
from labcapture_hardware.base.progress import Progress


class PlainImplementation:
    """Eq. 1, 2, 6, 7 and S17 to S19 as they are written, in float32, on the same pupil grid."""

    def __init__(self, backbone, samples, device):
        axis = (np.arange(samples) + 0.5) * 2 / samples - 1
        self.disc = torch.tensor(np.hypot(axis[:, None], axis) <= 1, device=device)
        self.basis = torch.tensor(zernike_phase(np.eye(TERMS), axis, axis), device=device).mul_(self.disc).float()
        self.alpha = (0.01 * torch.randn(3, TERMS, device=device)).requires_grad_()
        self.models = [timm.create_model(backbone, num_classes=classes).to(device).eval() for classes in (2, 80)]
        self.baselines = copy.deepcopy(self.models)
        self.parameters = [[self.alpha], *(list(model.parameters()) for model in self.models)]
        self.optimisers = [torch.optim.AdamW(group, 1e-4) for group in self.parameters]
        gaussian = torch.exp(-((torch.arange(11, device=device) - 5) ** 2) / 4.5)
        self.window = (gaussian[:, None] * gaussian / gaussian.sum() ** 2)[None, None]

    def optics(self, images):
        field = self.disc * torch.exp(1j * torch.tensordot(self.alpha, self.basis, 1)).mean(0)
        power = torch.fft.fftshift(torch.fft.fft2(field, (2 * len(field),) * 2).abs() ** 2)
        psf = functional.adaptive_avg_pool2d(power[None], 512)
        blurred = torch.fft.irfft2(torch.fft.rfft2(images, (512, 512)) * torch.fft.rfft2(psf / psf.sum()))[
            ..., 256:, 256:
        ]
        return blurred + (blurred.clamp_min(1e-6) / 8000).sqrt() * torch.randn_like(blurred)

    def ssim(self, x, y):
        a, b, xx, yy, xy = (functional.conv2d(planes, self.window) for planes in (x, y, x * x, y * y, x * y))
        return (
            (2 * a * b + 1e-4) * (2 * (xy - a * b) + 9e-4) / ((a * a + b * b + 1e-4) * (xx + yy - a * a - b * b + 9e-4))
        ).mean()

    def layers(self, model, images):
        first = []
        with model.conv1.register_forward_hook(lambda _module, _inputs, output: first.append(output)):
            features = model.forward_features((images.repeat(1, 3, 1, 1) - 0.45) / 0.225)
        return torch.fft.fft2(first[0], norm="ortho"), features, model.forward_head(features)

    def step(self, images):
        obscured, labels = self.optics(images), torch.arange(len(images), device=images.device) % 2
        cv, atk = (self.layers(model, obscured) for model in self.models)
        with torch.no_grad():
            cv_base, atk_base = (self.layers(model, images) for model in self.baselines)
        task, attacker = (functional.cross_entropy(layers[2], labels) for layers in (cv, atk))
        perceptual = ((cv[1] - cv_base[1]) ** 2).mean() + ((atk[1] - torch.randn_like(atk[1]).relu()) ** 2).mean()
        frequency = ((cv[0] - cv_base[0]).abs() ** 2).mean() - ((atk[0] - atk_base[0]).abs() ** 2).mean()
        features = 0.1 * perceptual + 0.01 * frequency
        losses = 0.7 * self.ssim(images, obscured) + 0.2 * task - 0.1 * attacker + features, task + features, attacker
        for loss, group, optimiser in zip(losses, self.parameters, self.optimisers, strict=True):
            optimiser.zero_grad()
            loss.backward(inputs=group, retain_graph=True)
        for optimiser in self.optimisers:
            optimiser.step()


def synchronised(function):
    def run():
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return run


def measure(folder):
    compute = find_compute()
    on_gpu = compute.device.type == "cuda"
    backbone, count = ("resnet50", 32) if on_gpu else ("resnet18", 16)
    build_sample_set(folder / "set")
    images, settings = open_set(folder / "set"), CodesignSettings()
    loader, indices = BatchLoader(images, count, compute, Progress()), split_indices(images)["train"][:count]
    design = starting_design(None, settings)
    optics, camera = TrainableOptics(design, images.shape, sampling_for(design)), IdealCamera(settings.sensor)
    models = [
        starting_model(images, ClassifierSettings(task=task, backbone=backbone, weights="random"), None)
        for task in ("person", "attacker")
    ]
    training = CodesignTask(optics, camera, models, loader, settings)
    training.model.train()
    optimiser = torch.optim.AdamW([p for group, _ in training.parameter_groups() for p in group], 1e-4, fused=True)
    plain = PlainImplementation(backbone, optics.samples, compute.device)

    def read():
        scenes = loader.read(indices).to(compute.device)
        return Batch(indices, scenes, fixed_rng(scenes))

    def step():
        optimiser.zero_grad()
        training.gradients(batch)
        for group, _ in training.parameter_groups():
            torch.nn.utils.clip_grad_norm_(group, 5)
        optimiser.step()

    def optics_only():
        psf = optics()
        (camera(batch.images, batch.rng, psf).mean() + optics.penalty(psf, batch.images, 0.1)).backward()

    batch = read()
    parts = (step, optics_only, lambda: loader.scene(read(), augmented=True), lambda: plain.step(batch.images))
    step_s, optics_s, data_s, plain_s = best_seconds(*map(synchronised, parts), rounds=10 if on_gpu else 2)
    precision = "bfloat16" if compute.bfloat16 else "float32"
    name = f"Co-design step, {backbone}, {count} images, {compute.device.type}, {precision}"
    report(name, step_s, "plain float32 implementation", plain_s, 2 if on_gpu else None)
    for part, seconds, target in (
        ("Optics, with gradient", optics_s, 0.1),
        ("Reading and augmenting, with no overlap", data_s, 0.05),
    ):
        verdict = "met" if seconds / step_s < target else "MISSED"
        print(f"{part}: {1e3 * seconds:.1f} ms, {seconds / step_s:.1%} of the step (limit {target:.0%}: {verdict})")
    if not on_gpu:
        print("No GPU here: the 2x target for ResNet-50 is not measured.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))

"""One step of co-design (Eq. S19): the optics, the task model and the attacker each get their own gradient."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from labcapture.audit.penalty import Recoverable
from labcapture.audit.scenes import measure_scenes
from labcapture.compare.ssim_torch import ssim
from labcapture.learning.inputs.batches import Batch
from labcapture.learning.inputs.camera import IdealCamera, TwinCamera
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.targets import Targets
from labcapture.learning.models.backbones import freeze_stages
from labcapture.learning.models.classifier import Classifier
from labcapture.learning.models.trainable_optics import TrainableOptics
from labcapture.learning.settings import CodesignSettings
from labcapture.learning.training.codesign_losses import LossTerms, feature_distance, spectrum_distance
from labcapture.learning.training.loop import set_gradients


class CodesignTask:
    """`baselines` are the task model and the attacker. They stay frozen, and copies of them are trained."""

    def __init__(
        self,
        optics: TrainableOptics,
        camera: IdealCamera | TwinCamera,
        baselines: Sequence[Classifier],
        loader: BatchLoader,
        settings: CodesignSettings,
    ) -> None:
        device = loader.compute.device
        self.optics, self.camera = optics.to(device), camera.to(device)
        self.task, self.attacker = (copy.deepcopy(model).on_device(device) for model in baselines)
        self.task_baseline, self.attacker_baseline = (
            model.on_device(device).eval().requires_grad_(False) for model in baselines
        )
        self.model = nn.ModuleDict({"optics": optics, "task": self.task, "attacker": self.attacker})
        self.loader, self.read, self._settings = loader, loader.read, settings
        scenes = measure_scenes(loader.images, rows=loader.splits["train"])
        self.recoverable = Recoverable(scenes, settings.sensor.noise()).to(device)
        self._task_targets, self._attacker_targets = (
            Targets.of(model.card, loader.images, loader.splits["train"], settings.class_weights) for model in baselines
        )
        for model in (self.task, self.attacker):
            freeze_stages(model.backbone, settings.frozen_stages)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [
            ([self.optics.metasurface.zernike_rad], self._settings.optics_learning_rate),
            (self.task.trainable_parameters(), self._settings.learning_rate),
            (self.attacker.trainable_parameters(), self._settings.learning_rate),
        ]

    def prepare(self) -> None:
        """The baselines are the starting point."""

    def gradients(self, batch: Batch) -> dict[str, Tensor]:
        settings, weights = self._settings, self._settings.loss_weights
        scene = self.loader.scene(batch, settings.augment)
        with self.optics.metasurface.with_phase_error(settings.phase_error_rad, batch.rng.shared_normal):
            psf = self.optics()
        terms = self.terms(scene, self.camera(scene, batch.rng, psf), batch)
        of_psf = self.optics.penalty(psf, scene, settings.min_light)
        of_psf = of_psf + (weights.recoverable and weights.recoverable * self.recoverable(psf))
        for_optics = terms.for_optics(weights) + batch.fraction * of_psf
        (optics, _), (task, _), (attacker, _) = self.parameter_groups()
        # One backward pass over a summed loss would train the attacker to fail.
        set_gradients(terms.for_task(weights), task, keep_graph=True)
        set_gradients(terms.attacker, attacker, keep_graph=True)
        set_gradients(for_optics, optics)
        losses = {"optics loss": for_optics, "task loss": terms.task, "attacker loss": terms.attacker}
        return {name: value.detach() for name, value in (losses | {"ssim": terms.ssim}).items()}

    def terms(self, scene: Tensor, obscured: Tensor, batch: Batch) -> LossTerms:
        """This process's part of each loss term."""
        gain, fraction, norm = self.loader.gain, batch.fraction, self._settings.fft_norm
        with self.loader.compute.autocast():
            task, attacker = self.task.activations(obscured * gain), self.attacker.activations(obscured * gain)
            task_baseline = self.task_baseline.activations(scene * gain)
            attacker_baseline = self.attacker_baseline.first_activation(scene * gain)
        noise = batch.rng.normal(*attacker.features.shape[1:]).relu()
        chance = math.log(attacker.logits.shape[1]) if self._settings.cap_attacker else None
        return LossTerms(
            ssim=fraction * ssim(obscured, scene).mean(),
            task=self._task_targets.loss(task.logits, batch.indices, batch.all_indices),
            attacker=self._attacker_targets.loss(attacker.logits, batch.indices, batch.all_indices),
            attacker_for_optics=self._attacker_targets.loss(attacker.logits, batch.indices, batch.all_indices, chance),
            task_perceptual=fraction * feature_distance(task.features, task_baseline.features),
            attacker_perceptual=fraction * feature_distance(attacker.features, noise),
            task_frequency=fraction * spectrum_distance(task.first, task_baseline.first, norm),
            attacker_frequency=fraction * spectrum_distance(attacker.first, attacker_baseline, norm),
        )

    def validate(self) -> tuple[dict[str, float], tuple[float, ...]]:
        """The models compete, so no score ranks the epochs. The merit is empty, and the last epoch is kept."""
        psf, val, loader = self.optics.finer_psf(), self.loader.splits["val"], self.loader

        def measure(batch: Batch) -> Tensor:
            obscured = self.camera(batch.images, batch.rng, psf)
            with loader.compute.autocast():
                logits = [model(obscured * loader.gain) for model in (self.task, self.attacker)]
            return torch.cat([ssim(obscured, batch.images).mean(1, keepdim=True), *logits], dim=1)

        measured = loader.map(measure, val)
        return {
            "ap": float(loader.predictions(self.task.card, measured[:, 1:3], val).score()),
            "accuracy": float(loader.predictions(self.attacker.card, measured[:, 3:], val).score()),
            "ssim": float(measured[:, 0].mean()),
        }, ()

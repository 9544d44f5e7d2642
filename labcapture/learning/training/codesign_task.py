"""One step of Eq. S19: the optics, the task's model and the attacker, each with its own gradient."""

import copy
import math

import torch
from torch import Tensor, nn

from labcapture.compare.ssim_torch import ssim
from labcapture.learning.inputs.batches import Batch, BatchRng, split_indices
from labcapture.learning.inputs.camera import IdealCamera, TwinCamera
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.targets import Targets
from labcapture.learning.models.backbones import freeze_stages
from labcapture.learning.models.network import Classifier
from labcapture.learning.models.trainable_optics import TrainableOptics
from labcapture.learning.settings import CodesignSettings
from labcapture.learning.training.compute import Compute
from labcapture.learning.training.loop import set_gradients
from labcapture.learning.training.losses import Terms, feature_distance, spectrum_distance


class CodesignTask:
    """`task` and `attacker` are the baselines. They stay frozen, and copies of them train."""

    def __init__(
        self,
        optics: TrainableOptics,
        camera: IdealCamera | TwinCamera,
        task: Classifier,
        attacker: Classifier,
        loader: BatchLoader,
        settings: CodesignSettings,
        compute: Compute,
    ) -> None:
        self.optics, self.camera = optics.to(compute.device), camera.to(compute.device)
        self.task, self.attacker = (copy.deepcopy(model).placed(compute.device) for model in (task, attacker))
        self.task_baseline, self.attacker_baseline = (
            model.placed(compute.device).eval().requires_grad_(False) for model in (task, attacker)
        )
        self.model = nn.ModuleDict({"optics": optics, "task": self.task, "attacker": self.attacker})
        self.read = loader.read
        self._loader, self._settings, self._compute = loader, settings, compute
        self._splits = split_indices(loader.images)
        self._task_targets, self._attacker_targets = (
            Targets.of(model.card, loader.images, self._splits["train"], settings.class_weights)
            for model in (task, attacker)
        )
        for model in (self.task, self.attacker):
            freeze_stages(model.backbone, settings.frozen_stages)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [
            ([self.optics.metasurface.zernike_rad], self._settings.optics_learning_rate),
            (self.task.trained_parameters(), self._settings.learning_rate),
            (self.attacker.trained_parameters(), self._settings.learning_rate),
        ]

    def prepare(self) -> None:
        """The baselines are the starting point."""

    def gradients(self, batch: Batch) -> dict[str, Tensor]:
        settings, weights = self._settings, self._settings.loss_weights
        scene, psf = self._loader.scene(batch, settings.augment), self.optics()
        terms = self.terms(scene, self.camera(scene, batch.rng, psf), batch)
        for_optics = terms.for_optics(weights) + batch.fraction * self.optics.penalty(psf, scene, settings.min_light)
        (optics, _), (task, _), (attacker, _) = self.parameter_groups()
        # One backward pass over a summed loss would teach the attacker to fail.
        set_gradients(terms.for_task(weights), task, keep_graph=True)
        set_gradients(terms.attacker, attacker, keep_graph=True)
        set_gradients(for_optics, optics)
        shown = {
            "optics loss": for_optics,
            "task loss": terms.task,
            "attacker loss": terms.attacker,
            "ssim": terms.ssim,
        }
        return {name: value.detach() for name, value in shown.items()}

    def terms(self, scene: Tensor, obscured: Tensor, batch: Batch) -> Terms:
        """This process's share of each term."""
        gain, share, norm = self._loader.gain, batch.fraction, self._settings.fft_norm
        with self._compute.autocast():
            task, attacker = self.task.responses(obscured * gain), self.attacker.responses(obscured * gain)
            task_baseline = self.task_baseline.responses(scene * gain)
            attacker_baseline = self.attacker_baseline.first_response(scene * gain)
        noise = batch.rng.normal(*attacker.features.shape[1:]).relu()
        chance = math.log(attacker.logits.shape[1]) if self._settings.cap_attacker else None
        return Terms(
            ssim=share * ssim(obscured, scene).mean(),
            task=self._task_targets.loss(task.logits, batch.indices, batch.all_indices),
            attacker=self._attacker_targets.loss(attacker.logits, batch.indices, batch.all_indices),
            attacker_for_optics=self._attacker_targets.loss(attacker.logits, batch.indices, batch.all_indices, chance),
            task_perceptual=share * feature_distance(task.features, task_baseline.features),
            attacker_perceptual=share * feature_distance(attacker.features, noise),
            task_frequency=share * spectrum_distance(task.first, task_baseline.first, norm),
            attacker_frequency=share * spectrum_distance(attacker.first, attacker_baseline, norm),
        )

    def validate(self) -> tuple[dict[str, float], tuple[float, ...]]:
        """No epoch has more merit than another, since the models play against each other: the last is kept."""
        psf, val, loader = self.optics.finer_psf(), self._splits["val"], self._loader

        def measure(scene: Tensor, rng: BatchRng) -> Tensor:
            obscured = self.camera(scene, rng, psf)
            with self._compute.autocast():
                logits = [model(obscured * loader.gain) for model in (self.task, self.attacker)]
            return torch.cat([ssim(obscured, scene).mean(1, keepdim=True), *logits], dim=1)

        measured = loader.map(lambda batch: measure(batch.images, batch.rng), val)
        return {
            "ap": float(loader.predictions(self.task.card, measured[:, 1:3], val).score()),
            "accuracy": float(loader.predictions(self.attacker.card, measured[:, 3:], val).score()),
            "ssim": float(measured[:, 0].mean()),
        }, ()

"""The loss terms of co-design, Eq. S17 to S19. Each is a mean over the images."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from labcapture.learning.settings import LossWeights


@dataclass(frozen=True)
class LossTerms:
    """Eq. S17 and S18 are split in two, since the attacker's halves have no gradient in the task model."""

    ssim: Tensor
    task: Tensor
    attacker: Tensor
    attacker_for_optics: Tensor  # the same, or capped at chance for each image
    task_perceptual: Tensor
    attacker_perceptual: Tensor
    task_frequency: Tensor
    attacker_frequency: Tensor

    @property
    def perceptual(self) -> Tensor:
        """Eq. S17."""
        return self.task_perceptual + self.attacker_perceptual

    @property
    def frequency(self) -> Tensor:
        """Eq. S18."""
        return self.task_frequency - self.attacker_frequency

    def for_optics(self, weights: LossWeights) -> Tensor:
        """Eq. S19a."""
        classifiers = weights.task * self.task - weights.attacker * self.attacker_for_optics
        features = weights.perceptual * self.perceptual + weights.frequency * self.frequency
        return weights.ssim * self.ssim + classifiers + features

    def for_task(self, weights: LossWeights) -> Tensor:
        """Eq. S19b."""
        return self.task + weights.task_perceptual * self.task_perceptual + weights.task_frequency * self.task_frequency


def feature_distance(features: Tensor, target: Tensor) -> Tensor:
    """One half of Eq. S17."""
    return functional.mse_loss(features.float(), target.float())


def spectrum_distance(first: Tensor, target: Tensor, fft_norm: str) -> Tensor:
    """One half of Eq. S18. By Parseval's theorem it needs no Fourier transform."""
    return feature_distance(first, target) * (1 if fft_norm == "ortho" else first.shape[-2] * first.shape[-1])

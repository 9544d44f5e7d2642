"""The audit's measure in torch, as a loss for the optics."""

import torch
from torch import Tensor, nn

from labcapture.audit.measure import effective_px, signal_to_noise, transfer_of
from labcapture.audit.scenes import Scenes
from labcapture.data.noise_record import Noise
from labcapture.optics.convolve import convolve

_FRAMES = 10  # detail just below the noise counts too, since averaging would reveal it


class Recoverable(nn.Module):
    """Calling it with a PSF gives the logarithm of the bits that can be recovered from an image.

    Unlike effective pixels, the bits still fall at a frequency that is far above the noise.
    """

    power: Tensor
    white_and_mean: Tensor

    def __init__(self, scenes: Scenes, noise: Noise) -> None:
        super().__init__()
        self._shape, self._noise, mean = scenes.shape, noise, torch.tensor(scenes.mean)
        self.register_buffer("power", torch.tensor(scenes.power), persistent=False)
        self.register_buffer("white_and_mean", torch.stack([torch.ones_like(mean), mean]), persistent=False)

    def forward(self, psf: Tensor) -> Tensor:
        return (torch.log2(1 + _FRAMES * self._ratios(psf)).sum() / 2).log()

    @torch.no_grad()
    def effective_px(self, psf: Tensor) -> float:
        return float(effective_px(self._ratios(psf)))

    def _ratios(self, psf: Tensor) -> Tensor:
        white, mean = convolve(self.white_and_mean, psf)
        transfer = transfer_of(psf / white.max(), self._shape, torch.fft.fft2)
        ratios: Tensor = signal_to_noise(transfer, self.power, mean / white.max(), self._noise)
        return ratios

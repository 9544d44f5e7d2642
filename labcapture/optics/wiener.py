"""Wiener deconvolution of a capture that was cropped to the source's frame."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from labcapture.optics.convolve import convolve

_NOISE_LEVELS = torch.logspace(-5, 3, 17).tolist()
_FLAT_BELOW = 0.004  # cycles per pixel; below this a photograph's spectrum stops rising


class Wiener(nn.Module):
    """The filter conj(H) / (|H|² + k f²), which suits a photograph's 1/f spectrum, then a gain and an offset.

    The light that fell outside the frame is missing, which would cause ringing. It is estimated by extending the
    frame's edge outward, with the fall-off of a blurred white frame.
    """

    transfer: Tensor
    frequencies: Tensor
    white: Tensor
    tuning: Tensor

    def __init__(self, psf: Tensor, shape: tuple[int, ...]) -> None:
        super().__init__()
        height, width = self._frame = shape[0], shape[1]
        self._margins = [width // 2, width - width // 2, height // 2, height - height // 2]
        # Each colour is deconvolved with its own PSF. The small crosstalk between colours is left to the network.
        kernels = psf.diagonal().permute(2, 0, 1) if psf.ndim == 4 else psf[None]
        point = torch.zeros(2 * height, 2 * width)
        point[height, width] = 1
        frame = functional.pad(torch.ones(height, width), self._margins)
        spread, white = (torch.stack([convolve(scene, k / k.sum()) for k in kernels]) for scene in (point, frame))
        frequencies = torch.fft.fftfreq(2 * height)[:, None].square() + torch.fft.rfftfreq(2 * width).square()
        self.register_buffer("transfer", torch.view_as_real(torch.fft.rfft2(torch.fft.ifftshift(spread, (-2, -1)))))
        self.register_buffer("frequencies", frequencies + _FLAT_BELOW**2, persistent=False)
        self.register_buffer("white", white, persistent=False)
        self.register_buffer("tuning", torch.tensor([1.0, 1.0, 0.0]))  # k, gain, offset

    def forward(self, captures: Tensor) -> Tensor:
        noise, gain, offset = self.tuning.unbind()
        return self._filtered(self._spectra(captures), noise) * gain + offset

    def tune(self, captures: Tensor, sources: Tensor) -> None:
        """Choose k, gain and offset for the least squared error on these pairs."""
        spectra, target = self._spectra(captures), sources - sources.mean()
        trials = []
        for noise in _NOISE_LEVELS:
            found = self._filtered(spectra, noise)
            centred = found - found.mean()
            gain = (centred * target).mean() / centred.square().mean().clamp_min(1e-30)
            error = (gain * centred - target).square().mean()
            trials.append((float(error), noise, float(gain), float(sources.mean() - gain * found.mean())))
        self.tuning.copy_(torch.tensor(min(trials)[1:]))

    def _spectra(self, captures: Tensor) -> Tensor:
        inside = self._cropped(self.white).clamp_min(0.02)
        extended = functional.pad(captures / inside, self._margins, mode="replicate") * self.white
        self._cropped(extended).copy_(captures)
        spectra: Tensor = torch.fft.rfft2(extended)
        return spectra

    def _filtered(self, spectra: Tensor, noise: Tensor | float) -> Tensor:
        transfer = torch.view_as_complex(self.transfer)
        inverse = transfer.conj() / (self.transfer.square().sum(-1) + noise * self.frequencies)
        return self._cropped(torch.fft.irfft2(spectra * inverse, self.white.shape[-2:]))

    def _cropped(self, padded: Tensor) -> Tensor:
        left, _, top, _ = self._margins
        return padded[..., top : top + self._frame[0], left : left + self._frame[1]]

"""A twin as a torch module, for training."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labcapture.data.pixels import resize
from labcapture.optics.convolve import convolve
from labcapture.optics.like import red_site_blur
from labcapture.optics.noise import variance
from labcapture.twin.model import LEVELS, Twin


class TwinModule(torch.nn.Module):
    """Maps (..., H, W) sources from 0 to 1 to noise-free captures. Differentiable in the sources and in `psf`."""

    response: Tensor
    illumination: Tensor
    kernel: Tensor
    sharp: Tensor
    gain: Tensor
    black: Tensor
    hot_spot: Tensor
    spot_weights: Tensor
    resize_rows: Tensor
    resize_columns: Tensor

    def __init__(self, twin: Twin) -> None:
        super().__init__()
        self.twin = twin
        arrays = {"kernel": twin.total_psf, "gain": twin.metadata.gain * twin.vignetting}
        names = ("response", "illumination", "sharp", "black", "hot_spot", "spot_weights")
        arrays |= {name: getattr(twin, name) for name in names}
        for name, old, new in zip(("resize_rows", "resize_columns"), twin.black.shape, twin.capture_shape, strict=True):
            arrays[name] = resize(np.eye(old, dtype=np.float32), new, old)
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))

    def forward(self, images: Tensor, psf: Tensor | None = None) -> Tensor:
        """`psf` is that of another design, odd, centred and summing to 1. It is oriented like the fitted design,
        gets the blur of the red sites, and replaces the fitted PSF. All other parts, including the leak, are kept."""
        position = images.clamp(0, 1) * (LEVELS - 1)
        level = position.detach().long().clamp_max(LEVELS - 2)
        light = self.response[level] + (position - level) * self.response.diff()[level]
        spot = self.hot_spot * (light * self.spot_weights).sum((-2, -1), keepdim=True)
        light = functional.pad(light * self.illumination, [self.twin.metadata.halo_px] * 4)
        kernel = self.kernel if psf is None else self._placed(psf) * (1 - self.twin.metadata.leak) + self.sharp
        captures = convolve(light, kernel) * self.gain + spot + self.black
        if captures.shape[-2:] == self.twin.capture_shape:
            return captures
        return self.resize_rows @ captures @ self.resize_columns.T

    def noise_variance(self, captures: Tensor) -> Tensor:
        return variance(captures, self.twin.metadata.noise)

    def _placed(self, psf: Tensor) -> Tensor:
        """The differentiable form of `psf_analysis.placed`."""
        placement = self.twin.metadata.placement
        rows, columns = (torch.arange(size).to(psf) - size // 2 for size in self.kernel.shape)
        y, x = torch.meshgrid(rows - placement.shift_px[1], columns - placement.shift_px[0], indexing="ij")
        cos, sin = math.cos(math.radians(placement.turn_deg)), math.sin(math.radians(placement.turn_deg))
        x, y = (cos * x + sin * y) * (-1 if placement.mirrored else 1), cos * y - sin * x
        grid = torch.stack([2 * x / psf.shape[-1], 2 * y / psf.shape[-2]], dim=-1)
        placed = functional.grid_sample(psf[None, None], grid[None], align_corners=False)[0, 0]
        sites = red_site_blur(self.twin.metadata.provenance.lab)
        return convolve(placed, psf.new_tensor(np.outer(sites, sites)))

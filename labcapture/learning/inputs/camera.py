"""What a classifier receives from the optics: a frame exposed by a fixed rule, with sensor noise.

As on the bench, the exposure is set on the brightest pixel of a white frame. A design that passes less light gets a
longer exposure, so blocking light changes neither the level nor the noise of its images.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from labcapture.data.imageset import ImageSet, describe_shape
from labcapture.data.noise_record import Noise
from labcapture.data.provenance import Provenance
from labcapture.learning.inputs.batches import BatchRng
from labcapture.learning.settings import SensorSettings
from labcapture.optics.convolve import convolve
from labcapture.optics.noise import with_noise
from labcapture.twin.model import load_twin
from labcapture.twin.module import TwinModule
from labcapture_hardware.base.errors import InputError


class IdealCamera(nn.Module):
    """Eq. 1 with shot and read noise. The brightest pixel of a white frame is 1."""

    def __init__(self, sensor: SensorSettings) -> None:
        super().__init__()
        self.noise, self.provenance = sensor.noise(), Provenance()

    def forward(self, images: Tensor, rng: BatchRng, psf: Tensor) -> Tensor:
        light = convolve(_prepend_white(images), psf)
        return _with_noise(light[1:] / light[0].amax(), self.noise, rng)


class TwinCamera(nn.Module):
    """A fitted twin, with its own PSF or, for co-design, the PSF being trained."""

    def __init__(self, folder: Path, source: ImageSet, for_codesign: bool = False) -> None:
        super().__init__()
        twin = load_twin(folder)
        if source.provenance.kind != "source":
            raise InputError(f"{source.path} is a {source.provenance.kind} set.", "A twin takes the sharp source set.")
        if twin.source_shape != source.shape:
            wanted, given = describe_shape(twin.source_shape), describe_shape(source.shape)
            raise InputError(f"The twin in {folder} takes images of {wanted}, and those of {source.path} are {given}.")
        if for_codesign and (twin.metadata.halo_px or twin.capture_shape != twin.source_shape):
            cause = f"Co-design compares captures with sources, and the twin in {folder} crops them differently."
            raise InputError(cause, "Fit it to a lab set processed without a halo.")
        self.module, self.noise = TwinModule(twin), twin.metadata.noise
        self.provenance, self.fingerprint = twin.provenance, twin.fingerprint()
        self._black = float(twin.black.mean())
        self._white = float(twin(np.ones(source.shape, np.float32)).max())

    def forward(self, images: Tensor, rng: BatchRng, psf: Tensor | None = None) -> Tensor:
        light = self.module(_prepend_white(images), None if psf is None else psf / psf.sum()) - self._black
        exposed = light[1:] * ((self._white - self._black) / light[0].amax()) + self._black
        return _with_noise(exposed, self.noise, rng) / self._white


def light_in_frame(psf: Tensor, like: Tensor) -> Tensor:
    """The share of a white frame's light that falls inside the frame."""
    return convolve(torch.ones_like(like[:1]), psf).mean()


def _prepend_white(images: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(images[:1]), images])


def _with_noise(signal: Tensor, noise: Noise, rng: BatchRng) -> Tensor:
    return with_noise(signal, noise, lambda shape: rng.normal(*shape[1:]))

"""The optics of a co-design: a grey or colour PSF, with penalties for aliasing and for lost light."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from labcapture.learning.inputs.camera import light_in_frame
from labcapture.learning.settings import Codesign
from labcapture.optics.design import Design, Profile, load_design
from labcapture.optics.metasurface import ColourMetasurface, Metasurface
from labcapture.optics.psf import SAMPLINGS, psf_size
from labcapture.optics.psf_cache import cached_psf
from labcapture_hardware.base.errors import InputError

_PENALTY_WEIGHT = 10.0  # for comparison, the SSIM term is at most 0.7
_START_PENALTY = 1e-3


class TrainableOptics(nn.Module):
    """Calling it gives the PSF for `convolve`, at the largest size that affects images of this shape."""

    def __init__(self, design: Design, shape: tuple[int, ...], samples: int) -> None:
        super().__init__()
        self._shape, self.samples = shape, samples
        kind = ColourMetasurface if len(shape) == 3 else Metasurface
        self.psf: ColourMetasurface | Metasurface = kind(design, psf_size(shape), samples)

    @property
    def metasurface(self) -> Metasurface:
        return self.psf if isinstance(self.psf, Metasurface) else self.psf.metasurface

    def forward(self) -> Tensor:
        psf: Tensor = self.psf()
        return psf

    def penalty(self, psf: Tensor, like: Tensor, min_light: float) -> Tensor:
        """0 unless the phase is close to aliasing or the frame gets less than `min_light`."""
        shortfall = (min_light - light_in_frame(psf, like)).relu() / max(min_light, 1e-9)
        return _PENALTY_WEIGHT * (self.metasurface.aliasing_penalty() + shortfall.square())

    @torch.no_grad()
    def finer_psf(self) -> Tensor:
        """The PSF at twice the sampling, which removes any benefit from aliasing."""
        finer = TrainableOptics(self.metasurface.to_design(), self._shape, 2 * self.samples)
        return finer.to(self.metasurface.zernike_rad.device).forward()


def starting_design(design: str | Path | None, settings: Codesign) -> Design:
    """The given design, or three equal profiles. Coefficients that are all 0 get the paper's small random values."""
    start = load_design(design) if design else Design(stand_in=True, profiles=(Profile(amplitude=1 / 3),) * 3)
    table = start.zernike_table()
    if table.any():
        return start
    return start.with_zernike(np.random.default_rng(settings.seed).normal(0, settings.start_rad, table.shape))


def sampling_for(design: Design) -> int:
    """The lowest pupil sampling at which this design has almost no aliasing penalty."""
    for samples in SAMPLINGS[:-1]:
        with torch.no_grad():
            if Metasurface(design, 1, samples).aliasing_penalty() <= _START_PENALTY:
                return samples
    raise InputError("This design is too steep to train.", "Start from smaller coefficients.")


def fixed_psf(design: Design, shape: tuple[int, ...]) -> Tensor:
    """The PSF of a finished design, with checked sampling, for images of this shape."""
    return torch.tensor(cached_psf(design, psf_size(shape), colour=len(shape) == 3).psf)

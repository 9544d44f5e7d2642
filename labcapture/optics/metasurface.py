"""A design as a torch module, whose PSF is differentiable in its coefficients."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from labcapture.optics import propagate
from labcapture.optics.design import Design, Profile
from labcapture.optics.pupil import PupilGrid, far_field_power, pupil_grid, transmission
from labcapture.optics.spectra import Pillars, design_bands
from labcapture.optics.zernike import TERMS, chebyshev_matrices


class Metasurface(torch.nn.Module):
    """A torch module with trainable Zernike coefficients. Calling it gives the PSF, `size_px` square and centred.

    The PSF sums to the share of the incident light that reaches its window. `samples` counts pupil samples across
    the aperture and is not checked here: see `aliased_fraction`, `aliasing_penalty` and `design_psf`.
    `amplitude` and `piston_rad` are parameters too, frozen until `requires_grad_()` is called on them.
    """

    def __init__(self, design: Design, size_px: int = 511, samples: int = 512) -> None:
        super().__init__()
        propagate.check_psf_size(size_px)
        self.design, self.size_px, self.samples = design, size_px, samples
        self.zernike_rad = torch.nn.Parameter(torch.tensor(design.zernike_table(), dtype=torch.float32))
        self.amplitude = torch.nn.Parameter(torch.tensor([p.amplitude for p in design.profiles]), False)
        self.piston_rad = torch.nn.Parameter(torch.tensor([p.piston_rad for p in design.profiles]), False)
        self._matrices = torch.from_numpy(chebyshev_matrices())  # not a buffer, since it must stay float64
        self._pillars = Pillars(design)
        self._weights: dict[tuple[int, float, int], Tensor] = {}
        self._error_rad: Tensor | float = 0.0

    def forward(self, wavelength_nm: float | None = None) -> Tensor:
        """The PSF at a wavelength, by default the design's."""
        with torch.autocast(self.zernike_rad.device.type, enabled=False):
            weights = self._pixel_weights(self.design.pixel_pitch(wavelength_nm))
            field = self.field(wavelength_nm)
            ramp = field.new_tensor(propagate.half_sample_ramp(self.samples))
            light = propagate.integrate_pixels(field, ramp, weights, far_field_power) / self._grid.open_cells
            return torch.nn.functional.pad(light, [(self.size_px - len(light)) // 2] * 4)

    def field(self, wavelength_nm: float | None = None) -> Tensor:
        """The complex transmission T of Eq. 7, `samples` square. Geometric phase is the same at every wavelength."""
        gain, delay_rad = self.amplitude.new_tensor(self._pillars.at(wavelength_nm or self.design.wavelength_nm))
        chebyshev = self._chebyshev()
        chebyshev[:, 0, 0] += self.piston_rad + delay_rad
        with torch.autocast(gain.device.type, enabled=False):
            return transmission(chebyshev, self.amplitude * gain, self._grid)

    @contextmanager
    def with_phase_error(self, rms_rad: float, normal: Callable[[tuple[int, ...]], Tensor]) -> Iterator[None]:
        """Meanwhile each profile has a fabrication error, spread evenly over its terms and drawn by `normal(shape)`."""
        self._error_rad = rms_rad and normal(tuple(self.zernike_rad.shape)) * (rms_rad / math.sqrt(TERMS))
        try:
            yield
        finally:
            self._error_rad = 0.0

    def throughput(self) -> Tensor:
        """The share of the incident light that the metasurface converts, in all directions."""
        return torch.view_as_real(self.field()).square().sum() / self._grid.open_cells

    def aliased_fraction(self) -> float:
        """The share of the light from parts of the pupil where the phase changes by more than π per sample."""
        with torch.no_grad():
            return propagate.aliased_share(self._steps_rad(), self.amplitude)

    def aliasing_penalty(self) -> Tensor:
        """A loss that is 0 until a phase step exceeds π/2 per sample, and averages 1 where steps reach π."""
        excess = (self._steps_rad() / (math.pi / 2) - 1).relu()
        penalty: Tensor = propagate.power_weighted_mean(excess.square(), self.amplitude.detach())
        return penalty.float()

    def to_design(self) -> Design:
        """The design with the current values of the parameters."""
        table, amplitudes, pistons = (
            values.detach().cpu().numpy().astype(str).astype(float)  # the shortest decimals that keep each value
            for values in (self.zernike_rad, self.amplitude, self.piston_rad)
        )
        profiles = tuple(
            Profile(amplitude=abs(amplitude), piston_rad=piston + math.pi * (amplitude < 0), zernike_rad=row.tolist())
            for amplitude, piston, row in zip(amplitudes.tolist(), pistons.tolist(), table, strict=True)
        )
        return self.design.model_copy(update={"profiles": profiles})

    @property
    def _grid(self) -> PupilGrid:
        return pupil_grid(self.samples, self.zernike_rad.dtype, self.zernike_rad.device)

    def _chebyshev(self) -> Tensor:
        self._matrices = self._matrices.to(self.zernike_rad.device)
        chebyshev: Tensor = torch.tensordot((self.zernike_rad + self._error_rad).double(), self._matrices, 1)
        return chebyshev

    def _pixel_weights(self, pitch: float) -> Tensor:
        key = (self.samples, pitch, self.size_px)
        weights = self._weights[key] if key in self._weights else torch.from_numpy(propagate.pixel_weights(*key))
        self._weights[key] = weights.to(self.zernike_rad)
        return self._weights[key]

    def _steps_rad(self) -> Tensor:
        steps: Tensor = propagate.phase_steps_rad(self._chebyshev(), self._grid.table, self._grid.inside)
        return steps


class ColourMetasurface(torch.nn.Module):
    """`Metasurface` in colour. Calling it gives a (3, 3, size_px, size_px) PSF, indexed [output, input].

    The ISP is included, so entries off the diagonal can be negative. `metasurface` holds the parameters.
    """

    def __init__(self, design: Design, size_px: int = 511, samples: int = 512, step_nm: float = 10.0) -> None:
        super().__init__()
        self.metasurface = Metasurface(design, size_px, samples)
        self.bands = design_bands(design, step_nm)

    def forward(self) -> Tensor:
        psfs = torch.stack([self.metasurface(float(wavelength_nm)) for wavelength_nm in self.bands.wavelengths_nm])
        with torch.autocast(psfs.device.type, enabled=False):
            return torch.einsum("bkc,byx->kcyx", psfs.new_tensor(self.bands.mixing), psfs)

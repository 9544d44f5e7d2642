"""The metasurface's transmission (Eq. 7) and its far field in torch, with custom gradients."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from labcapture.optics.propagate import pupil_cells
from labcapture.optics.zernike import chebyshev_table

_STRIP_SAMPLES = 65_536  # a strip's phases stay in a core's cache


@dataclass(frozen=True)
class PupilGrid:
    """The pupil's cells as tensors."""

    table: Tensor
    inside: Tensor
    open_cells: int
    strips: tuple[tuple[slice, slice, Tensor], ...]  # a few rows, the columns that the disc covers there, and its mask


@lru_cache(maxsize=3)
def pupil_grid(samples: int, dtype: torch.dtype, device: torch.device) -> PupilGrid:
    centres, inside = pupil_cells(samples)
    mask = torch.as_tensor(inside, device=device)
    height = max(_STRIP_SAMPLES // samples, 1) if device.type == "cpu" else samples
    strips = []
    for top in range(0, samples, height):
        rows = slice(top, top + height)
        left = int(inside[rows].any(axis=0).argmax())
        columns = slice(left, samples - left)
        strips.append((rows, columns, mask[rows, columns].to(dtype)))
    table = torch.as_tensor(chebyshev_table(centres), device=device).contiguous()
    return PupilGrid(table, mask, int(inside.sum()), tuple(strips))


def transmission(chebyshev: Tensor, amplitude: Tensor, grid: PupilGrid) -> Tensor:
    """The sum of amplitude * exp(i * phase) over profiles, each phase given by its float64 Chebyshev matrix."""
    parts: Tensor = _Transmission.apply(chebyshev, amplitude, grid)
    return torch.view_as_complex(parts)


class _Transmission(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, chebyshev: Tensor, amplitude: Tensor, grid: PupilGrid) -> Tensor:
        parts = amplitude.new_zeros(*grid.inside.shape, 2)
        field = torch.view_as_complex(parts)
        by_row = grid.table @ chebyshev
        ctx.grid, ctx.waves = grid, []
        ctx.save_for_backward(amplitude)
        for rows, columns, inside in grid.strips:
            # Masked first: phases outside the disc reach 1e8, where sines are slow.
            phase = (by_row[:, rows] @ grid.table[columns].T).to(amplitude.dtype).mul_(inside)
            cos, sin = phase.cos(), phase.sin_()
            real, imaginary = (torch.tensordot(amplitude, wave, 1).mul_(inside) for wave in (cos, sin))
            torch.complex(real, imaginary, out=field[rows, columns])
            if any(ctx.needs_input_grad):
                ctx.waves.append((cos, sin))
        return parts

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (amplitude,) = ctx.saved_tensors
        table = ctx.grid.table
        by_row, amplitude_gradient = [], torch.zeros_like(amplitude)
        for (rows, columns, inside), (cos, sin) in zip(ctx.grid.strips, ctx.waves, strict=True):
            real, imaginary = (part * inside for part in gradient[rows, columns].unbind(-1))
            by_row.append((cos * imaginary).addcmul_(sin, real, value=-1).double() @ table[columns])
            if ctx.needs_input_grad[1]:
                amplitude_gradient += cos.flatten(1) @ real.flatten() + sin.flatten(1) @ imaginary.flatten()
        return table.T @ torch.cat(by_row, 1) * amplitude[:, None, None], amplitude_gradient, None


def far_field_power(field: Tensor) -> Tensor:
    """|FT(field)|² with NumPy's forward sign and layout, at one sample per λf/D."""
    power: Tensor = _FarFieldPower.apply(field)
    return power


class _FarFieldPower(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, field: Tensor) -> Tensor:
        far: Tensor = torch.fft.fft2(field)
        ctx.save_for_backward(far)
        return far.real.square().addcmul_(far.imag, far.imag)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (far,) = ctx.saved_tensors
        near: Tensor = torch.fft.ifft2(far * (2 * gradient), norm="forward")
        return near

"""The sizes and wavelengths of a pillar library."""

import math
from dataclasses import dataclass

import numpy as np

from labcapture.fabrication.cell import MIN_GAP_NM
from labcapture.fabrication.fin import Fin
from labcapture.fabrication.materials import WAVELENGTH_RANGE_NM
from labcapture_hardware.base.errors import InputError

MAX_POINTS = 200_000
SIZE_RANGE_NM = (10, 2000)


@dataclass(frozen=True)
class PillarGrid:
    """The sizes and wavelengths to simulate. A pillar is picked at each of `pick_at_nm`; the first is the design's."""

    lengths_nm: tuple[float, ...] = (160, 190, 220, 250, 280)
    widths_nm: tuple[float, ...] = (50, 70, 90, 110, 130)
    wavelengths_nm: tuple[float, ...] = tuple(range(400, 701, 10))
    pick_at_nm: tuple[float, ...] = (632.8, 530, 460)
    height_nm: int = 600
    period_nm: int = 350

    def __post_init__(self) -> None:
        sizes_nm = (*self.lengths_nm, *self.widths_nm, self.height_nm, self.period_nm)
        _require_within("Sizes", sizes_nm, SIZE_RANGE_NM)
        _require_within("Wavelengths", (*self.wavelengths_nm, *self.pick_at_nm), WAVELENGTH_RANGE_NM)
        if any(size_nm != round(size_nm) for size_nm in sizes_nm):
            raise InputError("Sizes must be whole numbers of nanometres.")
        if len(self.pick_at_nm) not in (1, 3):
            raise InputError("Pillars are picked at one wavelength or at three.")
        if len(self.lengths_nm) * len(self.widths_nm) * len(self.wavelengths_nm) > MAX_POINTS:
            raise InputError(f"The grid has more than the limit of {MAX_POINTS:,} points.", "Use coarser steps.")
        if not self.fins():
            raise InputError(
                "No fin of the grid is longer than it is wide and can rotate within its period.",
                f"Keep each diagonal under {self.period_nm - MIN_GAP_NM} nm, or increase --period.",
            )

    def fins(self) -> list[Fin]:
        """The fins that are longer than they are wide, and keep the minimum gap to a neighbour at any angle."""
        return [
            Fin(round(length_nm), round(width_nm), self.height_nm, self.period_nm)
            for length_nm in sorted(set(self.lengths_nm))
            for width_nm in sorted(set(self.widths_nm))
            if length_nm > width_nm and math.hypot(length_nm, width_nm) < self.period_nm - MIN_GAP_NM - 2
        ]

    def all_wavelengths_nm(self) -> list[float]:
        return sorted({round(float(value), 4) for value in (*self.wavelengths_nm, *self.pick_at_nm)})


def parse_series(text: str) -> tuple[float, ...]:
    """`150:300:30` is first:last:step, and `150,200` is a list."""
    try:
        if ":" not in text:
            return tuple(map(float, text.split(",")))
        first, last, step = map(float, text.split(":"))
        if step > 0 and 0 <= (last - first) / step <= MAX_POINTS:
            return tuple(np.arange(first, last + step * 1e-6, step).round(4).tolist())
    except ValueError:
        pass
    raise InputError(f"{text!r} is not a series of numbers.", "Write FIRST:LAST:STEP, or comma-separated values.")


def _require_within(what: str, values_nm: tuple[float, ...], range_nm: tuple[float, float]) -> None:
    for value in values_nm:
        if not range_nm[0] <= value <= range_nm[1]:
            raise InputError(f"{what} must be from {range_nm[0]:g} to {range_nm[1]:g} nm, not {value:g}.")

"""The unit cell file: the size and position of the pillar for each profile."""

import cmath
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from labcapture.fabrication.fin import Fin
from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings

MIN_GAP_NM = 40


class Pillar(Settings):
    length_nm: int = Field(ge=10)
    width_nm: int = Field(ge=10)
    x_nm: int  # from the cell's centre
    y_nm: int
    efficiency: float = Field(default=1.0, ge=0, le=1)  # |A|² at the cell's wavelength
    phase_rad: float = 0.0  # arg A of the unrotated pillar; a delay is positive

    @property
    def diagonal_nm(self) -> float:
        return math.hypot(self.length_nm, self.width_nm)


class UnitCell(SettingsFile):
    """A square unit cell of the metasurface. Pillar n implements profile n of the design."""

    stand_in: bool = False
    wavelength_nm: float = Field(default=632.8, gt=0)
    pitch_nm: int = Field(ge=100, le=100_000)
    height_nm: int = Field(default=600, gt=0)
    min_gap_nm: float = Field(default=MIN_GAP_NM, ge=0)
    pillars: tuple[Pillar, ...] = Field(min_length=1, max_length=16)

    @model_validator(mode="after")
    def _check_pillars_fit(self) -> Self:
        for number, pillar in enumerate(self.pillars, 1):
            if max(2 * abs(pillar.x_nm), 2 * abs(pillar.y_nm), pillar.diagonal_nm) > self.pitch_nm:
                raise ValueError(f"pillar {number} lies outside the cell or is longer than its pitch")
        return self


def three_pillar_cell(fins: Sequence[Fin], conversions: Sequence[complex], wavelength_nm: float) -> UnitCell:
    """The cell is two periods wide, so that each fin has at least the space that it was simulated with."""
    period_nm = fins[0].period_nm
    low = -(period_nm // 2)
    sites = ((low, low), (low + period_nm, low), (0, low + period_nm))
    pillars = tuple(
        Pillar(
            length_nm=fin.length_nm,
            width_nm=fin.width_nm,
            x_nm=x_nm,
            y_nm=y_nm,
            efficiency=min(round(abs(field) ** 2, 4), 1),  # numerical error can exceed 1
            phase_rad=round(cmath.phase(field), 4),
        )
        for fin, field, (x_nm, y_nm) in zip(fins, conversions, sites, strict=True)
    )
    return UnitCell(wavelength_nm=wavelength_nm, pitch_nm=2 * period_nm, height_nm=fins[0].height_nm, pillars=pillars)


def placeholder_cell(wavelength_nm: float) -> UnitCell:
    """Three identical fins. They have the same efficiency and phase, so the PSF keeps its shape."""
    return three_pillar_cell([Fin(280, 110)] * 3, [1] * 3, wavelength_nm).model_copy(update={"stand_in": True})


def load_cell(path: UnitCell | Path | str) -> UnitCell:
    """Read a unit cell file."""
    return path if isinstance(path, UnitCell) else read_settings(path, UnitCell)

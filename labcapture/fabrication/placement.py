"""The position and rotation of each pillar of a metasurface, one band of rows at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from labcapture.fabrication.cell import Pillar, UnitCell
from labcapture.optics.design import Design
from labcapture.optics.zernike import zernike_phase
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError

ANGLE_STEPS = 360  # per 180° of rotation, so the phase is set to the nearest degree
ABSENT = ANGLE_STEPS
DIRECTIONS = np.exp(1j * np.pi * np.arange(ANGLE_STEPS) / ANGLE_STEPS)  # of a pillar's long side, as x + iy
_CELLS_PER_BAND = 500_000


@dataclass(frozen=True)
class Band:
    """Rows of cells. The last row repeats the first row of the next band, and is used only for the gap check."""

    x_nm: Array  # of the cells' centres
    y_nm: Array
    steps: Array  # (pillars, rows, columns): the angle in steps from x towards y, or ABSENT


class Placement:
    """The bench's light, Jones vector (1, +i), gains a phase of +2θ from a pillar that is rotated by θ.

    Each pillar takes its profile's phase at its own centre, minus its own phase when unrotated.
    A design with one profile puts it on every pillar.
    """

    def __init__(self, design: Design, cell: UnitCell) -> None:
        if len(design.profiles) > len(cell.pillars):
            raise InputError(
                f"The design has {len(design.profiles)} profiles, but the cell has {len(cell.pillars)} pillars.",
                "Use a cell that has one pillar per profile (`--cell`).",
            )
        if abs(cell.wavelength_nm - design.wavelength_nm) > 1:
            raise InputError(
                f"The cell is for {cell.wavelength_nm:g} nm, but the design is for {design.wavelength_nm:g} nm.",
                f"Run `labcapture pillars --pick-at {design.wavelength_nm:g}`.",
            )
        count = len(design.profiles)
        self.profiles = [0] * len(cell.pillars) if count == 1 else list(range(count))
        self.pillars = cell.pillars[: len(self.profiles)]
        self._design, self._pitch_nm = design, cell.pitch_nm
        self._radius_nm = design.aperture_mm * 1e6 / 2
        self._reach = math.ceil(self._radius_nm / cell.pitch_nm)  # in cells, from the centre
        self._rows_per_band = max(_CELLS_PER_BAND // (2 * self._reach + 1), 1)
        self.band_count = math.ceil((2 * self._reach + 1) / self._rows_per_band)
        self.estimated_count = math.pi * (self._radius_nm / cell.pitch_nm) ** 2 * len(self.pillars)

    def bands(self) -> Iterator[Band]:
        x_nm = np.arange(-self._reach, self._reach + 1) * self._pitch_nm
        for first in range(-self._reach, self._reach + 1, self._rows_per_band):
            y_nm = np.arange(first, min(first + self._rows_per_band, self._reach + 1) + 1) * self._pitch_nm
            steps = [self._steps(*pair, x_nm, y_nm) for pair in zip(self.pillars, self.profiles, strict=True)]
            yield Band(x_nm, y_nm, np.array(steps))

    def _steps(self, pillar: Pillar, profile_index: int, x_nm: Array, y_nm: Array) -> Array:
        profile = self._design.profiles[profile_index]
        x, y = (x_nm + pillar.x_nm) / self._radius_nm, (y_nm + pillar.y_nm) / self._radius_nm
        present = (x**2 + y[:, None] ** 2 <= 1) & (profile.amplitude > 0)
        phase_rad = np.where(present, zernike_phase(self._design.zernike_table()[profile_index], x, y), 0)
        cycles = (phase_rad + profile.piston_rad - pillar.phase_rad) / (2 * np.pi)
        return np.where(present, np.rint(cycles * ANGLE_STEPS) % ANGLE_STEPS, ABSENT).astype(np.int16)


def corners_nm(pillar: Pillar) -> Array:
    """(steps, 4) corners about the pillar's centre, as x + iy."""
    corner = complex(pillar.length_nm, pillar.width_nm) / 2
    return np.outer(DIRECTIONS, [corner, -corner.conjugate(), -corner, corner.conjugate()])

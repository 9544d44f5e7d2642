"""Checking a layout for overlaps and narrow gaps."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labcapture.fabrication.cell import Pillar, UnitCell
from labcapture.fabrication.placement import DIRECTIONS, Band, corners_nm
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

_ROUNDING_NM = 1.5  # the most that a gap changes when two corners are rounded to the 1 nm grid


@dataclass(frozen=True)
class _Neighbours:
    """Pillar `one` of a cell, and pillar `other` of the cell that is `right` columns and `up` rows away."""

    one: int
    other: int
    right: int
    up: int
    gaps_nm: Floats  # indexed by the angle step of each; infinite if either is absent


class GapCheck:
    """For each pair of neighbours that could touch, the gap is looked up in a table of all their angles."""

    def __init__(self, pillars: Sequence[Pillar], cell: UnitCell) -> None:
        self.smallest_nm = np.inf  # a lower bound on the gaps checked so far
        self._min_gap_nm = cell.min_gap_nm
        self._pillars = pillars
        self._close: list[_Neighbours] = []
        indices = range(len(pillars))
        for one, other, (right, up) in itertools.product(indices, indices, [(0, 0), (1, 0), (-1, 1), (0, 1), (1, 1)]):
            a, b = pillars[one], pillars[other]
            if (right, up) == (0, 0) and one >= other:
                continue
            offset_nm = complex(b.x_nm - a.x_nm, b.y_nm - a.y_nm) + cell.pitch_nm * complex(right, up)
            clearance_nm = abs(offset_nm) - (a.diagonal_nm + b.diagonal_nm) / 2 - _ROUNDING_NM
            if clearance_nm > cell.min_gap_nm:
                self.smallest_nm = min(self.smallest_nm, clearance_nm)
            else:
                table = np.pad(gap_table(a, b, offset_nm) - _ROUNDING_NM, (0, 1), constant_values=np.inf)
                self._close.append(_Neighbours(one, other, right, up, table))

    def check(self, band: Band) -> None:
        for pair in self._close:
            rows, columns = len(band.y_nm) - 1, len(band.x_nm) - abs(pair.right)
            left = max(-pair.right, 0)
            ones = band.steps[pair.one, :rows, left : left + columns]
            others = band.steps[pair.other, pair.up : pair.up + rows, left + pair.right :][:, :columns]
            gaps_nm = pair.gaps_nm[ones, others]
            row, column = np.unravel_index(gaps_nm.argmin(), gaps_nm.shape)
            gap_nm = float(gaps_nm[row, column])
            if gap_nm < self._min_gap_nm:
                self._refuse(pair, gap_nm, band.x_nm[left + column], band.y_nm[row])
            self.smallest_nm = min(self.smallest_nm, gap_nm)

    def _refuse(self, pair: _Neighbours, gap_nm: float, x_nm: float, y_nm: float) -> None:
        fault = "overlap" if gap_nm <= 0 else f"are {gap_nm:.1f} nm apart (minimum gap: {self._min_gap_nm:g} nm)"
        pillar = self._pillars[pair.one]
        where = f"x = {(x_nm + pillar.x_nm) / 1000:.3f} µm, y = {(y_nm + pillar.y_nm) / 1000:.3f} µm"
        raise InputError(
            f"At {where}, pillars {pair.one + 1} and {pair.other + 1} {fault}. No layout was written.",
            "Choose smaller pillars or a wider pitch in the cell file.",
        )


def gap_table(one: Pillar, other: Pillar, offset_nm: complex) -> Floats:
    """The distance between two rectangles for every pair of angle steps, and 0 where they overlap."""
    forward_nm, forward_apart = _distance_to_corners(one, corners_nm(other) + offset_nm)
    back_nm, back_apart = _distance_to_corners(other, corners_nm(one) - offset_nm)
    return np.where(forward_apart | back_apart.T, np.minimum(forward_nm, back_nm.T), 0)


def _distance_to_corners(pillar: Pillar, corners: Array) -> tuple[Floats, Array]:
    """The distance to the nearest of four corners, and whether all four lie beyond one side of the pillar."""
    local = corners / DIRECTIONS[:, None, None]
    axes = ((local.real, pillar.length_nm / 2), (local.imag, pillar.width_nm / 2))
    beyond_nm = [np.maximum(np.abs(along) - half_nm, 0) for along, half_nm in axes]
    apart = [(along.min(axis=-1) > half_nm) | (along.max(axis=-1) < -half_nm) for along, half_nm in axes]
    return np.hypot(*beyond_nm).min(axis=-1), apart[0] | apart[1]

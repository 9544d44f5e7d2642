"""Writing bands of pillars as GDSII or OASIS, with gdstk.

Each pillar at each angle is one cell, `P1_090`, placed many times. A band is a cell of such placements,
and the top cell holds the bands.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import gdstk
import numpy as np

from labcapture.fabrication.cell import Pillar
from labcapture.fabrication.placement import ANGLE_STEPS, Band, corners_nm
from labcapture_hardware.base.arrays import Array

TOP_CELL = "METASURFACE"
_UNITS = {"unit": 1e-6, "precision": 1e-9}


def write_gdsii(path: Path, pillars: Sequence[Pillar], bands: Iterable[Band]) -> None:
    """Each band is freed from memory as soon as it is written."""
    writer = gdstk.GdsWriter(path, name="labcapture", **_UNITS)
    try:
        for cell in _cells(pillars, bands, by_name=True):
            writer.write(cell)
    finally:
        writer.close()


def write_oasis(path: Path, pillars: Sequence[Pillar], bands: Iterable[Band]) -> None:
    """gdstk writes OASIS all at once, so the positions stay in memory until then, at 16 bytes each."""
    library = gdstk.Library("labcapture", **_UNITS)
    library.add(*_cells(pillars, bands, by_name=False))
    library.write_oas(path, compression_level=3, validation="crc32")


def _cells(pillars: Sequence[Pillar], bands: Iterable[Band], by_name: bool) -> Iterator[gdstk.Cell]:
    shapes = [
        [
            gdstk.Cell(f"P{layer}_{step:03}").add(gdstk.Polygon((corners.round() / 1000).tolist(), layer))
            for step, corners in enumerate(corners_nm(pillar))
        ]
        for layer, pillar in enumerate(pillars, 1)
    ]
    used: dict[str, gdstk.Cell] = {}
    top = gdstk.Cell(TOP_CELL)
    for number, band in enumerate(bands):
        cell = gdstk.Cell(f"BAND_{number:04}")
        for pillar, steps, rotated in zip(pillars, band.steps[:, :-1], shapes, strict=True):
            centres_um = ((band.x_nm + pillar.x_nm) + 1j * (band.y_nm[:-1, None] + pillar.y_nm)).ravel() / 1000
            order = np.argsort(steps, axis=None, kind="stable")
            ends = np.cumsum(np.bincount(steps.ravel(), minlength=ANGLE_STEPS))[:ANGLE_STEPS]
            for shape, positions_um in zip(rotated, np.split(centres_um[order], ends), strict=False):
                if len(positions_um):
                    cell.add(_placed(used.setdefault(shape.name, shape), positions_um))
        top.add(gdstk.Reference(cell.name if by_name else cell))
        yield cell
    yield from used.values()  # an unused shape would be a second top cell
    yield top


def _placed(shape: gdstk.Cell, positions_um: Array) -> gdstk.Reference:
    reference = gdstk.Reference(shape, complex(positions_um[0]))
    if len(positions_um) > 1:
        reference.repetition = gdstk.Repetition(offsets=(positions_um[1:] - positions_um[0]).tolist())
    return reference

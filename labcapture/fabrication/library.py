"""`pillars`: a library of fins, the three that are picked from it, and their unit cell."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture.fabrication.cell import UnitCell, three_pillar_cell
from labcapture.fabrication.fin import Fin, Solver
from labcapture.fabrication.grid import PillarGrid
from labcapture.fabrication.pick import pick_three
from labcapture.fabrication.rcwa import Rcwa
from labcapture.fabrication.report import write_pillar_report
from labcapture.fabrication.spectra import conversion_spectra
from labcapture.runtime.results import REPORT_FILE, refuse_existing_folder, result_folder
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import write_settings
from labcapture_hardware.base.tables import write_table

_MARKER = "library.csv"


@dataclass(frozen=True)
class Library:
    fins: list[Fin]
    wavelengths_nm: list[float]
    conversions: Array  # complex, (fins, wavelengths)
    picks: tuple[int, ...]  # three indices of `fins`, or none
    pick_at_nm: tuple[float, ...]
    solver: str

    def at(self, wavelength_nm: float) -> Array:
        return self.conversions[:, self.wavelengths_nm.index(round(wavelength_nm, 4))]

    def cell(self) -> UnitCell:
        design_nm = self.pick_at_nm[0]
        fields = [complex(self.at(design_nm)[index]) for index in self.picks]
        return three_pillar_cell([self.fins[index] for index in self.picks], fields, design_nm)

    def __str__(self) -> str:
        lines = [f"{len(self.fins)} fins at {len(self.wavelengths_nm)} wavelengths, solved with {self.solver}."]
        for number, (index, wavelength_nm) in enumerate(zip(self.picks, self.pick_at_nm, strict=False), 1):
            efficiency = abs(self.at(wavelength_nm)[index]) ** 2
            lines.append(f"Pillar {number}: {self.fins[index]} converts {efficiency:.1%} at {wavelength_nm:g} nm.")
        if not self.picks:
            lines.append("No three fins have distinct aspect ratios, so none were picked.")
        return "\n".join(lines)


def build_library(
    out: Path | str,
    grid: PillarGrid | None = None,
    solver: Solver | None = None,
    *,
    cache: Path | str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Library:
    """Simulate a grid of pillars and pick three. Write library.csv, report.html, spectra.csv and cell.yaml."""
    out, grid, solver = Path(out), grid or PillarGrid(), solver or Rcwa()
    refuse_existing_folder(out, _MARKER, overwrite)
    fins, wavelengths_nm = grid.fins(), grid.all_wavelengths_nm()
    conversions = conversion_spectra(fins, wavelengths_nm, solver, cache=cache, progress=progress)
    pick_at_nm = (grid.pick_at_nm * 3)[:3]
    columns = [wavelengths_nm.index(round(wavelength_nm, 4)) for wavelength_nm in pick_at_nm]
    picks = pick_three(fins, np.abs(conversions[:, columns]) ** 2)
    library = Library(fins, wavelengths_nm, conversions, picks, pick_at_nm, solver.name)
    with result_folder(out, _MARKER, overwrite) as folder:
        _write_library(folder / _MARKER, library)
        write_pillar_report(folder / REPORT_FILE, library)
        if picks:
            _write_spectra(folder / "spectra.csv", library)
            write_settings(folder / "cell.yaml", library.cell())
    return library


def _write_library(path: Path, library: Library) -> None:
    header = ("length_nm", "width_nm", "height_nm", "period_nm", "wavelength_nm", "efficiency", "real", "imag")
    rows = (
        [*vars(fin).values(), wavelength_nm, *np.round([abs(field) ** 2, field.real, field.imag], 6)]
        for fin, spectrum in zip(library.fins, library.conversions, strict=True)
        for wavelength_nm, field in zip(library.wavelengths_nm, spectrum, strict=True)
    )
    write_table(path, header, rows)


def _write_spectra(path: Path, library: Library) -> None:
    header = ["wavelength_nm", *(f"{part}_{number}" for number in (1, 2, 3) for part in ("real", "imag"))]
    parts = np.ascontiguousarray(library.conversions[list(library.picks)].T).view(float)
    write_table(path, header, np.column_stack([library.wavelengths_nm, parts]).round(6).tolist())

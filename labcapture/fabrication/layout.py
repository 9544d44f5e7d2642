"""`export layout`: writing a design as a GDSII or OASIS layout for fabrication."""

import importlib.util
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture.fabrication.cell import UnitCell, load_cell, placeholder_cell
from labcapture.fabrication.gaps import GapCheck
from labcapture.fabrication.placement import ABSENT, Band, Placement
from labcapture.optics.design import Design, load_design
from labcapture.optics.spectra import Pillars
from labcapture.runtime.results import refuse_existing_file, result_file
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.progress import Progress

MAX_PILLARS = {"GDSII": 1_000_000_000, "OASIS": 100_000_000}
_FORMATS = {".gds": "GDSII", ".gds2": "GDSII", ".gdsii": "GDSII", ".oas": "OASIS", ".oasis": "OASIS"}
_BYTES_PER_PILLAR = {"GDSII": 32, "OASIS": 8}  # at most
_AMPLITUDE_TOLERANCE = 0.05


@dataclass(frozen=True)
class LayoutSummary:
    path: Path
    pillars: int
    least_gap_nm: float  # no two pillars are closer
    notes: tuple[str, ...]

    def __str__(self) -> str:
        size = f"{self.pillars:,} pillars, {self.path.stat().st_size / 1e6:,.1f} MB"
        return "\n".join((f"Wrote {self.path}: {size}. No gap is under {self.least_gap_nm:.0f} nm.", *self.notes))


def export_layout(
    design: Design | Path | str,
    out: Path | str,
    cell: UnitCell | Path | str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> LayoutSummary:
    """Write a design's layout as GDSII or OASIS, according to the suffix of `out`.

    `design` and `cell` may be objects or files. No file is written if the gap check fails.
    """
    out, progress = Path(out), progress or Progress()
    design = load_design(design)
    cell = load_cell(cell) if cell else placeholder_cell(design.wavelength_nm)
    placement = Placement(design, cell)
    file_format = _check_output(out, placement, overwrite)
    notes = tuple(_notes(design, cell, placement))
    from labcapture.fabrication.layout_file import write_gdsii, write_oasis

    gaps = GapCheck(placement.pillars, cell)
    counts: list[int] = []

    def checked_bands() -> Iterator[Band]:
        for band in progress.track(placement.bands(), "Placing pillars", placement.band_count):
            gaps.check(band)
            counts.append(int(np.count_nonzero(band.steps[:, :-1] != ABSENT)))
            yield band
        if not any(counts):
            raise InputError("The layout would contain no pillar.", "Check the design's aperture and amplitudes.")
        progress.start(f"Writing {file_format}")

    with result_file(out) as partial:
        (write_gdsii if file_format == "GDSII" else write_oasis)(partial, placement.pillars, checked_bands())
    return LayoutSummary(out, sum(counts), float(np.floor(gaps.smallest_nm)), notes)


def _check_output(out: Path, placement: Placement, overwrite: bool) -> str:
    file_format = _FORMATS.get(out.suffix.lower())
    if file_format is None:
        raise InputError(f"{out} is not a layout file name.", "End it in .oas for OASIS, or .gds for GDSII.")
    refuse_existing_file(out, overwrite)
    count = placement.estimated_count
    if count > MAX_PILLARS[file_format]:
        raise InputError(
            f"The layout has {count:,.0f} pillars, over the limit of {MAX_PILLARS[file_format]:,} for {file_format}.",
            "Check the design's aperture_mm." + (" GDSII holds ten times as many." if file_format == "OASIS" else ""),
        )
    if not importlib.util.find_spec("gdstk"):
        raise LabError("Writing a layout needs gdstk.", "Run: pip install gdstk")
    out.parent.mkdir(parents=True, exist_ok=True)
    needed = count * _BYTES_PER_PILLAR[file_format] + 1e6
    if needed > shutil.disk_usage(out.parent).free:  # gdstk does not report a full disk
        raise LabError(f"The layout needs up to {needed / 1e9:.2f} GB, more than is free in {out.parent}.")
    return file_format


def _notes(design: Design, cell: UnitCell, placement: Placement) -> Iterator[str]:
    if design.stand_in:
        yield "The design is a placeholder: it does not describe a fabricated metasurface."
    if cell.stand_in:
        yield "The cell is a placeholder of three equal fins. Run `labcapture pillars`, and pass cell.yaml as --cell."
    wanted = np.array([profile.amplitude for profile in design.profiles]) * Pillars(design).at(design.wavelength_nm)[0]
    given = np.bincount(placement.profiles, np.sqrt([pillar.efficiency for pillar in placement.pillars])) * (wanted > 0)
    wanted, given = wanted / max(wanted.max(), 1e-9), given / max(given.max(), 1e-9)
    if np.abs(wanted - given).max() > _AMPLITUDE_TOLERANCE:
        asked, made = (" : ".join(f"{value:.2f}" for value in values) for values in (wanted, given))
        yield (
            f"The design's amplitude ratio is {asked}, but that of the pillars is {made}, so the PSF will differ."
            " Rotation does not change a pillar's amplitude. Copy the amplitudes to the design, and simulate it again."
        )

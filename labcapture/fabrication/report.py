"""The report of a pillar library."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from labcapture.report.page import BLUE, GREEN, GREY, RED, new_figure, write_page

if TYPE_CHECKING:
    from labcapture.fabrication.library import Library

_TEMPLATE = "fabrication/report.html"
_COLOURS = (RED, GREEN, BLUE)
_MAX_CURVES = 100


def write_pillar_report(path: Path, library: "Library") -> None:
    figures = {"spectra": _spectra(library), "maps": _maps(library)}
    write_page(path, _TEMPLATE, title="Nano-pillar library", simulated=False, library=library, **figures)


def _spectra(library: "Library") -> Figure:
    figure, (axes,) = new_figure(size_in=(9, 3.8))
    efficiencies = np.abs(library.conversions) ** 2
    axes.plot(library.wavelengths_nm, efficiencies[:: len(efficiencies) // _MAX_CURVES + 1].T, color=GREY, alpha=0.3)
    for index, colour in zip(library.picks, _COLOURS, strict=False):
        axes.plot(library.wavelengths_nm, efficiencies[index], ".-", color=colour, lw=2, label=library.fins[index])
    axes.set(xlabel="wavelength (nm)", ylabel="conversion efficiency", ylim=(0, 1))
    if library.picks:
        figure.legend(loc="outside upper center", ncols=3)
    return figure


def _maps(library: "Library") -> Figure:
    lengths_nm, columns = np.unique([fin.length_nm for fin in library.fins], return_inverse=True)
    widths_nm, rows = np.unique([fin.width_nm for fin in library.fins], return_inverse=True)
    figure, panels = new_figure(1, 3, (9, 3))
    for axes, wavelength_nm in zip(panels, library.pick_at_nm, strict=True):
        efficiencies = np.full((len(widths_nm), len(lengths_nm)), np.nan)
        efficiencies[rows, columns] = np.abs(library.at(wavelength_nm)) ** 2
        mesh = axes.pcolormesh(lengths_nm, widths_nm, efficiencies, vmin=0, vmax=1, rasterized=True)
        axes.set(title=f"{wavelength_nm:g} nm", xlabel="length (nm)", ylabel="width (nm)")
    for axes, index, colour in zip(panels, library.picks, _COLOURS, strict=False):
        axes.plot(library.fins[index].length_nm, library.fins[index].width_nm, "o", color=colour, mec="white", ms=9)
    figure.colorbar(mesh, ax=panels, label="conversion efficiency")
    return figure

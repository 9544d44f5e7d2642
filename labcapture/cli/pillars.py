"""`labcapture pillars`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import labcapture.api as lc
from labcapture.cli.options import Out, Overwrite
from labcapture.runtime.results import REPORT_FILE


def pillars(
    out: Out,
    lengths: Annotated[str, typer.Option(help="Fin lengths in nm, as FIRST:LAST:STEP or A,B,C.")] = "160:280:30",
    widths: Annotated[str, typer.Option(help="Fin widths in nm.")] = "50:130:20",
    wavelengths: Annotated[str, typer.Option(help="In nm, from 400 to 1000.")] = "400:700:10",
    pick_at: Annotated[str, typer.Option(help="One wavelength, or three with the design's first.")] = "632.8,530,460",
    height: Annotated[int, typer.Option(help="The height of the fins, in nm.")] = 600,
    period: Annotated[int, typer.Option(help="The distance between neighbouring fins, in nm.")] = 350,
    solver: Annotated[Literal["rcwa", "meep"], typer.Option(help="RCWA with meent, or FDTD with MEEP.")] = "rcwa",
    order: Annotated[int, typer.Option(min=1, max=15, help="RCWA's Fourier order.")] = 5,
    step_nm: Annotated[float, typer.Option(min=2, max=50, help="MEEP's grid step.")] = 12.5,
    meep_python: Annotated[
        Path | None, typer.Option(envvar="LABCAPTURE_MEEP_PYTHON", help="A Python that has pymeep. Default: this one.")
    ] = None,
    cache: Annotated[Path | None, typer.Option(help="Where solved points are kept. Default: your cache.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compute the conversion spectra of TiO2 fins, and choose three fins. Run it again to resume."""
    from labcapture.fabrication.grid import parse_series

    grid = lc.PillarGrid(
        parse_series(lengths), parse_series(widths), parse_series(wavelengths), parse_series(pick_at), height, period
    )
    chosen = lc.Rcwa(order) if solver == "rcwa" else lc.Meep(meep_python, step_nm)
    with lc.terminal() as progress:
        library = lc.build_library(out, grid, chosen, cache=cache, overwrite=overwrite, progress=progress)
    print(library, f"Report: {out / REPORT_FILE}", sep="\n")

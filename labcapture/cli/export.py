"""`labcapture export`: a set as image files, a design as a fabrication layout."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import labcapture.api as lc
from labcapture.cli.options import Out, Overwrite
from labcapture_hardware.base.progress import Progress


class _PrintedNotes(Progress):
    """How a table was read is the command's result, so it goes to the standard output."""

    def note(self, text: str) -> None:
        print(text)


def _choice(help_text: str) -> object:
    return typer.Option(case_sensitive=False, help=help_text)


def set_(
    dataset: Annotated[Path, typer.Argument(metavar="SET", help="An image set.")],
    out: Out,
    file_format: Annotated[
        Literal["png", "tiff"] | None,
        typer.Option("--format", case_sensitive=False, help="Default: PNG, or TIFF if PNG would clip the set."),
    ] = None,
    licence: Annotated[
        str, typer.Option("--licence", "--license", metavar="TEXT", help="For the data card, such as cc-by-4.0.")
    ] = "",
    overwrite: Overwrite = False,
) -> None:
    """Write a set as image files to publish, with a data card, its PSF and checksums."""
    with lc.terminal() as progress:
        count = lc.export_set(
            dataset, out, file_format=file_format, licence=licence, overwrite=overwrite, progress=progress
        )
    print(f"Wrote {count:,} images to {out / 'images'}, listed in {out / 'files.csv'}.")
    print(f"Read the data card, {out / 'README.md'}, before you publish them.")


def layout(
    design: Annotated[str, typer.Argument(help="A design file, or `example`.")],
    out: Out,
    cell: Annotated[Path | None, typer.Option(help="A cell.yaml from `pillars`. Default: three equal fins.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a design as a fabrication layout: FILE.oas (OASIS) or FILE.gds (GDSII)."""
    with lc.terminal() as progress:
        summary = lc.export_layout(design, out, cell, overwrite=overwrite, progress=progress)
    print(summary)


def design(
    table: Annotated[Path, typer.Argument(help="Zernike coefficients: a table, a program's export, .npy or .mat.")],
    out: Out,
    waves: Annotated[bool, typer.Option("--waves", help="The same as --unit waves.")] = False,
    unit: Annotated[Literal["rad", "waves", "um", "nm"] | None, _choice("Default: the file's, or else rad.")] = None,
    order: Annotated[
        Literal["osa", "noll", "fringe", "codev"] | None, _choice("Default: the file's, or else osa.")
    ] = None,
    scaling: Annotated[
        Literal["rms", "peak"] | None, _choice("Terms have unit RMS, or are 1 at the edge. Default: the order's.")
    ] = None,
    first_j: Annotated[
        int | None, typer.Option(min=0, max=252, help="The OSA index of the first term, or of that numbered 1.")
    ] = None,
    terms_in: Annotated[Literal["rows", "columns"] | None, _choice("Each row, or each column, is a term.")] = None,
    cell: Annotated[Path | None, typer.Option(help="Take amplitudes and pistons from this cell.yaml.")] = None,
    aperture_mm: Annotated[float | None, typer.Option(help="The metasurface's diameter.")] = None,
    wavelength_nm: Annotated[float | None, typer.Option(help="The design wavelength.")] = None,
    focal_length_mm: Annotated[float | None, typer.Option(help="Of L4, the lens after the metasurface.")] = None,
    pixel_um: Annotated[float | None, typer.Option(help="One image pixel in L4's focal plane.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a design file from a table of Zernike coefficients."""
    keys = {
        "aperture_mm": aperture_mm,
        "wavelength_nm": wavelength_nm,
        "focal_length_mm": focal_length_mm,
        "pixel_um": pixel_um,
    }
    system = {key: value for key, value in keys.items() if value is not None}
    made = lc.import_design(
        table,
        out,
        in_waves=waves,
        unit=unit,
        order=order,
        scaling=scaling,
        first_j=first_j,
        terms_in=terms_in,
        cell=cell,
        system=system,
        overwrite=overwrite,
        progress=_PrintedNotes(),
    )
    last_j = made.zernike_table().nonzero()[1].max(initial=-1) + 1
    print(f"Wrote {out}: {len(made.profiles)} profile(s), with terms up to OSA j = {last_j}.")
    print("Check these against the bench:", ", ".join(f"{key} {getattr(made, key):g}" for key in keys))

"""`labcapture audit` and `labcapture lowpass`."""

from pathlib import Path
from typing import Annotated

import typer

import labcapture.api as lc
from labcapture.cli.options import AllowPartial, Design, Grey, Out, Overwrite, Psf, PsfDark, PsfScale, Seed, Twin
from labcapture.runtime.results import REPORT_FILE

WhiteElectrons = Annotated[
    float | None, typer.Option(min=1, max=1e12, help="The signal of white in one pixel. Default: 8000.")
]


def audit(
    source: Annotated[Path, typer.Argument(help="The sharp images: a set, or a folder of images.")],
    out: Out,
    design: Design = None,
    psf: Psf = None,
    twin: Twin = None,
    lab: Annotated[Path | None, typer.Option(help="Captures of the source, paired by id. It needs no PSF.")] = None,
    white_electrons: WhiteElectrons = None,
    psf_scale: PsfScale = 1.0,
    psf_dark: PsfDark = None,
    grey: Grey = False,
    allow_partial: AllowPartial = False,
    overwrite: Overwrite = False,
) -> None:
    """Find how much of a scene an attacker can recover, with no training."""
    with lc.terminal() as progress:
        summary = lc.audit_set(
            source,
            out,
            design=design,
            psf=psf,
            twin=twin,
            lab=lab,
            sensor=_sensor(white_electrons),
            psf_scale=psf_scale,
            psf_dark=psf_dark,
            grey=grey,
            allow_partial=allow_partial,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"{summary}\nReport: {out / REPORT_FILE}")


def lowpass(
    out: Annotated[Path, typer.Option("--out", help="The design file to write.")],
    blur_px: Annotated[float | None, typer.Option(help="Keep the coarse contrast of a defocus this wide.")] = None,
    effective_px: Annotated[float | None, typer.Option(help="Leave at most this many effective pixels.")] = None,
    dataset: Annotated[Path | None, typer.Option(help="The scenes. Default: photographs of 256 px.")] = None,
    like: Annotated[str | None, typer.Option(help="A design with the geometry and the pillars to use.")] = None,
    phase_error_rad: Annotated[float, typer.Option(help="Design for this RMS error of fabrication.")] = 0.0,
    white_electrons: WhiteElectrons = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Make a design that removes fine detail, with no classifiers."""
    with lc.terminal() as progress:
        made = lc.design_lowpass(
            out,
            blur_px=blur_px,
            effective_px=effective_px,
            dataset=dataset,
            like=like,
            phase_error_rad=phase_error_rad,
            sensor=_sensor(white_electrons),
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"{made}\nDesign: {out}")


def _sensor(white_electrons: float | None) -> "lc.SensorSettings | None":
    return None if white_electrons is None else lc.SensorSettings(white_electrons=white_electrons)

"""`labcapture simulate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import labcapture.api as lc
from labcapture.cli.options import Design, Grey, Out, Overwrite, Psf, PsfDark, PsfScale, Seed, Twin


def simulate(
    source: Annotated[Path, typer.Argument(metavar="SET", help="An image set, or a folder of images.")],
    out: Out,
    design: Design = None,
    psf: Psf = None,
    twin: Twin = None,
    like: Annotated[Path | None, typer.Option(help="A lab set: apply what was measured on its bench.")] = None,
    psf_scale: PsfScale = 1.0,
    psf_dark: PsfDark = None,
    psf_upright: Annotated[
        bool, typer.Option("--psf-upright", help="With --like: do not rotate the PSF file.")
    ] = False,
    psf_centre: Annotated[
        bool | None,
        typer.Option("--psf-centre/--psf-keep-shift", help="Centre the PSF's light. Default: only a sensor's picture."),
    ] = None,
    display_spectra: Annotated[Path | None, typer.Option(help="CSV of the display's three emission spectra.")] = None,
    pillar_spectra: Annotated[Path | None, typer.Option(help="CSV of the pillars' complex conversion.")] = None,
    camera_spectra: Annotated[Path | None, typer.Option(help="CSV of the camera's three sensitivities.")] = None,
    grey: Grey = False,
    noise: Annotated[bool, typer.Option("--noise", help="Add the noise of the lab, the twin or a sensor.")] = False,
    seed: Seed = 0,
    depth: Annotated[
        Literal["auto", "float32", "uint16"], typer.Option(help="auto is float32, or 16 bits for grey sets over 2 GB.")
    ] = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Simulate a set through a design, a measured PSF or a fitted twin."""
    with lc.terminal() as progress:
        result = lc.simulate_set(
            source,
            out,
            design=design,
            psf=psf,
            twin=twin,
            like=like,
            psf_scale=psf_scale,
            psf_dark=psf_dark,
            psf_upright=psf_upright,
            psf_centre=psf_centre,
            spectra=lc.SpectraFiles(display=display_spectra, pillars=pillar_spectra, camera=camera_spectra),
            grey=grey,
            noise=noise,
            seed=seed,
            depth=depth,
            overwrite=overwrite,
            progress=progress,
        )
    made = result.provenance
    for finding in made.findings:
        print(finding)
    bench = " from a simulated bench" * made.simulated_bench
    print(f"Simulated {len(result):,} images{bench} into {out}, {'with' if noise else 'without'} noise.")

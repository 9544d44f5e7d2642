"""`labcapture fit`."""

from pathlib import Path
from typing import Annotated

import typer

import labcapture.api as lc
from labcapture.cli.options import AllowPartial, Normalize, Out, Overwrite


def fit(
    source: Annotated[Path, typer.Argument(help="The set that was shown, or a folder of images.")],
    lab: Annotated[Path, typer.Argument(help="Its captures, paired by id.")],
    out: Out,
    design: Annotated[str | None, typer.Option(help="A design file, or `example`. Default: a free-form PSF.")] = None,
    simulation: Annotated[
        Path | None, typer.Option(help="The simulated set to start from. Default: the design, like the lab set.")
    ] = None,
    normalize: Normalize = "robust",
    pairs: Annotated[int, typer.Option(help="The maximum number of pairs to fit on.")] = 500,
    allow_partial: AllowPartial = False,
    overwrite: Overwrite = False,
) -> None:
    """Fit a digital twin of the bench, and report why captures and simulation differ."""
    with lc.terminal() as progress:
        summary = lc.fit_twin(
            source,
            lab,
            out,
            design=design,
            simulation=simulation,
            normalize=normalize,
            pairs=pairs,
            allow_partial=allow_partial,
            overwrite=overwrite,
            progress=progress,
        )
    print(summary)

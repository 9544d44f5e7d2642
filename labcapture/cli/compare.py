"""`labcapture compare`."""

from pathlib import Path
from typing import Annotated

import typer

import labcapture.api as lc
from labcapture.cli.options import Normalize, Out, Overwrite, Seed


def compare(
    a: Annotated[Path, typer.Argument(help="An image set, or a folder of images.")],
    b: Annotated[Path, typer.Argument(help="The set to pair with it, by id.")],
    out: Out,
    normalize: Normalize = "robust",
    allow_partial: Annotated[bool, typer.Option("--allow-partial", help="Compare only the shared ids.")] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Score two sets by SSIM and RMSE, and write a report."""
    with lc.terminal() as progress:
        comparison = lc.compare_sets(
            a,
            b,
            out,
            normalize=normalize,
            allow_partial=allow_partial,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    print(comparison.summary)
    print(f"Report: {comparison.report}")

"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Out = Annotated[Path, typer.Option("--out", help="Where to write the result.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
AllowPartial = Annotated[bool, typer.Option("--allow-partial", help="Use the ids that both sets have.")]
Normalize = Annotated[
    Literal["robust", "peak", "minmax", "none"], typer.Option("--normalize", help="How each image is scaled first.")
]
Seed = Annotated[int, typer.Option("--seed", min=0, help="Seed of the random choices.")]
Design = Annotated[str | None, typer.Option("--design", help="A design file, `example` or `lowpass`.")]
Psf = Annotated[Path | None, typer.Option("--psf", help="A PSF: an image, a NumPy or MATLAB array, or text.")]
Twin = Annotated[Path | None, typer.Option("--twin", help="A folder that `fit` made.")]
PsfScale = Annotated[float, typer.Option("--psf-scale", help="The size of the PSF file's pixels, in image pixels.")]
PsfDark = Annotated[
    float | None, typer.Option("--psf-dark", help="The PSF file's dark level. Default: from its border.")
]
Grey = Annotated[bool, typer.Option("--grey", help="Show colour images in grey, at one wavelength.")]
BenchName = Annotated[
    str | None,
    typer.Option(
        "--bench", help="A bench file, `simulated`, `simulated-rough` or `simulated-faulty`. Default: bench.yaml here."
    ),
]
Realtime = Annotated[bool, typer.Option("--realtime", help="Run a simulated bench on the real clock.")]
Sample = Annotated[
    str | None,
    typer.Option("--sample", metavar="NAME", help="The metasurface to use. Default: the one that the light shows."),
]
Accept = Annotated[
    list[str] | None,
    typer.Option("--accept", metavar="NAME", help="Capture despite a failed check: leak, stale, weak-light or sleep."),
]

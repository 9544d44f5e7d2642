"""`labcapture demo` and `labcapture gui`."""

from pathlib import Path
from typing import Annotated

import typer

import labcapture.api as lc
from labcapture.cli.options import Out, Overwrite


def demo(out: Out = Path("demo"), overwrite: Overwrite = False) -> None:
    """Run the complete experiment on a simulated bench, with no download."""
    with lc.terminal() as progress:
        result = lc.run_demo(out, overwrite=overwrite, progress=progress)
    print(result)


def gui(
    folder: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="The working folder, where results are kept.")
    ] = Path(),
) -> None:
    """Open the operator's window."""
    lc.open_window(folder)

"""`gui`."""

from pathlib import Path
from typing import Annotated

import typer

import labcapture.api as lc

app = typer.Typer()


@app.command()
def gui(
    folder: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="The working folder, where results are kept.")
    ] = Path(),
) -> None:
    """Open the operator's window."""
    lc.open_window(folder)

"""The `labcapture` command: its sub-commands, and errors turned into words and an exit status."""

import atexit
import gc
import io
import sys

import typer

from labcapture.cli import (
    bench,
    calibrate,
    capture,
    compare,
    dataset,
    export,
    fit,
    gui,
    pillars,
    simulate,
    start,
    train,
)
from labcapture_hardware.base.errors import LabError

app = typer.Typer(
    help="Show a dataset on a DMD, capture it through a metasurface, and compare it with simulation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help needs no rich, whose import would double the start-up time
)
for module in (start, gui, dataset, bench, calibrate, capture, simulate, compare, fit, train, export, pillars):
    app.add_typer(module.app)


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # spares the exit a last search through every imported module for cycles
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log file on Windows cannot hold every character of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="labcapture")
    except LabError as error:
        print(f"Error: {error.cause}", *([error.advice] if error.remedy else []), sep="\n", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)

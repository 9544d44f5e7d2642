"""The `labcapture` command: its sub-commands, its help, and the exit status of errors."""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from labcapture import __version__
from labcapture.cli import (
    alerts,
    audit,
    calibrate,
    campaign,
    capture,
    compare,
    dataset,
    doctor,
    export,
    fit,
    live,
    pillars,
    results,
    simulate,
    start,
    train,
)
from labcapture_hardware.base.errors import LabError, as_lab_error

# The headings of `--help`, in the order of the work.
_SECTIONS = {
    "Start here": ("demo", "gui"),
    "1. Prepare": ("dataset", "doctor", "calibrate"),
    "2. Capture": ("capture", "campaign", "import", "status", "recover", "process", "standby"),
    "3. Compare with simulation": ("simulate", "compare", "fit"),
    "4. Measure privacy, and design": ("audit", "lowpass", "train", "predict", "live", "study"),
    "5. Export and fabricate": ("export", "pillars"),
    "At any time": ("results", "alerts"),
}


class _Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Typer's own list has no headings, and cuts each description to one line."""
        width = max(map(len, self.commands))
        for heading, names in ({"Commands": tuple(self.commands)} if ctx.parent else _SECTIONS).items():
            with formatter.section(heading):
                formatter.write_dl([(n.ljust(width), (self.commands[n].help or "").split("\n")[0]) for n in names])


def _group(description: str, *commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(
        cls=_Group,
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # plain help needs no rich, whose import would double the start-up time
    )
    for command in commands:
        group.command(command.__name__.removesuffix("_"))(command)
    return group


app = _group(
    "Show a data set on a DMD, capture it through a metasurface, and compare it with simulation.",
    *(start.demo, start.gui, doctor.doctor, calibrate.calibrate, simulate.simulate, compare.compare, fit.fit),
    *(capture.capture, capture.import_, capture.status, capture.recover, capture.process, train.study, pillars.pillars),
    *(doctor.standby, audit.audit, audit.lowpass, results.results, campaign.campaign, train.predict, live.live),
)
_datasets = dataset.sample, dataset.coco, dataset.folder, dataset.select, dataset.video
_trainings = train.classifier, train.evaluate, train.codesign, train.reconstruct
_exports = export.set_, export.design, export.layout
app.add_typer(_group("Make an image set from COCO or a folder, a subset, or a video.", *_datasets), name="dataset")
app.add_typer(
    _group("Train classifiers, a design or a reconstruction. Run it again to resume.", *_trainings), name="train"
)
app.add_typer(_group("Write a set as image files, or make a design file or a layout.", *_exports), name="export")
_alerts = alerts.set_, alerts.show, alerts.test, alerts.remove
app.add_typer(_group("Get a message when a run ends, stops or needs a hand.", *_alerts), name="alerts")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"labcapture {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # skips the last garbage collection, which is slow after large imports
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log file on Windows cannot hold every character of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="labcapture")
    except LabError as error:
        print(f"Error: {error.cause}", *([error.advice] if error.remedy else []), sep="\n", file=sys.stderr)
        sys.exit(error.exit_status)
    except (OSError, MemoryError) as error:
        print(f"Error: {as_lab_error(error)}", file=sys.stderr)
        sys.exit(1)

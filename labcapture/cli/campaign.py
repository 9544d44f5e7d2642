"""`labcapture campaign`: many captures from one file."""

from pathlib import Path
from typing import Annotated

import typer

import labcapture.api as lc
from labcapture.cli.options import BenchName, Out, Realtime
from labcapture.runtime.results import REPORT_FILE


def campaign(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A campaign file, or the shipped `sweep`.")],
    out: Out,
    dataset: Annotated[Path | None, typer.Option(help="The image set to show, in place of the file's.")] = None,
    bench: BenchName = None,
    realtime: Realtime = False,
    plan: Annotated[bool, typer.Option("--plan", help="Only check the file, and list the captures in order.")] = False,
) -> None:
    """Capture, compare and audit over samples, dial angles, exposures and repeats. Run it again to resume."""
    if plan:
        planned = lc.plan_campaign(file, out, bench=bench, dataset=dataset)
        for row in planned.captures:
            print(f"{row.name}: {row.stage}" + ", needs the operator" * bool(row.requests))
        print(planned.attendance)
        return
    with lc.terminal(f"The campaign {out.name}") as progress:
        summary = progress.result = lc.run_campaign(
            file, out, bench=bench, dataset=dataset, realtime=realtime, operator=progress, progress=progress
        )
    print(f"{summary}\nReport: {out / REPORT_FILE}")
    raise typer.Exit(0 if summary.complete else 1)

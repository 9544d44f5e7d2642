"""The commands that make, read and repair a run."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import labcapture.api as lc
from labcapture.cli.options import Accept, BenchName, Out, Overwrite, Realtime, Sample
from labcapture.runtime.results import REPORT_FILE

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder that `capture` or `import` wrote.")]


def capture(
    sequence: Annotated[str, typer.Argument(help="A sequence file, or paper, fast, burst, stepped or reference.")],
    dataset: Annotated[Path, typer.Option("--dataset", help="The image set to show.")],
    out: Out,
    bench: BenchName = None,
    realtime: Realtime = False,
    check: Annotated[bool, typer.Option("--preflight", help="Only run the checks before a capture.")] = False,
    accept: Accept = None,
    sample: Sample = None,
    note: Annotated[str, typer.Option("--note", metavar="TEXT", help="Kept with the run and all its results.")] = "",
    offset: Annotated[
        list[str] | None, typer.Option(metavar="DIAL=DEG", help="Turn a dial from its aligned reading, as in LP2=5.")
    ] = None,
) -> None:
    """Show a set on the DMD, capture it, and prove each label. Run it again to resume."""
    try:
        offsets_deg = {dial.strip().upper(): float(angle) for dial, angle in (one.split("=") for one in offset or ())}
    except ValueError:
        raise typer.BadParameter("give a dial and degrees, such as LP2=5", param_hint="--offset") from None
    with lc.terminal("" if check else f"The capture {out.name}") as progress:
        result = progress.result = (lc.preflight if check else lc.capture)(
            *(sequence, dataset, bench, out),
            accept=accept or (),
            sample=sample,
            note=note,
            offsets_deg=offsets_deg,
            realtime=realtime,
            operator=progress,
            progress=progress,
        )
    print(result)
    if isinstance(result, lc.Preflight):
        raise typer.Exit(0 if result.go else 1)
    print(f"Report: {out / REPORT_FILE}")
    raise typer.Exit(0 if result.complete else 1)


def import_(
    frames: Annotated[Path, typer.Argument(help="A folder of frames, a TIFF stack or a video.")],
    dataset: Annotated[Path, typer.Option("--dataset", help="The image set that was played.")],
    out: Out,
    bench: BenchName = None,
    roi: Annotated[
        str | None,
        typer.Option(metavar="X,Y,W,H", help="Roughly the image's box, or the x,y of its four corners."),
    ] = None,
    dark: Annotated[Path | None, typer.Option(help="A frame of a black screen.")] = None,
    state: Annotated[
        Literal["obscured", "reference"], typer.Option(help="The state that the bench was in.")
    ] = "obscured",
    sample: Annotated[str | None, typer.Option(metavar="NAME", help="The metasurface that was in the beam.")] = None,
) -> None:
    """Make a run from frames that other software recorded, paired by content."""
    try:
        numbers = [float(number) for number in roi.replace(",", " ").split()] if roi else None
    except ValueError:
        raise typer.BadParameter("give numbers, such as 800,440,300,300", param_hint="--roi") from None
    with lc.terminal() as progress:
        result = lc.import_frames(
            frames, dataset, out, bench=bench, roi=numbers, dark=dark, state=state, sample=sample, progress=progress
        )
    print(f"{result}\nReport: {out / REPORT_FILE}")
    raise typer.Exit(0 if result.complete else 1)


def process(
    run: RunFolder,
    out: Out,
    recipe: Annotated[
        Literal["red", "paper"], typer.Option(help="red: corrected red sites. paper: plain demosaic and grey.")
    ] = "red",
    halo: Annotated[bool, typer.Option("--halo", help="Crop wider, to include the halo of the blur.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Convert a run's proved frames to an image set."""
    with lc.terminal() as progress:
        result = lc.process_run(run, out, recipe=recipe, halo=halo, overwrite=overwrite, progress=progress)
    print(result)


def status(run: RunFolder) -> None:
    """Show a run's progress, and update its report."""
    with lc.Run(run) as opened:
        summary = opened.summary()
        print(summary)
        opened.check_files()
    try:
        print(f"Report: {lc.write_morning_page(run)}")
    except OSError as error:  # a run on a read-only or full disk is still readable
        print(f"The report could not be updated: {error.strerror or error}.")
    raise typer.Exit(0 if summary.complete else 1)


def recover(run: RunFolder) -> None:
    """Repair a damaged run: keep each intact block, and restore small files from their spare copies."""
    with lc.terminal() as progress:
        result = lc.recover_run(run, progress=progress)
    print(result)

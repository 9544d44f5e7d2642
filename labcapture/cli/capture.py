"""The commands that make, read and mend a run."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from labcapture.cli.options import Accept, BenchName, Out, Overwrite

app = typer.Typer()

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder that `capture` or `import` wrote.")]


@app.command()
def capture(
    sequence: Annotated[str, typer.Argument(help="A sequence file, or paper, fast, stepped or reference.")],
    dataset: Annotated[Path, typer.Option("--dataset", help="The image set to show.")],
    out: Out,
    bench: BenchName = None,
    realtime: Annotated[bool, typer.Option("--realtime", help="Run a simulated bench on the real clock.")] = False,
    check: Annotated[bool, typer.Option("--preflight", help="Only say go or no-go.")] = False,
    accept: Accept = None,
) -> None:
    """Show a set on the bench and prove each capture. The same command resumes."""
    from labcapture.capture import engine
    from labcapture.capture.checks.preflight import Preflight
    from labcapture.capture.run import PAGE
    from labcapture.cli.terminal import terminal

    with terminal() as progress:
        work = engine.preflight if check else engine.capture
        result = work(
            sequence, dataset, bench, out, accept=accept or (), realtime=realtime, operator=progress, progress=progress
        )
    print(result)
    if isinstance(result, Preflight):
        raise typer.Exit(0 if result.go else 1)
    print(f"Report: {out / PAGE}")
    raise typer.Exit(0 if result.complete else 1)


@app.command("import")
def import_(
    frames: Annotated[Path, typer.Argument(help="A folder of frames, a TIFF stack or a video.")],
    dataset: Annotated[Path, typer.Option("--dataset", help="The image set that was played.")],
    out: Out,
    bench: BenchName = None,
    roi: Annotated[
        str | None,
        typer.Option(metavar="X,Y,W,H", help="The image's box, or the x,y of its four corners, instead of --bench."),
    ] = None,
    dark: Annotated[Path | None, typer.Option(help="A frame of a black screen.")] = None,
    state: Annotated[Literal["obscured", "reference"], typer.Option(help="How the bench was set.")] = "obscured",
) -> None:
    """Make a run from frames that other software recorded, paired by content."""
    from labcapture.capture.importing.job import import_frames
    from labcapture.capture.run import PAGE
    from labcapture.cli.terminal import terminal

    try:
        numbers = [float(number) for number in roi.replace(",", " ").split()] if roi else None
    except ValueError:
        raise typer.BadParameter("give numbers, such as 800,440,300,300", param_hint="--roi") from None
    with terminal() as progress:
        result = import_frames(
            frames, dataset, out, bench=bench, roi=numbers, dark=dark, state=state, progress=progress
        )
    print(f"{result}\nReport: {out / PAGE}")
    raise typer.Exit(0 if result.complete else 1)


@app.command()
def process(
    run: RunFolder,
    out: Out,
    recipe: Annotated[
        Literal["red", "paper"], typer.Option(help="red: corrected red sites. paper: plain demosaic and grey.")
    ] = "red",
    halo: Annotated[bool, typer.Option("--halo", help="Crop wider, to hold the blur's halo.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Turn a run's proved frames into an image set."""
    from labcapture.capture.process import process_run
    from labcapture.cli.terminal import terminal

    with terminal() as progress:
        result = process_run(run, out, recipe=recipe, halo=halo, overwrite=overwrite, progress=progress)
    print(result)


@app.command()
def status(run: RunFolder) -> None:
    """Say how far a run is, and bring its morning page up to date."""
    from labcapture.capture.run import Run
    from labcapture.report.morning import write_morning_page

    with Run(run) as opened:
        summary = opened.summary()
    print(f"{summary}\nReport: {write_morning_page(run)}")
    raise typer.Exit(0 if summary.complete else 1)


@app.command()
def recover(run: RunFolder) -> None:
    """Check every block of a damaged run, and keep all that is intact."""
    from labcapture.capture.recover import recover_run
    from labcapture.cli.terminal import terminal

    with terminal() as progress:
        result = recover_run(run, progress=progress)
    print(result)

"""`labcapture doctor`."""

from typing import Annotated

import typer

from labcapture.cli.options import BenchName

app = typer.Typer()


@app.command()
def doctor(
    bench: BenchName = None,
    list_only: Annotated[bool, typer.Option("--list", help="Only list the cameras and screens.")] = False,
    turn_mounts: Annotated[
        bool, typer.Option("--turn-mounts", help="Try the motorised mounts too. This undoes the alignment.")
    ] = False,
) -> None:
    """Find the devices and the screen, check them, and name each problem with its fix."""
    from labcapture import doctor
    from labcapture.cli.terminal import terminal

    with terminal() as progress:
        findings = (
            doctor.list_devices() if list_only else doctor.doctor(bench, turn_mounts=turn_mounts, progress=progress)
        )
    for finding in findings:
        print(finding)
    if not list_only:
        failed, warned = (sum(finding.status == status for finding in findings) for status in ("failed", "warning"))
        print(f"\nProblems: {failed}. Warnings: {warned}.")
        raise typer.Exit(1 if failed else 0)

"""`labcapture doctor` and `labcapture standby`."""

from pathlib import Path
from typing import Annotated

import typer

import labcapture.api as lc
from labcapture.cli.options import BenchName


def doctor(
    bench: BenchName = None,
    list_only: Annotated[bool, typer.Option("--list", help="Only list the cameras and screens.")] = False,
    turn_mounts: Annotated[
        bool, typer.Option("--turn-mounts", help="Test the motorised mounts too. This undoes the alignment.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.zip", help="Also write an archive to attach to a bug report.")
    ] = None,
) -> None:
    """Check the camera, the DMD and its screen, and say how to fix each problem."""
    if list_only and report:
        raise lc.InputError("A report needs the full check, which --list leaves out.", "Give only one of the two.")
    with lc.terminal() as progress:
        findings = (
            lc.list_devices(bench)
            if list_only
            else lc.doctor(bench, turn_mounts=turn_mounts, report=report, progress=progress)
        )
    for finding in findings:
        print(finding)
    if not list_only:
        failed, warned = (sum(finding.status == status for finding in findings) for status in ("failed", "warning"))
        print(f"\nProblems: {failed}. Warnings: {warned}.")
        raise typer.Exit(1 if failed else 0)


def standby(bench: BenchName = None) -> None:
    """Park the DMD's mirrors, for the night or before you switch it off. This takes two minutes."""
    config = lc.load_bench(bench)
    with lc.terminal() as progress:
        lc.standby(config, progress=progress)
    if config.simulated is None:
        print("The DMD is in standby, and may now be switched off. The next command wakes it.")
    else:
        print("The simulated DMD is in standby. No real DMD was parked.")

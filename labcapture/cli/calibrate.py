"""`labcapture calibrate`: one step, the whole guided sequence, or the fit of a power meter's sweep."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from labcapture.cli.options import BenchName

app = typer.Typer()

Box = Annotated[
    tuple[float, float, float, float] | None,
    typer.Option(metavar="X Y W H", help="roi: an upright image's box, in full-sensor pixels."),
]
Corners = Annotated[
    tuple[float, float, float, float, float, float, float, float] | None,
    typer.Option(metavar="X Y X Y X Y X Y", help="roi: the image's top left, top right, bottom right, bottom left."),
]


@app.command()
def calibrate(
    step: Annotated[str, typer.Argument(metavar="[STEP]", show_default=False)] = "all",
    file: Annotated[Path | None, typer.Argument(help="sweep: a table of angle and power.")] = None,
    bench: BenchName = None,
    box: Box = None,
    corners: Corners = None,
    element: Annotated[Literal["polarizer", "waveplate"] | None, typer.Option(help="sweep: what was turned.")] = None,
    unit: Annotated[Literal["deg", "rad"] | None, typer.Option(help="sweep: the unit of the angles.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Calibrate the bench. With no STEP, it guides you from an unaligned bench to a checked one.

    \b
    auto      every step that needs no hand on a knob
    check     is the stored calibration still true?
    state     which state is the bench in?
    report    write the report of the stored calibration
    roi       set the ROI by hand, with --box or --corners
    sweep     fit a power meter's FILE, with --element

    Single steps: warmup, polarisation, focus, dark, geometry, illumination, exposure, centring, timing, halo, psf,
    match, handedness, leak, superposition, linearity, response.
    """
    from labcapture_hardware.base.errors import InputError

    if step == "sweep":
        from labcapture_calibration.polarisation.sweep_file import fit_sweep_file

        if file is None or element is None:
            raise InputError("A sweep needs its file and element.", "Run `calibrate sweep FILE --element polarizer`.")
        report = fit_sweep_file(file, element, unit)
        print(report.model_dump_json(indent=2) if as_json else report)
    elif file or element or unit:
        raise InputError("FILE, --element and --unit go with `calibrate sweep`.", "Run one step at a time.")
    elif box and corners:
        raise InputError("Give --box or --corners, not both.")
    else:
        _calibrate_bench(step, bench, box, corners, as_json)


def _calibrate_bench(step: str, bench_name: str | None, box: Box, corners: Corners, as_json: bool) -> None:
    import json

    from pydantic import TypeAdapter

    from labcapture import calibrate as calibration
    from labcapture.bench import connect, load_bench
    from labcapture.cli.terminal import terminal
    from labcapture_calibration.geometry import Geometry
    from labcapture_calibration.guide import require_step
    from labcapture_hardware.bench import bench_folder

    if step == "report":
        print(calibration.calibration_report(bench_folder(load_bench(bench_name))))
        return
    require_step(step)
    config = load_bench(bench_name)
    geometry = Geometry.from_box(*box, config.image_px) if box else None
    if corners:
        geometry = Geometry.from_corners(list(zip(corners[::2], corners[1::2], strict=True)), config.image_px)
    with terminal() as progress, connect(config, operator=progress) as bench:
        outcome = calibration.calibrate(bench, step, geometry=geometry, progress=progress)
    report = calibration.calibration_report(bench.folder) if outcome.stored else None
    if as_json:
        steps = [
            {"step": result.code, "passed": result.passed, "summary": result.detail}
            | TypeAdapter(type(result)).dump_python(result, exclude={"plots", "code", "detail"})
            for result in outcome.results
        ]
        printed = {"passed": outcome.passed, "simulated": bench.simulated, "steps": steps, "report": report}
        print(json.dumps(printed, indent=2, default=str))
    else:
        print(outcome, *([f"Report: {report}"] if report else []), sep="\n")
    if not outcome.passed:
        raise typer.Exit(1)

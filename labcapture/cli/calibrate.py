"""`labcapture calibrate`: one step, all steps, or the fit of a power meter's sweep."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import labcapture.api as lc
from labcapture.cli.options import BenchName, Sample

Box = Annotated[
    tuple[float, float, float, float] | None,
    typer.Option(metavar="X Y W H", help="roi: an upright image's box, in full-sensor pixels."),
]
Corners = Annotated[
    tuple[float, float, float, float, float, float, float, float] | None,
    typer.Option(metavar="X Y X Y X Y X Y", help="roi: the image's top left, top right, bottom right, bottom left."),
]


def calibrate(
    step: Annotated[str, typer.Argument(metavar="[STEP]", show_default=False)] = "all",
    file: Annotated[Path | None, typer.Argument(help="sweep: a table of angle and power.")] = None,
    bench: BenchName = None,
    sample: Sample = None,
    box: Box = None,
    corners: Corners = None,
    element: Annotated[Literal["polarizer", "waveplate"] | None, typer.Option(help="sweep: what was turned.")] = None,
    unit: Annotated[Literal["deg", "rad"] | None, typer.Option(help="sweep: the unit of the angles.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Calibrate the bench. With no STEP, you are guided through all steps.

    \b
    auto      all steps that need no manual adjustment
    sample    only the obscured state, for a new or changed --sample
    check     check that the stored calibration is still valid
    state     find out whether the bench is in the obscured or the reference state
    dials     guide you back to the stored dial settings, and check their null
    report    write the report of the stored calibration
    roi       set the ROI manually, with --box or --corners
    sweep     fit a power meter's FILE, with --element

    Single steps: warmup, polarisation, focus, geometry, dark, led-noise, linearity, illumination, exposure, flat,
    proof, centring, halo, timing, psf, match, handedness, leak, leak-source, superposition, response, trigger.
    """
    if step == "sweep":
        if file is None or element is None:
            raise lc.InputError("A sweep needs its FILE and --element polarizer or waveplate.")
        report = lc.fit_sweep_file(file, element, unit)
        print(report.model_dump_json(indent=2) if as_json else report)
    elif file or element or unit:
        raise lc.InputError("FILE, --element and --unit apply only to `calibrate sweep`.", "Run one step at a time.")
    elif box and corners:
        raise lc.InputError("Give --box or --corners, not both.")
    else:
        _calibrate_bench(step, bench, sample, box, corners, as_json)


def _calibrate_bench(
    step: str, bench_name: str | None, sample: Sample, box: Box, corners: Corners, as_json: bool
) -> None:
    from pydantic import TypeAdapter

    from labcapture_calibration.failures import failed_steps
    from labcapture_calibration.run_step import require_step

    if step != "report":
        require_step(step)
    config = lc.load_bench(bench_name)
    sample = sample and config.listed_sample(sample)
    if step == "report":
        print(lc.calibration_report(lc.bench_folder(config), sample))
        return
    geometry = lc.Geometry.from_box(*box, config.image_px) if box else None
    if corners:
        geometry = lc.Geometry.from_corners(list(zip(corners[::2], corners[1::2], strict=True)), config.image_px)
    with lc.terminal() as progress, lc.connect(config, operator=progress) as bench:
        try:
            outcome = lc.calibrate(bench, step, sample=sample, geometry=geometry, progress=progress)
        except lc.BenchError:
            if failed_steps(bench.folder):  # the report shows the failing curve
                progress.note(f"Report: {lc.calibration_report(bench.folder)}")
            raise
    report = lc.calibration_report(bench.folder) if outcome.stored else None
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

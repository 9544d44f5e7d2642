"""The calibration report: each step's status, values and plots on one page."""

from pathlib import Path

from matplotlib.figure import Figure

from labcapture.report.page import new_figure, write_page
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import Plot, StepResult
from labcapture_calibration.steps import STEPS


def write_calibration_report(path: Path, calibration: Calibration | None, failed: dict[str, StepResult]) -> None:
    results = (calibration.results if calibration else {}) | failed
    write_page(
        path,
        "calibrate/report.html",
        title=f"Calibration of {calibration.bench if calibration else path.parent.name}",
        simulated=bool(calibration and calibration.simulated),
        about={"Sample": calibration and calibration.sample},
        calibration=calibration,
        results=[results[name] for name in STEPS if name in results],
        steps=STEPS,
        draw=_draw,
    )


def _draw(plot: Plot) -> Figure:
    figure, (axes,) = new_figure(size_in=(4.3, 2.8))
    for series in plot.series:
        style, layer = ("o", 3) if series.style == "points" else ("-", 2)
        axes.plot(series.x, series.y, style, markersize=3.5, zorder=layer, label=series.label)
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
    axes.set_title(plot.title, fontsize="medium")
    if plot.on_sensor:
        axes.set_aspect("equal")
        axes.invert_yaxis()
    if len(plot.series) > 1:
        axes.legend(fontsize="small")
    return figure

"""An audit's report: pictures and one sentence first, then the figures, the MTF and the tolerances."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from labcapture.audit.examine import Examined
from labcapture.audit.measure import AVERAGED_FRAMES
from labcapture.audit.scenes import picture
from labcapture.audit.summary import AuditSummary
from labcapture.compare.pairs import reduced
from labcapture.report.page import BLUE, GREEN, GREY, ORANGE, RED, new_figure, write_page
from labcapture.runtime.results import REPORT_FILE
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.tables import write_table

SPECTRUM = "audit-mtf.csv"  # also marks the folder as an audit
_PICTURE_PX = 320


def write_report(folder: Path, summary: AuditSummary, examples: Floats, optics: list[Examined]) -> None:
    """`optics` holds the audited optics, the defocus and the iris."""
    own = optics[0]
    columns = np.column_stack([own.mtf, own.noise_floor, *(one.mtf for one in optics[1:])]).round(7).tolist()
    rows = [[cycles, *("" if np.isnan(value) else value for value in row)] for cycles, row in enumerate(columns)]
    write_table(folder / SPECTRUM, ["cycles_per_image", "mtf", "noise_floor", "defocus_mtf", "iris_mtf"], rows[1:])
    write_page(
        folder / REPORT_FILE,
        "audit/report.html",
        title=f"Privacy audit: {summary.sample or Path(summary.design).name or 'captures'}",
        simulated=summary.simulated_bench,
        findings=summary.findings,
        about={"Source": summary.source, "Design": summary.design, "Note": summary.note, "Made": summary.created},
        summary=summary,
        examples=[list(map(_small, row)) for row in zip(examples, own.captures, own.restored, strict=True)],
        compared={one.figures.name: [_small(one.captures[0]), _small(one.restored[0])] for one in optics},
        mtf=_mtf(summary, optics),
        tolerances=_tolerances(summary),
    )


def _small(channels: Floats) -> Floats:
    height, width = channels.shape[1:]
    scale = min(_PICTURE_PX / max(height, width), 1)
    return reduced(np.ascontiguousarray(picture(channels)), round(height * scale), round(width * scale))


def _mtf(summary: AuditSummary, optics: list[Examined]) -> Figure:
    figure, (axes,) = new_figure(size_in=(9, 3.8))
    figure.set_layout_engine(None)  # computing a layout takes longer than the audit
    figure.subplots_adjust(left=0.09, right=0.72, bottom=0.14, top=0.93)
    floor = optics[0].noise_floor[1:]
    cycles = np.arange(1, len(floor) + 1)
    for one, colour, width in zip(optics, (BLUE, ORANGE, GREEN), (2.2, 1, 1), strict=True):
        axes.plot(cycles, one.mtf[1:], color=colour, linewidth=width, label=one.figures.name)
    axes.plot(cycles, floor, "--", color=RED, label="Noise floor, one frame")
    if not summary.lower_bound:
        axes.plot(cycles, floor / AVERAGED_FRAMES**0.5, ":", color=RED, label=f"Noise floor, {AVERAGED_FRAMES} frames")
    axes.set(xscale="log", yscale="log", xlim=(1, cycles[-1]), ylim=(1e-4, 1.5))
    axes.minorticks_off()
    octaves = 2 ** np.arange(len(cycles).bit_length())
    for axis, ticks in (
        (axes.xaxis, octaves),
        (axes.yaxis, np.logspace(-4, 0, 5)),
    ):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel="Cycles across the image", ylabel="MTF")
    axes.legend(loc="center left", bbox_to_anchor=(1.02, 0.5))
    return figure


def _tolerances(summary: AuditSummary) -> Figure | None:
    if not (summary.phase_error_rad and summary.leak):
        return None
    figure, panels = new_figure(1, 2, (9, 2.8))
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.19, top=0.92, wspace=0.25)
    errors = (summary.phase_error_rad, 1, "Phase error (rad RMS)"), (summary.leak, 100, "Sharp leak (%)")
    for axes, (tolerance, scale, name) in zip(panels, errors, strict=True):
        axes.plot(scale * np.array(tolerance.errors), tolerance.effective_px, "o-", label="This design")
        if tolerance.limit is not None:
            axes.axvline(scale * tolerance.limit, color=GREY, linestyle="--")
        axes.set(xlabel=name, ylabel="Effective pixels", ylim=(0, 1.15 * max(tolerance.effective_px)))
    return figure

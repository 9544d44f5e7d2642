"""A study's report, and each of its figures as SVG with the numbers behind it as CSV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from labcapture.learning.reports import study_classes, study_reconstruction, study_tradeoff
from labcapture.learning.reports.study_chart import Chart
from labcapture.learning.reports.training import REPORT
from labcapture.learning.studies.results import Findings
from labcapture.report.page import figure_svg, write_page
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.tables import write_table

_PAPER_IMAGES = 52_465


def write_study_report(out: Path, findings: Findings, summary: dict[str, Any]) -> None:
    charts = list(_charts(findings))
    for chart in charts:
        if summary["simulated_bench"]:  # a figure may travel without its page
            chart.figure.suptitle(
                "Lab: simulated bench, not real hardware", x=0.99, ha="right", size=8, color="#d9822b"
            )
        write_atomically(out / "figures" / f"{chart.name}.svg", figure_svg(chart.figure))
        write_table(out / "figures" / f"{chart.name}.csv", chart.header, chart.rows)
    write_page(
        out / REPORT,
        "learning/reports/study.html",
        title=f"Study: {summary['name']}",
        simulated=summary["simulated_bench"],
        summary=summary,
        study=findings.study,
        charts=charts,
        small=summary["images"] < _PAPER_IMAGES / 2,
    )


def _charts(findings: Findings) -> Iterator[Chart]:
    obscured = findings.chosen("unobscured", "reference", "simulated", "lab")
    yield study_tradeoff.tradeoff("fig4a", findings, obscured)
    yield study_tradeoff.precision_recall("fig4b", obscured)
    yield study_reconstruction.gallery(findings)
    if findings.study.reconstruct:
        yield from study_reconstruction.similarity(findings)
        rebuilt = findings.chosen("unobscured", "simulated", "simulated-reconstructed", "lab", "lab-reconstructed")
        yield study_tradeoff.tradeoff("fig6a", findings, rebuilt)
        yield study_tradeoff.precision_recall("fig6b", rebuilt)
    yield from study_classes.charts(findings)

"""A study's report, with the paper's figures."""

from collections.abc import Iterator
from pathlib import Path

from labcapture.learning.reports import study_classes, study_reconstruction, study_tradeoff
from labcapture.learning.reports.study_chart import Chart
from labcapture.learning.reports.training import write_report
from labcapture.learning.result import TrainingResult
from labcapture.learning.studies.results import RESTORED, StudyResults


def write_study_report(out: Path, results: StudyResults, summary: TrainingResult) -> None:
    charts = list(_charts(results))
    write_report(out, "study.html", f"Study: {summary['name']}", summary, study=results.study, charts=charts)


def _charts(results: StudyResults) -> Iterator[Chart]:
    obscured = results.select("unobscured", "reference", "simulated", "lab")
    yield study_tradeoff.strongest("verdict-trained", "Fine-tuned models, on the test split.", results.trained)
    if results.probes:
        yield study_tradeoff.strongest("verdict-probes", "Cross-validated probes, on every image.", results.probes)
    yield study_tradeoff.tradeoff("fig4a", results, obscured, list(results.defocus.values()))
    yield study_tradeoff.precision_recall("fig4b", obscured)
    yield study_reconstruction.gallery(results)
    if results.study.reconstruct:
        yield from study_reconstruction.similarity(results)
        restored = results.select("unobscured", "simulated", "simulated-reconstructed", "lab", "lab-reconstructed")
        lenses = [results.every[lens.name + RESTORED] for lens in results.defocus.values()]
        yield study_tradeoff.tradeoff("fig6a", results, restored, lenses)
        yield study_tradeoff.precision_recall("fig6b", restored)
    yield from study_classes.charts(results)

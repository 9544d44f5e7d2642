"""Fig. 5: what the obscured images look like, and how well they can be reconstructed."""

from collections.abc import Iterator

import numpy as np

from labcapture.learning.inputs.batches import evenly_spaced
from labcapture.learning.reports.study_chart import COLOURS, Chart
from labcapture.learning.studies.results import TITLES, StudyResults
from labcapture.learning.training.own_files import PAIRS
from labcapture.report.page import GREY, new_figure
from labcapture_hardware.base.tables import read_written_table

_EXAMPLES = 6


def gallery(results: StudyResults) -> Chart:
    order = ("unobscured", "simulated", "simulated-reconstructed", "lab", "lab-reconstructed")
    names, test = [name for name in order if name in results.sets], results.conditions["unobscured"].task
    chosen = evenly_spaced(np.arange(len(test.ids)), _EXAMPLES)
    figure, axes = new_figure(len(names), len(chosen), (9, 1.5 * len(names) + 0.4))
    for row, name in enumerate(names):
        images = results.sets[name]
        stack = images.read([images.ids.index(test.ids[index]) for index in chosen])
        white = max(float(np.percentile(stack, 99.9)), 1e-9)
        panels = axes[row * len(chosen) : (row + 1) * len(chosen)]
        for panel, image in zip(panels, np.clip(stack / white, 0, 1), strict=True):
            panel.imshow(image, cmap="gray", vmin=0, vmax=1, interpolation="none")
            panel.set(xticks=[], yticks=[], frame_on=False)
        panels[0].set_ylabel(TITLES[name].replace(", ", ",\n"))
    rows = [[column + 1, test.ids[index], str(test.labels[index])] for column, index in enumerate(chosen)]
    caption = "Evenly spaced images of the test split. Each row is scaled to the 99.9th percentile of its pixels."
    return Chart("fig5a", caption, figure, ("column", "id", "label"), rows)


def similarity(results: StudyResults) -> Iterator[Chart]:
    scores: dict[str, dict[str, float]] = {}
    for name in ("simulated-reconstructed", "lab-reconstructed"):
        if name in results.sets:
            table = read_written_table(results.sets[name].path / PAIRS)
            scores[name] = dict(zip(table.texts("id"), table.numbers("ssim").tolist(), strict=True))
    if len(scores) == 2:
        yield _scatter(*scores.values())
    yield _distribution(scores)


def _scatter(simulated: dict[str, float], lab: dict[str, float]) -> Chart:
    figure, (axes,) = new_figure(size_in=(4.6, 4.4))
    x, y = list(simulated.values()), [lab[name] for name in simulated]
    axes.plot([0, 1], [0, 1], "--", color=GREY)
    axes.plot(x, y, ".", alpha=0.6, rasterized=len(x) > 1000)
    axes.set(xlabel="SSIM, from the simulation", ylabel="SSIM, from the lab", xlim=(0, 1), ylim=(0, 1), aspect=1)
    caption = "SSIM of each test image's two reconstructions. In the paper, most points are below the line."
    return Chart("fig5b", caption, figure, ("id", "simulated", "lab"), list(zip(simulated, x, y, strict=True)))


def _distribution(scores: dict[str, dict[str, float]]) -> Chart:
    figure, (axes,) = new_figure(size_in=(9, 3.2))
    rows: list[list[object]] = []
    for name, by_id in scores.items():
        values = sorted(by_id.values())
        axes.ecdf(values, color=COLOURS[name], label=f"{TITLES[name]}: mean {np.mean(values):.3f}")
        rows += [[name, value, rank / len(values)] for rank, value in enumerate(values, 1)]
    axes.set(xlabel="SSIM of the reconstruction to its source", ylabel="Fraction of test images below", xlim=(0, 1))
    figure.legend(loc="outside right center")
    return Chart("fig5c", "How well the test images are reconstructed.", figure, ("condition", "ssim", "share"), rows)

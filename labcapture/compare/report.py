"""The report of a comparison: the paper's Fig. 4c and 4d, the baselines, and a gallery."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from labcapture.compare.pairs import PairedSets, reduced
from labcapture.compare.result import Comparison
from labcapture.compare.source import SourceImages
from labcapture.data.imageset import FolderSet
from labcapture.data.provenance import about_sample
from labcapture.data.splits import SPLITS
from labcapture.report.page import BLUE, GREEN, GREY, ORANGE, new_figure, write_page
from labcapture.report.pictures import DIFFERENCE_RANGE, difference_picture, difference_scale
from labcapture_hardware.base.arrays import Array, Floats

_PAPER = {"SSIM": 0.7, "RMSE": 0.2}  # section 4.2: a mean SSIM of over 0.7, and a mean RMSE of about 0.2
_GALLERY_PAIRS = 4
_GALLERY_PX = 256


def write_report(path: Path, comparison: Comparison, pairs: PairedSets) -> None:
    summary = comparison.summary
    groups, sets = _gallery_indices(comparison.ssim), {"A": pairs.a, "B": pairs.b}
    source = SourceImages(sets.values() if all(one.provenance.kind != "source" for one in sets.values()) else ())
    scores = {
        "matched": (comparison.ssim, comparison.rmse),
        "shuffled": (comparison.shuffled_ssim, comparison.shuffled_rmse),
    }
    write_page(
        path,
        "compare/report.html",
        title=f"{summary.a.name} compared with {summary.b.name}",
        simulated=summary.simulated_bench,
        findings=summary.findings,
        about={"Design": summary.design, **about_sample(summary), "Compared": summary.created},
        summary=summary,
        paper=_PAPER,
        splits=_by_split(comparison, pairs),
        spreads={
            f"{name}, {kind} pairs": _spread(values)
            for kind, both in scores.items()
            for name, values in zip(_PAPER, both, strict=True)
            if len(values) > 1
        },
        distributions=_distributions(comparison),
        galleries={name: [_gallery_entry(comparison, pairs, source, i) for i in indices] for name, indices in groups},
        difference_range=DIFFERENCE_RANGE,
        difference_scale=difference_scale(),
        sets=sets,
    )


def _by_split(comparison: Comparison, pairs: PairedSets) -> list[tuple[str, int, float, float]]:
    if isinstance(pairs.a, FolderSet):  # its splits are arbitrary
        return []
    splits = np.array(pairs.a.splits)[pairs.in_a]
    return [
        (split, int(chosen.sum()), float(comparison.ssim[chosen].mean()), float(comparison.rmse[chosen].mean()))
        for split in SPLITS
        if (chosen := splits == split).any()
    ]


def _spread(values: Floats) -> list[float]:
    return [float(values.std(ddof=1)), *np.percentile(values, (0, 5, 50, 95, 100))]


def _distributions(comparison: Comparison) -> Figure:
    figure, axes = new_figure(2, 2, (10, 6))
    # Fixed margins: computing a layout would take longer than scoring a thousand pairs.
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.08, top=0.88, hspace=0.42, wspace=0.2)
    _draw("SSIM", comparison.ssim, comparison.shuffled_ssim, comparison.summary.noise_ceiling_ssim, axes[0::2])
    _draw("RMSE", comparison.rmse, comparison.shuffled_rmse, comparison.summary.noise_ceiling_rmse, axes[1::2])
    figure.legend(*axes[2].get_legend_handles_labels(), loc="upper center", ncols=4)
    return figure


def _draw(name: str, matched: Floats, shuffled: Floats, ceiling: float | None, axes: list[Any]) -> None:
    histogram, cumulative = axes
    series = [("matched pairs", matched, BLUE)]
    if len(shuffled):
        series.append(("shuffled pairs", shuffled, GREY))
    every = np.concatenate([values for _, values, _ in series])
    edges = np.linspace(every.min() - 0.002, every.max() + 0.002, int(np.clip(3 * np.sqrt(len(every)), 15, 80)))
    for label, values, colour in reversed(series):
        heights = 100 * np.histogram(values, edges)[0] / len(values)
        histogram.stairs(heights, edges, fill=True, color=colour, alpha=0.7, label=label)
    for label, values, colour in series:
        shares = np.linspace(0, 1, min(len(values), 400) + 1)
        steps = np.quantile(values, shares, method="inverted_cdf")
        cumulative.step(steps, 100 * shares, where="post", color=colour, label=label)
    for axis in axes:
        axis.axvline(_PAPER[name], color=ORANGE, linestyle="--", label="the paper's mean")
        if ceiling is not None:
            axis.axvline(ceiling, color=GREEN, linestyle=":", label="noise ceiling")
        axis.set_xlabel(name)
    histogram.set(ylabel="pairs (%)", title=f"{name} histogram (Fig. 4c)")
    cumulative.set(ylabel="pairs at or below (%)", title=f"{name}, cumulative (Fig. 4d)", xlim=histogram.get_xlim())


def _gallery_indices(ssim: Floats) -> list[tuple[str, Array]]:
    """No pair is shown twice."""
    order = np.argsort(-ssim, kind="stable")
    count = min(_GALLERY_PAIRS, len(order) // 2)
    rest = order[count : len(order) - count]
    middle = max(len(rest) // 2 - 1, 0)
    groups = [("Best", order[:count]), ("Typical", rest[middle : middle + 2]), ("Worst", order[::-1][:count])]
    return [(name, chosen) for name, chosen in groups if len(chosen)]


def _gallery_entry(comparison: Comparison, pairs: PairedSets, source: SourceImages, index: int) -> dict[str, object]:
    a, b = pairs.normalized(index, comparison.summary.normalize, _GALLERY_PX)
    photograph = source.get(comparison.ids[index])
    shown = {} if photograph is None else {"Source": reduced(photograph, *a.shape[:2])}
    return {
        "id": comparison.ids[index],
        "label": pairs.a.labels[pairs.in_a[index]],
        "ssim": comparison.ssim[index],
        "rmse": comparison.rmse[index],
        "pictures": shown | {"A": a, "B": b, "A − B": difference_picture(a, b)},
    }

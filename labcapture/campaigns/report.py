"""A campaign's report, which plots each score against each variable, with its table and its summary."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import numpy as np
from matplotlib.category import StrCategoryFormatter
from matplotlib.figure import Figure

from labcapture.campaigns.folder import SUMMARY, TABLE, CampaignFolder
from labcapture.campaigns.summary import SCORES, CampaignSummary, CaptureRow
from labcapture.report.page import new_figure, write_page
from labcapture.runtime.results import REPORT_FILE
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.operator import DIALS, Dial
from labcapture_hardware.base.tables import write_table

Level = str | float | None  # None if the variable does not apply to a capture
Variable = Callable[[CaptureRow], Level]

_COLUMNS = ("name", "stage", "sample", "design", "state", "sequence", "exposure_periods", "repeat", "hours", "proved")
_MARKERS = "osD^v"
_MAX_LEGEND = 12
_HOURS_APART = 0.25


def _offset(dial: Dial) -> Variable:
    return lambda row: row.offsets_deg.get(dial, 0.0) if row.state == "obscured" else None


# With the form in which a legend names a level.
_VARIABLES: dict[str, tuple[Variable, str]] = {
    "Sample or state": (lambda row: (row.state == "obscured" and row.sample) or row.state, "{}"),
    **{f"{dial} offset (°)": (_offset(dial), dial + " {:+g}°") for dial in DIALS},
    "Sequence": (lambda row: row.sequence, "{}"),
    "Exposure (DMD periods)": (lambda row: row.exposure_periods, "exposure {}"),
}


def write_campaign_report(folder: CampaignFolder, summary: CampaignSummary) -> None:
    rows = summary.captures
    angles = [f"{dial}_{kind}" for kind in ("offset_deg", "deg") for dial in DIALS]
    write_table(
        folder.path / TABLE,
        [*_COLUMNS, *angles, *SCORES, "leak_uncertainty_percent", "simulated_bench", "findings"],
        (
            [*_cells(row), summary.simulated_bench, " ".join(dict.fromkeys(one.code for one in row.findings))]
            for row in rows
        ),
    )
    unfinished = [] if summary.complete else [Finding("incomplete-campaign", "warning", "Campaign", summary.counts)]
    stored = summary.model_copy(update={"findings": (*summary.findings, *unfinished)})  # the page has its own banner
    write_atomically(folder.path / SUMMARY, stored.model_dump_json(indent=2).encode())
    write_page(
        folder.path / REPORT_FILE,
        "campaigns/report.html",
        title=f"Campaign: {summary.name}",
        simulated=summary.simulated_bench,
        findings=summary.findings,
        about={"Bench": summary.bench, "Samples": summary.sample, "Note": summary.note, "Begun": summary.created},
        summary=summary,
        scores=SCORES,
        figures=_figures([row for row in rows if row.scores]),
        links={row.name: _links(folder, row) for row in rows},
    )


def _cells(row: CaptureRow) -> list[object]:
    angles = [*(_offset(dial)(row) for dial in DIALS), *(row.dials_deg.get(dial) for dial in DIALS)]
    return [
        *(getattr(row, key) for key in _COLUMNS),
        *angles,
        *map(row.scores.get, SCORES),
        row.uncertainties.get("leak_percent"),
    ]


def _links(folder: CampaignFolder, row: CaptureRow) -> dict[str, str]:
    places = folder.places(row.name)
    pages = {name: getattr(places, name) / REPORT_FILE for name in ("run", "comparison", "audit")}
    return {name: quote(page.relative_to(folder.path).as_posix()) for name, page in pages.items() if page.is_file()}


def _figures(rows: list[CaptureRow]) -> dict[str, Figure]:
    varied = {name: one for name, one in _VARIABLES.items() if len({one[0](row) for row in rows} - {None}) > 1}
    axes: dict[str, Variable] = {name: variable for name, (variable, _) in varied.items()}
    if any(row.repeat > 1 for row in rows):
        axes["Repeat"] = lambda row: row.repeat
        if np.ptp([row.hours or 0.0 for row in rows]) > _HOURS_APART:
            axes["Time (h)"] = lambda row: row.hours
    figures = {}
    for name, variable in axes.items():
        series: dict[str, list[CaptureRow]] = {}
        for row in (row for row in rows if variable(row) is not None):
            levels = ((level(row), form) for other, (level, form) in varied.items() if other != name)
            label = ", ".join(form.format(at) for at, form in levels if at is not None)
            series.setdefault(label or row.state, []).append(row)
        changing = {label: some for label, some in series.items() if len(set(map(variable, some))) > 1}
        named = isinstance(variable(rows[0]), str)  # then a lone point, such as the reference, is still of use
        figures[name] = _figure(name, variable, series if named else changing or series)
    return figures


def _figure(name: str, variable: Variable, series: dict[str, list[CaptureRow]]) -> Figure:
    """One series for each combination of the other variables. Its line joins the means of its repeats."""
    every = [row for rows in series.values() for row in rows]
    keys = [key for key in SCORES if any(key in row.scores for row in every)]
    lines = (len(keys) + 2) // 3
    figure, panels = new_figure(lines, min(len(keys), 3), (10, 2.7 * lines + 0.5))
    levels: list[Any] = list(dict.fromkeys(map(variable, every)))
    named = isinstance(levels[0], str)
    handles = {}

    def place(row: CaptureRow) -> Any:
        return levels.index(variable(row)) if named else variable(row)

    for key, panel in zip(keys, panels, strict=False):
        for number, (label, rows) in enumerate(series.items()):
            points = [(place(row), row.scores[key], row.uncertainties.get(key, 0)) for row in rows if key in row.scores]
            x, y, errors = np.array(points, float).reshape(-1, 3).T
            # Names have no order, so their points are set side by side and not joined.
            x += named * 0.3 * ((number + 0.5) / len(series) - 0.5)
            (handles[label],) = panel.plot(x, y, _MARKERS[number // 5 % 5], markersize=5, label=label)
            if errors.any():
                panel.vlines(x, y - errors, y + errors, color=handles[label].get_color(), linewidth=1)
            if not named:
                means = [y[x == at].mean() for at in np.unique(x)]
                panel.plot(np.unique(x), means, color=handles[label].get_color(), linewidth=1.2, label=f"{label} mean")
        if named:
            panel.set_xticks(
                range(len(levels)), levels, rotation=30 * (len(levels) > 3), ha="right" if len(levels) > 3 else "center"
            )
            names = StrCategoryFormatter({level: number for number, level in enumerate(levels)})  # type: ignore[no-untyped-call]
            panel.xaxis.set_major_formatter(names)  # so that the figure's CSV has the names too
            panel.set_xlim(-0.5, len(levels) - 0.5)
        elif isinstance(levels[0], int):
            panel.locator_params("x", integer=True)
        panel.set(xlabel=name, ylabel=SCORES[key])
    for unused in panels[len(keys) :]:
        unused.remove()
    if 1 < len(series) <= _MAX_LEGEND:
        figure.legend(handles.values(), handles, loc="outside upper center", ncols=4)
    return figure

"""The run report: the result, the drift and the events of a run."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from labcapture.capture.findings import INCOMPLETE
from labcapture.capture.recipes import RedRecipe
from labcapture.capture.run import Run
from labcapture.capture.source import recorded_source
from labcapture.capture.storage.blocks import sample_pages
from labcapture.capture.storage.index import Capture, Check
from labcapture.capture.storage.rejected import Rejected, read_rejected
from labcapture.data.content import digest_of
from labcapture.data.imageset import open_set
from labcapture.data.provenance import about_sample
from labcapture.report.page import new_figure, write_page
from labcapture.report.pictures import DIFFERENCE_RANGE, difference_picture
from labcapture.runtime.results import REPORT_FILE
from labcapture_calibration.proof.thumbnails import CELLS
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.progress import Progress

_WORST_FRAMES = 6
_REJECTED_FRAMES = 12
_MAX_ROWS = 200
_MAX_POINTS = 1500


def write_morning_page(run: Path | str) -> Path:
    """Write the run report, `report.html`, into the run's folder and return its path. The run may be unfinished."""
    with Run(run) as opened:
        opened.check_files()
        events, checks, missing = opened.index.events(), opened.index.checks(), opened.index.missing()
        ids, summary = _ids(opened) if missing else [], opened.summary()
        write_page(
            opened.path / REPORT_FILE,
            "report/morning.html",
            title=f"Run report: {opened.path.resolve().name}",
            simulated=opened.record.simulated,
            findings=[finding for finding in summary.findings if finding.code != INCOMPLETE],  # it has its own banner
            about={
                "Design": opened.design or "not named",
                **about_sample(opened.record),
                "Made": opened.record.created,
            },
            record=opened.record,
            sequence=opened.sequence,
            summary=summary,
            stop=events[-1].text if events and events[-1].kind == "stopped" else "",
            duration=timedelta(seconds=round(max([0, *(e.time_s for e in events), *(c.time_s for c in checks)]))),
            ceiling=opened.noise_ceiling(),
            repeats=len(opened.index.repeats()),
            drift=_drift_figure(checks) if checks else None,
            worst=_worst(opened),
            evidence=opened.index.evidence(),
            rejected=_rejected(opened),
            missing=[(ids[row.image], row.reason) for row in missing[:_MAX_ROWS]],
            faults=Counter(event.text for event in events if event.kind in ("device", "optics")).most_common(20),
            events=events if len(events) <= _MAX_ROWS else [*events[:20], None, *events[20 - _MAX_ROWS :]],
            event_count=len(events),
        )
        return opened.path / REPORT_FILE


def try_write_report(run: Path, progress: Progress) -> None:
    """A failure is only noted, so that it does not hide the result of the capture, import or recovery."""
    try:
        write_morning_page(run)
    except (LabError, OSError) as error:
        progress.note(f"The run report could not be written. {error}")


def _ids(run: Run) -> list[str]:
    """Version 1 lists all ids only in its manifest, whose order cannot be trusted."""
    if run.ids:
        return run.ids
    with recorded_source(run) as source:
        return source.images.ids if source else [f"image {row + 1}" for row in range(run.record.images)]


def _drift_figure(checks: list[Check]) -> Figure:
    time_s, light, black_dn, shift_x_px, shift_y_px = np.array(checks[:: len(checks) // _MAX_POINTS + 1]).T
    unit, unit_s = ("hours", 3600) if time_s[-1] > 7200 else ("minutes", 60)
    figure, (level, black, shift) = new_figure(1, 3, (10, 2.8))
    style = {"marker": "o", "markersize": 3} if len(checks) < 60 else {}
    level.plot(time_s / unit_s, 100 * light, **style)
    black.plot(time_s / unit_s, black_dn, **style)
    shift.plot(time_s / unit_s, shift_x_px, label="x", **style)
    shift.plot(time_s / unit_s, shift_y_px, label="y", **style)
    shift.legend(ncols=2)
    # Minimum axis ranges, so that a steady bench looks steady.
    for axes, title, middle, half in (
        (level, "Light level, % of the start", 100, 5),
        (black, "Black level, DN above dark", 0, 2),
        (shift, "Shift, image pixels", 0, 0.5),
    ):
        low, high = axes.get_ylim()
        axes.set(title=title, xlabel=unit, ylim=(min(low, middle - half), max(high, middle + half)))
        axes.set_xlim(0, 1.05 * max(time_s[-1] / unit_s, 1))
    return figure


def _worst(run: Run) -> list[tuple[Capture, Floats | None, Floats]]:
    """The captures with the largest residuals, each with its shown and its captured image."""
    recipe = RedRecipe(run, 0)
    worst = run.index.worst_captures(_WORST_FRAMES)  # before the blocks, to which a capture may be adding
    blocks = {block.number: block for block in run.index.blocks()}
    shown = _shown(run, worst)
    pairs = []
    for capture in worst:
        image = recipe(sample_pages(run.path, blocks[capture.block], [capture.page])[0], capture)
        pairs.append((capture, shown.get(capture), image / max(float(image.max()), 1e-6)))
    return pairs


def _rejected(run: Run) -> list[tuple[Rejected, Floats | None, Floats, Floats]]:
    """Each with its shown image, its captured image and its residual."""
    found, recipe = read_rejected(run.path)[:_REJECTED_FRAMES], RedRecipe(run, 0)
    captures = [Capture(one.image, one.id, 0, 0, 1, 0, 0, one.time_s, one.residual, one.blend) for one, _ in found]
    shown, pictures = _shown(run, captures) if found else {}, []
    for (rejected, pixels), capture in zip(found, captures, strict=True):
        image, cells = recipe(pixels, capture), np.reshape(rejected.cells, (CELLS, CELLS))
        scaled = np.kron(cells * DIFFERENCE_RANGE / max(np.abs(cells).max(), 3 * rejected.tolerance), np.ones((16, 16)))
        picture = image / max(float(np.quantile(image, 0.9999)), 0.01)
        pictures.append((rejected, shown.get(capture), picture, difference_picture(scaled, 0 * scaled)))
    return pictures


def _shown(run: Run, captures: list[Capture]) -> dict[Capture, Floats]:
    """None of them if the set has been moved since, or rebuilt with other pictures under the same ids."""
    if run.origin is None:
        with recorded_source(run) as source:
            return {capture: source.images.read([capture.image])[0] for capture in captures} if source else {}
    with suppress(LabError), open_set(run.record.dataset) as images:
        rows = {name: row for row, name in enumerate(images.ids)}
        found = {capture: rows[capture.id] for capture in captures if capture.id in rows}
        origin = images.origin if images.is_derived else None
        return {
            capture: images.read([row])[0]
            for capture, row in found.items()
            if run.origin.digests[capture.image] == (origin.digests[row] if origin else digest_of(images.raw(row)))
        }
    return {}

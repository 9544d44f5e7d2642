"""The morning page: what became of a run."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from labcapture.capture.recipes import RedRecipe
from labcapture.capture.run import PAGE, Run
from labcapture.capture.storage.blocks import read_block
from labcapture.capture.storage.index import Capture, Check
from labcapture.data.imageset import open_set
from labcapture.report.page import new_figure, write_page
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.progress import Progress

_WORST = 6
_MOST_ROWS = 200
_MOST_POINTS = 1500


@dataclass(frozen=True)
class _Pair:
    capture: Capture
    shown: Floats | None
    captured: Floats


def write_morning_page(run: Path | str) -> Path:
    """Write `report.html` into the run's folder, at any stage of the run."""
    with Run(run) as opened:
        opened.check_sizes()
        events, checks, missing = opened.index.events(), opened.index.checks(), opened.index.missing()
        ids = [row["id"] for row in opened.manifest()] if missing else []
        write_page(
            opened.path / PAGE,
            "report/morning.html",
            title=f"Run {opened.path.resolve().name}",
            simulated=opened.record.simulated,
            record=opened.record,
            sequence=opened.sequence,
            summary=opened.summary(),
            stop=events[-1].text if events and events[-1].kind == "stopped" else "",
            duration=timedelta(seconds=round(max([0, *(e.time_s for e in events), *(c.time_s for c in checks)]))),
            ceiling=opened.noise_ceiling(),
            repeats=len(opened.index.repeats()),
            drift=_drift_figure(checks) if checks else None,
            worst=_worst(opened),
            missing=[(ids[row.image], row.reason) for row in missing[:_MOST_ROWS]],
            troubles=Counter(event.text for event in events if event.kind in ("device", "optics")).most_common(20),
            events=events if len(events) <= _MOST_ROWS else [*events[:20], None, *events[20 - _MOST_ROWS :]],
            event_count=len(events),
        )
        return opened.path / PAGE


def write_page_or_say_why(run: Path, progress: Progress) -> None:
    """For the end of other work, whose own outcome matters more than its page."""
    try:
        write_morning_page(run)
    except (LabError, OSError) as error:
        progress.note(f"The run's page could not be written. {error}")


def _drift_figure(checks: list[Check]) -> Figure:
    time_s, light, black_dn, shift_x_px, shift_y_px = np.array(checks[:: len(checks) // _MOST_POINTS + 1]).T
    unit, unit_s = ("hours", 3600) if time_s[-1] > 7200 else ("minutes", 60)
    figure, (level, black, shift) = new_figure(1, 3, (10, 2.8))
    style = {"marker": "o", "markersize": 3} if len(checks) < 60 else {}
    level.plot(time_s / unit_s, 100 * light, **style)
    black.plot(time_s / unit_s, black_dn, **style)
    shift.plot(time_s / unit_s, shift_x_px, label="x", **style)
    shift.plot(time_s / unit_s, shift_y_px, label="y", **style)
    shift.legend(ncols=2)
    # Fixed least spans, so that a steady bench looks steady.
    for axes, title, middle, half in (
        (level, "Light, % of the start", 100, 5),
        (black, "Black, DN above the dark frame", 0, 2),
        (shift, "Shift, image pixels", 0, 0.5),
    ):
        low, high = axes.get_ylim()
        axes.set(title=title, xlabel=unit, ylim=(min(low, middle - half), max(high, middle + half)))
    return figure


def _worst(run: Run) -> list[_Pair]:
    recipe = RedRecipe(run, run.calibration.geometry.image_px, 0)
    worst = run.index.worst_captures(_WORST)  # before the blocks, to which a capture may be adding
    blocks = {block.number: block for block in run.index.blocks()}
    shown: dict[Capture, Floats] = {}
    with suppress(LabError):  # the set may have been moved since
        images = open_set(run.record.dataset)
        shown = {c: images.read([c.image])[0] for c in worst if images.ids[c.image : c.image + 1] == [c.id]}
    pairs = []
    for capture in worst:
        picture = recipe(read_block(run.path, blocks[capture.block], verify=False)[capture.page], capture)
        pairs.append(_Pair(capture, shown.get(capture), picture / max(float(picture.max()), 1e-6)))
    return pairs

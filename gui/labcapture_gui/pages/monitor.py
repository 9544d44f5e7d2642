"""The progress of a run: counts, time left, the shown and the captured image, drift, log and preflight."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np
from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QTabWidget, QWidget

from labcapture_gui.jobs import Job
from labcapture_gui.widgets.basic import Tile, card, column, panel, row
from labcapture_gui.widgets.chart import Chart, Style
from labcapture_gui.widgets.editor import text_box
from labcapture_gui.widgets.findings import FindingsView
from labcapture_gui.widgets.footer import format_duration
from labcapture_gui.widgets.picture import PictureView
from labcapture_hardware.base.findings import Finding

if TYPE_CHECKING:
    from labcapture.capture.acquisition.views import Tally
    from labcapture.capture.run import RunSummary
    from labcapture.capture.storage.index import Check, Event

_MAX_LINES, _MAX_POINTS = 2000, 400


class Monitor(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._job: Job | None = None
        self._capture_total: int | None = None  # that of the stage which captures the images
        self._checks: list[Check] = []
        self._settled = 0  # images that are proved or missing
        counts = [Tile(name) for name in ("Proved", "Awaiting proof", "Retaken", "Missing", "Time left")]
        self.proved, self.awaiting, self.retaken, self.missing, self.left = counts
        self.awaiting.setToolTip("Shown already. Images are proved when their block ends.")
        self.shown, self.captured = PictureView("Shown", align=1), PictureView("Captured", align=0)
        self.light, self.shift = Chart("Light level, % of start", "minutes"), Chart("Shift, px", "minutes")
        self.findings = FindingsView("The preflight checks the disk, the screen, the light and the bench's state.")
        self.log, self.tabs = text_box(), QTabWidget()
        self.log.setReadOnly(True)
        self.log.setMaximumBlockCount(_MAX_LINES)
        self.log.setAccessibleName("Log")
        self._drift = panel(row(self.light, self.shift))
        for name, view in (("Preflight", self.findings), ("Drift", self._drift), ("Log", self.log)):
            self.tabs.addTab(view, name)
        tiles = row(*((tile, 1) for tile in counts), gap_px=10)
        self.setLayout(column(tiles, (card(row(self.shown, self.captured, gap_px=12)), 6), (card(self.tabs), 5)))
        timer = QTimer(self)
        timer.timeout.connect(self._show_time)
        timer.start(200)
        self.clear()

    def follow(self, job: Job | None) -> None:
        if job is not self._job:
            self._job, self._capture_total = job, None
        self._show_time()

    def clear(self) -> None:
        for tile in (self.proved, self.retaken, self.missing):
            tile.set("–")
        for picture in (self.shown, self.captured):
            picture.set(None)
        self.log.clear()
        self.proved.name.setText("Proved")
        self._show_findings("Preflight", ())
        self._checks = []
        self._show_drift()

    def add_line(self, text: str) -> None:
        self.log.appendPlainText(f"{datetime.now():%H:%M:%S}  {text}")

    def show_view(self, view: object) -> None:
        # Slow to import. `AppState` loads them when a bench is connected.
        from labcapture.capture.acquisition.views import LiveView, Tally
        from labcapture.capture.checks.preflight import Preflight

        if isinstance(view, LiveView):
            if self.shown.image.isNull():
                self.tabs.setCurrentWidget(self._drift)
            self.shown.set(view.shown)
            self.captured.set(view.captured)
        elif isinstance(view, Tally):
            self._show_counts(view)
            self._capture_total = view.expected
            if view.check and [view.check] != self._checks[-1:]:
                self._checks.append(view.check)
                self._show_drift()
        elif isinstance(view, Preflight):
            self._show_findings(f"Preflight: {'go' if view.go else 'no-go'}", view.findings, is_preflight=True)

    def show_history(self, summary: "RunSummary", checks: "list[Check]", events: "list[Event]") -> None:
        self._show_counts(summary)
        if summary.findings or not self._is_preflight:  # a no-go stays in view
            self._show_findings(f"Findings: {len(summary.findings)}", summary.findings)
        self._checks = checks
        self._show_drift()
        self.log.clear()
        self.log.appendPlainText("\n".join(f"{one.when[11:19]}  {one.text}" for one in events[-200:]))

    def outdate_preflight(self) -> None:
        """Its findings stay, greyed, since the operator may be working through their remedies."""
        if self._is_preflight:
            self.tabs.setTabText(0, "Preflight: out of date")
            self.findings.setEnabled(False)

    def _show_findings(self, title: str, findings: Sequence[Finding], is_preflight: bool = False) -> None:
        self._is_preflight = is_preflight
        self.findings.set(findings)
        self.findings.setEnabled(True)
        self.tabs.setTabText(0, title)
        if findings:
            self.tabs.setCurrentWidget(self.findings)

    def _show_counts(self, counts: "Tally | RunSummary") -> None:
        self.proved.name.setText(f"Proved, of {counts.expected:,}")
        self._settled = counts.proved + counts.missing
        self.proved.set(f"{counts.proved:,}")
        self.retaken.set(f"{counts.retaken:,}")
        self.missing.set(f"{counts.missing:,}")

    def _show_drift(self) -> None:
        checks = np.reshape(self._checks[:: len(self._checks) // _MAX_POINTS + 1], (-1, 5))
        time_s, light, _, x_px, y_px = checks.T
        first_min = time_s[0] / 60 if len(checks) else 0
        last_min = max(time_s.max(initial=0) / 60, first_min + 1)
        style: Style = "both" if len(checks) < 60 else "trace"
        # Minimum axis ranges, so that a steady bench looks steady.
        for chart, curves, middle, half in (
            (self.light, {"": 100 * light}, 100, 5),
            (self.shift, {"x": x_px, "y": y_px}, 0, 0.5),
        ):
            for name, values in curves.items():
                chart.draw(name, time_s / 60, values, style)
            values = np.concatenate([*curves.values(), [middle - half, middle + half]])
            chart.plot.setRange(xRange=(first_min, last_min), yRange=(values.min(), values.max()))

    def _show_time(self) -> None:
        job = self._job
        if job and (not job.total or job.total != self._capture_total):
            job = None
        self.awaiting.set(f"{max(job.done - self._settled, 0):,}" if job else "–")
        left_s = job.time_left_s() if job else None
        self.left.set(
            "Paused" if self._job and self._job.paused else "–" if left_s is None else format_duration(left_s)
        )
        until = f", until {datetime.now() + timedelta(seconds=left_s):%H:%M}" if left_s else ""
        self.left.name.setText(f"Time left{until}")

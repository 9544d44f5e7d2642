"""The Results page: every result in the working folder, with its report, its export, and overlays of several."""

from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtGui import QShowEvent
from PyQt6.QtWidgets import QFileDialog, QLineEdit, QTabWidget

import labcapture.api as lc
from labcapture.app import analysis
from labcapture.results.arrange import write_results
from labcapture.results.row import UNREADABLE, Result
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.overlay import OverlayView
from labcapture_gui.pages.page import Page
from labcapture_gui.pages.results_table import ResultsTable
from labcapture_gui.widgets.basic import LineLabel, button, card, column, panel, row
from labcapture_gui.widgets.findings import ResultFindings
from labcapture_gui.widgets.marks import Mark

if TYPE_CHECKING:
    from labcapture.results.overlaid import Overlay


class ResultsPage(Page):
    title = "Results"
    description = "Everything in the working folder. Choose several with Ctrl or Shift to overlay them."

    def __init__(self, app: AppState) -> None:
        super().__init__(app)
        self._results: list[Result] | None = None
        self._reading = self._read_again = False
        self.view: OverlayView | None = None
        self.table, self.search, self.findings, self.tabs = ResultsTable(), QLineEdit(), ResultFindings(), QTabWidget()
        self.search.setPlaceholderText("Find a sample, a kind, a date or any word")
        self.search.setClearButtonEnabled(True)
        self.overlay = button("Overlay", self._overlay, "primary", "F5", "Overlay the distributions and PSFs")
        self.report = button("Open the report", self._open)
        self.export = button("Export the set", self._export, tip="Write its images as PNG or TIFF files")
        self.licence = QLineEdit()
        self.licence.setPlaceholderText("Licence, for the export")
        self.save = button("Save as CSV…", self._save, tip="The rows that are shown, in this order")
        self._about = LineLabel(role="muted")
        controls = row((self.search, 2), self.overlay, self.report, (self.licence, 1), self.export, self.save, gap_px=6)
        self.tabs.addTab(panel(column(controls, (self.table, 1), self._about, self.findings)), "Table")
        self.setLayout(column(card(self.tabs)))
        self.search.textChanged.connect(self.table.set_filter)
        self.table.chosen_changed.connect(self._show_chosen)
        self.table.doubleClicked.connect(self._open)
        app.inventory_changed.connect(self._read)
        self._show_chosen()

    def showEvent(self, event: QShowEvent | None) -> None:
        self._read()

    def refresh(self) -> None:
        chosen, free = self._chosen, not self.app.analysis.activity
        readable = all(result.status not in UNREADABLE for result in chosen)
        self.overlay.setEnabled(bool(chosen) and readable and free)
        self.export.setEnabled(len(chosen) == 1 and chosen[0].is_set and readable and free)
        self.report.setEnabled(len(chosen) == 1)
        self.save.setEnabled(bool(self.table.shown.rows))

    def status(self) -> tuple[Mark, str]:
        if self.app.analysis.activity in (Activity.OVERLAY, Activity.EXPORT):
            return "busy", self.app.analysis.activity.value
        return "skipped", f"{len(self._results):,} in this folder" if self._results else "Table and overlays"

    def _read(self) -> None:
        """Only while the page is open, so that it takes no time from a capture."""
        self._read_again = self._reading
        if self.isVisible() and not self._reading:
            self._reading = True
            task = Task(lambda progress: lc.list_results(progress=progress), None, self._show, on_end=self._was_read)
            self.app.listing.submit(task)

    def _was_read(self, _: object) -> None:
        self._reading = False
        if self._read_again:
            self._read()

    def _show(self, results: list[Result]) -> None:
        self._results = results
        self.table.set_results(results)
        self._show_chosen()
        self.app.changed.emit()

    def _show_chosen(self) -> None:
        self._chosen = chosen = self.table.chosen
        one = chosen[0] if len(chosen) == 1 else None
        if one:
            self._about.setText("  ·  ".join(filter(None, map(one.text, ("name", "sample", "dials", "note")))))
        elif self._results:
            self._about.setText(
                f"{len(self.table.shown.rows):,} of {len(self._results):,} shown, {len(chosen):,} chosen"
            )
        else:
            self._about.setText("Reading…" if self._results is None else "The working folder has no results yet.")
        self.findings.set(one.findings if one else ())
        self.report.setText("Show the folder" if one and not one.report else "Open the report")
        self.refresh()

    def _open(self) -> None:
        for result in self._chosen[:1]:
            self.app.open_file(result.report or result.path)

    def _save(self) -> None:
        rows, said = self.table.shown.rows, self.app.note_posted.emit
        if name := QFileDialog.getSaveFileName(self, "Save the table", "results.csv", "CSV files (*.csv)")[0]:
            work = Task(lambda _: write_results(Path(name), rows), on_done=lambda _: said(f"Saved {name}."))
            self.app.listing.submit(work)

    def _export(self) -> None:
        def exported(written: analysis.Written) -> None:
            self.app.notice_posted.emit(
                written.summary, "", "Show the folder", lambda: self.app.open_file(written.path)
            )

        work = self.app.analysis_call(analysis.export_set, self._chosen[0].path, self.licence.text().strip())
        self.app.analysis.submit(Task(work, Activity.EXPORT, exported))

    def _overlay(self) -> None:
        work = self.app.analysis_call(analysis.overlay, [result.path for result in self._chosen])
        self.app.write_result(Task(work, Activity.OVERLAY, self._show_overlay))

    def _show_overlay(self, overlay: "Overlay") -> None:
        if self.view:
            self.tabs.removeTab(1)
            self.view.deleteLater()
        self.view = OverlayView(self.app, overlay)
        self.tabs.setCurrentIndex(self.tabs.addTab(self.view, "Overlay"))

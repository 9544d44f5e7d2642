"""A finished comparison: its scores, their distributions, and its pairs."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PyQt6.QtWidgets import QGridLayout, QStackedWidget, QTabWidget, QWidget

from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Task
from labcapture_gui.pages.pairs import PairsPanel
from labcapture_gui.widgets.basic import Tile, button, card, column, empty_state, label, panel, row
from labcapture_gui.widgets.chart import Chart
from labcapture_gui.widgets.findings import ResultFindings
from labcapture_gui.widgets.picker import Picker

if TYPE_CHECKING:
    from labcapture.compare.browse import Browser, Score

_SCORES: "tuple[Score, Score]" = ("ssim", "rmse")


def _open(folder: Path) -> "Browser":
    from labcapture.compare.browse import Browser

    return Browser(folder)


class ScoresPanel(QWidget):
    def __init__(self, app: AppState) -> None:
        super().__init__()
        self._app = app
        self.browser: Browser | None = None
        self._listed = False
        self.picker, self.report = Picker("Open a comparison"), button("Open the report", self._open_report)
        self.ssim, self.rmse, self.count = map(Tile, ("Mean SSIM", "Mean RMSE", "Pairs"))
        self.findings, self.pairs, self.tabs = ResultFindings(), PairsPanel(app), QTabWidget()
        self.histograms = {score: Chart(f"{score.upper()}, share of pairs") for score in _SCORES}
        self.cdfs = {score: Chart(f"{score.upper()}, cumulative") for score in _SCORES}
        grid = QGridLayout()
        for index, score in enumerate(_SCORES):
            grid.addWidget(self.histograms[score], 0, index)
            grid.addWidget(self.cdfs[score], 1, index)
        grid.setHorizontalSpacing(18)
        self.tabs.addTab(panel(grid), "Distributions")
        self.tabs.addTab(self.pairs, "Pairs, worst first")
        tiles = row(*((tile, 1) for tile in (self.ssim, self.rmse, self.count)), gap_px=10)
        self._stack = QStackedWidget()
        hint = "Scores appear here beside those of shuffled pairs, because unrelated blurred images score well too."
        self._stack.addWidget(empty_state("Nothing is compared yet", hint))
        self._stack.addWidget(panel(column(tiles, self.findings, (card(self.tabs), 1))))
        self.setLayout(column(row(label("Comparison", "muted"), (self.picker, 1), self.report), (self._stack, 1)))
        self._show(None)
        self.picker.changed.connect(self._load)
        self.tabs.currentChanged.connect(lambda: self.pairs.table.setFocus())
        app.inventory_changed.connect(self._list_options)

    def _list_options(self) -> None:
        """At start-up, the newest comparison is opened, unless a run has been captured since."""
        inventory = self._app.inventory
        self.picker.set_options(inventory.comparisons, choose_first=not self._listed and not inventory.captured_since)
        self._listed = True

    def _load(self) -> None:
        self._show(None)
        if chosen := self.picker.value:
            self._app.loading.submit(Task(lambda _: _open(Path(chosen)), on_done=self._loaded))

    def _loaded(self, browser: "Browser") -> None:
        if browser.comparison.folder == Path(self.picker.value):  # and not one that was chosen before
            self._show(browser)

    def _show(self, browser: "Browser | None") -> None:
        self.browser = browser
        self.report.setEnabled(browser is not None)
        self._stack.setCurrentIndex(browser is not None)
        self.pairs.browse(browser)
        if browser:
            self._show_summary(browser)
            for score in _SCORES:
                self._show_distributions(browser, score)
        self._app.changed.emit()

    def _show_summary(self, browser: "Browser") -> None:
        summary = browser.comparison.summary
        for tile, mean, shuffled, repeats in (
            (self.ssim, summary.ssim_mean, summary.shuffled_ssim_mean, summary.noise_ceiling_ssim),
            (self.rmse, summary.rmse_mean, summary.shuffled_rmse_mean, summary.noise_ceiling_rmse),
        ):
            others = (("shuffled", shuffled), ("repeats", repeats))
            tile.set(f"{mean:.3f}", ", ".join(f"{name} {value:.3f}" for name, value in others if value is not None))
        self.count.set(f"{summary.pairs:,}", "from a simulated bench" if summary.simulated_bench else " ")
        self.findings.set(summary.findings)

    def _show_distributions(self, browser: "Browser", score: "Score") -> None:
        histogram, cdf = self.histograms[score], self.cdfs[score]
        histogram.clear()
        cdf.clear()
        for name, found in browser.distributions(score).items():
            histogram.draw(name, found.edges, found.shares, "bars")
            cdf.draw(f"_{name}", found.quantiles, np.linspace(0, 1, len(found.quantiles)))

    def _open_report(self) -> None:
        if self.browser:
            self._app.open_file(self.browser.comparison.report)

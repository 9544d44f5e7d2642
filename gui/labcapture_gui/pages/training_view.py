"""What a training shows: a study's progress and the curves while it runs, then its scores and findings."""

from typing import Any

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QProgressBar, QTabWidget, QTreeWidget, QTreeWidgetItem, QWidget

from labcapture.learning.history import CurvePoint, StudyStep, curves, is_loss, is_validation
from labcapture.learning.result import TrainingResult
from labcapture_gui.widgets.basic import LineLabel, Tile, card, column, label, panel, row, set_text
from labcapture_gui.widgets.chart import Chart
from labcapture_gui.widgets.findings import ResultFindings

_SCORES = {
    "ap": "Average precision",
    "accuracy": "Accuracy",
    "chance": "Chance",
    "obscured_ssim": "SSIM, obscured",
    "ssim": "SSIM, reconstructed",
}
_STUDY_SCORES = {"ap": "Task AP, % (95% interval)", "accuracy": "Attacker's accuracy, % (95% interval)"}


class TrainingView(QWidget):
    stepped = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.points: list[CurvePoint] = []
        self.study_step: StudyStep | None = None
        self.step, self.bar, self._run = LineLabel(role="strong"), QProgressBar(), LineLabel(role="muted")
        self.tiles = {key: Tile(name) for key, name in _SCORES.items()}
        self.findings, self.verdict, self.table = ResultFindings(), label(wrap=True), QTreeWidget()
        self.losses, self.scores = Chart("Loss", "epoch"), Chart("Validation", "epoch")
        self.losses.plot.setLimits(xMin=-0.05)  # otherwise a single point would show negative epochs
        self.bar.setTextVisible(False)
        self.table.setHeaderLabels(["Images", *_STUDY_SCORES.values()])
        self.table.setRootIsDecorated(False)
        self.table.setAccessibleName("The study's results")
        self._progress, self.tabs = card(row((self.step, 1), (self.bar, 1))), QTabWidget()
        self.tabs.addTab(panel(column(self._run, (card(self.losses), 1), (card(self.scores), 1))), "Curves")
        self.tabs.addTab(card(self.verdict, (self.table, 1)), "Results")
        tiles = row(*((tile, 1) for tile in self.tiles.values()), gap_px=10)
        self.setLayout(column(self._progress, tiles, (self.tabs, 1), self.findings))
        self.clear()

    def clear(self) -> None:
        self._clear_curves("")
        self.show_result({})

    def show_view(self, view: object) -> None:
        """One network's curves are shown at a time, because a study trains many."""
        if isinstance(view, StudyStep):
            self.step.setText(str(view))
            self.bar.setRange(0, view.total)
            self.bar.setValue(view.number - 1)
            self._progress.show()
            self.study_step = view
            self.stepped.emit()
        elif isinstance(view, CurvePoint):
            if not self.points or self.points[-1].run != view.run:
                self._clear_curves(view.run)
            self.points.append(view)
            for name, (epochs, values) in curves(self.points).items():
                chart = self.losses if is_loss(name) else self.scores
                chart.draw(name, epochs, values, "both" if is_validation(name) else "line")

    def show_result(self, metrics: dict[str, Any]) -> None:
        self._progress.hide()
        self.study_step = None
        self.findings.set(TrainingResult(metrics).findings if metrics else ())
        for key, tile in self.tiles.items():
            tile.setVisible(isinstance(metrics.get(key), float))
            tile.set(f"{metrics[key]:.3f}" if isinstance(metrics.get(key), float) else "", "on the test split")
        is_study = "conditions" in metrics
        self.tabs.setCurrentIndex(is_study)
        if bar := self.tabs.tabBar():
            bar.setVisible(is_study)
        if is_study:
            self._show_study(metrics)

    def _show_study(self, metrics: dict[str, Any]) -> None:
        parts = {"Models": metrics, "Probes": metrics.get("probes") or {}}
        verdicts = {name: part.get("against_defocus") for name, part in parts.items()}
        set_text(self.verdict, "\n\n".join(f"{name}: {one['text']}" for name, one in verdicts.items() if one))
        self.table.clear()
        for one in metrics["conditions"].values():
            QTreeWidgetItem(self.table, [one["title"], *(_with_interval(one, key) for key in _STUDY_SCORES)])
        QTreeWidgetItem(self.table, ["Chance", *(f"{100 * metrics['chance'][key]:.1f}" for key in _STUDY_SCORES)])
        for index in range(self.table.columnCount()):
            self.table.resizeColumnToContents(index)

    def _clear_curves(self, run: str) -> None:
        self.points = []
        set_text(self._run, run and f"Curves of {run}")
        self.losses.clear()
        self.scores.clear()


def _with_interval(scores: dict[str, Any], key: str) -> str:
    low, high = scores[f"{key}_interval"]
    return f"{100 * scores[key]:.1f}   ({100 * low:.0f} to {100 * high:.0f})"

"""What one calibration step shows: live data while it runs, then its result, values and plots."""

from collections.abc import Sequence
from itertools import zip_longest

from PyQt6.QtWidgets import QStackedWidget, QWidget

from labcapture_calibration.results import Picture, Plot, StepResult, Value
from labcapture_gui.widgets.basic import choice, column, label, panel, row, scrolling, set_text
from labcapture_gui.widgets.chart import Chart
from labcapture_gui.widgets.findings import remedy_of
from labcapture_gui.widgets.picture import PictureView

_VERDICTS = {
    "ok": ("Passed.", "ok"),
    "unclear": ("Cannot tell.", "strong"),
    "warning": ("Passed with a warning.", "warning"),
    "failed": ("Failed.", "failed"),
    "skipped": ("Skipped.", "muted"),
}


class StepView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.result: StepResult | None = None
        self._live = False
        self.verdict, self._remedy = label("Not measured yet.", "muted", wrap=True), label(role="warning", wrap=True)
        self.chart, self._camera = Chart(), PictureView()
        self.pictures = PictureView(), PictureView()
        self._values, self._plot_choice, self._plots = scrolling(column(), 210), choice(), QStackedWidget()
        self._plot_choice.setAccessibleName("Plot")
        self._plot_choice.currentIndexChanged.connect(self._show_chosen)
        for view in (QWidget(), self.chart, panel(row(*self.pictures))):
            self._plots.addWidget(view)
        self._camera.setFixedWidth(220)
        plots = column(self._plot_choice, (self._plots, 1), gap_px=6)
        self.setLayout(column(self.verdict, self._remedy, (row((plots, 1), self._camera, self._values, gap_px=16), 1)))
        for part in (self._remedy, self._plot_choice, self._camera, self._values):
            part.hide()

    def show_result(self, result: StepResult | None) -> None:
        if result == self.result and not self._live:
            return
        self.result, self._live = result, False
        if result is None:
            set_text(self.verdict, "Not measured yet.", "muted")
        else:
            words, role = _VERDICTS[result.status]
            set_text(self.verdict, f"{words} {result.detail}", role)
        set_text(self._remedy, remedy_of(result) if result else "")
        self._camera.hide()
        self._show_values(result)
        self._plot_choice.clear()
        for shown in _side_by_side(result.plots if result else ()):
            self._plot_choice.addItem("  |  ".join(view.title for view in shown), shown)
        self._plot_choice.setVisible(self._plot_choice.count() > 1)
        self._show_chosen()

    def show_live(self, view: Plot | Picture) -> None:
        """The camera's frames fill the view, until there is a plot."""
        if not self._live:
            self._live = True
            for part in (self.verdict, self._remedy, self._plot_choice, self._values):
                part.hide()
            self._plots.setCurrentIndex(0)
        if isinstance(view, Picture) and self._plots.currentWidget() is self.chart:
            self._camera.set(view.pixels(), "Camera, last frame")
            self._camera.show()
        else:
            self._draw(view)

    def _show_values(self, result: StepResult | None) -> None:
        values = result.values if result else ()
        entries = [
            column(label(value.name, "small", wrap=True), label(str(value), _role_of(value), wrap=True), gap_px=0)
            for value in values
        ]
        self._values.setWidget(panel(column(*entries, None, gap_px=8), "scrolled"))
        self._values.setVisible(bool(values))

    def _show_chosen(self) -> None:
        if shown := self._plot_choice.currentData():
            self._draw(*shown)
        else:
            self._plots.setCurrentIndex(0)

    def _draw(self, *views: Plot | Picture) -> None:
        for place, view in zip_longest(self.pictures, views):
            place.setVisible(isinstance(view, Picture))
            if isinstance(view, Picture):
                place.set(view.pixels(), view.title)
            elif view:
                self.chart.show_plot(view)
        self._plots.setCurrentIndex(1 if isinstance(views[0], Plot) else 2)


def _side_by_side(views: Sequence[Plot | Picture]) -> list[list[Plot | Picture]]:
    """Each plot alone, and the pictures in twos, since a step gives two so that they can be compared."""
    pictures: list[Plot | Picture] = [view for view in views if isinstance(view, Picture)]
    plots: list[list[Plot | Picture]] = [[view] for view in views if isinstance(view, Plot)]
    return plots + [pictures[start : start + 2] for start in range(0, len(pictures), 2)]


def _role_of(value: Value) -> str:
    return value.status if value.status in ("warning", "failed") else "strong"

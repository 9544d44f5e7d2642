"""What one calibration step shows: live data while it runs, then its result, values and plots."""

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
        self.chart, self._picture, self._camera = Chart(), PictureView(), PictureView()
        self._values, self._plot_choice, self._plots = scrolling(column(), 210), choice(), QStackedWidget()
        self._plot_choice.setAccessibleName("Plot")
        self._plot_choice.currentIndexChanged.connect(self._show_chosen)
        for view in (QWidget(), self.chart, self._picture):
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
        self._plot_choice.addItems(plot.title for plot in (result.plots if result else ()))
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
            self._camera.set(view.pixels(), view.title)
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
        index = self._plot_choice.currentIndex()
        if self.result and 0 <= index < len(self.result.plots):
            self._draw(self.result.plots[index])
        else:
            self._plots.setCurrentIndex(0)

    def _draw(self, view: Plot | Picture) -> None:
        if isinstance(view, Plot):
            self.chart.show_plot(view)
        else:
            self._picture.set(view.pixels(), view.title)
        self._plots.setCurrentWidget(self.chart if isinstance(view, Plot) else self._picture)


def _role_of(value: Value) -> str:
    return value.status if value.status in ("warning", "failed") else "strong"

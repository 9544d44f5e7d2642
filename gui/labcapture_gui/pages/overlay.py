"""An overlay: the distributions and PSFs of several results."""

from typing import TYPE_CHECKING

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QGridLayout, QTabWidget, QWidget

from labcapture_gui import theme
from labcapture_gui.app_state import AppState
from labcapture_gui.widgets.basic import LineLabel, button, column, label, panel, row
from labcapture_gui.widgets.chart import Chart
from labcapture_gui.widgets.findings import ResultFindings
from labcapture_gui.widgets.picture import PictureView

if TYPE_CHECKING:
    from labcapture.results.overlaid import Curves, Overlay

_LINES = (Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine, Qt.PenStyle.DotLine, Qt.PenStyle.DashDotLine)
_SAMPLES, _COLOURS = ("——", "– –", "····", "–·–"), 5
_NAMES_ACROSS, _PICTURES_ACROSS = 4, 7


class OverlayView(QWidget):
    def __init__(self, app: AppState, overlay: "Overlay") -> None:
        super().__init__()
        self.overlay, self.tabs, findings, legend = overlay, QTabWidget(), ResultFindings(), QGridLayout()
        self.charts: dict[str, Chart] = {}
        self.report = button("Open the report", lambda: app.open_file(overlay.report), tip="It links to the figures")
        for at, layer in enumerate(overlay.layers):
            entry = LineLabel(f"{_SAMPLES[at // _COLOURS]}  {layer.result.text('name')}")
            entry.setStyleSheet(f"color: {theme.curve_colour(at % _COLOURS).name()}")
            legend.addWidget(entry, *divmod(at, _NAMES_ACROSS))
        for name, panels in overlay.figures().items():
            self.tabs.addTab(panel(row(*map(self._chart, panels), gap_px=18)), name)
        if psf_curves := overlay.psf_curves():
            pictures = QGridLayout()
            for place, (at, pixels) in enumerate(overlay.psf_pictures().items()):
                view = PictureView(overlay.layers[at].result.text("name"), pixelated=True)
                view.set(pixels)
                pictures.addWidget(view, *divmod(place, _PICTURES_ACROSS))
            self.tabs.addTab(panel(column((row(*map(self._chart, psf_curves), gap_px=18), 3), (pictures, 2))), "PSFs")
        mark = label("From a simulated bench" * overlay.simulated_bench, "warning")
        self.setLayout(column(row((legend, 1), mark, self.report, gap_px=14), findings, (self.tabs, 1)))
        findings.set(overlay.findings)

    def _chart(self, curves: "Curves") -> tuple[Chart, int]:
        chart = self.charts[curves.title] = Chart(curves.title, curves.x_label, curves.y_label)
        for at, (x, y) in curves.lines.items():
            pen = theme.pen(theme.curve_colour(at % _COLOURS))
            pen.setStyle(_LINES[at // _COLOURS])
            chart.draw(f"_{at}", x, y)
            chart.curves[f"_{at}"].setPen(pen)
        return chart, 1

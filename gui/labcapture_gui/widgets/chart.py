"""A plot in the application's style, with its title and legend above it and never over its data."""

import html
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import QWidget

from labcapture_calibration.results import Plot
from labcapture_gui import theme
from labcapture_gui.widgets.basic import LineLabel, column, label, row

Style = Literal["line", "trace", "points", "both", "bars"]


class Chart(QWidget):
    """Curves are identified by name, and keep their colours when drawn again."""

    def __init__(self, title: str = "", x_label: str = "", y_label: str = "", long_names: bool = False) -> None:
        super().__init__()
        self.curves: dict[str, Any] = {}
        self._title, self._entries = LineLabel(title, "strong"), list[QWidget]()
        self._legend = column(gap_px=0) if long_names else row(gap_px=10)
        widget = pg.PlotWidget(enableMenu=False)
        widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.plot = widget.getPlotItem()
        self.plot.hideButtons()
        self.plot.setMouseEnabled(False, False)
        self.plot.showGrid(y=True, alpha=0.12)
        self.plot.layout.setContentsMargins(0, 6, 10, 0)
        for side in ("left", "bottom"):
            axis = self.plot.getAxis(side)
            axis.setPen(theme.colour("faint"))
            axis.setStyle(tickFont=theme.font(11), maxTickLevel=1, maxTextLevel=1, tickLength=0, tickTextOffset=5)
            axis.enableAutoSIPrefix(False)
        self._label(x_label, y_label)
        self.setLayout(column(row((self._title, 1), self._legend), (widget, 1), gap_px=2))
        self.setMinimumSize(120, 90)

    def sizeHint(self) -> QSize:
        return QSize(300, 200)

    def draw(self, name: str, x: ArrayLike, y: ArrayLike, style: Style = "line") -> None:
        """Bars take their edges as `x`. A curve whose name is empty or starts with _ is left out of the legend."""
        if name not in self.curves:
            colour = theme.curve_colour(len(self.curves))
            self.curves[name] = self.plot.plot(**_curve_options(style, colour))
            if name and not name.startswith("_"):
                self._entries.append(label(f"● {name}"))
                self._entries[-1].setStyleSheet(f"color: {colour.name()}; font-size: 12px")
                self._legend.addWidget(self._entries[-1])
        self.curves[name].setData(x, y)

    def set_logarithmic(self, x_ticks: Sequence[float], y_ticks: Sequence[float]) -> None:
        """The ticks give each axis its range."""
        self.plot.setLogMode(True, True)
        for side, ticks in (("bottom", x_ticks), ("left", y_ticks)):
            self.plot.getAxis(side).setTicks([[(math.log10(tick), f"{tick:g}") for tick in ticks]])
        self.plot.setRange(xRange=np.log10([x_ticks[0], x_ticks[-1]]), yRange=np.log10([y_ticks[0], y_ticks[-1]]))

    def clear(self) -> None:
        self.plot.clear()
        self.curves.clear()
        while self._entries:
            self._entries[-1].hide()
            self._entries.pop().deleteLater()

    def show_plot(self, plot: Plot) -> None:
        """Show a calibration step's plot."""
        if plot.title != self._title.text() or not self.curves.keys() <= {series.label for series in plot.series}:
            self.clear()
            self._title.setText(plot.title)
            self._label(plot.x_label, plot.y_label)
            self.plot.setAspectLocked(plot.on_sensor)
            self.plot.invertY(plot.on_sensor)
        for series in plot.series:
            self.draw(series.label, list(series.x), list(series.y), series.style)

    def _label(self, x_label: str, y_label: str) -> None:
        for side, text in (("bottom", x_label), ("left", y_label)):
            self.plot.getAxis(side).setLabel(html.escape(text) or None, **{"font-size": "11px"})


def _curve_options(style: Style, colour: QColor) -> dict[str, object]:
    options: dict[str, object] = {"pen": None if style == "points" else theme.pen(colour), "antialias": True}
    if style in ("points", "both"):
        options.update(symbol="o", symbolSize=7 if style == "points" else 5, symbolPen=None, symbolBrush=colour)
    elif style == "bars":
        fill = QColor(colour)
        fill.setAlpha(90)
        options.update(pen=pg.mkPen(colour), stepMode="center", fillLevel=0, fillBrush=fill, antialias=False)
    elif style == "trace":  # many points, often redrawn
        options = {"pen": pg.mkPen(colour)}
    return options

"""The image's outline on the live view, measured or dragged, beside the resulting image."""

from dataclasses import replace
from typing import Any

import pyqtgraph as pg
from PyQt6.QtCore import QPointF, QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QWidget

from labcapture.app.live import Corners, LiveFault, LiveFrame
from labcapture_gui import theme
from labcapture_gui.app_state import AppState
from labcapture_gui.widgets.basic import button, column, label, row
from labcapture_gui.widgets.picture import PictureView
from labcapture_gui.widgets.sensor_view import SensorView

_UNIT = ((-1, -1), (1, -1), (1, 1), (-1, 1))
_HINT = "Drag the corners until the F is upright and fills the result. Orange is the top left."


class RoiPanel(QWidget):
    find_requested = pyqtSignal()
    accepted = pyqtSignal(tuple)

    def __init__(self, app: AppState) -> None:
        super().__init__()
        self._app = app
        self._stored: object = None
        self.view, self.result = SensorView(), PictureView("Result")
        self._outline = pg.PlotCurveItem(pen=theme.pen(theme.curve_colour(0)), antialias=True)
        self.view.box.addItem(self._outline, ignoreBounds=True)
        self.handles = [self._handle(first=index == 0) for index in range(4)]
        self.find_button = button("Measure", self.find_requested.emit, tip="Measure the geometry with test patterns")
        self.use = button("Use this outline", lambda: self.accepted.emit(self.corners))
        rotate = button("Rotate 90°", lambda: self.place((*self.corners[1:], self.corners[0])), "chip")
        mirror = button("Mirror", lambda: self.place(tuple(self.corners[n] for n in (1, 0, 3, 2))), "chip")
        buttons = row(rotate, mirror, gap_px=4), row(self.find_button, self.use, gap_px=4)
        side = column((self.result, 1), *buttons, gap_px=4)
        self.result.setFixedWidth(256)
        self.setLayout(row((column((self.view, 1), label(_HINT, "small", wrap=True), gap_px=6), 1), side, gap_px=12))
        app.live_updated.connect(self._show)

    @property
    def corners(self) -> Corners:
        return tuple((handle.pos().x(), handle.pos().y()) for handle in self.handles)

    def refresh(self) -> None:
        app = self._app
        self.setEnabled(app.bench_free)
        if app.connection and self._stored != (app.connection, app.calibration.corners):
            self._stored, (width, height) = (app.connection, app.calibration.corners), app.connection.camera.sensor_px
            middle = tuple((width / 2 + x * height / 6, height / 2 + y * height / 6) for x, y in _UNIT)
            size_px = app.connection.config.image_px
            self.result.set(None, f"Result, {size_px} × {size_px}")
            self.place(app.calibration.corners or middle)
            if app.calibration.corners:
                self._zoom_to_outline()

    def place(self, corners: Corners) -> None:
        for handle, corner in zip(self.handles, corners, strict=True):
            with QSignalBlocker(handle):
                handle.setPos(QPointF(*corner))
        self._moved()

    def _zoom_to_outline(self) -> None:
        xs, ys = zip(*self.corners, strict=True)
        self.view.box.setRange(xRange=(min(xs), max(xs)), yRange=(min(ys), max(ys)), padding=0.35)

    def _handle(self, first: bool) -> Any:
        colour = theme.curve_colour(first)
        handle = pg.TargetItem(size=14, symbol="o", pen=theme.pen(colour), brush=(0, 0, 0, 90), hoverBrush=colour)
        handle.sigPositionChanged.connect(self._moved)
        self.view.box.addItem(handle, ignoreBounds=True)
        return handle

    def _moved(self) -> None:
        corners = self.corners
        self._outline.setData(*map(list, zip(*corners, corners[0], strict=True)))
        self.use.setEnabled(corners != self._app.calibration.corners)
        self._app.set_live(replace(self._app.live, corners=corners if self.isVisible() else None))

    def showEvent(self, event: object) -> None:
        self._app.set_live(replace(self._app.live, corners=self.corners, pattern="Letter F"))
        self._app.auto_exposing = True

    def hideEvent(self, event: object) -> None:
        self._app.set_live(replace(self._app.live, corners=None))

    def _show(self, view: LiveFrame | LiveFault) -> None:
        if self.isVisible():
            self.view.show_view(view)
            self.result.set(view.upright if isinstance(view, LiveFrame) else None)

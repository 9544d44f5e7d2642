"""The image's outline on the live view, found or dragged by hand, beside the picture that it yields."""

from typing import Any

import pyqtgraph as pg
from PyQt6.QtCore import QPointF, QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QWidget

from labcapture.app.live import Corners, LiveFrame, LiveTrouble
from labcapture_gui import theme
from labcapture_gui.lab import Lab
from labcapture_gui.widgets.basic import button, column, label, row
from labcapture_gui.widgets.picture import PictureView
from labcapture_gui.widgets.sensor_view import SensorView

_UNIT = ((-1, -1), (1, -1), (1, 1), (-1, 1))
_HINT = "Drag the corners until the F is upright and fills the result. Orange is the top left."


class RoiPanel(QWidget):
    find_wanted = pyqtSignal()
    adopted = pyqtSignal(tuple)

    def __init__(self, lab: Lab) -> None:
        super().__init__()
        self._lab = lab
        self._stored: object = None
        self.view, self.result = SensorView(), PictureView("Result")
        self._outline = pg.PlotCurveItem(pen=theme.pen(theme.curve_colour(0)), antialias=True)
        self.view.box.addItem(self._outline, ignoreBounds=True)
        self.handles = [self._handle(first=place == 0) for place in range(4)]
        self.find_button = button("Find it", self.find_wanted.emit, tip="Measure the geometry with test patterns")
        self.use = button("Use this outline", lambda: self.adopted.emit(self.corners))
        turn = button("Turn 90°", lambda: self.place((*self.corners[1:], self.corners[0])), "chip")
        mirror = button("Mirror", lambda: self.place(tuple(self.corners[n] for n in (1, 0, 3, 2))), "chip")
        side = column(
            (self.result, 1), row(turn, mirror, gap_px=4), row(self.find_button, self.use, gap_px=4), gap_px=4
        )
        self.result.setFixedWidth(256)
        self.setLayout(row((column((self.view, 1), label(_HINT, "small", wrap=True), gap_px=6), 1), side, gap_px=12))
        lab.watched.connect(self._show)

    @property
    def corners(self) -> Corners:
        return tuple((handle.pos().x(), handle.pos().y()) for handle in self.handles)

    def refresh(self) -> None:
        lab = self._lab
        self.setEnabled(lab.bench_free)
        if lab.connection and self._stored != (lab.connection, lab.calibrated.corners):
            self._stored, (width, height) = (lab.connection, lab.calibrated.corners), lab.connection.camera.sensor_px
            middle = tuple((width / 2 + x * height / 6, height / 2 + y * height / 6) for x, y in _UNIT)
            size_px = lab.connection.config.image_px
            self.result.set(None, f"Result, {size_px} × {size_px}")
            self.place(lab.calibrated.corners or middle)
            if lab.calibrated.corners:
                self._frame_outline()

    def place(self, corners: Corners) -> None:
        for handle, corner in zip(self.handles, corners, strict=True):
            with QSignalBlocker(handle):
                handle.setPos(QPointF(*corner))
        self._moved()

    def _frame_outline(self) -> None:
        xs, ys = zip(*self.corners, strict=True)
        self.view.box.setRange(xRange=(min(xs), max(xs)), yRange=(min(ys), max(ys)), padding=0.35)

    def _handle(self, first: bool) -> Any:
        ink = theme.curve_colour(first)
        handle = pg.TargetItem(size=14, symbol="o", pen=theme.pen(ink), brush=(0, 0, 0, 90), hoverBrush=ink)
        handle.sigPositionChanged.connect(self._moved)
        self.view.box.addItem(handle, ignoreBounds=True)
        return handle

    def _moved(self) -> None:
        corners = self.corners
        self._outline.setData(*map(list, zip(*corners, corners[0], strict=True)))
        self.use.setEnabled(corners != self._lab.calibrated.corners)
        self._lab.set_live(corners=corners if self.isVisible() else None)

    def showEvent(self, event: object) -> None:
        self._lab.set_live(corners=self.corners, pattern="Letter F")
        self._lab.seeking_exposure = True

    def hideEvent(self, event: object) -> None:
        self._lab.set_live(corners=None)

    def _show(self, view: LiveFrame | LiveTrouble) -> None:
        if self.isVisible():
            self.view.show_view(view)
            self.result.set(view.upright if isinstance(view, LiveFrame) else None)

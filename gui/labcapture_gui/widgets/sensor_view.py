"""The live image, in full-sensor pixels: the wheel zooms, and a drag pans."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QRectF, Qt, pyqtSignal
from PyQt6.QtWidgets import QWidget

from labcapture.app.live import SATURATED, LiveFault, LiveFrame
from labcapture_gui import theme
from labcapture_gui.widgets.basic import column, label, set_text

_GREYS = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, axis=1)
_FLAGGED = _GREYS.copy()
_FLAGGED[SATURATED] = (255, 40, 40)


class SensorView(QWidget):
    clicked = pyqtSignal(float, float)

    def __init__(self) -> None:
        super().__init__()
        self.canvas = pg.GraphicsView(background=theme.colour("card"))
        self.canvas.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.image = pg.ImageItem(lut=_FLAGGED, levels=None)
        self.box.addItem(self.image)
        self.canvas.setCentralItem(self.box)
        self.canvas.scene().sigMouseClicked.connect(self._click)
        self.error = label(role="failed", wrap=True)
        self.setLayout(column(self.error, (self.canvas, 1), gap_px=6))
        self.setMinimumSize(200, 110)
        self.error.hide()
        self._shape: tuple[int, ...] = ()

    def show_view(self, view: LiveFrame | LiveFault) -> None:
        """While a device is lost, the last frame is dimmed, so that it is not mistaken for a live one."""
        self.image.setOpacity(1.0 if isinstance(view, LiveFrame) else 0.25)
        if isinstance(view, LiveFault):
            set_text(self.error, f"{view.cause} {view.remedy} The view continues when the device is back.")
            return
        set_text(self.error, "")
        self.image.setImage(view.levels, autoLevels=False)
        if view.levels.shape != self._shape:
            self._shape, pitch = view.levels.shape, view.pitch_px
            self.image.setRect(QRectF(-pitch / 2, -pitch / 2, self._shape[1] * pitch, self._shape[0] * pitch))

    def flag_saturation(self, on: bool) -> None:
        self.image.setLookupTable(_FLAGGED if on else _GREYS)

    def fit(self) -> None:
        self.box.enableAutoRange()

    def zoom(self, factor: float, centre_px: tuple[float, float]) -> None:
        (left, right), (top, bottom) = self.box.viewRange()
        width, height = (right - left) / factor, (bottom - top) / factor
        self.box.setRange(QRectF(centre_px[0] - width / 2, centre_px[1] - height / 2, width, height), padding=0)

    def _click(self, event: Any) -> None:
        point = self.box.mapSceneToView(event.scenePos())
        self.clicked.emit(point.x(), point.y())

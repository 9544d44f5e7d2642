"""The round status icons of steps and findings. They differ in shape as well as in colour."""

from typing import Literal

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QIcon, QPainter, QPen, QPixmap, QPolygonF

from labcapture_gui import theme

Mark = Literal["ok", "unclear", "warning", "failed", "skipped", "busy"]

_STROKES = {
    "ok": [[(0.28, 0.52), (0.44, 0.68), (0.72, 0.35)]],
    "failed": [[(0.34, 0.34), (0.66, 0.66)], [(0.66, 0.34), (0.34, 0.66)]],
    "warning": [[(0.5, 0.27), (0.5, 0.54)], [(0.5, 0.72), (0.5, 0.73)]],
    "unclear": [[(0.38, 0.36), (0.5, 0.27), (0.62, 0.37), (0.5, 0.54)], [(0.5, 0.72), (0.5, 0.73)]],
    "busy": [[(x, 0.5), (x + 0.01, 0.5)] for x in (0.28, 0.495, 0.71)],
}


def paint_mark(painter: QPainter, box: QRectF, mark: Mark) -> None:
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    if mark == "skipped":
        painter.setPen(QPen(theme.colour("faint"), box.width() / 14))
        painter.setBrush(Qt.BrushStyle.NoBrush)
    else:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.colour({"busy": "accent", "unclear": "muted"}.get(mark, mark)))
    painter.drawEllipse(box)
    painter.setPen(QPen(theme.colour("sidebar"), box.width() / 8, cap=Qt.PenCapStyle.RoundCap))
    for stroke in _STROKES.get(mark, []):
        painter.drawPolyline(QPolygonF([box.topLeft() + QPointF(x, y) * box.width() for x, y in stroke]))
    painter.restore()


def mark_icon(mark: Mark) -> QIcon:
    pixmap = QPixmap(48, 48)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        paint_mark(painter, QRectF(3, 3, 42, 42), mark)
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon

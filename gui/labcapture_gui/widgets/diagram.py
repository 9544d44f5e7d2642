"""A diagram of the beam path that highlights the element to adjust, and shows which are out of the beam."""

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PyQt6.QtWidgets import QWidget

from labcapture_gui import theme
from labcapture_hardware.base.operator import DIALS

_ELEMENTS = ("LED", "DMD", "LP1", "QWP1", "metasurface", "QWP2", "LP2", "camera")
_POSITIONS = (0, 0.11, 0.23, 0.36, 0.545, 0.73, 0.86, 1)
_BEAM = QColor(235, 70, 60, 150)


class BenchDiagram(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.element = ""
        self.out: tuple[str, ...] = ()
        self.setMinimumSize(430, 96)
        self.setAccessibleName("Beam path")

    def highlight(self, element: str, out: tuple[str, ...]) -> None:
        self.element, self.out = element, out
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        length, middle = min(self.width(), 720) - 56, self.height() / 2 + 5
        left = (self.width() - length) / 2
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(_BEAM, 4))
            painter.drawLine(QPointF(left, middle), QPointF(self.width() - left, middle))
            for name, position in zip(_ELEMENTS, _POSITIONS, strict=True):
                painter.resetTransform()
                painter.translate(left + position * length, middle)
                self._paint_element(painter, name)

    def _paint_element(self, painter: QPainter, name: str) -> None:
        chosen = name == self.element
        colour = theme.colour("accent" if chosen else "muted")
        painter.setPen(colour)
        painter.setFont(theme.font(12 if chosen else 11, bold=chosen))
        painter.drawText(QRectF(-50, 24, 100, 18), Qt.AlignmentFlag.AlignCenter, name)
        if name in self.out:
            painter.drawText(QRectF(-50, 6, 100, 18), Qt.AlignmentFlag.AlignCenter, "out")
            painter.translate(0, -29)
            painter.setOpacity(1 if chosen else 0.5)
        painter.setPen(QPen(colour, 2.5 if chosen else 1.3))
        painter.setBrush(theme.colour("chosen" if chosen else "button"))
        if name in DIALS:
            painter.drawEllipse(QPointF(), 10, 21)
            for x in (-4, 0, 4) if name.startswith("LP") else ():  # a polariser's wires, or a plate's axis
                painter.drawLine(QPointF(x, -13), QPointF(x, 13))
            if name.startswith("QWP"):
                painter.drawLine(QPointF(-5, 11), QPointF(5, -11))
        elif name == "metasurface":
            painter.drawRect(QRectF(-3, -20, 6, 40))
            for y in range(-16, 17, 4):
                painter.drawLine(QPointF(3, y), QPointF(8, y))
        elif name == "camera":
            painter.drawPolygon(QPolygonF([QPointF(-17, -9), QPointF(-6, -4), QPointF(-6, 4), QPointF(-17, 9)]))
            painter.drawRoundedRect(QRectF(-7, -12, 25, 24), 3, 3)
        elif name == "DMD":
            painter.drawRect(QRectF(-7, -16, 14, 32))
        else:
            painter.drawEllipse(QPointF(), 9, 9)
        painter.setOpacity(1)
        if chosen and name not in self.out:
            painter.setBrush(colour)
            painter.drawPolygon(QPolygonF([QPointF(-6, -37), QPointF(6, -37), QPointF(0, -29)]))

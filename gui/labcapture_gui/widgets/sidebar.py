"""One entry of the sidebar: a page, with its status."""

from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QPainter, QPaintEvent
from PyQt6.QtWidgets import QAbstractButton

from labcapture_gui import theme
from labcapture_gui.widgets.basic import bind
from labcapture_gui.widgets.marks import Mark, paint_mark


class SidebarButton(QAbstractButton):
    def __init__(self, number: int, title: str) -> None:
        super().__init__()
        self._number = number
        self.mark: Mark = "skipped"
        self.state = ""
        self.setText(title)
        self.setCheckable(True)
        self.setAutoExclusive(True)
        bind(self, f"Ctrl+{number}")
        self.setToolTip(f"{title} (Ctrl+{number})")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setFixedHeight(52)

    def set_state(self, mark: Mark, state: str) -> None:
        if (mark, state) != (self.mark, self.state):
            self.mark, self.state = mark, state
            self.setAccessibleDescription(state)
            self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.isChecked() or self.underMouse():
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme.colour("chosen" if self.isChecked() else "card"))
                painter.drawRoundedRect(self.rect(), 7, 7)
            badge, width = QRectF(10, 15, 22, 22), self.width() - 46
            paint_mark(painter, badge, self.mark)
            painter.setPen(theme.colour("muted"))
            painter.setFont(theme.font(12))
            if self.mark == "skipped":
                painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, str(self._number))
            painter.drawText(42, 41, painter.fontMetrics().elidedText(self.state, Qt.TextElideMode.ElideRight, width))
            painter.setPen(theme.colour("text"))
            painter.setFont(theme.font(14, bold=True))
            painter.drawText(42, 23, self.text())

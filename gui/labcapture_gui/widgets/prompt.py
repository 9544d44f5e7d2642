"""A request to the operator, shown above whichever page is open, large enough to read from across the table."""

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QFontMetrics, QPainter, QPaintEvent
from PyQt6.QtWidgets import QFrame

from labcapture.app.station_views import Prompt
from labcapture_gui import theme
from labcapture_gui.lab import Lab
from labcapture_gui.widgets.basic import Line, bind, button, column, label, row
from labcapture_gui.widgets.diagram import BenchDiagram

_READING_PX = 84


class _Reading(Line):
    """As large as fits, and never cut short: every digit matters."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumHeight(_READING_PX)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        widest = QFontMetrics(theme.font(_READING_PX, bold=True)).horizontalAdvance(self.text())
        with QPainter(self) as painter:
            painter.setFont(theme.font(min(_READING_PX, _READING_PX * self.width() // (widest + 10)), bold=True))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, self.text())


class PromptPanel(QFrame):
    """It stays up between the requests of one task, so that the page beneath does not jump."""

    def __init__(self, lab: Lab) -> None:
        super().__init__()
        self._lab = lab
        self.prompt = Prompt()
        self.text, self.reading = label(role="heading", wrap=True), _Reading()
        self.diagram = BenchDiagram()
        self.done = button("Done", lambda: self._answer(False), "primary", "Return")
        self.for_me = button("Do it for me", lambda: self._answer(True), key="Ctrl+Return")
        bind(self.done, "Enter")
        buttons = row((self.done, 1), self.for_me, button("Stop", lab.bench.stop, tip="Stop (Esc)"))
        layout = row((column(self.text, (self.reading, 1), gap_px=0), 3), (column(self.diagram, buttons), 2), gap_px=16)
        layout.setContentsMargins(18, 10, 12, 10)
        self.setLayout(layout)
        self.setProperty("role", "prompt")
        self.hide()
        lab.prompted.connect(self._show)
        lab.bench.changed.connect(lambda: self.setVisible(self.isVisible() and bool(lab.bench.title)))

    @property
    def waiting(self) -> bool:
        return self.isVisible() and self.done.isEnabled()

    def _show(self, prompt: Prompt) -> None:
        fresh, self.prompt = prompt.number != self.prompt.number, prompt
        if not prompt.text:
            self._set_waiting(False)
            return
        scores = ",  ".join(f"{name} {score:.3f}" for name, score in prompt.scores.items())
        main = [f"{score:.3f}" for score in prompt.scores.values()][:1]
        self.text.setText(f"{prompt.text}\n{scores}".strip())
        self.reading.setText(f"{prompt.element} {prompt.reading}" if prompt.reading else "".join(main))
        if fresh:
            self.diagram.point_at(prompt.element)
            self.for_me.setVisible(bool(self._lab.connection and self._lab.connection.simulated))
            self._set_waiting(True)
            self.show()

    def _answer(self, for_me: bool) -> None:
        self.setFocus()  # so that a reading typed into a simulated dial takes effect first
        self._lab.station.tell("answer", number=self.prompt.number, for_me=for_me)
        self._set_waiting(False)

    def _set_waiting(self, waiting: bool) -> None:
        for part in (self.done, self.for_me, self.reading):
            part.setEnabled(waiting)
        if not waiting:
            self.text.setText("Measuring. Hands off the bench.")

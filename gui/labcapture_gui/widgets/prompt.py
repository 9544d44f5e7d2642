"""A request to the operator, shown above whichever page is open, large enough to read from across the table."""

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QFontMetrics, QPainter, QPaintEvent
from PyQt6.QtWidgets import QFrame

from labcapture.app.controller import BenchController
from labcapture.app.views import Answer, Prompt
from labcapture_gui import theme
from labcapture_gui.app_state import AppState
from labcapture_gui.widgets.basic import LineLabel, bind, button, column, fill, label, row
from labcapture_gui.widgets.diagram import BenchDiagram

_READING_PX = 84


class _Reading(LineLabel):
    """Scaled to fit and never shortened, because every digit matters."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumHeight(_READING_PX)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        widest = QFontMetrics(theme.font(_READING_PX, bold=True)).horizontalAdvance(self.text())
        with QPainter(self) as painter:
            painter.setFont(theme.font(min(_READING_PX, _READING_PX * self.width() // (widest + 10)), bold=True))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, self.text())


class PromptPanel(QFrame):
    """It stays visible between the requests of one task, so that the page below does not jump."""

    def __init__(self, app: AppState) -> None:
        super().__init__()
        self._app = app
        self.prompt = Prompt()
        self.text, self.reading = label(role="heading", wrap=True), _Reading()
        self.diagram = BenchDiagram()
        self.done = button("Done", lambda: self._answer("done"), "primary", "Return")
        self.automatic = button("Do it for me", lambda: self._answer("automatic"), key="Ctrl+Return")
        self.undo = button("Undo", lambda: self._answer("undo"), tip="Go back to the previous request")
        bind(self.done, "Enter")
        buttons = row((self.done, 1), self.automatic, self.undo, button("Stop", app.bench.stop, tip="Stop (Esc)"))
        layout = row((column(self.text, (self.reading, 1), gap_px=0), 3), (column(self.diagram, buttons), 2), gap_px=16)
        fill(self, layout, "prompt", (15, 10))
        self.hide()
        app.prompted.connect(self._show)
        app.bench.changed.connect(lambda: self.setVisible(self.isVisible() and bool(app.bench.activity)))

    @property
    def waiting(self) -> bool:
        return self.isVisible() and self.done.isEnabled()

    def _show(self, prompt: Prompt) -> None:
        is_new, self.prompt = prompt.number != self.prompt.number, prompt
        if not prompt.number:
            self._set_waiting(False)
            return
        scores = ",  ".join(f"{name} {score:.3f}" for name, score in prompt.scores.items())
        main = [f"{score:.3f}" for score in prompt.scores.values()][:1]
        self.text.setText(f"{prompt.text}\n{scores}".strip())
        self.reading.setText(f"{prompt.element} {prompt.reading}" if prompt.reading else "".join(main))
        if is_new:
            self.diagram.highlight(prompt.element, prompt.out)
            self.automatic.setVisible(bool(self._app.connection and self._app.connection.simulated))
            self._set_waiting(True)
            self.show()

    def _answer(self, answer: Answer) -> None:
        self.setFocus()  # so that a reading typed into a simulated dial takes effect first
        self._app.notify_bench(BenchController.answer, self.prompt.number, answer)
        self._set_waiting(False)

    def _set_waiting(self, waiting: bool) -> None:
        for part in (self.done, self.automatic, self.reading):
            part.setEnabled(waiting)
        self.undo.setEnabled(waiting and self.prompt.can_undo)
        if not waiting:
            self.text.setText("Measuring. Do not touch the bench.")

"""The window: the steps at its left, one page, and beneath it what is running and what to do next."""

from functools import partial
from pathlib import Path

from PyQt6.QtCore import QByteArray, QEvent, QTimer, pyqtSignal
from PyQt6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PyQt6.QtWidgets import QApplication, QMenu, QStackedWidget, QWidget

from labcapture_gui.lab import Lab
from labcapture_gui.pages.bench import BenchPage
from labcapture_gui.pages.calibrate import CalibratePage
from labcapture_gui.pages.capture import CapturePage
from labcapture_gui.pages.compare import ComparePage
from labcapture_gui.pages.design import DesignPage
from labcapture_gui.pages.page import NextStep, Page
from labcapture_gui.pages.train import TrainPage
from labcapture_gui.screens import ScreenGuard
from labcapture_gui.widgets.banner import Banner
from labcapture_gui.widgets.basic import Line, ask, button, column, label, panel, row, say
from labcapture_gui.widgets.footer import JobStrip
from labcapture_gui.widgets.picker import browse
from labcapture_gui.widgets.prompt import PromptPanel
from labcapture_gui.widgets.rail import RailButton
from labcapture_gui.widgets.rig_drawer import RigDrawer
from labcapture_gui.wording import reworded
from labcapture_hardware.base.errors import LabError

_NOTE_MS = 12_000
_KEYS = (
    "Ctrl+1 to Ctrl+6: the pages.   Ctrl+N: the next step.   F5: the page's main action.   Esc: stop.   "
    "Enter: a turn is done.   Ctrl+P: pause a capture.   Ctrl+Q: quit.\n"
    "Live view:   1 to 7: test patterns.   A: automatic exposure.   S: snapshot.   + and -: zoom.   F: fit."
)


class MainWindow(QWidget):
    """`reopen_in` is set if, once this window has closed, another is to open in that folder."""

    closed = pyqtSignal()

    def __init__(self, station: str = "labcapture.app.station:Station") -> None:
        super().__init__()
        self.reopen_in: Path | None = None
        lab = self.lab = Lab(self, station)
        self.bench, self.calibrate, self.capture = BenchPage(lab), CalibratePage(lab), CapturePage(lab)
        self.compare, self.design, self.train = ComparePage(lab), DesignPage(lab), TrainPage(lab)
        self.pages: list[Page] = [self.bench, self.calibrate, self.capture, self.compare, self.design, self.train]
        self.rail = [RailButton(number, page.title) for number, page in enumerate(self.pages, 1)]
        self.error, self.notice = Banner("error"), Banner("notice")
        self.prompt, self.drawer, self._guard = PromptPanel(lab), RigDrawer(lab), ScreenGuard(self)
        self._stack, self._title, self._purpose = QStackedWidget(), label(role="title"), Line(role="muted")
        self.simulated = button(
            "Simulated bench  ·  Rehearse", self._refresh, "simulated", "Ctrl+D", "Its dials and faults"
        )
        self.simulated.setCheckable(True)
        self.note, self._note_timer = Line(role="note"), QTimer(self)
        self.advice, self.next = Line(), button("", self._do_next, "primary", "Ctrl+N", "Do the next step")
        self._next_strip = panel(row(label("Next", "strong"), (self.advice, 1), self.next, gap_px=12))
        self._next: tuple[Page, NextStep] | None = None
        self._was_busy = False
        self._lay_out()
        self._wire()
        self.resize(1366, 720)
        self.restoreGeometry(lab.memory.value("geometry", QByteArray()))
        self.go_to(self.bench)
        self.bench.load_last_file()  # only now can a fault in it be shown
        lab.take_inventory()

    @property
    def page(self) -> Page:
        return self.pages[self._stack.currentIndex()]

    def go_to(self, page: Page) -> None:
        self._stack.setCurrentWidget(page)
        self.rail[self.pages.index(page)].setChecked(True)
        self._title.setText(page.title)
        self._purpose.setText(page.purpose)
        self._show_note("")
        self._stack.setFocus()  # so that a key is a shortcut, and not typed into the page's first field
        self._refresh()

    def show_error(self, error: LabError) -> None:
        self.error.tell(error.cause, error.remedy)
        QApplication.alert(self)

    def closeEvent(self, event: QCloseEvent | None) -> None:
        assert event
        lab = self.lab
        if all(lane.finished for lane in lab.lanes):
            for lane in lab.lanes:
                lane.close()
            lab.memory.sync()
            event.accept()
            self.closed.emit()
            return
        event.ignore()
        running = [lane.title for lane in lab.lanes if lane.title]
        if running and not lab.closing:
            detail = "What is done so far is kept, a run or a training can be resumed, and the DMD is left safe."
            box = ask(self, f"Still at work: {', '.join(running)}.", detail, "Stop and close", self.shut_down)
            box.finished.connect(self._drop_reopening)
        elif not lab.closing:
            self.shut_down()

    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.WindowStateChange:
            self.lab.want_live(self.page.wants_live() and not self.isMinimized())
        if event and event.type() == QEvent.Type.ActivationChange and self.isActiveWindow() and not self._was_busy:
            self.lab.take_inventory()  # a terminal or a file manager may have changed the folder

    def _lay_out(self) -> None:
        menu = QMenu(self)
        light = self.lab.memory.value("light", False, bool)
        menu.addAction("Change the working folder…", self._change_folder)
        menu.addAction("Show the working folder", lambda: self.lab.open_file(Path()))
        menu.addAction(f"Reopen in {'dark' if light else 'light'} colours", partial(self._change_theme, not light))
        menu.addAction("Keyboard shortcuts\tF1", self._show_keys)
        options = button("Options", lambda: None)
        options.setMenu(menu)
        brand = panel(column(label("labcapture", "heading"), Line(Path.cwd().name, "small"), gap_px=1), "", (10, 8))
        rail = panel(column(brand, *self.rail, None, options, gap_px=4), "rail", (8, 9))
        rail.setFixedWidth(196)
        for page in self.pages:
            self._stack.addWidget(page)
        self._stack.setMinimumHeight(240)  # a banner squeezes the page, and never pushes the window off the screen
        header = row(self._title, (self._purpose, 1), (self.note, 1), self.simulated, gap_px=14)
        header.addStrut(32)
        body = panel(column(header, self.error, self.notice, self.prompt, (self._stack, 1)), "", (16, 12))
        strips = [JobStrip(lane) for lane in self.lab.lanes]
        footer = panel(column(*strips, self._next_strip, gap_px=6), "footer", (16, 8))
        self.setLayout(row(rail, (column((row((body, 1), self.drawer, gap_px=0), 1), footer, gap_px=0), 1), gap_px=0))
        self.note.hide()

    def _wire(self) -> None:
        lab = self.lab
        for page, entry in zip(self.pages, self.rail, strict=True):
            entry.clicked.connect(lambda _, page=page: self.go_to(page))
            page.wanted.connect(partial(self.go_to, page))
        lab.changed.connect(self._refresh)
        lab.prompted.connect(self._refresh)
        lab.failed.connect(self.show_error)
        lab.told.connect(self._show_note)
        self._note_timer.setSingleShot(True)
        self._note_timer.timeout.connect(lambda: self._show_note(""))
        lab.offered.connect(self.notice.tell)
        self.capture.finished.connect(self.compare.take_run)
        for key, action in (("Esc", self._escape), ("Ctrl+Q", self.close), ("F1", self._show_keys)):
            QShortcut(QKeySequence(key), self).activated.connect(action)

    def _refresh(self) -> None:
        lab, connection = self.lab, self.lab.connection
        if lab.closing:
            if all(lane.finished for lane in lab.lanes):
                QTimer.singleShot(0, self.close)
            return
        for page, entry in zip(self.pages, self.rail, strict=True):
            page.refresh()
            entry.set_state(*page.standing())
        busy = bool(lab.bench.title or lab.desk.title or lab.training.title)
        if busy and not self._was_busy:  # the operator has moved on
            self.error.hide()
            self.notice.hide()
        self._was_busy = busy
        self._show_next(bool(lab.bench.title or lab.desk.title))
        simulated = bool(connection and connection.simulated)
        self.simulated.setVisible(simulated)
        self.drawer.setVisible(simulated and self.simulated.isChecked())
        self.setWindowTitle("labcapture (simulated bench)" if simulated else "labcapture")
        self._guard.guard(connection.screen if connection else None)
        self._guard.stand_aside(
            bool(connection and connection.only_screen and lab.bench.title) and not self.prompt.waiting
        )
        lab.want_live(self.page.wants_live() and not self.isMinimized())

    def _show_next(self, busy: bool) -> None:
        """The open page has the first word; then the first step that is not done."""
        steps = ((page, page.next_step()) for page in (self.page, *self.pages))
        self._next = next(((page, step) for page, step in steps if step), None)
        self._next_strip.setVisible(self._next is not None and not busy)
        if self._next:
            self.advice.setText(self._next[1].advice)
            self.next.setText(self._next[1].button)

    def _do_next(self) -> None:
        if self._next:
            page, step = self._next
            self.go_to(page)
            step.action()

    def _escape(self) -> None:
        """A stray key must not end a night's capture, so that asks first."""
        lab = self.lab
        if self.capture.running and not self.prompt.waiting:
            ask(
                self, "Stop the capture?", "What is proved is kept, and the run can be resumed.", "Stop", lab.bench.stop
            )
        elif lane := next((lane for lane in (lab.bench, lab.desk) if lane.title), None):
            lane.stop()
        elif lab.training.title and self.page is self.train:
            lab.training.stop()
        else:
            self.error.hide()
            self.notice.hide()

    def _show_note(self, text: str) -> None:
        """It takes the place of the page's purpose for a while, so that nothing moves."""
        say(self.note, reworded(text))
        self._purpose.setVisible(not text)
        if text:
            self._note_timer.start(_NOTE_MS)

    def _show_keys(self) -> None:
        self.notice.tell("Keyboard shortcuts", _KEYS)

    def _drop_reopening(self) -> None:
        if not self.lab.closing:
            self.reopen_in = None

    def _change_folder(self) -> None:
        if folder := browse(self, "Choose the working folder"):
            self.reopen_in = folder.resolve()
            self.close()

    def _change_theme(self, light: bool) -> None:
        self.lab.memory.setValue("light", light)
        self.reopen_in = Path.cwd()
        self.close()

    def shut_down(self) -> None:
        """Close without asking, once all work has stopped safely."""
        self.setEnabled(False)
        self.lab.memory.setValue("geometry", self.saveGeometry())
        self._next_strip.hide()
        self.lab.shut_down()

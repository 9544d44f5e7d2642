"""The window: the sidebar of steps, one page, and a footer with the running tasks and the next step."""

from functools import partial
from pathlib import Path

from PyQt6.QtCore import QByteArray, QEvent, QTimer, pyqtSignal
from PyQt6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PyQt6.QtWidgets import QApplication, QMenu, QStackedWidget, QWidget

from labcapture_gui.alerts import Alerts
from labcapture_gui.app_state import AppState
from labcapture_gui.pages.bench import BenchPage
from labcapture_gui.pages.calibrate import CalibratePage
from labcapture_gui.pages.campaign import CampaignPage
from labcapture_gui.pages.capture import CapturePage
from labcapture_gui.pages.compare import ComparePage
from labcapture_gui.pages.design import DesignPage
from labcapture_gui.pages.page import NextStep, Page
from labcapture_gui.pages.results import ResultsPage
from labcapture_gui.pages.train import TrainPage
from labcapture_gui.screens import ScreenGuard
from labcapture_gui.widgets.alert_dialog import AlertDialog
from labcapture_gui.widgets.banner import Banner
from labcapture_gui.widgets.basic import LineLabel, button, column, confirm, label, panel, row, set_text
from labcapture_gui.widgets.footer import JobBar
from labcapture_gui.widgets.picker import browse
from labcapture_gui.widgets.prompt import PromptPanel
from labcapture_gui.widgets.rehearsal import RehearsalPanel
from labcapture_gui.widgets.sidebar import SidebarButton
from labcapture_hardware.base.errors import LabError

_NOTE_MS = 12_000
_KEYS = (
    "Ctrl+1 to Ctrl+8: the pages.   Ctrl+N: the next step.   F5: the page's main action.   Esc: stop.   "
    "Enter: confirm a prompt.   Ctrl+P: pause a capture.   Ctrl+Q: quit.\n"
    "Live view:   1 to 7: test patterns.   A: automatic exposure.   S: snapshot.   + and -: zoom.   F: fit."
)


class MainWindow(QWidget):
    """`reopen_in` is set if a new window is to open in that folder after this one has closed."""

    closed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.reopen_in: Path | None = None
        app = self.app = AppState(self)
        self.bench, self.calibrate, self.capture = BenchPage(app), CalibratePage(app), CapturePage(app)
        self.compare, self.design, self.train = ComparePage(app), DesignPage(app), TrainPage(app)
        self.results, self.alerts, self.alert_dialog = ResultsPage(app), Alerts(self, app), AlertDialog(self, app)
        self.campaign = CampaignPage(app)
        self.pages: list[Page] = [self.bench, self.calibrate, self.capture, self.compare]
        self.pages += [self.campaign, self.design, self.train, self.results]
        self.sidebar = [SidebarButton(number, page.title) for number, page in enumerate(self.pages, 1)]
        self.error, self.notice = Banner("error"), Banner("notice")
        self.prompt, self.rehearsal, self._guard = PromptPanel(app), RehearsalPanel(app), ScreenGuard(self)
        self._stack, self._title, self._description = QStackedWidget(), label(role="title"), LineLabel(role="muted")
        self.simulated = button("Simulated bench  ·  Rehearse", self._refresh, "simulated", "Ctrl+D", "Show controls")
        self.simulated.setCheckable(True)
        self.note, self._note_timer = label(role="note", wrap=True), QTimer(self)
        self.advice, self.next = LineLabel(), button("", self._do_next, "primary", "Ctrl+N", "Do the next step")
        self._next_bar = panel(row(label("Next", "strong"), (self.advice, 1), self.next, gap_px=12))
        self._next: tuple[Page, NextStep] | None = None
        self._was_busy = False
        self._lay_out()
        self._connect_signals()
        self.resize(1366, 720)
        self.restoreGeometry(app.settings.value("geometry", QByteArray()))
        self.go_to(self.bench)
        self.bench.load_last_file()  # only now can an error in it be shown
        app.take_inventory()

    @property
    def page(self) -> Page:
        return self.pages[self._stack.currentIndex()]

    def go_to(self, page: Page) -> None:
        self._stack.setCurrentWidget(page)
        self.sidebar[self.pages.index(page)].setChecked(True)
        self._title.setText(page.title)
        self._description.setText(page.description)
        self._show_note("")
        self._stack.setFocus()  # so that a key is a shortcut, and not typed into the page's first field
        self._refresh()

    def show_error(self, error: LabError) -> None:
        self.error.show_message(error.cause, error.remedy)
        QApplication.alert(self)

    def closeEvent(self, event: QCloseEvent | None) -> None:
        assert event
        app = self.app
        if all(queue.finished for queue in app.queues):
            for queue in app.queues:
                queue.close()
            app.settings.sync()
            event.accept()
            self.closed.emit()
            return
        event.ignore()
        running = [queue.activity.value for queue in app.queues if queue.activity]
        if running and not app.closing:
            detail = "Finished work is kept, a run or a training can be resumed, and the DMD is left in a safe state."
            box = confirm(self, f"Still running: {', '.join(running)}.", detail, "Stop and close", self.shut_down)
            box.finished.connect(self._cancel_reopening)
        elif not app.closing:
            self.shut_down()

    def changeEvent(self, event: QEvent | None) -> None:
        if event and event.type() == QEvent.Type.WindowStateChange:
            self.app.want_live(self.page.wants_live() and not self.isMinimized())
        if event and event.type() == QEvent.Type.ActivationChange and self.isActiveWindow() and not self._was_busy:
            self.alerts.seen()
            self.app.take_inventory()  # a terminal or a file manager may have changed the folder

    def _lay_out(self) -> None:
        menu = QMenu(self)
        light = self.app.settings.value("light", False, bool)
        menu.addAction("Change the working folder…", self._change_folder)
        menu.addAction("Show the working folder", lambda: self.app.open_file(Path()))
        menu.addAction(f"Reopen in {'dark' if light else 'light'} colours", partial(self._change_theme, not light))
        menu.addAction("Alerts…", self.alert_dialog.open)
        menu.addAction("Keyboard shortcuts\tF1", self._show_keys)
        options = button("Options", lambda: None)
        options.setMenu(menu)
        folder = LineLabel(Path.cwd().name, "small")
        brand = panel(column(label("labcapture", "heading"), folder, gap_px=1), "", (10, 8))
        sidebar = panel(column(brand, *self.sidebar, None, options, gap_px=4), "sidebar", (8, 9))
        sidebar.setFixedWidth(196)
        for page in self.pages:
            self._stack.addWidget(page)
        self._stack.setMinimumHeight(240)  # a banner shrinks the page, and never makes the window too tall
        header = row(self._title, (self._description, 1), (self.note, 1), self.simulated, gap_px=14)
        header.addStrut(36)
        body = panel(column(header, self.error, self.notice, self.prompt, (self._stack, 1)), "", (16, 12))
        bars = [JobBar(queue) for queue in self.app.queues]
        footer = panel(column(*bars, self._next_bar, gap_px=6), "footer", (16, 8))
        main = column((row((body, 1), self.rehearsal, gap_px=0), 1), footer, gap_px=0)
        self.setLayout(row(sidebar, (main, 1), gap_px=0))
        self.note.hide()

    def _connect_signals(self) -> None:
        app = self.app
        for page, entry in zip(self.pages, self.sidebar, strict=True):
            entry.clicked.connect(lambda _, page=page: self.go_to(page))
            page.show_requested.connect(partial(self.go_to, page))
        app.changed.connect(self._refresh)
        app.prompted.connect(self._refresh)
        self.alerts.changed.connect(self._show_title)
        app.failed.connect(self.show_error)
        app.note_posted.connect(self._show_note)
        self._note_timer.setSingleShot(True)
        self._note_timer.timeout.connect(self._show_note)
        app.notice_posted.connect(self.notice.show_message)
        self.capture.finished.connect(self.compare.select_run)
        for key, action in (("Esc", self._escape), ("Ctrl+Q", self.close), ("F1", self._show_keys)):
            QShortcut(QKeySequence(key), self).activated.connect(action)

    def _refresh(self) -> None:
        app, connection = self.app, self.app.connection
        if app.closing:
            if all(queue.finished for queue in app.queues):
                QTimer.singleShot(0, self.close)
            return
        for page, entry in zip(self.pages, self.sidebar, strict=True):
            page.refresh()
            entry.set_state(*page.status())
        busy = bool(app.bench.activity or app.analysis.activity or app.training.activity)
        if busy and not self._was_busy:  # earlier messages no longer apply
            self.error.hide()
            self.notice.hide()
        self._was_busy = busy
        self._show_next(bool(app.bench.activity or app.analysis.activity))
        simulated = bool(connection and connection.simulated)
        self.simulated.setVisible(simulated)
        self.rehearsal.setVisible(simulated and self.simulated.isChecked())
        self._show_title()
        self._guard.guard(connection.screen if connection else None)
        needs_screen = bool(connection and connection.only_screen and app.bench.activity)
        self._guard.set_minimised(needs_screen and not self.prompt.waiting)
        app.want_live(self.page.wants_live() and not self.isMinimized())

    def _show_title(self) -> None:
        name = "labcapture" + " (simulated bench)" * bool(self.app.connection and self.app.connection.simulated)
        self.setWindowTitle(" – ".join(filter(None, (self.alerts.headline, name))))

    def _show_next(self, busy: bool) -> None:
        """The open page's next step has priority over those of the other pages."""
        steps = ((page, page.next_step()) for page in (self.page, *self.pages))
        self._next = next(((page, step) for page, step in steps if step), None)
        self._next_bar.setVisible(self._next is not None and not busy)
        if self._next:
            self.advice.setText(self._next[1].advice)
            self.next.setText(self._next[1].button)

    def _do_next(self) -> None:
        if self._next:
            page, step = self._next
            self.go_to(page)
            step.action()

    def _escape(self) -> None:
        """Stopping a capture needs confirmation, in case the key was pressed by accident."""
        app = self.app
        if (self.capture.running or self.campaign.running) and not self.prompt.waiting:
            detail = "Proved images are kept, and the run can be resumed."
            confirm(
                self, f"Stop the {'capture' if self.capture.running else 'campaign'}?", detail, "Stop", app.bench.stop
            )
        elif queue := next((queue for queue in (app.bench, app.analysis) if queue.activity), None):
            queue.stop()
        elif app.training.activity and self.page is self.train:
            app.training.stop()
        else:
            self.error.hide()
            self.notice.hide()

    def _show_note(self, text: str = "") -> None:
        """A note replaces the page's description for a while, so that the layout does not move."""
        set_text(self.note, text)
        self._description.setVisible(not text)
        if text:
            self._note_timer.start(_NOTE_MS)

    def _show_keys(self) -> None:
        self.notice.show_message("Keyboard shortcuts", _KEYS)

    def _cancel_reopening(self) -> None:
        if not self.app.closing:
            self.reopen_in = None

    def _change_folder(self) -> None:
        if folder := browse(self, "Choose the working folder"):
            self.reopen_in = folder.resolve()
            self.close()

    def _change_theme(self, light: bool) -> None:
        self.app.settings.setValue("light", light)
        self.reopen_in = Path.cwd()
        self.close()

    def shut_down(self) -> None:
        """Close without asking, once all work has stopped safely."""
        self.setEnabled(False)
        self.app.settings.setValue("geometry", self.saveGeometry())
        self._next_bar.hide()
        self.app.shut_down()

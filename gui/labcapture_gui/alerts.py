"""Telling an operator who is away: in the window's title, by a desktop notice, and by a message."""

import html
import shutil
from functools import partial

from PyQt6.QtCore import QObject, QProcess, QTimer, pyqtSignal
from PyQt6.QtWidgets import QApplication, QSystemTrayIcon, QWidget

import labcapture.api as lc
from labcapture.app.views import Prompt
from labcapture.runtime.watch import Alert, Watch
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Job, JobQueue
from labcapture_hardware.base.errors import LabError

# What the alerts call the activities that are always worth one. Any other is once it has taken long.
_UNATTENDED = {"CAPTURE": "The capture", "CAMPAIGN": "The campaign", "TRAIN": "The training"}


class Alerts(QObject):
    """`headline` goes into the title. It stays until the operator comes back to the window, or starts other work."""

    changed = pyqtSignal()

    def __init__(self, window: QWidget, app: AppState) -> None:
        super().__init__(window)
        self._window, self._app, self._tray = window, app, QSystemTrayIcon(QApplication.windowIcon(), self)
        self._watches: dict[JobQueue, Watch] = {}
        self._news, self._prompt_number = "", 0
        for queue in (app.bench, app.analysis, app.training):
            queue.began.connect(partial(self._begin, queue))
            queue.ended.connect(partial(self._end, queue))
        app.bench.view_posted.connect(self._viewed)
        app.bench.noted.connect(self._noted)
        app.prompted.connect(self._prompted)
        self._tray.messageClicked.connect(self._show_window)
        timer = QTimer(self)
        timer.timeout.connect(self._look)
        timer.start(1000)

    @property
    def headline(self) -> str:
        return "Needs a hand" if self._prompt_number else self._news

    def seen(self) -> None:
        self._news = ""
        self._tray.hide()
        self.changed.emit()

    def _show_window(self) -> None:
        """Connected directly, PyQt would keep a closed window alive after its handlers had been collected."""
        self._window.activateWindow()

    def _begin(self, queue: JobQueue, job: Job) -> None:
        if activity := job.task.activity:
            name = _UNATTENDED.get(activity.name, f"“{activity.value}”")
            self._watches[queue] = Watch(name, job, activity.name in _UNATTENDED, self._tell)
            self.seen()

    def _end(self, queue: JobQueue, result: object, error: LabError | None) -> None:
        if queue is self._app.bench:
            self._prompt_number = 0
        if watch := self._watches.pop(queue, None):
            watch.end(result, error)
            self.changed.emit()

    def _viewed(self, view: object) -> None:
        if watch := self._watches.get(self._app.bench):
            watch.show(view)

    def _noted(self, text: str) -> None:
        if watch := self._watches.get(self._app.bench):
            watch.note(text)

    def _look(self) -> None:
        for watch in self._watches.values():
            watch.look()

    def _prompted(self, prompt: Prompt) -> None:
        if prompt.number != self._prompt_number and (watch := self._watches.get(self._app.bench)):
            if self._prompt_number:
                watch.answered()
            self._prompt_number = prompt.number
            watch.ask(prompt.text) if prompt.number else self.seen()
            self.changed.emit()

    def _tell(self, alert: Alert) -> None:
        self._news = alert.title
        self.changed.emit()
        lc.send_alert(*alert)
        if not self._may_cover_dmd():
            QApplication.alert(self._window)
            self.show_notice(alert)

    def _may_cover_dmd(self) -> bool:
        """A notice appears on the main screen, and the camera must not see it."""
        connection, main, job = self._app.connection, QApplication.primaryScreen(), self._app.bench.job
        on_dmd = connection and (connection.only_screen or (main and connection.screen == main.name()))
        return bool(on_dmd and job)

    def show_notice(self, alert: Alert) -> None:
        """Notices on Linux may read markup in their text. GNOME has no tray."""
        has_markup = QApplication.platformName() in ("xcb", "wayland")
        text = html.escape(alert.text, quote=False) if has_markup else alert.text
        if QSystemTrayIcon.isSystemTrayAvailable():
            self._tray.show()
            self._tray.showMessage(alert.title, text or "labcapture")
        elif has_markup and (program := shutil.which("notify-send")):
            QProcess.startDetached(program, ["--app-name=labcapture", "--", alert.title, text])

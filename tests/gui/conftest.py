import importlib
import multiprocessing
import threading
from pathlib import Path

import pytest
from PyQt6 import sip
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QDesktopServices, QKeySequence
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QMessageBox

from labcapture_gui.theme import apply_theme
from labcapture_gui.window import MainWindow

TIMEOUT_MS = 120_000


class Person:
    """Operates the window with clicks and keys."""

    def __init__(self, qtbot):
        self._qtbot = qtbot
        self.window = None
        self.errors, self.opened, self.windows = [], [], []

    def open(self):
        self.window = window = MainWindow()
        self.windows.append(window)
        window.app.failed.connect(self.errors.append)
        with self._qtbot.waitActive(window):
            window.show()
            window.activateWindow()
        self.until(lambda: not window.app.loading.job)
        return window

    def until(self, condition):
        """An error that the test has not taken from `errors` ends the wait."""
        held = []
        self._qtbot.waitUntil(lambda: held.append(condition()) or bool(held[-1] or self.errors), timeout=TIMEOUT_MS)
        assert held[-1], self.errors

    def wait(self):
        queues = self.window.app.queues
        self.until(
            lambda: all(not queue.job or (queue.job.task.interruptible and not queue.job.cancelled) for queue in queues)
        )

    def error(self):
        self.until(lambda: self.errors)
        assert self.window.error.isVisible()
        return self.errors.pop()

    def click(self, widget):
        assert widget.isVisible()
        assert widget.isEnabled()
        spot = widget.rect().center()
        spot.setX(min(spot.x(), 10))  # a checkbox reacts only where it is drawn
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=spot)

    def press(self, keys):
        if not self.window.isActiveWindow():
            with self._qtbot.waitActive(self.window):
                self.window.activateWindow()
        combination = QKeySequence(keys)[0]
        QTest.keyClick(self.window.focusWidget() or self.window, combination.key(), combination.keyboardModifiers())

    def type(self, field, text):
        field.setFocus()
        field.selectAll()
        for number, line in enumerate(text.split("\n")):
            if number:
                QTest.keyClick(field, Qt.Key.Key_Return)
            QTest.keyClicks(field, line)

    def answer(self, text):
        (box,) = [box for box in self.window.findChildren(QMessageBox) if box.isVisible()]
        self.click(next(button for button in box.buttons() if button.text() == text))

    def do_next_step(self, button):
        assert self.window.next.text() == button
        self.click(self.window.next)
        self.wait()

    def connect(self):
        self.do_next_step("Try the simulated bench")

    def open_small_bench(self, optics="design: example", seed=1):
        """It calibrates in a fraction of the time that the shipped simulated bench takes."""
        text = f"name: small\nimage_px: 64\n{optics}\ncamera: {{trigger_line: Line2}}\nsimulated: {{seed: {seed}}}\n"
        Path("bench.yaml").write_text(text, encoding="utf-8")
        self.open()
        self.do_next_step("Connect")
        return self.window

    def wait_until_closed(self):
        self._qtbot.waitUntil(lambda: not self.window.isVisible(), timeout=TIMEOUT_MS)


@pytest.fixture(scope="session")
def themed(qapp):
    apply_theme(qapp, light=False)


@pytest.fixture
def person(qtbot, themed, monkeypatch):
    """Each test also fails on an unexpected error, and on a thread or process left after the window has closed."""
    threads, processes = set(threading.enumerate()), set(multiprocessing.active_children())
    user = Person(qtbot)
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: user.opened.append(url.toLocalFile()) or True)
    yield user
    if user.window.isVisible():
        user.window.shut_down()
        user.wait_until_closed()
    for window in user.windows:  # left to the garbage collector, its timers could fire in a later test
        sip.delete(window)
    assert not user.errors
    assert set(multiprocessing.active_children()) <= processes
    assert set(threading.enumerate()) <= threads


@pytest.fixture
def worker_jobs(monkeypatch):
    """Functions that a worker process can import."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("worker_jobs")


@pytest.fixture
def choose_file(monkeypatch):
    """Replaces the file dialogs."""

    def choose(path):
        dialog = "PyQt6.QtWidgets.QFileDialog"
        monkeypatch.setattr(f"{dialog}.getExistingDirectory", lambda *_: str(path))
        for name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(f"{dialog}.{name}", lambda *_: (str(path), ""))

    return choose

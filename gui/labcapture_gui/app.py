"""The entry point of `labcapture gui`."""

import gc
import os
import signal
import sys
from pathlib import Path

from PyQt6.QtCore import QLocale, Qt, QTimer
from PyQt6.QtWidgets import QApplication

from labcapture_gui.app_state import open_settings
from labcapture_gui.theme import apply_theme
from labcapture_gui.window import MainWindow
from labcapture_hardware.base.errors import as_lab_error


def main(folder: Path = Path()) -> None:
    """Open the window with `folder` as the working folder, and return when it is closed."""
    # The system's own dialogs are bright, and cannot be kept off the DMD's screen.
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    app = QApplication(["labcapture"])
    app.setQuitOnLastWindowClosed(False)
    QLocale.setDefault(QLocale.c())  # decimal points, as in the files
    next_folder: Path | None = folder
    while next_folder:
        os.chdir(next_folder)
        next_folder = _run_window(app)


def _run_window(app: QApplication) -> Path | None:
    apply_theme(app, open_settings().value("light", False, bool))
    window = MainWindow()
    window.closed.connect(lambda: app.exit(0))
    # Without a hook PyQt aborts, and an error in one view would end an overnight run.
    sys.excepthook = lambda _, error, __: window.show_error(as_lab_error(error))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: QTimer.singleShot(0, window.shut_down))
    heartbeat = QTimer(window)  # Python handles a signal only while Python code runs
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start(250)
    window.show()
    gc.freeze()  # a full collection of what has been imported would stall the event loop
    app.exec()
    window.deleteLater()
    return window.reopen_in

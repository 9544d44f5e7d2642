"""Keeping the application's windows off the DMD's screen, where the camera would capture them."""

from PyQt6.QtCore import QObject, QRect, Qt, QTimer
from PyQt6.QtWidgets import QApplication, QWidget

_EVERY_MS = 50


def moved_into(frame: QRect, area: QRect) -> QRect:
    """The nearest rectangle within `area`, made smaller only if it has to be."""
    moved = QRect(frame.topLeft(), frame.size().boundedTo(area.size()))
    moved.moveLeft(min(max(frame.left(), area.left()), area.left() + area.width() - moved.width()))
    moved.moveTop(min(max(frame.top(), area.top()), area.top() + area.height() - moved.height()))
    return moved


class ScreenGuard(QObject):
    """It checks often, because the system also moves windows, for example when a screen is plugged in."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window = window
        self._dmd_screen: str | None = None
        self._minimised = False
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._clear_screen)

    def guard(self, dmd_screen: str | None) -> None:
        if dmd_screen != self._dmd_screen:
            self._dmd_screen = dmd_screen
            self._timer.stop()
            if dmd_screen:
                self._timer.start(_EVERY_MS)

    def set_minimised(self, minimised: bool) -> None:
        """For a DMD that is the only screen."""
        if minimised != self._minimised:
            self._minimised = minimised
            state, flag = self._window.windowState(), Qt.WindowState.WindowMinimized
            self._window.setWindowState(state | flag if minimised else state & ~flag)
            if not minimised:
                self._window.activateWindow()

    def _clear_screen(self) -> None:
        screens = QApplication.screens()
        dmd = next((screen.geometry() for screen in screens if screen.name() == self._dmd_screen), None)
        areas = [screen.availableGeometry() for screen in screens if screen.name() != self._dmd_screen]
        if dmd is None or not areas:
            return
        for window in QApplication.topLevelWidgets():
            # On Windows, the invisible frame of a maximised window extends beyond its screen.
            frame = window.geometry() if window.isMaximized() else window.frameGeometry()
            if window.isVisible() and not window.isMinimized() and frame.intersects(dmd):
                window.showNormal()
                frame = window.frameGeometry()
                moved = moved_into(frame, areas[0])
                window.resize(window.size() + moved.size() - frame.size())
                window.move(moved.topLeft())

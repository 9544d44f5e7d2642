"""The full-screen window on the DMD. This module is the program that `ScreenDisplay` starts."""

import math
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from PyQt6.QtCore import QEvent, QRect, QSize, Qt
from PyQt6.QtGui import QCursor, QGuiApplication, QImage, QKeyEvent, QPainter, QScreen, QSurfaceFormat
from PyQt6.QtOpenGL import QOpenGLPaintDevice, QOpenGLVersionFunctionsFactory, QOpenGLVersionProfile, QOpenGLWindow

from labcapture_hardware.base.arrays import Bytes
from labcapture_hardware.base.errors import Cancelled, DeviceError, DeviceLost, LabError
from labcapture_hardware.devices import DMD_SIZE_PX
from labcapture_hardware.display.choice import ScreenInfo, choose_screen
from labcapture_hardware.display.pipe import STOPPED_WITH_ESC, Escaped, Open, Opened, ParentPipe, Swapped
from labcapture_hardware.display.playlist import Pacer, Playlist, follows_vsync
from labcapture_hardware.dmd.layout import centred_box

GL_DITHER, GL_COLOR_BUFFER_BIT = 0x0BD0, 0x4000
POLL_S = 0.05
APPEAR_TIMEOUT_S = 10.0
VSYNC_TRIAL_SWAPS = 16

T = TypeVar("T")


def describe(screen: QScreen) -> ScreenInfo:
    area, scale = screen.geometry(), screen.devicePixelRatio()
    others = [other for other in screen.virtualSiblings() if other is not screen]
    return ScreenInfo(
        name=screen.name(),
        monitor=" ".join(f"{screen.manufacturer()} {screen.model()} {screen.serialNumber()}".split()),
        size_px=(round(area.width() * scale), round(area.height() * scale)),
        refresh_hz=screen.refreshRate() if screen.refreshRate() >= 1 else 60.0,  # virtual screens have none
        primary=screen is QGuiApplication.primaryScreen(),
        duplicates=tuple(other.name() for other in others if other.geometry().intersects(area)),
    )


def all_screens() -> list[ScreenInfo]:
    return [describe(screen) for screen in QGuiApplication.screens()]


def retry(action: Callable[[], T], timeout_s: float) -> T:
    """A new screen or window takes seconds to appear, and may at first be duplicated or too small."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        try:
            return action()
        except DeviceError:
            if time.monotonic() >= deadline_s:
                raise
        time.sleep(POLL_S)


def find_screen(wanted: str | None, parent: ParentPipe) -> QScreen:
    QGuiApplication.processEvents()
    parent.send_heartbeat()
    screens = all_screens()
    return QGuiApplication.screens()[screens.index(choose_screen(screens, wanted))]


class Window(QOpenGLWindow):
    """Draws in physical pixels whatever the desktop's scaling, and hides so as not to move to another screen."""

    def __init__(self, screen: QScreen, mirrors_per_pixel: int) -> None:
        super().__init__()
        self.info = describe(screen)
        self.image: Bytes = np.zeros((1, 1), np.uint8)
        self.notice = ""
        self.escaped = False
        self._target: QScreen | None = screen
        self._mirrors_per_pixel = mirrors_per_pixel
        self._gl: Any = None
        surface = QSurfaceFormat()
        for set_bits in (surface.setRedBufferSize, surface.setGreenBufferSize, surface.setBlueBufferSize):
            set_bits(8)
        surface.setSwapInterval(1)
        self.setFormat(surface)
        self.setTitle("labcapture DMD")
        self.setFlags(Qt.WindowType.Window | Qt.WindowType.FramelessWindowHint | Qt.WindowType.WindowStaysOnTopHint)
        self.setCursor(QCursor(Qt.CursorShape.BlankCursor))
        self.setScreen(screen)
        self.setGeometry(screen.geometry())
        self.setProperty("_q_showWithoutActivating", not self.info.primary)  # the operator keeps the keyboard focus
        self.showFullScreen()
        if self.info.primary:
            self.requestActivate()

    def screen_removed(self, screen: QScreen) -> None:
        if screen is self._target:
            self._target = None
            self.hide()

    def check(self) -> None:
        """Raise `DeviceLost` unless the window covers its screen, with one pixel per mirror."""
        if self._target is None:
            raise DeviceLost(f"The DMD's screen, {self.info.identity}, was disconnected.", "Check its cable and power.")
        try:
            choose_screen([describe(self._target)], self._target.name())
        except DeviceError as error:
            raise DeviceLost(error.cause, error.remedy, error.command) from error
        # Wayland reports only the screen of a window, not its position.
        if not (self.isExposed() and self.screen() is self._target and self.size() == self._target.size()):
            raise DeviceLost(f"The DMD's window does not cover its screen, {self.info.identity}.")

    def swap(self) -> float:
        """Draw the image, and return the time at which the swap was done."""
        self.makeCurrent()
        context = self.context()
        if context is None or self._gl is None:
            raise DeviceError("The DMD's window needs OpenGL 2.0.", "Install the driver of the graphics card.")
        self.paintGL()
        context.swapBuffers(self)
        self._gl.glFinish()  # otherwise the driver queues frames, and the returned time is too early
        return time.perf_counter()

    def initializeGL(self) -> None:
        profile = QOpenGLVersionProfile()
        profile.setVersion(2, 0)
        self._gl = QOpenGLVersionFunctionsFactory.get(profile, self.context())

    def paintGL(self) -> None:
        if self._gl is None:
            return
        self._gl.glDisable(GL_DITHER)
        self._gl.glClearColor(0, 0, 0, 1)
        self._gl.glClear(GL_COLOR_BUFFER_BIT)
        height, width = self.image.shape[:2]
        layout = QImage.Format.Format_RGB888 if self.image.ndim == 3 else QImage.Format.Format_Grayscale8
        image = QImage(self.image.tobytes(), width, height, self.image[0].size, layout)
        mirrors = QOpenGLPaintDevice(QSize(*DMD_SIZE_PX))
        with QPainter(mirrors) as painter:
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Source)
            painter.drawImage(QRect(*centred_box((height, width), self._mirrors_per_pixel)), image)
            if self.notice:
                painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceOver)
                font = painter.font()
                font.setPixelSize(48)
                painter.setFont(font)
                painter.setPen(Qt.GlobalColor.lightGray)
                painter.drawText(QRect(0, 0, *DMD_SIZE_PX), Qt.AlignmentFlag.AlignCenter, self.notice)

    def event(self, event: QEvent | None) -> bool:
        key = event.key() if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress else None
        if event and (key == Qt.Key.Key_Escape or event.type() == QEvent.Type.Close):
            self.escaped = True
            event.ignore()
            return True
        return super().event(event)


class Presenter:
    """Runs the window one refresh at a time, and reports each swap to the parent process."""

    def __init__(self, window: Window, parent: ParentPipe) -> None:
        self._window = window
        self._parent = parent

    def count_down(self, duration_s: float) -> None:
        which = "only" if len(QGuiApplication.screens()) == 1 else "main"
        end_s = time.monotonic() + duration_s
        while (left_s := end_s - time.monotonic()) > 0:
            self.poll()
            self._window.notice = (
                f"The DMD is this computer's {which} screen.\n"
                f"The images cover it in {math.ceil(left_s)} s.\n\nPress Esc at any time to stop."
            )
            self._window.swap()
            time.sleep(2 * POLL_S)
        self._window.notice = ""

    def run(self) -> None:
        window = self._window
        vsync = follows_vsync([window.swap() for _ in range(VSYNC_TRIAL_SWAPS)], window.info.refresh_hz)
        self._parent.send(Opened(window.info, vsync))
        pacer = Pacer(window.info.refresh_hz, vsync)
        refreshes: Iterator[Bytes | None] = iter(())
        number = 0
        while True:
            now_s = time.perf_counter()
            time.sleep(max(pacer.next_s(now_s) - now_s, 0.0))
            self.poll()
            if isinstance(playlist := self._parent.take(), Playlist):
                number, refreshes = playlist.number, playlist.refreshes()
            if (image := next(refreshes, None)) is not None:
                window.image = image
                self._parent.send(Swapped(number, window.swap()))
            elif vsync:  # each swap then counts one refresh, and the driver's delay stays the same
                window.swap()

    def poll(self) -> None:
        QGuiApplication.processEvents()
        self._parent.send_heartbeat()
        if self._window.escaped:
            self._window.escaped = False
            if self._window.info.primary:  # the operator needs the screen back at once
                raise Cancelled(STOPPED_WITH_ESC)
            self._parent.send(Escaped())
        self._window.check()


def main() -> None:
    parent = ParentPipe()
    application = QGuiApplication(["labcapture"])
    request = parent.requests.get()
    try:
        if not isinstance(request, Open):
            parent.send(all_screens())
            return
        screen = retry(lambda: find_screen(request.screen, parent), request.find_timeout_s)
        window = Window(screen, request.mirrors_per_pixel)
        application.screenRemoved.connect(window.screen_removed)
        presenter = Presenter(window, parent)
        retry(presenter.poll, APPEAR_TIMEOUT_S)
        if window.info.primary:
            presenter.count_down(request.countdown_s)
        presenter.run()
    except LabError as error:
        parent.send(error)


if __name__ == "__main__":
    main()
    os._exit(0)  # closes the window at once, without waiting for the thread that reads the pipe

"""The DMD's screen as a `Display`. Qt stays in the window's own process, so that other work cannot delay a refresh."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from labcapture_hardware.base.arrays import Bytes
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import Cancelled, DeviceError, DeviceLost
from labcapture_hardware.display.choice import ScreenInfo
from labcapture_hardware.display.pipe import STOPPED_WITH_ESC, Escaped, Open, Opened, Swapped
from labcapture_hardware.display.playlist import Playlist, check_playlist
from labcapture_hardware.display.process import SILENCE_TIMEOUT_S, START_TIMEOUT_S, WindowProcess


def list_screens() -> list[ScreenInfo]:
    """The computer's screens, in physical pixels. A DMD is among them only while its receiver is powered."""
    replies: list[object] = []
    with contextlib.closing(WindowProcess(replies.append)) as window:
        window.send(None)
        window.wait_until(lambda: replies, START_TIMEOUT_S)
    assert isinstance(replies[0], list)
    return replies[0]


class ScreenDisplay:
    """A full-screen window on the screen that `screen` names; with None, on the only one that can be the DMD.

    Entering waits up to `find_timeout_s` for the screen. The main screen is covered only after `countdown_s`.
    """

    def __init__(
        self,
        screen: str | None,
        mirrors_per_pixel: int,
        clock: Clock,
        find_timeout_s: float = 15.0,
        countdown_s: float = 5.0,
    ) -> None:
        self._request = Open(screen, mirrors_per_pixel, find_timeout_s, countdown_s)
        self._clock = clock
        self._window: WindowProcess | None = None
        self._opened: Opened | None = None
        self._playlist: tuple[int, list[float]] = (0, [])  # its number and its swaps, replaced together
        self._still: Bytes | None = None
        self._escaped = False

    @property
    def screen(self) -> ScreenInfo:
        if self._opened is None:
            raise DeviceLost("The DMD's window is not open.")
        return self._opened.screen

    @property
    def vsync(self) -> bool:
        """Whether the graphics driver synchronises the swaps. If not, a clock times them, and images may tear."""
        return self._opened is not None and self._opened.vsync

    @property
    def refresh_hz(self) -> float:
        return self.screen.refresh_hz

    @property
    def identity(self) -> str:
        return self.screen.identity

    def __enter__(self) -> Self:
        self._open(self._request)
        return self

    def __exit__(self, *exception: object) -> None:
        window, self._window = self._window, None
        if window:
            window.close()

    def reconnect(self) -> None:
        """Open a new window on the same screen, and restore the image from the last `show`."""
        self.__exit__()
        countdown_s = 0.0 if self.screen.primary else self._request.countdown_s  # the operator was already warned
        try:
            self._open(replace(self._request, screen=self.identity, countdown_s=countdown_s))
        except DeviceError as error:
            raise DeviceLost(error.cause, error.remedy, error.command) from error
        if self._still is not None:
            self.show(self._still)

    def show(self, image: Bytes) -> float:
        self.play(image[np.newaxis], [1])
        self._still = image.copy()
        swaps_s = self._playlist[1]
        self._working_window().wait_until(lambda: swaps_s, SILENCE_TIMEOUT_S)
        return swaps_s[0]

    def play(self, images: Bytes, holds: Sequence[int]) -> None:
        check_playlist(images, holds, self._request.mirrors_per_pixel)
        window = self._working_window()
        self._playlist, self._still = (self._playlist[0] + 1, []), None
        window.send(Playlist(self._playlist[0], np.ascontiguousarray(images), tuple(map(int, holds))))

    def swaps_s(self) -> list[float]:
        self._working_window()
        return self._playlist[1].copy()

    def _working_window(self) -> WindowProcess:
        if self._window is None:
            raise DeviceLost("The DMD's window is not open.")
        if self._escaped:
            self._escaped = False
            raise Cancelled(STOPPED_WITH_ESC)
        self._window.check()
        return self._window

    def _open(self, request: Open) -> None:
        earlier = self._opened
        self._clock_offset_s = self._clock.now_s() - time.perf_counter()
        with contextlib.ExitStack() as on_failure:
            window = on_failure.enter_context(contextlib.closing(WindowProcess(self._receive)))
            window.send(request)
            timeout_s = START_TIMEOUT_S + request.find_timeout_s + request.countdown_s
            window.wait_until(lambda: self._opened is not earlier, timeout_s)
            self._window = window
            on_failure.pop_all()

    def _receive(self, message: object) -> None:
        number, swaps_s = self._playlist
        match message:
            case Swapped() if message.playlist == number:
                swaps_s.append(message.perf_counter_s + self._clock_offset_s)
            case Opened():
                self._opened = message
            case Escaped():
                self._escaped = True

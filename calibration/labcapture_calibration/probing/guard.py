"""Noticing that something disturbed a measurement: a notification, a screen saver, room light or a dip of the LED.

A white frame now and then is compared with the earlier ones. Once a disturbance has been seen, the guard is `careful`:
a white frame then follows every measurement, and a measurement that may be corrupted is taken again.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import cv2
import numpy as np

from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.devices import CLIPPING_DN, Roi

T = TypeVar("T")

_INTERVAL = 16  # measurements between two white frames; a notification lasts longer
_CELL_PX = 32
_MIN_CHANGES = np.array([0.015, 0.04])  # of the mean, and of any one cell
_NOISE_FRAMES = 10
_WAIT_S, _PAUSE_S = 10.0, 0.2
MAX_REPEATS = 8


class Disturbed(BenchError):
    """Recent measurements may be corrupted, and must be repeated."""

    def __init__(self) -> None:
        super().__init__(
            "The light keeps changing, or something else keeps appearing on the DMD's screen.",
            "Turn off notifications and the screen saver, keep room light out, and check the LED's supply.",
        )


class Guard:
    """`white(level, roi)` gives a short exposure of a flat grey and its ROI, which it chooses if there is none."""

    def __init__(self, white: Callable[[int, Roi | None], tuple[Words, Roi]], clock: Clock) -> None:
        self.on = self.careful = False
        self.measurements = 0
        self._white, self._clock = white, clock
        self._latest_cells: Floats = np.empty(0, np.float32)
        self._changes: deque[Array] = deque(maxlen=3 * _NOISE_FRAMES)  # from each white frame to the next
        self.reset()

    def reset(self) -> None:
        """Call when the light was changed on purpose."""
        self._usual: Floats | None = None
        self._latest: tuple[Words, Roi] | None = None
        self._level, self._checked_at = 255, self.measurements

    @contextmanager
    def watching(self) -> Iterator[None]:
        before, self.on = self.on, True
        try:
            yield
        finally:
            self.on = before

    @contextmanager
    def carefully(self) -> Iterator[None]:
        before, self.careful = self.careful, True
        try:
            yield
        finally:
            self.careful = before

    def steadily(self, action: Callable[[], T], again: Callable[[], None] = lambda: None) -> T:
        """Repeat `action` until nothing has disturbed it. `again` is called before each repeat."""
        for _ in range(MAX_REPEATS):
            try:
                return action()
            except Disturbed:
                again()
        return action()

    def suspect(self) -> None:
        """Something went wrong that a disturbance could explain. Raise `Disturbed`, unless that was ruled out."""
        if self.on and not self.careful:
            self.careful = True
            raise Disturbed

    def begin(self) -> None:
        """Call before a measurement."""
        while self.on and self._usual is None:
            self._latest = None
            if (cells := self._look()).max() < CLIPPING_DN or self._level < 32:
                self._usual = cells
            else:
                self._level //= 2

    def accepts(self, frames: list[Words]) -> bool:
        """Call after a measurement, with its frames of one pattern. If this is False, take it again."""
        self.measurements += 1
        if not self.on or not (self.careful or self.measurements >= self._checked_at + _INTERVAL):
            return True
        self._checked_at = self.measurements
        if self._is_usual():
            cells = [_cells(frame) for frame in frames if self.careful]
            return all(self._agree(cells[0], other) for other in cells[1:])
        self.suspect()
        deadline_s = self._clock.now_s() + _WAIT_S
        while self._clock.now_s() < deadline_s:
            self._clock.sleep(_PAUSE_S)
            if self._is_usual():
                return False
        self.reset()  # the change is lasting, or the first white frame was the disturbed one
        raise Disturbed

    def may_be_stale(self, frame: Words, roi: Roi) -> bool:
        """Whether it looks like the latest white frame, which a camera may deliver a second time."""
        if not (self.on and self.careful and self._latest):
            return False
        white, whole = self._latest
        left, top = max(roi.x, whole.x), max(roi.y, whole.y)
        shared = white[top - whole.y :, left - whole.x :], frame[top - roi.y :, left - roi.x :]
        rows, columns = np.minimum(shared[0].shape, shared[1].shape)
        return not rows or not columns or self._agree(*(_cells(one[:rows, :columns]) for one in shared))

    def _is_usual(self) -> bool:
        assert self._usual is not None
        cells = self._look()
        while not self._agree(self._usual, cells) and len(self._changes) < _NOISE_FRAMES:
            self._look()  # the LED's noise may explain it
        if not self._agree(self._usual, cells):
            return False
        self._usual = (self._usual + cells) / 2
        return True

    def _look(self) -> Floats:
        before, self._latest = self._latest, self._white(self._level, self._latest[1] if self._latest else None)
        cells = _cells(self._latest[0])
        if before:
            self._changes.append(_changes(self._latest_cells, cells))
        self._latest_cells = cells
        return cells

    def _agree(self, a: Floats, b: Floats) -> bool:
        noise = np.median(self._changes, axis=0) if len(self._changes) >= _NOISE_FRAMES else 0.0
        return bool((_changes(a, b) <= np.maximum(_MIN_CHANGES, 8 * noise)).all())


def _cells(mosaic: Words) -> Floats:
    size = [max(side // _CELL_PX, 1) for side in mosaic.shape[::-1]]
    return np.asarray(cv2.resize(mosaic[0::2, 0::2].astype(np.float32), size, interpolation=cv2.INTER_AREA))


def _changes(a: Floats, b: Floats) -> Array:
    lit = a >= (a.min() + a.max()) / 2
    return np.asarray(np.divide([abs((b - a)[lit].mean()), np.abs(b - a).max()], max(float(a[lit].mean()), 1.0)))

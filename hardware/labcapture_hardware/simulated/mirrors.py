"""Grey levels from bit planes: how long each plane of each video frame is on during an exposure."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.simulated.dlpc900_board import MirrorState

VIDEO_GAMMA = 2.2
RIPPLE_HZ = 100.0
# The board's own order is undocumented. Video mode runs through its planes three times, once for each LED colour.
_PATTERN_ORDER = (4, 7, 0, 2, 5, 1, 6, 3)
_VIDEO_ORDER = (9, 3, 11, 0, 6, 8, 1, 4, 10, 2, 7, 5)


@dataclass(frozen=True, eq=False)
class Planes:
    """One refresh's schedule. `bits[level, plane]` says whether a mirror at that level is on during that plane."""

    bits: Floats
    starts: Floats  # (repeats, planes), as fractions of the on time
    lengths: Floats  # (planes,), of one repeat

    @property
    def response(self) -> Floats:
        """Intensity for each grey level, over whole periods."""
        return self.bits @ self.overlap(0.0, 1.0)

    def overlap(self, begin: float, end: float) -> Floats:
        """How much of each plane lies between two fractions of the on time."""
        if begin <= 0 and end >= 1:
            return self.lengths * len(self.starts)
        overlaps = np.minimum(self.starts + self.lengths, end) - np.maximum(self.starts, begin)
        total: Floats = np.maximum(overlaps, 0).sum(axis=0)
        return total


@cache
def planes_of(showing: str, limited_range: bool) -> Planes:
    levels = np.arange(256.0)
    if limited_range:
        levels = np.round(16 + levels * 219 / 255)
    order, repeats = (_VIDEO_ORDER, 3) if showing == "video" else (_PATTERN_ORDER, 1)
    top = 2 ** len(order) - 1
    codes = np.round(top * (levels / 255) ** (VIDEO_GAMMA if showing == "video" else 1)).astype(int)
    lengths = 2.0 ** np.array(order) / top / repeats
    starts = np.cumsum(lengths) - lengths + np.arange(repeats)[:, None] / repeats
    return Planes(((codes[:, None] >> np.array(order)) & 1).astype(float), starts, lengths)


class Mirrors:
    """The controller's states over time, on the video's grid of refreshes as they reach the mirrors."""

    def __init__(self, period_s: float, delay_s: float) -> None:
        self._period_s, self._delay_s = period_s, delay_s
        self._history = deque([(-math.inf, MirrorState("dark"))], maxlen=64)

    def record(self, time_s: float, state: MirrorState) -> None:
        if state != self._history[-1][1]:
            self._history.append((time_s, state))

    def state_at(self, time_s: float) -> MirrorState:
        return next((state for since_s, state in reversed(self._history) if since_s <= time_s), self._history[0][1])

    def next_pattern_s(self, after_s: float) -> float:
        """The next start of a refresh, or of a later pattern within one."""
        refresh = self._refresh_at(after_s + 1e-7)
        starts_s = (self._start_s(refresh) + us * 1e-6 for us in self.state_at(after_s).starts_us)
        return next((start_s for start_s in starts_s if start_s > after_s + 1e-7), self._start_s(refresh + 1))

    def pulses_at(self, pattern_s: float) -> bool:
        state = self.state_at(pattern_s)
        return state.showing == "video_pattern" and state.trigger_out_2

    def during(self, begin_s: float, end_s: float) -> Iterator[tuple[int, int, MirrorState, float, float]]:
        """Each pattern that an exposure overlaps: its refresh, its channel, the state, its start and its on time."""
        for refresh in range(self._refresh_at(begin_s), self._refresh_at(end_s) + 1):
            state = self.state_at(max(self._start_s(refresh), begin_s))
            on_s = state.pattern_us * 1e-6 if state.showing == "video_pattern" else self._period_s
            for start_us, channel in zip(state.starts_us, state.channels, strict=True):
                start_s = self._start_s(refresh) + start_us * 1e-6
                if start_s + on_s > begin_s and start_s <= end_s:
                    yield refresh, channel, state, start_s, on_s

    def _refresh_at(self, time_s: float) -> int:
        return math.floor((time_s - self._delay_s) / self._period_s)

    def _start_s(self, refresh: int) -> float:
        return refresh * self._period_s + self._delay_s


def mean_ripple(begin_s: float, end_s: float) -> float:
    """The mean of a unit sine at twice the mains frequency."""
    return math.sin(math.pi * RIPPLE_HZ * (begin_s + end_s)) * float(np.sinc(RIPPLE_HZ * (end_s - begin_s)))

"""Time. Drivers wait only through a clock, so that a simulated overnight run takes minutes."""

import time
from typing import Protocol


class Clock(Protocol):
    def now_s(self) -> float:
        """Monotonic seconds from an arbitrary origin."""

    def sleep(self, duration_s: float) -> None:
        """Wait. A duration of zero or less returns at once."""


class SystemClock:
    """Real time. `perf_counter` has one origin for all processes, and fine steps on Windows too."""

    def now_s(self) -> float:
        return time.perf_counter()

    def sleep(self, duration_s: float) -> None:
        time.sleep(max(duration_s, 0.0))


class VirtualClock:
    """Time that passes only during `sleep`."""

    def __init__(self, start_s: float = 0.0) -> None:
        self._now_s = start_s

    def now_s(self) -> float:
        return self._now_s

    def sleep(self, duration_s: float) -> None:
        self._now_s += max(duration_s, 0.0)

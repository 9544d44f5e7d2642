"""Measuring the mean position of an image that may vibrate, for as long as its own scatter requires."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labcapture_calibration.fitting.noise import student_factor
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.progress import Progress

SWAY_S = 45.0  # a table may sway for many seconds to one side, however many frames are taken meanwhile
_MIN_READINGS = 6  # of an image that moves, even if the exposures are so long that they take more than `max_s`
_SLOW_TERMS = 4


@dataclass(frozen=True)
class Track:
    positions_px: Floats  # (readings, 2), at roughly even times

    @property
    def mean_px(self) -> Floats:
        mean: Floats = self.positions_px.mean(axis=0)
        return mean

    @property
    def spread_px(self) -> float:
        """The standard deviation of one reading along each axis."""
        return math.sqrt(self.positions_px.var(axis=0, ddof=1).mean())

    @property
    def uncertainty_px(self) -> float:
        """Of the mean, along each axis. Sway makes readings alike, so the slowest variations show it best."""
        count = len(self.positions_px)
        slow = np.cos(np.pi * np.arange(1, min(_SLOW_TERMS + 1, count))[:, None] * (np.arange(count) + 0.5) / count)
        swaying_px = math.sqrt(2 * np.mean((slow @ self.positions_px / count) ** 2)) * student_factor(2 * _SLOW_TERMS)
        return max(swaying_px, self.spread_px / math.sqrt(count))


def track(
    read: Callable[[], ArrayLike],
    clock: Clock,
    progress: Progress,
    wanted_px: float,
    interval_s: float,
    vibration_px: float | None = None,
    max_s: float = 150.0,
) -> Track:
    """Call `read`, which gives one or more positions, until their mean is known to `wanted_px`, or time is up.

    Two calls are enough if they agree, unless an earlier `vibration_px` says that this was by chance.
    """
    started_s, pauses = clock.now_s(), np.random.default_rng(0)
    readings = [read(), read()]
    found = Track(np.array(readings, float).reshape(-1, 2))
    if max(found.spread_px, vibration_px or 0.0) <= wanted_px:
        return found
    progress.note("The image's position varies from frame to frame, so it is averaged for a minute or two.")
    while True:
        progress.check()
        clock.sleep(pauses.uniform(0, interval_s))  # even pauses could meet a steady vibration always in one phase
        readings.append(read())
        found, elapsed_s = Track(np.array(readings, float).reshape(-1, 2)), clock.now_s() - started_s
        known = elapsed_s >= SWAY_S and found.uncertainty_px <= wanted_px
        if len(readings) >= _MIN_READINGS and (known or elapsed_s >= max_s):
            return found

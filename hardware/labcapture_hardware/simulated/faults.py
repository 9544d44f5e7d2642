"""The schedule of faults on a simulated bench. The bench injects them without notifying the code under test."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

Recoverable = Literal[
    "dropped_frame",
    "incomplete_frame",
    "stale_frame",
    "ignored_trigger",
    "late_frame",
    "torn_frame",
    "notification",
    "screen_saver",
    "room_light",
    "fading_led",
    "lost_lock",
    "camera_unplugged",
    "dmd_unplugged",
]
Fault = Recoverable | Literal["bumped_camera", "dead_led"]
RECOVERABLE: tuple[Fault, ...] = get_args(Recoverable)
FAULTS: tuple[Fault, ...] = (*RECOVERABLE, "bumped_camera", "dead_led")
UNPLUGS: tuple[Fault, Fault] = ("camera_unplugged", "dmd_unplugged")

EPISODE_FRAMES = (3, 8)
LONG_EPISODES = 0.08  # these last five times as long
OUTAGE_S = {"camera_unplugged": (0.5, 4.0), "dmd_unplugged": (0.5, 4.0), "lost_lock": (0.3, 1.5)}


@dataclass(frozen=True)
class Episode:
    fault: Fault
    begin_s: float
    end_s: float
    seed: int
    strength: float  # 0 to 1

    def share_of(self, begin_s: float, end_s: float) -> float:
        return max(min(end_s, self.end_s) - max(begin_s, self.begin_s), 0.0) / (end_s - begin_s)


class FaultPlan:
    """Counts exposures while armed. Each fault recurs within `gap_frames`; the two unplug faults alternate."""

    def __init__(self, rng: np.random.Generator, gap_frames: int) -> None:
        self.armed = False
        self.caused: Counter[Fault] = Counter()
        self._rng, self._gap_frames = rng, gap_frames
        self._frames = 0
        skipped = UNPLUGS[rng.integers(2)]
        self._due = {fault: int(rng.integers(1, gap_frames + 1)) for fault in RECOVERABLE if fault != skipped}
        self._episodes: deque[Episode] = deque(maxlen=32)
        self._gaps_s = deque([0.1], maxlen=5)
        self._last_s = -math.inf

    def due_at(self, exposure_start_s: float) -> list[Fault]:
        self._gaps_s.append(min(exposure_start_s - self._last_s, 1.0))
        self._last_s = exposure_start_s
        if not self.armed:
            return []
        self._frames += 1
        due = [fault for fault, frame in self._due.items() if frame <= self._frames]
        for fault in due:
            del self._due[fault]
            following = UNPLUGS[fault == UNPLUGS[0]] if fault in UNPLUGS else fault
            self._due[following] = self._frames + int(self._rng.integers(self._gap_frames * 3 // 4, self._gap_frames))
        return due

    def begin(self, fault: Fault, time_s: float, duration_s: float | None) -> Episode:
        """Episodes end by the clock, not by a count of frames, so waiting ends them."""
        self.caused[fault] += 1
        if duration_s is None and fault in OUTAGE_S:
            duration_s = self._rng.uniform(*OUTAGE_S[fault])
        elif duration_s is None:
            frames = self._rng.uniform(*EPISODE_FRAMES) * (5 if self._rng.random() < LONG_EPISODES else 1)
            duration_s = frames * sorted(self._gaps_s)[len(self._gaps_s) // 2]
        episode = Episode(fault, time_s, time_s + duration_s, int(self._rng.integers(2**31)), self._rng.random())
        self._episodes.append(episode)
        return episode

    def during(self, begin_s: float, end_s: float) -> Iterator[Episode]:
        return (episode for episode in self._episodes if episode.begin_s < end_s and begin_s < episode.end_s)

    def end_all(self) -> None:
        self._episodes.clear()

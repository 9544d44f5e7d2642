"""The simulated bench's screen: in-process, with the same protocol as the real window."""

import bisect
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from labcapture_hardware.base.arrays import Bytes
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceLost
from labcapture_hardware.devices import Device
from labcapture_hardware.display.playlist import check_playlist
from labcapture_hardware.simulated.video import VideoFrame, torn

Glitch = Literal["late_frame", "torn_frame"]
Channels = tuple[VideoFrame, ...]  # red, green and blue

HISTORY_S = 11.0  # longer than any exposure
SWAP_JITTER_S = 0.0003
_BLACK = np.zeros((16, 16), np.uint8)


@dataclass
class _Swap:
    refresh: int
    channels: Channels
    jitter_s: float


class SimulatedDisplay(Device):
    """Refresh k leaves the graphics card at k * `period_s`. `sync` updates the bench before a change."""

    identity = "simulated screen, 1920 x 1080"

    def __init__(
        self,
        clock: Clock,
        refresh_hz: float,
        error_ppm: float,
        mirrors_per_pixel: int,
        rng: np.random.Generator,
        sync: Callable[[], None],
    ) -> None:
        self.refresh_hz = refresh_hz
        self.period_s = 1 / (refresh_hz * (1 + error_ppm * 1e-6))
        self._clock, self._mirrors_per_pixel, self._rng, self._sync = clock, mirrors_per_pixel, rng, sync
        self._swaps = [_Swap(-(2**62), _channels(_BLACK), 0.0)]
        self._playlist: list[_Swap] = []
        self._still: Bytes | None = None  # the image from the last `show`
        self.waiting: deque[Glitch] = deque(maxlen=2)
        self._glitches: dict[int, tuple[Channels, Glitch]] = {}
        self._plugged = self._window_open = False

    def __exit__(self, *exception: object) -> None:
        self._window_open = False

    def reconnect(self) -> None:
        self._sync()
        self._window_open = self._plugged
        self.show(_BLACK if self._still is None else self._still)

    def show(self, image: Bytes) -> float:
        self.play(image[None], [1])
        self._still = image.copy()
        swap_s = self._reported_s(self._playlist[0])
        self._clock.sleep(swap_s - self._clock.now_s())
        return swap_s

    def play(self, images: Bytes, holds: Sequence[int]) -> None:
        self._require_screen()
        check_playlist(images, holds, self._mirrors_per_pixel)
        self._still, first = None, self._next_refresh()
        starts = (first + np.cumsum([0, *holds[:-1]])).tolist()
        jitters_s = self._rng.exponential(SWAP_JITTER_S, len(images)).tolist()
        self._playlist = [
            _Swap(start, _channels(image), jitter_s)
            for start, image, jitter_s in zip(starts, images, jitters_s, strict=True)
        ]
        oldest = first - round(HISTORY_S / self.period_s)
        self._swaps = self._swaps[self._index_at(oldest) : self._index_at(first - 1) + 1] + self._playlist
        self._glitches = {refresh: glitch for refresh, glitch in self._glitches.items() if oldest <= refresh < first}
        self._apply_glitches()

    def swaps_s(self) -> list[float]:
        self._require_screen()
        done = bisect.bisect_right(self._playlist, self._clock.now_s(), key=self._reported_s)
        return [self._reported_s(swap) for swap in self._playlist[:done]]

    def set_plugged(self, plugged: bool) -> None:
        """The screen exists only while the DMD's receiver has power. A lost window needs `reconnect`."""
        self._plugged = plugged
        self._window_open &= plugged

    def glitch(self, kind: Glitch) -> None:
        """Corrupt the next swap."""
        self.waiting.append(kind)
        self._apply_glitches()

    def sent(self, refresh: int) -> tuple[Channels, Glitch | None]:
        return self._glitches.get(refresh) or (self._swaps[self._index_at(refresh)].channels, None)

    def _apply_glitches(self) -> None:
        index = self._index_at(self._next_refresh() - 1) + 1
        while self.waiting and index < len(self._swaps):
            swap, old = self._swaps[index], self._swaps[index - 1].channels
            index += 1
            if swap.refresh in self._glitches:
                continue
            kind = self.waiting.popleft()
            if kind == "torn_frame":
                old = tuple(map(torn, old, swap.channels, [self._rng.uniform(0.15, 0.85)] * 3))
            self._glitches[swap.refresh] = old, kind
            # A refresh that the window missed shows in the swap times. A frame that a compositor delayed does not.
            if kind == "late_frame" and self._rng.random() < 0.5:
                for later in self._swaps[index - 1 :]:
                    later.refresh += 1
                self._glitches = {k + (k >= swap.refresh): glitch for k, glitch in self._glitches.items()}

    def _index_at(self, refresh: int) -> int:
        return max(bisect.bisect_right(self._swaps, refresh, key=lambda swap: swap.refresh) - 1, 0)

    def _next_refresh(self) -> int:
        return math.floor(self._clock.now_s() / self.period_s) + 1

    def _reported_s(self, swap: _Swap) -> float:
        return swap.refresh * self.period_s + swap.jitter_s

    def _require_screen(self) -> None:
        self._sync()
        if not self._window_open:
            raise DeviceLost("The DMD's screen was disconnected.", "Check the DMD's power and its video cable.")


def _channels(image: Bytes) -> Channels:
    if image.ndim == 2:
        return (VideoFrame(image.copy()),) * 3
    return tuple(VideoFrame(np.ascontiguousarray(image[..., channel])) for channel in range(3))

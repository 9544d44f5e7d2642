"""What is on the screen at each refresh, and the timing of the refreshes."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from labcapture_hardware.base.arrays import Bytes
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.dmd.layout import centred_box

MAX_PLAYLIST_BYTES = 2**29


@dataclass(frozen=True)
class Playlist:
    number: int
    images: Bytes
    holds: tuple[int, ...]

    def refreshes(self) -> Iterator[Bytes | None]:
        """For each refresh, the image to swap in, or None to keep the current one. A late refresh skips nothing."""
        for image, hold in zip(self.images, self.holds, strict=True):
            yield image
            yield from (None for _ in range(hold - 1))


def check_playlist(images: Bytes, holds: Sequence[int], mirrors_per_pixel: int) -> None:
    """Raise `InputError` if a display cannot show the playlist exactly."""
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (3,)) or not len(images):
        raise InputError(f"A display takes 8-bit grey or RGB images, not {images.dtype} of shape {images.shape}.")
    if len(holds) != len(images) or any(hold < 1 or hold != int(hold) for hold in holds):
        raise InputError("Each image needs a hold time: a whole number of refreshes, at least 1.")
    if images.nbytes > MAX_PLAYLIST_BYTES:
        raise InputError(f"A playlist is limited to {MAX_PLAYLIST_BYTES >> 20} MB.", "Play it in parts.")
    centred_box(images.shape[:3], mirrors_per_pixel)


def follows_vsync(swaps_s: Sequence[float], refresh_hz: float) -> bool:
    """Whether swaps that were requested with no pause came one refresh apart."""
    return statistics.median(abs((b - a) * refresh_hz - 1) for a, b in pairwise(swaps_s)) < 0.05


class Pacer:
    """The earliest time to draw each refresh.

    Without vsync it sets the rate. With vsync it runs 1% fast, so that the swap does the waiting. It then limits
    the rate only if the graphics driver stops waiting, as some do while a screen sleeps.
    """

    def __init__(self, refresh_hz: float, vsync: bool) -> None:
        self._period_s = (0.99 if vsync else 1.0) / refresh_hz
        self._due_s = -float("inf")

    def next_s(self, now_s: float) -> float:
        # After a stall it does not catch up, because the camera would miss the shortened images.
        self._due_s = max(self._due_s + self._period_s, now_s - self._period_s / 4)
        return self._due_s

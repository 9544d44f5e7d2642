"""The content of a video frame: a shown image, possibly corrupted by a fault."""

import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from labcapture_hardware.base.arrays import Bytes


@dataclass(frozen=True, eq=False)
class VideoFrame:
    pixels: Bytes
    made_of: tuple[tuple["VideoFrame", float], ...] = ()  # empty for an image as it was passed to the display

    @cached_property
    def shares(self) -> dict[int, float]:
        """How much of it each image fills, by the CRC-32 of the image's bytes."""
        if not self.made_of:
            return {zlib.crc32(self.pixels.tobytes()): 1.0}
        return add_shares(self.made_of)


def add_shares(parts: tuple[tuple[VideoFrame, float], ...]) -> dict[int, float]:
    total: dict[int, float] = {}
    for frame, weight in parts:
        for key, share in frame.shares.items():
            total[key] = total.get(key, 0.0) + weight * share
    return total


def torn(old: VideoFrame, new: VideoFrame, share_old: float) -> VideoFrame:
    """The swap came while the frame was being sent, so its top is still the old image."""
    if old.pixels.shape != new.pixels.shape:
        return new
    rows = round(share_old * len(new.pixels))
    share_old = rows / len(new.pixels)
    return VideoFrame(np.vstack([old.pixels[:rows], new.pixels[rows:]]), ((old, share_old), (new, 1 - share_old)))


@lru_cache(maxsize=2)
def with_notification(frame: VideoFrame, seed: int) -> VideoFrame:
    """A light or dark box of text over about a tenth of the image."""
    rng = np.random.default_rng(seed)
    pixels = frame.pixels.copy()
    rows, columns = pixels.shape
    height, width = rows // 5, columns // 2
    top, left = rng.integers(rows - height + 1), rng.integers(columns - width + 1)
    background, text = (235, 30) if rng.random() < 0.5 else (45, 220)
    box = pixels[top : top + height, left : left + width]
    box[:] = background
    box[height // 4 : -height // 4 : 4, width // 10 : -width // 10] = text
    return VideoFrame(pixels, ((frame, 1.0),))


@lru_cache(maxsize=2)
def screen_saver(shape: tuple[int, ...], seed: int) -> VideoFrame:
    rng = np.random.default_rng(seed)
    pixels = np.zeros(shape, np.uint8)
    for x, y, radius, level in rng.random((6, 4)):
        centre = (int(x * shape[1]), int(y * shape[0]))
        cv2.circle(pixels, centre, int((0.08 + 0.15 * radius) * shape[0]), int(80 + 170 * level), -1)
    return VideoFrame(pixels)

"""A playlist as the screen gets it: grey images with their holds, or three images in the channels of each refresh."""

import bisect
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from labcapture.capture.plan import Plan
from labcapture_hardware.base.arrays import Bytes, Floats
from labcapture_hardware.devices import PATTERN_CHANNELS


@dataclass(frozen=True)
class Video:
    images: Bytes
    holds: list[int]  # in refreshes
    swaps: list[int]  # for each slot, the image in which it begins
    delays_s: Floats  # from that image's swap
    lengths_s: Floats

    @classmethod
    def of(cls, levels: list[Bytes], holds: list[int], plan: Plan) -> Self:
        """`holds` are in patterns."""
        count, lengths_s = plan.patterns_per_refresh, np.divide(holds, plan.patterns_per_s)
        if count == 1:
            return cls(np.stack(levels), holds, list(range(len(levels))), np.zeros(len(levels)), lengths_s)
        patterns = [one for one, hold in zip(levels, holds, strict=True) for _ in range(hold)]
        patterns += levels[-1:] * (-len(patterns) % count + count)  # the last refresh stays on, with one image only
        images = np.empty((len(patterns) // count, *levels[0].shape, count), np.uint8)
        for refresh, image in enumerate(images):
            cv2.merge([patterns[count * refresh + place] for place in np.argsort(PATTERN_CHANNELS)], image)
        swaps, places = np.divmod(np.cumsum([0, *holds[:-1]]), count)
        return cls(images, [1] * len(images), swaps.tolist(), places / plan.patterns_per_s, lengths_s)

    def slots_begun(self, swaps: int) -> int:
        return bisect.bisect_left(self.swaps, swaps)

    def edges_s(self, swaps_s: list[float]) -> Floats:
        """When each of the slots that have begun was swapped in, and when the last of them ends."""
        count = self.slots_begun(len(swaps_s))
        starts_s = np.maximum.accumulate(np.take(swaps_s, self.swaps[:count]) + self.delays_s[:count])
        return np.append(starts_s, starts_s[-1] + self.lengths_s[count - 1])

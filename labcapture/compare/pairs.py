"""Two image sets paired by id, and the checks on each pair."""

from dataclasses import dataclass

import numpy as np

from labcapture.compare.metrics import WINDOW_PX, Normalize, match_channels, scales_of
from labcapture.data.images import WHITE_12_BIT
from labcapture.data.imageset import ImageSet, describe_shape
from labcapture.data.pixels import resize, to_unit
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError


@dataclass(frozen=True)
class PairedSets:
    """Pair i is image `in_a[i]` of `a` with image `in_b[i]` of `b`."""

    a: ImageSet
    b: ImageSet
    in_a: Array
    in_b: Array

    def __len__(self) -> int:
        return len(self.in_a)

    def id(self, index: int) -> str:
        return self.a.ids[int(self.in_a[index])]

    def stored(self, index: int) -> tuple[Array, Array]:
        """Both images as stored. Raise InputError if they cannot be compared."""
        a, b = self.a.finite(self.in_a[index]), self.b.finite(self.in_b[index])
        if a.shape[:2] != b.shape[:2]:
            raise InputError(
                f"The image {self.id(index)!r} is {describe_shape(a.shape)} in {self.a.path} "
                f"and {describe_shape(b.shape)} in {self.b.path}.",
                "Build a resized set from the folder, or simulate with the size of the lab set.",
                "labcapture simulate --like",
            )
        if min(a.shape[:2]) < WINDOW_PX:
            raise InputError(f"The image {self.id(index)!r} is smaller than SSIM's window of {WINDOW_PX} pixels.")
        return a, b

    def comparable(self, a: Array, b: Array) -> tuple[Array, Array]:
        """An image of each set, with 12-bit values scaled, and both grey unless both are in colour."""
        return match_channels(_full_range(a, self.a), _full_range(b, self.b))

    def normalized(self, index: int, how: Normalize, max_px: int | None = None) -> tuple[Floats, Floats]:
        """The pair as it is scored, reduced to at most `max_px` per side."""
        a, b = self.comparable(*self.stored(index))
        scale_a, scale_b = scales_of(a, b, how)
        if max_px and (shrink := max_px / max(a.shape[:2])) < 1:
            size = [max(round(side * shrink), 1) for side in a.shape[:2]]
            a, b = reduced(a, *size), reduced(b, *size)
        return np.array(scale_a(a)), np.array(scale_b(b))  # a view would keep the set's file mapped

    def close(self) -> None:
        self.a.close()
        self.b.close()


def reduced(image: Array, height: int, width: int) -> Floats:
    """Resized as float32, without a full-sized float32 copy of a large image."""
    step = max(min(image.shape[0] // height, image.shape[1] // width) // 16, 1)
    return resize(to_unit(image[::step, ::step]), height, width)


def _full_range(image: Array, owner: ImageSet) -> Array:
    if image.dtype == np.uint16 and owner.is_12_bit:
        return np.divide(image, WHITE_12_BIT, dtype=np.float32)
    return image

"""Two image sets paired by id, and the checks on each pair."""

from dataclasses import dataclass

from labcapture.compare.metrics import WINDOW_PX, Normalize, match_channels, normalized_pair
from labcapture.data.imageset import ImageSet, describe_shape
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

    def normalized(self, index: int, how: Normalize) -> tuple[Floats, Floats]:
        return normalized_pair(*match_channels(*self.stored(index)), how)

"""What is shown: the set's images, and the marker patterns between them."""

import itertools
import zlib
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from labcapture.data.imageset import ImageSet
from labcapture.data.pixels import to_dmd_grey
from labcapture_calibration.proof.model import Shown
from labcapture_calibration.proof.thumbnails import components
from labcapture_calibration.record import Response
from labcapture_hardware.base.arrays import Array, Bytes, Floats

Role = Literal["image", "repeat", "marker", "black", "white", "test"]

MAX_FOREIGN = 0.15  # the share of anything else that a proved frame may hold
# Coarse and without symmetry, so that it stays visible through any blur and shows a shift in every direction.
_TEST_ROWS = ("11010011", "10011010", "01100110", "01001100", "11011001", "00110011", "10010110", "11001101")


class Slot(Shown):
    """One image or pattern in a playlist. `image` is its row in the set."""

    def __init__(self, role: Role, levels: Bytes, curve: Floats, image: int = -1) -> None:
        super().__init__(levels, curve)
        self.role, self.image = role, image
        self.identity = zlib.crc32(np.ascontiguousarray(levels).data)  # equal for identical images
        light: Array = cv2.LUT(levels, curve)
        self.components, self.mean_light = components(light), cv2.mean(light)[0]
        rows = max(int(MAX_FOREIGN * len(light)), 1)
        # A torn frame has another image at its top or its bottom.
        self.strips = np.array([components(light, slice(rows)), components(light, slice(-rows, None))])


class Slots:
    """Makes the slots of one set, for one display response curve."""

    def __init__(self, images: ImageSet, response: Response, inverse_curve: bool) -> None:
        self._images, self._inverse = images, response.inverse if inverse_curve else None
        self._light = response.light.astype(np.float32)
        self.black, self.white = self._pattern("black", [[0]]), self._pattern("white", [[1]])
        self.test = self._pattern("test", [[int(bit) for bit in row] for row in _TEST_ROWS])

    def image(self, row: int, role: Role = "image") -> Slot:
        values = to_dmd_grey(self._images.raw(row))
        levels: Array = values if self._inverse is None else cv2.LUT(values, self._inverse)
        return Slot(role, levels, self._light, row)

    @cached_property
    def markers(self) -> list[Slot]:
        """Two rows of three cells, at least half of them lit. They differ in brightness too, for very wide blurs."""
        rows = [row for row in itertools.product((0, 1), repeat=3) if any(row)]
        return [self._pattern("marker", cells) for cells in itertools.product(rows, repeat=2) if 3 <= np.sum(cells) < 6]

    def _pattern(self, role: Role, cells: object) -> Slot:
        size = self._images.shape[:2]
        levels: Array = cv2.resize(255 * np.array(cells, np.uint8), size, interpolation=cv2.INTER_NEAREST)
        return Slot(role, levels, self._light)

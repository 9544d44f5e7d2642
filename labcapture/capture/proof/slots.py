"""What is shown: the set's images, and the marker and probe patterns between them."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from labcapture.capture.proof.thumbnails import COMPONENTS, components, interference, smooth_basis
from labcapture.data.images import from_unit, to_dmd_grey
from labcapture.data.imageset import ImageSet
from labcapture_hardware.base.arrays import Array, Bytes, Floats

Role = Literal["image", "repeat", "probe", "black", "white", "test"]

PROBES = COMPONENTS**2 + 12
# Coarse and without symmetry, so that it stays visible through any blur and shows a shift in every direction.
_TEST_ROWS = ("11010011", "10011010", "01100110", "01001100", "11011001", "00110011", "10010110", "11001101")


@dataclass(frozen=True, eq=False)
class Slot:
    """One image or pattern in a playlist."""

    role: Role
    levels: Bytes  # as sent to the screen
    curve: Floats  # the intensity of each level
    components: Floats  # of the intensity that it produces
    mean_light: float
    identity: int  # equal for identical images
    image: int = -1  # its row in the set

    def light_components(self, coherence: float) -> Floats:
        """Its components, minus the loss by interference in partly coherent light."""
        return self.components - coherence * self._interference if coherence else self.components

    @cached_property
    def _interference(self) -> Floats:
        return interference(from_unit(self.curve, np.uint8)[self.levels])


class Slots:
    """Makes the slots of one set, for one display response curve."""

    def __init__(self, images: ImageSet, light: Floats, inverse: Bytes, inverse_curve: bool) -> None:
        self._images, self._inverse, self._inverse_curve = images, inverse, inverse_curve
        self._light = light.astype(np.float32)
        self._size_px = size_px = images.shape[0]
        squares = np.array([[255 * int(bit) for bit in row] for row in _TEST_ROWS], np.uint8)
        test = cv2.resize(squares, (size_px, size_px), interpolation=cv2.INTER_NEAREST)
        self.black = self._slot("black", np.zeros_like(test))
        self.white = self._slot("white", np.full_like(test, 255))
        self.test = self._slot("test", test)

    def image(self, row: int, role: Role = "image") -> Slot:
        values = to_dmd_grey(self._images.raw(row))
        return self._slot(role, cv2.LUT(values, self._inverse) if self._inverse_curve else values, row)

    def validation_images(self, count: int) -> list[Slot]:
        """Some of the set's images, to be shown as probes."""
        rows = np.random.default_rng(0).permutation(len(self._images))[:count]
        return [self.image(int(row), "probe") for row in rows]

    def probes(self) -> list[Slot]:
        """Smooth patterns that contain all components evenly, so that a few more than the unknowns are enough."""
        weights = np.linalg.qr(np.random.default_rng(0).normal(size=(PROBES, COMPONENTS**2)))[0]
        basis = smooth_basis(self._size_px)
        patterns = (basis.T @ one.reshape(COMPONENTS, -1).astype(np.float32) @ basis for one in weights)
        levels = (from_unit(0.5 + 0.25 * self._size_px * pattern, np.uint8) for pattern in patterns)
        return [self._slot("probe", cv2.LUT(one, self._inverse)) for one in levels]

    def separator(self, slot: Slot) -> Slot:
        """Black or white: the one that `slot` cannot resemble through any blur."""
        return self.black if slot.mean_light > 0.5 else self.white

    def _slot(self, role: Role, levels: Array, image: int = -1) -> Slot:
        light: Array = cv2.LUT(levels, self._light)
        identity = zlib.crc32(np.ascontiguousarray(levels).data)
        return Slot(role, levels, self._light, components(light), cv2.mean(light)[0], identity, image)

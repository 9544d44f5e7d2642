"""Small, smooth summaries of shown images and of frames.

A frame's thumbnail holds wide Gaussian averages. Whatever the PSF, each is then a smooth weighting of the shown
intensity, and so nearly a linear function of its few smoothest components.
"""

import functools
import math
from collections.abc import Callable

import cv2
import numpy as np

from labcapture_calibration.geometry import Geometry
from labcapture_hardware.base.arrays import Array, Bytes, Floats
from labcapture_hardware.devices import Roi

CELLS = 10
COMPONENTS = 12
_SIGMA = 22 / 256  # of the image's side
_PLANE_PX = 32
_CENTRES = np.linspace(0.04, 0.96, CELLS)


@functools.cache
def smooth_basis(size_px: int) -> Floats:
    """(COMPONENTS, size_px): the orthonormal rows that best span the cells' Gaussian at every shift."""
    at = (np.arange(size_px) + 0.5) / size_px
    shifted = np.exp(-0.5 * ((at - np.linspace(-0.1, 1.1, 100)[:, None]) / _SIGMA) ** 2)
    rows: Floats = np.linalg.svd(shifted, full_matrices=False)[2][:COMPONENTS]
    # Signs are fixed, so that a stored model means the same with any linear algebra library.
    return (rows * np.sign(rows[:, :1])).astype(np.float32)


def components(light: Floats, rows: slice = slice(None)) -> Floats:
    """The smoothest components of some rows of a square intensity image. All of white has a norm of about 1."""
    basis = smooth_basis(len(light))
    smooth: Floats = (basis[:, rows] @ light[rows] @ basis.T).ravel() / len(light)
    return smooth


def interference(light: Bytes) -> Floats:
    """The components of the intensity that coherent light would lose from an image, given in 256 linear levels.

    The mirrors show one bit plane at a time. Where a plane fills a fraction f of the blur, its amplitudes add up to
    f² of white instead of f. The blur's true width has little effect, so it need not be known.
    """
    lost = np.zeros((_PLANE_PX, _PLANE_PX), np.float32)
    for bit in range(8):
        plane = cv2.resize(((light >> bit) & 1).astype(np.float32), lost.shape, interpolation=cv2.INTER_AREA)
        filled = cv2.GaussianBlur(plane, (0, 0), _PLANE_PX / 20)
        lost += 2**bit / 255 * filled * (1 - filled)
    enlarged: Array = cv2.resize(lost, light.shape)
    return components(enlarged)


def cell_weights(size_px: int, shift: float) -> Floats:
    """(CELLS, COMPONENTS): along one axis, each cell's response to a sharp image moved by a fraction of its side."""
    at = (np.arange(size_px) + 0.5) / size_px + shift
    cells = np.exp(-0.5 * ((at - _CENTRES[:, None]) / _SIGMA) ** 2) / (_SIGMA * math.sqrt(2 * np.pi * size_px))
    return (cells @ smooth_basis(size_px).T).astype(np.float32)


class Thumbnailer:
    """Reduces the red sites of a frame to CELLS x CELLS averages, in DN above the dark frame."""

    def __init__(
        self,
        geometry: Geometry,
        roi: Roi,
        dark_red: Floats,
        shift_px: tuple[float, float] = (0, 0),
        linear: Callable[[Array], Array] = np.asarray,
    ) -> None:
        self._linear = linear  # undoes the camera's curve
        self._geometry, self._roi, self._dark_red, self._shift_px = geometry, roi, dark_red, shift_px
        self._halvings = max(int(math.log2(geometry.red_samples_across / 32)), 0)
        self._dark = self._shrink(dark_red)
        side = _CENTRES * geometry.image_px - 0.5
        centres = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2) + shift_px
        pitch_px = 2 << self._halvings
        at = (geometry.image_to_camera(centres) - (roi.x, roi.y)) / pitch_px
        sigma = _SIGMA * geometry.red_samples_across * 2 / pitch_px
        across = np.exp(-0.5 * ((np.arange(self._dark.shape[1]) - at[:, :1]) / sigma) ** 2)
        down = np.exp(-0.5 * ((np.arange(self._dark.shape[0]) - at[:, 1:]) / sigma) ** 2)
        self._across = (across / (2 * np.pi * sigma**2)).astype(np.float32)
        self._down = down.astype(np.float32)

    def shifted(self, shift_px: tuple[float, float]) -> "Thumbnailer":
        """The thumbnailer for an image that has drifted by `shift_px` since the calibration."""
        if shift_px == self._shift_px:
            return self
        return Thumbnailer(self._geometry, self._roi, self._dark_red, shift_px, self._linear)

    def __call__(self, red: Array) -> Floats:
        cells: Floats = ((self._down @ (self._shrink(red) - self._dark)) * self._across).sum(axis=1)
        return cells

    def _shrink(self, red: Array) -> Floats:
        small: Array = self._linear(red).astype(np.float32)
        for _ in range(self._halvings):
            small = cv2.pyrDown(small)
        return small

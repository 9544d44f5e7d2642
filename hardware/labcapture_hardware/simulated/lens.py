"""Where the image falls on the sensor. Pixel centres are whole numbers, in the image and on the sensor."""

import math

import numpy as np

from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.simulated.hidden import Hidden
from labcapture_hardware.simulated.setup import Setup


class Lens:
    """Points are complex, x + iy. An `offset` is in image pixels from the centre of the image.

    A tilted DMD is seen in perspective before the light meets the metasurface. Offsets are in that view, so the PSF
    is the same all over the sensor, and varies over the rectified image.
    """

    def __init__(self, hidden: Hidden, image_px: int, mirrors_per_pixel: int) -> None:
        self.scale = hidden.scale * mirrors_per_pixel  # camera pixels per image pixel
        self._hidden = hidden
        self._half_px = image_px / 2
        self._rotate_and_scale = self.scale * np.exp(1j * math.radians(hidden.rotation_deg))
        self._axis = complex(*hidden.lens_axis) * self._half_px
        keystone, towards = hidden.rough.keystone, np.exp(1j * math.radians(hidden.rough.keystone_deg))
        self.tilt = complex(keystone / (2 + keystone) * towards / self._half_px)  # relative distance, per image pixel

    def in_perspective(self, on_dmd: Array) -> Array:
        offset: Array = on_dmd / (1 + (on_dmd * self.tilt.conjugate()).real)
        return offset

    def on_dmd(self, offset: Array) -> Array:
        point: Array = offset / (1 - (offset * self.tilt.conjugate()).real)
        return point

    def to_offset(self, sensor: Array, setup: Setup) -> Array:
        apparent = (sensor - complex(*self._hidden.centre_px) - complex(*setup.bump_px)) / self._rotate_and_scale
        apparent = -apparent.conj() if self._hidden.mirrored else apparent
        offset: Array = apparent - self._distortion(apparent) - self._shift(setup)
        return offset

    def to_sensor(self, offset: Array, setup: Setup) -> Array:
        apparent = offset = offset + self._shift(setup)
        for _ in range(8):
            apparent = offset + self._distortion(apparent)
        apparent = -apparent.conj() if self._hidden.mirrored else apparent
        sensor: Array = apparent * self._rotate_and_scale + complex(*self._hidden.centre_px) + complex(*setup.bump_px)
        return sensor

    def image_to_camera(self, points: Floats, setup: Setup) -> Floats:
        offset = np.asarray(points, float) @ np.array([1, 1j]) - (self._half_px - 0.5) * (1 + 1j)
        sensor = self.to_sensor(self.in_perspective(offset), setup)
        return np.stack([sensor.real, sensor.imag], axis=-1)

    def _distortion(self, apparent: Array) -> Array:
        radial = apparent - self._axis
        squared = (radial.real**2 + radial.imag**2) / self._half_px**2
        displacement: Array = radial * (self._hidden.distortion * np.minimum(squared, 16))
        return displacement

    def _shift(self, setup: Setup) -> complex:
        """The metasurface's substrate is a slight wedge, which moves all the light that passes it."""
        return complex(*self._hidden.shift_px) if "metasurface" in setup.inserted else 0j

"""The bench's own point-spread function, in the upright image frame, and convolution with it."""

import math
from collections.abc import Callable, Mapping

import cv2
import numpy as np
from scipy import fft

from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.simulated.hidden import Hidden
from labcapture_hardware.simulated.jones import beams
from labcapture_hardware.simulated.setup import Setup

# (Zernike error in rad or None, handedness) -> a centred PSF in image pixels that sums to the light that it carries.
Optics = Callable[[Floats | None, int], Floats]
OpticsBySample = Optics | Mapping[str, Optics]  # a single one is that of a bench with no samples

LENS_BLUR_PX = 0.5
NEGLIGIBLE = 1e-3  # a blurred beam with less than this share of the light is left out


class Kernel:
    """Sharp and blurred light together, through the lens. It sums to the bench's throughput."""

    def __init__(self, taps: Array, sharp: float) -> None:
        self.taps = taps
        self.reach_px = len(taps) // 2
        self.throughput = float(taps.sum())
        self.sharp_share = sharp / self.throughput
        self._spectra: dict[tuple[int, int], Array] = {}

    def convolve(self, image: Array, rows: range, columns: range) -> Floats:
        """A window of the linear convolution, in the image's own indices. Only that window is free of wrap-around."""
        height, width = size = (self._length(rows, image.shape[0]), self._length(columns, image.shape[1]))
        if size not in self._spectra:
            self._spectra = {size: fft.rfft2(self.taps, size)}
        spectrum = fft.fft(fft.rfft(image, width), height, axis=0, overwrite_x=True)
        spectrum *= self._spectra[size]
        wanted = fft.ifft(spectrum, axis=0, overwrite_x=True)[rows.start + self.reach_px : rows.stop + self.reach_px]
        window: Floats = fft.irfft(wanted, width)[:, columns.start + self.reach_px : columns.stop + self.reach_px]
        return window

    def _length(self, window: range, side: int) -> int:
        return int(fft.next_fast_len(max(window.stop, side - window.start) + self.reach_px, real=True))


class Kernels:
    def __init__(self, hidden: Hidden, optics: Optics | None, camera_px_per_pixel: float) -> None:
        self._hidden, self._optics = hidden, optics
        # Bilinear sampling models a camera pixel no larger than an image pixel; a larger one blurs more.
        self._blur_px = math.sqrt(LENS_BLUR_PX**2 + max(camera_px_per_pixel**-2 - 1, 0) / 12)
        self._psfs: dict[tuple[int, float], Floats] = {}
        self._last: tuple[object, Kernel] | None = None

    def of(self, setup: Setup) -> Kernel:
        key = (setup.dials_deg, setup.inserted, setup.defocus_px, setup.decentre, setup.seat_deg)
        last = self._last
        if last is None or last[0] != key:
            last = self._last = key, self._build(setup)
        return last[1]

    def psf(self, handedness: int, seat_deg: float = 0.0) -> Floats:
        """The PSF as fabricated: the design with its errors, optionally mirrored in x, then rotated from x to y."""
        if self._optics is None:
            raise InputError("This simulated bench was given no optics for its metasurface.")
        if (handedness, seat_deg) not in self._psfs:
            psf = np.asarray(self._optics(self._hidden.zernike_error_rad, handedness), np.float32)
            psf = np.ascontiguousarray(psf[:, ::-1] if self._hidden.psf_mirrored else psf)
            matrix = cv2.getRotationMatrix2D((len(psf) // 2, len(psf) // 2), -self._hidden.psf_turn_deg - seat_deg, 1.0)
            turned = cv2.warpAffine(psf, matrix, psf.shape, flags=cv2.INTER_CUBIC)
            self._psfs[handedness, seat_deg] = np.maximum(turned, 0)
        return self._psfs[handedness, seat_deg]

    def _build(self, setup: Setup) -> Kernel:
        light = beams(self._hidden, setup)
        blur_px = math.hypot(self._blur_px, setup.defocus_px)
        sharp = light.sharp + (light.scattered * float(self.psf(1).sum()) if light.scattered else 0.0)
        threshold = NEGLIGIBLE * (sharp + light.as_designed + light.opposite)
        converted = {1: light.as_designed, -1: light.opposite}
        blurred = [power * self.psf(hand, setup.seat_deg) for hand, power in converted.items() if power > threshold]
        taps = np.sum(blurred, axis=0) if blurred else np.zeros((1, 1), np.float32)
        taps = np.pad(taps, max(math.ceil(4 * blur_px) + 1 - len(taps) // 2, 0))
        taps[len(taps) // 2, len(taps) // 2] += sharp
        return Kernel(cv2.GaussianBlur(taps, (0, 0), blur_px, borderType=cv2.BORDER_CONSTANT), sharp)

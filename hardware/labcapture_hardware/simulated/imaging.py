"""Rendering the light on a region of the sensor from the mirrors' states, in seconds of the nominal white."""

import math
from functools import lru_cache

import cv2
import numpy as np

from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import Roi
from labcapture_hardware.simulated.exposure import Exposure
from labcapture_hardware.simulated.hidden import Hidden
from labcapture_hardware.simulated.kernel import Kernel, Kernels, Optics
from labcapture_hardware.simulated.lens import Lens
from labcapture_hardware.simulated.setup import Setup

NON_UNIFORMITY = 0.2  # the darkest corner has this much less light than the brightest point
STRAY = 0.01  # of white, scattered by the DMD whatever it shows
GLARE = 0.003  # of the image's mean, scattered by the lenses
GHOST = 0.004  # a reflection, rotated by 180 degrees, which no shift-invariant PSF can describe
HAZE_PX = 700.0  # width of the scattered light on the sensor
CACHE_TOLERANCE = 3e-4  # exposures whose planes differ by less than this share one rendering


class _View:
    """The part of a region that the image's light can reach, and the image point at each of its pixels."""

    def __init__(self, lens: Lens, setup: Setup, roi: Roi, shape: tuple[int, ...], reach_px: int) -> None:
        half = complex(shape[1] - 1, shape[0] - 1) / 2
        grid = np.linspace(-1, 1, 5)
        outline = lens.to_sensor(grid * (half.real + reach_px) + 1j * grid[:, None] * (half.imag + reach_px), setup)
        xs, ys = _span(outline.real - roi.x, 0, roi.width), _span(outline.imag - roi.y, 0, roi.height)
        self.area = np.s_[ys.start : ys.stop, xs.start : xs.stop]
        self.rows = self.columns = range(0)
        if xs and ys:
            source = lens.to_offset(np.array(xs) + roi.x + 1j * (np.array(ys)[:, None] + roi.y), setup) + half
            self.columns = _span(source.real, -reach_px, shape[1] + reach_px)
            self.rows = _span(source.imag, -reach_px, shape[0] + reach_px)
            self.x = (source.real - self.columns.start).astype(np.float32)
            self.y = (source.imag - self.rows.start).astype(np.float32)


def _span(values: Floats, low: int, high: int) -> range:
    return range(max(math.floor(values.min()) - 1, low), min(math.ceil(values.max()) + 2, high))


class Imaging:
    def __init__(
        self, hidden: Hidden, optics: Optics | None, image_px: int, mirrors_per_pixel: int, coherence: float
    ) -> None:
        self.lens = Lens(hidden, image_px, mirrors_per_pixel)
        self.kernels = Kernels(hidden, optics, self.lens.scale)
        self.illumination = lru_cache(maxsize=2)(self._illumination)
        self._haze = lru_cache(maxsize=2)(self._make_haze)
        self._hidden, self._image_px, self._coherence = hidden, image_px, coherence
        self._views: dict[object, _View] = {}
        self._last: tuple[object, Floats, Floats] | None = None

    def light(self, exposure: Exposure, roi: Roi) -> Floats:
        """The caller must not change the result, because the next exposure of the same image reuses it."""
        setup = exposure.setup
        kernel = self.kernels.of(setup)
        key = (list(exposure.on_s), kernel, setup.bump_px, roi)
        times_s = np.concatenate([[exposure.duration_s, exposure.flipping_s], *exposure.on_s.values()])
        last = self._last
        if last is None or last[0] != key or np.abs(last[1] - times_s).sum() > CACHE_TOLERANCE * exposure.duration_s:
            last = self._last = key, times_s, self._render(exposure, roi, kernel)
        return last[2]

    def _render(self, exposure: Exposure, roi: Roi, kernel: Kernel) -> Floats:
        diffuse_s = STRAY * exposure.duration_s + exposure.flipping_s / 2
        images: dict[tuple[int, ...], Array] = {}
        for (frame, planes), planes_s in exposure.on_s.items():
            levels_s = (planes.bits @ planes_s).astype(np.float32)
            diffuse_s += float(levels_s[0])  # in limited range, black is grey over the whole DMD
            if frame.pixels.any():
                shape, image = frame.pixels.shape, cv2.LUT(frame.pixels, levels_s - levels_s[0])
                images[shape] = images[shape] + image if shape in images else image
        diffuse_s += GLARE * sum(float(image.sum()) for image in images.values()) / self._image_px**2
        light = self._haze(roi) * np.float32(diffuse_s * kernel.throughput)
        for shape, image in images.items():
            view = self._view(exposure.setup, roi, shape, kernel.reach_px)
            if view.rows and view.columns:
                blurred = self._blur(image, kernel, view)
                if self._coherence:
                    blurred = blurred - self._coherence * self._coherent_loss(exposure, shape, kernel, view)
                light[view.area] += cv2.remap(blurred, view.x, view.y, cv2.INTER_LINEAR)
        return light

    def _blur(self, image: Array, kernel: Kernel, view: _View) -> Floats:
        image = image * self.illumination(image.shape)
        return kernel.convolve(cv2.scaleAdd(cv2.flip(image, -1), GHOST, image), view.rows, view.columns)

    def _coherent_loss(self, exposure: Exposure, shape: tuple[int, ...], kernel: Kernel, view: _View) -> Floats:
        """Coherent light adds in amplitude: where a plane fills a share f of the blur, it gives f² of white, not f."""
        white = self._blur(np.ones(shape, np.float32), kernel, view)
        white = np.maximum(white, 1e-4 * kernel.throughput)
        loss = np.zeros_like(white)
        for (frame, planes), planes_s in exposure.on_s.items():
            if frame.pixels.shape != shape:
                continue
            # Planes with the same mask, as in a black and white image, need only one convolution.
            levels = np.unique(frame.pixels)
            _, firsts, groups = np.unique(planes.bits[levels], axis=1, return_index=True, return_inverse=True)
            for plane, time_s in zip(firsts, np.bincount(groups.ravel(), planes_s), strict=True):
                blurred = self._blur(cv2.LUT(frame.pixels, planes.bits[:, plane].astype(np.float32)), kernel, view)
                loss += np.float32(time_s) * blurred * (1 - blurred / white)
        return loss

    def _view(self, setup: Setup, roi: Roi, shape: tuple[int, ...], reach_px: int) -> _View:
        key = (setup.bump_px, "metasurface" in setup.inserted, roi, shape, reach_px)
        if key not in self._views:
            self._views = dict(list(self._views.items())[-2:]) | {key: _View(self.lens, setup, roi, shape, reach_px)}
        return self._views[key]

    def _illumination(self, shape: tuple[int, ...]) -> Floats:
        """A Gaussian beam, off centre."""
        centre_x, centre_y = self._hidden.beam_centre
        y, x = ((np.arange(side) - (side - 1) / 2) / (self._image_px / 2) for side in shape)
        darkest = (1 + abs(centre_x)) ** 2 + (1 + abs(centre_y)) ** 2
        beam: Floats = (1 - NON_UNIFORMITY) ** (((x - centre_x) ** 2 + (y[:, None] - centre_y) ** 2) / darkest)
        return beam.astype(np.float32)

    def _make_haze(self, roi: Roi) -> Floats:
        x = np.arange(roi.x, roi.x + roi.width) - self._hidden.centre_px[0]
        y = np.arange(roi.y, roi.y + roi.height) - self._hidden.centre_px[1]
        down, across = (np.exp(-0.5 * (offset / HAZE_PX) ** 2).astype(np.float32) for offset in (y, x))
        return np.outer(down, across)

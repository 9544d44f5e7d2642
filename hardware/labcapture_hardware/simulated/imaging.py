"""Rendering the light on a region of the sensor from the mirrors' states, in seconds of the nominal white."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import xxhash

from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import Roi
from labcapture_hardware.simulated.exposure import Exposure
from labcapture_hardware.simulated.hidden import Hidden
from labcapture_hardware.simulated.kernel import Kernel, Kernels, Optics
from labcapture_hardware.simulated.lens import Lens
from labcapture_hardware.simulated.setup import Setup

STRAY = 0.01  # of white, scattered by the DMD whatever it shows
GLARE = 0.003  # of the image's mean, scattered by the lenses
GHOST = 0.004  # a reflection, rotated by 180 degrees, which no shift-invariant PSF can describe
HAZE_PX = 700.0  # width of the scattered light on the sensor
CACHE_TOLERANCE = 3e-4  # exposures whose planes differ by less than this share one rendering
_LAYERS_KEPT = 8


class _View:
    """The part of a region that the image's light can reach, and the image point at each of its pixels."""

    def __init__(self, lens: Lens, setup: Setup, roi: Roi, shape: tuple[int, ...], reach_px: int) -> None:
        half = self.half = complex(shape[1] - 1, shape[0] - 1) / 2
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


@dataclass
class _Rendering:
    """All that exposures of the same image share. Vibration moves the `layers` before they are added to the rest."""

    key: object
    times_s: Floats
    still: Floats
    layers: list[tuple[_View, Floats]]

    def shaken(self, shake_px: tuple[float, float]) -> Floats:
        light = self.still.copy() if self.layers else self.still
        for view, layer in self.layers:
            x, y = view.x - shake_px[0], view.y - shake_px[1]
            light[view.area] += cv2.remap(layer, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return light


class Imaging:
    def __init__(
        self, hidden: Hidden, optics: Optics | None, image_px: int, mirrors_per_pixel: int, coherence: float
    ) -> None:
        self.lens = Lens(hidden, image_px, mirrors_per_pixel)
        self.kernels = Kernels(hidden, optics, self.lens.scale)
        self.illumination = lru_cache(maxsize=2)(self._illumination)
        self._haze = lru_cache(maxsize=2)(self._make_haze)
        self._spot = lru_cache(maxsize=2)(self._make_spot)
        self._tilted = lru_cache(maxsize=2)(self._make_tilted)
        self._rough = hidden.rough
        self._hidden, self._image_px, self._coherence = hidden, image_px, coherence
        self._views: dict[object, _View] = {}
        self._layers: dict[object, Floats] = {}  # the most recently used comes last
        self._last: _Rendering | None = None

    def light(self, exposure: Exposure, roi: Roi) -> Floats:
        """The caller must not change the result, because the next exposure of the same image reuses it."""
        setup = exposure.setup
        kernel = self.kernels.of(setup)
        key = (list(exposure.on_s), kernel, setup.bump_px, roi)
        times_s = np.concatenate([[exposure.duration_s, exposure.flipping_s], *exposure.on_s.values()])
        last = self._last
        if last is None or last.key != key or np.abs(last.times_s - times_s).sum() > CACHE_TOLERANCE * times_s[0]:
            last = self._last = _Rendering(key, times_s, *self._render(exposure, roi, kernel))
        return last.shaken(exposure.shake_px)

    def hot_spot(self, offset: Array) -> Floats:
        """The added light at complex offsets from the image's centre, relative to the image's mean on the sensor.

        It is light that left the picture's path, so no state blurs it, and each passes as much of it as of the picture.
        """
        rough = self._rough
        distance = np.abs(offset / (self._image_px / 2) - complex(*rough.hot_spot_centre)) / rough.hot_spot_sigma
        spot: Floats = rough.hot_spot * np.exp(-0.5 * np.minimum(distance, 10) ** 2)
        return spot

    def _render(self, exposure: Exposure, roi: Roi, kernel: Kernel) -> tuple[Floats, list[tuple[_View, Floats]]]:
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
        layers = []
        for shape, image in images.items():
            seen_shape = self._tilted(shape)[0].shape if self.lens.tilt else shape
            view = self._view(exposure.setup, roi, seen_shape, kernel.reach_px)
            if not (view.rows and view.columns and (peak_s := float(np.abs(image).max()))):
                continue
            # Light is linear in time, so white, every grey and every exposure of a two-level pattern share one layer.
            image = image / np.float32(peak_s)
            key = None if self._coherence else (kernel, view, shape, xxhash.xxh3_128_digest(image.data))
            layer = self._layers.pop(key, None)
            if layer is None:
                layer = self._layer(image, peak_s, exposure, kernel, view)
            if key:
                self._layers = dict(list(self._layers.items())[1 - _LAYERS_KEPT :]) | {key: layer}
            if self._rough.vibration_px:
                layers.append((view, layer * np.float32(peak_s)))
            else:
                cv2.scaleAdd(layer, peak_s, light[view.area], light[view.area])
        return light, layers

    def _layer(self, image: Array, peak_s: float, exposure: Exposure, kernel: Kernel, view: _View) -> Floats:
        """The light of an image in units of `peak_s`: on the sensor, unless vibration has yet to move it."""
        blurred = self._blur(image, kernel, view)
        if self._coherence:
            blurred = blurred - self._coherence / peak_s * self._coherent_loss(exposure, image.shape, kernel, view)
        if self._rough.hot_spot:
            mean = float(np.vdot(image, self.illumination(image.shape))) / self._image_px**2 * kernel.throughput
            blurred = blurred + np.float32(mean) * self._spot(view)
        return blurred if self._rough.vibration_px else np.asarray(cv2.remap(blurred, view.x, view.y, cv2.INTER_LINEAR))

    def _blur(self, image: Array, kernel: Kernel, view: _View) -> Floats:
        image = image * self.illumination(image.shape)
        if self.lens.tilt:
            image = cv2.remap(image, *self._tilted(image.shape), cv2.INTER_LINEAR)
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
        beam: Floats = self._rough.beam_corner ** (((x - centre_x) ** 2 + (y[:, None] - centre_y) ** 2) / darkest)
        return beam.astype(np.float32)

    def _make_tilted(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The point of an image that is seen at each pixel of a larger one, which has the same centre."""
        half = complex(shape[1] - 1, shape[0] - 1) / 2
        corners = self.lens.in_perspective(np.array([half, -half, half.conjugate(), -half.conjugate()]))
        more_x, more_y = math.ceil(max(abs(corners.real)) - half.real), math.ceil(max(abs(corners.imag)) - half.imag)
        x, y = np.arange(-more_x - 2, shape[1] + more_x + 2), np.arange(-more_y - 2, shape[0] + more_y + 2)
        source = self.lens.on_dmd(x + 1j * y[:, None] - half) + half
        return source.real.astype(np.float32), source.imag.astype(np.float32)

    def _make_spot(self, view: _View) -> Floats:
        return self.hot_spot(np.array(view.columns) + 1j * np.array(view.rows)[:, None] - view.half).astype(np.float32)

    def _make_haze(self, roi: Roi) -> Floats:
        x = np.arange(roi.x, roi.x + roi.width) - self._hidden.centre_px[0]
        y = np.arange(roi.y, roi.y + roi.height) - self._hidden.centre_px[1]
        down, across = (np.exp(-0.5 * (offset / HAZE_PX) ** 2).astype(np.float32) for offset in (y, x))
        return np.outer(down, across)

"""A Sony IMX392 colour sensor under red light: Bayer sites, shot and read noise, hot pixels and uneven gain."""

from functools import cache, cached_property, lru_cache

import cv2
import numpy as np

from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import FULL_SCALE_DN, Roi
from labcapture_hardware.simulated.hidden import SENSOR_PX
from labcapture_hardware.simulated.roughness import Roughness

ELECTRONS_PER_DN = 2.6
READ_NOISE_E = 3.0
WHITE_E_PER_S = 0.78 * FULL_SCALE_DN * ELECTRONS_PER_DN * 60  # with stray light and black level, 80% in 1/60 s
BAYER_AT_633_NM = ((1.0, 0.10 / 0.45), (0.10 / 0.45, 0.03 / 0.45))  # placeholders: Basler publishes no figures
UNEVEN_GAIN = 0.003
HOT_PIXELS = 400
HOT_E_PER_S = (2e4, 1e6)
_STARTS = 2**20


@cache
def _normal_pool() -> tuple[Floats, Floats]:
    """Drawing normal numbers would cost more than the rest of a frame, so each frame takes a slice of one pool."""
    normal = np.random.default_rng(0).standard_normal(SENSOR_PX[0] * SENSOR_PX[1] + _STARTS, np.float32)
    return normal, (normal * normal - 1) / np.float32(6)


class Sensor:
    def __init__(self, seed: int, noise: np.random.Generator, rough: Roughness, monochrome: bool) -> None:
        rng = np.random.default_rng([seed, 3])
        self.hot_pixels = np.unique(rng.integers(0, SENSOR_PX, (HOT_PIXELS, 2)), axis=0)  # x, y
        self.hot_e_per_s = HOT_E_PER_S[0] * (HOT_E_PER_S[1] / HOT_E_PER_S[0]) ** rng.random(len(self.hot_pixels))
        self._seed, self._noise, self._rough, self._monochrome = seed, noise, rough, monochrome
        self._region = lru_cache(maxsize=2)(self._crop)

    def electrons(self, light_s: Floats, strength: float, room_light_s: float, duration_s: float, roi: Roi) -> Floats:
        """The noisy charge. `light_s` times `strength` is in seconds of the nominal white; room light is colourless."""
        efficiency, hot, hot_e_per_s = self._region(roi)
        mean: Array = cv2.multiply(light_s, efficiency, scale=strength * WHITE_E_PER_S)
        if room_light_s:
            mean += np.float32(room_light_s * WHITE_E_PER_S)
        mean[hot] += hot_e_per_s * duration_s
        cv2.threshold(mean, 0, 0, cv2.THRESH_TOZERO, mean)
        start = self._noise.integers(_STARTS)
        normal, skew = (pool[start : start + mean.size].reshape(mean.shape) for pool in _normal_pool())
        variance = mean + np.float32(READ_NOISE_E**2)
        # The Cornish-Fisher term gives the noise Poisson's skew, which matters below about 30 electrons.
        cv2.accumulateProduct(cv2.divide(mean, variance), skew, mean)
        cv2.accumulateProduct(cv2.sqrt(variance, variance), normal, mean)
        return mean

    @cached_property
    def gain(self) -> Floats:
        """What dust and fringes leave of the light, over the whole sensor."""
        return self._rough.sensor_gain(*SENSOR_PX)

    @cached_property
    def _efficiency(self) -> Floats:
        width, height = SENSOR_PX
        spread = np.random.default_rng([self._seed, 4]).random((height, width), np.float32) - np.float32(0.5)
        efficiency: Array = 1 + np.float32(UNEVEN_GAIN * 12**0.5) * spread
        if not self._monochrome:
            efficiency *= np.tile(np.array(BAYER_AT_633_NM, np.float32), (height // 2, width // 2))
        if self._rough.dust or self._rough.fringes:
            efficiency *= self.gain
        return efficiency

    def _crop(self, roi: Roi) -> tuple[Floats, tuple[Array, Array], Floats]:
        x, y = (self.hot_pixels - (roi.x, roi.y)).T
        inside = (x >= 0) & (x < roi.width) & (y >= 0) & (y < roi.height)
        efficiency = np.ascontiguousarray(self._efficiency[roi.y : roi.y + roi.height, roi.x : roi.x + roi.width])
        return efficiency, (y[inside], x[inside]), self.hot_e_per_s[inside]

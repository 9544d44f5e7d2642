"""The pairs at one resolution, the state of a fit to them, and what that state leaves unexplained."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from labcapture.data.pixels import resize
from labcapture.optics.blur import Blur
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.fitting.psf_fit import PsfFit
from labcapture.twin.fitting.smooth_parts import Fields, Shape, SmoothParts
from labcapture_hardware.base.arrays import Array, Floats

_FIXED_GAINS, _MIN_GAIN_WEIGHT, _MAX_GAIN_WEIGHT = 1e3, 1e-4, 1.0
_INDEPENDENT_AREAS = 30  # of one residual, since model errors are broad
_THUMBNAIL_PX = 64
_BATCH = 16
_RIDGE = 0.3
_BLURRED_SHARPNESS = 0.02  # the sum of squares, on thumbnails, of a PSF that obscures an image
_CORE_DENSITY = 8.0  # relative to a PSF that is spread evenly over one frame
_MIN_VARIANCE = 1e-6


@dataclass(frozen=True)
class Level:
    """Captures over the frame, with a mean of 1. `displayed(response)(index)` is a source's light on their grid."""

    captures: Floats
    displayed: Callable[[Floats], Callable[[int], Floats]]
    mask: Floats  # 0 where the captures are not fitted

    def __len__(self) -> int:
        return len(self.captures)

    @property
    def shape(self) -> Shape:
        return tuple(self.mask.shape)


@dataclass(frozen=True)
class State:
    """Each image has its own gain, so that a drifting LED does not bias the fit."""

    level: Level
    parts: SmoothParts
    values: Array
    kernel: Floats  # centred, and reaching across the whole frame
    gain_weight: float = _FIXED_GAINS  # how strongly each gain is pulled to 1
    pattern: Floats | None = None  # what each pixel adds to the relative gain, to the spot and to the black level

    @cached_property
    def smooth(self) -> Fields:
        return self.parts.fields(self.values, self.level.shape)

    @cached_property
    def fields(self) -> Fields:
        """With the pattern. Dust is on the sensor, so it dims the hot spot too."""
        smooth = self.smooth
        if self.pattern is None:
            return smooth
        gain, spot, black = self.pattern
        return replace(
            smooth,
            vignetting=smooth.vignetting * (1 + gain),
            spot_profile=smooth.spot_profile * (1 + gain),
            spot=smooth.spot * (1 + gain) + spot,
            black=smooth.black + smooth.steady_spot * gain + black,
            steady_spot=smooth.steady_spot * (1 + gain) + black,
        )

    @cached_property
    def outcome(self) -> "Outcome":
        level, fields = self.level, self.fields
        blur, displayed = Blur(self.kernel, level.shape), level.displayed(fields.response)
        vignetting, spot = fields.vignetting * level.mask, fields.spot * level.mask
        found = Outcome(*np.empty((2, *level.captures.shape), np.float32), *np.empty((2, len(level)), np.float32))

        def fill(first: int) -> None:
            for index in range(first, min(first + _BATCH, len(level))):
                shown = displayed(index)
                brightness = _mean_product(shown, fields.spot_weights)
                blurred = np.multiply(blur(shown * fields.illumination), vignetting, out=found.blurred[index])
                light, above_black = blurred + brightness * spot, (level.captures[index] - fields.black) * level.mask
                weight = self.gain_weight
                gain = (_mean_product(light, above_black) + weight) / (_mean_product(light, light) + weight)
                np.subtract(above_black, gain * light, out=found.residuals[index])
                found.gains[index], found.brightness[index] = gain, brightness

        list(map_in_threads(fill, range(0, len(level), _BATCH)))
        return found

    @cached_property
    def variance(self) -> float:
        """Of the residuals' thumbnails. It sets the strength of all priors."""
        shape = thumbnail_shape(self.parts.frame_shape)
        squares = [np.square(resize(one, *shape)).mean() for one in self.outcome.residuals]
        return max(float(np.mean(squares)), _MIN_VARIANCE)

    def with_fitted_gains(self) -> "State":
        """The gains may scatter as much as they are found to. Steady light then tells more about the other parts."""
        if self.gain_weight == _FIXED_GAINS:
            return replace(self, gain_weight=_MIN_GAIN_WEIGHT)
        scatter = float(self.outcome.gains.var()) * (1 + self.gain_weight) ** 2
        weight = self.variance / _INDEPENDENT_AREAS / max(scatter, 1e-12)
        return replace(self, gain_weight=min(max(weight, _MIN_GAIN_WEIGHT), _MAX_GAIN_WEIGHT))

    def ridge(self, shape: Shape) -> float:
        """The weight of a PSF's sum of squares on a grid. It is less for more pairs, and for a sharp PSF."""
        sharpness = float(np.square(kernel_on(self.kernel, thumbnail_shape(self.parts.frame_shape))).sum())
        return _RIDGE * self.variance * math.prod(shape) / len(self.level) / max(sharpness / _BLURRED_SHARPNESS, 1)

    def core(self, kernel: Floats) -> Floats:
        """Near 1 where a kernel is bright, else near 0. The ridge is for the faint rest: it would flatten a core."""
        pixels = (kernel.shape[0] // 2 + 1) * (kernel.shape[1] // 2 + 1)
        sigma_px = math.sqrt(pixels / math.prod(thumbnail_shape(self.parts.frame_shape)))
        squares = np.square(cv2.GaussianBlur(kernel, (0, 0), sigma_px).clip(0) * pixels)
        return np.asarray(squares / (squares + _CORE_DENSITY**2))

    def psf_fit(self, reach: tuple[int, int]) -> PsfFit:
        fields, gains, level = self.fields, self.outcome.gains, self.level
        displayed = level.displayed(fields.response)

        def light(index: int) -> Floats:
            return np.asarray(displayed(index) * fields.illumination * gains[index])

        return PsfFit(light, len(level), fields.vignetting * level.mask, reach, self.ridge(level.shape))


@dataclass(frozen=True)
class Outcome:
    """For each pair: capture = gain * (blurred + brightness * spot) + black + residual."""

    blurred: Floats
    residuals: Floats
    gains: Floats
    brightness: Floats


def thumbnail_shape(frame_shape: Shape) -> tuple[int, int]:
    """Even in both axes, so that it can be halved again."""
    scale = min(_THUMBNAIL_PX / math.sqrt(math.prod(frame_shape)), 1)
    height, width = (2 * max(int(side * scale / 2 + 1e-6), 4) for side in frame_shape)
    return height, width


def kernel_offsets(side: int) -> Floats:
    """Those of a kernel's rows or columns, in frames of `side` pixels."""
    return np.arange(1 - side, side) / side


def kernel_on(kernel: Floats, shape: Shape) -> Floats:
    """A kernel's effect on a coarser grid over the same frame, for images that are flat within each of its cells."""
    rows, columns = (
        (1 - abs(kernel_offsets(new)[:, None] - kernel_offsets(old // 2 + 1)) * new).clip(0).astype(np.float32)
        for old, new in zip(kernel.shape[-2:], shape, strict=True)
    )
    return np.asarray(rows @ kernel @ columns.T)


def _mean_product(a: Floats, b: Floats) -> float:
    return float(np.einsum("ij,ij->", a, b)) / a.size

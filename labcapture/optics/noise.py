"""Shot and read noise, for NumPy arrays and torch tensors alike. It is never clipped, so the mean stays unbiased."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import Field

from labcapture.data.lab_record import LabRecord
from labcapture.data.noise_record import Noise
from labcapture.data.provenance import Provenance
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor

Images = TypeVar("Images", Floats, "Tensor")

_MIN_VARIANCE = 1e-20  # a square root has no gradient at 0
_MAX_GRAIN_PX = 64.0


class SensorSettings(Settings):
    """The camera's noise. By default, white fills 80% of a full well of 10,000 electrons."""

    white_electrons: float = Field(default=8000, ge=1, description="Signal of the brightest pixel of a white frame.")
    read_noise_electrons: float = Field(default=3, ge=0, description="Standard deviation of a dark pixel.")

    def noise(self, white: float = 1.0) -> Noise:
        """For images in which the brightest pixel of a white frame has the value `white`."""
        electron = white / self.white_electrons
        return Noise(floor=(self.read_noise_electrons * electron) ** 2, slope=electron)


def lab_noise(lab: LabRecord | None, size_px: int, scale: float = 1.0) -> Noise | None:
    """That of a lab set whose images are `size_px` wide, after multiplying them by `scale`. None if not measured."""
    if lab is None or lab.shot_variance is None or lab.read_variance is None:
        return None
    floor, slope = max(lab.read_variance, 0), max(lab.shot_variance, 0)
    return Noise(floor=floor, slope=slope, grain_px=grain_px(lab, size_px)).scaled(scale)


def grain_px(lab: LabRecord | None, size_px: int) -> float:
    """The distance between the camera's samples in a lab set's images, or 1 if that is finer than their pixels."""
    if lab is None or not lab.red_samples_across:
        return 1.0
    samples = lab.red_samples_across * (1 + 2 * lab.halo_px / lab.source_px)
    return round(min(max(size_px / samples, 1.0), _MAX_GRAIN_PX), 3)


def missing_noise(provenance: Provenance) -> Noise | None:
    """The noise that a camera would add to a noise-free simulated set. None for any other set."""
    if provenance.kind != "simulation" or provenance.noise_seed is not None:
        return None
    lab = provenance.lab  # version 1 records no noise
    grain = {"grain_px": grain_px(lab, lab.source_px)} if lab else {}
    return provenance.noise or SensorSettings().noise().model_copy(update=grain)


def variance(images: Images, noise: Noise) -> Images:
    found: Images = noise.floor + noise.slope * images.clip(0)
    return found


def with_noise(images: Images, noise: Noise, normal: Callable[[tuple[int, ...]], Images]) -> Images:
    """`normal(shape)` draws standard normal values. With a grain, the last two axes are the rows and columns."""
    weights = grain_weights(noise.grain_px)
    *others, height, width = images.shape
    drawn: Any = normal((*others, height + len(weights) - 1, width + len(weights) - 1))
    if len(weights) > 1:
        drawn = sum(weight * drawn[..., start : start + height, :] for start, weight in enumerate(weights))
        drawn = sum(weight * drawn[..., start : start + width] for start, weight in enumerate(weights))
    noisy: Images = images + variance(images, noise).clip(_MIN_VARIANCE) ** 0.5 * drawn
    return noisy


def grain_weights(grain_px: float) -> list[float]:
    """The kernel of linear interpolation, scaled to keep a pixel's variance."""
    reach = math.ceil(grain_px) - 1
    weights = [1 - abs(offset) / grain_px for offset in range(-reach, reach + 1)]
    return [weight / math.hypot(*weights) for weight in weights]

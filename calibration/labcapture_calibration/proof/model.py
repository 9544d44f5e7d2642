"""A linear map from a shown image to its frame's thumbnail. It needs no PSF."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from labcapture_calibration.proof.thumbnails import components, interference
from labcapture_calibration.stored import Stored
from labcapture_hardware.base.arrays import Bytes, Floats
from labcapture_hardware.base.settings import Settings

MAX_ERROR = 0.04  # of white; beyond it, no two images can be told apart
MAX_SLIGHT_CHANGE = 0.025  # of white, in any one cell: less than a notification or room light adds
MIN_ERROR = 0.00075  # what a frame must be allowed, for slow drift
_GAIN_SPREAD = 0.01  # how far one frame's light level may differ from its neighbours', with a steady LED


def rms(cells: Floats) -> Floats:
    root: Floats = np.sqrt(np.mean(np.square(cells), axis=-1))
    return root


def fit_gain(seen: Floats, expected: Floats) -> Floats:
    gain: Floats = (seen * expected).sum(axis=-1) / np.maximum(np.square(expected).sum(axis=-1), 1e-12)
    return gain


def fit_map(components: Floats, thumbnails: Floats, ridge: float = 1e-5) -> Floats:
    inputs = components.astype(np.float64)
    normal = inputs.T @ inputs + ridge * np.eye(inputs.shape[1])
    return np.linalg.solve(normal, inputs.T @ thumbnails).astype(np.float32)


class Shown:
    """An image as it is sent to the screen. `curve` is the intensity of each of the 256 levels."""

    def __init__(self, levels: Bytes, curve: Floats) -> None:
        self.levels, self.curve = levels, curve

    @cached_property
    def components(self) -> Floats:
        return components(self.curve.take(self.levels))

    @cached_property
    def interference(self) -> Floats:
        return interference(np.rint(255 * self.curve).astype(np.uint8).take(self.levels))


class ProofModel(Settings):
    """In units of the mean of white's thumbnail."""

    matrix: Stored = np.empty(0)  # (components, cells)
    error: float  # the typical RMS residual of a good frame: noise, and what the map cannot represent
    coherence: float = 0.0  # the share of the light that adds in amplitude
    light_noise: float = 0.0  # the LED's relative standard deviation from frame to frame

    @property
    def gain_spread(self) -> float:
        return float(np.hypot(_GAIN_SPREAD, 2 * self.light_noise))

    @property
    def allowed_error(self) -> float:
        return max(self.error, MIN_ERROR)

    @property
    def tolerance(self) -> float:
        """A frame with a larger residual shows something else."""
        return 4 * self.allowed_error

    def with_error(self, error: float) -> "ProofModel":
        """A copy that allows for at least this error."""
        return self.model_copy(update={"error": max(self.error, min(error, MAX_ERROR))})

    def light(self, shown: Sequence[Shown]) -> Floats:
        """Each image's components, less what interference takes from partly coherent light."""
        smooth = np.array([one.components for one in shown])
        return smooth - self.coherence * np.array([one.interference for one in shown]) if self.coherence else smooth

    def predict(self, shown: Sequence[Shown]) -> Floats:
        predictions: Floats = self.light(shown) @ self.matrix
        return predictions

    def residuals(self, seen: Floats, expected: Floats) -> Floats:
        """How thumbnails differ from `expected`, apart from the LED's noise."""
        gains = np.clip(fit_gain(seen, expected), 1 - 2 * self.gain_spread, 1 + 2 * self.gain_spread)
        return np.asarray(seen - gains[..., None] * expected)

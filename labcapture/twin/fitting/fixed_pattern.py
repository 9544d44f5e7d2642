"""What differs from pixel to pixel but stays the same in every capture: dust, fringes, stray light and hot pixels.

Each pixel's residuals are regressed on its blurred light, on the image's brightness and on a constant, which tells
gain from added light. Two halves of the pairs are regressed separately, and only what they agree on is kept.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from labcapture.twin.fitting.state import State
from labcapture_hardware.base.arrays import Array, Floats

MIN_PAIRS_FOR_ADDED_LIGHT = 12

_FINEST_PX = 0.8
_WINDOW_SCALES = 3  # the width, in a band's own scale, over which its signal and noise are compared
_GAIN_MARGIN, _ADDED_MARGIN = 1.3, 4.0  # times the noise's power
_FINE_SHARE = 1 / 16  # of the frame: what is broader belongs to the smooth parts
_MIN_LIGHT = 0.3  # of the mean; the gain of darker pixels is poorly known


class Power(NamedTuple):
    """An unbiased mean square, which may be negative."""

    value: float
    uncertainty: float


class FixedPattern:
    def __init__(self, state: State) -> None:
        outcome = state.outcome
        self._terms = 3 if len(state.level) >= MIN_PAIRS_FOR_ADDED_LIGHT else 1
        present = np.zeros((3, *state.level.shape), np.float32) if state.pattern is None else state.pattern
        lit = outcome.blurred.mean(axis=0)
        self._lit = lit > _MIN_LIGHT * lit.mean()
        grams, moments = [], []
        for half in (slice(0, None, 2), slice(1, None, 2)):
            residuals, gains, brightness = outcome.residuals[half], outcome.gains[half], outcome.brightness[half]
            light = outcome.blurred[half] / (1 + present[0])
            for image, gain, level in zip(light, gains, brightness, strict=True):
                image[:] = (gain * (image + level * state.smooth.spot) + state.smooth.steady_spot) * state.level.mask
            flat = np.stack([gains * brightness, np.ones_like(gains)])
            gram, moment = np.empty((3, *present.shape)), np.empty(present.shape)
            gram[0, 0], moment[0] = (np.einsum("nyx,nyx->yx", light, other) for other in (light, residuals))
            gram[0, 1:], moment[1:] = (np.einsum("kn,nyx->kyx", flat, other) for other in (light, residuals))
            gram[1:, 0], gram[1:, 1:] = gram[0, 1:], (flat @ flat.T)[..., None, None]
            moments.append(moment + np.einsum("ijyx,jyx->iyx", gram, present))
            grams.append(gram + 1e-4 * len(gains) * np.diag([10, 1, 1])[..., None, None])
        self._gram, self._moment = np.stack(grams, axis=2), np.stack(moments, axis=1)
        for pivot in range(self._terms):  # Gaussian elimination, for all pixels at once
            for row in range(pivot + 1, self._terms):
                factor = self._gram[row, pivot] / self._gram[pivot, pivot]
                self._gram[row] -= factor * self._gram[pivot]
                self._moment[row] -= factor * self._moment[pivot]

    def maps(self) -> Floats:
        """As `State.pattern`. Added light must be beyond doubt, and gain then explains what it can of the rest."""
        maps = np.zeros((3, *self._lit.shape), np.float32)
        for term in reversed(range(self._terms)):
            maps[term] = _agreed(self._halves(term, maps[:, None]), _ADDED_MARGIN if term else _GAIN_MARGIN)
        maps[0] = maps[0].clip(-0.9)
        return maps

    def power(self) -> Power:
        """Of the fine pattern, relative to the light, whether it is gain or added light."""
        return self._fine_power(self._halves(0, np.zeros_like(self._moment)))

    def gain_power(self) -> Power | None:
        """Of the part that is gain. None if there are too few pairs to tell."""
        solution = np.zeros_like(self._moment)
        for term in reversed(range(self._terms)):
            solution[term] = self._halves(term, solution)
        return self._fine_power(solution[0]) if self._terms > 1 else None

    def _halves(self, term: int, known: Array) -> Floats:
        later = slice(term + 1, self._terms)
        remaining = self._moment[term] - (self._gram[term, later] * known[later]).sum(axis=0)
        return np.asarray(remaining / self._gram[term, term], np.float32)

    def _fine_power(self, halves: Array) -> Power:
        """The border is left out, since the crop's own error shows there."""
        sigma_px, margin_px = _FINE_SHARE * np.sqrt(self._lit.size), max(min(self._lit.shape) // 32, 2)
        inside = np.pad(self._lit[margin_px:-margin_px, margin_px:-margin_px], margin_px).astype(np.float32)
        coverage = _smoothed(inside, sigma_px) + 1e-6
        a, b = ((half - _smoothed(half * inside, sigma_px) / coverage) * inside for half in halves.astype(np.float32))
        # The halves' difference is noise alone. Its products with their sum, at all shifts, scatter as the result does.
        products = fft.irfft2(fft.rfft2(a + b) * fft.rfft2(a - b).conj(), a.shape) / 2
        count = max(float(inside.sum()), 1)
        return Power(float(np.vdot(a, b)) / count, float(products.std() * np.sqrt(inside.size / count)) / count)


def hot_pixels(captures: Floats) -> Floats:
    """The excess of pixels that exceed their neighbours by about the same amount in every capture. Elsewhere 0."""
    excess = np.stack([capture - cv2.medianBlur(capture, 5) for capture in captures], axis=-1)
    typical = np.median(excess, axis=-1)
    spread = 1.4826 * np.median(abs(excess - typical[..., None]), axis=-1)
    return np.where(typical > 4 * np.maximum(spread, np.median(spread)), typical, np.float32(0))


def _agreed(halves: Floats, margin: float) -> Floats:
    """The mean of two estimates, through a Wiener filter that adapts to each place and scale."""
    rest = np.stack([halves[0] + halves[1], halves[0] - halves[1]], axis=-1) / 2
    agreed = np.zeros_like(halves[0])
    bands = int(np.log2(max(_FINE_SHARE * np.sqrt(agreed.size) / _FINEST_PX, 1))) + 1
    for scale_px in _FINEST_PX * 2.0 ** np.arange(bands):
        smooth = _smoothed(rest, scale_px)
        band, rest = rest - smooth, smooth
        power = _smoothed(np.square(band), _WINDOW_SCALES * scale_px) + 1e-20
        agreed += band[..., 0] * (1 - margin * power[..., 1] / power[..., 0]).clip(0)
    return np.asarray(agreed)


def _smoothed(image: Floats, sigma_px: float) -> Floats:
    if sigma_px < 3:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_px))
    width_px = 2 * round(sigma_px) + 1  # three boxes of this width are nearly the Gaussian, and faster
    for _ in range(3):
        image = np.asarray(cv2.blur(image, (width_px, width_px)))
    return image

"""Test patterns: square arrays of intensity from 0 to 1, in image pixels."""

import numpy as np

from labcapture_hardware.base.arrays import Floats


def flat(size_px: int, value: float = 1.0) -> Floats:
    return np.full((size_px, size_px), value, np.float32)


def checkerboard(size_px: int, cell_px: int) -> Floats:
    cells = np.arange(size_px) // cell_px
    return ((cells[:, None] + cells) % 2).astype(np.float32)


def speckle(size_px: int, cell_px: int, seed: int) -> Floats:
    """Random black and white cells, on a grid with a random offset."""
    # Stored calibrations depend on these patterns, and only a bit generator's raw stream never changes in NumPy.
    count = size_px // cell_px + 2
    raw = np.random.PCG64([seed, cell_px]).random_raw(count * count + 2)
    rows, columns = ((np.arange(size_px) + int(offset % cell_px)) // cell_px for offset in raw[:2])
    return (raw[2:] & 1).reshape(count, count)[np.ix_(rows, columns)].astype(np.float32)


def square(size_px: int, left: int, top: int, side_px: int) -> Floats:
    pattern = flat(size_px, 0.0)
    pattern[top : top + side_px, left : left + side_px] = 1
    return pattern


def fringes(size_px: int, period_px: int, phase_rad: float, axis: int) -> Floats:
    """A cosine along x (axis 0) or y (axis 1)."""
    wave = flat(size_px, 0.5) + 0.5 * np.cos(2 * np.pi * np.arange(size_px) / period_px - phase_rad)
    return wave.T if axis else wave


def balanced(pattern: Floats, illumination: Floats, zones: int = 2) -> Floats:
    """A copy with a few pixels inverted, so that half of the light is on in each of some `zones` of like brightness.

    Light that follows the picture's mean, such as a hot spot, then cancels in the pattern minus its complement.
    """
    result, light = pattern.ravel().copy(), illumination.ravel()
    order = np.random.default_rng(0).permutation(len(light))
    bounds = np.unique(np.quantile(light, np.arange(1, zones) / zones))
    for zone in range(zones):
        pixels = order[np.searchsorted(bounds, light[order]) == zone]
        excess = float((result[pixels] - 0.5) @ light[pixels])
        pixels = pixels[result[pixels] == (excess > 0)]
        result[pixels[np.cumsum(light[pixels]) <= abs(excess)]] = excess < 0
    return result.reshape(pattern.shape)

"""Estimating from its time which slot each frame shows. This only narrows the search: the proof uses content."""

import numpy as np

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.devices import Frame

_STEP_S = 0.0015


def exposure_starts_s(frames: list[Frame]) -> Floats:
    """On the host's clock, up to a small constant. The camera's timestamps are not delayed by a busy host."""
    arrived_s = np.array([frame.host_time_s - frame.exposure_us * 1e-6 for frame in frames])
    if any(frame.camera_time_s is None for frame in frames):
        return arrived_s
    stamps_s = np.array([frame.camera_time_s for frame in frames], float)
    starts_s: Floats = stamps_s + np.quantile(arrived_s - stamps_s, 0.1)
    return starts_s


def slot_positions(
    starts_s: Floats, exposure_s: float, brightness: Floats, edges_s: Floats, slot_light: Floats, settle_s: float
) -> Floats:
    """Each frame's place in the playlist: 7.5 is the middle of slot 7, which lasts from edges_s[7] to edges_s[8].

    `slot_light` begins with the light of what the screen showed before the playlist.
    The delay from swap to camera is estimated each time, as the one at which the brightness of the frames best
    matches that of the slots. Frames are not counted, so errors from clock drift and lost frames do not accumulate.
    """
    far_s = 1e3
    edges_s = np.concatenate([[edges_s[0] - far_s], edges_s, [edges_s[-1] + far_s]])
    levels = np.concatenate([slot_light, slot_light[-1:]])
    energy = np.concatenate([[0], np.cumsum(levels * np.diff(edges_s))])
    lags_s = np.arange(-0.05, settle_s + 0.15, _STEP_S)
    shown_s = starts_s - lags_s[:, None]
    expected = (np.interp(shown_s + exposure_s, edges_s, energy) - np.interp(shown_s, edges_s, energy)) / exposure_s
    gain = np.clip(brightness.mean() / np.maximum(expected.mean(axis=1, keepdims=True), 1e-3), 0.4, 1.5)
    # A root, not a square, so that frames corrupted by a fault have little weight.
    misfit = np.sqrt(np.abs(gain * expected - brightness) + 0.01).mean(axis=1)
    best = misfit <= misfit.min() + 0.02 * np.ptp(misfit)
    middles_s = starts_s + exposure_s / 2 - np.median(lags_s[best])
    positions: Floats = np.interp(middles_s, edges_s, np.arange(-1.0, len(edges_s) - 1))
    return positions

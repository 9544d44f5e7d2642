"""Smooth, rising curves through noisy readings: the camera's curve and the display's response."""

from typing import NamedTuple

import numpy as np

from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import FULL_SCALE_DN

_POWERS = np.array([0.6, 1.4, 2.0, 3.0])  # with the straight line, they fit gammas from 0.4 to 1.6, sRGB and a knee
_END_DN = 16
_LEVELS = np.arange(256) / 255


class CameraCurve(NamedTuple):
    table: Floats  # the linear DN for each raw DN. Black and full scale keep their values.
    deviations_dn: Array  # from the nearest proportional camera, at even steps of the signal
    exponent: float  # of the nearest power law
    residual_dn: float  # the largest, of the corrected readings from proportion


def fit_camera_curve(periods: Array, sweeps: Array, raw_dn: Array) -> CameraCurve:
    """Each reading belongs to one of several `sweeps`, within which the light is constant and `periods` varies."""
    low_dn, high_dn = raw_dn.min(), raw_dn.max()

    def terms(dn: Array) -> tuple[Array, Array]:
        share = (dn - low_dn + _END_DN) / (high_dn - low_dn + _END_DN)
        return share, share[:, None] ** _POWERS - share[:, None]

    share, bends = terms(raw_dn)
    lines = np.column_stack([np.ones(len(periods)), periods[:, None] * (sweeps[:, None] == np.unique(sweeps))])
    matrix, weights = np.hstack([-bends, lines]), 1 / (share + 0.05)  # the LED's noise grows with the signal
    solution = np.linalg.lstsq(matrix * weights[:, None], share * weights, rcond=None)[0]

    def curve(dn: Array) -> Array:
        share, bends = terms(dn)
        return np.asarray(share + bends @ solution[: len(_POWERS)])

    # Beyond the readings, the curve continues straight.
    every_dn = np.arange(FULL_SCALE_DN + 1.0)
    within = np.clip(every_dn, low_dn, high_dn)
    ends = curve(np.array([low_dn, low_dn + _END_DN, high_dn - _END_DN, high_dn]))
    table = curve(within) + (every_dn - within) * np.where(every_dn < low_dn, *np.diff(ends)[::2]) / _END_DN
    scale = (FULL_SCALE_DN - low_dn) / (table[-1] - ends[0])
    table = low_dn + (table - ends[0]) * scale

    signal = np.linspace(0, high_dn - low_dn, 33)[1:]
    light = np.maximum(curve(low_dn + signal) - ends[0], 1e-6)
    deviations_dn = signal - light * (signal @ light) / (light @ light)
    exponent = np.polyfit(np.log(light[3:]), np.log(signal[3:]), 1)[0]
    residual_dn = np.abs(matrix @ solution - share).max() * abs(scale)
    return CameraCurve(table.astype(np.float32), deviations_dn, float(exponent), float(residual_dn))


def nearest_gamma(light: Floats) -> tuple[float, float]:
    """The exponent of the power law nearest to 256 levels, and its uncertainty from the residual."""
    shown, gammas = _LEVELS[1:], np.arange(0.2, 4, 0.05)
    gamma = float(gammas[((shown ** gammas[:, None] - light[1:]) ** 2).sum(axis=1).argmin()])
    for _ in range(3):
        slope, residual = shown**gamma * np.log(shown), light[1:] - shown**gamma
        gamma += float(slope @ residual / (slope @ slope))
    # Neighbouring levels share the readings of black and white, so the residuals count in groups.
    groups = np.add.reduceat(slope * residual, np.arange(0, 255, 16))
    return gamma, float(np.linalg.norm(groups) / (slope @ slope))


def rising_response(light: Floats, noise: float) -> Floats:
    """The smoothest rising curve that stays within `noise` of 256 readings. Steps above the noise are kept."""
    trend = _LEVELS ** nearest_gamma(light)[0]
    sigma = max(noise, 1e-6) * np.sqrt(np.minimum(2 * trend + 0.02, 1))  # dark levels have less noise
    bends = np.diff(np.eye(256), 2, axis=0) * sigma / max(noise, 1e-6)
    stiffness, modes = np.linalg.eigh(bends.T @ bends)
    amounts = modes.T @ ((light - trend) / sigma)
    kept = 1 / (1 + np.logspace(-3, 5, 33)[:, None] * np.maximum(stiffness, 0))
    risks = (((1 - kept) * amounts) ** 2).sum(axis=1) + 2 * kept.sum(axis=1)  # Mallows's Cp
    smooth = trend + sigma * (modes @ (kept[risks.argmin()] * amounts))
    smooth[0], smooth[-1] = 0, 1
    smooth = np.clip(smooth, 0, 1)
    return np.asarray((np.maximum.accumulate(smooth) + np.minimum.accumulate(smooth[::-1])[::-1]) / 2)

"""Power against angle as a short Fourier series. Every sweep of a polariser or wave plate has this form."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labcapture_calibration.polarisation.record import Estimate
from labcapture_hardware.base.arrays import Floats

_SEARCH_STEP_DEG = 0.5
_SAME_DEPTH = 0.02  # minima that differ by less than this share of the swing are repeats of one null


@dataclass(frozen=True)
class Curve:
    """Its coefficients multiply 1, then cos kθ and sin kθ for each harmonic k."""

    harmonics: tuple[int, ...]
    coefficients: Floats
    covariance: Floats

    @property
    def period_deg(self) -> float:
        return 360 / min(self.harmonics)

    def __call__(self, angles_deg: ArrayLike, derivative: int = 0) -> Floats:
        return terms(angles_deg, self.harmonics, derivative) @ self.coefficients

    def at(self, angle_deg: float) -> Estimate:
        return Estimate(value=float(self(angle_deg)), uncertainty=self._error(angle_deg, derivative=0))

    def null(self) -> Estimate:
        """The smallest angle from 0 at which the power is lowest."""
        return self._extreme(1)

    def peak(self) -> Estimate:
        return self._extreme(-1)

    def swing(self) -> Estimate:
        """The highest power minus the lowest."""
        change = terms(self.peak().value, self.harmonics) - terms(self.null().value, self.harmonics)
        return Estimate(value=change @ self.coefficients, uncertainty=np.sqrt(change @ self.covariance @ change))

    def _extreme(self, sign: int) -> Estimate:
        grid_deg = np.arange(0, self.period_deg, _SEARCH_STEP_DEG)
        power = sign * self(grid_deg)
        dips = (power <= np.roll(power, 1)) & (power <= np.roll(power, -1))
        found_deg = grid_deg[dips & (power <= power.min() + _SAME_DEPTH * np.ptp(power))]
        curvature = np.maximum(sign * self(found_deg, 2), 1e-12 * np.abs(power).max() + 1e-300)
        for _ in range(3):
            found_deg = found_deg - np.clip(sign * self(found_deg, 1) / curvature, -_SEARCH_STEP_DEG, _SEARCH_STEP_DEG)
        found_deg = np.round(found_deg, 7) % self.period_deg
        first = np.argmin(found_deg)
        error_deg = min(self._error(found_deg[first], derivative=1) / float(curvature[first]), self.period_deg)
        return Estimate(value=found_deg[first], uncertainty=error_deg)

    def _error(self, angle_deg: float, derivative: int) -> float:
        row = terms(angle_deg, self.harmonics, derivative)
        return float(np.sqrt(np.maximum(row @ self.covariance @ row, 0)))


def terms(angles_deg: ArrayLike, harmonics: tuple[int, ...], derivative: int = 0) -> Floats:
    """The series' terms, or their derivatives per degree, along a new last axis."""
    angles = np.radians(angles_deg)
    columns = [np.full_like(angles, derivative == 0)]
    for k in harmonics:
        wave = np.radians(k) ** derivative * 1j**derivative * np.exp(1j * k * angles)
        columns += [wave.real, wave.imag]
    return np.stack(columns, axis=-1)


def fit_curve(angles_deg: Floats, powers: Floats, errors: Floats, harmonics: tuple[int, ...]) -> Curve:
    """Weighted linear least squares. The covariance is the one that `errors` implies."""
    solver = np.linalg.pinv(terms(angles_deg, harmonics) / errors[:, None])
    return Curve(harmonics, solver @ (powers / errors), solver @ solver.T)


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    value = top.value / bottom.value
    return Estimate(value=value, uncertainty=np.hypot(top.uncertainty, value * bottom.uncertainty) / abs(bottom.value))


def extinction(leakage: Estimate) -> tuple[float, bool]:
    """The ratio of bright to dark, and whether it is only a lower bound because the null is below the noise."""
    noise = max(2 * leakage.uncertainty, 1e-12)
    is_bound = leakage.value < noise
    return 1 / (max(leakage.value, 0) + noise if is_bound else leakage.value), is_bound

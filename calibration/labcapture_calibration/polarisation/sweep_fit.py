"""Fitting a sweep from a power meter of unknown noise."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import fdtrc

from labcapture_calibration.polarisation.curve import Curve, fit_curve, terms
from labcapture_calibration.polarisation.record import Estimate
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

SweptElement = Literal["polarizer", "waveplate"]

# A plate repeats every 90° between polarisers and every 180° in circular light. In general it does both.
_MODELS: dict[SweptElement, tuple[tuple[int, ...], ...]] = {"polarizer": ((2,),), "waveplate": ((4,), (2,), (2, 4))}
_NOISE_FLOORS = (0.3, 0.1, 0.03, 0.01, 0.003)  # the share of the peak below which noise stops falling with power
_RESOLUTION = 1e-9  # of the peak; keeps a noiseless table from dividing by zero
_GRID_STEP_DEG = 0.1
_OUTLIER_SIGMAS = 6
_OUTLIER_SHARE = 0.02  # of the swing: a point with a smaller residual is always kept


@dataclass(frozen=True)
class SweepFit:
    curve: Curve
    errors: Floats  # the noise of each point, estimated from the residuals
    residual_rms: float
    cost: float  # minus the restricted log likelihood
    clipped: tuple[int, ...] = ()  # indices of the points that were left out
    outliers: tuple[int, ...] = ()


def fit_sweep(angles_deg: Floats, powers: Floats, element: SweptElement) -> SweepFit:
    """Fit an element's curve, leaving out a clipped top and readings that are far off the rest."""
    top = powers == powers.max()
    if (
        top.sum() > 1
        and _varies(powers[~top], powers)
        and _MODELS[element][0] in _possible_models(angles_deg[~top], element)
    ):
        # Points that share the highest reading are clipped if the fit of the others predicts more light.
        rest = _fit_without_outliers(angles_deg, powers, np.flatnonzero(~top), element)
        highest = rest.curve.at(angles_deg[top][np.argmax(rest.curve(angles_deg[top]))])
        margin = max(3 * np.hypot(highest.uncertainty, rest.errors.max()), _OUTLIER_SHARE * np.ptp(powers))
        if highest.value - powers.max() > margin:
            return replace(rest, clipped=tuple(map(int, np.flatnonzero(top))))
    return _fit_without_outliers(angles_deg, powers, np.arange(len(powers)), element)


def second_null(curve: Curve) -> Estimate | None:
    """The minimum between 0 and 180° that is not `curve.null()`. Terms in 2θ and 4θ give at most two."""
    grid_deg = np.arange(0, 180, _GRID_STEP_DEG)
    power = curve(grid_deg)
    minima_deg = grid_deg[(power < np.roll(power, 1)) & (power <= np.roll(power, -1))]
    if len(minima_deg) < 2:
        return None
    angle_deg = minima_deg[np.argmax(np.sin(np.radians(minima_deg - curve.null().value)) ** 2)]
    curvature, slope_terms = float(curve(angle_deg, 2)), terms(angle_deg, curve.harmonics, 1)
    if curvature <= 0:
        return None
    error_deg = np.sqrt(abs(slope_terms @ curve.covariance @ slope_terms)) / curvature
    return Estimate(value=(angle_deg - float(curve(angle_deg, 1)) / curvature) % 180, uncertainty=min(error_deg, 180))


def _fit_without_outliers(angles_deg: Floats, powers: Floats, kept: Array, element: SweptElement) -> SweepFit:
    fit = _best_model(angles_deg[kept], powers[kept], element)
    outliers: list[int] = []
    while len(kept) >= 10 and len(outliers) < min(len(powers) // 10, 20):
        worst = kept[np.argmax(np.abs(powers[kept] - fit.curve(angles_deg[kept])))]
        others = kept[kept != worst]
        if not _varies(powers[others], powers):
            break
        without = _best_model(angles_deg[others], powers[others], element)
        expected = without.curve.at(angles_deg[worst])
        noise = np.hypot(without.errors.max(), expected.uncertainty)
        if abs(powers[worst] - expected.value) < max(_OUTLIER_SIGMAS * noise, _OUTLIER_SHARE * np.ptp(powers[others])):
            break
        fit, kept = without, others
        outliers.append(int(worst))
    return replace(fit, outliers=tuple(sorted(outliers)))


def _varies(some: Floats, powers: Floats) -> bool:
    return len(some) > 1 and bool(np.ptp(some) > _RESOLUTION * np.abs(powers).max())


def _possible_models(angles_deg: Floats, element: SweptElement) -> list[tuple[int, ...]]:
    """The models that these angles determine, with at least one degree of freedom left."""
    return [
        harmonics
        for harmonics in _MODELS[element]
        if len(angles_deg) > (count := 1 + 2 * len(harmonics))
        and np.linalg.matrix_rank(terms(angles_deg, harmonics), rtol=1e-9) == count
    ]


def _best_model(angles_deg: Floats, powers: Floats, element: SweptElement) -> SweepFit:
    models = _possible_models(angles_deg, element)
    if _MODELS[element][0] not in models:
        widest_deg = 120 // _MODELS[element][0][0]
        raise InputError(
            f"These angles cannot determine the curve of a {element}.",
            f"Measure at four or more angles, in steps of at most {widest_deg}°.",
        )
    fits = [_weighted_fit(angles_deg, powers, harmonics) for harmonics in models]
    simple = min((fit for fit in fits if len(fit.curve.harmonics) == 1), key=lambda fit: fit.residual_rms)
    full = fits[-1]
    if len(full.curve.harmonics) == 1:
        return simple
    freedom = len(powers) - 5
    excess = np.sum(((powers - simple.curve(angles_deg)) / full.errors) ** 2) - freedom
    return full if fdtrc(2, freedom, max(excess, 0) / 2) < 1e-4 else simple


def _weighted_fit(angles_deg: Floats, powers: Floats, harmonics: tuple[int, ...]) -> SweepFit:
    """Assume constant noise, unless the residuals clearly grow with power, as they do if the source drifts."""
    constant = _scaled_fit(angles_deg, powers, np.ones_like(powers), harmonics)
    if len(powers) < 10:
        return constant
    level = np.abs(constant.curve(angles_deg)) / np.abs(powers).max()
    growing = [_scaled_fit(angles_deg, powers, np.hypot(level, floor), harmonics) for floor in _NOISE_FLOORS]
    best = min(growing, key=lambda fit: fit.cost)
    return best if best.cost < constant.cost - 2 else constant


def _scaled_fit(angles_deg: Floats, powers: Floats, relative_errors: Floats, harmonics: tuple[int, ...]) -> SweepFit:
    curve = fit_curve(angles_deg, powers, relative_errors, harmonics)
    residuals = powers - curve(angles_deg)
    freedom = len(powers) - len(curve.coefficients)
    scale = max(np.sqrt(np.sum((residuals / relative_errors) ** 2) / freedom), _RESOLUTION * np.abs(powers).max())
    cost = freedom * np.log(scale) + np.log(relative_errors).sum() - np.linalg.slogdet(curve.covariance)[1] / 2
    scaled = replace(curve, covariance=curve.covariance * scale**2)
    return SweepFit(scaled, relative_errors * scale, float(np.sqrt(np.sum(residuals**2) / freedom)), float(cost))

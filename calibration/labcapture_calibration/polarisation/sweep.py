"""The readings of one dial: their curve, and how well each lies on it."""

from dataclasses import dataclass, field

import numpy as np

from labcapture_calibration.polarisation.curve import Curve, fit_curve
from labcapture_calibration.polarisation.record import Estimate
from labcapture_calibration.results import Plot, Series
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.operator import Dial
from labcapture_hardware.mounts.manual import DIAL_STEP_DEG

SETTING_ERROR_DEG = DIAL_STEP_DEG / np.sqrt(12)
_HAND_ERROR_DEG = 0.12  # a hand does not always find the nearest mark, and that is no mistake
_BLURRED_SHARE = 0.1  # of the brightest reading, at most
_DRIFT = 0.005  # of the LED between readings, as a share of the power


@dataclass
class Sweep:
    """The power repeats `harmonic` times in a turn.

    `through_metasurface` allows for the remaining blurred light in each reading. `floor` is the power expected at
    the null, as a share of the curve's swing. It helps to find a wrong reading, and does not enter the curve.
    """

    title: str
    dial: Dial
    harmonic: int
    through_metasurface: bool
    floor: Estimate | None = None
    shape_error: float = 0.0  # how far the true curve may differ from this form near the null, as a share of the power
    angles_deg: list[float] = field(default_factory=list)
    powers: list[Estimate] = field(default_factory=list)
    repeated_deg: set[float] = field(default_factory=set)  # these were taken again, with the same result

    @property
    def period_deg(self) -> float:
        return 360 / self.harmonic

    def add(self, angle_deg: float, power: Estimate) -> None:
        self.angles_deg.append(angle_deg)
        self.powers.append(power)

    def has_reading_near(self, angle_deg: float, within_deg: float) -> bool:
        period_deg = 180 if self.through_metasurface else self.period_deg
        apart_deg = (np.array(self.angles_deg) - angle_deg + period_deg / 2) % period_deg - period_deg / 2
        return bool((np.abs(apart_deg) <= within_deg).any())

    def curve(self) -> Curve:
        """Its covariance grows if the readings scatter more than their errors explain."""
        full, residuals = self._fit(SETTING_ERROR_DEG)
        scatter = max(float(residuals @ residuals) / max(len(residuals) - len(full.coefficients), 1), 1.0)
        return Curve(full.harmonics[:1], full.coefficients[:3], scatter * full.covariance[:3, :3])

    def misfit(self, without: int | None = None, with_floor: bool = True) -> float:
        """The root of the summed squares of the residuals, in standard errors."""
        return float(np.linalg.norm(self._fit(_HAND_ERROR_DEG, without, with_floor)[1]))

    def suspects(self) -> list[int]:
        """The readings that were not repeated yet, first the one without which the others agree best."""
        untested = [index for index, angle in enumerate(self.angles_deg) if angle not in self.repeated_deg]
        return sorted(untested, key=lambda index: (round(self.misfit(without=index), 2), -index))

    def sigmas_apart(self, first: Estimate, second: Estimate, slope: float = 0.0) -> float:
        """Of two readings at one setting. `slope`, per degree, allows for setting the dial twice."""
        errors = [first.uncertainty, second.uncertainty, _DRIFT * first.value, _DRIFT * second.value]
        return abs(first.value - second.value) / float(np.linalg.norm([*errors, np.sqrt(2) * _HAND_ERROR_DEG * slope]))

    def plot(self) -> Plot:
        period_deg = self.period_deg
        angles_deg, powers = np.mod(self.angles_deg, period_deg), np.array([power.value for power in self.powers])
        # Without zero on the axis, a flat sweep would look deep. Series are only added, so each keeps its colour.
        series = [Series.of("measured", angles_deg, powers, "points"), Series.of("dark", (0, period_deg), (0, 0))]
        if len(powers) >= 3:
            curve, grid_deg = self.curve(), np.linspace(0, period_deg, 91)
            series.append(Series.of("fit", grid_deg, curve(grid_deg)))
        if len(powers) > 3:
            series.append(Series.of("residual × 10", angles_deg, 10 * (powers - curve(angles_deg)), "points"))
        x_label = f"{self.dial} dial (°, modulo {period_deg:g})"
        return Plot(title=self.title, x_label=x_label, y_label="power (DN per period)", series=tuple(series))

    def _fit(self, setting_deg: float, without: int | None = None, with_floor: bool = False) -> tuple[Curve, Floats]:
        """The curve, and the residuals in standard errors: the meter's noise, the LED's drift and the dial's error."""
        rows = [(angle, p.value, p.uncertainty) for angle, p in zip(self.angles_deg, self.powers, strict=True)]
        angles_deg, powers, errors = np.array([row for index, row in enumerate(rows) if index != without]).T
        errors = np.hypot(errors, powers * np.hypot(_DRIFT, self.shape_error * (powers < powers.max() / 2)))
        harmonics: tuple[int, ...] = (self.harmonic,)
        if self.through_metasurface:  # the blurred light adds in quadrature, so it matters most near a null
            blurred = _BLURRED_SHARE * powers.max()
            errors = np.hypot(errors, blurred**2 / np.maximum(2 * powers, blurred))
            if self.harmonic == 4 and len(rows) > 5:  # it also follows the handedness, which a plate changes every 90°
                harmonics = 4, 2
        curve = fit_curve(angles_deg, powers, errors, harmonics)
        by_dial = np.hypot(setting_deg * curve(angles_deg, 1), setting_deg**2 * curve(angles_deg, 2))
        errors = np.hypot(errors, by_dial)
        curve = fit_curve(angles_deg, powers, errors, harmonics)
        if with_floor and self.floor and not self.through_metasurface:
            swing = curve.swing().value
            angles_deg, powers = np.append(angles_deg, curve.null().value), np.append(powers, self.floor.value * swing)
            errors = np.append(errors, max(self.floor.uncertainty * swing, errors.min() / 10))
            curve = fit_curve(angles_deg, powers, errors, harmonics)
        return curve, (powers - curve(angles_deg)) / errors

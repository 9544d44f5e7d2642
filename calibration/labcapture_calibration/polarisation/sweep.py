"""Turning dials and collecting the power at each reading."""

from dataclasses import dataclass, field

import numpy as np

from labcapture_calibration.polarisation.curve import Curve, fit_curve
from labcapture_calibration.polarisation.meter import PowerMeter
from labcapture_calibration.polarisation.record import Estimate
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import Plot, Series
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.operator import Dial, Element, Place
from labcapture_hardware.mounts.manual import DIAL_STEP_DEG

SETTING_ERROR_DEG = DIAL_STEP_DEG / np.sqrt(12)
_BLURRED_SHARE = 0.1  # of the brightest reading, at most
_DRIFT = 0.005  # of the LED between readings, as a share of the power


@dataclass
class Sweep:
    """The readings of one dial. The power repeats `harmonic` times in a turn.

    `through_metasurface` allows for the remaining blurred light in each reading.
    """

    title: str
    dial: Dial
    harmonic: int
    through_metasurface: bool
    angles_deg: list[float] = field(default_factory=list)
    powers: list[Estimate] = field(default_factory=list)

    def curve(self) -> Curve:
        return self._fit()[0]

    def max_residual(self) -> float:
        """The largest residual in standard errors."""
        return float(np.abs(self._fit()[1]).max())

    def plot(self) -> Plot:
        period_deg = 360 / self.harmonic
        angles_deg, powers = np.mod(self.angles_deg, period_deg), np.array([power.value for power in self.powers])
        series = [Series.of("measured", angles_deg, powers, "points")]
        if len(powers) >= 3:
            curve, grid_deg = self.curve(), np.linspace(0, period_deg, 91)
            series.append(Series.of("fit", grid_deg, curve(grid_deg)))
        if len(powers) > 3:
            series.append(Series.of("residual × 10", angles_deg, 10 * (powers - curve(angles_deg)), "points"))
        else:  # without zero on the axis, a flat sweep would look deep
            series.append(Series.of("dark", (0, period_deg), (0, 0)))
        x_label = f"{self.dial} dial (°, modulo {period_deg:g})"
        return Plot(title=self.title, x_label=x_label, y_label="power (DN per period)", series=tuple(series))

    def _fit(self) -> tuple[Curve, Floats]:
        """The curve, and the residuals in standard errors: the camera's noise, the LED's drift and the dial's error."""
        angles_deg, powers = np.array(self.angles_deg), np.array([power.value for power in self.powers])
        errors = np.hypot([power.uncertainty for power in self.powers], _DRIFT * powers)
        if self.through_metasurface:  # the blurred light adds in quadrature, so it matters most near a null
            blurred = _BLURRED_SHARE * powers.max()
            errors = np.hypot(errors, blurred**2 / np.maximum(2 * powers, blurred))
        # The blurred light also follows the light's handedness, which a plate changes every 90°.
        harmonics = (self.harmonic, 2) if self.through_metasurface and len(powers) > 5 else (self.harmonic,)
        slopes = fit_curve(angles_deg, powers, errors, harmonics)(angles_deg, derivative=1)
        errors = np.hypot(errors, SETTING_ERROR_DEG * slopes)
        full = fit_curve(angles_deg, powers, errors, harmonics)
        curve = Curve(harmonics[:1], full.coefficients[:3], full.covariance[:3, :3])
        return curve, (powers - full(angles_deg)) / errors


class Dials:
    """The mounts and the meter. It counts turns, and shows each sweep as a `Plot` after every reading."""

    def __init__(self, probe: Probe) -> None:
        self.meter = PowerMeter(probe)
        self.readings_deg: dict[Dial, float] = {}
        self.sweeps: list[Sweep] = []
        self.turns = 0
        self._bench, self._progress = probe.bench, probe.progress

    def place(self, element: Element, inserted: bool) -> None:
        self._progress.check()
        self._bench.operator.ask(Place(element, inserted))

    def turn(self, dial: Dial, angle_deg: float) -> float:
        if self.readings_deg.get(dial) != angle_deg % 360:
            self.readings_deg[dial] = self._bench.mounts[dial].turn_to(angle_deg % 360)
            self.turns += 1
            self._progress.advance()
        return self.readings_deg[dial]

    def start_sweep(self, title: str, dial: Dial, harmonic: int) -> Sweep:
        self.sweeps.append(Sweep(title, dial, harmonic, self.meter.sharp_only))
        return self.sweeps[-1]

    def measure(self, sweep: Sweep, *angles_deg: float) -> None:
        for angle_deg in angles_deg:
            reading_deg, power = self.turn(sweep.dial, angle_deg), self.meter.read()
            sweep.angles_deg.append(reading_deg)
            sweep.powers.append(power)
            self._progress.show(sweep.plot())

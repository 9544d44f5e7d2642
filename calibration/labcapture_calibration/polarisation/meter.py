"""The camera as a power meter, on a bench that has no calibration yet."""

from dataclasses import replace

import numpy as np

from labcapture_calibration.geometry import roi_between
from labcapture_calibration.polarisation.record import Estimate
from labcapture_calibration.probing.observation import MIN_LEVEL, observe_roi, saturation_error, smooth
from labcapture_calibration.probing.patterns import checkerboard
from labcapture_calibration.probing.probe import Probe, View
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.devices import CLIPPING_DN, WHITE_TARGET_DN

_MARGIN_PX = 48  # a wedged element moves the image as it turns
_HEADROOM = 2.0  # the light may grow by this much before one DMD period clips
_TARGET_SNR = 200
_MAX_EXPOSURE_FACTOR = 64  # times the exposure of the bright state
_ATTEMPTS = 10
_NOISE_READINGS = 8
_MAX_SCATTER = 0.05


class Clipped(BenchError):
    """The light has increased so much that even the shortest exposure clips."""


class PowerMeter:
    """Reads white minus black over the illuminated area, in mean DN per DMD period.

    Through a fixed metasurface it reads the RMS contrast of a fine checkerboard instead. That is the unconverted
    light alone, except for a little of the blurred light. Each reading finds its own exposure, longer near a null.
    A clipped one is never used. Its uncertainty includes the scatter of repeated readings on this bench.
    """

    def __init__(self, probe: Probe) -> None:
        self.sharp_only = probe.bench.config.metasurface_fixed
        self.bright = Estimate(value=1, uncertainty=0)  # the reading when the beam was found
        self._scatter: float | None = None  # of a reading, as a share of it: the LED's noise and the table's vibration
        self._probe = probe
        self._pattern = probe.white
        self._view = View(probe.sensor, 1)

    def find_beam(self) -> None:
        """Set the area, grey level and exposure for the light as it is now. Earlier readings become invalid."""
        found = observe_roi(self._probe, self._probe.sensor)
        found.require_light()
        roi = found.view.roi
        corner, size = np.array([roi.x, roi.y]), np.array([roi.width, roi.height])
        around = roi_between(corner - _MARGIN_PX, corner + size + _MARGIN_PX, self._probe.sensor_px)
        view = replace(found.view, roi=around, periods=max(int(found.view.periods / _HEADROOM), 1))
        while view.periods == 1 and smooth(self._probe.red(view, self._probe.white)).max() > CLIPPING_DN / _HEADROOM:
            if view.level <= MIN_LEVEL:
                raise saturation_error()
            view = replace(view, level=view.level * 3 // 4)
        self._view = view
        if self.sharp_only:  # finer cells let less blurred light in, but need better focus
            coarse, fine = (checkerboard(self._probe.size_px, self._probe.fine_px // share) for share in (2, 4))
            coarse_dn, fine_dn = (self._expose(view, pattern)[0].value for pattern in (coarse, fine))
            self._pattern = fine if fine_dn > coarse_dn / 4 else coarse
        if self._scatter is None:
            repeats = [self._expose(view, self._pattern)[0] for _ in range(_NOISE_READINGS)]
            powers = np.array([power.value for power in repeats])
            variance = powers.var(ddof=1) - np.mean([power.uncertainty**2 for power in repeats])
            self._scatter = min(float(np.sqrt(max(variance, 0)) / max(powers.mean(), 1e-9)), _MAX_SCATTER)
        self.bright = self.read()

    def read(self, all_light: bool = False) -> Estimate:
        """With `all_light`, the blurred light of a fixed metasurface counts too."""
        view = self._view
        longest = min(view.periods * _MAX_EXPOSURE_FACTOR, self._probe.max_periods)
        for _ in range(_ATTEMPTS):
            power, peak_dn, steady = self._expose(view, self._probe.white if all_light else self._pattern)
            if peak_dn > CLIPPING_DN:
                if view.periods == 1:
                    raise Clipped("The light rose during the sweep and clipped.", "Keep the LED and room light steady.")
                view = replace(view, periods=max(view.periods // 3, 1))
                longest = view.periods
            elif steady:
                longer = min(int(view.periods * min(WHITE_TARGET_DN / peak_dn, 8)), longest)
                if power.value > _TARGET_SNR * power.uncertainty or longer < 2 * view.periods:
                    uncertainty = np.hypot(power.uncertainty, (self._scatter or 0.0) * power.value)
                    return Estimate(value=power.value, uncertainty=uncertainty)
                view = replace(view, periods=longer)
        raise BenchError(
            "The light is too unsteady to measure: two readings in a row never agree.",
            "Keep hands and room light out of the beam, and let the LED warm up.",
        )

    def _expose(self, view: View, pattern: Floats) -> tuple[Estimate, float, bool]:
        """Two readings: their mean, the brightest area in DN, and whether they agree."""
        frames = [self._probe.red(view, shown) for shown in (pattern, 1 - pattern) * 2]
        first, second = frames[0] - frames[1], frames[2] - frames[3]
        mean, change = (first + second) / 2, first - second
        noise_dn = max(float(change.std()), 0.3) / np.sqrt(change.size) / 2
        if pattern is not self._probe.white:  # the product of two readings is not biased by noise
            power_dn = np.sqrt(max(np.mean(first * second, dtype=float), 0))
            change *= mean / max(float(np.sqrt(np.mean(mean**2))), 1e-3)
        else:
            power_dn = mean.mean(dtype=float)
        steady = abs(float(change.mean())) < 10 * noise_dn + (0.02 + 6 * (self._scatter or 0.0)) * abs(power_dn) + 0.05
        peak_dn = max(float(smooth(frames[0]).max()), float(smooth(frames[2]).max()), 1.0)
        return Estimate(value=power_dn / view.periods, uncertainty=noise_dn / view.periods), peak_dn, steady

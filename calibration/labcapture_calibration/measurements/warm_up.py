"""Waiting until the light no longer drifts, for as long as its own noise requires."""

import math
from dataclasses import replace

import numpy as np

from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats

_STEP_S, _TIMEOUT_S = 5.0, 1800.0
_MIN_READINGS = 13
_RESOLUTION = 5  # the limit, in standard uncertainties of a drift that is known well enough
_MAX_FRAMES = 12  # in a reading


def wait_for_warm_up(probe: Probe, observed: Observation) -> StepResult:
    """Measure a white pattern until its drift is below the limit by three standard uncertainties.

    The drift is that of the last minute, or of as many more as noisy light needs.
    """
    clock, limit = probe.bench.clock, probe.bench.config.limits.max_drift_percent_per_min / 100
    view = replace(observed.view, periods=max(observed.view.periods // 2, 1))
    most_frames = int(np.clip(_STEP_S / 2 / (view.periods * probe.period_s), 1, _MAX_FRAMES))
    started_s, frames = clock.now_s(), 1
    minutes: list[float] = []
    light: list[float] = []
    while True:
        light.append(float((probe.red(view, probe.white, frames) - probe.red(view, probe.black)).mean()))
        minutes.append((clock.now_s() - started_s) / 60)
        series = (Series.of("white", minutes, np.divide(light, light[0])),)
        plot = Plot(title="LED warm-up", x_label="minutes", y_label="relative intensity", series=series)
        probe.progress.show(plot)
        if len(light) >= _MIN_READINGS:
            drift, error, span_min = _drift(np.array(minutes), np.array(light), limit / _RESOLUTION)
            known = error <= 1.25 * limit / _RESOLUTION
            if (known and abs(drift) + 3 * error <= limit) or clock.now_s() - started_s >= _TIMEOUT_S:
                break
            frames = frames if known else most_frames
        for _ in range(int(_STEP_S * 4)):
            probe.progress.check()
            clock.sleep(0.25)
    check = Value(name="drift", value=100 * drift, uncertainty=100 * error, unit="% per minute").check(
        "Give the LED a heat sink and a constant-current driver.", low=-100 * limit, high=100 * limit
    )
    detail = f"After {minutes[-1]:.0f} min the intensity drifts by {drift:+.2%} per minute"
    detail += f", measured over {span_min:.0f} min because the light is noisy." if span_min >= 2 else "."
    return StepResult.of("warmup", detail, check, plots=(plot,))


def _drift(minutes: Floats, light: Floats, wanted: float) -> tuple[float, float, float]:
    """The relative slope per minute, its uncertainty, and the minutes at the end that it was fitted to."""
    light = light / max(float(np.median(light[-_MIN_READINGS:])), 1e-30)
    # Second differences leave the noise and remove the warming.
    noise = robust_sigma(np.diff(light[-4 * _MIN_READINGS :], 2)) / math.sqrt(6)
    for count in range(_MIN_READINGS, len(light) + 1):
        times = minutes[-count:] - minutes[-count:].mean()
        if noise <= wanted * np.linalg.norm(times):
            break
    slope = float(times @ light[-count:] / (times @ times))
    scatter = float(np.std(light[-count:] - slope * times, ddof=2))
    return slope, max(noise, scatter) / float(np.linalg.norm(times)), float(np.ptp(times))

"""The camera's curve, from exposure sweeps. One that is not straight is stored, and undone from then on."""

from dataclasses import replace

import numpy as np

from labcapture_calibration.fitting.curves import fit_camera_curve
from labcapture_calibration.fitting.noise import jackknife
from labcapture_calibration.probing.observation import MIN_LEVEL, Observation, saturation_error, smooth
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.results import Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import FULL_SCALE_DN

_EIGHTHS = np.array([1, 2, 3, 4, 6, 8])  # of the longest exposure
_TOP_DN = (0.7 * FULL_SCALE_DN, 0.92 * FULL_SCALE_DN)  # of the brightest site in the longest exposure
_GROUPS = (0.1, 0.5, 0.98)  # sites near these quantiles of brightness are averaged
_AVERAGED_NOISE = 0.003  # frames are repeated until the LED's noise is down to this
_MAX_REPEATS = 8  # in each of two passes
_PERCENT = 100 / FULL_SCALE_DN


def measure_linearity(probe: Probe, observed: Observation) -> StepResult:
    """Sweeps in whole periods, of two greys that are dim enough to allow several, and of black."""
    probe.record(camera_curve=np.empty(0))
    view, red = _longest_view(probe, observed)
    periods, sweeps, readings = _sweep(probe, view, smooth(red))
    mean_dn = readings.mean(axis=0)
    curve = fit_camera_curve(periods, sweeps, mean_dn)
    errors = jackknife(lambda raw_dn: np.append(*fit_camera_curve(periods, sweeps, raw_dn)[1:3]), readings)
    limit, unit = probe.limits.max_nonlinearity_percent, "% of full scale"
    deviation, error = (float(np.abs(each).max()) * _PERCENT for each in (curve.deviations_dn, errors[:-1]))
    bent = Value(name="largest deviation", value=deviation, uncertainty=error, unit=unit).check(
        "Turn off the camera's gamma or sRGB if it can be, and run this step again.", high=limit, beyond="warning"
    )
    # The largest of many residuals is about twice their noise.
    noise = 2 * _PERCENT * float(np.std(readings, axis=0, ddof=1).max()) / len(readings) ** 0.5
    fits = Value(name="residual of the curve", value=curve.residual_dn * _PERCENT, uncertainty=noise, unit=unit).check(
        "Keep the light steady, and check that the camera has no automatic gain. Run the doctor.",
        "labcapture doctor",
        high=limit + noise,
    )
    detail = f"The camera is linear: it deviates by {deviation:.2f}% of full scale at most."
    if fits.exceeded:
        detail = "The signal does not follow the exposure along any one curve, so it cannot be corrected."
    elif bent.status != "ok":
        detail = f"The camera deviates from proportion by {deviation:.1f}% of full scale."
    if bent.exceeded and not fits.exceeded and (np.diff(curve.table) > 0).all():
        probe.record(camera_curve=curve.table)
        detail = (
            f"The camera is not linear: it has a gamma of about {curve.exponent:.2f}, and deviates by {deviation:.1f}%"
            " of full scale. Its curve was measured. It is corrected in the calibration and by the red recipe, but not"
            " by the paper recipe."
        )
    exponent = Value(name="exponent", value=curve.exponent, uncertainty=errors[-1])
    shown = sweeps == len(_GROUPS) - 1
    exposure_ms = periods[shown] * probe.period_s * 1e3
    linear_dn = np.interp(mean_dn[shown], np.arange(len(curve.table)), curve.table)
    series = (Series.of("measured", exposure_ms, mean_dn[shown], "points"), Series.of("linear", exposure_ms, linear_dn))
    plot = Plot(title="Exposure sweep", x_label="exposure (ms)", y_label="signal (DN)", series=series)
    return StepResult.of("linearity", detail, bent, fits, exponent, plots=(plot,))


def _longest_view(probe: Probe, observed: Observation) -> tuple[View, Floats]:
    """At least eight periods, and a grey that then comes near full scale."""
    roi = probe.calibration.geometry.roi(-probe.size_px * 0.35, probe.sensor_px)
    shortest = min(int(_EIGHTHS[-1]), probe.max_periods)
    view = View(roi, max(observed.view.periods, shortest), observed.view.level)
    for _ in range(24):
        taken, red = view, probe.red(view, probe.white)
        top_dn = float(smooth(red).max())
        periods = int(np.clip(view.periods * np.mean(_TOP_DN) / max(top_dn, 1.0), shortest, probe.max_periods))
        if top_dn > _TOP_DN[1] and view.periods == shortest:
            if view.level <= MIN_LEVEL // 3:
                raise saturation_error()
            view = replace(view, level=view.level * 3 // 4)
        elif _TOP_DN[0] <= top_dn <= _TOP_DN[1] or periods == view.periods:
            break
        else:
            view = replace(view, periods=periods)
    return taken, red


def _sweep(probe: Probe, view: View, brightness: Floats) -> tuple[Array, Array, Floats]:
    """Each reading's periods and the number of its sweep, and the repeats of all readings in raw DN."""
    ranks = np.argsort(brightness.ravel())
    reach = max(len(ranks) // 50, 1)
    groups = np.array([ranks[max(int(at * len(ranks)) - reach, 0) :][: 2 * reach - 1] for at in _GROUPS])
    exposures = np.unique(np.maximum(np.rint(_EIGHTHS * view.periods / _EIGHTHS[-1]), 1).astype(int))
    views = [View(view.roi, int(periods), level) for level in (view.level, view.level // 3) for periods in exposures]
    views += [View(view.roi, int(periods), 0) for periods in exposures[[0, -1]]]
    count = int(np.clip(((probe.calibration.led_noise or 0) / _AVERAGED_NOISE) ** 2 / 2 + 1, 2, _MAX_REPEATS))

    def read(view: View) -> list[Floats]:
        return [red.ravel()[groups].mean(axis=1, dtype=float) for red in probe.reds(view, probe.white, count)]

    # The second pass runs backwards, so that a steady drift cancels.
    there, back = [read(view) for view in views], [read(view) for view in views[::-1]][::-1]
    readings = np.concatenate([there, back], axis=1).swapaxes(0, 1).reshape(2 * count, -1)
    sweeps = (np.arange(len(views)) // len(exposures))[:, None] * len(groups) + np.arange(len(groups))
    return np.repeat([view.periods for view in views], len(groups)), sweeps.ravel(), readings

"""The camera steps: hot pixels, and each state's exposure and dark frame."""

import cv2
import numpy as np

from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_calibration.measurements.staleness import take_reference_image
from labcapture_calibration.probing.observation import Observation, smooth
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.record import Light
from labcapture_calibration.results import Picture, Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.devices import FULL_SCALE_DN, BenchState

_DARK_FRAMES = 9


def find_hot_pixels(probe: Probe, observed: Observation) -> StepResult:
    """A long exposure of black over the whole sensor, as long as stray light allows."""
    factor = np.clip(0.25 * FULL_SCALE_DN / max(observed.black_dn, 1.0), 1, 30)
    view = View(probe.sensor, min(int(observed.view.periods * factor), probe.max_periods))
    first, second = probe.mosaics(view, probe.black, 2)
    hot = np.zeros(first.shape, bool)
    for y, x in np.ndindex(2, 2):
        hot[y::2, x::2] = _is_hot(first[y::2, x::2].astype(np.float32), second[y::2, x::2].astype(np.float32))
    points = np.argwhere(hot)[:, ::-1]
    probe.record(hot_pixels=points)
    exposure_s = view.periods * probe.period_s
    levels_dn = np.array([frame[::8, ::8].mean() for frame in (first, second)])
    xs, ys = points[:: len(points) // 500 + 1].T
    series = (Series.of("hot pixels", xs, ys, "points"),)
    return StepResult.of(
        "dark",
        f"{len(points):,} hot pixels in {exposure_s:.2g} s. They are masked in processed images.",
        Value(name="hot pixels", value=len(points)).check(
            "Let the camera cool, lower its gain, or add light for shorter exposures.",
            high=probe.limits.max_hot_pixels_percent / 100 * hot.size,
        ),
        Value(name="dark level", value=levels_dn.mean(), uncertainty=np.ptp(levels_dn) / 2, unit="DN"),
        plots=(Plot(title="Hot pixels", x_label="x (px)", y_label="y (px)", series=series, on_sensor=True),),
    )


def measure_exposure(probe: Probe, observed: Observation, state: BenchState) -> StepResult:
    observed.require_unsaturated()
    view = observed.over(probe.calibration.roi)
    frames = np.array(probe.mosaics(view, probe.black, _DARK_FRAMES))
    levels_dn = frames[:, 0::2, 0::2].mean(axis=(1, 2))
    frames.sort(axis=0)
    dark = frames[1:-1].mean(axis=0, dtype=np.float32)  # without each pixel's extremes: a cosmic ray, a flash
    white = probe.red(view, probe.white) - probe.mask(view, probe.calibration.linear(dark[0::2, 0::2]))
    white_dn, exposure_s = float(smooth(white).max()), view.periods * probe.period_s
    if white_dn <= 0:
        raise BenchError("White was no brighter than black.", "Turn off notifications and the screen saver.")
    light = Light(
        exposure_periods=view.periods,
        white_dn_per_s=white_dn / exposure_s,
        roi=view.roi,
        dark=dark,
        witness=take_reference_image(probe, view),
    )
    probe.record(light=probe.calibration.light | {state: light})
    share = white_dn / FULL_SCALE_DN
    noise = robust_sigma((white - smooth(white))[white > white_dn / 2]) / FULL_SCALE_DN
    white_error = np.hypot(noise / 5, share * (probe.calibration.led_noise or 0))
    black_error_dn = levels_dn.std(ddof=1) / np.sqrt(_DARK_FRAMES)
    periods = "one DMD period" if view.periods == 1 else f"{view.periods} DMD periods"
    return StepResult.of(
        f"exposure-{state}",
        f"White reaches {share:.0%} of full scale in {exposure_s * 1e3:,.1f} ms, {periods}.",
        Value(name="DMD periods exposed", value=view.periods),
        Value(name="white", value=100 * share, uncertainty=100 * white_error, unit="% of full scale").check(
            "Add light or gain, and block room light, to avoid slow, noisy captures.",
            low=probe.limits.min_white_percent,
        ),
        Value(name="black", value=levels_dn.mean(), uncertainty=black_error_dn, unit="DN"),
        plots=(Picture.of(f"White, {state}", white),),
    )


def _is_hot(first: Floats, second: Floats) -> Array:
    """Sites of one colour that exceed their neighbours in both frames, by more than noise and uneven gain."""
    around = cv2.medianBlur((first + second) / 2, 3)
    noise = np.sqrt(np.maximum(cv2.blur((first - second) ** 2 / 2, (15, 15)), 0))
    hot: Array = np.minimum(first, second) - around > 4 * noise + 0.03 * around + 2
    return hot

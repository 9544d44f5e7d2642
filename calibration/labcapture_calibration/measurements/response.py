"""The display path's response: how much light each of the 256 shown levels gives."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from labcapture_calibration.fitting.curves import nearest_gamma, rising_response
from labcapture_calibration.fitting.noise import jackknife
from labcapture_calibration.measurements.steadiness import fluctuation, grey_dn as grey_dn, meter_view as meter_view
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.record import Response
from labcapture_calibration.results import Check, Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.devices import DmdMode

_LEVELS = np.arange(256)
_REPEATED = np.arange(134, 256, 8)
_TRIALS = np.full(12, 240)
_TRIAL_MARGIN = 1.5  # the spreads of so few readings may differ this much by chance
_BETWEEN_WHITES = 16
_MAX_STEADY_NOISE = 0.0007  # above this LED noise, white is measured in the same frame as each level
_MAX_DARK_LIGHT = 0.08  # below this share of white, the LED's noise is too small to matter
_MAX_FLAT_PERCENT = 8.0
_FLAT_STEP = 0.4  # of the expected step
_BINS = 16
_MAX_OUTLIER = 0.02  # of white
_KNOWN_SETS = 8
_MAX_ROUNDS = 4

Meter = Callable[[Array], Floats]  # the light of some levels, as shares of white


def step_name(mode: DmdMode) -> str:
    return f"response-{mode.replace('_', '-')}"


def measure_response(probe: Probe, observed: Observation, mode: DmdMode) -> StepResult:
    observed.require_unsaturated()
    if mode not in probe.bench.dmd.modes:
        raise BenchError(f"This DMD has no {mode} mode.", "Connect its USB, or use a sequence in video mode.")
    view, limit = meter_view(probe, observed), probe.limits.max_flicker_percent
    probe.set_mode(mode)
    flicker, flicker_error, _ = fluctuation(probe, view, 0.85, limit / 100)
    unsteady = max(flicker, probe.calibration.led_noise or 0) > _MAX_STEADY_NOISE
    readings, noise, common_error = _sweep(probe, observed, unsteady)
    probe.set_mode("video")

    gamma, gamma_error = nearest_gamma(readings)
    gamma_error = math.hypot(gamma_error, common_error * 2 * gamma / math.log(2))
    response = Response(light=rising_response(readings, noise), gamma=gamma)
    probe.record(response=probe.calibration.response | {mode: response})
    steady = Value(name="flicker of a grey", value=100 * flicker, uncertainty=100 * flicker_error, unit="%").check(
        "Drive the LED with a steady current, and turn off dithering in the graphics card.", high=limit
    )
    full_range = _range_check(readings, noise)
    shape = "is linear" if abs(gamma - 1) < 0.05 else f"has a gamma of {gamma:.2f}"
    detail = f"The response {shape}. After the inverse curve, {response.levels_left} of 256 grey levels are left."
    if full_range.exceeded:
        detail = f"The video has a limited range (16 to 235), which merges grey levels. {detail}"
    if steady.exceeded:
        detail = f"The light flickers by {flicker:.1%} from frame to frame. {detail}"
    return StepResult.of(
        step_name(mode),
        detail,
        Value(name="gamma", value=gamma, uncertainty=gamma_error),
        Value(name="grey levels left", value=response.levels_left),
        Value(name="noise of one reading", value=100 * noise, unit="% of white"),
        steady,
        full_range,
        plots=(_plot(readings, response.light[response.inverse]),),
    )


def _range_check(light: Floats, noise: float) -> Check:
    """The share of steps above mid-grey that add no light, less those that only noise has made flat.

    Compressing to 220 levels makes every seventh step flat. Expanding from them makes the last twenty flat.
    """
    steps, expected = np.diff(light[128:]), np.diff((_LEVELS[128:] / 255) ** nearest_gamma(light)[0])
    seen = float((steps < _FLAT_STEP * expected).mean())

    def corrected(noise: float) -> tuple[float, float]:
        false, missed = (
            float(np.mean([math.erfc(gap * step / (2 * max(noise, 1e-9))) / 2 for step in expected]))
            for gap in (1 - _FLAT_STEP, _FLAT_STEP)
        )
        told_apart = max(1 - false - missed, 0.01)
        return (seen - false) / told_apart, math.sqrt((false + missed / 7) / len(steps)) / told_apart

    share, scatter = corrected(noise)
    uncertainty = math.hypot(scatter, share - corrected(noise * 1.25)[0], 0.5 / len(steps))  # noise is an estimate too
    percent = 100 * float(np.clip(share, 0, 1))
    return Value(name="flat steps above mid-grey", value=percent, uncertainty=100 * uncertainty, unit="%").check(
        "Set the graphics card's output to full-range RGB.", high=_MAX_FLAT_PERCENT
    )


def _sweep(probe: Probe, observed: Observation, unsteady: bool) -> tuple[Floats, float, float]:
    """The light of each level, the noise of one bright reading, and the error that all share at half of white."""
    meter, light, common_error = _flat_meter(probe, meter_view(probe, observed)), np.zeros(256), 0.0
    for levels in _LEVELS.reshape(-1, _BETWEEN_WHITES):
        if unsteady and light.max() > _MAX_DARK_LIGHT:
            (ratio_meter, ratio_error), unsteady = _ratio_meter(probe, observed), False
            # A very wide blur spreads the square over the whole field, and it cannot be told from its surround.
            if np.std(ratio_meter(_TRIALS)) < _TRIAL_MARGIN * np.std(meter(_TRIALS)):
                meter, common_error = ratio_meter, ratio_error
        light[levels] = meter(levels)
        probe.progress.show(_plot(light[: levels[-1] + 1]))
    # A rising curve equals its running median. A reading that does not may be of a frame that was delivered twice.
    median = cv2.medianBlur(light.astype(np.float32), 5).ravel()
    if len(doubted := np.flatnonzero(np.abs(light - median) > _MAX_OUTLIER)):
        doubted = doubted[:_BETWEEN_WHITES]
        light[doubted] = np.median([light[doubted], meter(doubted), meter(doubted)], axis=0)
    noise = float(np.sqrt(np.mean((meter(_REPEATED) - light[_REPEATED]) ** 2) / 2))
    light[0], light[-1] = 0, 1
    rounds = [light[128:].copy()]
    while len(rounds) < _MAX_ROUNDS and _range_check(light, noise).status == "unclear":
        rounds.append(np.concatenate([meter(levels) for levels in _LEVELS[128:].reshape(-1, _BETWEEN_WHITES)]))
        light[128:-1] = np.mean(rounds, axis=0)[:-1]
        noise = float(np.sqrt(np.var(rounds, axis=0, ddof=1).mean() / len(rounds)))
    return light, noise, common_error


def _flat_meter(probe: Probe, view: View) -> Meter:
    """Black and white are measured before and after each group of levels, to correct for drift."""

    def read_ends() -> Floats:
        return np.array([grey_dn(probe, view, 0), grey_dn(probe, view, 255)])

    ends = [np.median([read_ends() for _ in range(3)], axis=0)]

    def meter(levels: Array) -> Floats:
        readings = np.array([grey_dn(probe, view, level) for level in levels])
        ends.append(read_ends())
        if np.abs(ends[-1] - ends[-2]).max() > _MAX_OUTLIER * np.ptp(ends[-2]):  # a bad one would bend many levels
            ends[-1] = np.median([ends[-1], read_ends(), read_ends()], axis=0)
        black, white = np.linspace(ends[-2], ends[-1], len(levels)).T
        return np.asarray((readings - black) / np.maximum(white - black, 1e-3))

    return meter


def _ratio_meter(probe: Probe, observed: Observation) -> tuple[Meter, float]:
    """Each level surrounds a white square, so the LED's noise cancels, in any blur and with any hot spot.

    A frame is a mixture of two known ones: white, and the square on black. The square is centred, so that vibration
    has no effect to first order. The known frames give every reading a common error, which is returned for mid-grey.
    """
    size_px = probe.size_px
    reach_px = min(size_px // 5 + 2 * probe.calibration.halo_px, size_px // 2)
    roi = probe.calibration.geometry.roi(reach_px - size_px / 2, probe.sensor_px)
    view = View(roi, meter_view(probe, observed).periods)
    inside = np.abs(np.arange(size_px) - (size_px - 1) / 2) < 0.6 * reach_px

    def read(level: int, count: int = 2, square: float = 1.0) -> Floats:
        red = probe.red(view, np.where(np.outer(inside, inside), square, level / 255), count)
        return np.asarray(cv2.resize(red, (_BINS, _BINS), interpolation=cv2.INTER_AREA), float).ravel()

    black = read(0, 8, square=0.0)
    known = np.array([[read(255), read(0), read(255, square=0.0)] for _ in range(_KNOWN_SETS)]) - black
    weights = 1 / np.maximum(known[0, 0], np.median(known[0, 0]))  # a hot spot must not outweigh the rest

    def mixed(white: Floats, square: Floats, surround: Floats) -> Floats:
        """These frames have the LED's noise too, so the square is scaled to make white with its surround."""
        scales = np.linalg.lstsq(np.column_stack([square, surround]) * weights[:, None], white * weights, rcond=None)[0]
        return np.column_stack([white, scales[0] * square])

    def share(frames: Floats, parts: Floats) -> Floats:
        of_white, of_square = np.linalg.lstsq(parts * weights[:, None], (frames * weights).T, rcond=None)[0]
        return np.asarray(of_white / (of_white + of_square))

    parts = mixed(*known.mean(axis=0))
    error = jackknife(lambda frames: share(parts.mean(axis=1), mixed(*frames)), known)
    return lambda levels: share(np.array([read(level) - black for level in levels]), parts), float(error)


def _plot(light: Floats, corrected: Floats | None = None) -> Plot:
    series = [Series.of("as shown", _LEVELS[: len(light)], light)]
    if corrected is not None:
        series.append(Series.of("after the inverse curve", _LEVELS, corrected))
    return Plot(title="Display response", x_label="level", y_label="intensity", series=tuple(series))

"""The display path's response: how much light each of the 256 shown levels gives."""

from dataclasses import replace

import numpy as np

from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import flat
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.record import Response
from labcapture_calibration.results import Check, Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.devices import DmdMode

_LEVELS = np.arange(256)
_BETWEEN_WHITES = 16
_MAX_FLICKER = 0.005
_MAX_FLAT_SHARE = 0.08
_FLICKER_FRAMES = 10
_GAMMA_STEP = 0.005
_METER_SITES = 600  # at a full exposure, the mean of this many has 0.04% noise


def step_name(mode: DmdMode) -> str:
    return f"response-{mode.replace('_', '-')}"


def meter_view(probe: Probe, observed: Observation) -> View:
    """The middle of the image as a power meter. Averaging many sites allows a shorter exposure."""
    roi = probe.calibration.geometry.roi(-probe.size_px * 0.3, probe.sensor_px)
    share = min(_METER_SITES / (roi.width * roi.height / 4), 1.0)
    return replace(observed.over(roi), periods=max(int(observed.view.periods * share), 1))


def grey_dn(probe: Probe, view: View, level: int) -> float:
    return float(probe.red(view, flat(probe.size_px, level / 255)).mean())


def measure_response(probe: Probe, observed: Observation, mode: DmdMode) -> StepResult:
    observed.require_unsaturated()
    if mode not in probe.bench.dmd.modes:
        raise BenchError(f"This DMD has no {mode} mode.", "Connect its USB, or use a sequence in video mode.")
    view = meter_view(probe, observed)
    probe.set_mode(mode)
    light, white_dn = _sweep(probe, view)
    flicker, noise = _flicker(probe, view, white_dn)
    probe.set_mode("video")

    gamma, gamma_error = _nearest_gamma(light)
    response = Response(light=light, gamma=gamma)
    probe.record(response=probe.calibration.response | {mode: response})
    steady = Value(name="flicker", value=100 * flicker, uncertainty=100 * noise, unit="% of white").check(
        "Drive the LED with a steady current, and turn off dithering in the graphics card.", high=100 * _MAX_FLICKER
    )
    full_range = _check_range(light, noise)
    shape = "is linear" if abs(gamma - 1) < 0.05 else f"has a gamma of {gamma:.2f}"
    detail = f"The response {shape}. After the inverse curve, {response.levels_left} of 256 grey levels are left."
    if not steady.passed:
        detail = f"The light flickers by {flicker:.1%} from frame to frame. {detail}"
    elif full_range and not full_range.passed:
        detail = f"The video has a limited range (16 to 235), which merges grey levels. {detail}"
    return StepResult.of(
        step_name(mode),
        detail,
        Value(name="gamma", value=gamma, uncertainty=gamma_error),
        Value(name="grey levels left", value=response.levels_left),
        *filter(None, (steady, full_range)),
        plots=(_plot(light, light[response.inverse]),),
    )


def _sweep(probe: Probe, view: View) -> tuple[Floats, float]:
    """Black and white are measured before and after each group of levels, to correct for drift."""
    light = np.zeros(256)
    before = np.array([grey_dn(probe, view, 0), grey_dn(probe, view, 255)])
    for levels in _LEVELS.reshape(-1, _BETWEEN_WHITES):
        readings = np.array([grey_dn(probe, view, level) for level in levels])
        after = np.array([grey_dn(probe, view, 0), grey_dn(probe, view, 255)])
        black, white = np.linspace(before, after, _BETWEEN_WHITES).T
        light[levels] = (readings - black) / np.maximum(white - black, 1e-3)
        before = after
        probe.progress.show(_plot(light[: levels[-1] + 1]))
    light[0], light[-1] = 0, 1
    return np.clip(light, 0, 1), float(before[1] - before[0])


def _nearest_gamma(light: Floats) -> tuple[float, float]:
    """The exponent of the nearest power law, and its uncertainty from the residual and from the search's step."""
    gammas, shown = np.arange(0.2, 4, _GAMMA_STEP), _LEVELS[1:] / 255
    errors = ((shown ** gammas[:, None] - light[1:]) ** 2).mean(axis=1)
    gamma = float(gammas[errors.argmin()])
    slope = shown**gamma * np.log(shown)
    return gamma, float(np.sqrt(errors.min() / (slope @ slope) + _GAMMA_STEP**2 / 12))


def _flicker(probe: Probe, view: View, white_dn: float) -> tuple[float, float]:
    """The spread of a light grey's brightness beyond shot noise, and that noise, as shares of white."""
    reds = np.array(probe.mosaics(view, flat(probe.size_px, 0.85), _FLICKER_FRAMES), float)[:, 0::2, 0::2]
    means = reds.mean(axis=(1, 2))
    noise = float(np.std(reds - means[:, None, None], axis=0, ddof=1).mean() / np.sqrt(reds[0].size))
    return float(np.sqrt(max(means.var(ddof=1) - noise**2, 0))) / white_dn, noise / white_dn


def _check_range(light: Floats, noise: float) -> Check | None:
    """None if noise hides single steps.

    Compressing to 220 levels makes every seventh step flat. Expanding from them makes the last twenty flat.
    """
    steps = np.diff(light[128:])
    flat_steps = Value(name="flat steps above mid-grey", value=100 * (steps < 0.3 * np.median(steps)).mean(), unit="%")
    check = flat_steps.check("Set the graphics card's output to full-range RGB.", high=100 * _MAX_FLAT_SHARE)
    return check if np.median(steps) > 4 * noise else None


def _plot(light: Floats, corrected: Floats | None = None) -> Plot:
    series = [Series.of("as shown", _LEVELS[: len(light)], light)]
    if corrected is not None:
        series.append(Series.of("after the inverse curve", _LEVELS, corrected))
    return Plot(title="Display response", x_label="level", y_label="intensity", series=tuple(series))

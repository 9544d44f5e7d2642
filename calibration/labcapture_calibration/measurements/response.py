"""The display path's response: how much light each of the 256 shown levels gives."""

from dataclasses import replace

import numpy as np

from labcapture_calibration.probing.patterns import flat
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.probing.survey import Survey
from labcapture_calibration.record import Response
from labcapture_calibration.results import Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.findings import status_of
from labcapture_hardware.devices import DmdMode

_LEVELS = np.arange(256)
_BETWEEN_WHITES = 16
_MOST_FLICKER = 0.005
_FLICKER_FRAMES = 10
_GAMMA_STEP = 0.005
_METER_SITES = 600  # this many at a full exposure read to 0.04%


def step_name(mode: DmdMode) -> str:
    return f"response-{mode.replace('_', '-')}"


def meter_view(probe: Probe, seen: Survey) -> View:
    """The middle of the image as a power meter. Its many sites make up for a shorter exposure."""
    roi = probe.calibration.geometry.roi(-probe.size_px * 0.3, probe.sensor_px)
    share = min(_METER_SITES / (roi.width * roi.height / 4), 1.0)
    return replace(seen.over(roi), periods=max(int(seen.view.periods * share), 1))


def grey_dn(probe: Probe, view: View, level: int) -> float:
    return float(probe.red(view, flat(probe.size_px, level / 255)).mean())


def measure_response(probe: Probe, seen: Survey, mode: DmdMode) -> StepResult:
    seen.require_unsaturated()
    if mode not in probe.bench.dmd.modes:
        raise BenchError(f"This DMD has no {mode} mode.", "Connect its USB, or use a sequence in video mode.")
    view = meter_view(probe, seen)
    probe.set_mode(mode)
    light, white_dn = _sweep(probe, view)
    flicker, noise = _flicker(probe, view, white_dn)
    probe.set_mode("video")

    gamma, gamma_error = _nearest_gamma(light)
    response = Response(light=light, gamma=gamma)
    probe.record(response=probe.calibration.response | {mode: response})
    faults = {}
    if flicker > _MOST_FLICKER:
        faults[f"The light flickers by {flicker:.1%} from frame to frame."] = (
            "Drive the LED with a steady current, and turn off dithering in the graphics card."
        )
    elif _limited_range(light, noise):
        faults["The video has a limited range (16 to 235), which merges grey levels."] = (
            "Set the graphics card's output to full-range RGB."
        )
    shape = "linear" if abs(gamma - 1) < 0.05 else f"bent by a gamma of {gamma:.2f}"
    left = f"The response is {shape}. Through its inverse, {response.levels_left} of 256 grey levels are left."
    return StepResult(
        step_name(mode),
        status_of(not faults),
        detail=" ".join([*faults, left]),
        remedy=" ".join(faults.values()),
        values=(
            Value(name="gamma", value=gamma, uncertainty=gamma_error),
            Value(name="grey levels left", value=response.levels_left),
            Value(name="flicker", value=100 * flicker, uncertainty=100 * noise, unit="% of white"),
        ),
        plots=(_plot(light, light[response.inverse]),),
    )


def _sweep(probe: Probe, view: View) -> tuple[Floats, float]:
    """Each run of levels lies between two readings of black and of white, which take out drift."""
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
    """The exponent of the nearest power law, and its uncertainty from the misfit and from the search's step."""
    gammas, shown = np.arange(0.2, 4, _GAMMA_STEP), _LEVELS[1:] / 255
    misfits = ((shown ** gammas[:, None] - light[1:]) ** 2).mean(axis=1)
    gamma = float(gammas[misfits.argmin()])
    slope = shown**gamma * np.log(shown)
    return gamma, float(np.sqrt(misfits.min() / (slope @ slope) + _GAMMA_STEP**2 / 12))


def _flicker(probe: Probe, view: View, white_dn: float) -> tuple[float, float]:
    """The spread of a light grey's brightness beyond shot noise, and that noise, as shares of white."""
    reds = np.array(probe.mosaics(view, flat(probe.size_px, 0.85), _FLICKER_FRAMES), float)[:, 0::2, 0::2]
    means = reds.mean(axis=(1, 2))
    noise = float(np.std(reds - means[:, None, None], axis=0, ddof=1).mean() / np.sqrt(reds[0].size))
    return float(np.sqrt(max(means.var(ddof=1) - noise**2, 0))) / white_dn, noise / white_dn


def _limited_range(light: Floats, noise: float) -> bool:
    """Squeezing into 220 levels makes every seventh step flat. Stretching out of them makes the last twenty flat."""
    steps = np.diff(light[128:])
    return bool(np.median(steps) > 4 * noise and (steps < 0.3 * np.median(steps)).mean() > 0.08)


def _plot(light: Floats, corrected: Floats | None = None) -> Plot:
    series = [Series.of("as shown", _LEVELS[: len(light)], light)]
    if corrected is not None:
        series.append(Series.of("through the inverse curve", _LEVELS, corrected))
    return Plot(title="Display response", x_label="level", y_label="light", series=tuple(series))

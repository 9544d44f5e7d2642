"""The camera as a power meter, and how much the light changes from frame to frame."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labcapture_calibration.fitting.noise import root
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import flat
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.results import Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats

_METER_SITES = 600  # at a full exposure, the mean of this many has 0.04% noise
_FRAMES = (12, 36, 96, 256)  # more are taken until the light is known to be steady; the last only near the limit


class Fluctuation(NamedTuple):
    """From frame to frame and beyond the sensor's own noise, as a share of the signal."""

    share: float
    uncertainty: float
    readings: Floats


def meter_view(probe: Probe, observed: Observation) -> View:
    """The middle of the image as a power meter. Averaging many sites allows a shorter exposure."""
    roi = probe.calibration.geometry.roi(-probe.size_px * 0.3, probe.sensor_px)
    share = min(_METER_SITES / (roi.width * roi.height / 4), 1.0)
    return replace(observed.over(roi), periods=max(int(observed.view.periods * share), 1))


def grey_dn(probe: Probe, view: View, level: int) -> float:
    return float(probe.red(view, flat(probe.size_px, level / 255)).mean())


def fluctuation(probe: Probe, view: View, grey: float, limit: float) -> Fluctuation:
    """Of a flat `grey`. A steady drift does not count."""
    black = probe.red(view, probe.black, 2)
    reds: list[Floats] = []
    for count in _FRAMES:
        reds += [red - black for red in probe.reds(view, flat(probe.size_px, grey), count - len(reds))]
        # Two interleaved halves of the sites have the same light and independent noise.
        halves = np.array([(red[0::2].mean(), red[1::2].mean()) for red in reds], float)
        halves = halves / np.maximum(halves.mean(axis=0), 1e-3) - 1
        line = np.vander(np.arange(count), 2)
        rest = halves - line @ np.linalg.lstsq(line, halves, rcond=None)[0]
        (first, shared), (_, second) = rest.T @ rest / (count - 2)
        share, uncertainty = root(shared, math.sqrt((first * second + shared**2) / (count - 2)))
        # A spread from few frames is more often too small than too large. This is Wilson and Hilferty's upper bound.
        spread = 2 / (9 * (count - 2))
        uncertainty = max(uncertainty, share * ((1 - spread - 2 * spread**0.5) ** -1.5 - 1) / 2)
        if share + 2 * uncertainty <= limit / 2 or (count == _FRAMES[-2] and abs(share - limit) > 2 * uncertainty):
            break
    return Fluctuation(share, uncertainty, halves.mean(axis=1))


def measure_led_noise(probe: Probe, observed: Observation) -> StepResult:
    """At the exposure of a capture, since a longer one averages the noise."""
    limit = probe.limits.max_led_noise_percent
    view = observed.over(probe.calibration.roi if observed.sharp else meter_view(probe, observed).roi)
    share, uncertainty, readings = fluctuation(probe, view, 1.0, limit / 100)
    probe.record(led_noise=share)
    check = Value(name="LED noise", value=100 * share, uncertainty=100 * uncertainty, unit="%").check(
        "Drive the LED with a steady current, with no pulsed dimming.", high=limit, beyond="warning"
    )
    detail = f"The light changes by {share:.2%} from frame to frame."
    if check.exceeded:
        detail = (
            f"The LED is noisy or flickers: its light changes by {share:.2%} from frame to frame. The calibration"
            " allows for that, but the brightness of each capture varies by as much."
        )
    series = (Series.of("white", np.arange(len(readings)), 100 * readings, "points"),)
    plot = Plot(title="Light in successive frames", x_label="frame", y_label="change (%)", series=series)
    return StepResult.of("led-noise", detail, check, plots=(plot,))

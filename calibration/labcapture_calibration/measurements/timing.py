"""How long an image takes from its buffer swap to the mirrors."""

from dataclasses import replace

import numpy as np

from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_calibration.measurements.response import meter_view
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import MAX_DELAY_S, Probe, View
from labcapture_calibration.record import Timing
from labcapture_calibration.results import Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError, DeviceLost, FrameDamaged, FrameTimeout

_REPEATS = 7
_SETTLED = 0.98


def measure_timing(probe: Probe, observed: Observation) -> StepResult:
    """If an exposure spans the change from black to white, its signal shows when the change happened."""
    observed.require_unsaturated()
    view = meter_view(probe, observed)
    view = replace(view, periods=min(view.periods, 4))
    exposure_s = view.periods * probe.period_s
    black_dn, white_dn = (float(probe.red(view, pattern, 4).mean()) for pattern in (probe.black, probe.white))

    def sample(wait_s: float) -> tuple[float, float]:
        started_s, mean_dn = _after_swap(probe, view, wait_s)
        return started_s, (mean_dn - black_dn) / (white_dn - black_dn)

    curve = [sample(0.0)]
    while min(share for _, share in curve[-3:]) < 0.9:
        if curve[-1][0] > MAX_DELAY_S:
            raise BenchError(
                f"A new image does not reach the mirrors within {MAX_DELAY_S} s.",
                "Turn off frame buffering in the graphics driver, and connect the DMD without a dock or a scaler.",
            )
        curve.append(sample(len(curve) * exposure_s / 3))
    started_s, shares = np.array(curve).T
    halfway_s = float(started_s[np.abs(shares - 0.5).argmin()])
    repeats = np.array([sample(halfway_s) for _ in range(_REPEATS)])
    delays_s = repeats[:, 0] + exposure_s * (1 - repeats[:, 1])
    delay_s = max(float(np.median(delays_s)), 0.0)
    jitter_s = robust_sigma(delays_s - delay_s)
    unsettled = (shares < _SETTLED * shares[-1]) & (shares > 0.5)
    settle_s = max(delay_s + 3 * jitter_s, float(started_s[unsettled].max(initial=0))) + probe.period_s / 2
    probe.record(video_timing=Timing(delay_s=delay_s, settle_s=settle_s))

    jitter = Value(name="jitter", value=jitter_s * 1e3, unit="ms").check(
        "Close other programs, and turn vertical sync on in the graphics driver.", high=probe.period_s * 1e3 / 4
    )
    line: Floats = np.clip((started_s + exposure_s - delay_s) / exposure_s, 0, 1)
    series = (Series.of("measured", started_s * 1e3, shares, "points"), Series.of("ideal step", started_s * 1e3, line))
    return StepResult.of(
        "timing",
        f"An image reaches the mirrors {delay_s * 1e3:.1f} ms after its buffer swap"
        + ("." if jitter.passed else ", but the delay is unsteady."),
        Value(name="delay", value=delay_s * 1e3, uncertainty=jitter_s * 1e3 / np.sqrt(_REPEATS), unit="ms"),
        Value(name="settle time", value=settle_s * 1e3, unit="ms"),
        jitter,
        plots=(Plot(title="Black to white", x_label="start of exposure (ms)", y_label="intensity", series=series),),
    )


def _after_swap(probe: Probe, view: View, wait_s: float, attempts: int = 6) -> tuple[float, float]:
    """The time from the swap to the start of the exposure, and the frame's mean red level in DN."""
    clock = probe.bench.clock
    try:
        probe.progress.check()
        probe.prepare(view)
        probe.show(probe.black)
        swapped_s = probe.swap(probe.white)
        clock.sleep(swapped_s + wait_s - clock.now_s())
        started_s = clock.now_s() - swapped_s
        return started_s, float(probe.mask(view, probe.expose(view)[0::2, 0::2]).mean())
    except (FrameTimeout, FrameDamaged, DeviceLost) as fault:
        if attempts == 1:
            raise
        probe.recover_from(fault)
        return _after_swap(probe, view, wait_s, attempts - 1)

"""How long an image takes from its buffer swap to the mirrors."""

import math
from dataclasses import replace

import numpy as np

from labcapture_calibration.fitting.noise import robust_sigma, root
from labcapture_calibration.measurements.steadiness import meter_view
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import MAX_DELAY_S, Probe, View
from labcapture_calibration.record import Timing
from labcapture_calibration.results import Check, Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import BenchError, DeviceLost, FrameDamaged, FrameTimeout

_LEVEL_FRAMES = 8
_REPEATS = (9, 27, 81)  # more are taken until the jitter is known to be on one side of its limit
_MAX_NOISE = 0.15  # of white; beyond it, one frame does not tell black from white
_UNSETTLED = 0.02
_STEADY = "Close other programs, and turn vertical sync on in the graphics driver."


def measure_timing(probe: Probe, observed: Observation) -> StepResult:
    """If an exposure spans the change from black to white, its signal shows when the change happened."""
    observed.require_unsaturated()
    view = meter_view(probe, observed)
    step = _Step(probe, replace(view, periods=min(view.periods, 4)))
    if step.white_noise > _MAX_NOISE:
        probe.record(video_timing=Timing(delay_s=MAX_DELAY_S / 2, settle_s=MAX_DELAY_S))
        detail = f"The light is too weak or unsteady to time an image, so each is given {MAX_DELAY_S} s to arrive."
        remedy = "For a faster stepped capture, add light or steady it, and measure again."
        return StepResult("timing", "unclear", "", detail, remedy, value=step.white_noise, limit=_MAX_NOISE)
    started_s, shares = step.curve()
    halfway_s = float(started_s[-6:][np.abs(shares[-6:] - 0.5).argmin()])

    repeats: list[tuple[float, float]] = []
    for count in _REPEATS:
        repeats += [step.sample(halfway_s) for _ in range(count - len(repeats))]
        delays_s = np.array([start_s + step.exposure_s * (1 - share) for start_s, share in repeats])
        # An exposure that is all black or all white gives only a bound, and such a delay differs by a whole refresh.
        margin = 0.1 - 2 * step.white_noise
        delays_s += probe.period_s / 2 * np.array([int(share < margin) - (share > 1 - margin) for _, share in repeats])
        scatter_s, jitter = _check_jitter(probe, delays_s, step.exposure_s * step.halfway_noise)
        if jitter.status != "unclear":
            break
    delay_s = max(float(np.median(delays_s)), 0.0)
    # The levels of black and white are common to all repeats, and a swap's time is reported late but never early.
    common_s = math.hypot(step.exposure_s * step.halfway_noise / math.sqrt(_LEVEL_FRAMES), step.swap_scatter_s)
    uncertainty_s = math.hypot(1.25 * scatter_s / math.sqrt(len(repeats)), common_s)

    rising = (shares > 0.5) & (shares < 1 - _UNSETTLED - 4 * step.white_noise)
    latest_s = float(max(delays_s.max(), started_s[rising].max(initial=0)))
    settle_s = max(delay_s + 3 * scatter_s, latest_s) + probe.period_s / 2
    probe.record(video_timing=Timing(delay_s=delay_s, settle_s=settle_s))

    line: Floats = np.clip((started_s + step.exposure_s - delay_s) / step.exposure_s, 0, 1)
    series = (Series.of("measured", started_s * 1e3, shares, "points"), Series.of("ideal step", started_s * 1e3, line))
    return StepResult.of(
        "timing",
        f"An image reaches the mirrors {delay_s * 1e3:.1f} ms after its buffer swap"
        + (", but the delay is unsteady." if jitter.exceeded else "."),
        Value(name="delay", value=delay_s * 1e3, uncertainty=uncertainty_s * 1e3, unit="ms"),
        Value(name="settle time", value=settle_s * 1e3, unit="ms"),
        jitter,
        plots=(Plot(title="Black to white", x_label="start of exposure (ms)", y_label="intensity", series=series),),
    )


def _check_jitter(probe: Probe, delays_s: Array, noise_s: float) -> tuple[float, Check]:
    """The scatter of the delays, and the part of it that the light's noise does not explain."""
    # The worst are left out, since the computer may have been busy between reading its clock and the trigger.
    kept_s = delays_s[np.argsort(np.abs(delays_s - np.median(delays_s)))[: -(len(delays_s) // 9)]]
    variance = max(float(kept_s.var(ddof=1)), noise_s**2)
    error = math.hypot(variance * math.sqrt(2 / (len(kept_s) - 1)), noise_s**2 * math.sqrt(2 / (_LEVEL_FRAMES - 1)))
    jitter_s, uncertainty_s = root(variance - noise_s**2, error)
    jitter = Value(name="jitter", value=jitter_s * 1e3, uncertainty=uncertainty_s * 1e3, unit="ms")
    limit_ms = probe.limits.max_jitter_refreshes * probe.period_s * 1e3
    return math.sqrt(variance), jitter.check(_STEADY, high=limit_ms)


class _Step:
    """Exposures across a change from black to white. Signals and their noise are shares of white."""

    def __init__(self, probe: Probe, view: View) -> None:
        self._probe, self._view = probe, view
        self.exposure_s = view.periods * probe.period_s
        black, white = (
            np.array([self._level_dn(mosaic) for mosaic in probe.mosaics(view, pattern, _LEVEL_FRAMES)])
            for pattern in (probe.black, probe.white)
        )
        self._black_dn, self._signal_dn = float(black.mean()), max(float(white.mean() - black.mean()), 1e-6)
        black_noise, white_noise = (float(levels.std(ddof=1)) / self._signal_dn for levels in (black, white))
        self.white_noise = max(white_noise, black_noise)
        self.halfway_noise = math.sqrt(0.75 * black_noise**2 + 0.25 * self.white_noise**2)
        self._blank_s = MAX_DELAY_S  # how long black is shown before each step
        self._swaps_s: list[float] = []

    @property
    def swap_scatter_s(self) -> float:
        """Swaps are whole refreshes apart, so the rest of each gap is the error of their reported times."""
        period_s = self._probe.period_s
        errors_s = (np.diff(self._swaps_s) + period_s / 2) % period_s - period_s / 2
        return robust_sigma(errors_s - np.median(errors_s))

    def curve(self) -> tuple[Array, Array]:
        """The start and the signal of ever later exposures, until they are white."""
        curve = [self.sample(0.0)]
        while len(curve) < 3 or min(share for _, share in curve[-3:]) < 0.9 - 2 * self.white_noise:
            if curve[-1][0] > MAX_DELAY_S + self.exposure_s:
                raise BenchError(
                    f"A new image does not reach the mirrors within {MAX_DELAY_S} s.",
                    "Turn off frame buffering in the graphics driver, and connect the DMD without a dock or a scaler.",
                )
            curve.append(self.sample(len(curve) * self.exposure_s / 3))
        self._blank_s = curve[-1][0] + 2 * self._probe.period_s
        started_s, shares = np.array(curve).T
        return started_s, shares

    def sample(self, wait_s: float, attempts: int = 6) -> tuple[float, float]:
        """The time from the swap to the start of the exposure, and the signal."""
        probe, clock = self._probe, self._probe.bench.clock
        try:
            probe.progress.check()
            probe.guard.begin()
            probe.prepare(self._view)
            clock.sleep(probe.swap(probe.black) + self._blank_s - clock.now_s())
            self._swaps_s.append(swapped_s := probe.swap(probe.white))
            clock.sleep(swapped_s + wait_s - clock.now_s())
            started_s = clock.now_s() - swapped_s + (probe.bench.camera.info.start_delay_us or 0) * 1e-6
            frame = probe.expose(self._view)
            probe.bench.dmd.check()
        except (FrameTimeout, FrameDamaged, DeviceLost) as fault:
            if attempts == 1:
                raise
            probe.recover_from(fault)
            return self.sample(wait_s, attempts - 1)
        if not probe.guard.accepts([frame]):
            return self.sample(wait_s)
        return started_s, (self._level_dn(frame) - self._black_dn) / self._signal_dn

    def _level_dn(self, mosaic: Array) -> float:
        return float(self._probe.mask(self._view, self._probe.calibration.linear(mosaic[0::2, 0::2])).mean())

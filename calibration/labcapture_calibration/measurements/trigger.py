"""Whether a triggered exposure covers one whole pattern. If it does not, the low bits of each grey are wrong."""

import math

import numpy as np

from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_calibration.measurements.steadiness import meter_view
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import StepResult, Value
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import DeviceLost, FrameDamaged, FrameTimeout
from labcapture_hardware.devices import PATTERN_SHARE, CameraSettings, Frame, Roi, around_pattern_us

_FRAMES = (8, 40, 120)  # more are taken until the missed light is known to be on one side of its limit
_ATTEMPTS = 4
_WITHOUT_TRIGGER = "Use a sequence with stepped pacing, or remove `trigger_line` from the bench file."


class _CannotDelay(Exception):
    pass


def measure_trigger(probe: Probe, observed: Observation) -> StepResult:
    """The dark time that a capture leaves out is exposed instead. Noise in the LED adds no light there."""
    line = probe.bench.config.camera.trigger_line
    if line is None or "video_pattern" not in probe.bench.dmd.modes:
        return StepResult("trigger", "skipped", detail="This bench has no trigger cable, or no video pattern mode.")
    observed.require_unsaturated()
    probe.set_mode("video_pattern")
    try:
        result = _measure(probe, meter_view(probe, observed).roi)
    except FrameTimeout:  # the preflight reports this, and captures with a free-running camera
        result = StepResult("trigger", "skipped", detail=f"No trigger pulses arrive on {line}.")
    except _CannotDelay:
        detail = "This camera cannot wait for the next pattern, so a triggered exposure misses the start of its own."
        result = StepResult("trigger", "warning", "", detail, f"For exact grey levels: {_WITHOUT_TRIGGER}")
    probe.set_mode("video")
    return result


def _measure(probe: Probe, roi: Roi) -> StepResult:
    period_us = probe.period_s * 1e6
    opens_us, exposure_us = around_pattern_us(1 / probe.period_s, round(PATTERN_SHARE * period_us))
    half_us = (period_us - exposure_us) / 2
    white_dn, _, lost = _signal(probe, roi, opens_us, exposure_us, _FRAMES[0])
    for count in _FRAMES:
        before, after = (_signal(probe, roi, opens_us - halves * half_us, half_us, count) for halves in (1, 2))
        percent = 100 / max(white_dn + before[0] + after[0], 1e-6)
        missed = Value(
            name="light outside the exposure",
            value=(before[0] + after[0]) * percent,
            uncertainty=math.hypot(before[1], after[1]) * percent,
            unit="%",
        ).check(_WITHOUT_TRIGGER, high=probe.limits.max_missed_light_percent)
        if missed.status != "unclear":
            break
    detail = "A triggered exposure covers its whole pattern."
    if missed.status == "unclear":
        detail = "The light is weak for a check that a triggered exposure covers its whole pattern."
    elif missed.exceeded:
        detail = f"A triggered exposure misses {missed.measured.value:.1f}% of the light, so grey levels are uneven."
        detail += _cause(
            *(level > 3 * error and level * percent > missed.limit / 2 for level, error, _ in (before, after))
        )
    ignored = Value(name="pulses ignored", value=100 * lost, unit="%").check(
        "Capture still proves each frame, but has to retake many. Stepped pacing may be faster.",
        high=25,
        beyond="warning",
    )
    if ignored.exceeded:
        detail += " The camera does not take a frame at every pulse."
    start_us = probe.bench.camera.info.start_delay_us
    reported = [] if start_us is None else [Value(name="camera's start delay", value=start_us, unit="µs")]
    return StepResult.of("trigger", detail, missed, ignored, *reported)


def _cause(lit_before: bool, lit_after: bool) -> str:
    if lit_before == lit_after:  # the mirrors may not be dark between patterns, or the timing is far off
        return " There is light both before and after it." if lit_before else ""
    return " The camera opens too late." if lit_before else " The camera closes too early."


def _signal(probe: Probe, roi: Roi, opens_us: float, exposure_us: float, count: int) -> tuple[float, float, float]:
    """White minus black in DN, its standard error, and the share of the pulses that started no frame."""
    gain_db = probe.bench.config.camera.gain_db
    settings = CameraSettings(
        roi=roi, gain_db=gain_db, trigger="line", exposure_us=exposure_us, opens_after_us=opens_us
    )
    white, black = (_frames(probe, settings, pattern, count) for pattern in (probe.white, probe.black))
    levels: Array = np.array(
        [[probe.calibration.linear(frame.red).mean() for frame in each] for each in (white, black)]
    )
    ignored = sum(frame.ignored_triggers for frame in white + black)
    middles = np.median(levels, axis=1)  # a frame may be stale, or disturbed
    error = 1.25 * math.hypot(*map(robust_sigma, levels - middles[:, None])) / math.sqrt(count - 2)
    return float(middles[0] - middles[1]), error, ignored / (ignored + 2 * count)


def _frames(probe: Probe, settings: CameraSettings, pattern: Floats, count: int) -> list[Frame]:
    camera, frames, failures = probe.bench.camera, list[Frame](), 0
    while len(frames) < count:
        try:
            probe.release_camera()
            if probe.bench.configure_camera(settings).opens_after_us is None:
                raise _CannotDelay
            probe.show(pattern)
            camera.start()
            while len(frames) < count:
                probe.progress.check()
                frames.append(camera.grab(0.5))
        except (FrameTimeout, FrameDamaged, DeviceLost) as fault:
            if (failures := failures + 1) == _ATTEMPTS:
                raise
            probe.recover_from(fault)
    camera.stop()
    return frames

"""Checks that need the DMD, its screen and the camera together: light, Bayer phase and the trigger cable."""

import math
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import FrameTimeout
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.bench import Bench
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.devices import CLIPPING_DN, FULL_SCALE_DN, PATTERN_SHARE, CameraSettings, Roi

SETTLE_S = 0.3
PERIODS = (1 / 64, 1 / 16, 1 / 4, 1, 2, 4, 16)
MIN_SIGNAL_DN = 20
PULSES = 30
MAX_RATE_ERROR = 0.05
MONOCHROME_SHARE = 0.7  # of the brightest site, in the dimmest; under red light, colour filters pass far less
_SITES = ("red", "green", "green", "blue")


def check_light(bench: Bench, facts: dict[str, object]) -> Iterator[Finding]:
    bench.dmd.set_mode("video")
    period_us = 1e6 / bench.display.refresh_hz
    exposures_us = np.clip(np.multiply(PERIODS, period_us), *bench.camera.info.exposure_range_us).tolist()
    white, black = (_brightest(bench, level, exposures_us) for level in (255, 0))
    facts["exposure_sweep"] = [
        {"exposure_us": round(exposure_us), "white_dn": white_dn.tolist(), "black_dn": black_dn.tolist()}
        for exposure_us, white_dn, black_dn in zip(exposures_us, white, black, strict=True)
    ]
    unclipped = white.max(axis=1) < CLIPPING_DN
    if not unclipped.any():
        detail, remedy = "Every exposure saturates.", "Put a neutral density filter in the beam."
        peak_dn = float(white.max(axis=1).min())
        yield Finding("saturation", "warning", "Light", detail, remedy, value=peak_dn, limit=CLIPPING_DN, unit="DN")
        return
    last = int(np.flatnonzero(unclipped)[-1])
    signal = white[last] - black[last]
    finding = partial(Finding, "light", value=float(signal.max()), limit=MIN_SIGNAL_DN, unit="DN")
    if signal.max() < MIN_SIGNAL_DN:
        remedy = "Check the LED, the lens cap and the beam's path. Crossed polarisers with no metasurface are dark too."
        yield finding("warning", "Light", "The camera measures no difference between white and black.", remedy)
        return
    share = signal.max() * period_us / exposures_us[last] / FULL_SCALE_DN
    yield finding("ok", "Light", f"White fills {share:.1%} of the camera's range in one DMD period.")
    if signal.min() > MONOCHROME_SHARE * signal.max():
        detail = "All four sites get similar light: the camera is monochrome, or the light is white."
        yield Finding("bayer-phase", "skipped", "Bayer phase", detail)
    elif signal.argmax() == 0:
        yield Finding("bayer-phase", "ok", "Bayer phase", "The red sites are the brightest.")
    else:
        detail = f"The {_SITES[signal.argmax()]} sites are the brightest, but processing reads the red ones."
        remedy = "Check that the light is red and the mosaic is RGGB."
        yield Finding("bayer-phase", "warning", "Bayer phase", detail, remedy)


def check_trigger(bench: Bench, facts: dict[str, object]) -> Finding:
    camera, line, refresh_hz = bench.camera, bench.config.camera.trigger_line, bench.display.refresh_hz
    finding = partial(Finding, "trigger-cable", title="Trigger cable")
    if "video_pattern" not in bench.dmd.modes:
        return finding("skipped", detail="Without USB the DMD sends no pulses, and the `fast` sequence cannot be used.")
    if line is None:
        return finding("skipped", detail="There is none, so the `fast` sequence uses a free-running camera.")
    bench.dmd.set_mode("video_pattern", round(PATTERN_SHARE * 1e6 / refresh_hz))
    camera.configure(CameraSettings(roi=Roi(x=0, y=0, width=64, height=64), exposure_us=1000, trigger="line"))
    camera.start()
    try:
        frames = [camera.grab(1.0)]
        if isinstance(camera, BaslerCamera):
            facts["first_pulse_count"] = camera.counts.pulse
        frames += [camera.grab(1.0) for _ in range(PULSES)]
    except FrameTimeout:
        remedy = "Check the wiring of trigger out 2 and its ground, or leave `camera.trigger_line` empty."
        return finding("failed", detail=f"The DMD's pulses do not arrive on {line}.", remedy=remedy)
    finally:
        camera.stop()
        bench.dmd.set_mode("video")
    if isinstance(camera, BaslerCamera):
        facts["last_pulse_count"] = camera.counts.pulse
    times_s = [frame.host_time_s if frame.camera_time_s is None else frame.camera_time_s for frame in frames]
    rate_hz = facts["trigger_rate_hz"] = PULSES / max(float(times_s[-1] - times_s[0]), 1e-6)
    nearer_limit_hz = refresh_hz * (1 + math.copysign(MAX_RATE_ERROR, rate_hz - refresh_hz))
    finding = partial(finding, value=rate_hz, limit=nearer_limit_hz, unit="Hz")
    if abs(rate_hz / refresh_hz - 1) > MAX_RATE_ERROR or any(frame.ignored_triggers for frame in frames):
        detail = f"{line} starts {rate_hz:.1f} frames per second, not one for each pulse and each refresh."
        return finding("failed", detail=detail, remedy="Check that it is trigger out 2, grounded and shielded.")
    if facts.get("first_pulse_count", 0) == facts.get("last_pulse_count", 1):
        detail = f"Pulses arrive on {line}, but the camera does not count them, so ignored triggers are not reported."
        remedy = "No action is needed: each capture is still proved from its content."
        return Finding("trigger-counter", "warning", "Trigger cable", detail, remedy)
    return finding("ok", detail=f"{rate_hz:.2f} pulses per second arrive on {line}.")


def _brightest(bench: Bench, level: int, exposures_us: list[float]) -> Floats:
    """For each exposure, the peak of each of the four Bayer sites, without hot pixels."""
    bench.display.show(np.full((bench.config.image_px,) * 2, level, np.uint8))
    bench.clock.sleep(SETTLE_S)
    peaks = []
    for exposure_us in exposures_us:
        bench.camera.configure(CameraSettings(exposure_us=exposure_us, gain_db=bench.config.camera.gain_db))
        bench.camera.start()
        bench.camera.trigger()
        pixels = bench.camera.grab(5.0).pixels
        bench.camera.stop()
        sites = (np.ascontiguousarray(pixels[y::2, x::2]) for y in (0, 1) for x in (0, 1))
        peaks.append([cv2.medianBlur(site, 3).max() for site in sites])
    return np.array(peaks, float)

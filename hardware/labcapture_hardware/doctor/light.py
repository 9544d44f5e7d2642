"""Checks that need the DMD, its screen and the camera together: light, Bayer phase and the trigger cable."""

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
SEEN_DN = 20
PULSES = 30
_SITES = ("red", "green", "green", "blue")


def check_light(bench: Bench, facts: dict[str, object]) -> list[Finding]:
    bench.dmd.set_mode("video")
    exposures_us = [periods * 1e6 / bench.display.refresh_hz for periods in PERIODS]
    white, black = (_brightest(bench, level, exposures_us) for level in (255, 0))
    facts["exposure_sweep"] = [
        {"exposure_us": round(exposure_us), "white_dn": lit.tolist(), "black_dn": dark.tolist()}
        for exposure_us, lit, dark in zip(exposures_us, white, black, strict=True)
    ]
    unclipped = white.max(axis=1) < CLIPPING_DN
    if not unclipped.any():
        return [
            Finding(
                "light", "warning", "Light", "Every exposure saturates.", "Put a neutral density filter in the beam."
            )
        ]
    last = int(np.flatnonzero(unclipped)[-1])
    signal = white[last] - black[last]
    if signal.max() < SEEN_DN:
        remedy = "Check the LED, the lens cap and the beam's path. Crossed polarisers with no metasurface are dark too."
        return [Finding("light", "warning", "Light", "The camera sees no difference between white and black.", remedy)]
    share = signal.max() / PERIODS[last] / FULL_SCALE_DN
    findings = [Finding("light", "ok", "Light", f"White fills {share:.1%} of the camera's range in one DMD period.")]
    if signal.argmax() == 0:
        return [*findings, Finding("bayer-phase", "ok", "Bayer phase", "The red sites are the brightest.")]
    detail = f"The {_SITES[signal.argmax()]} sites are the brightest, but processing reads the red ones."
    return [
        *findings,
        Finding("bayer-phase", "warning", "Bayer phase", detail, "Check that the light is red and the mosaic is RGGB."),
    ]


def check_trigger(bench: Bench, facts: dict[str, object]) -> list[Finding]:
    camera, line = bench.camera, bench.config.camera.trigger_line
    if line is None or "video_pattern" not in bench.dmd.modes:
        return [Finding("trigger-cable", "skipped", "Trigger cable", "There is none, so `fast` runs the camera free.")]
    bench.dmd.set_mode("video_pattern", round(PATTERN_SHARE * 1e6 / bench.display.refresh_hz))
    camera.configure(CameraSettings(roi=Roi(x=0, y=0, width=64, height=64), exposure_us=1000, trigger="line"))
    camera.start()
    try:
        frames = [camera.grab(1.0)]
        if isinstance(camera, BaslerCamera):
            facts["first_pulse_count"] = camera.counts.pulse
        frames += [camera.grab(1.0) for _ in range(PULSES)]
    except FrameTimeout:
        remedy = "Check the wiring of trigger out 2 and its ground, or leave `camera.trigger_line` empty."
        return [
            Finding("trigger-cable", "failed", "Trigger cable", f"The DMD's pulses do not arrive on {line}.", remedy)
        ]
    finally:
        camera.stop()
        bench.dmd.set_mode("video")
    if isinstance(camera, BaslerCamera):
        facts["last_pulse_count"] = camera.counts.pulse
    times_s = [frame.host_time_s if frame.camera_time_s is None else frame.camera_time_s for frame in frames]
    rate_hz = facts["trigger_rate_hz"] = PULSES / max(times_s[-1] - times_s[0], 1e-6)
    if abs(rate_hz / bench.display.refresh_hz - 1) > 0.05 or any(frame.ignored_triggers for frame in frames):
        detail = f"{line} starts {rate_hz:.1f} frames a second, not one for each pulse and each refresh."
        return [
            Finding(
                "trigger-cable",
                "failed",
                "Trigger cable",
                detail,
                "Check that it is trigger out 2, grounded and shielded.",
            )
        ]
    if facts.get("first_pulse_count", 0) == facts.get("last_pulse_count", 1):
        detail = f"Pulses arrive on {line}, but the camera does not count them, so ignored triggers go unreported."
        return [Finding("trigger-cable", "warning", "Trigger cable", detail, "Labels are still proved by content.")]
    return [Finding("trigger-cable", "ok", "Trigger cable", f"{rate_hz:.2f} pulses a second arrive on {line}.")]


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

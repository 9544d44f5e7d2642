"""Settling a run's timing on the bench, and measuring the light that it gives."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from labcapture.capture.acquisition.recorder import grab_frames
from labcapture.capture.plan import Plan, camera_settings, free_hold, pattern_length_us
from labcapture.capture.sequence import Pacing, Sequence
from labcapture_calibration.record import Calibration
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import FrameTimeout
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import CLIPPING_DN, FULL_SCALE_DN, WHITE_TARGET_DN

_DARK_S = 30.0  # the longest to spend on a dark frame
_NO_CABLE = "The camera runs free instead and frames are proved by content, which is two to three times slower."


@dataclass(frozen=True)
class Exposure:
    plan: Plan
    dark: Floats  # the mean raw frame of black
    findings: list[Finding]


def settle_exposure(bench: Bench, sequence: Sequence, calibration: Calibration, progress: Progress) -> Exposure:
    """Choose the plan and leave the devices set to it. The gain is always the bench file's."""
    plan, findings = _choose_pacing(bench, sequence, calibration)
    white = _frames(bench, plan, 255, 4)[:, 0::2, 0::2].astype(np.float32)
    black_dn = float(np.median(_frames(bench, plan, 0, 1)[:, 0::2, 0::2]))
    smooth = cv2.GaussianBlur(cv2.medianBlur(white.mean(axis=0), 3), (0, 0), 3) - black_dn
    lit = smooth > 0.6 * smooth.max()
    noise_dn = math.sqrt(float(white.var(axis=0, ddof=1)[lit].mean())) if lit.any() else 0.0
    snr = float(smooth[lit].mean()) / noise_dn if noise_dn else 0.0
    peak_dn = float(smooth.max()) + black_dn

    if sequence.pacing != "free":
        room = int(65535 / max(peak_dn + 6 * noise_dn, 1))  # sums are stored in 16 bits
        wanted = math.ceil((sequence.min_snr / max(snr, 0.01)) ** 2)
        plan = plan.summing(max(min(wanted, sequence.max_frames_summed, room), 1))
    findings.append(_judge_light(sequence, plan, snr, peak_dn, black_dn, calibration))
    dark_frames = max(min(16 * plan.frames_summed, 256, int(_DARK_S / plan.frame_period_s)), 4)
    return Exposure(plan, _mean_frame(bench, plan, dark_frames, progress), findings)


def _choose_pacing(bench: Bench, sequence: Sequence, calibration: Calibration) -> tuple[Plan, list[Finding]]:
    if sequence.pacing != "triggered":
        return _apply(bench, sequence, sequence.pacing, calibration), []
    line = bench.config.camera.trigger_line
    cause = "The bench file names no `trigger_line`."
    if line:
        plan = _apply(bench, sequence, "triggered", calibration)
        try:
            _frames(bench, plan, 0, 2)
            return plan, [Finding("trigger", "ok", "Trigger", f"Pulses from trigger out 2 arrive on {line}.")]
        except FrameTimeout:
            cause = f"No trigger pulses arrive on {line}."
    remedy = "For full speed, wire the DMD's trigger out 2 to a camera line and name it in the bench file."
    return _apply(bench, sequence, "free", calibration), [
        Finding("trigger", "warning", "Trigger", f"{cause} {_NO_CABLE}", remedy)
    ]


def _apply(bench: Bench, sequence: Sequence, pacing: Pacing, calibration: Calibration) -> Plan:
    refresh_hz, light = bench.display.refresh_hz, calibration.light[sequence.state]
    pattern_us = pattern_length_us(refresh_hz, light.white_dn_per_s)
    gain_db = bench.config.camera.gain_db
    wanted = camera_settings(sequence, pacing, calibration.roi, gain_db, refresh_hz, pattern_us, light.exposure_periods)
    bench.dmd.set_mode(sequence.dmd_mode, pattern_us)
    camera = bench.camera.configure(wanted)
    period_s = max(bench.camera.frame_period_s(), 1 / (camera.frame_rate_hz or math.inf))
    if pacing == "triggered":  # a camera that is not ready lets whole refreshes pass
        period_s = math.ceil(period_s * refresh_hz) / refresh_hz
    plan = Plan(
        pacing=pacing,
        dmd_mode=sequence.dmd_mode,
        pattern_us=pattern_us,
        camera=camera,
        refresh_hz=refresh_hz,
        frame_period_s=period_s,
        settle_s=calibration.timing.settle_s,
    )
    if sequence.pacing == "free":
        return plan.model_copy(update={"hold_refreshes": free_hold(sequence, refresh_hz)})
    return plan.summing(1)


def _judge_light(
    sequence: Sequence, plan: Plan, snr: float, peak_dn: float, black_dn: float, calibration: Calibration
) -> Finding:
    title, exposure = "Light", f"{plan.exposure_s * 1e3:.1f} ms"
    if peak_dn > CLIPPING_DN:
        excess = (
            max(calibration.light[sequence.state].white_dn_per_s * plan.exposure_s, FULL_SCALE_DN) / WHITE_TARGET_DN
        )
        remedy = f"Dim the LED, or add a neutral filter of optical density {math.ceil(10 * math.log10(excess)) / 10}."
        return Finding("saturated", "failed", title, f"White saturates the sensor in {exposure}.", remedy)
    snr *= math.sqrt(plan.frames_summed)
    detail = f"White reaches {(peak_dn - black_dn) / FULL_SCALE_DN:.0%} of full scale in {exposure}"
    if plan.frames_summed > 1:
        detail += f"; each image is held for {plan.image_s:.2f} s and {plan.frames_summed} frames are summed"
    detail += f". Its signal-to-noise ratio is {snr:.0f}"
    if snr >= sequence.min_snr:
        return Finding("weak-light", "ok", title, f"{detail}.")
    hold_s = plan.exposure_s * plan.frames_summed * (sequence.min_snr / max(snr, 0.01)) ** 2
    remedy = f"It needs about {hold_s:.2g} s an image. Add light, or use the `stepped` sequence."
    return Finding("weak-light", "failed", title, f"{detail}, under the sequence's {sequence.min_snr:g}.", remedy)


def _frames(bench: Bench, plan: Plan, level: int, count: int) -> Array:
    _show_flat(bench, plan, level)
    return np.array([frame.pixels for frame in grab_frames(bench, plan, count)])


def _mean_frame(bench: Bench, plan: Plan, count: int, progress: Progress) -> Floats:
    _show_flat(bench, plan, 0)
    total = np.zeros((plan.roi.height, plan.roi.width), np.float32)
    for frame in grab_frames(bench, plan, count):
        total += frame.pixels
        progress.check()
    return total / count


def _show_flat(bench: Bench, plan: Plan, level: int) -> None:
    bench.display.show(np.full((bench.config.image_px,) * 2, level, np.uint8))
    bench.clock.sleep(plan.settle_s)

"""Choosing a run's timing on the bench, and measuring the signal that it gives."""

import math
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from labcapture.capture.acquisition.recorder import grab_frames
from labcapture.capture.checks.burst import BurstImpossible, check_crosstalk, require_camera_speed
from labcapture.capture.checks.flat_frames import FlatFrames
from labcapture.capture.noise import NoiseCurve, noise_curve, rounded
from labcapture.capture.plan import Plan, camera_settings, dmd_setting, free_hold_refreshes, pattern_length_us
from labcapture.capture.sequence import Pacing, Sequence
from labcapture_calibration.probing.proof_learning import SCREEN_REMEDY
from labcapture_calibration.proof.model import fit_gain
from labcapture_calibration.record import Calibration
from labcapture_hardware.base.arrays import Floats, Words
from labcapture_hardware.base.errors import FrameTimeout
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import CLIPPING_DN, FULL_SCALE_DN, WHITE_TARGET_DN
from labcapture_hardware.dmd.commands import MIN_EXPOSURE_US

_DARK_FRAMES = 16
_MAX_DARK_S = 30.0  # the longest time to spend on the dark frame
_COVERED = "Neither black nor white looks as it did in the calibration."
_NO_CABLE = "The camera is free-running instead. Frames are still proved, but two to three times more slowly."


@dataclass(frozen=True)
class Exposure:
    plan: Plan
    dark: Floats  # the mean raw frame of black
    findings: list[Finding]
    noise: NoiseCurve = ()  # of a stored page, which may be a sum of frames
    thumbnail_noise: float = 0.0  # of one white frame, as a fraction of white


def choose_exposure(bench: Bench, sequence: Sequence, calibration: Calibration, progress: Progress) -> Exposure:
    """Choose the plan, and measure the dark frame and the noise. The gain is always the bench file's."""
    plan, findings = bench.reconnecting(lambda: _choose_pacing(bench, sequence, calibration), progress)
    # These frames need not wait for a sequence's slow rate.
    quick = plan.model_copy(update={"camera": plan.camera.model_copy(update={"frame_rate_hz": None})})
    bench.reconnecting(lambda: bench.configure_camera(quick.camera), progress)
    flat = FlatFrames(bench, quick, calibration, sequence.state, progress)
    dark_sum = np.zeros((plan.roi.height, plan.roi.width), np.float32)
    blacks: deque[Words] = deque(maxlen=4)

    def add_black(count: int) -> None:
        for pixels in flat.black(count):
            np.add(dark_sum, pixels, out=dark_sum)
            blacks.append(pixels[0::2, 0::2])

    longest = max(int(_MAX_DARK_S / plan.frame_period_s), 4)
    first, deadline_s = min(_DARK_FRAMES, longest), bench.clock.now_s() + 60 * sequence.patience_min
    while True:
        add_black(first)
        black, black_dn = flat.thumbnail(dark_sum / first), float(np.median(blacks[-1]))
        whites = list(flat.white(4, black))
        # Room light changes only black, and saturation may change both. Otherwise something covers the screen.
        if flat.changed_levels != {0, 255} or np.quantile(whites[0][0::2, 0::2], 0.99) > CLIPPING_DN:
            break
        if bench.clock.now_s() > deadline_s:
            findings.append(Finding("stale", "failed", "Screen", _COVERED, SCREEN_REMEDY))
            break
        progress.note(f"{_COVERED} Taking the dark frame again.")
        dark_sum.fill(0)
        flat.changed_levels.clear()
    seen = np.array([flat.thumbnail(pixels) - black for pixels in whites])
    gains = fit_gain(seen, seen.mean(axis=0)).clip(0.5)  # the LED's noise is not the sensor's
    thumbnail_noise = math.sqrt((seen / gains[:, None]).var(axis=0, ddof=1).mean()) / max(float(seen.mean()), 1e-3)
    white = ((np.array(whites)[:, 0::2, 0::2] - black_dn) / gains[:, None, None] + black_dn).astype(np.float32)
    smooth = cv2.GaussianBlur(cv2.medianBlur(white.mean(axis=0), 3), (0, 0), 3) - black_dn
    bright = smooth > 0.6 * smooth.max()
    noise_dn = math.sqrt(float(white.var(axis=0, ddof=1)[bright].mean())) if bright.any() else 0.0
    snr = float(smooth[bright].mean()) / noise_dn if noise_dn else 0.0
    peak_dn = float(smooth.max()) + black_dn

    if sequence.pacing != "free":
        max_frames = int(65535 / max(peak_dn + 6 * noise_dn, 1))  # sums are stored in 16 bits
        wanted = math.ceil((sequence.min_snr / max(snr, 0.01)) ** 2)
        plan = plan.summing(max(min(wanted, sequence.max_frames_summed, max_frames), 1))
    findings.append(_check_light(sequence, plan, snr, peak_dn, black_dn, calibration))
    dark_frames = min(_DARK_FRAMES * plan.frames_summed, 256, longest)
    if dark_frames > first:
        add_black(dark_frames - first)
    if plan.patterns_per_refresh > 1:
        findings.append(check_crosstalk(bench, plan, flat, black))
    summed = plan.frames_summed * np.reshape(noise_curve([*white, *blacks]), (-1, 2))
    noise = tuple((rounded(level_dn), rounded(variance)) for level_dn, variance in summed)
    return Exposure(plan, dark_sum / dark_frames, findings, noise, thumbnail_noise)


def _choose_pacing(bench: Bench, sequence: Sequence, calibration: Calibration) -> tuple[Plan, list[Finding]]:
    if sequence.pacing != "triggered":
        return _configure(bench, sequence, sequence.pacing, calibration), []
    line = bench.config.camera.trigger_line
    cause = "The bench file names no `trigger_line`."
    if line:
        plan = _configure(bench, sequence, "triggered", calibration)
        try:
            list(grab_frames(bench, plan, 2))
            return plan, [Finding("trigger", "ok", "Trigger", f"Pulses from trigger out 2 arrive on {line}.")]
        except FrameTimeout:
            bench.dmd.check()  # without its video, the DMD sends none
            cause = f"No trigger pulses arrive on {line}."
    remedy = "For full speed, wire the DMD's trigger out 2 to a camera line and name it in the bench file."
    if sequence.patterns_per_refresh > 1:
        raise BurstImpossible(f"{cause} Three images in each refresh need a trigger for each.", remedy)
    finding = Finding("trigger", "warning", "Trigger", f"{cause} {_NO_CABLE}", remedy)
    return _configure(bench, sequence, "free", calibration), [finding]


def _configure(bench: Bench, sequence: Sequence, pacing: Pacing, calibration: Calibration) -> Plan:
    refresh_hz, light = bench.display.refresh_hz, calibration.light[sequence.state]
    patterns = sequence.patterns_per_refresh
    pattern_us = pattern_length_us(refresh_hz * patterns, light.white_dn_per_s)
    if patterns > 1 and pattern_us < MIN_EXPOSURE_US[8]:
        raise BurstImpossible(f"At {refresh_hz:.0f} Hz, a refresh is too short for three 8-bit patterns.", "Set 60 Hz.")
    gain_db = bench.config.camera.gain_db
    wanted = camera_settings(sequence, pacing, calibration.roi, gain_db, refresh_hz, pattern_us, light.exposure_periods)
    bench.dmd.set_mode(*dmd_setting(sequence.dmd_mode, pattern_us, refresh_hz, patterns))
    camera = bench.configure_camera(wanted)
    period_s = frame_s = max(bench.camera.frame_period_s(), 1 / (camera.frame_rate_hz or math.inf))
    if pacing == "triggered":  # a camera that is not ready skips whole patterns
        period_s = math.ceil(frame_s * refresh_hz * patterns) / (refresh_hz * patterns)
    plan = Plan(
        pacing=pacing,
        dmd_mode=sequence.dmd_mode,
        pattern_us=pattern_us,
        camera=camera,
        refresh_hz=refresh_hz,
        frame_period_s=period_s,
        settle_s=calibration.timing.settle_s,
        patterns_per_refresh=patterns,
    )
    if patterns > 1:
        require_camera_speed(plan, frame_s)
    if sequence.pacing == "free":
        return plan.model_copy(update={"hold_refreshes": free_hold_refreshes(sequence, refresh_hz)})
    return plan.summing(1)


def _check_light(
    sequence: Sequence, plan: Plan, snr: float, peak_dn: float, black_dn: float, calibration: Calibration
) -> Finding:
    exposure = f"{plan.exposure_s * 1e3:.1f} ms"
    if peak_dn > CLIPPING_DN:
        unclipped_dn = max(calibration.light[sequence.state].white_dn_per_s * plan.exposure_s, FULL_SCALE_DN)
        density = math.ceil(10 * math.log10(unclipped_dn / WHITE_TARGET_DN)) / 10
        detail = f"White saturates the sensor in {exposure}."
        shorter = "Lower `exposure_periods`, dim" if (sequence.exposure_periods or 1) > 1 else "Dim"
        remedy = f"{shorter} the LED, or add a neutral filter of optical density {density}."
        return Finding("saturation", "failed", "Light", detail, remedy, value=peak_dn, limit=CLIPPING_DN, unit="DN")
    snr *= math.sqrt(plan.frames_summed)
    detail = f"White reaches {(peak_dn - black_dn) / FULL_SCALE_DN:.0%} of full scale in {exposure}"
    if plan.frames_summed > 1:
        detail += f"; each image is held for {plan.image_s:.2f} s and {plan.frames_summed} frames are summed"
    detail += f". Its signal-to-noise ratio is {snr:.0f}"
    if snr >= sequence.min_snr:
        return Finding("weak-light", "ok", "Light", f"{detail}.", value=snr, limit=sequence.min_snr)
    hold_s = plan.exposure_s * plan.frames_summed * (sequence.min_snr / max(snr, 0.01)) ** 2
    detail += f", below the sequence's minimum of {sequence.min_snr:g}."
    remedy = f"That needs about {hold_s:.2g} s per image. Add light, or use the `stepped` sequence."
    return Finding("weak-light", "failed", "Light", detail, remedy, value=snr, limit=sequence.min_snr)

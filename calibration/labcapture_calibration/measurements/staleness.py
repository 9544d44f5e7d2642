"""The quick check of whether a stored calibration is outdated."""

import math
from math import inf
from typing import NamedTuple

import numpy as np

from labcapture_calibration.fitting.image_change import compare_images
from labcapture_calibration.fitting.registration import small_shift
from labcapture_calibration.measurements.response import grey_dn, meter_view
from labcapture_calibration.measurements.squares import locate_squares
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import speckle
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.probing.tracking import Track, track
from labcapture_calibration.record import Devices, Light
from labcapture_calibration.results import Check, Picture, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import CLIPPING_DN, BenchState, DmdMode

RECALIBRATE = ("Run the automatic calibration steps.", "labcapture calibrate auto")  # remedy and command
_MAX_ROTATION_DEG = 1.5
_MIN_CORRELATION = 0.95
_LIGHT_RANGE_PERCENT = (50.0, 200.0)
_MAX_GREY_ERROR = 0.015
_MAX_GREY_READINGS = 12
_REFERENCE_PX = 64
_RESOLUTION = 10  # the limit of movement, in standard uncertainties of the reference image's position
_FRAMES = 2  # of a pattern at each showing, once the image is known to move


class CalibrationCheck(NamedTuple):
    result: StepResult
    optics_changed: bool  # the image has moved or its blur has changed, so the geometry is outdated too


def devices_of(bench: Bench) -> Devices:
    return Devices(
        camera=f"{bench.camera.info.model} {bench.camera.info.serial}",
        gain_db=bench.config.camera.gain_db,
        dmd=bench.dmd.identity,
        display=bench.display.identity,
        refresh_hz=round(bench.display.refresh_hz, 2),
        image_px=bench.config.image_px,
        mirrors_per_pixel=bench.config.mirrors_per_pixel,
    )


def check_devices(then: Devices, now: Devices) -> StepResult:
    changes = [f"{name} was {old} and is {new}" for (name, old), (_, new) in zip(then, now, strict=True) if old != new]
    if not changes:
        return StepResult("check", "ok", detail="The devices are those that were calibrated.")
    return _failed("; ".join(changes))


def take_reference_image(probe: Probe, view: View) -> Floats:
    """The upright image of a fixed pattern, at its mean position if it vibrates."""
    mean: Floats = _reference_images(probe, view)[0].mean(axis=0)
    return mean


def _reference_images(probe: Probe, view: View) -> tuple[Floats, Track]:
    pattern, framing = speckle(probe.size_px, max(probe.size_px // 12, 2), seed=0), probe.calibration.framing
    images: list[Floats] = []

    def read() -> Floats:
        frames = _FRAMES if len(images) >= 2 else 1
        images.append(probe.upright(view, probe.difference(view, pattern, frames), _REFERENCE_PX))
        return small_shift(images[0], images[-1]) * probe.size_px / _REFERENCE_PX

    wanted_px = probe.bench.config.limits.max_movement_px / _RESOLUTION
    found = track(read, probe.bench.clock, probe.progress, wanted_px, 2.0, framing.vibration_px if framing else None)
    return np.array(images), found


def check_calibration(
    probe: Probe, observed: Observation, state: BenchState, mode: DmdMode = "video"
) -> CalibrationCheck:
    """Compare a test pattern, the light level and mid-grey with what was stored for `state`."""
    light = probe.calibration.light[state]
    return _compare(probe, observed, state, mode, light, *_reference_images(probe, observed.over(light.roi)))


def matching_lights(probe: Probe, observed: Observation, lights: dict[str, Light]) -> list[str]:
    """Those of several stored obscured states whose test pattern looks as it does now. It is measured only once."""
    if not lights:
        return []
    seen = _reference_images(probe, observed.over(probe.calibration.roi))
    checks = {name: _compare(probe, observed, "obscured", None, light, *seen) for name, light in lights.items()}
    return [name for name, check in checks.items() if not check.optics_changed]


def _compare(
    probe: Probe,
    observed: Observation,
    state: BenchState,
    mode: DmdMode | None,
    light: Light,
    images: Floats,
    position: Track,
) -> CalibrationCheck:
    limits = probe.bench.config.limits
    then, now = light.witness, images.mean(axis=0)
    white_now_dn = observed.dn_per_period * light.exposure_periods
    white_then_dn = light.white_dn_per_s * light.exposure_periods * probe.period_s
    factor = white_now_dn / white_then_dn
    framing = probe.calibration.framing
    averaged = framing is not None and framing.vibration_px is not None  # else the stored image is of a single moment
    found = compare_images(then / white_then_dn, images / observed.white_dn, probe.size_px)
    position_px = math.hypot(position.uncertainty_px, position.uncertainty_px if averaged else position.spread_px)
    moved_px, contrast, change = found.moved_px, found.contrast, limits.max_contrast_change_percent / 100
    light_error = math.sqrt(2) * (probe.calibration.led_noise or 0.0)  # each white is one frame
    contrast_error = math.hypot(found.contrast_error, contrast * light_error)

    def checked(name: str, value: float, uncertainty: float, unit: str, low: float = -inf, high: float = inf) -> Check:
        return Value(name=name, value=value, uncertainty=uncertainty, unit=unit).check(*RECALIBRATE, low=low, high=high)

    similar = checked("correlation", found.correlation, found.correlation_error, "", low=_MIN_CORRELATION)
    # Of a distance, along two axes.
    moved_error_px = math.sqrt(2) * math.hypot(max(position_px, found.shift_error_px), found.shape_error_px)
    still = checked("movement", moved_px, moved_error_px, "px", high=limits.max_movement_px)
    focused = checked("contrast", contrast, contrast_error, "of the calibration's", 1 - change, 1 + change)
    white = checked("white", white_now_dn + observed.black_dn, white_now_dn * light_error, "DN", high=CLIPPING_DN)
    level = checked("light", 100 * factor, 100 * factor * light_error, "% of the calibration's", *_LIGHT_RANGE_PERCENT)
    checks = [similar, still, focused, white, level]
    optical = _first_fault(
        (similar, "a test pattern no longer looks the same, so the optics have moved or changed"),
        (still, f"the image has moved by {moved_px:.1f} px"),
        (focused, f"a test pattern has {contrast:.0%} of its contrast, so the focus or the blur has changed"),
    )
    brightness = _first_fault((white, "white is now saturated"), (level, f"the light is {factor:.0%} of what it was"))
    faults = optical + brightness
    if not faults and mode and mode in probe.calibration.response:
        checks.append(_grey_change(probe, observed, mode).check(*RECALIBRATE, high=100 * _MAX_GREY_ERROR))
        faults = _first_fault((checks[-1], "mid-grey has changed, so the display's settings have changed"))
    sure = all(check.status == "ok" for check in checks)
    detail = f"The {state} state is as calibrated." if sure else f"No change of the {state} state is certain."
    detail = _outdated("; ".join(faults)) if faults else detail
    plots = (Picture.of("At calibration", then - then.min()), Picture.of("Now", now - now.min()))
    return CalibrationCheck(StepResult.of("check", detail, *checks, main=still, plots=plots), bool(optical))


def check_rotation(probe: Probe, observed: Observation) -> StepResult:
    """For a state that has nothing stored yet. Its shift is unknown, but its rotation is that of the other state."""
    stored, framing = probe.calibration.geometry, probe.calibration.framing
    squares = locate_squares(probe, observed.over(stored.roi(probe.size_px / 2, probe.sensor_px)))
    if squares.geometry.mirrored != stored.mirrored:
        return _failed("the image's mirroring has changed")
    points = (stored.image_to_camera(squares.image_points), squares.camera_points)
    then, now = ((one - one.mean(axis=0)) @ (1, 1j) for one in points)
    angle_deg = float(np.angle(np.vdot(then, now), deg=True))
    vibration_px = (framing.vibration_px if framing else None) or 0.0
    error_rad = math.hypot(squares.bias_camera_px, vibration_px * stored.scale) / np.linalg.norm(then)
    rotation = Value(name="rotation", value=angle_deg, uncertainty=math.degrees(error_rad), unit="°")
    check = rotation.check(*RECALIBRATE, low=-_MAX_ROTATION_DEG, high=_MAX_ROTATION_DEG)
    detail = "The image has not rotated." if check.status == "ok" else "The image may have rotated."
    return StepResult.of(
        "check", _outdated(f"the image has rotated by {angle_deg:.0f}°") if check.exceeded else detail, check
    )


def _first_fault(*faults: tuple[Check, str]) -> list[str]:
    return [fault for check, fault in faults if check.exceeded][:1]


def _outdated(reason: str) -> str:
    return f"The calibration is outdated: {reason}."


def _failed(reason: str) -> StepResult:
    return StepResult("check", "failed", detail=_outdated(reason), remedy=RECALIBRATE[0], command=RECALIBRATE[1])


def _grey_change(probe: Probe, observed: Observation, mode: DmdMode) -> Value:
    """A change that is not plainly small is measured again and again, since the LED's noise may be its cause."""
    response, view = probe.calibration.response[mode], meter_view(probe, observed)
    level = int(response.inverse[100])
    changes: list[float] = []
    probe.set_mode(mode)
    while not changes or (abs(np.mean(changes)) > _MAX_GREY_ERROR / 3 and len(changes) < _MAX_GREY_READINGS):
        black, grey, white = (grey_dn(probe, view, shown) for shown in (0, level, 255))
        changes.append((grey - black) / max(white - black, 1e-3) - float(response.light[level]))
    probe.set_mode("video")
    error = 100 * np.std(changes, ddof=1) / math.sqrt(len(changes)) if len(changes) == _MAX_GREY_READINGS else None
    return Value(name="change of mid-grey", value=100 * abs(np.mean(changes)), uncertainty=error, unit="% of white")

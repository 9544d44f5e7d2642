"""The quick check of whether a stored calibration is outdated."""

from typing import NamedTuple

import cv2
import numpy as np

from labcapture_calibration.fitting.registration import register
from labcapture_calibration.measurements.image_position import rough_geometry
from labcapture_calibration.measurements.response import grey_dn, meter_view
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import speckle
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.record import Devices
from labcapture_calibration.results import Check, Picture, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import CLIPPING_DN, BenchState, DmdMode

RECALIBRATE = ("Run the automatic calibration steps.", "labcapture calibrate auto")  # remedy and command
_MAX_MOVEMENT_PX = 0.5
_MAX_ROTATION_DEG = 1.5
_MIN_CORRELATION = 0.95
_MAX_CONTRAST_CHANGE = 0.12
_MAX_LIGHT_FACTOR = 2.0
_MAX_GREY_ERROR = 0.015
_REFERENCE_PX = 64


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
    """The upright image of a fixed pattern."""
    pattern = speckle(probe.size_px, max(probe.size_px // 12, 2), seed=0)
    return probe.upright(view, probe.difference(view, pattern), _REFERENCE_PX)


def check_calibration(
    probe: Probe, observed: Observation, state: BenchState, mode: DmdMode = "video"
) -> CalibrationCheck:
    """Compare a test pattern, the light level and mid-grey with what was stored for `state`."""
    light = probe.calibration.light[state]
    then, now = light.witness, take_reference_image(probe, observed.over(light.roi))
    moved_px, correlation = _compare(then, now, probe.size_px)
    white_then_dn = light.white_dn_per_s * light.exposure_periods * probe.period_s
    white_now_dn = observed.dn_per_period * light.exposure_periods
    contrast = (_fine_detail(now) / observed.white_dn) / (_fine_detail(then) / white_then_dn)
    factor = white_now_dn / white_then_dn

    similar = Value(name="correlation", value=correlation).check(*RECALIBRATE, low=_MIN_CORRELATION)
    still = Value(name="movement", value=moved_px, unit="px").check(*RECALIBRATE, high=_MAX_MOVEMENT_PX)
    focused = Value(name="contrast", value=contrast, unit="of the calibration's").check(
        *RECALIBRATE, low=1 - _MAX_CONTRAST_CHANGE, high=1 + _MAX_CONTRAST_CHANGE
    )
    white = Value(name="white", value=white_now_dn + observed.black_dn, unit="DN").check(*RECALIBRATE, high=CLIPPING_DN)
    level = Value(name="light", value=100 * factor, unit="% of the calibration's").check(
        *RECALIBRATE, low=100 / _MAX_LIGHT_FACTOR, high=100 * _MAX_LIGHT_FACTOR
    )
    checks = [similar, still, focused, white, level]
    optical = _first_fault(
        (similar, "a test pattern no longer looks the same, so the optics have moved or changed"),
        (still, f"the image has moved by {moved_px:.1f} px"),
        (focused, f"a test pattern has {contrast:.0%} of its contrast, so the focus or the blur has changed"),
    )
    brightness = _first_fault((white, "white is now saturated"), (level, f"the light is {factor:.0%} of what it was"))
    faults = optical + brightness
    if not faults and mode in probe.calibration.response:
        grey = Value(name="change of mid-grey", value=100 * _grey_error(probe, observed, mode), unit="% of white")
        checks.append(grey.check(*RECALIBRATE, high=100 * _MAX_GREY_ERROR))
        faults = _first_fault((checks[-1], "mid-grey has changed, so the display's settings have changed"))
    detail = _outdated("; ".join(faults)) if faults else f"The {state} state is as calibrated."
    plots = (Picture.of("At calibration", then - then.min()), Picture.of("Now", now - now.min()))
    return CalibrationCheck(StepResult.of("check", detail, *checks, main=still, plots=plots), bool(optical))


def check_rotation(probe: Probe, observed: Observation) -> StepResult:
    """For a state that has nothing stored yet. Its shift is unknown, but its rotation is that of the other state."""
    stored = probe.calibration.geometry
    rough = rough_geometry(probe, observed.over(stored.roi(probe.size_px / 2, probe.sensor_px)))
    if rough.mirrored != stored.mirrored:
        return _failed("the image's mirroring has changed")
    angle_deg = (rough.rotation_deg - stored.rotation_deg + 180) % 360 - 180
    rotation = Value(name="rotation", value=angle_deg, unit="°")
    check = rotation.check(*RECALIBRATE, low=-_MAX_ROTATION_DEG, high=_MAX_ROTATION_DEG)
    detail = "The image has not rotated." if check.passed else _outdated(f"the image has rotated by {angle_deg:.0f}°")
    return StepResult.of("check", detail, check)


def _first_fault(*faults: tuple[Check, str]) -> list[str]:
    return [fault for check, fault in faults if not check.passed][:1]


def _outdated(reason: str) -> str:
    return f"The calibration is outdated: {reason}."


def _failed(reason: str) -> StepResult:
    return StepResult("check", "failed", detail=_outdated(reason), remedy=RECALIBRATE[0], command=RECALIBRATE[1])


def _fine_detail(image: Floats) -> float:
    return float((cv2.GaussianBlur(image, (0, 0), 0.6) - cv2.GaussianBlur(image, (0, 0), 1.2)).std())


def _compare(then: Floats, now: Floats, size_px: int) -> tuple[float, float]:
    """How far a corner has moved, in image pixels, and the correlation once that is undone."""
    correlation, warp = register(then, now, cv2.MOTION_AFFINE, search_px=12)
    corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1 / _REFERENCE_PX] * 4])
    return float(np.hypot(*((warp - np.eye(2, 3)) @ corners)).max() * size_px), float(correlation)


def _grey_error(probe: Probe, observed: Observation, mode: DmdMode) -> float:
    response, view = probe.calibration.response[mode], meter_view(probe, observed)
    level = int(response.inverse[100])
    probe.set_mode(mode)
    black, grey, white = (grey_dn(probe, view, shown) for shown in (0, level, 255))
    probe.set_mode("video")
    return abs((grey - black) / max(white - black, 1e-3) - float(response.light[level]))

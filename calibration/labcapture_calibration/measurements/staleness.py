"""The quick check of whether a calibration still describes its bench."""

import cv2
import numpy as np

from labcapture_calibration.fitting.registration import register
from labcapture_calibration.measurements.locate import rough_geometry
from labcapture_calibration.measurements.response import grey_dn, meter_view
from labcapture_calibration.probing.patterns import speckle
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.probing.survey import Survey
from labcapture_calibration.record import Devices
from labcapture_calibration.results import Picture, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.findings import status_of
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import CLIPPING_DN, BenchState, DmdMode

_RECALIBRATE = "Run `labcapture calibrate auto`."
_MOST_MOVEMENT_PX = 0.5
_MOST_TURN_DEG = 1.5
_LEAST_LIKENESS = 0.95
_MOST_CONTRAST_CHANGE = 0.12
_MOST_LIGHT_FACTOR = 2.0
_MOST_GREY_ERROR = 0.015
_WITNESS_PX = 64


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
    summary = f"The calibration is stale: {'; '.join(changes)}."
    return StepResult("check", "failed", detail=summary, remedy=_RECALIBRATE)


def take_witness(probe: Probe, view: View) -> Floats:
    """The upright picture of a fixed pattern."""
    pattern = speckle(probe.size_px, max(probe.size_px // 12, 2), seed=0)
    return probe.upright(view, probe.contrast(view, pattern), _WITNESS_PX)


def check_calibration(probe: Probe, seen: Survey, state: BenchState, mode: DmdMode = "video") -> StepResult:
    """Compares the light, the place and the look of the picture, and mid-grey, with what was stored for `state`."""
    light = probe.calibration.light[state]
    witness = take_witness(probe, seen.over(light.roi))
    moved_px, likeness = _compare(light.witness, witness, probe.size_px)
    factor = seen.dn_per_period / probe.period_s / light.white_dn_per_s
    clips = seen.saturated or seen.dn_per_period * light.exposure_periods + seen.black_dn > CLIPPING_DN
    white_then_dn = light.white_dn_per_s * light.exposure_periods * probe.period_s
    contrast = (_fine_detail(witness) / seen.white_dn) / (_fine_detail(light.witness) / white_then_dn)
    faults = [fault] if (fault := _optical_fault(moved_px, likeness, contrast)) else []
    if clips:
        faults.append("white is now saturated")
    elif not 1 / _MOST_LIGHT_FACTOR < factor < _MOST_LIGHT_FACTOR:
        faults.append(f"the light is {factor:.0%} of what it was")
    if not faults and mode in probe.calibration.response and _grey_error(probe, seen, mode) > _MOST_GREY_ERROR:
        faults.append("mid-grey has changed, so the display's settings have")
    return StepResult(
        "check",
        status_of(not faults),
        detail=f"The calibration is stale: {'; '.join(faults)}." if faults else f"The {state} state is as calibrated.",
        remedy=_RECALIBRATE if faults else "",
        values=(
            Value(name="movement", value=moved_px, unit="px"),
            Value(name="likeness", value=likeness),
            Value(name="contrast", value=contrast, unit="of the calibration's"),
            Value(name="light", value=100 * factor, unit="% of the calibration's"),
        ),
        plots=(Picture.of("Then", light.witness - light.witness.min()), Picture.of("Now", witness - witness.min())),
    )


def check_place(probe: Probe, seen: Survey) -> StepResult:
    """For a state that has nothing stored yet. Its shift is unknown, but its turn is that of the other state."""
    stored = probe.calibration.geometry
    rough = rough_geometry(probe, seen.over(stored.roi(probe.size_px / 2, probe.sensor_px)))
    turn_deg = (rough.rotation_deg - stored.rotation_deg + 180) % 360 - 180
    if abs(turn_deg) < _MOST_TURN_DEG and rough.mirrored == stored.mirrored:
        return StepResult("check", "ok", detail="The image lies as it did.")
    summary = f"The calibration is stale: the image has turned by {turn_deg:.0f}°."
    return StepResult("check", "failed", detail=summary, remedy=_RECALIBRATE)


def optics_changed(check: StepResult) -> bool:
    return bool(_optical_fault(*(check.measured(name) for name in ("movement", "likeness", "contrast"))))


def _optical_fault(moved_px: float, likeness: float, contrast: float) -> str:
    if likeness < _LEAST_LIKENESS:
        return "a test pattern no longer looks the same, so the optics have moved or changed"
    if moved_px > _MOST_MOVEMENT_PX:
        return f"the image has moved by {moved_px:.1f} px"
    if abs(contrast - 1) > _MOST_CONTRAST_CHANGE:
        return f"a test pattern has {contrast:.0%} of its contrast, so the focus or the blur has changed"
    return ""


def _fine_detail(witness: Floats) -> float:
    return float((cv2.GaussianBlur(witness, (0, 0), 0.6) - cv2.GaussianBlur(witness, (0, 0), 1.2)).std())


def _compare(then: Floats, now: Floats, size_px: int) -> tuple[float, float]:
    """How far a corner has moved, in image pixels, and the correlation once that is undone."""
    likeness, warp = register(then, now, cv2.MOTION_AFFINE, search_px=12)
    corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1 / _WITNESS_PX] * 4])
    return float(np.hypot(*((warp - np.eye(2, 3)) @ corners)).max() * size_px), float(likeness)


def _grey_error(probe: Probe, seen: Survey, mode: DmdMode) -> float:
    response, view = probe.calibration.response[mode], meter_view(probe, seen)
    level = int(response.inverse[100])
    probe.set_mode(mode)
    black, grey, white = (grey_dn(probe, view, shown) for shown in (0, level, 255))
    probe.set_mode("video")
    return abs((grey - black) / max(white - black, 1e-3) - float(response.light[level]))

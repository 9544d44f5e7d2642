"""What a camera must do, whatever light it receives. The checks change its settings and leave it stopped."""

from itertools import pairwise

import numpy as np

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceError, FrameTimeout
from labcapture_hardware.contracts.runner import Check, NotApplicable, expect, expect_error
from labcapture_hardware.devices import FULL_SCALE_DN, Camera, CameraSettings, Frame, Roi

REGION = Roi(x=102, y=50, width=130, height=66)  # not on the steps of most cameras
EXPOSURE_US = 2000.0
RATE_HZ = 50.0
TIMEOUT_S = 5.0
NO_FRAME_S = 0.1

_TRIGGERED = CameraSettings(roi=REGION, exposure_us=EXPOSURE_US)
_FREE = CameraSettings(roi=REGION, exposure_us=EXPOSURE_US, trigger="free", frame_rate_hz=RATE_HZ)


def identity(camera: Camera, clock: Clock) -> None:
    """The camera reports its model, serial number and settings."""
    info = camera.info
    expect(info.model and info.serial, "The camera's model or serial number is empty.")
    min_us, max_us = info.exposure_range_us
    expect(0 < min_us < max_us, f"Its exposure range is {min_us:g} to {max_us:g} µs.")
    expect(camera.record().strip(), "The record of its settings is empty.")


def read_back(camera: Camera, clock: Clock) -> None:
    """The camera takes a region, an exposure and a gain, and reads them back."""
    full = camera.configure(CameraSettings(exposure_us=EXPOSURE_US)).roi
    expect(full and (full.width, full.height) == camera.info.sensor_px, f"Its full sensor region is {full}.")
    found = camera.configure(_TRIGGERED.model_copy(update={"gain_db": 6.0}))
    roi = found.roi or Roi(x=0, y=0, width=2, height=2)
    covers_x = roi.x <= REGION.x and roi.x + roi.width >= REGION.x + REGION.width
    covers_y = roi.y <= REGION.y and roi.y + roi.height >= REGION.y + REGION.height
    expect(covers_x and covers_y, f"The region {found.roi} does not cover {REGION}.")
    expect(abs(found.exposure_us / EXPOSURE_US - 1) < 0.01, f"{EXPOSURE_US:g} µs became {found.exposure_us:g}.")
    expect(abs(found.gain_db - 6) < 0.2, f"6 dB became {found.gain_db:g}.")
    expect(camera.frame_period_s() >= found.exposure_us * 1e-6, "Its frame period is shorter than its exposure.")


def invalid_settings(camera: Camera, clock: Clock) -> None:
    """The camera rejects settings that are out of range."""
    outside = REGION.model_copy(update={"x": camera.info.sensor_px[0]})
    for mistake in ({"roi": outside}, {"exposure_us": 2 * camera.info.exposure_range_us[1]}):
        with expect_error(DeviceError, f"The camera accepted {mistake}."):
            camera.configure(_TRIGGERED.model_copy(update=mistake))


def software_trigger(camera: Camera, clock: Clock) -> None:
    """Each software trigger gives one raw 12-bit frame, and nothing else does."""
    roi = camera.configure(_TRIGGERED).roi
    camera.start()
    frames = [_take_frame(camera) for _ in range(3)]
    _expect_no_frame(camera, "It sent a frame without a trigger.")
    for frame in frames:
        expect(frame.roi == roi, f"A frame gives its region as {frame.roi}, not {roi}.")
        expect(frame.pixels.shape == (frame.roi.height, frame.roi.width), f"A frame's shape is {frame.pixels.shape}.")
        expect(frame.pixels.dtype == np.uint16 and frame.pixels.max() <= FULL_SCALE_DN, "Pixels are not 12-bit words.")
        expect(abs(frame.exposure_us / EXPOSURE_US - 1) < 0.01, f"A frame was exposed for {frame.exposure_us:g} µs.")
    expect(not np.shares_memory(frames[0].pixels, frames[1].pixels), "Two frames share one buffer.")
    _expect_consecutive(frames)


def buffering(camera: Camera, clock: Clock) -> None:
    """When free-running, the camera loses no frame while the computer is busy."""
    camera.configure(_FREE)
    camera.start()
    clock.sleep(15 / RATE_HZ)
    frames = [camera.grab(TIMEOUT_S) for _ in range(20)]
    camera.stop()
    _expect_consecutive(frames)


def time_stamps(camera: Camera, clock: Clock) -> None:
    """Time stamps follow the frame rate."""
    camera.configure(_FREE)
    camera.start()
    stamps_s = [stamp_s for _ in range(6) if (stamp_s := camera.grab(TIMEOUT_S).camera_time_s) is not None]
    camera.stop()
    if not stamps_s:
        raise NotApplicable("This camera has no clock, so capture uses the arrival times of the frames.")
    step_s = float(np.median(np.diff(stamps_s)))
    expect(
        abs(step_s * RATE_HZ - 1) < 0.02, f"At {RATE_HZ:g} frames per second its time stamps are {step_s:g} s apart."
    )


def restart(camera: Camera, clock: Clock) -> None:
    """No frame from before a start is delivered."""
    camera.configure(_TRIGGERED)
    camera.start()
    camera.trigger()
    clock.sleep(NO_FRAME_S)
    camera.stop()
    camera.start()
    _expect_no_frame(camera, "It sent a frame that was exposed before the start.")


def reconnection(camera: Camera, clock: Clock) -> None:
    """After a reconnection the camera keeps its settings, and its frame numbers keep increasing."""
    camera.configure(_TRIGGERED)
    camera.start()
    before = _take_frame(camera)
    camera.reconnect()
    camera.start()
    after = _take_frame(camera)
    camera.stop()
    expect((after.roi, after.exposure_us) == (before.roi, before.exposure_us), "It lost its settings.")
    expect(after.frame_id > before.frame_id, f"Frame {after.frame_id} came after frame {before.frame_id}.")


def _take_frame(camera: Camera) -> Frame:
    camera.trigger()
    return camera.grab(TIMEOUT_S)


def _expect_no_frame(camera: Camera, cause: str) -> None:
    try:
        with expect_error(FrameTimeout, cause):
            camera.grab(NO_FRAME_S)
    finally:
        camera.stop()


def _expect_consecutive(frames: list[Frame]) -> None:
    lost = sum(frame.lost_before for frame in frames)
    expect(not lost, f"{lost} frames were lost.", "Give the camera a fast port of its own and a short cable.")
    expect(all(b.frame_id == a.frame_id + 1 for a, b in pairwise(frames)), "The frame numbers are not consecutive.")
    expect(all(b.host_time_s >= a.host_time_s for a, b in pairwise(frames)), "The frame times are out of order.")


CHECKS: tuple[Check[Camera], ...] = (
    identity,
    read_back,
    invalid_settings,
    software_trigger,
    buffering,
    time_stamps,
    restart,
    reconnection,
)

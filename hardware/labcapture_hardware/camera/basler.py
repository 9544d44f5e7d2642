"""The driver of a Basler ace 2 USB camera. Only one thread may use it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pypylon import genicam, pylon

from labcapture_hardware import traffic
from labcapture_hardware.base.arrays import Words
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, FrameDamaged, FrameTimeout
from labcapture_hardware.camera import configure
from labcapture_hardware.camera.counters import Counts, FrameCounter
from labcapture_hardware.camera.link import Link
from labcapture_hardware.camera.nodes import Nodes
from labcapture_hardware.camera.result import Result
from labcapture_hardware.devices import CameraInfo, CameraSettings, Device, Frame

BUFFER_TIME_S = 4.0  # frames are lost if none is read for this long
BUFFER_BYTES = 256_000_000
MIN_BUFFERS, MAX_BUFFERS = 10, 1000
POLL_MS = 200  # neither Ctrl-C nor an unplugged cable interrupts pylon's wait
RESTART_AFTER = 5  # damaged frames in a row
GIVE_UP_AFTER = 25
REPLUG = "Check its USB 3 cable. If that does not help, unplug it and plug it in again."
CONNECT_CAMERA = (
    "Plug it into a USB 3 port. On Windows, also install Basler's USB driver: it comes with the pylon installer from "
    "baslerweb.com, not with pypylon."
)


class BaslerCamera(Device):
    """Implements `devices.Camera`. With no serial number it opens the only camera, and reconnects to that one."""

    info: CameraInfo

    def __init__(self, link: Link, clock: Clock, serial: str | None = None, trigger_line: str | None = None) -> None:
        self.link, self._clock, self._serial, self._line = link, clock, serial, trigger_line
        self._camera: Any = None
        self._settings = CameraSettings(exposure_us=10_000)
        self._counter = FrameCounter()

    def __exit__(self, *exception: object) -> None:
        self._close()

    def reconnect(self) -> None:
        self._close()
        try:
            self._open()
        except BaseException:
            self._close()
            raise

    @property
    def counts(self) -> Counts:
        """The camera's own counters, from the last good frame."""
        return self._counter.last

    @contextmanager
    def nodes(self) -> Iterator[Nodes]:
        """The camera's settings by name, with pylon's errors converted to `DeviceError`."""
        if self._camera is None:
            raise DeviceLost("The camera is not connected.", REPLUG)
        try:
            yield Nodes(self._camera)
        except (genicam.GenericException, DeviceError) as error:
            # The nodes of a removed camera read as absent, so any error may be a removal.
            if self._camera.IsCameraDeviceRemoved():
                raise DeviceLost(f"The camera {self._serial} was unplugged or lost power.", REPLUG) from error
            if isinstance(error, DeviceError):
                raise
            # An unplugged cable breaks transfers before pylon's own thread has flagged the removal.
            if isinstance(error, genicam.RuntimeException | genicam.TimeoutException):
                raise DeviceLost(f"The link to the camera failed: {error}", REPLUG) from error
            raise DeviceError(f"The camera reported: {error}") from error

    def configure(self, settings: CameraSettings) -> CameraSettings:
        self.stop()
        with self.nodes() as nodes:
            try:
                self._settings = configure.apply_settings(nodes, settings, self.info.sensor_px, self._line)
            except DeviceError:  # restore the previous settings, since some may have been written
                configure.apply_settings(nodes, self._settings, self.info.sensor_px, self._line)
                raise
            exposure_us = self._settings.exposure_us
            # It is not documented whether a frame reports the set or the effective exposure.
            self._exposures_us = (exposure_us, nodes.get("BslEffectiveExposureTime") or exposure_us)
        assert self._settings.roi is not None
        self._roi = self._settings.roi
        return self._settings

    def frame_period_s(self) -> float:
        with self.nodes() as nodes:
            return configure.frame_period_s(nodes)

    def start(self) -> None:
        self._counter.begin()
        self._start_stream()

    def stop(self) -> None:
        if self._camera is not None:
            with suppress(genicam.GenericException):  # a removed camera has stopped already
                self._calls.StopGrabbing()

    def trigger(self) -> None:
        with self.nodes():
            self._require_stream()
            if self._settings.trigger != "software":
                raise DeviceError("The camera is not set to the software trigger.")
            wait_ms = 1000 + int(self._settings.exposure_us / 1000)
            if not self._calls.WaitForFrameTriggerReady(wait_ms, pylon.TimeoutHandling_Return):
                raise FrameTimeout("The camera did not become ready for a trigger.", REPLUG)
            self._calls.ExecuteSoftwareTrigger()

    def grab(self, timeout_s: float) -> Frame:
        with self.nodes():
            grabbed = self._retrieve(timeout_s)
            try:
                result = Result(grabbed)
                damage = result.damage(self._roi, self._exposures_us, self._has_chunks)
                if not damage:
                    frame = self._frame(result, grabbed.GetArray())
                    traffic.note("camera", lambda: f"{traffic.brief(frame)} {self.counts}")
                    return frame
            finally:
                grabbed.Release()
        traffic.note("camera", lambda: f"Damaged frame: {damage}")
        self._counter.damaged()
        in_a_row = self._counter.damaged_in_a_row
        if in_a_row >= GIVE_UP_AFTER:
            remedy = "Give the camera a USB 3 port of its own and a short cable."
            raise DeviceLost(f"{in_a_row} frames in a row were damaged: {damage}", remedy)
        if in_a_row % RESTART_AFTER == 0:  # quick retries on the same stream tend to fail too
            self._counter.stream_restarted()
            self._start_stream()
        raise FrameDamaged(f"A frame was damaged: {damage}")

    def record(self) -> str:
        with self.nodes():
            return self.link.save_settings(self._camera)

    @property
    def _calls(self) -> Any:
        return traffic.traced(self._camera, "camera")

    def _open(self) -> None:
        try:
            model = self._find()
            self._camera = self.link.attach(str(self._serial))
            self._calls.Open()  # switches every trigger off, so settings come after it
        except genicam.GenericException as error:
            if "exclusive" in str(error).lower():  # pylon has no error code for this
                remedy = "Close the pylon Viewer, or the other labcapture that has it open."
                raise DeviceLost(f"The camera {self._serial} is in use by another program.", remedy) from error
            raise DeviceLost(f"The camera could not be opened: {error}", REPLUG) from error
        with self.nodes() as nodes:
            configure.load_defaults(nodes)
            configure.make_raw(nodes)
            self._has_chunks = configure.enable_chunks(nodes)
            self._counts_pulses = self._line is not None and configure.set_up_input(nodes, self._line)
            sensor_px = (nodes["WidthMax"].Value, nodes["HeightMax"].Value)
            exposure_range_us = (nodes["ExposureTime"].Min, nodes["ExposureTime"].Max)
            self.info = CameraInfo(
                model, str(self._serial), sensor_px, exposure_range_us, nodes.get("BslExposureStartDelay")
            )
        self.configure(self._settings)

    def _find(self) -> str:
        """Choose the serial number, and return the model."""
        models = {camera.serial: camera.model for camera in self.link.cameras()}
        listed = ", ".join(f"{model} {serial}" for serial, model in models.items())
        traffic.note("camera", lambda: f"Cameras found: {listed or 'none'}")
        if not models:
            raise DeviceLost("No Basler USB camera was found.", CONNECT_CAMERA)
        if self._serial is None and len(models) > 1:
            raise DeviceError(f"There are several cameras: {listed}.", "Set `camera.serial` in the bench file.")
        self._serial = self._serial or next(iter(models))
        if self._serial not in models:
            remedy = "Plug it in, or correct `camera.serial` in the bench file."
            raise DeviceLost(f"The camera {self._serial} was not found, only {listed}.", remedy)
        return models[self._serial]

    def _close(self) -> None:
        self.stop()
        camera, self._camera = self._camera, None
        if camera is not None:
            with suppress(genicam.GenericException):
                camera.DestroyDevice()

    def _start_stream(self) -> None:
        self.stop()
        with self.nodes() as nodes:
            payload_bytes = nodes["PayloadSize"].Value
            needed = 0 if self._settings.trigger == "software" else BUFFER_TIME_S * configure.resulting_rate_hz(nodes)
            buffers = max(MIN_BUFFERS, min(math.ceil(needed), MAX_BUFFERS, BUFFER_BYTES // payload_bytes))
            # Only the buffers that are queued in the kernel count against its limit, which is 16 MB by default.
            kernel_bytes = (self.link.usb_memory_mb() or 1000) * 750_000
            nodes.require("MaxNumBuffer", buffers)
            if self._has_chunks:  # without a pool, each start parses a node map for every buffer
                nodes.require_if_present("StaticChunkNodeMapPoolSize", buffers)
            nodes.require("MaxNumQueuedBuffer", max(1, min(buffers, 50, kernel_bytes // payload_bytes)))
            self._calls.StartGrabbing(pylon.GrabStrategy_OneByOne)

    def _require_stream(self) -> None:
        if self._camera.IsCameraDeviceRemoved() or not self._camera.IsGrabbing():
            raise DeviceError("The camera has not been started.")

    def _retrieve(self, timeout_s: float) -> Any:
        deadline_s = self._clock.now_s() + timeout_s
        while True:
            self._require_stream()
            left_ms = max(0, math.ceil((deadline_s - self._clock.now_s()) * 1000))
            result = self._camera.RetrieveResult(min(left_ms, POLL_MS), pylon.TimeoutHandling_Return)
            if result.IsValid():
                return result
            if left_ms <= POLL_MS:
                self._require_stream()
                traffic.note("camera", lambda: f"No frame within {timeout_s:.3g} s")
                remedy = f"Check the trigger cable on {self._line}." if self._settings.trigger == "line" else ""
                raise FrameTimeout(f"The camera sent no frame within {timeout_s:.3g} s.", remedy)

    def _frame(self, result: Result, pixels: Words) -> Frame:
        counts = result.counts(self._counts_pulses and self._settings.trigger == "line")
        frame_id, lost, ignored = self._counter.good(counts)
        return Frame(
            pixels=pixels,
            roi=self._roi,
            frame_id=frame_id,
            exposure_us=result.exposure_us or self._settings.exposure_us,
            host_time_s=self._clock.now_s(),
            camera_time_s=result.camera_time_s,
            lost_before=lost,
            ignored_triggers=ignored,
        )

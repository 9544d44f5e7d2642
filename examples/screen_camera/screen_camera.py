"""A camera driver to copy from. Its sensor is the middle of a virtual screen, which `Xvfb -fbdir` keeps in a file.

In a real driver, the maker's library replaces `_stream` and `_expose`.
"""

import queue
import threading
from pathlib import Path

import numpy as np

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, FrameTimeout
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.devices import FULL_SCALE_DN, CameraInfo, CameraSettings, Device, Frame, Roi

SENSOR = Roi(x=0, y=0, width=256, height=192)  # one pixel for each mirror
WHITE_DN_PER_S = 180_000
BLACK_DN, NOISE_DN = 40, 2
SAMPLE_S = 0.004
BUFFERS = 200


class ScreenCamera(Device):
    """`Device` supplies `__enter__`, which calls `reconnect`. The constructor opens nothing."""

    info = CameraInfo("Screen camera", "1", (SENSOR.width, SENSOR.height), exposure_range_us=(100, 1e6))

    def __init__(self, config: BenchFile, clock: Clock) -> None:
        self._file, self._clock = Path(config.camera.options.get("file", "Xvfb_screen0")), clock
        self._settings, self._roi = CameraSettings(roi=SENSOR, exposure_us=10_000), SENSOR
        self._frame_id, self._rng = 0, np.random.default_rng()
        self._thread: threading.Thread | None = None
        self._stopping, self._triggers = threading.Event(), threading.Semaphore(0)
        self._frames: queue.Queue[tuple[int, float, np.ndarray]] = queue.Queue(BUFFERS)

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def reconnect(self) -> None:
        self.stop()
        try:
            content = np.memmap(self._file, np.uint8, "r")
        except (OSError, ValueError) as error:
            raise DeviceLost(f"The screen's file {self._file} cannot be read.", "Start Xvfb with -fbdir.") from error
        width, height = content[16:24].view(">u4").tolist()  # from the header of the XWD format
        red = content[-4 * width * height :].reshape(height, width, 4)[..., 2]
        top, left = (height - SENSOR.height) // 2, (width - SENSOR.width) // 2
        self._scene = np.flip(red[top : top + SENSOR.height, left : left + SENSOR.width])  # a lens inverts it

    def configure(self, settings: CameraSettings) -> CameraSettings:
        self.stop()
        roi, (shortest_us, longest_us) = settings.roi or SENSOR, self.info.exposure_range_us
        if roi.x + roi.width > SENSOR.width or roi.y + roi.height > SENSOR.height:
            raise DeviceError(f"The region {roi} is outside the sensor.")
        if not shortest_us <= settings.exposure_us <= longest_us:
            raise DeviceError(f"An exposure of {settings.exposure_us:g} µs is outside the camera's range.")
        if settings.trigger == "line":
            raise DeviceError("This camera has no trigger input.", "Remove `trigger_line` from the bench file.")
        self._settings, self._roi = settings.model_copy(update={"roi": roi, "opens_after_us": None}), roi
        return self._settings

    def frame_period_s(self) -> float:
        return max(self._settings.exposure_us * 1e-6, 1 / (self._settings.frame_rate_hz or 200))

    def start(self) -> None:
        self.stop()
        self._stopping, self._triggers, self._frames = threading.Event(), threading.Semaphore(0), queue.Queue(BUFFERS)
        self._delivered_id = self._frame_id
        self._thread = threading.Thread(target=self._stream, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._triggers.release()
        if self._thread:
            self._thread.join()

    def trigger(self) -> None:
        self._triggers.release()

    def grab(self, timeout_s: float) -> Frame:
        try:
            frame_id, start_s, pixels = self._frames.get(timeout=timeout_s)
        except queue.Empty:
            raise FrameTimeout(f"The camera sent no frame in {timeout_s:g} s.") from None
        lost, self._delivered_id = frame_id - self._delivered_id - 1, frame_id
        return Frame(pixels, self._roi, frame_id, self._settings.exposure_us, self._clock.now_s(), start_s, lost)

    def record(self) -> str:
        return self._settings.model_dump_json()

    def _stream(self) -> None:
        """Like a real camera, it keeps exposing while nobody grabs, until its buffers are full."""
        start_s = self._clock.now_s()
        while True:
            if self._settings.trigger == "free":
                start_s += self.frame_period_s()
                self._stopping.wait(start_s - self._clock.now_s())
            else:
                self._triggers.acquire()
                start_s = self._clock.now_s()
            if self._stopping.is_set():
                return
            pixels = self._expose()
            self._frame_id += 1
            if not self._frames.full():
                self._frames.put((self._frame_id, start_s, pixels))

    def _expose(self) -> np.ndarray:
        """Linear 12-bit values. Every pixel gets the same light, so the red sites are at even rows and columns too."""
        roi, exposure_s = self._roi, self._settings.exposure_us * 1e-6
        scene = self._scene[roi.y : roi.y + roi.height, roi.x : roi.x + roi.width]
        count, start_s = max(round(exposure_s / SAMPLE_S), 1), self._clock.now_s()
        total = np.zeros(scene.shape, np.float32)
        for index in range(count):
            self._stopping.wait(start_s + (index + 0.5) * exposure_s / count - self._clock.now_s())
            total += scene
        signal_dn = total / (255 * count) * WHITE_DN_PER_S * exposure_s * 10 ** (self._settings.gain_db / 20)
        noisy_dn = signal_dn + BLACK_DN + NOISE_DN * self._rng.standard_normal(scene.shape, np.float32)
        return np.asarray(np.rint(noisy_dn).clip(0, FULL_SCALE_DN), np.uint16)

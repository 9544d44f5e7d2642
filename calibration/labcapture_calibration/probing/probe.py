"""Showing a pattern and taking a settled frame of it: all steps use the devices through this."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from labcapture_calibration.probing.guard import Disturbed, Guard
from labcapture_calibration.probing.patterns import flat
from labcapture_calibration.record import Calibration
from labcapture_calibration.rectify import HotPixelMask, Rectifier
from labcapture_calibration.results import Picture
from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.base.errors import DeviceLost, FrameDamaged, FrameTimeout
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import PATTERN_SHARE, CameraSettings, DmdMode, Frame, Roi

# The design's PSF, centred and in image pixels, for a handedness: +1 as designed, -1 with its phases negated.
PredictedPsf = Callable[[int], Floats]

MAX_DELAY_S = 0.4
_MAX_EXPOSURE_S = 10.0
_ATTEMPTS = 6
_PREVIEW_S = 0.25
_PREVIEW_WHITE_DN = 20  # at least, so that a frame with no light stays dark
_CAREFUL_FRAMES, _MAX_RETAKES = 6, 20
_LONG_EXPOSURE_S = 0.2
_MAINS_FLICKER_S = 0.01
_LATE_REFRESHES = 3  # a swap that is late or torn leaves no trace in the next white frame


@dataclass(frozen=True)
class View:
    """A ROI and an exposure in DMD periods. `level` is the grey shown for white: below 255 if white would saturate."""

    roi: Roi
    periods: int
    level: int = 255


class Probe:
    """The bench's devices, and the calibration so far. Leaving it stops the camera and shows black."""

    def __init__(
        self, bench: Bench, calibration: Calibration, progress: Progress, predicted_psf: PredictedPsf | None = None
    ) -> None:
        self.bench, self.calibration, self.progress, self.predicted_psf = bench, calibration, progress, predicted_psf
        self.size_px, self.limits = bench.config.image_px, bench.config.limits
        self.white, self.black = flat(self.size_px), flat(self.size_px, 0.0)
        self.sensor_px = bench.camera.info.sensor_px
        self.sensor = Roi(x=0, y=0, width=self.sensor_px[0] // 4 * 4, height=self.sensor_px[1] // 4 * 4)
        self.period_s = 1 / bench.display.refresh_hz
        longest_s = min(bench.camera.info.exposure_range_us[1] * 1e-6, _MAX_EXPOSURE_S)
        self.max_periods = max(int(longest_s / self.period_s), 1)
        # The period of the finest fringes that a focused bench renders well, and the scale of all other patterns.
        self.fine_px = max(min(64 // bench.config.mirrors_per_pixel, self.size_px // 4) // 2 * 2, 4)
        self._pattern_us = round(PATTERN_SHARE * 1e6 * self.period_s)
        self._mode: DmdMode = "video"
        self._running: CameraSettings | None = None
        self._previewed_s = -np.inf
        self.guard, self._random = Guard(self._guard_frame, bench.clock), np.random.default_rng(0)

    def __enter__(self) -> Self:
        self.set_mode("video")
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(DeviceLost):
            self.bench.camera.stop()
            self.bench.display.show(self.black.astype(np.uint8))

    def record(self, **changes: object) -> None:
        self.calibration = self.calibration.replace(**changes)

    def set_mode(self, mode: DmdMode) -> None:
        if mode != self._mode:
            self.guard.reset()
        self._mode = mode
        try:
            self.bench.dmd.set_mode(mode, self._pattern_us)
        except DeviceLost:
            self._reconnect()

    def swap(self, pattern: Floats, level: int = 255) -> float:
        """Show a pattern, and return the time of its swap without waiting for the mirrors."""
        return self.bench.display.show(np.rint(pattern * level).astype(np.uint8))

    def show(self, pattern: Floats, level: int = 255) -> None:
        timing = self.calibration.video_timing
        # The delay is measured in video mode, and a pattern mode may buffer one more frame.
        settle_s = timing.settle_s + self.period_s * (self._mode != "video") if timing else MAX_DELAY_S
        self.bench.clock.sleep(self.swap(pattern, level) + settle_s - self.bench.clock.now_s())

    def prepare(self, view: View) -> None:
        exposure_us = view.periods * self.period_s * 1e6
        settings = CameraSettings(roi=view.roi, exposure_us=exposure_us, gain_db=self.bench.config.camera.gain_db)
        if settings != self._running:
            self._running = None
            self.bench.camera.configure(settings)
            self.bench.camera.start()
            self._running = settings

    def release_camera(self) -> None:
        """Call after setting the camera directly, so that the next exposure sets it again."""
        self._running = None

    def expose(self, view: View) -> Words:
        """One raw mosaic of the pattern being shown, starting now. The caller handles device faults."""
        self.prepare(view)
        self.bench.camera.trigger()
        return _crop(self.bench.camera.grab(view.periods * self.period_s + 2.0), view.roi)

    def mosaics(self, view: View, pattern: Floats, count: int = 1) -> list[Words]:
        """Raw frames of one pattern. Lost or disturbed frames are taken again, and lost devices are reconnected."""
        frames: list[Words] = []
        guard, retakes = self.guard, 0
        while len(frames) < count:
            guard.begin()
            careful = guard.on and guard.careful
            wanted = min(count - len(frames), _CAREFUL_FRAMES if careful else count)
            part = self._frames(view, pattern, wanted, careful * _LATE_REFRESHES * self.period_s)
            # A disturbance may begin and end within a long exposure.
            is_long = careful and view.periods * self.period_s > _LONG_EXPOSURE_S
            if len(part) == 1 and (is_long or guard.may_be_stale(part[0], view.roi)):
                part += self._frames(view, pattern, 1)
            if guard.accepts(part):
                frames, retakes = frames + part, 0
            elif (retakes := retakes + 1) == _MAX_RETAKES:
                raise Disturbed
        if pattern.any():  # the last preview stays in view during a prompt
            self._preview(frames[-1])
        return frames[:count]

    def _guard_frame(self, level: int, roi: Roi | None) -> tuple[Words, Roi]:
        roi = roi or (self.calibration.roi if self.calibration.framing else self.sensor)
        # Frames in step with the display would see only a few phases of a flicker, and mistake the others for a change.
        return self._frames(View(roi, 1, level), self.white, 1, self._random.uniform(0, _MAINS_FLICKER_S))[0], roi

    def _frames(self, view: View, pattern: Floats, count: int, wait_s: float = 0.0) -> list[Words]:
        frames: list[Words] = []
        failures = 0
        while True:
            try:
                self.show(pattern, view.level)
                self.bench.clock.sleep(wait_s)
                while len(frames) < count:
                    self.progress.check()
                    frame = self.expose(view)
                    self.bench.dmd.check()
                    frames.append(frame)
                return frames
            except (FrameTimeout, FrameDamaged, DeviceLost) as fault:
                failures += 1
                if failures >= _ATTEMPTS + count:
                    raise
                self.recover_from(fault)
                self.guard.suspect()

    def red(self, view: View, pattern: Floats, count: int = 1) -> Floats:
        """The mean red plane in DN, with the camera's curve undone and hot pixels masked."""
        planes = [self.calibration.linear(mosaic[0::2, 0::2]) for mosaic in self.mosaics(view, pattern, count)]
        return self.mask(view, np.asarray(np.mean(planes, axis=0, dtype=np.float32)))

    def reds(self, view: View, pattern: Floats, count: int) -> list[Floats]:
        """As `red`, but each frame by itself."""
        linear = self.calibration.linear
        return [self.mask(view, linear(mosaic[0::2, 0::2])) for mosaic in self.mosaics(view, pattern, count)]

    def mask(self, view: View, red: Array) -> Floats:
        return HotPixelMask(view.roi, self.calibration.hot_pixels)(red)

    def difference(self, view: View, pattern: Floats, count: int = 1) -> Floats:
        """The pattern minus its complement, in which dark level, room light and stray light all cancel."""
        return self.red(view, pattern, count) - self.red(view, 1 - pattern, count)

    def upright(self, view: View, red: Floats, size_px: int, halo_px: int = 0) -> Floats:
        return Rectifier(self.calibration.geometry, view.roi, np.empty((0, 2)), size_px, halo_px)(red)

    def recover_from(self, fault: Exception) -> None:
        """Get ready to try again after a device fault."""
        self._running = None
        try:
            self.bench.dmd.check()  # a lost video lock stops the trigger pulses, which looks like a camera's fault
        except DeviceLost as lost:
            fault = lost
        if isinstance(fault, DeviceLost):
            self.progress.note(f"{fault.cause} Reconnecting.")
            self._reconnect()

    def _reconnect(self) -> None:
        bench, self._running = self.bench, None
        bench.reconnecting(lambda: bench.reconnect((self._mode, self._pattern_us), reopen_camera=True), self.progress)

    def _preview(self, mosaic: Words) -> None:
        if self.bench.clock.now_s() - self._previewed_s > _PREVIEW_S:
            self._previewed_s = self.bench.clock.now_s()
            step = 2 * max(len(mosaic) // 300, 1)
            sampled = cv2.medianBlur(mosaic[::step, ::step], 3)  # scaled to a hot pixel, a dim frame would look black
            self.progress.show(Picture.of("Camera", sampled - sampled.min(), _PREVIEW_WHITE_DN))


def _crop(frame: Frame, roi: Roi) -> Words:
    """A camera may have enlarged the ROI to a multiple of its own step size."""
    x, y = roi.x - frame.roi.x, roi.y - frame.roi.y
    return frame.pixels[y : y + roi.height, x : x + roi.width]

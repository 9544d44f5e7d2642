"""The live view: test patterns on the DMD, and the camera's frames prepared for drawing."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import labcapture.api as lc
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.probing import patterns
from labcapture_calibration.rectify import Rectifier
from labcapture_hardware.base.arrays import Array, Bytes, Floats, Words
from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, FrameDamaged, FrameTimeout, InputError
from labcapture_hardware.base.files import atomic_file
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import FULL_SCALE_DN, WHITE_TARGET_DN, CameraSettings, Frame

SATURATED = 255  # the level of a saturated pixel in `LiveFrame.levels`
HISTOGRAM_BINS = 256
HOT_SHARE = 3e-4  # this share of the pixels may be hot, and does not count as the brightest part
_MAX_FPS, _MAX_SIMULATED_FPS = 40, 10
_MIN_WHITE_DN = 400  # limits the contrast stretch of a dark frame
_MAX_AUTO_EXPOSURE_US = 1e6
_VIDEO_DELAY_S, _RETRY_S = 0.12, 0.5


def _grid(size_px: int) -> Floats:
    lines = np.isin(np.arange(size_px), np.linspace(0, size_px - 2, 9).round()[:, None] + (0, 1))
    return (lines[:, None] | lines).astype(np.float32)


def _letter(size_px: int) -> Floats:
    """An F in a border, which shows any rotation or mirroring."""
    cells = np.pad(np.zeros((14, 14), np.float32), 1, constant_values=1)
    cells[3:13, 5:7] = cells[3:5, 5:12] = cells[7:9, 5:10] = 1
    return np.asarray(cv2.resize(cells, (size_px, size_px), interpolation=cv2.INTER_NEAREST), np.float32)


PATTERNS: dict[str, Callable[[int], Floats]] = {
    "White": patterns.flat,
    "Black": lambda size_px: patterns.flat(size_px, 0.0),
    "Letter F": _letter,
    "Checkerboard": lambda size_px: patterns.checkerboard(size_px, size_px // 8),
    "Grid": _grid,
    "Ramp": lambda size_px: patterns.flat(size_px) * np.linspace(0, 1, size_px),
    "Spot": lambda size_px: patterns.square(size_px, size_px // 2 - 4, size_px // 2 - 4, 8),
}

Corners = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class LiveSettings:
    """Points are in full-sensor pixels."""

    pattern: str = "Letter F"
    exposure_us: float = 1e6 / 60
    gain_db: float = 0.0
    mosaic: bool = False  # every pixel of the sensor, not only its red sites
    stretch: bool = True  # draw the brightest part as white
    crosshair_px: tuple[float, float] = (0.0, 0.0)
    corners: Corners | None = None  # of the image on the sensor, for `LiveFrame.upright`


@dataclass(frozen=True)
class LiveFrame:
    levels: Bytes
    pitch_px: int  # sensor pixels per element of `levels`
    histogram: Array  # of the raw values, from 0 to full scale
    saturated_share: float
    row_dn: Words  # through the crosshair
    column_dn: Words
    crosshair_dn: int
    better_exposure_us: float | None  # whole refresh periods that bring the brightest part nearer to 80%, if any do
    frames_per_s: float
    upright: Floats | None  # 1 at the brightest part


class LiveFault(NamedTuple):
    """A device is lost. The view waits for it."""

    cause: str
    remedy: str


class LiveStream:
    """Any thread may replace `settings` while another is in `run`."""

    def __init__(self, bench: "lc.Bench") -> None:
        self.settings = LiveSettings()
        self._bench = bench
        self._frame: Frame | None = None
        self._applied: LiveSettings | None = None
        self._rectifier: tuple[Corners, Rectifier | None] | None = None
        self._times_s: deque[float] = deque(maxlen=20)

    def run(self, progress: Progress) -> None:
        """Show a `LiveFrame` for each frame until cancelled, and a `LiveFault` while a device is lost."""
        bench, lost = self._bench, False
        try:
            while not progress.cancelled:
                try:
                    if lost:
                        bench.reconnect(reopen_camera=True)
                    self._stream(progress)
                except (DeviceLost, FrameTimeout) as error:
                    lost = True
                    progress.show(LiveFault(error.cause, error.remedy))
                    self._wait(_RETRY_S)
        finally:
            with suppress(DeviceError):
                bench.camera.stop()

    def snapshot(self, folder: Path) -> Path:
        """Save the latest frame as a raw 16-bit TIFF, with its settings in the description."""
        import tifffile

        if self._frame is None or self._applied is None:
            raise InputError("There is no frame to save yet.", "Wait for the live view to show one.")
        path = folder / (f"{datetime.now():%Y-%m-%d_%H%M%S.%f}"[:-3] + ".tif")
        metadata = {
            "version": 1,
            "format": "12-bit RGGB mosaic",
            "bench": self._bench.config.name,
            "simulated_bench": self._bench.simulated,
            "pattern": self._applied.pattern,
            "exposure_us": self._frame.exposure_us,
            "gain_db": self._applied.gain_db,
        }
        with atomic_file(path) as file:
            tifffile.imwrite(file, self._frame.pixels, metadata=metadata)
        return path

    def _stream(self, progress: Progress) -> None:
        """Only one frame is exposed while the previous one is drawn, so that the view never lags."""
        bench = self._bench
        bench.dmd.set_mode("video")
        self._applied = None
        self._times_s.clear()
        self._expose()
        period_s = 1 / (_MAX_SIMULATED_FPS if bench.simulated else _MAX_FPS)
        while not progress.cancelled:
            due_s = time.perf_counter() + period_s
            frame = self._grab(progress)
            self._expose()
            if frame:
                self._frame = frame
                self._times_s.append(time.perf_counter())
                progress.show(self._prepare(frame))
            self._wait(due_s - time.perf_counter())

    def _expose(self) -> None:
        bench, wanted, applied = self._bench, self.settings, self._applied
        if not applied or wanted.pattern != applied.pattern:
            bench.display.show(np.rint(255 * PATTERNS[wanted.pattern](bench.config.image_px)).astype(np.uint8))
            bench.clock.sleep(_VIDEO_DELAY_S)
        if not applied or (wanted.exposure_us, wanted.gain_db) != (applied.exposure_us, applied.gain_db):
            bench.camera.configure(CameraSettings(exposure_us=wanted.exposure_us, gain_db=wanted.gain_db))
            bench.camera.start()
        self._applied = wanted
        bench.display.swaps_s()  # raises if the screen has gone
        bench.camera.trigger()

    def _grab(self, progress: Progress) -> Frame | None:
        """Waits in short steps, so that a long exposure can be cancelled."""
        assert self._applied
        clock = self._bench.clock
        deadline_s = clock.now_s() + self._applied.exposure_us * 1e-6 + 1.0
        while not progress.cancelled:
            try:
                return self._bench.camera.grab(0.1)
            except FrameDamaged:
                break
            except FrameTimeout:
                if clock.now_s() > deadline_s:
                    raise
        return None

    def _wait(self, duration_s: float) -> None:
        """A virtual clock advances too, so that simulated faults end in real time."""
        time.sleep(max(duration_s, 0.0))
        if isinstance(self._bench.clock, VirtualClock):
            self._bench.clock.sleep(duration_s)

    def _prepare(self, frame: Frame) -> LiveFrame:
        settings = self.settings
        pitch_px = 1 if settings.mosaic else 2
        raw = np.ascontiguousarray(frame.pixels[::pitch_px, ::pitch_px])
        counts = cv2.calcHist([raw], [0], None, [FULL_SCALE_DN + 1], [0, FULL_SCALE_DN + 1]).ravel()
        bright_dn = max(int(np.searchsorted(np.cumsum(counts, dtype=float), (1 - HOT_SHARE) * raw.size)), 1)
        white_dn = max(bright_dn, _MIN_WHITE_DN)
        scale = 254 / (white_dn if settings.stretch else FULL_SCALE_DN)
        levels = np.minimum(cv2.convertScaleAbs(raw, alpha=scale), 254)
        levels += raw >= FULL_SCALE_DN
        x, y = np.clip(np.rint(np.divide(settings.crosshair_px, pitch_px)).astype(int), 0, np.array(raw.T.shape) - 1)
        span_s = self._times_s[-1] - self._times_s[0]
        return LiveFrame(
            levels=levels,
            pitch_px=pitch_px,
            histogram=counts.reshape(HISTOGRAM_BINS, -1).sum(axis=1),
            saturated_share=float(counts[-1]) / raw.size,
            row_dn=raw[y].copy(),
            column_dn=raw[:, x].copy(),
            crosshair_dn=int(raw[y, x]),
            better_exposure_us=self._better_exposure_us(frame.exposure_us, bright_dn),
            frames_per_s=(len(self._times_s) - 1) / span_s if span_s else 0.0,
            upright=self._upright(frame, settings.corners, white_dn),
        )

    def _better_exposure_us(self, exposure_us: float, bright_dn: int) -> float | None:
        period_us = 1e6 / self._bench.display.refresh_hz
        factor = 0.25 if bright_dn >= FULL_SCALE_DN else min(WHITE_TARGET_DN / bright_dn, 20)
        periods = max(int(min(exposure_us * factor, _MAX_AUTO_EXPOSURE_US) / period_us + 0.05), 1)
        near = abs(bright_dn - WHITE_TARGET_DN) < 0.15 * FULL_SCALE_DN
        settled = near or abs(periods * period_us - exposure_us) < 0.05 * period_us
        return None if settled else periods * period_us

    def _upright(self, frame: Frame, corners: Corners | None, white_dn: int) -> Floats | None:
        """Also None while the corners enclose no image."""
        if corners is None:
            return None
        if self._rectifier is None or self._rectifier[0] != corners:
            self._rectifier, size_px = (corners, None), self._bench.config.image_px
            with suppress(InputError):
                geometry = Geometry.from_corners(corners, size_px)
                self._rectifier = (corners, Rectifier(geometry, frame.roi, np.empty((0, 2)), size_px))
        rectify = self._rectifier[1]
        return rectify(frame.red) / white_dn if rectify else None

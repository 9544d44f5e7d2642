"""A bench whose live view is fed from recorded frames, for gui.py."""

import itertools
import time
from dataclasses import replace

import numpy as np

from labcapture.app.live import PATTERNS, Live
from labcapture.app.station import Station
from labcapture_hardware.devices import CameraSettings


class ReplayedCamera:
    """Full-sensor frames, recorded beforehand, at the pace of a real camera's exposure and readout."""

    def __init__(self, camera, frames):
        self.info, self._frames, self._ready_s = camera.info, itertools.cycle(frames), 0.0

    def trigger(self):
        self._ready_s = time.perf_counter() + 1 / 60 + 1 / 160

    def grab(self, timeout_s):
        time.sleep(max(self._ready_s - time.perf_counter(), 0))
        frame = next(self._frames)
        return replace(frame, pixels=frame.pixels.copy())

    def configure(self, *settings):
        pass

    start = stop = configure


class ReplayingStation(Station):
    def connect(self, bench, realtime, progress):
        connection, frames = super().connect(bench, realtime, progress), []
        camera, display = self.bench.camera, self.bench.display
        camera.configure(CameraSettings(exposure_us=50_000))
        camera.start()
        for pattern in PATTERNS.values():
            display.show(np.uint8(255 * pattern(256)))
            self.bench.clock.sleep(0.2)
            camera.trigger()
            frames.append(camera.grab(2))
        camera.stop()
        self._live = Live(replace(self.bench, camera=ReplayedCamera(camera, frames), rig=None))
        return connection

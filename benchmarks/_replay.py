"""A bench whose live view is fed from recorded frames, for gui.py."""

import itertools
import time
from dataclasses import replace

import numpy as np

from labcapture.app.live import PATTERNS, LiveStream
from labcapture_hardware.devices import CameraSettings


class ReplayedCamera:
    """Full-sensor frames, recorded beforehand, delivered at the speed of a real camera's exposure and readout."""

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


def replay_frames(controller, progress):
    """Runs in the bench's process, and feeds its live view from a `ReplayedCamera`."""
    bench, frames = controller.bench, []
    bench.camera.configure(CameraSettings(exposure_us=50_000))
    bench.camera.start()
    for pattern in PATTERNS.values():
        bench.display.show(np.uint8(255 * pattern(256)))
        bench.clock.sleep(0.2)
        bench.camera.trigger()
        frames.append(bench.camera.grab(2))
    bench.camera.stop()
    controller.live = LiveStream(replace(bench, camera=ReplayedCamera(bench.camera, frames), rig=None))

"""The real camera driver, with a log of the true content of each frame."""

import zlib

from labcapture_hardware.base.arrays import Words
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.devices import Frame
from labcapture_hardware.simulated.ace2 import FakeAce2
from labcapture_hardware.simulated.exposure import Truth


class TruthLog:
    def __init__(self) -> None:
        self.by_frame_id: dict[int, Truth] = {}
        self._by_pixels: dict[tuple[int, int], Truth] = {}

    def add(self, frame: Frame, truth: Truth) -> None:
        self.by_frame_id[frame.frame_id] = self._by_pixels[_fingerprint(frame.pixels)] = truth

    def of_pixels(self, pixels: Words) -> Truth:
        return self._by_pixels[_fingerprint(pixels)]


class LoggingCamera(BaslerCamera):
    """It logs only while `log` is set, so that memory use does not grow otherwise."""

    def __init__(self, device: FakeAce2, serial: str | None, trigger_line: str | None) -> None:
        super().__init__(device, device.clock, serial, trigger_line)
        self.log: TruthLog | None = None
        self._device = device

    def grab(self, timeout_s: float) -> Frame:
        frame = super().grab(timeout_s)
        if self.log is not None and self._device.delivered is not None:
            self.log.add(frame, self._device.delivered.truth)
        return frame


def _fingerprint(pixels: Words) -> tuple[int, int]:
    """Two checksums, because one of 32 bits repeats within 100,000 frames."""
    upper, lower = pixels[: len(pixels) // 2], pixels[len(pixels) // 2 :]
    return zlib.crc32(upper.tobytes()), zlib.crc32(lower.tobytes())

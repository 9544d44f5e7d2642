"""Reading one of pylon's grab results. Its counters come from the result itself, never from the camera's nodes."""

import math
from typing import Any, cast

from pypylon import pylon

from labcapture_hardware.camera.configure import RAW_FORMATS
from labcapture_hardware.camera.counters import Counts
from labcapture_hardware.camera.nodes import Nodes
from labcapture_hardware.devices import Roi

INVALID_BLOCK = 2**64 - 1
_RAW_TYPES = tuple(getattr(pylon, f"PixelType_{name}") for name in RAW_FORMATS)


class Result:
    """A value whose chunk is absent is None."""

    def __init__(self, grabbed: Any) -> None:
        self._grabbed = grabbed

    def damage(self, roi: Roi, exposures_us: tuple[float, ...], has_chunks: bool) -> str:
        """Why the frame cannot be used, or "" if it is intact. A failed result still has a full-size array."""
        grabbed = self._grabbed
        if not grabbed.GrabSucceeded():
            return f"{grabbed.ErrorDescription} (code {grabbed.ErrorCode:#x})"
        if has_chunks and not grabbed.IsChunkDataAvailable():
            return "it came without its counters."
        if has_chunks and grabbed.HasCRC() and not grabbed.CheckCRC():
            return "its checksum is wrong."
        if grabbed.PixelType not in _RAW_TYPES:
            return "it is not in a raw 12-bit format."
        if (grabbed.Width, grabbed.Height) != (roi.width, roi.height):
            return f"it is {grabbed.Width} x {grabbed.Height} pixels, not the size that was set."
        found_us = self.exposure_us
        if found_us and not any(math.isclose(found_us, us, rel_tol=0.01, abs_tol=20) for us in exposures_us):
            return f"it was exposed for {found_us:g} µs, not {exposures_us[0]:g}."
        return ""

    @property
    def exposure_us(self) -> float | None:
        return cast(float | None, self._chunk("ChunkExposureTime"))

    @property
    def camera_time_s(self) -> float | None:
        ticks_ns = self._chunk("BslChunkTimestampValue", BslChunkTimestampSelector="ExposureStart")
        return (ticks_ns or self._grabbed.TimeStamp) / 1e9 or None

    def counts(self, with_pulses: bool) -> Counts:
        return Counts(
            block=None if self._grabbed.BlockID == INVALID_BLOCK else self._grabbed.BlockID,
            exposure=self._chunk("ChunkFrameID"),
            pulse=self._chunk("ChunkCounterValue", ChunkCounterSelector="Counter1") if with_pulses else None,
        )

    def _chunk(self, name: str, **selectors: str) -> Any:
        """Each result has its own selectors, separate from the camera's."""
        if not self._grabbed.IsChunkDataAvailable():
            return None
        chunks = Nodes(self._grabbed.ChunkDataNodeMap)
        for selector, entry in selectors.items():
            chunks.prefer(selector, entry)
        return chunks.get(name)

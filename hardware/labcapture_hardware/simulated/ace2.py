"""A fake Basler ace 2 for the real driver. It replaces pypylon's instant camera, and raises the same errors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pypylon import genicam, pylon

from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.camera.link import CameraId
from labcapture_hardware.simulated.ace2_nodes import Ace2Nodes
from labcapture_hardware.simulated.ace2_stream import PendingFaults, Shot, Stream, World
from labcapture_hardware.simulated.exposure import Exposure
from labcapture_hardware.simulated.genicam_nodes import NodeMap, Spec

MODEL = "a2A1920-160ucPRO (simulated)"
PAYLOAD_DISCARDED = 0xE2000212

# The initial entry of a result's selectors is not documented, so here it is one that the driver must change.
_CHUNKS = {
    "FrameID": {"ChunkFrameID": Spec(0)},
    "ExposureTime": {"ChunkExposureTime": Spec(0.0)},
    "Timestamp": {
        "BslChunkTimestampSelector": Spec("ExposureEnd", ("FrameStart", "ExposureStart", "ExposureEnd")),
        "BslChunkTimestampValue": Spec(0, selector="BslChunkTimestampSelector"),
    },
    "CounterValue": {
        "ChunkCounterSelector": Spec("Counter2", ("Counter1", "Counter2")),
        "ChunkCounterValue": Spec(0, selector="ChunkCounterSelector"),
    },
}


class FakeAce2:
    """The camera itself, and the `Link` to it."""

    def __init__(self, world: World, clock: Clock, serial: str, clock_ppm: float, gamma: float = 1.0) -> None:
        self.nodes = Ace2Nodes()
        self.pending = PendingFaults()
        self.kernel_memory_mb = 1000
        self.node_maps_parsed = 0  # each takes time on a real camera
        self._pool_size = 0
        self.owner: InstantCamera | None = None
        self.stream: Stream | None = None
        self.delivered: Exposure | None = None  # the content of the last array that was read
        self.world, self.clock = world, clock
        self._serial, self._gamma = serial, gamma
        self._tick_s = 1 / (1 + clock_ppm * 1e-6)
        self._powered_from_s = clock.now_s() - 1000

    def cameras(self) -> list[CameraId]:
        return [CameraId(MODEL, self._serial)] if self.clock.now_s() >= self._powered_from_s else []

    def attach(self, serial: str) -> "InstantCamera":
        if CameraId(MODEL, serial) not in self.cameras():
            raise genicam.RuntimeException("No device is available")
        return InstantCamera(self)

    def save_settings(self, camera: Any) -> str:
        names = [name for name in self.nodes.specs if getattr(camera, name).IsReadable()]
        return "".join(f"{name}\t{self.nodes.read(name)}\n" for name in names)

    def usb_memory_mb(self) -> int | None:
        return self.kernel_memory_mb

    def unplug(self, duration_s: float) -> None:
        """The camera is powered over USB, so its settings, counters and clock are all reset."""
        self._powered_from_s = self.clock.now_s() + duration_s
        if self.owner is not None:
            self.owner.removed = True
        self.owner = self.stream = None
        self.nodes.power_on()

    def start(self) -> None:
        queued = min(self.nodes.read("MaxNumBuffer"), self.nodes.read("MaxNumQueuedBuffer"))
        if queued * self.nodes.read("PayloadSize") > self.kernel_memory_mb * 2**20:
            raise genicam.RuntimeException("Failed to submit transfer: unknown libusb error")
        if self.nodes.read("ChunkModeActive"):
            self._make_node_maps(self.nodes.read("MaxNumBuffer"), self.nodes.read("StaticChunkNodeMapPoolSize"))
        self.nodes.grabbing = True
        self.stream = Stream(self.world, self.nodes, self.pending, self._tick_s, self.clock.now_s())

    def _make_node_maps(self, buffers: int, pool_size: int) -> None:
        """Each buffer needs one for its chunks. Only those of a pool outlast a stream."""
        if 0 < pool_size < buffers:
            raise genicam.RuntimeException("The static pool of chunk node maps is too small.")
        if pool_size == 0 or pool_size != self._pool_size:
            self.node_maps_parsed += pool_size or buffers
        self._pool_size = pool_size

    def stop(self) -> None:
        self.nodes.grabbing, self.stream = False, None

    def ticks_ns(self, time_s: float) -> int:
        return round((time_s - self._powered_from_s) / self._tick_s * 1e9)

    def pixels(self, shot: Shot) -> Array:
        assert shot.content is not None
        self.delivered = shot.content
        pixels = self.nodes.digitise(self.world.electrons(shot.content, self.nodes.roi), self._gamma)
        if not shot.complete:
            pixels[len(pixels) // 2 :] = 0
        return pixels if "12" in self.nodes.read("PixelFormat") else (pixels >> 4).astype(np.uint8)


class InstantCamera:
    """One connection to the camera. It stays unusable after a removal, even when the camera is plugged in again."""

    def __init__(self, device: FakeAce2) -> None:
        self.removed = False
        self._device = device

    def __getattr__(self, name: str) -> Any:
        if self._device.owner is self:
            return getattr(self._device.nodes, name)
        closed = NodeMap(self._device.nodes.specs)
        closed.available = lambda: False
        return getattr(closed, name)

    def Open(self) -> None:
        if self._device.owner not in (None, self):
            raise genicam.RuntimeException("Failed to open the device: it is exclusively opened by another client.")
        self._device.owner = self
        for selector in self.TriggerSelector.Symbolics:
            self._device.nodes.values["TriggerMode", selector] = "Off"

    def DestroyDevice(self) -> None:
        if self._device.owner is self:
            self._device.stop()
            self._device.owner = None

    def IsCameraDeviceRemoved(self) -> bool:
        return self.removed

    def IsGrabbing(self) -> bool:
        return self._stream is not None

    def StartGrabbing(self, strategy: int) -> None:
        self._device.world.sync()  # first, since it may unplug the camera
        if self._device.owner is not self or self.IsGrabbing():
            raise genicam.RuntimeException("The camera is closed, removed or already grabbing.")
        if strategy != pylon.GrabStrategy_OneByOne:
            raise genicam.InvalidArgumentException("The fake camera grabs only one by one.")
        self._device.start()

    def StopGrabbing(self) -> None:
        if self._device.owner is self:
            self._device.stop()

    def WaitForFrameTriggerReady(self, timeout_ms: int, handling: int) -> bool:
        clock = self._device.clock
        return self._wait(timeout_ms, lambda stream: clock.now_s() >= stream.ready_s, lambda stream: stream.ready_s)

    def ExecuteSoftwareTrigger(self) -> None:
        self._device.world.sync()
        if self.removed:
            raise genicam.AccessException("The device has been physically removed.")
        if self._stream is not None and self._device.nodes.trigger == "Software":
            self._stream.trigger(self._device.clock.now_s())

    def RetrieveResult(self, timeout_ms: int, handling: int) -> "GrabResult | EmptyResult":
        if self._wait(timeout_ms, lambda stream: bool(stream.arrived), Stream.next_event_s) and self._stream:
            return GrabResult(self._device, self._stream.arrived.popleft())
        return EmptyResult()

    @property
    def _stream(self) -> Stream | None:
        return self._device.stream if self._device.owner is self else None

    def _wait(self, timeout_ms: int, done: Callable[[Stream], bool], next_check_s: Callable[[Stream], float]) -> bool:
        clock = self._device.clock
        deadline_s = clock.now_s() + timeout_ms / 1000
        while True:
            self._device.world.sync()
            stream = self._stream
            if stream is not None and done(stream):
                return True
            if clock.now_s() >= deadline_s:
                return False
            wake_s = min(next_check_s(stream) if stream else math.inf, deadline_s)
            clock.sleep(wake_s - clock.now_s() + 1e-8)


class EmptyResult:
    def IsValid(self) -> bool:
        return False


class GrabResult:
    def __init__(self, device: FakeAce2, shot: Shot) -> None:
        self._device, self._shot, self._released = device, shot, False
        nodes = device.nodes
        self.Width, self.Height = nodes.read("Width"), nodes.read("Height")
        self.PixelType = getattr(pylon, f"PixelType_{nodes.read('PixelFormat')}", pylon.PixelType_Undefined)
        self.BlockID, self.TimeStamp = shot.block_id, device.ticks_ns(shot.begin_s)
        self.ErrorCode = 0 if shot.complete else PAYLOAD_DISCARDED
        self.ErrorDescription = "" if shot.complete else "Payload data has been discarded."
        self.ChunkDataNodeMap = NodeMap(
            {name: spec for chunk, specs in _CHUNKS.items() if nodes.sends(chunk) for name, spec in specs.items()}
        )
        self.ChunkDataNodeMap.values = {
            ("ChunkFrameID", None): shot.frame_id,
            ("ChunkExposureTime", None): shot.exposure_us,
            ("ChunkCounterValue", "Counter1"): shot.counter,
            ("BslChunkTimestampValue", "FrameStart"): device.ticks_ns(shot.begin_s - nodes.start_delay_us * 1e-6),
            ("BslChunkTimestampValue", "ExposureStart"): self.TimeStamp,
            ("BslChunkTimestampValue", "ExposureEnd"): device.ticks_ns(shot.end_s),
        }

    def IsValid(self) -> bool:
        return True

    def GrabSucceeded(self) -> bool:
        return self._shot.complete

    def IsChunkDataAvailable(self) -> bool:
        return bool(self.ChunkDataNodeMap.specs)

    def HasCRC(self) -> bool:
        return self._device.nodes.sends("PayloadCRC16")

    def CheckCRC(self) -> bool:
        return self._shot.complete

    def GetArray(self) -> Array:
        if self._released:
            raise genicam.RuntimeException("No grab result data is referenced.")
        return self._device.pixels(self._shot)

    def Release(self) -> None:
        self._released = True

"""Finding cameras, on the USB and emulator transport layers only: general enumeration broadcasts on the network."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from pypylon import genicam, pylon

USBFS_MEMORY = Path("/sys/module/usbcore/parameters/usbfs_memory_mb")


@dataclass(frozen=True)
class CameraId:
    model: str
    serial: str


class Link(Protocol):
    """The driver's interface to pylon. The fake camera implements it too."""

    def cameras(self) -> list[CameraId]: ...

    def attach(self, serial: str) -> Any:
        """A `pylon.InstantCamera` that is not open yet."""

    def save_settings(self, camera: Any) -> str:
        """The text of a .pfs file."""

    def usb_memory_mb(self) -> int | None:
        """The kernel's limit on pending transfers, where it has one."""


class UsbLink:
    _layer_name = "BaslerUsb"

    def cameras(self) -> list[CameraId]:
        layer = _transport_layer(self._layer_name)
        found = layer.EnumerateDevices() if layer is not None else []
        return [CameraId(device.GetModelName(), device.GetSerialNumber()) for device in found]

    def attach(self, serial: str) -> Any:
        layer = _transport_layer(self._layer_name)
        for device in layer.EnumerateDevices():
            if device.GetSerialNumber() == serial:
                return pylon.InstantCamera(layer.CreateDevice(device))
        raise genicam.RuntimeException(f"{serial} has just been unplugged.")

    def save_settings(self, camera: Any) -> str:
        return str(pylon.FeaturePersistence.SaveToString(camera.GetNodeMap()))

    def usb_memory_mb(self) -> int | None:
        return (int(USBFS_MEMORY.read_text(encoding="ascii")) or None) if USBFS_MEMORY.exists() else None


class EmulatorLink(UsbLink):
    """Basler's own camera emulator."""

    _layer_name = "BaslerCamEmu"

    def __init__(self) -> None:
        os.environ.setdefault("PYLON_CAMEMU", "1")

    def usb_memory_mb(self) -> int | None:
        return None


@cache
def _transport_layer(name: str) -> Any:
    """None on a computer with no USB bus."""
    return pylon.TlFactory.GetInstance().CreateTl(name)

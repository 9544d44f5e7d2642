"""Checking the state of a Basler camera, and recording the properties that Basler does not document."""

from collections.abc import Iterator
from pathlib import Path

from labcapture_hardware.base.findings import Finding
from labcapture_hardware.camera import configure
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.camera.link import USBFS_MEMORY
from labcapture_hardware.camera.nodes import Nodes
from labcapture_hardware.devices import CameraSettings, Roi

USB_DEVICES = Path("/sys/bus/usb/devices")
BASLER_VENDOR = "2676"
UDEV_RULE = f'SUBSYSTEM=="usb", ATTRS{{idVendor}}=="{BASLER_VENDOR}", MODE="0660", TAG+="uaccess"'
MIN_USB_MEMORY_MB = 256

_HEALTH = ("DeviceFirmwareVersion", "BslUSBSpeedMode", "DeviceTemperature", "BslTemperatureStatus", "BslErrorPresent")
_INTEGERS = ("Width", "Height", "OffsetX", "OffsetY")
_FLOATS = ("ExposureTime", "Gain", "BlackLevel")
_CORNER = Roi(x=0, y=0, width=64, height=64)


def check_usb_access() -> list[Finding]:
    """Call this if no camera was found. Without a udev rule, pylon reports a connected camera as absent."""
    vendors = {path.read_text(encoding="ascii").strip() for path in USB_DEVICES.glob("*/idVendor")}
    if BASLER_VENDOR not in vendors:
        return []
    detail = "Linux detects a Basler camera, but this user may not have permission to open it."
    remedy = f"Put this line in /etc/udev/rules.d/69-basler-cameras.rules and plug the camera in again: {UDEV_RULE}"
    return [Finding("usb-access", "failed", "USB access", detail, remedy)]


def check_health(camera: BaslerCamera) -> Iterator[Finding]:
    with camera.nodes() as nodes:
        _, speed, temperature_c, temperature_status, error = map(nodes.get, _HEALTH)
    if speed == "SuperSpeed":
        yield Finding("usb-speed", "ok", "USB speed", "USB 3.")
    elif speed is not None:
        remedy = "Use a USB 3 port and cable, with no hub, and push the plug fully in."
        yield Finding("usb-speed", "failed", "USB speed", f"The camera runs at USB 2 speed ({speed}).", remedy)
    memory_mb = camera.link.usb_memory_mb()
    if memory_mb is not None and memory_mb < MIN_USB_MEMORY_MB:
        detail = f"Linux allows {memory_mb} MB of USB transfers, so a busy computer may lose frames."
        remedy = f"As root, write 1000 to {USBFS_MEMORY}. To keep it, boot with usbcore.usbfs_memory_mb=1000."
        yield Finding(
            "usb-memory", "warning", "USB memory", detail, remedy, value=memory_mb, limit=MIN_USB_MEMORY_MB, unit="MB"
        )
    if temperature_status not in (None, "Ok"):  # the camera applies its own limit
        detail, remedy = f"The camera's temperature status is {temperature_status}.", "Mount it on metal to cool it."
        yield Finding("temperature", "warning", "Temperature", detail, remedy, value=temperature_c, unit="°C")
    if error:
        detail = "The camera reports an internal error."
        yield Finding("camera-self-test", "warning", "Camera self-test", detail, "Unplug it and plug it in again.")


def read_facts(camera: BaslerCamera) -> dict[str, object]:
    try:
        found: dict[str, object] = {"dark_dn_by_black_level": _dark_levels(camera)}
        with camera.nodes() as nodes:
            present = [name for name in (*configure.NEUTRAL, "PixelFormat") if nodes.has(name)]
            found["writable_in_bayer"] = {name: bool(nodes[name].IsWritable()) for name in present}
            found["absent_in_bayer"] = [name for name in configure.NEUTRAL if name not in present]
            found["health"] = {name: nodes.get(name) for name in _HEALTH}
            found["ranges"] = _ranges(nodes)
            found["pixel_formats"] = list(nodes["PixelFormat"].Symbolics)
            configure.load_defaults(nodes)
            found["factory_values"] = {name: nodes.get(name) for name in (*configure.NEUTRAL, "PixelFormat")}
    finally:
        camera.reconnect()  # restores the driver's settings
    return found | {"settings": camera.record().splitlines()}


def _ranges(nodes: Nodes) -> dict[str, list[float]]:
    """Minimum, maximum and, for integers, the step."""
    integers = {name: [nodes[name].Min, nodes[name].Max, nodes[name].Inc] for name in _INTEGERS}
    return integers | {name: [nodes[name].Min, nodes[name].Max] for name in _FLOATS}


def _dark_levels(camera: BaslerCamera) -> dict[float, float]:
    """The camera has no shutter, so the dark level is measured in a corner of the sensor at the shortest exposure."""
    camera.configure(CameraSettings(roi=_CORNER, exposure_us=camera.info.exposure_range_us[0]))
    levels = {}
    for share in (0.0, 0.5, 1.0):
        with camera.nodes() as nodes:
            level = nodes.set_number("BlackLevel", share * min(configure.BLACK_LEVEL, nodes["BlackLevel"].Max), "")
        camera.start()
        camera.trigger()
        levels[level] = round(float(camera.grab(5.0).pixels.mean()), 2)
        camera.stop()
    return levels

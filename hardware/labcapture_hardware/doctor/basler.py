"""A Basler camera's health, and the facts about it that its maker's documents leave open."""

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
ENOUGH_USB_MB = 256

_HEALTH = ("DeviceFirmwareVersion", "BslUSBSpeedMode", "DeviceTemperature", "BslTemperatureStatus", "BslErrorPresent")
_WHOLE_NUMBERS = ("Width", "Height", "OffsetX", "OffsetY")
_NUMBERS = ("ExposureTime", "Gain", "BlackLevel")
_CORNER = Roi(x=0, y=0, width=64, height=64)


def why_not_found() -> list[Finding]:
    """Without a udev rule, pylon reports a camera as absent, not as forbidden."""
    vendors = {path.read_text(encoding="ascii").strip() for path in USB_DEVICES.glob("*/idVendor")}
    if BASLER_VENDOR not in vendors:
        return []
    remedy = f"Put this line in /etc/udev/rules.d/69-basler-cameras.rules and plug the camera in again: {UDEV_RULE}"
    return [
        Finding(
            "usb-access",
            "failed",
            "USB access",
            "Linux sees a Basler camera, but it may be closed to this user.",
            remedy,
        )
    ]


def health(camera: BaslerCamera) -> list[Finding]:
    with camera.nodes() as nodes:
        speed, heat, error = map(nodes.get, ("BslUSBSpeedMode", "BslTemperatureStatus", "BslErrorPresent"))
    findings = []
    if speed == "SuperSpeed":
        findings.append(Finding("usb-speed", "ok", "USB speed", "USB 3."))
    elif speed is not None:
        remedy = "Use a USB 3 port and cable, with no hub, and push the plug fully in."
        findings.append(
            Finding("usb-speed", "failed", "USB speed", f"The camera runs at USB 2 speed ({speed}).", remedy)
        )
    memory_mb = camera.link.usb_memory_mb()
    if memory_mb is not None and memory_mb < ENOUGH_USB_MB:
        detail = f"Linux allows {memory_mb} MB of USB transfers, so a busy computer may lose frames."
        remedy = f"As root, write 1000 to {USBFS_MEMORY}. To keep it, boot with usbcore.usbfs_memory_mb=1000."
        findings.append(Finding("usb-memory", "warning", "USB memory", detail, remedy))
    if heat not in (None, "Ok"):
        findings.append(
            Finding("temperature", "warning", "Temperature", f"The camera's state is {heat}.", "Mount it on metal.")
        )
    if error:
        detail = "The camera reports an internal error."
        findings.append(
            Finding("camera-self-test", "warning", "Camera's own test", detail, "Unplug it and plug it in again.")
        )
    return findings


def facts(camera: BaslerCamera) -> dict[str, object]:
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
        camera.reconnect()  # back to our own settings
    return found | {"settings": camera.record().splitlines()}


def _ranges(nodes: Nodes) -> dict[str, list[float]]:
    """Least, most and, for whole numbers, the step."""
    ranges = {name: [nodes[name].Min, nodes[name].Max] for name in (*_WHOLE_NUMBERS, *_NUMBERS)}
    for name in _WHOLE_NUMBERS:
        ranges[name].append(nodes[name].Inc)
    return ranges


def _dark_levels(camera: BaslerCamera) -> dict[float, float]:
    """A corner of the sensor at the shortest exposure is as dark as a camera with no shutter gets."""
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

"""Creating the devices that a bench file names, with built-in or third-party drivers. They are not opened here."""

from importlib.metadata import entry_points
from typing import cast

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceError, InputError
from labcapture_hardware.base.operator import Dial, Operator
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench_file import BenchFile, MountSection
from labcapture_hardware.devices import Camera, Display, Dmd, Mount
from labcapture_hardware.dmd.driver import Dlpc900
from labcapture_hardware.dmd.plain import PlainScreen
from labcapture_hardware.dmd.transport import usb_transport
from labcapture_hardware.mounts.manual import ManualMount

BUILT_IN = {"camera": ("basler", "basler-emulator"), "display": ("window",), "mount": ("manual", "ell14")}


def make_camera(config: BenchFile, clock: Clock) -> Camera:
    section = config.camera
    if section.driver not in BUILT_IN["camera"]:
        return cast(Camera, _third_party("camera", section.driver, config, clock))
    from labcapture_hardware.camera.basler import BaslerCamera
    from labcapture_hardware.camera.link import EmulatorLink, UsbLink

    link = UsbLink() if section.driver == "basler" else EmulatorLink()
    return BaslerCamera(link, clock, section.serial, section.trigger_line)


def make_dmd(config: BenchFile, clock: Clock, progress: Progress | None = None) -> Dmd:
    section = config.dmd
    if section.driver == "plain":
        return PlainScreen()
    return Dlpc900(usb_transport(section.transport, section.port), clock, section.receiver, section.leave, progress)


def make_display(config: BenchFile, clock: Clock) -> Display:
    if config.display.driver not in BUILT_IN["display"]:
        return cast(Display, _third_party("display", config.display.driver, config, clock))
    from labcapture_hardware.display.screen import ScreenDisplay

    return ScreenDisplay(config.display.screen, config.mirrors_per_pixel, clock)


def make_mount(dial: Dial, section: MountSection, clock: Clock, operator: Operator) -> Mount:
    if section.driver not in BUILT_IN["mount"]:
        return cast(Mount, _third_party("mount", section.driver, section, clock))
    if section.driver == "manual":
        return ManualMount(dial, operator)
    if section.port is None:
        raise InputError(f"The ELL14 mount of {dial} has no `port`.", "Give one, such as COM3 or /dev/ttyUSB0.")
    from labcapture_hardware.mounts.ell14 import Ell14Mount

    return Ell14Mount(section.port, clock, section.address)


def _third_party(kind: str, name: str, settings: BenchFile | MountSection, clock: Clock) -> object:
    installed = {entry.name.casefold(): entry for entry in entry_points(group=f"labcapture.{kind}s")}
    if name.casefold() not in installed:
        known = ", ".join([*BUILT_IN[kind], *sorted(installed)])
        raise InputError(f"There is no {kind} driver `{name}`.", f"Install its package, or use one of: {known}.")
    try:
        factory = installed[name.casefold()].load()
    except (ImportError, AttributeError, OSError) as error:
        raise DeviceError(f"The {kind} driver `{name}` cannot be loaded: {error}.", "Install it again.") from error
    return factory(settings, clock)

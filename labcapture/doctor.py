"""Which devices are connected, and whether they are ready for a run."""

from contextlib import ExitStack
from pathlib import Path

from labcapture.bench import DEFAULT_FILE, load_bench, simulated_optics
from labcapture.runtime.shipped import shipped_files
from labcapture_hardware.base.clock import SystemClock
from labcapture_hardware.base.errors import DeviceError
from labcapture_hardware.base.findings import Finding, failure
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench, assemble
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.camera.link import UsbLink
from labcapture_hardware.display.screen import list_screens
from labcapture_hardware.doctor.basler import check_usb_access
from labcapture_hardware.doctor.examine import examine
from labcapture_hardware.doctor.found import FoundDevices
from labcapture_hardware.drivers import make_dmd

_SCREEN_APPEARS_S = 3.0
_NO_CAMERA = Finding(
    "camera",
    "failed",
    "Camera",
    "No Basler USB camera was found.",
    "Check its cable, then run the doctor.",
    command="labcapture doctor",
)
_DMD_NOT_OPENED = Finding(
    "dmd-screen",
    "skipped",
    "The DMD's screen",
    "It is listed only while its receiver is powered.",
    "To power the receiver and find the screen's name, run the doctor.",
    command="labcapture doctor",
)


def doctor(
    bench: Bench | BenchFile | str | Path | None = None, *, turn_mounts: bool = False, progress: Progress | None = None
) -> list[Finding]:
    """Check the devices of an open bench or of a bench file. A missing device is a finding, not an error.

    It changes the camera's settings and what the DMD shows, and saves the results under the bench's folder.
    With no bench and no `bench.yaml`, it looks for the devices of the shipped `lab` template.
    """
    progress = progress or Progress()
    if isinstance(bench, Bench):
        return examine(bench, None, turn_mounts, progress)
    findings = []
    if bench is None and not DEFAULT_FILE.is_file():
        bench = shipped_files("bench")["lab"]
        detail = f"The working folder has no {DEFAULT_FILE}, so the usual devices were looked for."
        findings.append(
            Finding("bench-file", "warning", "Bench file", detail, f"Copy {bench} here as {DEFAULT_FILE} and edit it.")
        )
    config = load_bench(bench)
    with ExitStack() as stack:
        closed = assemble(config, stack, operator=None, optics=simulated_optics(config))
        return findings + examine(closed, stack, turn_mounts, progress)


def list_devices() -> list[Finding]:
    """List the cameras and screens by the names that a bench file uses. No device is opened."""
    return find_devices().findings


def find_devices(config: BenchFile | None = None) -> FoundDevices:
    """Search for cameras and screens. A missing device is a finding, not an error.

    With `config`, its DMD is open during the search, because its screen exists only while its receiver is powered.
    """
    screens = []
    with ExitStack() as stack:
        dmd = _open_dmd(config, stack) if config else _DMD_NOT_OPENED
        try:
            screens = list_screens()
            about_screens = [Finding("screen", "ok", "Screen", str(screen)) for screen in screens]
        except DeviceError as error:
            about_screens = [failure("screen", "Screen", error)]
    cameras = UsbLink().cameras()
    about_cameras = [Finding("camera", "ok", "Camera", f"{each.model}, serial: {each.serial}") for each in cameras]
    findings = [*(about_cameras or [_NO_CAMERA, *check_usb_access()]), *about_screens, dmd]
    return FoundDevices([camera.serial for camera in cameras], [screen.identity for screen in screens], findings)


def _open_dmd(config: BenchFile, stack: ExitStack) -> Finding:
    clock = SystemClock()
    try:
        stack.enter_context(make_dmd(config, clock))
    except DeviceError as error:
        return failure("dmd", "DMD", error)
    if config.dmd.driver != "plain":
        clock.sleep(_SCREEN_APPEARS_S)
    return Finding("dmd", "ok", "DMD")

"""Which devices are connected, and whether they are ready for a run."""

from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

from labcapture.bench import DEFAULT_FILE, load_bench, simulated_optics
from labcapture.runtime.accelerator import check_accelerator
from labcapture.runtime.shipped import shipped_files
from labcapture_hardware.base.clock import SystemClock
from labcapture_hardware.base.errors import DeviceError, InputError
from labcapture_hardware.base.findings import Finding, failure
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench, assemble
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.camera.basler import CONNECT_CAMERA
from labcapture_hardware.camera.link import UsbLink
from labcapture_hardware.display.screen import list_screens
from labcapture_hardware.doctor.basler import check_usb_access
from labcapture_hardware.doctor.examine import NO_USB, Examination, examine
from labcapture_hardware.doctor.found import FoundDevices
from labcapture_hardware.doctor.report import reporting
from labcapture_hardware.drivers import make_dmd

_SCREEN_APPEARS_S = 3.0
_NO_CAMERA = Finding("camera", "failed", "Camera", "No Basler USB camera was found.", CONNECT_CAMERA)
_DMD_NOT_OPENED = Finding(
    "dmd-screen",
    "skipped",
    "The DMD's screen",
    "It is listed only while its receiver is powered.",
    "To power the receiver and find the screen's name, run the doctor.",
    command="labcapture doctor",
)


def doctor(
    bench: Bench | BenchFile | str | Path | None = None,
    *,
    turn_mounts: bool = False,
    report: Path | str | None = None,
    progress: Progress | None = None,
) -> list[Finding]:
    """Check the devices of an open bench or of a bench file. A missing device is a finding, not an error.

    It changes the camera's settings and what the DMD shows, and saves the results under the bench's folder.
    With no bench and no `bench.yaml`, it looks for the devices of the shipped `lab` template.
    `report` names a ZIP archive to write for a bug report, which is written after an error too.
    """
    progress, examination = progress or Progress(), Examination(turn_mounts, check_accelerator)
    with nullcontext() if report is None else reporting(Path(report), examination, progress), ExitStack() as stack:
        if isinstance(bench, Bench):
            examination.set_config(bench.config)
            examine(bench, None, examination, progress)
        else:
            config = load_bench(_or_template(bench, examination.findings))
            examination.set_config(config)
            closed = assemble(config, stack, None, simulated_optics(config), progress=progress)
            examine(closed, stack, examination, progress)
    return examination.findings


def list_devices(bench: BenchFile | str | Path | None = None) -> list[Finding]:
    """List the cameras and screens by the names that a bench file uses. No device is opened.

    `bench`, or else a readable `bench.yaml`, says which devices to expect.
    """
    config = None
    with suppress(InputError) if bench is None else nullcontext():
        config = load_bench(bench)
    return _search(config, NO_USB if config and config.dmd.driver == "plain" else _DMD_NOT_OPENED).findings


def find_devices(config: BenchFile | None = None, progress: Progress | None = None) -> FoundDevices:
    """Search for cameras and screens. A missing device is a finding, not an error.

    With `config`, its DMD is open during the search, because its screen exists only while its receiver is powered.
    """
    with ExitStack() as stack:
        return _search(config, _open_dmd(config, stack, progress) if config else _DMD_NOT_OPENED)


def _or_template(bench: BenchFile | str | Path | None, findings: list[Finding]) -> BenchFile | str | Path | None:
    if bench is not None or DEFAULT_FILE.is_file():
        return bench
    template = shipped_files("bench")["lab"]
    detail = f"The working folder has no {DEFAULT_FILE}, so the usual devices were looked for."
    remedy = f"Copy {template} here as {DEFAULT_FILE} and edit it."
    findings.append(Finding("bench-file", "warning", "Bench file", detail, remedy))
    return template


def _search(config: BenchFile | None, dmd: Finding) -> FoundDevices:
    screens = []
    try:
        screens = list_screens()
        about_screens = [Finding("screen", "ok", "Screen", str(screen)) for screen in screens]
    except DeviceError as error:
        about_screens = [failure("screen", "Screen", error)]
    cameras = UsbLink().cameras()
    about_cameras = [Finding("camera", "ok", "Camera", f"{each.model}, serial: {each.serial}") for each in cameras]
    if config and config.camera.driver != "basler":
        detail = f"The cameras of the driver `{config.camera.driver}` cannot be listed."
        remedy = "To open and check that camera, run the doctor."
        about_cameras.append(Finding("camera", "skipped", "Camera", detail, remedy, command="labcapture doctor"))
    findings = [*(about_cameras or [_NO_CAMERA, *check_usb_access()]), *about_screens, dmd]
    return FoundDevices([camera.serial for camera in cameras], [screen.identity for screen in screens], findings)


def _open_dmd(config: BenchFile, stack: ExitStack, progress: Progress | None) -> Finding:
    if config.dmd.driver == "plain":
        return NO_USB
    clock = SystemClock()
    try:
        stack.enter_context(make_dmd(config, clock, progress))
    except DeviceError as error:
        return failure("dmd", "DMD", error)
    clock.sleep(_SCREEN_APPEARS_S)
    return Finding("dmd", "ok", "DMD")

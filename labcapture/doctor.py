"""What is plugged in, and whether it is fit for a run."""

from contextlib import ExitStack
from pathlib import Path

from labcapture.bench import DEFAULT_FILE, load_bench, simulated_optics
from labcapture.runtime.shipped import shipped_files
from labcapture_hardware.base.errors import DeviceError
from labcapture_hardware.base.findings import Finding, failure
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench, assemble
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.camera.link import CameraId, UsbLink
from labcapture_hardware.display.screen import list_screens
from labcapture_hardware.doctor.basler import why_not_found
from labcapture_hardware.doctor.examine import examine


def doctor(
    bench: Bench | BenchFile | str | Path | None = None, *, turn_mounts: bool = False, progress: Progress | None = None
) -> list[Finding]:
    """Examine an open bench, or the one that a file describes. A missing device is a finding, not an error.

    It changes the camera's settings and what the DMD shows, and saves what it learns under the bench's folder.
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
        closed = assemble(config, stack, optics=simulated_optics(config))
        return findings + examine(closed, stack, turn_mounts, progress)


def list_cameras() -> list[CameraId]:
    """The Basler cameras on USB."""
    return UsbLink().cameras()


def list_devices() -> list[Finding]:
    """The cameras and screens, named as a bench file names them. Nothing is opened."""
    findings = [
        Finding("camera", "ok", "Camera", f"{camera.model}, serial: {camera.serial}") for camera in list_cameras()
    ]
    if not findings:
        findings = [Finding("camera", "failed", "Camera", "No Basler USB camera was found."), *why_not_found()]
    try:
        findings += [Finding("screen", "ok", "Screen", str(screen)) for screen in list_screens()]
    except DeviceError as error:
        return [*findings, failure("screen", "Screen", error)]
    detail = "It is listed only while its receiver is powered."
    return [
        *findings,
        Finding("dmd-screen", "skipped", "The DMD's screen", detail, "`labcapture doctor` powers it and names it."),
    ]

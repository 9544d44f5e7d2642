"""Checking a bench device by device, so that the others are still checked when one is missing."""

import platform
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import TypeVar

import yaml

from labcapture_hardware import traffic
from labcapture_hardware.base.errors import Cancelled, LabError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.findings import Finding, failure
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.contracts import camera, display, dmd, mount
from labcapture_hardware.contracts.runner import Check, run_check
from labcapture_hardware.devices import Device
from labcapture_hardware.display.screen import ScreenDisplay
from labcapture_hardware.dmd.driver import Dlpc900
from labcapture_hardware.dmd.plain import PlainScreen
from labcapture_hardware.dmd.transport import BoardInUse
from labcapture_hardware.doctor import basler, light
from labcapture_hardware.doctor.transcript import Transcript
from labcapture_hardware.mounts.ell14 import Ell14Mount
from labcapture_hardware.mounts.manual import ManualMount

D = TypeVar("D")

NO_USB = Finding(
    "dmd",
    "skipped",
    "DMD",
    "It is used as a plain screen, without USB. Its mode and status cannot be checked, and its mirrors are never idle.",
    "Put it in video mode with TI's GUI before use, and in standby after use.",
)


@dataclass
class Examination:
    """What to check, and what has been found so far. It outlasts an error, for the report."""

    turn_mounts: bool
    check_computer: Callable[[], Finding]
    config: BenchFile | None = None
    transcript: Transcript | None = None
    findings: list[Finding] = field(default_factory=list)
    facts: dict[str, object] = field(default_factory=dict)

    def set_config(self, config: BenchFile) -> None:
        self.config = config
        if self.transcript:
            self.transcript.hide_options(config)

    def as_record(self) -> dict[str, object]:
        return {
            "version": 1,
            "time": datetime.now().astimezone().isoformat(timespec="seconds"),
            "simulated": self.config is not None and self.config.simulated is not None,
            "computer": f"{platform.platform()}, Python {platform.python_version()}",
            "findings": [asdict(finding) for finding in self.findings],
        } | self.facts


def examine(bench: Bench, opener: ExitStack | None, examination: Examination, progress: Progress) -> None:
    """The devices are opened on `opener`; with None they are open already. The last finding names the saved file."""
    if examination.transcript:
        examination.transcript.use_clock(bench.clock)
        bench = _with_traced_devices(bench)
    doctor = _Doctor(bench, opener, examination, progress)
    if bench.simulated:
        doctor.add(Finding("bench", "ok", "Bench", "This bench is simulated: no real device is checked."))
    has_camera, has_dmd, has_screen = doctor.camera(), doctor.dmd(), doctor.screen()
    if has_dmd and has_screen and not isinstance(bench.dmd, PlainScreen):
        doctor.contract("DMD", dmd.CHECKS, bench.dmd)  # these checks need video
    if has_camera and has_dmd and has_screen:
        doctor.attempt("light", "Light", lambda: light.check_light(bench, doctor.facts))
        doctor.attempt("trigger-cable", "Trigger cable", lambda: [light.check_trigger(bench, doctor.facts)])
    else:
        doctor.add(Finding("light", "skipped", "Light and trigger cable", "They need camera, DMD and screen."))
    doctor.add(examination.check_computer())
    doctor.mounts(examination.turn_mounts)
    path = bench.folder / "doctor" / f"{datetime.now():%Y-%m-%d_%H-%M-%S}.yaml"
    write_atomically(path, yaml.safe_dump(examination.as_record(), sort_keys=False, allow_unicode=True).encode())
    doctor.add(Finding("record", "ok", "Record", f"Findings and device facts are in {path}"))


def _with_traced_devices(bench: Bench) -> Bench:
    """The built-in drivers note their own traffic. Of any other, the calls that it gets are noted."""

    def traced(device: D, kind: str, name: str = "") -> D:
        built_in = isinstance(device, BaslerCamera | ScreenDisplay | Ell14Mount | ManualMount)
        return device if built_in else traffic.traced(device, kind, name)

    mounts = {dial: traced(device, "mounts", dial) for dial, device in bench.mounts.items()}
    return replace(
        bench, camera=traced(bench.camera, "camera"), display=traced(bench.display, "display"), mounts=mounts
    )


class _Doctor:
    def __init__(self, bench: Bench, opener: ExitStack | None, examination: Examination, progress: Progress) -> None:
        self.findings, self.facts = examination.findings, examination.facts
        self.add = self.findings.append
        self._bench, self._opener, self._progress = bench, opener, progress
        self._dmd_in_use = False

    def attempt(self, code: str, title: str, step: Callable[[], Iterable[Finding]]) -> bool:
        """Add the findings of `step`. If it raises an error, add that as a failed finding and return False."""
        self._progress.start(f"Checking: {title}")
        try:
            self.findings += step()
        except Cancelled:
            raise
        except LabError as error:
            self._dmd_in_use |= isinstance(error, BoardInUse)
            self.add(failure(code, title, error))
            return False
        except Exception as error:  # a third-party driver may raise anything, and the other devices must be checked
            self.facts[f"{code}-traceback"] = traceback.format_exc().splitlines()
            self.add(Finding(code, "failed", title, f"The driver raised {error!r}.", "Report this to its authors."))
            return False
        return True

    def contract(self, title: str, checks: Iterable[Check[D]], device: D) -> None:
        for check in self._progress.track(checks, f"Checking: {title}"):
            self.add(run_check(check, device, self._bench.clock))

    def camera(self) -> bool:
        device = self._bench.camera
        if not self._open("camera", "Camera", device, lambda: f"{device.info.model}, serial: {device.info.serial}."):
            if isinstance(device, BaslerCamera) and not self._bench.simulated and not device.link.cameras():
                self.findings += basler.check_usb_access()
            return False
        if isinstance(device, BaslerCamera):
            self.attempt("camera-status", "Camera", lambda: self._basler(device))
        else:
            detail = f"The driver `{self._bench.config.camera.driver}` reports no link speed or temperature."
            self.add(Finding("camera-status", "skipped", "Camera's state", detail))
        self.contract("Camera", camera.CHECKS, device)
        return True

    def dmd(self) -> bool:
        device = self._bench.dmd
        if isinstance(device, PlainScreen):
            self.add(NO_USB)
            return True
        if not self._open("dmd", "DMD", device, lambda: f"{device.identity}."):
            return False
        return not isinstance(device, Dlpc900) or self.attempt("dmd-status", "DMD", lambda: self._dlpc900(device))

    def screen(self) -> bool:
        device = self._bench.display
        if self._dmd_in_use:
            self.add(Finding("screen", "skipped", "Screen", "Its check would cover the other program's images."))
            return False
        if not self._open("screen", "Screen", device, lambda: f"{device.identity}, {device.refresh_hz:.2f} Hz."):
            return False
        if isinstance(device, ScreenDisplay) and not device.vsync:
            detail = "It is off, so some images will tear and be retaken."
            self.add(Finding("vertical-sync", "warning", "Vertical sync", detail, "Turn it on in the graphics driver."))
        self.contract("Screen", display.CHECKS, device)
        return True

    def mounts(self, turn: bool) -> None:
        for dial, device in self._bench.mounts.items():
            title = f"Mount of {dial}"
            if isinstance(device, ManualMount) or not self._open("mount", title, device, lambda: "It answers."):
                continue
            if turn:
                self.contract(title, mount.CHECKS, device)
                continue
            detail = "Not tested, because turning it would undo the alignment."
            remedy, command = "It can be tested from a terminal.", "labcapture doctor --turn-mounts"
            self.add(Finding("mount-turn", "skipped", f"Turning {dial}", detail, remedy, command=command))

    def _open(self, code: str, title: str, device: Device, describe: Callable[[], str]) -> bool:
        def step() -> list[Finding]:
            if self._opener is not None:
                self._opener.enter_context(device)
            return [Finding(code, "ok", title, describe())]

        return self.attempt(code, title, step)

    def _basler(self, device: BaslerCamera) -> Iterable[Finding]:
        self.facts["camera"] = basler.read_facts(device)
        return basler.check_health(device)

    def _dlpc900(self, device: Dlpc900) -> Iterable[Finding]:
        status = device.status()
        self.facts["dmd"] = {"board": device.identity, "status": str(status), "status_bytes": asdict(status)}
        if device.info.mirrors_may_stick and not device.info.can_park:
            detail = "This firmware can leave a band of mirrors stuck (TI advisory DLPT028)."
            yield Finding("dmd-firmware", "warning", "DMD firmware", detail, "Update it with TI's GUI.")
        if self._bench.config.dmd.leave == "standby":
            detail = "Each command leaves the DMD in standby, so the next may have to wait for two minutes."
            remedy = "Set `leave: idle` under `dmd` in the bench file, and use standby only at the end of the day."
            yield Finding("dmd-leave", "warning", "DMD on exit", detail, remedy, command="labcapture standby")

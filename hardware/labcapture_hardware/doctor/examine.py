"""Checking a bench device by device, so that the others are still checked when one is missing."""

import platform
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import asdict
from datetime import datetime
from typing import TypeVar

import yaml

from labcapture_hardware.base.errors import Cancelled, LabError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.findings import Finding, failure
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.contracts import camera, display, dmd, mount
from labcapture_hardware.contracts.runner import Check, run_check
from labcapture_hardware.devices import Device
from labcapture_hardware.display.screen import ScreenDisplay
from labcapture_hardware.dmd.driver import Dlpc900
from labcapture_hardware.doctor import basler, light
from labcapture_hardware.mounts.manual import ManualMount

D = TypeVar("D")


def examine(bench: Bench, opener: ExitStack | None, turn_mounts: bool, progress: Progress) -> list[Finding]:
    """The devices are opened on `opener`; with None they are open already. The last finding names the saved file."""
    doctor = _Doctor(bench, opener, progress)
    if bench.simulated:
        doctor.add(Finding("bench", "ok", "Bench", "This bench is simulated: no real device is checked."))
    has_camera, has_dmd, has_screen = doctor.camera(), doctor.dmd(), doctor.screen()
    if has_dmd and has_screen:
        doctor.contract("DMD", dmd.CHECKS, bench.dmd)  # these checks need video
    if has_camera and has_dmd and has_screen:
        doctor.attempt("light", "Light", lambda: light.check_light(bench, doctor.facts))
        doctor.attempt("trigger-cable", "Trigger cable", lambda: [light.check_trigger(bench, doctor.facts)])
    else:
        doctor.add(Finding("light", "skipped", "Light and trigger cable", "They need camera, DMD and screen."))
    doctor.mounts(turn_mounts)
    doctor.save()
    return doctor.findings


class _Doctor:
    def __init__(self, bench: Bench, opener: ExitStack | None, progress: Progress) -> None:
        self.findings: list[Finding] = []
        self.add = self.findings.append
        self.facts: dict[str, object] = {}
        self._bench, self._opener, self._progress = bench, opener, progress

    def attempt(self, code: str, title: str, step: Callable[[], Iterable[Finding]]) -> bool:
        """Add the findings of `step`. If it raises an error, add that as a failed finding and return False."""
        self._progress.start(f"Checking: {title}")
        try:
            self.findings += step()
        except Cancelled:
            raise
        except LabError as error:
            self.add(failure(code, title, error))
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
        self.contract("Camera", camera.CHECKS, device)
        return True

    def dmd(self) -> bool:
        device = self._bench.dmd
        if not self._open("dmd", "DMD", device, lambda: f"{device.identity}."):
            return False
        return not isinstance(device, Dlpc900) or self.attempt("dmd-status", "DMD", lambda: self._dlpc900(device))

    def screen(self) -> bool:
        device = self._bench.display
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
            remedy = "To test it anyway, run `labcapture doctor --turn-mounts` in a terminal."
            self.add(Finding("mount-turn", "skipped", f"Turning {dial}", detail, remedy))

    def save(self) -> None:
        now = datetime.now().astimezone()
        path = self._bench.folder / "doctor" / f"{now:%Y-%m-%d_%H-%M-%S}.yaml"
        record = {
            "version": 1,
            "time": now.isoformat(timespec="seconds"),
            "simulated": self._bench.simulated,
            "computer": f"{platform.platform()}, Python {platform.python_version()}",
            "findings": [asdict(finding) for finding in self.findings],
        }
        write_atomically(path, yaml.safe_dump(record | self.facts, sort_keys=False, allow_unicode=True).encode())
        self.add(Finding("record", "ok", "Record", f"Findings and device facts are in {path}"))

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

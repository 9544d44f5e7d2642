"""A bench that stays connected from one task to the next, for a window to drive through a `Worker`."""

import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from labcapture.app.live import Corners, Live, LiveSettings
from labcapture.app.station_views import Calibrated, Connection, FoundDevices, Prompt, StepInfo
from labcapture.bench import connect
from labcapture.calibrate import calibrate, calibration_report
from labcapture.capture import engine
from labcapture.capture.run import RunSummary
from labcapture.capture.sequence import Sequence
from labcapture.doctor import doctor, list_cameras
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.guide import TITLES
from labcapture_calibration.results import StepResult
from labcapture_calibration.steps import STEPS
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.base.clock import SystemClock
from labcapture_hardware.base.errors import DeviceError, InputError, LabError
from labcapture_hardware.base.findings import Finding, failure
from labcapture_hardware.base.operator import Adjust, Request
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.display.screen import ScreenDisplay, list_screens
from labcapture_hardware.drivers import make_dmd

_SCREEN_APPEARS_S = 3.0
_SECOND_SCREEN = "Connect a second screen for the application."


class Station:
    """One thread makes every call that takes a `progress`, and so owns the camera. Any thread may use the others.

    It is the bench's operator too: a request goes to `progress.show` as a `Prompt`, and waits for `answer`.
    """

    def __init__(self) -> None:
        self._devices = ExitStack()
        self._connected: Bench | None = None
        self._live: Live | None = None
        self._only_screen = self._resting = self._rehearsing = self._for_me = False
        self._progress = Progress()
        self._asked = 0
        self._answered = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._connected = self._live = None
        self._devices.close()

    @property
    def bench(self) -> Bench:
        if self._connected is None:
            raise LabError("No bench is connected.", "Connect one on the Bench page.")
        return self._connected

    def find_devices(self, config: BenchFile, progress: Progress) -> FoundDevices:
        """The DMD is opened meanwhile, since its screen is there only while its receiver is powered."""
        progress.start("Looking for cameras and screens")
        clock = SystemClock()
        with ExitStack() as stack:
            try:
                stack.enter_context(make_dmd(config, clock))
                clock.sleep(_SCREEN_APPEARS_S * (config.dmd.driver != "plain"))
                findings = [Finding("dmd", "ok", "DMD")]
            except DeviceError as error:
                findings = [failure("dmd", "DMD", error)]
            screens = list_screens()
        cameras = list_cameras()
        findings += [
            Finding("camera", "ok", "Camera", f"{camera.model}, serial {camera.serial}") for camera in cameras
        ] or [
            Finding(
                "camera", "failed", "Camera", "No Basler USB camera was found.", "Check its cable, then run the doctor."
            )
        ]
        findings += [Finding("screen", "ok", "Screen", str(screen)) for screen in screens]
        return FoundDevices([camera.serial for camera in cameras], [screen.identity for screen in screens], findings)

    def connect(self, bench: str | Path, realtime: bool, progress: Progress) -> Connection:
        self.disconnect(progress)
        progress.start("Connecting")
        opened = self._devices.enter_context(connect(bench, operator=self, realtime=realtime, rehearsal=True))
        self._connected, self._live = opened, Live(opened)
        screen = opened.display.screen if isinstance(opened.display, ScreenDisplay) else None
        self._only_screen = screen is not None and screen.primary and len(list_screens()) == 1
        self._put_away()
        return Connection(
            config=opened.config,
            camera=opened.camera.info,
            refresh_hz=opened.display.refresh_hz,
            screen=screen.name if screen else None,
            only_screen=self._only_screen,
            steps={name: StepInfo(step.title, step.guidance, step.state, step.by_hand) for name, step in STEPS.items()},
        )

    def disconnect(self, progress: Progress) -> None:
        self.__exit__()

    def doctor(self, bench: BenchFile, progress: Progress) -> list[Finding]:
        """Examines the connected bench or, with none, the one described."""
        if self._connected is None:
            return doctor(bench, progress=progress)
        with self._working(progress) as opened:
            return doctor(opened, progress=progress)

    def watch(self, progress: Progress) -> None:
        if self._only_screen:
            raise InputError("There is no live view while the DMD is the only screen.", _SECOND_SCREEN)
        with self._working(progress):
            assert self._live
            self._live.watch(progress)

    def snapshot(self, folder: Path, progress: Progress) -> Path:
        assert self._live
        return self._live.snapshot(folder)

    def calibrate(self, step: str, corners: Corners | None, progress: Progress) -> tuple[StepResult, ...]:
        geometry = corners and Geometry.from_corners(corners, self.bench.config.image_px)
        with self._working(progress) as bench:
            progress.start(TITLES[step])
            return calibrate(bench, step, geometry=geometry or None, progress=progress).results

    def calibrated(self, progress: Progress) -> Calibrated:
        """What the bench's newest calibration holds."""
        self._show_setup(progress)
        stored = latest_calibration(self.bench.folder)
        if stored is None:
            return Calibrated()
        corners = tuple(map(tuple, stored.geometry.corners.tolist())) if stored.framing else None
        return Calibrated(stored.results, corners, stored.created, bool(stored.light and stored.response))

    def calibration_report(self, progress: Progress) -> Path:
        progress.start("Writing the calibration report")
        return calibration_report(self.bench.folder)

    def preflight(
        self, sequence: Sequence, dataset: Path, out: Path, accept: Collection[str], progress: Progress
    ) -> None:
        """The verdict goes to `progress.show`, as it does in `capture`."""
        with self._working(progress) as bench:
            engine.preflight(sequence, dataset, bench, out, accept=accept, progress=progress)

    def capture(
        self, sequence: Sequence, dataset: Path, out: Path, accept: Collection[str], progress: Progress
    ) -> RunSummary:
        with self._working(progress) as bench:
            return engine.capture(sequence, dataset, bench, out, accept=accept, progress=progress)

    def rest(self, progress: Progress) -> None:
        """Spare the mirrors until the next task."""
        with suppress(DeviceError):
            self.bench.dmd.rest()
            self._resting = True

    def ask(self, request: Request) -> None:
        rig, progress = self.bench.rig, self._progress
        if (rig and not self._rehearsing) or self._wait_for_person(request):
            assert rig
            rig.operator.ask(request)
            self._show_setup(progress)

    def answer(self, number: int, for_me: bool) -> None:
        """The prompt of this number is done or, on a simulated bench, is to be done `for_me`."""
        if number == self._asked:
            self._for_me = for_me
            self._answered.set()

    def set_live(self, settings: LiveSettings) -> None:
        if live := self._live:
            live.settings = settings

    def rehearse(self, on: bool) -> None:
        """Whether a simulated bench leaves its dials to the person."""
        self._rehearsing = on

    def work_rig(self, control: str, arguments: dict[str, object]) -> None:
        """Call `turn`, `place`, `change`, `cause` or `mend` of a simulated bench."""
        if (bench := self._connected) and bench.rig:
            getattr(bench.rig, control)(**arguments)

    def _wait_for_person(self, request: Request) -> bool:
        """Whether the simulated operator is to do it after all."""
        progress, display = self._progress, self.bench.display
        if self._only_screen:
            if isinstance(request, Adjust):
                raise LabError("A live score cannot be shown while the DMD is the only screen.", _SECOND_SCREEN)
            display.__exit__()
        self._asked += 1
        self._answered.clear()
        prompt = Prompt.of(self._asked, request)
        try:
            progress.show(prompt)
            while not self._answered.wait(0.05):
                progress.check()
                if isinstance(request, Adjust):
                    progress.show(replace(prompt, scores=request.read()))
        finally:
            progress.show(Prompt())
        if self._only_screen:
            display.reconnect()
        return self._for_me

    @contextmanager
    def _working(self, progress: Progress) -> Iterator[Bench]:
        bench, self._progress = self.bench, progress
        try:
            if self._resting:
                self._resting = False
                bench.dmd.set_mode("video")
            if self._only_screen:
                bench.display.__enter__()  # after its countdown
            yield bench
        finally:
            self._put_away()

    def _put_away(self) -> None:
        """The only screen is the operator's between tasks."""
        if self._only_screen:
            self.bench.display.__exit__()

    def _show_setup(self, progress: Progress) -> None:
        if self.bench.rig:
            progress.show(self.bench.rig.setup)

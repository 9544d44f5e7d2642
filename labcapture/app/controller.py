"""A bench that stays connected between tasks. The window controls it through a `Worker`."""

import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import labcapture.api as lc
from labcapture.app.live import Corners, LiveSettings, LiveStream
from labcapture.app.views import Answer, Connection, Prompt, StepInfo, StoredCalibration
from labcapture.learning.shown import DemoChoice
from labcapture_hardware.base.operator import Adjust, Dial, Element, Place, Request, Undo
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.doctor.found import FoundDevices
from labcapture_hardware.simulated.faults import Fault

if TYPE_CHECKING:
    from labcapture.app.training import Training
    from labcapture_hardware.simulated.rig import Rig

NO_LIVE_VIEW = "There is no live view while the DMD is the only screen."
_SECOND_SCREEN = "Connect a second screen for the application."


class CaptureInputs(NamedTuple):
    sequence: "lc.Sequence"
    dataset: Path
    out: Path
    accept: Collection[str]
    sample: str = ""
    note: str = ""


class BenchController:
    """One thread calls every method that takes a `progress`, and so owns the camera. Any thread may call the others.

    It is also the bench's operator: a request goes to `progress.show` as a `Prompt`, and waits for `answer`.
    """

    def __init__(self) -> None:
        self._devices = ExitStack()
        self._connected: lc.Bench | None = None
        self._only_screen = self._resting = self._manual_dials = False
        self._demonstrated = DemoChoice()
        self._answer: Answer = "done"
        self._placed: dict[Element, bool] = {}
        self._progress, self._prompt_number, self._answered = Progress(), 0, threading.Event()

    def close(self) -> None:
        self._connected = None
        self._devices.close()

    @property
    def bench(self) -> "lc.Bench":
        if self._connected is None:
            raise lc.LabError("No bench is connected.", "Connect one on the Bench page.")
        return self._connected

    @property
    def rig(self) -> "Rig":
        assert self.bench.rig
        return self.bench.rig

    def find_devices(self, progress: Progress, config: "lc.BenchFile") -> FoundDevices:
        from labcapture.doctor import find_devices

        return find_devices(config, progress)

    def connect(self, progress: Progress, path: Path, realtime: bool) -> Connection:
        from labcapture_hardware.display.screen import ScreenDisplay, list_screens

        self.close()
        progress.check()
        bench = self._devices.enter_context(
            lc.connect(path, operator=self, realtime=realtime, rehearsal=True, progress=progress)
        )
        self._connected, self.live = bench, LiveStream(bench)
        screen = bench.display.screen if isinstance(bench.display, ScreenDisplay) else None
        self._only_screen = screen is not None and screen.primary and len(list_screens()) == 1
        self._release_screen()
        steps = {name: StepInfo(step.title, step.guidance, step.state, step.manual) for name, step in lc.STEPS.items()}
        name = screen.name if screen else None
        return Connection(bench.config, bench.camera.info, bench.display.refresh_hz, name, self._only_screen, steps)

    def disconnect(self, progress: Progress) -> None:
        self.close()

    def standby(self, progress: Progress, config: "lc.BenchFile") -> None:
        self.close()
        lc.standby(config, progress=progress)

    def doctor(self, progress: Progress, config: "lc.BenchFile", report: Path | None = None) -> "list[lc.Finding]":
        """Check the connected bench or, if there is none, the one that `config` describes."""
        if self._connected is None:
            return lc.doctor(config, report=report, progress=progress)
        with self._in_use(progress) as bench:
            return lc.doctor(bench, report=report, progress=progress)

    def stream(self, progress: Progress) -> None:
        if self._only_screen:
            raise lc.InputError(NO_LIVE_VIEW, _SECOND_SCREEN)
        with self._in_use(progress):
            self.live.run(progress)

    def demonstrate(
        self, progress: Progress, dataset: Path, choice: DemoChoice, task: str, attacker: str, sample: str
    ) -> None:
        if self._only_screen:
            raise lc.InputError(NO_LIVE_VIEW, _SECOND_SCREEN)
        self._demonstrated = choice
        with self._in_use(progress) as bench:
            for frame in lc.demonstrate(
                dataset, bench, choice, task_model=task, attacker_model=attacker, sample=sample, progress=progress
            ):
                progress.show(frame)

    def choose_demonstrated(self, choice: DemoChoice) -> None:
        self._demonstrated.image, self._demonstrated.restored = choice.image, choice.restored

    def snapshot(self, progress: Progress) -> Path:
        return self.live.snapshot(Path("snapshots"))

    def calibrate(
        self, progress: Progress, step: str, corners: Corners | None, sample: str = ""
    ) -> "tuple[lc.StepResult, ...]":
        geometry = lc.Geometry.from_corners(corners, self.bench.config.image_px) if corners else None
        with self._in_use(progress) as bench:
            return lc.calibrate(bench, step, sample=sample, geometry=geometry, progress=progress).results

    def stored_calibration(self, progress: Progress, sample: str = "") -> StoredCalibration:
        """By default, that of the sample which was last in the beam."""
        from labcapture_calibration.failures import failed_steps
        from labcapture_calibration.offsets import read_placement
        from labcapture_calibration.samples import calibration_of

        if self.bench.rig:
            progress.show(self.rig.setup)
        config, folder = self.bench.config, self.bench.folder
        sample = (sample or read_placement(folder).sample) if config.samples else ""
        stored, failed = calibration_of(config, folder, sample), failed_steps(folder)
        if stored is None:
            return StoredCalibration(failed)
        corners = tuple(map(tuple, stored.geometry.corners.tolist())) if stored.framing else None
        usable = bool(stored.light and stored.response)
        results = stored.results | failed
        return StoredCalibration(results, corners, stored.created, usable, bool(stored.polarisation), sample)

    def calibration_report(self, progress: Progress, sample: str = "") -> Path:
        return lc.calibration_report(self.bench.folder, sample or None)

    def preflight(self, progress: Progress, inputs: CaptureInputs) -> None:
        """The result goes to `progress.show`, as it does in `capture`."""
        with self._in_use(progress) as bench:
            lc.preflight(bench=bench, progress=progress, **inputs._asdict())

    def capture(self, progress: Progress, inputs: CaptureInputs) -> "lc.RunSummary":
        with self._in_use(progress) as bench:
            return lc.capture(bench=bench, progress=progress, **inputs._asdict())

    def plan_campaign(self, progress: Progress, campaign: "lc.Campaign", out: Path) -> "lc.CampaignSummary":
        """For the connected bench or, if there is none, the campaign's own."""
        return lc.plan_campaign(campaign, out, bench=self._connected)

    def run_campaign(self, progress: Progress, campaign: "lc.Campaign", out: Path) -> "lc.CampaignSummary":
        with self._in_use(progress) as bench:
            return lc.run_campaign(campaign, out, bench=bench, progress=progress)

    def capture_study(self, progress: Progress, training: "Training", out: Path) -> None:
        """The training process has neither the bench nor an operator, so a study's captures are made here first."""
        from labcapture.learning.studies.capture_first import capture_first

        with ExitStack() as stack:
            bench = cache(lambda: stack.enter_context(self._in_use(progress)))
            capture_first(training.study, out, Path(training.inputs["set"]), bench, progress)

    def rest(self, progress: Progress) -> None:
        """Put the DMD into idle mode until the next task, to protect its mirrors."""
        with suppress(lc.DeviceError):
            self.bench.dmd.rest()
            self._resting = True

    def ask(self, request: Request) -> None:
        if (self.bench.rig and not self._manual_dials) or self._wait_for_answer(request):
            self.rig.operator.ask(request)
            self._progress.show(self.rig.setup)
        if isinstance(request, Place):
            self._placed[request.element] = request.inserted

    def answer(self, number: int, answer: Answer) -> None:
        if number == self._prompt_number:
            self._answer = answer
            self._answered.set()

    def set_live(self, settings: LiveSettings) -> None:
        self.live.settings = settings

    def set_manual_dials(self, manual: bool) -> None:
        self._manual_dials = manual

    def turn_dial(self, dial: Dial, reading_deg: float) -> None:
        self.rig.turn(dial, reading_deg)

    def place(self, element: Element, inserted: bool) -> None:
        self.rig.place(element, inserted)

    def swap(self, sample: str) -> None:
        self.rig.swap(sample)

    def align(self, defocus_px: float, decentre_x: float, decentre_y: float) -> None:
        self.rig.change(defocus_px=defocus_px, decentre=(decentre_x, decentre_y))

    def misalign(self, progress: Progress) -> None:
        self.rig.misalign()
        progress.show(self.rig.setup)

    def cause_fault(self, fault: Fault, duration_s: float) -> None:
        self.rig.cause(fault, duration_s)

    def repair(self) -> None:
        self.rig.mend()

    def _wait_for_answer(self, request: Request) -> bool:
        """Return whether the simulated operator is to carry out the request."""
        progress, display = self._progress, self.bench.display
        if self._only_screen and isinstance(request, Adjust):
            raise lc.LabError("A live score cannot be shown while the DMD is the only screen.", _SECOND_SCREEN)
        self._release_screen()
        self._prompt_number += 1
        self._answered.clear()
        prompt = Prompt.of(self._prompt_number, request, self._placed)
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
        if self._answer == "undo":
            raise Undo
        return self._answer == "automatic"

    @contextmanager
    def _in_use(self, progress: Progress) -> "Iterator[lc.Bench]":
        bench, self._progress = self.bench, progress
        self._placed.clear()  # anything may have been moved since the last task
        try:
            if self._resting:
                self._resting = False
                bench.dmd.set_mode("video")
            if self._only_screen:
                bench.display.__enter__()  # after its countdown
            yield bench
        finally:
            self._release_screen()

    def _release_screen(self) -> None:
        """If the DMD is the only screen, the operator needs it between tasks and for each prompt."""
        if self._only_screen:
            self.bench.display.__exit__()

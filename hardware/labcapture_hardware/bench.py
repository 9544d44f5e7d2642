"""A bench: its open devices, its clock and its operator."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from labcapture_hardware.base.clock import Clock, SystemClock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, FrameDamaged, FrameTimeout, InputError, LabError
from labcapture_hardware.base.operator import DIALS, Dial, Operator, Request
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench_file import BenchFile, MountSection
from labcapture_hardware.devices import Camera, CameraSettings, Device, Display, Dmd, DmdMode, Mount
from labcapture_hardware.dmd.driver import Dlpc900
from labcapture_hardware.dmd.plain import PlainScreen
from labcapture_hardware.dmd.standby import StandbyRecord
from labcapture_hardware.drivers import make_camera, make_display, make_dmd, make_mount
from labcapture_hardware.mounts.manual import ManualMount

if TYPE_CHECKING:
    from labcapture_hardware.simulated.kernel import OpticsBySample
    from labcapture_hardware.simulated.rig import Rig

# Coarse steps leave a camera 2 to 7 ms to wait, and seldom need the DMD restarted. It can delay a pulse by 20 ms.
_PULSE_DELAYS_US, _MIN_CAMERA_WAIT_US = (5000, 10_000, 15_000), 2000
_RECONNECT_S, _MIN_RECONNECTIONS = 120.0, 30

T = TypeVar("T")


@dataclass(frozen=True)
class Bench:
    """The open devices of a bench, as `connect` returns them. `rig` is None unless the bench is simulated."""

    config: BenchFile
    camera: Camera
    dmd: Dmd
    display: Display
    mounts: dict[Dial, Mount]
    clock: Clock
    operator: Operator
    folder: Path
    rig: "Rig | None" = None  # its true values are for tests, its controls for a rehearsal
    # What the work at hand wants in the beam. Each has its own calibration of the obscured state.
    sample: str = ""
    offsets_deg: dict[Dial, float] = field(default_factory=dict)  # from the aligned readings

    @property
    def design(self) -> str | None:
        return self.config.design_of(self.sample)

    @property
    def simulated(self) -> bool:
        return self.rig is not None

    def configure_camera(self, settings: CameraSettings) -> CameraSettings:
        """`camera.configure`, after `dmd.set_mode`. If the camera cannot wait that long, the DMD delays its pulse."""
        found, wait_us, delay_us = self.camera.configure(settings), settings.opens_after_us, 0
        if settings.trigger != "line" or not isinstance(self.dmd, Dlpc900):
            return found
        if wait_us is not None and found.opens_after_us is None:
            share_us = max((us for us in _PULSE_DELAYS_US if us <= wait_us - _MIN_CAMERA_WAIT_US), default=0)
            found = self.camera.configure(settings.model_copy(update={"opens_after_us": wait_us - share_us}))
            if found.opens_after_us is not None:
                found, delay_us = found.model_copy(update={"opens_after_us": found.opens_after_us + share_us}), share_us
        self.dmd.delay_pulses(delay_us)
        return found

    def reconnect(
        self,
        dmd_mode: tuple[DmdMode, int] | tuple[DmdMode, int, int] | None = None,
        settings: CameraSettings | None = None,
        reopen_camera: bool = False,
    ) -> None:
        """Reconnect each failing device once. Apply `dmd_mode`, as `set_mode` takes it, and `settings` if given."""
        if dmd_mode:
            _or_reconnect(self.dmd, partial(self.dmd.set_mode, *dmd_mode))
        _or_reconnect(self.dmd, self.dmd.check)
        _or_reconnect(self.display, self.display.swaps_s)
        if reopen_camera:  # a camera whose stream has hung still answers commands
            self.camera.reconnect()
        _or_reconnect(self.camera, partial(self.configure_camera, settings) if settings else self.camera.frame_period_s)

    def reconnecting(
        self,
        action: Callable[[], T],
        progress: Progress,
        dmd_mode: tuple[DmdMode, int] | tuple[DmdMode, int, int] | None = None,
        settings: CameraSettings | None = None,
    ) -> T:
        """Repeat `action` after each fault of a device and a `reconnect`, for two minutes or more."""
        deadline_s, tries = self.clock.now_s() + _RECONNECT_S, 0
        while True:
            progress.check()
            try:
                return action()
            except (DeviceLost, FrameTimeout, FrameDamaged):
                if (tries := tries + 1) > _MIN_RECONNECTIONS and self.clock.now_s() > deadline_s:
                    raise
            self.clock.sleep(1.0)
            with suppress(DeviceError):
                self.reconnect(dmd_mode, settings)

    def unattended(self) -> AbstractContextManager[None]:
        """Mark work that needs no operator. Only then does a faulty simulated bench inject its faults."""
        return nullcontext() if self.rig is None else self.rig.armed()


class NoOperator:
    """Used on a real bench when no operator was given."""

    def ask(self, request: Request) -> None:
        raise LabError(f"This step needs a person: {request}", "Run it from the command line or the application.")


def bench_folder(config: BenchFile) -> Path:
    """The folder in which the calibrations of a bench are stored: `.labcapture/NAME` in the working folder."""
    return Path.cwd() / ".labcapture" / config.name


@contextmanager
def open_bench(
    config: BenchFile,
    *,
    operator: Operator | None = None,
    optics: "OpticsBySample | None" = None,
    realtime: bool = False,
    rehearsal: bool = False,
    progress: Progress | None = None,
) -> Iterator[Bench]:
    """Open every device, and leave each in a safe state afterwards.

    A simulated bench takes its metasurfaces from `optics` and runs on virtual time unless `realtime`. It carries out
    requests itself, unless this is a `rehearsal`, in which `operator` uses the controls of `bench.rig`.
    `progress` gets the countdown if the DMD is still going into standby.
    """
    if progress is None and isinstance(operator, Progress):  # a terminal is both
        progress = operator
    if config.simulated is not None and not rehearsal:
        operator = None
    with ExitStack() as stack:
        bench = assemble(config, stack, operator, optics, realtime, progress)
        # The computer sees the DMD's screen only once the controller has powered its receiver.
        for device in (bench.camera, bench.dmd, bench.display, *bench.mounts.values()):
            stack.enter_context(device)
        yield bench


def put_in_standby(config: BenchFile, progress: Progress | None = None) -> None:
    """Park the DMD's mirrors, and return when its power may be cut. No other device is needed."""
    if config.dmd.driver == "plain":
        remedy = "Connect it and set `driver: dlpc900` under `dmd` in the bench file, or use TI's GUI."
        raise InputError("Standby needs the DMD's USB cable, and this bench has none.", remedy)
    config = config.model_copy(update={"dmd": config.dmd.model_copy(update={"leave": "idle"})})
    with ExitStack() as stack:
        if config.simulated is None:
            dmd = make_dmd(config, SystemClock(), progress)
        else:
            dmd = assemble(config, stack, None, None, progress=progress).dmd
        assert isinstance(dmd, Dlpc900)
        dmd.stand_by()


def assemble(
    config: BenchFile,
    stack: ExitStack,
    operator: Operator | None,
    optics: "OpticsBySample | None",
    realtime: bool = False,
    progress: Progress | None = None,
) -> Bench:
    """The bench with its devices still closed, for a caller that opens them one by one."""
    if config.simulated is not None:
        return _simulated(config, stack, operator, optics, realtime, progress)
    clock, operator = SystemClock(), operator or NoOperator()
    camera, dmd, display = make_camera(config, clock), make_dmd(config, clock, progress), make_display(config, clock)
    mounts = {dial: make_mount(dial, config.mounts.get(dial, MountSection()), clock, operator) for dial in DIALS}
    return Bench(config, camera, dmd, display, mounts, clock, operator, bench_folder(config))


def _simulated(
    config: BenchFile,
    stack: ExitStack,
    operator: Operator | None,
    optics: "OpticsBySample | None",
    realtime: bool,
    progress: Progress | None,
) -> Bench:
    from labcapture_hardware.simulated.rig import Rig

    rig = Rig(config, bench_folder(config), optics, realtime)
    stack.callback(rig.save)
    operator = operator or rig.operator
    rig.board.standby = StandbyRecord(bench_folder(config) / "simulated-standby")
    leave = "idle" if config.dmd.driver == "plain" else config.dmd.leave
    dmd: Dmd = Dlpc900(rig.board, rig.clock, config.dmd.receiver, leave, progress)
    if config.dmd.driver == "plain":
        stack.enter_context(dmd)  # as if someone had put it in video mode with TI's own program
        dmd = PlainScreen()
    mounts = {dial: _simulated_mount(dial, config, rig, operator) for dial in DIALS}
    return Bench(config, rig.camera, dmd, rig.display, mounts, rig.clock, operator, bench_folder(config), rig)


def _simulated_mount(dial: Dial, config: BenchFile, rig: "Rig", operator: Operator) -> Mount:
    if config.mounts.get(dial, MountSection()).driver == "manual":
        return ManualMount(dial, operator)
    from labcapture_hardware.simulated.ell14 import simulated_mount

    return simulated_mount(rig.clock, partial(rig.turn, dial), rig.setup.dials_deg[dial])


def _or_reconnect(device: Device, action: Callable[[], object]) -> None:
    try:
        action()
    except DeviceError:
        device.reconnect()
        action()

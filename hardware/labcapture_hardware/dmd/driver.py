"""The DLPC900 driver: which commands go in which order, and how the mirrors are left."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import Literal, Self

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, InputError, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import DmdMode
from labcapture_hardware.dmd import commands
from labcapture_hardware.dmd.commands import Action, Command, DisplayMode, Pattern, Power, setting
from labcapture_hardware.dmd.link import POWER_CYCLE, Link
from labcapture_hardware.dmd.status import BoardInfo, Status, describe_error
from labcapture_hardware.dmd.transport import Transport
from labcapture_hardware.dmd.upload import Upload, chunks

Receiver = Literal["hdmi", "displayport"]

RECEIVER_CODES = {"hdmi": 1, "displayport": 2}
PORT_CODES = {"hdmi": 0, "displayport": 2}  # DisplayPort delivers two pixels per clock cycle
VIDEO_INPUT_24_BIT = 0x08
RGB = 0

WAKE_QUIET_S = 1.0
WAKE_ATTEMPTS = 6
MODE_QUIET_S = 1.2  # a board has hung on a read half a second after a mode change
LOCK_TIMEOUT_S = 10.0
LOCK_POLL_S = 0.25
BEFORE_START_S = 1.0  # as slmsuite waits in video pattern mode
START_QUIET_S = 0.1  # some frames, so that the board has time to flag a pattern that is too long
UNPACK_TIMEOUT_S = 30.0
MIN_IDLE_S = 3.0
TRIGGER_PULSE_US = 1000  # the default of 20 µs may not get through a camera's opto-coupler

log = logging.getLogger(__name__)


class Dlpc900:
    """A `Dmd` that also shows uploaded patterns. Use it in a `with` block, from one thread at a time.

    `receiver` is the video input in use, or None for a board that only shows uploaded patterns. `leave` is the
    state on exit: `standby` is safe for any time and needed before power-off; `idle` keeps the DMD's screen
    connected. `link` takes any other command of `dmd.commands`.
    """

    info: BoardInfo

    def __init__(
        self,
        transport: Transport,
        clock: Clock,
        receiver: Receiver | None = "hdmi",
        leave: Literal["standby", "idle"] = "standby",
    ) -> None:
        self.link = Link(transport, clock)
        self._clock = clock
        self._receiver = receiver
        self._leave = leave
        self._wanted: tuple[DmdMode, Pattern | None] | None = None  # the video that should be showing
        self._showing = False
        self._idle_since_s: float | None = None
        self._uploaded = 0  # patterns in the board's memory

    @property
    def modes(self) -> tuple[DmdMode, ...]:
        return ("video", "video_pattern") if self._receiver else ()

    @property
    def identity(self) -> str:
        return str(self.info)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.link.close)
            self.link.open()
            on_failure.callback(self._leave_safe, self._stand_by)
            self._initialise()
            self._wanted = ("video", None) if self._receiver else None
            # A missing video lock is not an error yet: the desktop may still have to be extended to the new screen.
            self._showing = self._receiver is not None and self._enter_video(self._receiver)
            if not self._receiver:
                self.rest()
            on_failure.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.closing(self.link):
            self._leave_safe(self.rest if self._leave == "idle" else self._stand_by)

    def reconnect(self) -> None:
        """Open the board again, and restore the video mode that was running, or else idle mode."""
        self._showing = False
        try:
            self.link.open()
            self._initialise()
            if self._wanted:
                self._show(*self._wanted)
                return
            if self._receiver:
                self._enter_video(self._receiver)  # the display waits for its screen to come back
            self.rest()
        except DeviceError as error:
            raise DeviceLost(error.cause, error.remedy, error.command) from error

    def status(self) -> Status:
        registers = (Command.HARDWARE_STATUS, Command.SYSTEM_STATUS, Command.MAIN_STATUS)
        return Status(*(self.link.read(register)[0] for register in registers))

    def set_mode(self, mode: DmdMode, pattern_us: int = 15_000) -> None:
        wanted = mode, Pattern(pattern_us, wait=True) if mode == "video_pattern" else None
        if not (self._showing and wanted == self._wanted):
            self._show(*wanted)

    def check(self) -> None:
        was_showing, self._showing = self._showing, False  # so that `set_mode` starts over after a failure
        status = self.status()
        if self._wanted:
            if not status.locked:
                raise DeviceLost("The DMD has lost its video lock.", "Check the video cable. Turn screen sleep off.")
            stopped = self._wanted[0] == "video_pattern" and (not status.running or status.sequencer_error)
            if stopped or status.parked or status.faults:
                raise DeviceLost(f"The DMD has stopped showing its video input: {status}.")
        self._showing = was_showing

    def rest(self) -> None:
        self._wanted, self._showing = None, False
        if self._stop() == DisplayMode.VIDEO:
            self._change_mode(DisplayMode.ON_THE_FLY)  # idle needs a pattern mode, and this one needs no video
        try:
            self.link.write(setting(Command.IDLE, True))
        finally:  # it may be on even if the acknowledgement never came
            self._idle_since_s = self._clock.now_s()

    def upload(self, upload: Upload, progress: Progress | None = None) -> None:
        """Put patterns into the board's memory, in place of any video or earlier patterns. `start` shows them."""
        if self.info.dmd != "DLP6500":
            raise DeviceError(f"Patterns can be uploaded to a DLP6500 only, and this is a {self.info.dmd}.")
        progress = progress or Progress()
        progress.note(str(upload))
        progress.start("Uploading patterns", upload.total_bytes)
        self._wanted, self._showing, self._uploaded = None, False, 0
        self._change_mode(DisplayMode.ON_THE_FLY)
        self._write_table(upload.patterns)
        for index, file in reversed(list(enumerate(upload.files))):  # TI requires the highest first
            self.link.write(commands.image_start(index, len(file)))
            for chunk in chunks(file):
                self.link.post(commands.image_data(chunk))
                progress.advance(len(chunk))
            if code := self.link.read(Command.ERROR_CODE, UNPACK_TIMEOUT_S)[0]:
                raise DeviceError(f"The DLPC900 refused image {index}: {describe_error(code)}.")
        self._uploaded = len(upload.patterns)

    def start(self, passes: int = 0) -> None:
        """Show the uploaded patterns from the first, `passes` times or, with 0, until `stop` or `rest`."""
        if not self._uploaded:
            raise InputError("The DMD has no patterns.", "Upload them first, and again after video or a reconnection.")
        self._change_mode(DisplayMode.ON_THE_FLY)
        self.link.write(commands.lut_configuration(self._uploaded, passes * self._uploaded))
        self.link.write(setting(Command.SEQUENCE, Action.START))

    def stop(self) -> None:
        """Stop the sequence, and leave the mirrors still. For a longer wait, use `rest` to reduce their wear."""
        self._showing = False
        self._stop()

    def _initialise(self) -> None:
        """Stop the board, whatever state it was left in, and check that it has no faults."""
        self._uploaded = 0
        self._wake()
        self.info = BoardInfo.from_replies(self.link.read(Command.VERSIONS), self.link.read(Command.HARDWARE_TYPE))
        status = self.status()
        if status.faults:
            raise DeviceError(f"The DLPC900 reports that {' and '.join(status.faults)}.", POWER_CYCLE)
        idle = self._stop() != DisplayMode.VIDEO and self.link.read(Command.IDLE)[0] & 1
        self._idle_since_s = self._clock.now_s() if idle else None
        if status.parked and self.info.can_park:
            self.link.write(setting(Command.PARK, False))
        self._free_mirrors()
        if self.info.mirrors_may_stick and not self.info.can_park:
            log.warning("DLPC900 firmware 4.0 can leave a band of mirrors stuck (TI advisory DLPT028). Update it.")

    def _wake(self) -> None:
        """Always send the wake-up command, because a board in standby must not be asked for its state.

        A program killed during an upload leaves the board waiting for up to seven reports; the attempts supply them.
        """
        for _ in range(WAKE_ATTEMPTS):
            self.link.post(setting(Command.POWER, Power.NORMAL), WAKE_QUIET_S)
            with contextlib.suppress(DeviceError):
                self.link.read(Command.MAIN_STATUS, timeout_s=1.0, attempts=1)
                return
        raise DeviceLost("The DLPC900 is connected but does not answer.", POWER_CYCLE)

    def _stop(self) -> int:
        """Stop any sequence, as each change requires, and return the display mode."""
        mode = self.link.read(Command.DISPLAY_MODE)[0] & 3
        if mode != DisplayMode.VIDEO:
            self.link.write(setting(Command.SEQUENCE, Action.STOP))
        return mode

    def _end_idle(self) -> None:
        if self._idle_since_s is not None:
            self._clock.sleep(self._idle_since_s + MIN_IDLE_S - self._clock.now_s())
            self.link.write(setting(Command.IDLE, False))
            self._idle_since_s = None

    def _change_mode(self, mode: DisplayMode) -> None:
        present = self._stop()
        self._end_idle()
        if present != mode:
            self._uploaded = 0
            self.link.write(setting(Command.DISPLAY_MODE, mode), MODE_QUIET_S)
            if self.link.read(Command.DISPLAY_MODE)[0] & 3 != mode:
                raise DeviceError(f"The DLPC900 did not enter {mode.name.lower().replace('_', ' ')} mode.", POWER_CYCLE)
            self._free_mirrors()

    def _free_mirrors(self) -> None:
        if self.info.mirrors_may_stick and self.info.can_park:
            try:
                self.link.write(setting(Command.PARK, True))
            finally:  # parked mirrors would not go idle
                self.link.write(setting(Command.PARK, False))

    def _enter_video(self, receiver: Receiver) -> bool:
        """Plain video mode, from which video pattern mode must start too. Returns whether the source locked."""
        self._change_mode(DisplayMode.VIDEO)
        if self.link.read(Command.RECEIVER)[0] & 3 != RECEIVER_CODES[receiver]:  # a write may drop the screen
            self.link.write(setting(Command.RECEIVER, RECEIVER_CODES[receiver]))
        self.link.write(setting(Command.PIXEL_FORMAT, RGB))
        if self.info.firmware >= (6, 0, 0):
            self.link.write(commands.gamma_off())
        self.link.write(setting(Command.PORT_AND_CLOCK, PORT_CODES[receiver]))
        self.link.write(setting(Command.INPUT_SOURCE, VIDEO_INPUT_24_BIT), LOCK_POLL_S)  # needed even if unchanged
        deadline_s = self._clock.now_s() + LOCK_TIMEOUT_S
        while not (locked := self.status().locked) and self._clock.now_s() < deadline_s:
            self._clock.sleep(LOCK_POLL_S)
        return locked

    def _show(self, mode: DmdMode, pattern: Pattern | None) -> None:
        if self._receiver is None:
            raise DeviceError("This DLPC900 was opened without a video receiver.", "Name one: hdmi or displayport.")
        self._wanted, self._showing = (mode, pattern), False
        if not self._enter_video(self._receiver):
            raise DeviceLost(
                f"The DMD found no video on its {self._receiver} input within {LOCK_TIMEOUT_S:.0f} s.",
                "Check the cable and `receiver` in the bench file, and extend the desktop to it at 1920 x 1080, 60 Hz.",
            )
        if pattern:
            self._change_mode(DisplayMode.VIDEO_PATTERN)
            self._write_table([pattern])
            self._clock.sleep(BEFORE_START_S)
            self.link.write(setting(Command.SEQUENCE, Action.START), START_QUIET_S)
            status = self.status()
            if status.sequencer_error or not status.running:
                remedy = f"A pattern of {pattern.exposure_us:,} µs must end within one refresh of the DMD's screen."
                raise DeviceError(f"Video pattern mode did not start: {status}.", remedy)
        self._showing = True

    def _write_table(self, patterns: Sequence[Pattern]) -> None:
        pulse_us = min(TRIGGER_PULSE_US, *(pattern.exposure_us // 2 for pattern in patterns))
        self.link.write(setting(Command.INVERT, False))
        self.link.write(commands.trigger_out(2, 0, pulse_us))
        for index, pattern in enumerate(patterns):
            self.link.write(commands.lut_entry(index, pattern))
        self.link.write(commands.lut_configuration(len(patterns)))

    def _leave_safe(self, shut_down: Callable[[], None]) -> None:
        """Only log a device error. Raising it would hide an earlier error, or make finished work fail."""
        try:
            try:
                shut_down()
            except DeviceError:  # it may have been plugged in again since
                self.link.open()
                self._wake()
                shut_down()
        except LabError as error:
            log.warning("The DMD's mirrors could not be set to idle, so they may still show the last image. %s", error)

    def _stand_by(self) -> None:
        self._stop()
        self.link.post(setting(Command.POWER, Power.STANDBY))  # send nothing after this, not even a status read

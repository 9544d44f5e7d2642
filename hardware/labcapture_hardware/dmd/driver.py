"""The DLPC900 driver: opening a board in any state, what it shows, and how the mirrors are left."""

import contextlib
import logging
import math
from collections.abc import Callable
from typing import Literal, Self

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import Cancelled, DeviceError, DeviceLost, InputError, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import DmdMode
from labcapture_hardware.dmd import commands
from labcapture_hardware.dmd.commands import Action, Command, DisplayMode, Pattern, Power, setting
from labcapture_hardware.dmd.link import POWER_CYCLE, Link
from labcapture_hardware.dmd.modes import LOCK_TIMEOUT_S, Modes, Receiver
from labcapture_hardware.dmd.standby import KEEP_POWER, StandbyRecord, records_folder
from labcapture_hardware.dmd.status import BoardInfo, Status, describe_error
from labcapture_hardware.dmd.transport import Transport
from labcapture_hardware.dmd.upload import Upload, chunks

WAKE_QUIET_S = 1.0
WAKE_ATTEMPTS = 6
UNPACK_TIMEOUT_S = 30.0

log = logging.getLogger(__name__)


class Dlpc900:
    """A `Dmd` that also shows uploaded patterns. Use it in a `with` block, from one thread at a time.

    `receiver` is the video input in use, or None for a board that only shows uploaded patterns. `leave` is the state
    on exit. Opening a board within 123 s of its standby waits for the rest, with a countdown on `progress`.
    `link` takes any other command of `dmd.commands`.
    """

    info: BoardInfo

    def __init__(
        self,
        transport: Transport,
        clock: Clock,
        receiver: Receiver | None = "hdmi",
        leave: Literal["standby", "idle"] = "idle",
        progress: Progress | None = None,
    ) -> None:
        self.link = Link(transport, clock)
        self._modes = Modes(self.link, clock)
        self._transport, self._clock, self._receiver, self._leave = transport, clock, receiver, leave
        self._progress = progress
        self._wanted: tuple[DmdMode, tuple[Pattern, ...]] | None = None  # the video that should be showing
        self._showing = self._in_standby = False
        self._pulse_delay_us = 0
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
            self._open_link()
            self._wait_for_standby("Waiting to wake the DMD from standby")
            on_failure.callback(self._leave_safe, self.rest)
            self._initialise()
            self._wanted = ("video", ()) if self._receiver else None
            # A missing video lock is not an error yet: the desktop may still have to be extended to the new screen.
            self._showing = self._receiver is not None and self._modes.enter_video(self._receiver, self.info)
            if not self._receiver:
                self.rest()
            on_failure.pop_all()
        return self

    def __exit__(self, kind: object = None, error: object = None, *_: object) -> None:
        # The remedy of a device error may be to switch the board off, which must not follow a standby.
        standby = self._leave == "standby" and not isinstance(error, DeviceError)
        with contextlib.closing(self.link):
            self._leave_safe(self._send_standby if standby else self.rest)
        if standby and self._in_standby:
            log.warning("%s %s", self._standby_text(), KEEP_POWER)

    def reconnect(self) -> None:
        """Open the board again, and restore the video mode that was running, or else idle mode."""
        self._showing = False
        try:
            self._open_link()
            self._initialise()
            if self._wanted:
                self._show(*self._wanted)
                return
            if self._receiver:
                self._modes.enter_video(self._receiver, self.info)  # the display waits for its screen to come back
            self.rest()
        except DeviceError as error:
            raise DeviceLost(error.cause, error.remedy, error.command) from error

    def stand_by(self) -> None:
        """Open the board, park its mirrors and close it. Returns after 123 s, when its power may be cut."""
        with contextlib.closing(self.link):
            self._open_link()
            # After an older standby the board may have been switched on again, and it cannot be asked.
            if not self._standby.left_s(self._clock):
                self._wake()
                self._send_standby()
        self._wait_for_standby("Parking the DMD's mirrors")

    def status(self) -> Status:
        return self._modes.status()

    def set_mode(self, mode: DmdMode, pattern_us: int = 15_000, spacing_us: int = 0) -> None:
        wanted = mode, commands.video_patterns(pattern_us, spacing_us) if mode == "video_pattern" else ()
        if wanted != self._wanted:
            self._pulse_delay_us = 0
        if not (self._showing and wanted == self._wanted):
            self._show(*wanted)

    def delay_pulses(self, delay_us: int) -> None:
        """Send trigger out 2 this long after the start of each video pattern, until the mode or the pattern changes."""
        if self._wanted and self._wanted[1] and not (self._showing and delay_us == self._pulse_delay_us):
            self._pulse_delay_us = delay_us
            self._show(*self._wanted)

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
        self._modes.idle()

    def upload(self, upload: Upload, progress: Progress | None = None) -> None:
        """Put patterns into the board's memory, in place of any video or earlier patterns. `start` shows them."""
        if self.info.dmd != "DLP6500":
            raise DeviceError(f"Patterns can be uploaded to a DLP6500 only, and this is a {self.info.dmd}.")
        progress = progress or Progress()
        progress.note(str(upload))
        progress.start("Uploading patterns", upload.total_bytes)
        self._wanted, self._showing, self._uploaded = None, False, 0
        self._modes.change(DisplayMode.ON_THE_FLY)
        self._modes.write_table(upload.patterns)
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
        self._modes.change(DisplayMode.ON_THE_FLY)
        self.link.write(commands.lut_configuration(self._uploaded, passes * self._uploaded))
        self.link.write(setting(Command.SEQUENCE, Action.START))

    def stop(self) -> None:
        """Stop the sequence, and leave the mirrors still. For a longer wait, use `rest` to reduce their wear."""
        self._showing = False
        self._modes.stop()

    def _open_link(self) -> None:
        self.link.open()
        self._standby: StandbyRecord = getattr(self._transport, "standby", None) or StandbyRecord(records_folder())

    def _standby_text(self) -> str:
        return f"The DMD is going into standby, which takes another {math.ceil(self._standby.left_s(self._clock))} s."

    def _wait_for_standby(self, stage: str) -> None:
        if not self._standby.left_s(self._clock):
            return
        note = self._progress.note if self._progress else log.warning
        note(f"{self._standby_text()} {KEEP_POWER}")
        if self._leave == "standby":
            note("To avoid this wait between commands, set `leave: idle` under `dmd` in the bench file.")
        try:
            self._standby.wait(self._clock, self._progress or Progress(), stage)
        except Cancelled:
            raise Cancelled(f"Stopped at your request. {self._standby_text()}", KEEP_POWER) from None

    def _initialise(self) -> None:
        """Stop the board, whatever state it was left in, and check that it has no faults."""
        self._uploaded = 0
        self._wake()
        self.info = BoardInfo.from_replies(self.link.read(Command.VERSIONS), self.link.read(Command.HARDWARE_TYPE))
        status = self.status()
        if status.faults:
            raise DeviceError(f"The DLPC900 reports that {' and '.join(status.faults)}.", POWER_CYCLE)
        self._modes.take_over(self.info, status.parked)
        if self.info.mirrors_may_stick and not self.info.can_park:
            log.warning("DLPC900 firmware 4.0 can leave a band of mirrors stuck (TI advisory DLPT028). Update it.")

    def _wake(self) -> None:
        """Always send the wake-up command, because a board in standby must not be asked for its state.

        A program killed during an upload leaves the board waiting for up to seven reports; the attempts supply them.
        """
        if self._standby.left_s(self._clock):
            self._in_standby = True
            self.link.close()
            raise DeviceLost(self._standby_text(), KEEP_POWER)
        self._standby.clear()
        self._in_standby = False
        for _ in range(WAKE_ATTEMPTS):
            self.link.post(setting(Command.POWER, Power.NORMAL), WAKE_QUIET_S)
            with contextlib.suppress(DeviceError):
                self.link.read(Command.MAIN_STATUS, timeout_s=1.0, attempts=1)
                return
        raise DeviceLost("The DLPC900 is connected but does not answer.", POWER_CYCLE)

    def _show(self, mode: DmdMode, patterns: tuple[Pattern, ...]) -> None:
        if self._receiver is None:
            raise DeviceError("This DLPC900 was opened without a video receiver.", "Name one: hdmi or displayport.")
        self._wanted, self._showing, self._uploaded = (mode, patterns), False, 0
        locked = self._modes.enter_video(self._receiver, self.info)
        if not locked or (patterns and not self._modes.enter_video_pattern(patterns, self._pulse_delay_us)):
            raise DeviceLost(
                f"The DMD found no video on its {self._receiver} input within {LOCK_TIMEOUT_S:.0f} s.",
                "Check the cable and `receiver` in the bench file, and extend the desktop to it at 1920 x 1080, 60 Hz.",
            )
        self._showing = True

    def _leave_safe(self, shut_down: Callable[[], None]) -> None:
        """Only log a device error. Raising it would hide an earlier error, or make finished work fail."""
        if self._in_standby:
            return
        try:
            try:
                shut_down()
            except DeviceError:  # it may have been plugged in again since
                self._open_link()
                self._wake()
                shut_down()
        except LabError as error:
            log.warning("The DMD's mirrors could not be set to idle or standby, and may still show an image. %s", error)

    def _send_standby(self) -> None:
        self._modes.stop()
        try:
            self._standby.write(self._clock)  # first, in case this process is killed
        except OSError as error:
            self.rest()
            cause = f"The DMD is in idle mode, not standby, because the time of a standby cannot be saved: {error}."
            raise LabError(cause, "Free some disk space, or make that folder writable.") from error
        self._in_standby = True
        self.link.post(setting(Command.POWER, Power.STANDBY))  # send nothing after this, not even a status read
        with contextlib.suppress(OSError):
            self._standby.write(self._clock)  # the first write, or the command, may have been slow

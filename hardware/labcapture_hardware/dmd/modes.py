"""Changing the DLPC900's display mode: the order of the commands, and the waits between them."""

import logging
from collections.abc import Callable, Sequence
from typing import Literal

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceError, DeviceLost
from labcapture_hardware.devices import DMD_SIZE_PX
from labcapture_hardware.dmd import commands
from labcapture_hardware.dmd.commands import Action, Command, DisplayMode, Pattern, setting
from labcapture_hardware.dmd.link import POWER_CYCLE, Link
from labcapture_hardware.dmd.status import BoardInfo, Status

Receiver = Literal["hdmi", "displayport"]

RECEIVER_OFF = 0
RECEIVER_CODES = {"hdmi": 1, "displayport": 2}
PORT_CODES = {"hdmi": 0, "displayport": 2}  # DisplayPort delivers two pixels per clock cycle
VIDEO_INPUT_24_BIT = 0x08
RGB = 0

MODE_QUIET_S = 1.2  # a board has hung on a read half a second after a mode change
RECEIVER_OFF_S = 0.5
LOCK_TIMEOUT_S = 10.0
POLL_S = 0.1
SOURCE_QUIET_S = 0.25
BEFORE_START_S = 1.0  # as slmsuite waits in video pattern mode
START_TIMEOUT_S = 3.0
OVERRUN_S = 0.1  # some frames, so that the board has time to flag a pattern that is too long
MIN_IDLE_S = 3.0
TRIGGER_PULSE_US = 1000  # the default of 20 µs may not get through a camera's opto-coupler

log = logging.getLogger(__name__)


class Modes:
    def __init__(self, link: Link, clock: Clock) -> None:
        self._link, self._clock = link, clock
        self._idle_since_s: float | None = None
        self._mirrors_stick = False

    def status(self) -> Status:
        registers = (Command.HARDWARE_STATUS, Command.SYSTEM_STATUS, Command.MAIN_STATUS)
        return Status(*(self._link.read(register)[0] for register in registers))

    def take_over(self, info: BoardInfo, parked: bool) -> None:
        """Stop the board, whatever state it was left in."""
        self._mirrors_stick = info.mirrors_may_stick and info.can_park
        self.stop()
        if parked and info.can_park:
            self._link.write(setting(Command.PARK, False))
        self._free_mirrors()

    def stop(self) -> int:
        """Stop any sequence, as each change requires, and return the display mode."""
        mode = self._link.read(Command.DISPLAY_MODE)[0] & 3
        if mode != DisplayMode.VIDEO:
            self._link.write(setting(Command.SEQUENCE, Action.STOP))
        if mode == DisplayMode.VIDEO or not self._link.read(Command.IDLE)[0] & 1:
            self._idle_since_s = None
        elif self._idle_since_s is None:
            self._idle_since_s = self._clock.now_s()
        return mode

    def idle(self) -> None:
        if self.stop() == DisplayMode.VIDEO:
            self.change(DisplayMode.ON_THE_FLY)  # idle needs a pattern mode, and this one needs no video
        self._link.write(setting(Command.IDLE, True))
        self._idle_since_s = self._clock.now_s()

    def change(self, mode: DisplayMode) -> None:
        present = self.stop()
        if self._idle_since_s is not None:
            self._clock.sleep(self._idle_since_s + MIN_IDLE_S - self._clock.now_s())
            self._link.write(setting(Command.IDLE, False))
            self._idle_since_s = None
        if present != mode:
            self._link.write(setting(Command.DISPLAY_MODE, mode), MODE_QUIET_S)
            if self._link.read(Command.DISPLAY_MODE)[0] & 3 != mode:
                raise DeviceError(f"The DLPC900 did not enter {mode.name.lower().replace('_', ' ')} mode.", POWER_CYCLE)
            self._free_mirrors()

    def enter_video(self, receiver: Receiver, info: BoardInfo) -> bool:
        """Plain video mode, from which video pattern mode must start too. Returns whether the source locked."""
        link = self._link
        self.change(DisplayMode.VIDEO)
        self._power_receiver(receiver)
        link.write(setting(Command.PIXEL_FORMAT, RGB))
        if info.firmware >= (6, 0, 0):
            link.write(commands.gamma_off())
        self._remove_crop()
        link.write(setting(Command.PORT_AND_CLOCK, PORT_CODES[receiver]))
        link.write(setting(Command.INPUT_SOURCE, VIDEO_INPUT_24_BIT), SOURCE_QUIET_S)  # needed even if unchanged
        return self._wait_for_lock()

    def enter_video_pattern(self, patterns: Sequence[Pattern], pulse_delay_us: int) -> bool:
        """From video mode with a locked source. Returns whether the lock, which the change can drop, came back."""
        self.change(DisplayMode.VIDEO_PATTERN)
        if not self._wait_for_lock():
            return False
        self.write_table(patterns, pulse_delay_us)
        self._clock.sleep(BEFORE_START_S)
        if not self._wait_for_lock():  # the status may show a drop only after a while
            return False
        self._link.write(setting(Command.SEQUENCE, Action.START), POLL_S)
        self._poll(lambda status: status.running, START_TIMEOUT_S)
        self._clock.sleep(OVERRUN_S)
        status = self.status()
        if status.locked and (status.sequencer_error or not status.running):
            total_us = sum(pattern.exposure_us + pattern.dark_us for pattern in patterns)
            remedy = f"Patterns that take {total_us:,} µs must end within one refresh of the DMD's screen."
            raise DeviceError(f"Video pattern mode did not start: {status}.", remedy)
        return status.locked

    def write_table(self, patterns: Sequence[Pattern], pulse_delay_us: int = 0) -> None:
        pulse_us = min(TRIGGER_PULSE_US, *(pattern.exposure_us // 2 for pattern in patterns))
        self._link.write(setting(Command.INVERT, False))
        self._link.write(commands.trigger_out(2, pulse_delay_us, pulse_delay_us + pulse_us))
        for index, pattern in enumerate(patterns):
            self._link.write(commands.lut_entry(index, pattern))
        self._link.write(commands.lut_configuration(len(patterns)))

    def _power_receiver(self, receiver: Receiver) -> None:
        """Any write to the receiver may drop the screen, so it is left alone if it and the port are right."""
        link = self._link
        present = link.read(Command.RECEIVER)[0] & 3
        if (present, link.read(Command.PORT_AND_CLOCK)[0]) == (RECEIVER_CODES[receiver], PORT_CODES[receiver]):
            return
        if present != RECEIVER_OFF:  # a new port setting is ignored while the source is locked
            link.write(setting(Command.RECEIVER, RECEIVER_OFF), RECEIVER_OFF_S)
        link.write(setting(Command.PORT_AND_CLOCK, PORT_CODES[receiver]))
        link.write(setting(Command.RECEIVER, RECEIVER_CODES[receiver]))

    def _remove_crop(self) -> None:
        try:
            self._link.write(commands.whole_frame(*DMD_SIZE_PX))
        except DeviceLost:
            raise
        except DeviceError as error:  # most boards have no crop, and calibration locates the image anyway
            log.warning("A crop of the DMD's video input, if one is stored, could not be removed. %s", error)

    def _wait_for_lock(self) -> bool:
        return self._poll(lambda status: status.locked, LOCK_TIMEOUT_S)

    def _poll(self, ready: Callable[[Status], bool], timeout_s: float) -> bool:
        deadline_s = self._clock.now_s() + timeout_s
        while not (done := ready(self.status())) and self._clock.now_s() < deadline_s:
            self._clock.sleep(POLL_S)
        return done

    def _free_mirrors(self) -> None:
        if self._mirrors_stick:
            try:
                self._link.write(setting(Command.PARK, True))
            finally:  # parked mirrors would not go idle
                self._link.write(setting(Command.PARK, False))

"""A fake DLPC900 for the real driver. It takes USB reports, and has the faults that users have reported."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceLost
from labcapture_hardware.dmd.standby import StandbyRecord
from labcapture_hardware.simulated.dlpc900_board import Board, MirrorState
from labcapture_hardware.simulated.dlpc900_registers import MODE, POWER, RECEIVER, Refused

REPORT_S = 0.001  # a full-speed HID endpoint transfers one report per millisecond
HANG_WINDOW_S = 1.0  # a command this soon after the change to video pattern mode hangs the board
STANDBY_S = 123.0  # until then, the result of any command or of a power cut is undefined


class FakeDlpc900:
    """A `Transport`. `mirrors` follows the clock; `on_change` is called after an event may have changed it.

    `messages` holds the latest (flags, command, data). `violations` lists commands that are unsafe on a real board.
    Set `empty_replies` to have that many reads answered with no data.
    """

    def __init__(
        self, clock: Clock, firmware: tuple[int, int, int] = (5, 0, 0), refresh_hz: float = 60.0, lock_s: float = 0.8
    ) -> None:
        self._clock = clock
        self._boot = partial(Board, clock, firmware, refresh_hz, lock_s)
        self.board = self._boot()
        self.standby = StandbyRecord(None)  # the driver's, which must not be a real board's
        self.on_change: Callable[[], None] | None = None
        self.messages: deque[tuple[int, int, bytes]] = deque(maxlen=4096)
        self.violations: list[str] = []
        self.empty_replies = 0
        self.hung = False
        self._replies: deque[bytes] = deque(maxlen=64)  # queued on the host, so `close` keeps them
        self._message = b""
        self._error = Refused(0, "")
        self._is_open = False
        self._plugged_from_s = self._powered_from_s = self._video_from_s = -math.inf

    @property
    def mirrors(self) -> MirrorState:
        return self.board.mirrors if self._clock.now_s() >= self._powered_from_s else MirrorState("dark")

    @property
    def receiver_powered(self) -> bool:
        return self.board.value(RECEIVER) != 0

    @property
    def pulse_delay_us(self) -> int:
        """From the start of a pattern to the rising edge of trigger out 2."""
        return int.from_bytes(self.board.registers[0x1A1E][1:3], "little", signed=True)

    def unplug(self, duration_s: float, power: bool = True) -> None:
        """Unplug the USB cable. With `power`, also cut the power, so that the board boots again."""
        self._is_open = False
        self._plugged_from_s = self._clock.now_s() + duration_s
        self._replies.clear()
        if power:
            if self._entering_standby:
                self.violations.append("power cut within 123 s of standby")
            self._powered_from_s = self._plugged_from_s
            self.board, self.hung, self._message = self._boot(), False, b""
        self._changed()

    def lose_lock(self, duration_s: float) -> None:
        """Remove the video signal. Video mode recovers by itself; video pattern mode does not."""
        self._video_from_s = self._clock.now_s() + duration_s
        self.board.lose_lock(self._video_from_s)
        self._changed()

    def open(self) -> None:
        if self._clock.now_s() < self._plugged_from_s:
            raise DeviceLost("No DLPC900 is connected to the simulated bench.")
        self._is_open = True

    def close(self) -> None:
        self._is_open = False

    def write(self, report: bytes) -> None:
        self._clock.sleep(REPORT_S)
        self._require_open()
        if len(report) != 64:
            raise ValueError(f"a report has 64 bytes, not {len(report)}")
        self._message += report
        end = 4 + self._message[2] + 256 * self._message[3]
        if len(self._message) >= end or end > 512:
            message, self._message = self._message[:end], b""
            self._handle(message[0], message[1], int.from_bytes(message[4:6], "little"), message[6:], 6 <= end <= 512)
            self._changed()

    def read(self, timeout_s: float) -> bytes | None:
        self._clock.sleep(REPORT_S if self._replies or not self._is_open else timeout_s)
        self._require_open()
        return self._replies.popleft() if self._replies else None

    @property
    def _entering_standby(self) -> bool:
        return self._clock.now_s() < self.board.standby_since_s + STANDBY_S

    def _require_open(self) -> None:
        if not self._is_open:
            raise DeviceLost("The USB link to the simulated DLPC900 failed.")

    def _changed(self) -> None:
        if self.on_change:
            self.on_change()

    def _handle(self, flags: int, sequence: int, command: int, data: bytes, well_formed: bool) -> None:
        self.messages.append((flags, command, data))
        if not self._accepts(flags, command, data):
            return
        try:
            if flags & 0x3F or not well_formed:
                raise Refused(6, "Malformed message")
            reply = self._read(command) if flags & 0x80 else self._write(flags, command, data)
        except Refused as refusal:
            self._error, flags, reply = refusal, flags | 0x20, b""
        if flags & 0x40:
            message = bytes([flags, sequence, len(reply) % 256, len(reply) // 256]) + reply
            self._replies.extend(message[at : at + 64].ljust(64, b"\xa5") for at in range(0, len(message), 64))

    def _accepts(self, flags: int, command: int, data: bytes) -> bool:
        if command < 0x0100 or command == 0x3001:
            self.violations.append(f"boot loader command {command:#06x}")
        elif self._entering_standby:
            self.violations.append(f"command {command:#06x} within 123 s of standby")
            self.hung = True
        elif self.board.value(POWER) == 1 and (flags & 0x80, command, data) != (0, POWER, b"\0"):
            self.violations.append(f"command {command:#06x} in standby")
        elif self.board.value(MODE) == 2 and self._clock.now_s() < self.board.mode_changed_s + HANG_WINDOW_S:
            self.violations.append(f"command {command:#06x} during the change to video pattern mode")
            self.hung = True
        else:
            return not self.hung
        return False

    def _read(self, command: int) -> bytes:
        if command == 0x0100:
            return bytes([self._error.code])
        if command == 0x0101:
            return self._error.text.encode().ljust(128, b"\0")
        reply, self._error = self.board.read(command), Refused(0, "")
        if self.empty_replies:
            self.empty_replies -= 1
            return b""
        return reply

    def _write(self, flags: int, command: int, data: bytes) -> bytes:
        if flags & 0x40 and (command == 0x1A2B or (command, data) == (POWER, b"\x01")):
            self.violations.append(f"acknowledgement requested for command {command:#06x}")
        if (command, data) == (POWER, b"\x02"):
            self.board = self._boot()
        else:
            self.board.write(command, data)
        self.board.locked_from_s = max(self.board.locked_from_s, self._video_from_s)
        self._error = Refused(0, "")
        return b""

"""The firmware of the fake DLPC900: its state, and which commands it refuses."""

import itertools
import math
import struct
from dataclasses import dataclass, replace
from typing import Literal

from labcapture_hardware.base.arrays import Bytes
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.simulated.dlpc900_images import decode_image
from labcapture_hardware.simulated.dlpc900_registers import (
    ABSENT,
    BAD_COMPRESSION,
    BAD_DELAY,
    BAD_NUMBER,
    BAD_PARAMETER,
    BAD_TABLE,
    CROP,
    IDLE,
    MODE,
    ON_THE_FLY,
    PARK,
    PORT,
    POWER,
    RECEIVER,
    REGISTERS,
    SINCE_FIRMWARE,
    SOURCE,
    TABLE,
    UNKNOWN_COMMAND,
    VIDEO,
    VIDEO_PATTERN,
    WHOLE_FRAME,
    WRITE_ONLY,
    WRONG_MODE,
    Entry,
    Refused,
    parse_entry,
    require,
)

_CHANNELS = (1, 0, 2)  # bit planes 0 to 7 are green, 8 to 15 red, and 16 to 23 blue


@dataclass(frozen=True)
class MirrorState:
    """`patterns` come from the board's memory. `idle` flips every mirror, so half of the light passes."""

    showing: Literal["video", "video_pattern", "patterns", "idle", "dark"]
    pattern_us: int = 0
    trigger_out_2: bool = False
    starts_us: tuple[int, ...] = (0,)  # of each pattern within a refresh
    channels: tuple[int, ...] = (_CHANNELS[0],)  # that each shows, of an RGB image


class Board:
    """The firmware's state from boot, when it shows its stored demonstration, until a reset or a power cut."""

    def __init__(self, clock: Clock, firmware: tuple[int, int, int], refresh_hz: float, lock_s: float) -> None:
        self._clock, self._firmware, self._refresh_hz, self._lock_s = clock, firmware, refresh_hz, lock_s
        self.registers = {command: bytes.fromhex(default) for command, (_, default, _) in REGISTERS.items()}
        self.entries: dict[int, Entry] = {}
        self.images: dict[int, Bytes] = {}
        self.hardware_status = 0x61  # as read from a working board: the reserved bit and the abort bit are set
        self.dmd_type = 1
        self.stuck_band = False
        self.locked_from_s = math.inf
        self._port_in_use = 0
        self._running_from_s = -math.inf
        self.mode_changed_s = self.standby_since_s = self._idle_since_s = -math.inf
        self._running_until_s = math.inf
        self._source_written = self._table_configured = False
        self._upload: bytearray | None = None

    def value(self, command: int) -> int:
        return self.registers[command][0]

    @property
    def locked(self) -> bool:
        return self.value(RECEIVER) != 0 and self._clock.now_s() >= self.locked_from_s

    @property
    def running(self) -> bool:
        return self._clock.now_s() < self._running_until_s

    @property
    def started(self) -> bool:
        """In video pattern mode the sequencer takes a while to follow a start."""
        return self.running and self._clock.now_s() >= self._running_from_s

    @property
    def one_pixel_per_mirror(self) -> bool:
        """With the wrong port the source still locks, and half of its width shows."""
        right_port = self._port_in_use == (2 if self.value(RECEIVER) == 2 else 0)
        return right_port and self.registers[CROP].hex() == WHOLE_FRAME

    @property
    def table(self) -> list[Entry]:
        count = int.from_bytes(self.registers[TABLE][:2], "little")
        return [self.entries[index] for index in range(count) if index in self.entries]

    @property
    def mirrors(self) -> MirrorState:
        if self.value(POWER) == 1:
            return MirrorState("idle" if self._clock.now_s() < self.standby_since_s + 120 else "dark")
        if self.value(PARK) or self.value(IDLE):
            return MirrorState("dark" if self.value(PARK) else "idle")
        if self.value(MODE) == VIDEO:
            return MirrorState("video" if self.locked and self.value(SOURCE) & 7 == 0 else "dark")
        if not self.started:
            return MirrorState("dark")
        if not (table := self.table):
            return MirrorState("patterns")
        showing: Literal["video_pattern", "patterns"] = "video_pattern" if self.value(MODE) == 2 else "patterns"
        state = MirrorState(showing, table[0].exposure_us, any(entry.trigger_out_2 for entry in table))
        if showing == "patterns":
            return state
        refresh = [table[0], *itertools.takewhile(lambda entry: not entry.wait, table[1:])]
        starts_us = itertools.accumulate((entry.exposure_us + entry.dark_us for entry in refresh[:-1]), initial=0)
        return replace(state, starts_us=tuple(starts_us), channels=tuple(_CHANNELS[one.plane // 8] for one in refresh))

    def lose_lock(self, until_s: float) -> None:
        self.locked_from_s = max(self.locked_from_s, until_s)
        if self.value(MODE) == VIDEO_PATTERN:  # it must be entered again from video mode
            self._running_until_s, self._source_written = -math.inf, False

    def read(self, command: int) -> bytes:
        major, minor, patch = self._firmware
        match command:
            case 0x1A0A:
                return bytes([self.hardware_status])
            case 0x1A0B:
                return b"\x01"
            case 0x1A0C:
                return bytes([self.value(PARK) | (self.started or self.value(MODE) == VIDEO) << 1 | 0x18 * self.locked])
            case 0x0205:
                return struct.pack("<HBB", patch, minor, major) * 4
            case 0x0206:
                return struct.pack("B32s", self.dmd_type, f"simulated-6500-v{major}.{minor}.{patch}".encode())
        require(command not in WRITE_ONLY, UNKNOWN_COMMAND, "This command cannot be read")
        self._check_allowed(command)
        return self.registers[command]

    def write(self, command: int, data: bytes) -> None:
        self._check_allowed(command)
        modes, default, highest = REGISTERS[command]
        require(data and len(data) == (len(default) // 2 or len(data)), BAD_PARAMETER, "Wrong number of bytes")
        require(data[0] <= highest, BAD_PARAMETER, "Value out of range")
        if self.value(MODE) != VIDEO and command != 0x1A24 and (VIDEO not in modes or command in (MODE, PARK)):
            require(not self.running, WRONG_MODE, "Stop the sequence first")
        self._apply(command, data)
        self.registers[command] = data

    def _check_allowed(self, command: int) -> None:
        known = command in REGISTERS and self._firmware >= SINCE_FIRMWARE.get(command, (0, 0, 0))
        require(known, UNKNOWN_COMMAND, "Invalid command number")
        require(self.value(MODE) in REGISTERS[command][0], WRONG_MODE, "Command not allowed in this mode")

    def _apply(self, command: int, data: bytes) -> None:
        now_s, changed = self._clock.now_s(), data != self.registers[command]
        match command:
            case 0x0200 if changed and data[0] == 1:
                require(not self.running or self.value(MODE) == VIDEO, WRONG_MODE, "Stop the sequence first")
                self.standby_since_s, self.registers[RECEIVER] = now_s, b"\0"
            case 0x0200 if changed:
                self._stick_mirrors()
            case 0x0201 if changed:
                require(data[0] or now_s >= self._idle_since_s + 2.999, WRONG_MODE, "Idle must last three seconds")
                self._idle_since_s = now_s
            case 0x0609 if changed:
                self.stuck_band = self._table_configured = False
                self._lock_again()
            case 0x1A00 | 0x1A01 | 0x1A03:
                if command == PORT and self.locked:
                    return  # it reads back, but takes effect only when the receiver is next switched on
                if command != SOURCE:
                    self._port_in_use = (data[0] if command == PORT else self.value(PORT)) & 3
                if command == RECEIVER:
                    self.locked_from_s = now_s + self._lock_s
                elif changed:
                    self.lose_lock(now_s + self._lock_s)
                self._source_written |= command == SOURCE and self.value(MODE) == VIDEO
            case 0x1A1B:
                self._change_mode(data[0])
            case 0x1A1D | 0x1A1E:
                invert, rising, falling = struct.unpack("<Bhh", data)
                width = rising - falling if invert else falling - rising
                in_range = all(-20 <= delay <= 20_000 for delay in (rising, falling))
                require(in_range and width >= (command == 0x1A1E), BAD_DELAY, "Trigger delays out of range")
            case 0x1A35:
                require(int.from_bytes(data[:2], "little") >= 105, BAD_DELAY, "Trigger delay too short")
            case 0x1A24 if data[0] == 2:
                self._start()
            case 0x1A24:
                self._running_until_s = -math.inf
            case 0x1A30:
                self.entries.clear()
            case 0x1A34:
                self._define(data)
            case 0x1A31:
                count = int.from_bytes(data[:2], "little")
                require(count and all(i in self.entries for i in range(count)), BAD_NUMBER, "Undefined pattern")
                self._table_configured = True
            case 0x1A2A:
                require(self._table_configured, BAD_TABLE, "Configure the table before the upload")
                # The firmware unpacks in place, so an image overwrites those below it.
                self.images = {index: image for index, image in self.images.items() if index > data[0]}
                self._upload = bytearray()
            case 0x1A2B:
                self._load(data)

    def _lock_again(self) -> None:
        self.locked_from_s = max(self.locked_from_s, self._clock.now_s() + self._lock_s)

    def _stick_mirrors(self) -> None:
        self.stuck_band = (4, 0, 0) <= self._firmware <= (5, 0, 0)

    def _change_mode(self, mode: int) -> None:
        if mode == VIDEO_PATTERN:
            ready = self.value(MODE) == VIDEO and self.locked and self._source_written
            require(ready, WRONG_MODE, "Video pattern mode needs video mode first, with its source set and locked")
            self._lock_again()
        require(not self.value(IDLE), WRONG_MODE, "Leave idle mode first")
        self.mode_changed_s, self._running_until_s = self._clock.now_s(), -math.inf
        self._source_written &= mode == VIDEO_PATTERN
        self.entries, self.images, self._table_configured = {}, {}, False
        self._stick_mirrors()

    def _define(self, data: bytes) -> None:
        index, entry = parse_entry(data)
        old = self.entries.get(index)
        if old is None or (old.depth, old.image, old.plane) != (entry.depth, entry.image, entry.plane):
            self.images.clear()
        self.entries[index], self._table_configured = entry, False

    def _load(self, data: bytes) -> None:
        if self._upload is None:
            raise Refused(ABSENT, "No image is being loaded")
        index, total = struct.unpack("<HI", self.registers[0x1A2A])
        size = int.from_bytes(data[:2], "little")
        require(0 < size == len(data) - 2 <= min(504, total - len(self._upload)), BAD_PARAMETER, "Bad chunk size")
        self._upload += data[2:]
        if len(self._upload) == total:
            file, self._upload = bytes(self._upload), None
            try:
                image = decode_image(file)
            except ValueError as error:
                raise Refused(BAD_COMPRESSION, str(error)) from error
            require(image.shape == (1080, 1920, 3), BAD_PARAMETER, "The image is not of the DMD's size")
            self.images[index] = image

    def _start(self) -> None:
        table = self.table
        require(self._table_configured and table, BAD_TABLE, "The pattern table is not configured")
        require(not self.value(IDLE), WRONG_MODE, "Leave idle mode first")
        pass_us = sum(entry.exposure_us + entry.dark_us for entry in table)
        self.hardware_status &= 0x3F
        self._running_from_s = self._clock.now_s() + self._lock_s / 2 * (self.value(MODE) == VIDEO_PATTERN)
        if self.value(MODE) == VIDEO_PATTERN:
            require(self.locked and self._source_written, WRONG_MODE, "The video source was lost")
            require(table[0].wait, BAD_TABLE, "The first pattern must wait for a video frame")
            frame_us = 0
            for entry in table:  # the entries of each frame must end before the next one
                frame_us = frame_us * (not entry.wait) + entry.exposure_us + entry.dark_us
                self.hardware_status |= 0xC0 * (frame_us >= 1e6 / self._refresh_hz)
        if self.value(MODE) == ON_THE_FLY:
            require(all(entry.image in self.images for entry in table), ABSENT, "An image has not been uploaded")
            require(sum(entry.depth for entry in table) <= 400, 8, "More than 400 bit planes")
        to_show = int.from_bytes(self.registers[TABLE][2:], "little")
        self._running_until_s = self._clock.now_s() + pass_us * 1e-6 * to_show / len(table) if to_show else math.inf

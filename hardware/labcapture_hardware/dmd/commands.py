"""The DLPC900's commands as bytes, following TI's programmer's guide (DLPU018) and TI's own C library."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from labcapture_hardware.base.errors import InputError

PLANES_PER_IMAGE = 24
MAX_ENTRIES = 400
CHUNK_BYTES = 504
MAX_TIME_US = 2**24 - 1
MIN_DARK_US = 105
MIN_PULSE_US = 20
MIN_EXPOSURE_US = {1: 105, 2: 304, 3: 394, 4: 823, 5: 1215, 6: 1487, 7: 1998, 8: 4046}


class Command(IntEnum):
    """Every command that we may send. The boot loader's, which can erase the flash, are left out on purpose."""

    ERROR_CODE = 0x0100
    ERROR_TEXT = 0x0101
    POWER = 0x0200
    IDLE = 0x0201
    VERSIONS = 0x0205
    HARDWARE_TYPE = 0x0206
    PARK = 0x0609
    DISPLAY_AREA = 0x1000
    FLIP_LONG_AXIS = 0x1008
    FLIP_SHORT_AXIS = 0x1009
    INPUT_SOURCE = 0x1A00
    RECEIVER = 0x1A01
    PIXEL_FORMAT = 0x1A02
    PORT_AND_CLOCK = 0x1A03
    LED_ENABLE = 0x1A07
    HARDWARE_STATUS = 0x1A0A
    SYSTEM_STATUS = 0x1A0B
    MAIN_STATUS = 0x1A0C
    DISPLAY_MODE = 0x1A1B
    TRIGGER_OUT_1 = 0x1A1D
    TRIGGER_OUT_2 = 0x1A1E
    SEQUENCE = 0x1A24
    IMAGE_START = 0x1A2A
    IMAGE_DATA = 0x1A2B
    INVERT = 0x1A30
    LUT_CONFIGURATION = 0x1A31
    LUT_ENTRY = 0x1A34
    TRIGGER_IN_1 = 0x1A35
    TRIGGER_IN_2 = 0x1A36
    CHANNEL_SWAP = 0x1A37
    GAMMA = 0x1A3B

    @property
    def label(self) -> str:
        return f"{self.name.lower().replace('_', ' ')} (0x{self.value:04X})"


class Power(IntEnum):
    NORMAL = 0
    STANDBY = 1
    RESET = 2


class DisplayMode(IntEnum):
    VIDEO = 0
    PRE_STORED = 1
    VIDEO_PATTERN = 2
    ON_THE_FLY = 3


class Action(IntEnum):
    STOP = 0
    PAUSE = 1
    START = 2


@dataclass(frozen=True)
class Request:
    command: Command
    data: bytes = b""


@dataclass(frozen=True)
class Pattern:
    """One entry of the pattern table (LUT): which bit planes to show, and for how long."""

    exposure_us: int
    depth: int = 8
    dark_us: int = 0
    wait: bool = False  # for trigger in 1 or, in video pattern mode, for the next video frame
    trigger_out_2: bool = True
    leds: int = 0b111  # red, green and blue from the lowest bit up
    image: int = 0
    plane: int = 0

    def __post_init__(self) -> None:
        _require("A pattern's bit depth", self.depth, 1, 8)
        _require(f"The exposure in µs at {self.depth} bits", self.exposure_us, MIN_EXPOSURE_US[self.depth], MAX_TIME_US)
        if self.dark_us:
            _require("A dark time in µs, unless it is 0,", self.dark_us, MIN_DARK_US, MAX_TIME_US)
        _require("A pattern's LED bits", self.leds, 0, 7)
        _require("A pattern's image index", self.image, 0, 17)
        _require("A pattern's first bit plane", self.plane, 0, PLANES_PER_IMAGE - self.depth)


def video_patterns(pattern_us: int, spacing_us: int) -> tuple[Pattern, ...]:
    """The table for one refresh: its green channel or, with a spacing, green, red and blue.

    The last has no dark time of its own, so that the table ends well before the next refresh.
    """
    if not spacing_us:
        return (Pattern(pattern_us, wait=True),)
    dark_us = spacing_us - pattern_us
    return tuple(Pattern(pattern_us, dark_us=dark_us * (at < 16), wait=not at, plane=at) for at in (0, 8, 16))


def setting(command: Command, value: int) -> Request:
    """Any of the commands that take one byte."""
    return Request(command, bytes([value]))


def gamma_off() -> Request:
    return Request(Command.GAMMA, bytes(2))


def whole_frame(width: int, height: int) -> Request:
    """Show all of the video input on all of the mirrors: first column, first row and size, for each of the two."""
    return Request(Command.DISPLAY_AREA, struct.pack("<4H", 0, 0, width, height) * 2)


def trigger_out(output: Literal[1, 2], rising_us: int, falling_us: int, invert: bool = False) -> Request:
    """Delay the edges of a trigger output. On output 2 their difference is the width of the pulse."""
    _require("A trigger's rising delay in µs", rising_us, -20, 20_000)
    _require("A trigger's falling delay in µs", falling_us, -20, 20_000)
    width_us = rising_us - falling_us if invert else falling_us - rising_us
    _require(f"The time in µs between the edges of trigger out {output}", width_us, MIN_PULSE_US * (output - 1), 20_020)
    command = Command.TRIGGER_OUT_1 if output == 1 else Command.TRIGGER_OUT_2
    return Request(command, struct.pack("<Bhh", invert, rising_us, falling_us))


def trigger_in_1(delay_us: int = 105, falling_edge: bool = False) -> Request:
    _require("The delay of trigger in 1 in µs", delay_us, 105, 0xFFFF)
    return Request(Command.TRIGGER_IN_1, struct.pack("<HB", delay_us, falling_edge))


def lut_entry(index: int, pattern: Pattern) -> Request:
    _require("The index of a pattern", index, 0, MAX_ENTRIES - 1)
    clear_afterwards = 1  # as TI's GUI sets it
    options = clear_afterwards | (pattern.depth - 1) << 1 | pattern.leds << 4 | pattern.wait << 7
    exposure, dark = (int(time_us).to_bytes(3, "little") for time_us in (pattern.exposure_us, pattern.dark_us))
    place = pattern.image | pattern.plane << 11
    data = struct.pack("<H3sB3sBH", index, exposure, options, dark, not pattern.trigger_out_2, place)
    return Request(Command.LUT_ENTRY, data)


def lut_configuration(entries: int, patterns_to_show: int = 0) -> Request:
    """`patterns_to_show` counts patterns, not passes; 0 repeats until stopped."""
    _require("The number of patterns", entries, 1, MAX_ENTRIES)
    _require("The number of patterns to show", patterns_to_show, 0, 2**32 - 1)
    return Request(Command.LUT_CONFIGURATION, struct.pack("<HI", entries, patterns_to_show))


def image_start(index: int, total_bytes: int) -> Request:
    return Request(Command.IMAGE_START, struct.pack("<HI", index, total_bytes))


def image_data(chunk: bytes) -> Request:
    return Request(Command.IMAGE_DATA, struct.pack("<H", len(chunk)) + chunk)


def _require(what: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise InputError(f"{what} must be from {lowest:,} to {highest:,}, not {value:,}.")

"""Decoding the DLPC900's identity, status and error codes."""

import struct
from dataclasses import dataclass
from typing import Self

DMD_TYPES = {1: "DLP6500", 2: "DLP9000", 3: "DLP670S", 4: "DLP500YX"}
ERRORS = {
    1: "a batch file has a bad checksum",
    2: "the device failed",
    3: "the command is unknown",
    4: "the controller and the DMD do not match",
    5: "the command is not allowed in the present mode",
    6: "a parameter is invalid",
    7: "the item referred to is absent",
    8: "it is out of memory",
    9: "the image's compression type is invalid",
    10: "the pattern's bit number is out of range",
    11: "the image is not in the flash memory",
    12: "the dark time is out of range",
    13: "the signal delay is out of range",
    14: "the exposure is out of range",
    15: "the pattern number is out of range",
    16: "the pattern table is invalid",
    17: "the image's memory address is out of range",
    255: "it had an internal error",
}


def describe_error(code: int) -> str:
    return f"{ERRORS.get(code, 'it gave no known reason')} (error {code})"


@dataclass(frozen=True)
class BoardInfo:
    dmd: str
    firmware: tuple[int, int, int]
    tag: str

    @classmethod
    def from_replies(cls, versions: bytes, hardware: bytes) -> Self:
        patch, minor, major = struct.unpack_from("<HBB", versions)
        return cls(DMD_TYPES.get(hardware[0], "unknown DMD"), (major, minor, patch), c_string(hardware[1:]))

    @property
    def mirrors_may_stick(self) -> bool:
        """TI's advisory DLPT028: a band of mirrors can stay stuck after a mode change or a wake-up."""
        return (4, 0, 0) <= self.firmware <= (5, 0, 0)

    @property
    def can_park(self) -> bool:
        return self.firmware >= (4, 1, 0)

    def __str__(self) -> str:
        return f"DLPC900 with {self.dmd}, firmware {'.'.join(map(str, self.firmware))} ({self.tag})"


@dataclass(frozen=True)
class Status:
    """The hardware, system and main status bytes."""

    hardware: int
    system: int
    main: int

    @property
    def parked(self) -> bool:
        return bool(self.main & 0x01)

    @property
    def running(self) -> bool:
        return bool(self.main & 0x02)

    @property
    def locked(self) -> bool:
        return bool(self.main & 0x08)

    @property
    def sequencer_error(self) -> bool:
        """The abort bit alone is not a fault: working boards set it after booting and after each stop."""
        return bool(self.hardware & 0x80)

    @property
    def faults(self) -> list[str]:
        """The faults that make the board unusable."""
        found = {
            "it did not initialise": not self.hardware & 0x01,
            "its controller, DMD and firmware do not match": self.hardware & 0x02,
            "the DMD's reset controller has a fault": self.hardware & 0x04,
            "its memory test failed": not self.system & 0x01,
        }
        return [text for text, present in found.items() if present]

    def __str__(self) -> str:
        states = {
            "video locked" if self.locked else "no video lock": True,
            "sequencer running" if self.running else "sequencer stopped": True,
            "mirrors parked": self.parked,
            "video frozen": self.main & 0x04,
            "a buffer swap was forced": self.hardware & 0x08,
            "sequencer error": self.sequencer_error,
        }
        return ", ".join([text for text, present in states.items() if present] + self.faults)


def c_string(data: bytes) -> str:
    return data.partition(b"\0")[0].decode("ascii", "replace").strip()

"""The fake DLPC900's registers, error codes and pattern entries.

The numbers are not shared with the driver, so that a mistake in either one fails the tests. TI does not document
which mistake gives which error code; they are chosen here by their names.
"""

from dataclasses import dataclass

VIDEO, PRE_STORED, VIDEO_PATTERN, ON_THE_FLY = ANY = range(4)
PATTERN = (PRE_STORED, VIDEO_PATTERN, ON_THE_FLY)
FROM_VIDEO = (VIDEO, VIDEO_PATTERN)
UNKNOWN_COMMAND, WRONG_MODE, BAD_PARAMETER, ABSENT = 3, 5, 6, 7
BAD_COMPRESSION, BAD_BIT, BAD_DARK, BAD_DELAY, BAD_EXPOSURE, BAD_NUMBER, BAD_TABLE = 9, 10, 12, 13, 14, 15, 16
SHORTEST_US = (105, 304, 394, 823, 1215, 1487, 1998, 4046)
POWER, IDLE, PARK, SOURCE, RECEIVER, MODE, TABLE = 0x0200, 0x0201, 0x0609, 0x1A00, 0x1A01, 0x1A1B, 0x1A31
CROP, PORT = 0x1000, 0x1A03
WHOLE_FRAME = "0000000080073804" * 2  # first column, first row, width and height, of the input and of the output

# Command: the modes that allow it, its value after booting (hex), and the highest first byte.
REGISTERS = {
    POWER: (ANY, "00", 2),
    IDLE: (PATTERN, "00", 1),
    PARK: (ANY, "00", 1),
    CROP: (FROM_VIDEO, WHOLE_FRAME, 0xFF),
    0x1008: (ANY, "00", 1),
    0x1009: (ANY, "00", 1),
    SOURCE: (FROM_VIDEO, "08", 0x1B),
    RECEIVER: ((VIDEO,), "00", 2),
    0x1A02: (FROM_VIDEO, "00", 2),
    PORT: (FROM_VIDEO, "00", 0x3B),
    0x1A07: (ANY, "08", 0x0F),
    MODE: (ANY, "01", 3),
    0x1A1D: (PATTERN, "0000000000", 1),
    0x1A1E: (PATTERN, "0000001400", 1),
    0x1A24: (PATTERN, "00", 2),
    0x1A2A: ((ON_THE_FLY,), "00" * 6, 17),
    0x1A2B: ((ON_THE_FLY,), "", 0xFF),
    0x1A30: (PATTERN, "00", 1),
    TABLE: (PATTERN, "00" * 6, 0xFF),
    0x1A34: (PATTERN, "00" * 12, 0xFF),
    0x1A35: (PATTERN, "690000", 0xFF),
    0x1A36: (PATTERN, "00", 1),
    0x1A37: (FROM_VIDEO, "08", 0x0B),
    0x1A3B: (ANY, "0000", 1),
}
WRITE_ONLY = (0x1A24, 0x1A2A, 0x1A2B, 0x1A34, 0x1A3B)
SINCE_FIRMWARE = {PARK: (4, 1, 0), 0x1A3B: (6, 0, 0)}


@dataclass(frozen=True)
class Entry:
    exposure_us: int
    dark_us: int
    depth: int
    wait: bool
    trigger_out_2: bool
    image: int
    plane: int


class Refused(Exception):
    def __init__(self, code: int, text: str) -> None:
        self.code, self.text = code, text


def require(condition: object, code: int, text: str) -> None:
    if not condition:
        raise Refused(code, text)


def parse_entry(data: bytes) -> tuple[int, Entry]:
    spans = ((0, 2), (2, 5), (6, 9), (10, 12))
    index, exposure, dark, place = (int.from_bytes(data[a:b], "little") for a, b in spans)
    depth = (data[5] >> 1 & 7) + 1
    entry = Entry(exposure, dark, depth, data[5] >= 0x80, not data[9] & 1, place % 2048, place // 2048)
    require(index < 400, BAD_NUMBER, "Pattern number out of range")
    require(entry.plane + depth <= 24 and not data[9] & 2, BAD_BIT, "Bit planes out of range")
    require(exposure >= SHORTEST_US[depth - 1], BAD_EXPOSURE, "Exposure too short for this bit depth")
    require(dark == 0 or dark >= 105, BAD_DARK, "Dark time too short")
    return index, entry

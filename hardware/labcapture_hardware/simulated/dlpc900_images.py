"""How the fake DLPC900 unpacks an uploaded image: token by token, sharing nothing with the driver's encoder."""

import io

import numpy as np

from labcapture_hardware.base.arrays import Bytes

HEADER_BYTES = 48


def decode_image(file: bytes) -> Bytes:
    """(height, width, 3) bytes in USB order, planes 16-23 first. Raise ValueError if it is malformed."""
    if len(file) < HEADER_BYTES or file[:4] != b"Spld":
        raise ValueError("no image header")
    width, height, size = (int.from_bytes(file[a:b], "little") for a, b in ((4, 6), (6, 8), (8, 12)))
    if size not in (len(file) - HEADER_BYTES, len(file)):  # drivers differ on whether the header counts
        raise ValueError("the header's size is not the file's")
    return decode_body(file[HEADER_BYTES:], width, height, file[25])


def decode_body(body: bytes, width: int, height: int, compression: int) -> Bytes:
    if compression not in (0, 1, 2):
        raise ValueError("unknown compression")
    pixels = _expand(io.BytesIO(body), 3 * width, enhanced=compression == 2) if compression else bytearray(body)
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)


def _expand(stream: io.BytesIO, row_bytes: int, enhanced: bool) -> bytearray:
    def take(size: int) -> bytes:
        if len(taken := stream.read(size)) < size:
            raise ValueError("the image ends early")
        return taken

    def count() -> int:
        first = take(1)[0]
        return first - 128 + 128 * take(1)[0] if enhanced and first >= 128 else first

    pixels = bytearray()
    while True:
        column = len(pixels) % row_bytes
        if repeats := count():
            pixels += (run := take(3) * repeats)
        elif (literals := count()) > 1:
            pixels += (run := take(3 * literals))
        elif literals == 0:
            if column:
                raise ValueError("a row ends early")
            take(0 if enhanced else -stream.tell() % 4)
            continue
        elif enhanced and (copies := count()):
            if (above := len(pixels) - row_bytes) < 0:
                raise ValueError("the first row copies from above")
            pixels += (run := bytes(pixels[above : above + 3 * copies]))
        else:
            return pixels
        if column + len(run) > row_bytes:
            raise ValueError("a run crosses the end of a row")

"""The DLPC900's image file, with TI's enhanced run-length encoding.

All pixels are classified at once as copied from above, repeated or literal. Only the tokens are then indexed.
"""

import struct

import numpy as np
from numpy.typing import NDArray

from labcapture_hardware.base.arrays import Array, Bytes

Planes = NDArray[np.uint32]
Mask = NDArray[np.bool_]

UNCOMPRESSED, ENHANCED_RLE = 0, 2
END_OF_IMAGE = b"\0\1\0"


def image_file(planes: Planes) -> bytes:
    """Header and body for (height, width) pixels whose bit n is plane n. It is compressed only if that saves space."""
    body, compression = encode(planes), ENHANCED_RLE
    if len(body) > 3 * planes.size:
        body, compression = _wire_order(planes.ravel()).tobytes(), UNCOMPRESSED
    height, width = planes.shape
    # The three ones are what TI's code sends; its guide has zeros in two of their places.
    header = struct.pack("<4sHHI8s4x3B2xB18x", b"Spld", width, height, len(body), b"\xff" * 8, 1, compression, 1, 1)
    return header + body


def encode(planes: Planes) -> bytes:
    """The enhanced RLE body. No token crosses a row, and the first row copies nothing."""
    width = planes.shape[1]
    equals_above = np.zeros(planes.shape, bool)
    np.equal(planes[1:], planes[:-1], out=equals_above[1:])
    # Rows that equal the row above are skipped here. In an enlarged image, that is most rows.
    changed = ~equals_above.all(axis=1)
    pixels = planes[changed]
    copied, repeated, equals_left = _classify(pixels, equals_above[changed].ravel())

    begins = repeated & ~equals_left
    payload = _wire_order(pixels.ravel()[begins | ~(copied | repeated)])
    begins[1:] |= (copied[1:] != copied[:-1]) | (repeated[1:] != repeated[:-1])
    begins[::width] = True
    starts = np.flatnonzero(begins)

    # Each skipped row is inserted as one copy token, before the first token of the next changed row.
    places = np.searchsorted(starts, np.cumsum(changed)[~changed] * width)
    lengths = np.insert(np.diff(starts, append=pixels.size), places, width)
    copies, repeats = np.insert(copied[starts], places, True), np.insert(repeated[starts], places, False)
    return _assemble(lengths, copies, repeats, payload).tobytes() + END_OF_IMAGE


def _classify(pixels: Planes, equals_above: Mask) -> tuple[Mask, Mask, Mask]:
    """Flat masks of the pixels to copy, those to repeat, and those that equal their left neighbour."""
    flat, width = pixels.ravel(), pixels.shape[1]
    equals_left = np.zeros(flat.size + 1, bool)
    np.equal(flat[1:], flat[:-1], out=equals_left[1:-1])
    equals_left[::width] = False
    equals_left, equals_right = equals_left[:-1], equals_left[1:]

    # A run of one colour is copied whole or repeated whole: splitting it would only add tokens.
    edges = (equals_right & ~equals_left) | np.roll(equals_left & ~equals_right, 1)
    edges[0] = True
    starts = np.flatnonzero(edges)
    needs_repeat = equals_right[starts] & ~np.logical_and.reduceat(equals_above, starts)
    repeated = np.repeat(needs_repeat, np.diff(starts, append=flat.size))

    copied = equals_above & ~repeated
    copied &= np.roll(copied, 1) | np.roll(copied, -1)  # copying a single pixel takes more bytes than it saves
    return copied, repeated, equals_left


def _assemble(lengths: Array, copies: Mask, repeats: Mask, payload: Bytes) -> Bytes:
    """Tokens are `00 01 n` (copy), `n pixel` (repeat) and `00 n pixels` (literal, of two or more)."""
    literals = ~copies & ~repeats & (lengths > 1)
    long = lengths >= 128
    prefix_bytes = 2 * copies + literals
    token_bytes = prefix_bytes + 1 + long + 3 * np.where(literals, lengths, ~copies)
    ends = np.cumsum(token_bytes)
    firsts = ends - token_bytes
    counts = firsts + prefix_bytes

    body = np.zeros(ends[-1], np.uint8)
    is_payload = np.ones(ends[-1], bool)
    is_payload[firsts] = False
    for places, values in (
        (firsts[copies] + 1, 1),
        (counts, lengths & 127 | long * 128),
        (counts[long] + 1, lengths[long] >> 7),
    ):
        body[places], is_payload[places] = values, False
    body[is_payload] = payload
    return body


def _wire_order(pixels: Planes) -> Bytes:
    """Three bytes per pixel, the highest planes first."""
    source = pixels.astype("<u4", copy=False).view(np.uint8)
    wire = np.empty(3 * pixels.size, np.uint8)
    for place in range(3):  # far quicker than copying rows of three
        wire[place::3] = source[2 - place :: 4]
    return wire

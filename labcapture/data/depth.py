"""12-bit values in 16-bit files, which is how most lab cameras save."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from labcapture.data.images import WHITE_12_BIT, read_image
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding

WHITE_16_BIT = 65535


def white_level(images: Iterable[Array]) -> int:
    """The value that is white in the 16-bit images of one folder: 4095 if no pixel is over it, else 65535.

    Reading stops at the first image that decides it. Images of other types are ignored.
    """
    brightest = 0
    for image in images:
        brightest = max(brightest, int(image.max()) if image.dtype == np.uint16 else 0)
        if brightest > WHITE_12_BIT:
            break
    return WHITE_12_BIT if 0 < brightest <= WHITE_12_BIT else WHITE_16_BIT


def read_or_black(path: Path, page: int | None = None) -> Array:
    """For a builder's `white_level`. It lists an unreadable file later, when it loads it."""
    try:
        return read_image(path, page)
    except InputError:
        return np.zeros((1, 1), np.uint8)


def read_as_12_bit(folder_name: str) -> Finding:
    detail = f"No pixel in the 16-bit files of {folder_name} is over 4095, so 4095 was taken as white."
    remedy = "If they are dark 16-bit images, build an image set from them with 16 bits."
    return Finding(
        "read-as-12-bit", "unclear", "Read as 12-bit", detail, remedy, command="labcapture dataset folder --bits 16"
    )

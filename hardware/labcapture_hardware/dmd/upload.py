"""Preparing images for the board's own memory, to be shown with no video input."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.devices import DMD_SIZE_PX
from labcapture_hardware.dmd.commands import CHUNK_BYTES, PLANES_PER_IMAGE, Pattern
from labcapture_hardware.dmd.layout import centred_box
from labcapture_hardware.dmd.rle import Planes, image_file
from labcapture_hardware.dmd.transport import REPORT_BYTES

MAX_PLANES = 400
MAX_IMAGES = 18
REPORTS_PER_S = 1000  # the highest rate of a full-speed HID endpoint
CHUNK_OVERHEAD_BYTES = 8
SLOW_UPLOAD_S = 10.0


@dataclass(frozen=True)
class Upload:
    """A pattern table with the image files that it refers to. It can be sent any number of times."""

    patterns: tuple[Pattern, ...]
    files: tuple[bytes, ...]

    @property
    def total_bytes(self) -> int:
        return sum(map(len, self.files))

    @property
    def predicted_s(self) -> float:
        """The transfer time at USB's full speed. A change of mode adds about 1 s."""
        data = (len(chunk) + CHUNK_OVERHEAD_BYTES for file in self.files for chunk in chunks(file))
        commands = len(self.patterns) + 2 * len(self.files)  # each takes a report and its reply
        return (sum(math.ceil(size / REPORT_BYTES) for size in data) + 2 * commands) / REPORTS_PER_S

    def __str__(self) -> str:
        text = f"{len(self.patterns)} patterns take {self.total_bytes:,} bytes, or {self.predicted_s:.1f} s over USB."
        slow = self.predicted_s > SLOW_UPLOAD_S
        return f"{text} Video pattern mode shows up to 60 images per second with no upload." if slow else text


def prepare_upload(pictures: Sequence[Array] | Array, pattern: Pattern, mirrors_per_pixel: int = 1) -> Upload:
    """Pack and encode 2-D images, each enlarged, centred on black and shown as `pattern` says.

    Their values are integers below 2 ** `pattern.depth`. Booleans are accepted for a depth of 1.
    """
    per_image = PLANES_PER_IMAGE // pattern.depth
    max_count = min(MAX_PLANES // pattern.depth, MAX_IMAGES * per_image)
    if not 1 <= len(pictures) <= max_count:
        cause = f"The DMD holds 1 to {max_count} images of {pattern.depth} bits, not {len(pictures)}."
        raise InputError(cause, "Upload them in parts, or use video pattern mode.")
    places = (divmod(index, per_image) for index in range(len(pictures)))
    groups = (pictures[first : first + per_image] for first in range(0, len(pictures), per_image))
    return Upload(
        tuple(replace(pattern, image=image, plane=slot * pattern.depth) for image, slot in places),
        tuple(image_file(pack(group, pattern.depth, mirrors_per_pixel)) for group in groups),
    )


def pack(images: Sequence[Array] | Array, depth: int, mirrors_per_pixel: int = 1) -> Planes:
    """One frame of the DMD that holds the images in successive bit planes, from plane 0 up."""
    planes = np.zeros(DMD_SIZE_PX[::-1], np.uint32)
    for slot, image in enumerate(map(np.asarray, images)):
        if image.ndim != 2 or image.dtype.kind not in "biu":
            raise InputError(f"An image must be a 2-D array of integers, not {image.dtype} of shape {image.shape}.")
        x, y, width, height = centred_box(image.shape, mirrors_per_pixel)
        if image.min() < 0 or int(image.max()) >= 2**depth:
            cause = f"An image has values {image.min()} to {image.max()}, but {depth} bits hold 0 to {2**depth - 1}."
            raise InputError(cause, "Scale or threshold it first.")
        rows = image.astype(np.uint32) << slot * depth
        if mirrors_per_pixel > 1:
            rows = rows.repeat(mirrors_per_pixel, axis=1)
        for offset in range(mirrors_per_pixel):
            planes[y + offset : y + height : mirrors_per_pixel, x : x + width] |= rows
    return planes


def chunks(file: bytes) -> Iterator[bytes]:
    return (file[at : at + CHUNK_BYTES] for at in range(0, len(file), CHUNK_BYTES))

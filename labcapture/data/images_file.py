"""A set's `images.npy`, as a memory map."""

import errno
import math
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from labcapture.data.images import MAX_PIXELS
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError, LabError

MAKE_AGAIN = "Make or copy the set again."


def map_images(path: Path) -> Array:
    """Read-only. The file is released when the last view of it is dropped."""
    try:
        with path.open("rb") as file:
            first = np.lib.format.read_magic(file) == (1, 0)
            shape, _, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(
                file
            )
            # Windows reports a file that is too short as a lack of memory.
            if path.stat().st_size < file.tell() + math.prod(shape) * dtype.itemsize:
                raise ValueError("it is shorter than its header says")
        images: Array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}).", MAKE_AGAIN) from None
    if images.ndim < 3 or images.shape[3:] not in ((), (3,)) or not images.size:
        raise InputError(f"{path} has the shape {images.shape}.", "A set holds (N, H, W) or (N, H, W, 3).")
    if images.dtype not in (np.uint8, np.uint16) and images.dtype.kind != "f":
        raise InputError(f"{path} holds {images.dtype}.", "A set holds uint8, uint16 or floats.")
    if images.shape[1] * images.shape[2] > MAX_PIXELS:
        raise InputError(f"The images in {path} are larger than the limit of {MAX_PIXELS:,} pixels.")
    return images


@contextmanager
def new_images(path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[Array]:
    """Yield the array to fill. Its space is reserved, since a write to a map on a full disk kills the process."""
    images = np.lib.format.open_memmap(path, "w+", dtype, shape)
    with unmapped_after(images):
        if hasattr(os, "posix_fallocate"):  # Windows reserves the space itself
            try:
                with path.open("r+b") as file:
                    os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    cause = f"The set needs {images.nbytes / 1e9:,.1f} GB, and its disk is full."
                    raise LabError(cause, "Free some space, or choose another disk.") from error
        yield images


def store_image(images: Array, index: int, image: Array) -> None:
    """As `images[index] = image` for the array of `new_images`, but five times as fast: a map faults on each page."""
    mapped = cast(np.memmap[Any, Any], images)
    with Path(str(mapped.filename)).open("r+b") as file:
        file.seek(mapped.offset + index * mapped.strides[0])
        file.write(np.ascontiguousarray(image, mapped.dtype).reshape(mapped.shape[1:]).data)


@contextmanager
def unmapped_after(images: np.memmap[Any, Any]) -> Iterator[None]:
    """Windows cannot move a mapped file. Other systems keep the map open, so remaining views stay valid."""
    try:
        yield
        images.flush()
    finally:
        if os.name == "nt":
            cast(mmap.mmap, images.base).close()

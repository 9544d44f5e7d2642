"""Exporting a set as ordinary image files."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import tifffile

from labcapture.data.images import from_unit, is_clipped
from labcapture.data.imageset import FOLDER_MARKER, ImageSet, open_set
from labcapture.data.provenance import write_provenance
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import result_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import write_table

LISTING = "files.csv"
_MARKER = f"images/{FOLDER_MARKER}"  # not files.csv, which a user's own folder might also contain

_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # device names on Windows
_MAX_NAME_BYTES = 120


def export_set(
    dataset: Path | str,
    out: Path | str,
    *,
    file_format: Literal["png", "tiff"] = "png",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> int:
    """Write `out/images/ID.png` or `.tif` for each image, with `files.csv` and the provenance. Return the count.

    TIFF keeps every value. PNG keeps integers, and stores floats as 16 bits, clipped to 0 to 1.
    """
    dataset, out, progress = Path(dataset), Path(out), progress or Progress()
    if file_format not in ("png", "tiff"):
        raise InputError(f"A set is exported as png or tiff, not as {file_format}.")
    images = open_set(dataset)
    images.refuse_images_in(out)
    names = [f"images/{name}.{file_format[:3]}" for name in _file_names(images.ids)]
    with result_folder(out, _MARKER, overwrite, [dataset]) as scratch:
        (scratch / "images").mkdir()
        written = map_in_threads(lambda index: _write(images, index, scratch / names[index]), range(len(images)))
        clipped = sum(progress.track(written, "Writing images", len(images)))
        columns = images.columns | {"file": names}
        write_table(scratch / LISTING, list(columns), zip(*columns.values(), strict=True))
        write_provenance(scratch / _MARKER, images.provenance)
    if clipped:
        progress.note(f"{clipped:,} images had pixels outside 0 to 1, which PNG clips. --format tiff keeps them.")
    return len(images)


def _file_names(ids: list[str]) -> Iterator[str]:
    """Each id, or a substitute if it is not a valid and unique file name on every file system."""
    taken = set()
    for name in ids:
        safe = _UNSAFE.sub("_", name).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        if safe != name or _RESERVED.fullmatch(safe) or safe.casefold() in taken:
            safe = f"{safe.replace('.', '_')}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        taken.add(safe.casefold())
        yield safe


def _write(images: ImageSet, index: int, path: Path) -> bool:
    """Return whether pixels were clipped."""
    image = images.raw(index)
    if path.suffix == ".tif":
        tifffile.imwrite(path, image, photometric="rgb" if image.ndim == 3 else "minisblack")
        return False
    levels = from_unit(image, np.uint16) if image.dtype.kind == "f" else image
    path.write_bytes(cv2.imencode(".png", levels[..., ::-1] if levels.ndim == 3 else levels)[1].tobytes())
    return image.dtype.kind == "f" and is_clipped(image)

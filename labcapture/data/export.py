"""Exporting a set as ordinary image files."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import tifffile

from labcapture.data.exported import FOLDER_MARKER, LISTING, Exported, file_digest
from labcapture.data.images import from_unit, is_clipped
from labcapture.data.imageset import ImageSet, StoredSet, open_set
from labcapture.data.provenance import SetFile, now
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import WRITTEN, refuse_existing_folder, result_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import write_settings
from labcapture_hardware.base.tables import read_table, write_table

_MARKER = f"images/{FOLDER_MARKER}"  # not files.csv, which a user's own folder might also contain

_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # device names on Windows
_MAX_NAME_BYTES = 120
_MAX_CLIPPED = 0.01  # of an image's light, for PNG to be the default
_ROUNDING = 1e-4


def export_set(
    dataset: Path | str,
    out: Path | str,
    *,
    file_format: Literal["png", "tiff"] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> int:
    """Write `out/images/ID.png` or `.tif` for each image, with `files.csv` and the provenance. Return the count.

    TIFF keeps every value. PNG keeps integers, and stores floats as 16 bits, clipped to 0 to 1. The default is PNG,
    unless that would change an image's light by over 1%, as clipping the noise around a small dot does.
    """
    dataset, out, progress = Path(dataset), Path(out), progress or Progress()
    if file_format not in ("png", "tiff", None):
        raise InputError(f"A set is exported as png or tiff, not as {file_format}.")
    with open_set(dataset) as images:
        images.refuse_images_in(out)
        images.check_depth()
        refuse_existing_folder(out, _MARKER, overwrite, [dataset])
        rows = [images.rows(index) for index in range(len(images))]
        clipped = 0.0 if file_format == "tiff" else _most_clipped(images, progress)
        if file_format is None and clipped > _MAX_CLIPPED:
            file_format, clipped = "tiff", 0.0
            progress.note("The files are TIFF, since PNG cannot hold this set's values below 0 or above 1.")
        names = [f"{name}.{(file_format or 'png')[:3]}" for name in _file_names(images.ids)]
        findings = carried(images.provenance.findings, _clipping_findings(clipped))
        with result_folder(out, _MARKER, overwrite, [dataset], _version_1_files(out)) as scratch:
            folder = scratch / "images"
            folder.mkdir()
            written = map_in_threads(lambda index: _write(images, index, folder / names[index]), range(len(images)))
            digests = list(progress.track(written, "Writing images", len(images)))
            Exported(rows, names, digests, images.origin if images.is_derived else None).save(folder)
            columns = images.columns | {"file": [f"images/{name}" for name in names]}
            write_table(scratch / LISTING, list(columns), zip(*columns.values(), strict=True))
            kept = {"findings": findings, "created": images.provenance.created or now()}
            write_settings(scratch / _MARKER, SetFile(**dict(images.provenance) | kept))
    for finding in findings:
        progress.note(str(finding))
    return len(images)


def _most_clipped(images: ImageSet, progress: Progress) -> float:
    """The largest share of an image's light that PNG would add or remove."""
    if isinstance(images, StoredSet) and images.raw(0).dtype.kind != "f":
        return 0.0

    def clipped(index: int) -> float:
        image = images.finite(index)
        if image.dtype.kind != "f" or not is_clipped(image):
            return 0.0
        return float(np.abs(image - np.clip(image, 0, 1)).mean() / max(abs(image.mean()), _ROUNDING))

    return max(progress.track(map_in_threads(clipped, range(len(images))), "Checking the range", len(images)))


def _clipping_findings(clipped: float) -> list[Finding]:
    detail = f"Exporting as PNG clipped pixels to 0 to 1, which changed an image's light by up to {clipped:.2%}."
    remedy = "For measurements, export the set as TIFF."
    finding = Finding(
        "png-clipped", "warning", "Clipped", detail, remedy, command="--format tiff", value=100 * clipped, unit="%"
    )
    return [finding] if clipped else []


def _version_1_files(out: Path) -> list[Path]:
    """The images of an older export, which only its `files.csv` lists."""
    if (out / WRITTEN).exists() or not (out / _MARKER).exists() or not (out / LISTING).exists():
        return []
    listed = set(read_table(out / LISTING, "id").texts("file"))
    return [path for path in (out / "images").iterdir() if f"images/{path.name}" in listed and not path.is_symlink()]


def _file_names(ids: list[str]) -> Iterator[str]:
    """Each id, or a substitute if it is not a valid and unique file name on every file system."""
    taken = set()
    for name in ids:
        safe = _UNSAFE.sub("_", name).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        if safe != name or _RESERVED.fullmatch(safe) or safe.casefold() in taken:
            safe = f"{safe.replace('.', '_')}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        taken.add(safe.casefold())
        yield safe


def _write(images: ImageSet, index: int, path: Path) -> str:
    """Return the file's digest."""
    image = images.raw(index)
    if path.suffix == ".tif":
        tifffile.imwrite(path, image, photometric="rgb" if image.ndim == 3 else "minisblack")
    else:
        levels = from_unit(image, np.uint16) if image.dtype.kind == "f" else image
        path.write_bytes(cv2.imencode(".png", levels[..., ::-1] if levels.ndim == 3 else levels)[1].tobytes())
    return file_digest(path)

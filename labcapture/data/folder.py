"""A source set from a folder of images."""

from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from labcapture.data.build import BuildSummary, ImageFormat, Skipped, SourceImage, write_source_set
from labcapture.data.images import SUFFIXES, WHITE_12_BIT, is_deep, list_files, read_image
from labcapture.data.imageset import MARKER, refuse_too_many
from labcapture.data.listing import Entry, entries_of, rows_of
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import refuse_existing_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_UNREADABLE = "unreadable or too large"


def build_folder_set(
    folder: Path | str,
    out: Path | str,
    *,
    size_px: int = 256,
    color: bool = False,
    bits: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> BuildSummary:
    """Build an image set from all images under `folder`, resized and split. Sub-folder names become labels.

    `bits` says how many bits of the 16-bit files are used. By default that is 12 if no pixel in any of them is
    over 4095, and 16 otherwise. The set is 16-bit if any file has more than 8.
    """
    folder, out, progress = Path(folder), Path(out), progress or Progress()
    if bits is not None and not 9 <= bits <= 16:
        raise InputError(f"A 16-bit file can hold 9 to 16 bits, not {bits}.")
    refuse_existing_folder(out, MARKER, overwrite, [folder])
    if (folder / MARKER).exists():
        raise InputError(f"{folder} is already an image set.", "Use it, or export it first.", "labcapture export set")
    entries, deep, skipped = _scan(folder, progress)
    rows = rows_of(entries)
    form = ImageFormat(size_px, color, np.uint16 if deep else np.uint8)
    white = 2**bits - 1 if bits else _white_level(deep, progress)
    dim: list[str] = []
    loaded = map_in_threads(partial(_load, form, white, dim), zip(entries, rows, strict=True))
    items = chain(progress.track(loaded, "Resizing images", len(entries)), skipped)
    details = {"made by": "dataset folder", "from": str(folder)}
    summary = write_source_set(
        out, items, len(entries), form, seed=seed, details=details, overwrite=overwrite, inputs=[folder]
    )
    return replace(summary, notes=_depth_notes(white, dim) if bits is None else [])


def _scan(folder: Path, progress: Progress) -> tuple[list[Entry], list[Entry], list[Skipped]]:
    """Return all images, those with more than 8 bits, and the skipped files."""
    files = list_files(folder, recursive=True)
    if not files:
        raise InputError(f"{folder} holds no images.")
    refuse_too_many(len(files), folder)
    entries, deep, skipped = [], [], []
    for path in progress.track(files, "Listing images", len(files)):
        if path.suffix.lower() not in SUFFIXES:
            skipped.append(Skipped(path.relative_to(folder).as_posix(), "not of a known image type"))
            continue
        try:
            found = entries_of(path, folder)
            deep += found if is_deep(path) else []
            entries += found
        except InputError as error:
            skipped.append(Skipped(path.relative_to(folder).as_posix(), _UNREADABLE, error.cause))
    return entries, deep, skipped


def _white_level(deep: list[Entry], progress: Progress) -> int:
    brightest = 0
    for peak in progress.track(map_in_threads(_peak, deep), "Checking the bit depth", len(deep)):
        brightest = max(brightest, peak)
        if brightest > WHITE_12_BIT:
            break
    return WHITE_12_BIT if 0 < brightest <= WHITE_12_BIT else 65535


def _peak(entry: Entry) -> int:
    try:
        image = read_image(entry.path, entry.page)
    except InputError:
        return 0  # it is listed as skipped when it is loaded
    return int(image.max()) if image.dtype == np.uint16 else 0


def _load(form: ImageFormat, white: int, dim: list[str], job: tuple[Entry, dict[str, str]]) -> SourceImage | Skipped:
    entry, row = job
    try:
        image = read_image(entry.path, entry.page)
    except InputError as error:
        return Skipped(entry.source, _UNREADABLE, error.cause)
    if image.dtype == np.uint16:
        if 0 < image.max() <= WHITE_12_BIT:
            dim.append(entry.source)
        image = np.divide(image, white, dtype=np.float32)
    if image.dtype.kind == "f" and not -1e-3 <= image.min() <= image.max() <= 1 + 1e-3:
        return Skipped(entry.source, "with pixels below black or above white", f"{image.min():g} to {image.max():g}")
    return SourceImage(row, row["id"], form.convert(image))


def _depth_notes(white: int, dim: list[str]) -> list[str]:
    if white == WHITE_12_BIT:
        return ["No pixel is over 4095, so the files were read as 12-bit. In the terminal, --bits 16 overrides this."]
    if dim:
        return [
            f"{len(dim):,} of the 16-bit files, such as {min(dim)}, have no pixel over 4095 and stay dark. "
            "If they are 12-bit, put them in a separate folder."
        ]
    return []

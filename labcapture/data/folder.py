"""A source set from a folder of images."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from labcapture.data.build import BuildSummary, Format, Picture, Skipped, write_source_set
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
    """Resize every image under `folder`, and split them. The name of a sub-folder is its images' label.

    `bits` says how many bits of the 16-bit files are used. By default that is 12 if no pixel in any of them is
    over 4095, and 16 otherwise. The set is 16-bit if any file has more than 8.
    """
    folder, out, progress = Path(folder), Path(out), progress or Progress()
    if bits is not None and not 9 <= bits <= 16:
        raise InputError(f"A 16-bit file can hold 9 to 16 bits, not {bits}.")
    refuse_existing_folder(out, MARKER, overwrite, [folder])
    if (folder / MARKER).exists():
        raise InputError(f"{folder} is an image set already.", "Use it as it is, or `labcapture export set` first.")
    entries, deep, skipped = _survey(folder, progress)
    rows = rows_of(entries)
    form = Format(size_px, color, np.uint16 if deep else np.uint8)
    white = 2**bits - 1 if bits else _white_level(deep, progress)
    dim: list[str] = []

    def items() -> Iterator[Picture | Skipped]:
        loaded = map_in_threads(partial(_load, form, white, dim), zip(entries, rows, strict=True))
        yield from progress.track(loaded, "Resizing images", len(entries))
        yield from skipped

    details = {"made by": "dataset folder", "from": str(folder)}
    summary = write_source_set(
        out, items(), len(entries), form, seed=seed, details=details, overwrite=overwrite, inputs=[folder]
    )
    return replace(summary, notes=_depth_notes(white, dim) if bits is None else [])


def _survey(folder: Path, progress: Progress) -> tuple[list[Entry], list[Entry], list[Skipped]]:
    """All images, those of them with more than 8 bits, and the other files."""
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


def _load(form: Format, white: int, dim: list[str], job: tuple[Entry, dict[str, str]]) -> Picture | Skipped:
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
    return Picture(row, row["id"], form.convert(image))


def _depth_notes(white: int, dim: list[str]) -> list[str]:
    if white == WHITE_12_BIT:
        return ["No 16-bit file has a pixel over 4095, so they were read as 12-bit. If they are only dark: --bits 16."]
    if dim:
        return [
            f"{len(dim):,} of the 16-bit files, such as {min(dim)}, have no pixel over 4095 and stay dark. "
            "If they are 12-bit, put them in a folder of their own."
        ]
    return []

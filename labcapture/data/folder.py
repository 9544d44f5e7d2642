"""A source set from a folder of images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from labcapture.data.build import BuildSummary, ImageFormat, Skipped, SourceImage, no_usable_image, write_source_set
from labcapture.data.copies import SPLIT_CODES
from labcapture.data.depth import WHITE_16_BIT, read_as_12_bit, read_or_black, white_level
from labcapture.data.exported import FOLDER_MARKER, IDENTITY, images_folder
from labcapture.data.images import SUFFIXES, WHITE_12_BIT, count_channels, is_deep, list_files, read_image
from labcapture.data.imageset import MARKER, refuse_other_kind, refuse_too_many
from labcapture.data.label_tables import with_labels
from labcapture.data.listing import Entry, entries_of, listing_of
from labcapture.data.manifest import COLUMNS
from labcapture.data.splits import split_named
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import refuse_existing_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_UNREADABLE = "unreadable or too large"


def build_folder_set(
    folder: Path | str,
    out: Path | str,
    *,
    labels: Path | str | Sequence[Path | str] = (),
    label_column: str | None = None,
    size_px: int = 256,
    color: bool = False,
    bits: int | None = None,
    seed: int = 0,
    resplit: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> BuildSummary:
    """Build an image set from all images under `folder`, resized and split. Sub-folder names become labels.

    Sub-folders named train, val or test give the splits, unless `resplit` asks to assign them again.
    Each column of the tables in `labels` joins the manifest, and `label_column` becomes the label.
    `bits` says how many bits of the 16-bit files are used. By default that is 12 if no pixel in any of them is
    over 4095, and 16 otherwise. The set is 16-bit if any file has more than 8.
    """
    folder, out, progress = Path(folder), Path(out), progress or Progress()
    if bits is not None and not 9 <= bits <= 16:
        raise InputError(f"A 16-bit file can hold 9 to 16 bits, not {bits}.")
    tables = [Path(labels)] if isinstance(labels, Path | str) else list(map(Path, labels))
    refuse_existing_folder(out, MARKER, overwrite, [folder, *tables])
    if (folder / MARKER).exists():
        raise InputError(f"{folder} is already an image set.", "Use it, or export it first.", "labcapture export set")
    refuse_other_kind(out, "source")
    entries, deep, skipped = _scan(images_folder(folder), tables, progress)
    listing = listing_of(entries, images_folder(folder))
    if not entries:
        raise no_usable_image(skipped)
    progress.start("Reading the labels")
    labelled = with_labels(listing, tables, label_column, resplit)
    rows = labelled.rows
    form = ImageFormat(size_px, color, np.uint16 if deep else np.uint8)
    guessed = bits is None and not listing.exported
    white = _white_level(deep, progress) if guessed else 2 ** (bits or 16) - 1
    dim: list[str] = []
    jobs = zip(listing.entries, rows, listing.photographs, strict=True)
    loaded = map_in_threads(partial(_load, form, white, dim), jobs)
    items = chain(progress.track(loaded, "Resizing images", len(rows)), skipped)
    findings = [read_as_12_bit(folder.resolve().name)] if guessed and white == WHITE_12_BIT else []
    inherited = tuple(one for one in listing.provenance.findings if not (resplit and one.code in SPLIT_CODES))
    named = ", ".join(path.name for path in tables)
    summary = write_source_set(
        out,
        items,
        len(rows),
        form,
        seed=seed,
        details={"made by": "dataset folder", "from": str(folder)} | ({"labels": named} if tables else {}),
        overwrite=overwrite,
        inputs=[folder],
        progress=progress,
        findings=[*findings, *labelled.findings],
        parent=listing.provenance.model_copy(update={"findings": inherited}),
    )
    notes = _dim_notes(dim) if guessed and white == WHITE_16_BIT else []
    notes += [*labelled.notes, *summary.notes, *_label_notes(listing.rows), *_channel_notes(entries, color)]
    return replace(summary, notes=notes)


def label_choices(folder: Path, tables: list[Path], progress: Progress) -> list[str]:
    """The columns that `label_column` could make the label, in place of the one that the set would have."""
    entries, _, skipped = _scan(images_folder(folder), tables, progress)
    if not entries:
        raise no_usable_image(skipped)
    rows = with_labels(listing_of(entries, images_folder(folder)), tables, None, resplit=True).rows
    return [name for name in rows[0] if name not in COLUMNS and any(row[name] != row["label"] for row in rows)]


def _scan(folder: Path, tables: list[Path], progress: Progress) -> tuple[list[Entry], list[Entry], list[Skipped]]:
    """Return all images, those with more than 8 bits, and the skipped files."""
    files = list_files(folder, recursive=True)
    if not files:
        raise InputError(f"{folder} holds no images.")
    refuse_too_many(len(files), folder)
    entries, deep, skipped = [], [], []
    for path in progress.track(files, "Listing images", len(files)):
        if path.parent == folder and path.name in (FOLDER_MARKER, IDENTITY):
            continue
        if path.suffix.lower() not in SUFFIXES:
            if path.resolve() not in map(Path.resolve, tables):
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
    images = map_in_threads(lambda entry: read_or_black(entry.path, entry.page), deep)
    return white_level(progress.track(images, "Checking the bit depth", len(deep)))


def _load(
    form: ImageFormat, white: int, dim: list[str], job: tuple[Entry, dict[str, str], str]
) -> SourceImage | Skipped:
    entry, row, photograph = job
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
    return form.source_image(row, photograph, image)


def _dim_notes(dim: list[str]) -> list[str]:
    if not dim:
        return []
    return [
        f"{len(dim):,} of the 16-bit files, such as {min(dim)}, have no pixel over 4095 and stay dark. "
        "If they are 12-bit, put them in a separate folder."
    ]


def _label_notes(rows: list[dict[str, str]]) -> list[str]:
    labels = sorted(label for label in {row["label"] for row in rows} if split_named(label))
    return [f"The folder {label!r} was read as a label, not as a split, since it is among labels." for label in labels]


def _channel_notes(entries: list[Entry], color: bool) -> list[str]:
    """Only the first file is opened again."""
    channels = count_channels(entries[0].path)
    if channels == 1 or (channels == 3 and color):
        return []
    return [f"The {channels} channels of each composite, such as {entries[0].source}, were averaged to one grey image."]

"""Exporting a set as ordinary image files, with a data card and checksums. `labcapture.publish` adds the PSF."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import tifffile

from labcapture.data.card import CARD, CHECKSUMS, PSF_FILE, Background, Card
from labcapture.data.class_folders import ClassFolders
from labcapture.data.exported import FOLDER_MARKER, LISTING, Exported, file_digest
from labcapture.data.file_names import file_names
from labcapture.data.images import write_png
from labcapture.data.imageset import ImageSet, Shape, open_set
from labcapture.data.lab_record import flat_files
from labcapture.data.pixels import from_unit, is_clipped, to_unit
from labcapture.data.provenance import SetFile, now
from labcapture.data.public import public_provenance
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import WRITTEN, refuse_existing_folder, result_folder, written_files
from labcapture.runtime.scratch import files_in
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import write_settings
from labcapture_hardware.base.tables import read_table, write_table

_MARKER = f"images/{FOLDER_MARKER}"  # not files.csv, which a user's own folder might also contain

_MAX_CLIPPED = 0.01  # of an image's light, for PNG to be the default
_ROUNDING = 1e-4


class _Levels(NamedTuple):
    shape: Shape
    is_8_bit: bool
    peak: float
    clipped: float  # the share of the light that PNG would add or remove


def export_set(
    dataset: Path | str,
    out: Path | str,
    *,
    file_format: Literal["png", "tiff"] | None = None,
    licence: str = "",
    overwrite: bool = False,
    progress: Progress | None = None,
    find: Callable[[ImageSet, Progress], Background] = lambda images, _: Background(images.provenance),
) -> int:
    """As `labcapture.api.export_set`, which passes a `find` that can read runs and optics."""
    dataset, out, progress = Path(dataset), Path(out), progress or Progress()
    if file_format not in ("png", "tiff", None):
        raise InputError(f"A set is exported as png or tiff, not as {file_format}.")
    with open_set(dataset) as images:
        images.refuse_images_in(out)
        images.check_depth()
        refuse_existing_folder(out, _MARKER, overwrite, [dataset])
        if (out / CARD).exists() and out / CARD not in written_files(out):
            raise InputError(f"{out / CARD} is your own, and the data card would replace it.", "Rename it.")
        rows, count = [images.rows(index) for index in range(len(images))], len(images)
        checked = map_in_threads(lambda index: _levels(images, index, file_format != "tiff"), range(count))
        levels = list(progress.track(checked, "Checking the range", count))
        clipped = max(one.clipped for one in levels)
        if file_format is None and clipped > _MAX_CLIPPED:
            file_format, clipped = "tiff", 0.0
            progress.note("The files are TIFF, since PNG cannot hold this set's values below 0 or above 1.")
        names = [f"{name}.{(file_format or 'png')[:3]}" for name in file_names(images.ids)]
        findings = carried(images.provenance.findings, _clipping_findings(clipped))
        kept = {"findings": findings, "created": images.provenance.created or now()}
        provenance, background = public_provenance(images.provenance.model_copy(update=kept)), find(images, progress)
        background = replace(background, source=background.source and public_provenance(background.source))
        listed = [row | {"file": f"images/{name}"} for row, name in zip(rows, names, strict=True)]
        folders = ClassFolders(listed, None if all(one.is_8_bit for one in levels) else max(one.peak for one in levels))
        card = Card(dataset.resolve().name, provenance, folders, {one.shape for one in levels}, background, licence)
        with result_folder(out, _MARKER, overwrite, [dataset], _version_1_files(out)) as scratch:
            digests = _write_images(scratch, images, folders, progress)
            Exported(rows, names, digests, images.origin if images.is_derived else None).save(scratch / "images")
            write_table(scratch / LISTING, list(listed[0]), (list(row.values()) for row in listed))
            write_settings(scratch / _MARKER, SetFile(**dict(provenance)))
            for file in flat_files(dataset):
                shutil.copyfile(file, scratch / file.name)
            if background.psf is not None:
                np.save(scratch / PSF_FILE, np.asarray(background.psf, np.float32))
            (scratch / CARD).write_bytes(str(card).encode(errors="replace"))
            _write_checksums(scratch, progress)
    for note in filter(None, [card.depth_note, *map(str, findings)]):
        progress.note(note)
    return count


def _levels(images: ImageSet, index: int, may_be_png: bool) -> _Levels:
    image = images.finite(index) if may_be_png else np.nan_to_num(images.raw(index), posinf=0, neginf=0)
    clipped = 0.0
    if may_be_png and image.dtype.kind == "f" and is_clipped(image):
        clipped = float(np.abs(image - np.clip(image, 0, 1)).mean() / max(abs(image.mean()), _ROUNDING))
    return _Levels(image.shape, image.dtype == np.uint8, max(float(to_unit(image.max())), 0), clipped)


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


def _write_images(export: Path, images: ImageSet, folders: ClassFolders, progress: Progress) -> list[str]:
    """Return the digest of each file in `images/`."""
    (export / "images").mkdir()
    copies = folders.prepare(export)

    def write(index: int) -> str:
        image, path = images.raw(index), export / folders.rows[index]["file"]
        _write_exactly(path, image)
        folders.write(copies[index], image, path)
        return file_digest(path)

    return list(progress.track(map_in_threads(write, range(len(images))), "Writing images", len(images)))


def _write_exactly(path: Path, image: Array) -> None:
    if path.suffix == ".tif":
        tifffile.imwrite(path, image, photometric="rgb" if image.ndim == 3 else "minisblack")
    else:
        write_png(path, from_unit(image, np.uint16) if image.dtype.kind == "f" else image)


def _write_checksums(export: Path, progress: Progress) -> None:
    names = sorted(files_in(export))
    lines = map_in_threads(lambda name: f"{hashlib.sha256((export / name).read_bytes()).hexdigest()}  {name}\n", names)
    (export / CHECKSUMS).write_bytes("".join(progress.track(lines, "Writing checksums", len(names))).encode())

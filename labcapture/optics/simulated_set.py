"""Rendering every image of a set with a model of the optics, and storing the results."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
import tifffile

from labcapture.data.images import from_unit, is_clipped, list_images, to_unit
from labcapture.data.imageset import FOLDER_MARKER, FolderSet, ImageSet, create_set
from labcapture.data.provenance import Provenance, write_provenance
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import result_folder
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

LARGE_SET_BYTES = 2 << 30
_BATCH_PIXELS = 1 << 20
_STAGE = "Simulating"

Depth = Literal["auto", "float32", "uint16"]


@dataclass(frozen=True)
class Renderer:
    """`render` takes and returns one float32 image, on any thread. `provenance` is called after `render`."""

    render: Callable[[Floats], Floats]
    provenance: Callable[[], Provenance]
    bounded: bool = False  # grey input from 0 to 1 gives output from 0 to 1


class _MixedShapes(Exception):
    pass


def write_simulation(
    source: ImageSet, out: Path, model: Renderer, depth: Depth, overwrite: bool, inputs: list[Path], progress: Progress
) -> None:
    """Write an image set with the source's manifest, or a folder of float32 TIFFs if the results differ in shape."""
    if not (isinstance(source, FolderSet) and (out / FOLDER_MARKER).exists()):  # a folder is replaced by a folder
        with suppress(_MixedShapes):
            _write_set(source, out, model, depth, overwrite, inputs, progress)
            return
        progress.note(f"The images differ in size or colour, so {out} will be a folder of TIFF files.")
    _write_folder(source, out, model, overwrite, inputs, progress)


def _write_set(
    source: ImageSet, out: Path, model: Renderer, depth: Depth, overwrite: bool, inputs: list[Path], progress: Progress
) -> None:
    shape = _render(source, 0, model).shape
    if len(source) > 1 and _render(source, len(source) - 1, model).shape != shape:
        raise _MixedShapes
    is_large = 4 * len(source) * math.prod(shape) > LARGE_SET_BYTES
    stays_in_range = model.bounded and len(shape) == 2 and source.raw(0).dtype.kind == "u"
    compact = depth == "uint16" or (depth == "auto" and is_large and stays_in_range)
    if compact and depth == "auto":
        progress.note("Storing this large set in 16 bits, which halves its size; --depth float32 overrides that.")
    rows = [source.rows(index) for index in range(len(source))]
    dtype = np.uint16 if compact else np.float32
    with create_set(out, rows, shape, dtype, model.provenance(), overwrite, inputs) as images:

        def store(index: int) -> bool:
            image = _render(source, index, model)
            if image.shape != shape:
                raise _MixedShapes
            images[index] = from_unit(image, np.uint16) if compact else image
            return compact and is_clipped(image)

        clipped = _store_all(store, len(source), max(_BATCH_PIXELS // math.prod(shape), 1), progress)
    if clipped:
        progress.note(f"{clipped:,} images went outside 0 to 1 and were clipped; --depth float32 keeps such values.")


def _write_folder(
    source: ImageSet, out: Path, model: Renderer, overwrite: bool, inputs: list[Path], progress: Progress
) -> None:
    # Only a plain folder can be mixed, so these names come from real files and give the same ids and labels again.
    names = [
        PurePosixPath(file).with_name(f"{PurePosixPath(name).name}.tif")
        for file, name in zip(source.sources, source.ids, strict=True)
    ]
    source.refuse_images_in(out)
    if (out / FOLDER_MARKER).exists() and set(list_images(out, recursive=True)) - {out / name for name in names}:
        raise InputError(f"{out} contains images that this simulation would not replace.", "Choose a new folder.")
    with result_folder(out, FOLDER_MARKER, overwrite, inputs) as scratch:

        def store(index: int) -> bool:
            image, path = _render(source, index, model), scratch / names[index]
            path.parent.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(path, image, photometric="rgb" if image.ndim == 3 else "minisblack")
            return False

        _store_all(store, len(source), 1, progress)
        write_provenance(scratch / FOLDER_MARKER, model.provenance())


def _render(source: ImageSet, index: int, model: Renderer) -> Floats:
    stored = source.raw(index)
    if stored.dtype.kind == "f" and not np.isfinite(stored).all():
        raise InputError(f"The image {source.ids[index]!r} in {source.path} contains values that are not finite.")
    image = model.render(to_unit(stored))
    if model.bounded and image.ndim == 2 and (stored.dtype.kind == "u" or stored.min() >= 0):
        return np.maximum(image, 0)  # rounding in the FFTs leaves values just below 0
    return image


def _store_all(store: Callable[[int], bool], count: int, batch: int, progress: Progress) -> int:
    """Return the number of clipped images."""
    clipped = 0
    progress.start(_STAGE, count)
    batches = (range(start, min(start + batch, count)) for start in range(0, count, batch))
    for number, done in enumerate(map_in_threads(lambda indices: [store(index) for index in indices], batches)):
        clipped += sum(done)
        if progress.stage != _STAGE:  # an image of a new size needed another PSF
            progress.start(_STAGE, count, number * batch)
        progress.advance(len(done))
    return clipped

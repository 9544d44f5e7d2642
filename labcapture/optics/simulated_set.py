"""Rendering every image of a set with a model of the optics, and storing the results."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
import tifffile
from numpy.typing import DTypeLike

from labcapture.data.exported import FOLDER_MARKER
from labcapture.data.images import list_images
from labcapture.data.images_file import store_image
from labcapture.data.imageset import FolderSet, ImageSet, create_set
from labcapture.data.pixels import from_unit, is_clipped, to_unit
from labcapture.data.provenance import Provenance, read_provenance, write_provenance
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import result_folder
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

LARGE_SET_BYTES = 2 << 30
_BATCH_PIXELS = 1 << 20
_STAGE = "Simulating"

Depth = Literal["auto", "float32", "uint16"]


class _MixedShapes(Exception):
    pass


@dataclass(frozen=True)
class SimulationWriter:
    source: ImageSet
    render: Callable[[Floats, str], Floats]  # one float32 image with its id, on any thread
    provenance: Callable[[], Provenance]  # called after `render`
    bounded: bool  # grey input from 0 to 1 gives output from 0 to 1
    progress: Progress

    def write(self, out: Path, depth: Depth, overwrite: bool, inputs: list[Path]) -> None:
        """Write an image set with the source's manifest, or a folder of float32 TIFFs if the shapes differ."""
        if not (isinstance(self.source, FolderSet) and (out / FOLDER_MARKER).exists()):  # a folder stays a folder
            with suppress(_MixedShapes):
                return self._write_set(out, depth, overwrite, inputs)
            self.progress.note(f"The images differ in size or colour, so {out} will be a folder of TIFF files.")
        return self._write_folder(out, overwrite, inputs)

    def _write_set(self, out: Path, depth: Depth, overwrite: bool, inputs: list[Path]) -> None:
        count, shape, note = len(self.source), self._image(0).shape, self.progress.note
        if count > 1 and self._image(count - 1).shape != shape:
            raise _MixedShapes
        dtype: DTypeLike = np.uint16 if depth == "uint16" else np.float32
        is_large = 4 * count * math.prod(shape) > LARGE_SET_BYTES
        if depth == "auto" and is_large and len(shape) == 2 and self.source.raw(0).dtype.kind == "u":
            note(
                "Storing this large set in 16 bits, at half the size. In the terminal, --depth float32 overrides this."
            )
            dtype = np.uint16 if self.bounded else np.float16
        rows, is_integer = [self.source.rows(i) for i in range(count)], dtype is np.uint16
        with create_set(out, rows, shape, dtype, self.provenance(), overwrite, inputs, self.source.origin) as images:

            def store(index: int, image: Floats) -> bool:
                if image.shape != shape:
                    raise _MixedShapes
                store_image(images, index, from_unit(image, np.uint16) if is_integer else image)
                return is_integer and is_clipped(image)

            clipped = self._store_all(store, max(_BATCH_PIXELS // math.prod(shape), 1))
        if clipped:
            note(f"{clipped:,} images were clipped to 0 to 1. In the terminal, --depth float32 prevents this.")

    def _write_folder(self, out: Path, overwrite: bool, inputs: list[Path]) -> None:
        # Only a plain folder can be mixed, so these names come from real files and give the same ids and labels again.
        files = zip(self.source.sources, self.source.ids, strict=True)
        names = [PurePosixPath(file).with_name(f"{PurePosixPath(name).name}.tif") for file, name in files]
        self.source.refuse_images_in(out)
        if (out / FOLDER_MARKER).exists() and read_provenance(out / FOLDER_MARKER).kind != "simulation":
            raise InputError(f"{out} holds images that are not a simulation.", "Choose another folder.")
        if (out / FOLDER_MARKER).exists() and set(list_images(out, recursive=True)) - {out / name for name in names}:
            raise InputError(f"{out} contains images that this simulation would not replace.", "Choose a new folder.")
        with result_folder(out, FOLDER_MARKER, overwrite, inputs) as scratch:

            def store(index: int, image: Floats) -> None:
                (scratch / names[index]).parent.mkdir(parents=True, exist_ok=True)
                tifffile.imwrite(scratch / names[index], image, photometric="rgb" if image.ndim == 3 else "minisblack")

            self._store_all(store, 1)
            write_provenance(scratch / FOLDER_MARKER, self.provenance())

    def _image(self, index: int) -> Floats:
        stored = self.source.finite(index)
        image = self.render(to_unit(stored), self.source.ids[index])
        if self.bounded and image.ndim == 2 and (stored.dtype.kind == "u" or stored.min() >= 0):
            return np.maximum(image, 0)  # rounding in the FFTs leaves values just below 0
        return image

    def _store_all(self, store: Callable[[int, Floats], bool | None], batch: int) -> int:
        """Return the number of images that `store` reports as clipped."""
        count, clipped = len(self.source), 0
        self.progress.start(_STAGE, count)
        batches = (range(start, min(start + batch, count)) for start in range(0, count, batch))
        for number, done in enumerate(map_in_threads(lambda part: [store(i, self._image(i)) for i in part], batches)):
            clipped += sum(map(bool, done))
            if self.progress.stage != _STAGE:  # an image of a new size needed another PSF
                self.progress.start(_STAGE, count, number * batch)
            self.progress.advance(len(done))
        return clipped

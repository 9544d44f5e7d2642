"""What the audit needs to know about the source images: their mean, and their power at each spatial frequency."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from labcapture.data.imageset import ImageSet, describe_shape
from labcapture.data.pixels import to_grey, to_unit
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

SIZES_PX = range(16, 2049)
_MAX_VALUES = 1 << 27  # 2,048 grey images of 256 px give the spectrum to 1%
_MIN_IMAGES = 64
_BATCH = 16


@dataclass(frozen=True)
class Scenes:
    """`mean` is (channels, H, W). `power` is (channels, channels, H, W), in the layout of an FFT."""

    mean: Floats
    power: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.mean.shape[-2], self.mean.shape[-1]

    @property
    def colour(self) -> bool:
        return len(self.mean) == 3

    def in_grey(self) -> "Scenes":
        return Scenes(self.mean.mean(0, keepdims=True), self.power.mean((0, 1), keepdims=True).real)


def measure_scenes(
    images: ImageSet, grey: bool = False, progress: Progress | None = None, rows: Array | None = None
) -> Scenes:
    """Each image is taken less its mean, under a Hann window. Of a large set, evenly spaced images are used."""
    channels, window = 1 if grey or len(images.shape) == 2 else 3, hann(images.shape)
    rows = np.arange(len(images)) if rows is None else rows
    rows = rows[sampled_rows(len(rows), channels**2 * window.size)]

    def sums(batch: Array) -> tuple[Array, Array]:
        stack = planes(read_finite(images, batch), channels == 1)
        spectra = fft.fft2((stack - stack.mean((2, 3), keepdims=True)) * window)
        power = np.einsum("niyx,njyx->ijyx", spectra, spectra.conj()) if channels > 1 else (abs(spectra) ** 2).sum(0)
        return stack.sum(0), power.reshape(channels, channels, *window.shape)

    parts = batches(rows, window.size)
    mean, power = total((progress or Progress()).track(map_in_threads(sums, parts), "Reading the images", len(parts)))
    if abs(power).sum() <= 1e-10 * len(rows) * window.size**2:
        raise InputError(f"The images of {images.path} are flat, so there is nothing to recover from them.")
    return Scenes(mean / len(rows), power / np.float32(len(rows) * np.square(window).sum()))


def typical_scenes(size_px: int = 256) -> Scenes:
    """A model of grey photographs. Its constants were fitted to 639 crops of COCO at 256 px."""
    per_px = frequencies((size_px, size_px))
    power = 4.9e-3 * size_px**2 * ((per_px * size_px) ** 2 + 1) ** -1.25 / (1 + (per_px / 0.44) ** 2)
    return Scenes(np.full((1, size_px, size_px), 0.4, np.float32), power[None, None].astype(np.float32))


def check_size(images: ImageSet) -> None:
    images.check_depth()
    if not all(side in SIZES_PX for side in images.shape[:2]):
        cause = f"The images of {images.path} are {describe_shape(images.shape)}."
        remedy = f"Use {SIZES_PX[0]} to {SIZES_PX[-1]:,} px a side."
        raise InputError(cause, remedy, "labcapture dataset folder --size")


def frequencies(shape: tuple[int, ...]) -> Floats:
    """The size of each frequency of an FFT, in cycles per pixel."""
    return np.asarray(np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.fftfreq(shape[1])))


def ring_means(values: Floats) -> Floats:
    """Of the values of an FFT, for each whole number of cycles across the image."""
    rings = np.rint(frequencies(values.shape) * max(values.shape)).astype(int).ravel()
    kept = slice(max(values.shape) // 2 + 1)
    return np.asarray(np.bincount(rings, values.ravel())[kept] / np.bincount(rings)[kept])


def hann(shape: tuple[int, ...]) -> Floats:
    """Periodic, so that an image's mean reaches only the nearest frequencies."""
    return np.outer(*(np.hanning(side + 1)[:-1] for side in shape[:2])).astype(np.float32)


def sampled_rows(count: int, values_each: int) -> Array:
    return np.linspace(0, count - 1, min(count, max(_MAX_VALUES // values_each, _MIN_IMAGES))).round().astype(int)


def batches(rows: Array, pixels: int) -> list[Array]:
    return np.array_split(rows, -(-len(rows) // np.clip((1 << 19) // pixels, 1, _BATCH)))


def total(parts: Iterable[tuple[Array, ...]]) -> list[Array]:
    found: list[Array] = []
    for part in parts:
        found = [one + other for one, other in zip(found, part, strict=True)] if found else list(part)
    return found


def read_finite(images: ImageSet, rows: Array) -> Floats:
    stack = images.read(rows)
    if not np.isfinite(stack.sum()):
        for row in rows:
            images.finite(row)
    return stack


def planes(stack: Array, grey: bool = False) -> Floats:
    """From the layout of an image set to (N, channels, H, W)."""
    if stack.ndim == 4 and grey:
        stack = np.array([to_grey(image) for image in stack])
    return to_unit(stack[:, None] if stack.ndim == 3 else stack.transpose(0, 3, 1, 2))


def picture(channels: Floats) -> Floats:
    """From (channels, H, W) to the layout of an image."""
    return np.asarray(channels[0] if len(channels) == 1 else channels.transpose(1, 2, 0))

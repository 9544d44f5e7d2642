"""A measured or computed PSF from a file."""

import math
import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from labcapture.data.images import MAX_PIXELS, read_image
from labcapture.optics import array_file
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import parse_table, read_text

MAX_SIZE_PX = 8191
MAX_TEXT_BYTES = 100_000_000
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".dat", ".asc")
_FULL_SCALES = (255, 1023, 4095, 65520, 65535)


def read_psf(
    path: Path | str,
    scale: float = 1.0,
    dark: float | None = None,
    progress: Progress | None = None,
    centre: bool | None = None,
) -> Floats:
    """Read an image, an array or a table of numbers as a float32 PSF of odd size that sums to 1. Colour is averaged.

    The file's centre is at index size // 2. `scale` is the size of its pixels in image pixels. `dark` is the level
    to subtract, in the file's units; by default that of the border, if the border is uniform. `centre` moves the light
    to the centre; by default a sensor's picture is centred, and a computed or calibrated PSF keeps its shift.
    """
    path, progress = Path(path), progress or Progress()
    stored = _read_array(path, progress)
    if not 0 < scale * max(stored.shape) <= MAX_SIZE_PX:
        raise InputError(f"At a scale of {scale:g}, {path} would not be between 0 and {MAX_SIZE_PX:,} pixels wide.")
    psf = stored.mean(axis=2, dtype=float) if stored.ndim == 3 else stored.astype(float)
    is_picture = _is_picture(path, stored, psf)
    if _is_in_fft_order(psf):
        psf, is_picture = np.fft.fftshift(psf), False
        progress.note(f"The light of {path} is in its four corners, as in FFT order. Its quadrants were swapped.")
    if dark is None and (dark := _dark_offset(psf)):
        progress.note(f"Subtracted {dark:g}, the dark level at the border of {path} (in the terminal, --psf-dark).")
    if stored.max() in _FULL_SCALES and (saturated := int((stored == stored.max()).sum())) > 3:
        progress.note(f"{saturated:,} pixels of {path} are at full scale, so its peaks may be cut off.")
    if not (psf - dark).sum() > 0:
        raise InputError(f"{path} contains no light{f' above the dark level of {dark:g}' if dark else ''}.")
    if dark or psf.min() < 0:
        psf = _above_noise(psf - dark)
    if not psf.any():
        raise InputError(f"{path} contains only noise.", "Measure the PSF with more light.")
    if is_picture and not dark and (share := _border_level(psf) / psf.mean()) > 0.5 and psf.max() > 2 * psf.mean():
        cause = f"The border of {path} is bright and uneven: background could be {min(share, 1):.0%} of its light."
        progress.note(f"{cause} Nothing was subtracted (in the terminal, --psf-dark).")
    psf = _placed(
        psf, is_picture if centre is None else centre, int(MAX_SIZE_PX / max(scale, 1e-3)) // 2, path, progress
    )
    psf = _resample(_resample(psf, scale).T, scale).T
    return np.ascontiguousarray(psf / psf.sum(), np.float32)


def _read_array(path: Path, progress: Progress) -> Array:
    """Grey (H, W) or colour (H, W, 3)."""
    if path.suffix.lower() in _TEXT_SUFFIXES:
        return _from_text(path, progress)
    if path.suffix.lower() not in array_file.SUFFIXES:
        array = read_image(path)
    else:
        array = array_file.read_array(path, "psf|kernel", MAX_PIXELS)[0]
    array = np.atleast_2d(array) if array.size == 1 else array
    if array.ndim == 3 and len(array) == 3 != array.shape[2]:
        array = np.moveaxis(array, 0, 2)
    if array.ndim < 2 or array.shape[2:] not in ((), (3,)):
        held = f"only one row or column of {array.size:,} values" if array.ndim == 1 else f"the shape {array.shape}"
        raise InputError(f"{path} has {held}.", "A PSF is one image, grey or with three colours.")
    if not (abs(array) < np.float64(1e100)).all():
        raise InputError(f"{path} contains values that are not finite, or far too large.")
    return array


def _from_text(path: Path, progress: Progress) -> Floats:
    """One row of numbers for each row of pixels. A first row and column of coordinates are left out."""
    table = parse_table(read_text(path, MAX_TEXT_BYTES), path)
    if len(table.header) > 2 and all(name.isdigit() for name in table.header[1:]):  # coordinates, or a faulty row
        table = replace(table, rows=[table.header, *table.rows], lines=[table.lines[0] - 1, *table.lines])
    top = replace(table, rows=table.rows[:1], lines=table.lines[:1])
    has_top = table.width > 3 and _is_axis(np.ravel([top.numbers(column) for column in range(1, table.width)]))
    if has_top:
        table = replace(table, rows=table.rows[1:], lines=table.lines[1:])
    if min(table.width, len(table.rows)) < 2 or (table.width <= 4 and len(table.rows) > 3 * table.width):
        cause = (
            f"{path} has {len(table.rows)} row(s) of {table.width} number(s), so it is a profile or a list of points."
        )
        raise InputError(cause, "Save the PSF as an image: one row of numbers for each row of pixels.")
    grid = np.column_stack([table.numbers(column) for column in range(table.width)])
    has_left = _is_axis(grid[:, 0])
    if has_top or has_left:
        progress.note(f"The coordinates at the edge of {path} were left out.")
    for note in table.notes:
        if spacing := re.match(r"\s*Data spacing\D*(.{1,30})", note):
            progress.note(
                f"{path} has a spacing of {spacing[1].rstrip('. ')}. Check its scale (in the terminal, --psf-scale)."
            )
    return grid[:, int(has_left) :]


def _is_axis(values: Floats) -> bool:
    steps = np.diff(values)
    return len(steps) > 3 and steps[0] != 0 and bool((abs(steps - steps[0]) < 0.05 * abs(steps[0])).all())


def _is_picture(path: Path, stored: Array, psf: Floats) -> bool:
    """Whether a sensor took it, so that the spot's position means nothing. A calibration's PSF sums to 1."""
    if stored.dtype.kind == "f" and abs(psf.sum() - 1) < 0.01:
        return False
    is_image_file = path.suffix.lower() not in (*array_file.SUFFIXES, *_TEXT_SUFFIXES)
    in_counts = stored.max() > 1 and np.array_equal(stored, np.round(stored))
    return bool(is_image_file or in_counts or len(set(psf.shape)) > 1 or _dark_offset(psf))


def _is_in_fft_order(psf: Floats) -> bool:
    """The light is around index 0, and continues across both edges."""
    if min(psf.shape) < 8:
        return False
    light = (psf - np.median(psf)).clip(0)
    rows, columns = (slice(size // 4, size - size // 4) for size in psf.shape)
    in_corners = np.fft.fftshift(light)[rows, columns].sum() > max(0.5 * light.sum(), 4 * light[rows, columns].sum())
    wraps = all(min(profile[0], profile[-1]) > 2 * profile.mean() for profile in (light.sum(0), light.sum(1)))
    return bool(in_corners and (wraps or light.argmax() == 0))


def _placed(psf: Floats, centre: bool, max_reach_px: int, path: Path, progress: Progress) -> Floats:
    """Centre the light, by whole pixels so that nothing is blurred, or keep its shift. A note says which."""
    # The smoothing and the threshold keep hot pixels and background out of the centroid.
    smooth = cv2.blur(psf, (5, 5), borderType=cv2.BORDER_CONSTANT)
    smooth -= np.median(smooth)
    weights = np.where(smooth > 0.1 * smooth.max(), smooth, 0.0)
    if min(psf.shape) < 8 or not weights.any():
        return psf
    axes = [(np.arange(size) - size // 2, weights.sum(axis=1 - axis)) for axis, size in enumerate(psf.shape)]
    y, x = centroid = [np.average(offsets, weights=light) for offsets, light in axes]
    radius = math.sqrt(sum(np.average((at - c) ** 2, weights=w) for (at, w), c in zip(axes, centroid, strict=True)))
    if math.hypot(x, y) < max(0.75, radius / 4):  # a wide pattern's centroid does not locate its axis any better
        return psf
    where = f"The light of {path} is at x = {round(x):+d}, y = {round(y):+d} of its pixels from its centre."
    if not centre:
        progress.note(f"{where} This shift is kept, and moves the images (in the terminal, --psf-centre removes it).")
        return psf
    progress.note(f"{where} It was centred (in the terminal, --psf-keep-shift keeps the shift).")
    for offset in centroid:
        middle, lit = len(psf) // 2 + round(offset), np.flatnonzero(psf.any(axis=1))
        reach = min(max(len(psf) // 2, middle - lit[0], lit[-1] - middle), max_reach_px)
        psf = np.pad(psf, ((reach, reach), (0, 0)))[middle : middle + 2 * reach + 1].T
    return psf


def _border_level(psf: Floats) -> float:
    return float(np.median([np.median(patch) for patch in _border_patches(psf)]))


def _border_patches(psf: Floats) -> list[Floats]:
    """The corners and the middles of the sides."""
    sizes = [(size, max(size // 16, 1)) for size in psf.shape]
    rows, columns = ([slice(k), slice((n - k) // 2, (n + k) // 2), slice(-k, None)] for n, k in sizes)
    return [psf[rows[i], columns[j]] for i in range(3) for j in range(3) if (i, j) != (1, 1)]


def _dark_offset(psf: Floats) -> float:
    """0 unless the border is uniform (a PSF's tails are not), well below the peak, and adds over 1% to the light."""
    levels = np.sort([np.median(patch) for patch in _border_patches(psf)])
    floor = float(np.median(levels))
    uniform = levels[1] >= 0.6 * floor and levels[-2] <= 1.4 * floor
    unevenness = levels[-2] - levels[1] + np.median([patch.std() for patch in _border_patches(psf)])
    stands_out = floor < 0.3 * psf.max() or unevenness < 0.05 * (psf.max() - floor)
    is_offset = min(psf.shape) >= 16 and uniform and stands_out and floor > 0.01 * psf.mean()
    return floor if is_offset else 0.0


def _above_noise(psf: Floats) -> Floats:
    """Clipping alone would turn the noise of a large dark area into a positive offset."""
    noise = float(np.median([patch.std() for patch in _border_patches(psf)]))
    has_signal = cv2.blur(psf, (5, 5)) > 4 * noise / 5 if noise else True
    return np.where(has_signal, psf.clip(0), 0.0)


def _resample(psf: Floats, scale: float) -> Floats:
    """Divide each row's light among the image rows that it overlaps. The centres stay aligned."""
    count, centre = len(psf), len(psf) // 2
    if scale == 1:
        return np.pad(psf, ((0, 1 - count % 2), (0, 0)))
    reach = math.ceil((centre + 0.5) * scale - 0.5)
    edges = np.clip((np.arange(-reach, reach + 2) - 0.5) / scale + centre + 0.5, 0, count)
    rows = np.minimum(edges.astype(int), count - 1)
    light_above = np.cumsum(psf, axis=0)[rows] - (rows + 1 - edges)[:, None] * psf[rows]
    return np.asarray(np.diff(light_above, axis=0).clip(0))

"""A measured or computed PSF from a file."""

import math
from pathlib import Path

import cv2
import numpy as np

from labcapture.data.images import MAX_PIXELS, read_image
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

MAX_SIZE_PX = 8191
_FULL_SCALES = (255, 1023, 4095, 65520, 65535)


def read_psf(
    path: Path | str, scale: float = 1.0, dark: float | None = None, progress: Progress | None = None
) -> Floats:
    """Read `.npy`, TIFF or PNG as a float32 PSF of odd size that sums to 1. Colour is averaged.

    The file's centre is at index size // 2. `scale` is the size of its pixels in image pixels. `dark` is the level
    to subtract, in the file's units; by default that of the border, if the border is uniform.
    """
    path, progress = Path(path), progress or Progress()
    stored = _read_array(path)
    if not 0 < scale * max(stored.shape) <= MAX_SIZE_PX:
        raise InputError(f"At a scale of {scale:g}, {path} would not be between 0 and {MAX_SIZE_PX:,} pixels wide.")
    psf = stored.mean(axis=2, dtype=float) if stored.ndim == 3 else stored.astype(float)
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
    psf = _resample(_resample(psf, scale).T, scale).T
    return np.ascontiguousarray(psf / psf.sum(), np.float32)


def _read_array(path: Path) -> Array:
    if path.suffix.lower() != ".npy":
        return read_image(path)
    try:
        array = np.squeeze(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError):
        raise InputError(f"{path} is damaged, or is not a plain NumPy array.") from None
    array = np.atleast_2d(array) if array.size == 1 else array
    if array.ndim < 2 or array.shape[2:] not in ((), (3,)) or not 0 < array.size <= MAX_PIXELS:
        raise InputError(f"{path} has the shape {array.shape}.", f"A PSF is one image of up to {MAX_PIXELS:,} pixels.")
    if array.dtype.kind not in "buif" or not np.isfinite(array).all():
        raise InputError(f"{path} contains values that are not finite real numbers.", "Save the PSF's intensity.")
    return np.array(array)


def _border_patches(psf: Floats) -> list[Floats]:
    """The corners and the middles of the sides."""
    sizes = [(size, max(size // 16, 1)) for size in psf.shape]
    rows, columns = ([slice(k), slice((n - k) // 2, (n + k) // 2), slice(-k, None)] for n, k in sizes)
    return [psf[rows[i], columns[j]] for i in range(3) for j in range(3) if (i, j) != (1, 1)]


def _dark_offset(psf: Floats) -> float:
    """0 unless the border is uniform (a PSF's tails are not), far below the peak, and adds over 1% to the light."""
    levels = np.sort([np.median(patch) for patch in _border_patches(psf)])
    floor = float(np.median(levels))
    uniform = levels[1] >= 0.6 * floor and levels[-2] <= 1.4 * floor
    is_offset = min(psf.shape) >= 16 and uniform and floor < 0.3 * psf.max() and floor > 0.01 * psf.mean()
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

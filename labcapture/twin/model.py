"""A twin, its folder on disk, and its captures in NumPy."""

import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import Field

from labcapture.data.images import resize, to_grey
from labcapture.data.imageset import describe_shape
from labcapture.data.provenance import Provenance
from labcapture.optics.blur import Blur
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings, write_settings

MARKER = "twin.yaml"
ARRAYS = "twin.npz"
LEVELS = 256

_MAX_ARRAY_BYTES = 500_000_000


class Placement(Settings):
    """The design's PSF is mirrored in x if `mirrored`, rotated from x towards y, then shifted."""

    turn_deg: float = 0.0
    mirrored: bool = False
    shift_px: tuple[float, float] = (0.0, 0.0)
    handedness: int = 1
    correlation: float | None = None  # with the fitted PSF; None without a design


class Noise(Settings):
    """Its variance is `floor + slope * capture`, in the lab set's units."""

    floor: float = Field(default=0.0, ge=0)
    slope: float = Field(default=0.0, ge=0)


class TwinFile(SettingsFile):
    """`twin.yaml`. `gamma` and `leak` describe the arrays; changing them changes no capture."""

    capture_shape: tuple[int, int]
    halo_px: int = Field(ge=0)
    gain: float
    gamma: float
    leak: float
    noise: Noise = Noise()
    placement: Placement
    provenance: Provenance  # of the lab set


@dataclass(frozen=True)
class Twin:
    """A fitted model of one bench. Call it with a source image to predict the capture.

    capture = gain * vignetting * ((psf + sharp) convolved with (illumination * response(source))) + black.

    The capture's frame is the source's plus the halo, and is then resized to `capture_shape`.
    """

    metadata: TwinFile
    response: Floats  # the intensity for each of 256 levels; its largest is 1
    illumination: Floats  # over the source's frame; its mean is 1
    psf: Floats  # odd in size and centred; with `sharp`, it sums to 1 over a window of the source's size
    sharp: Floats  # the leak, of the same size
    vignetting: Floats  # over the capture's frame; its mean is 1
    black: Floats  # smooth, except for hot pixels

    @property
    def source_shape(self) -> tuple[int, ...]:
        return tuple(self.illumination.shape)

    @property
    def capture_shape(self) -> tuple[int, int]:
        return self.metadata.capture_shape

    @property
    def total_psf(self) -> Floats:
        return self.psf + self.sharp

    def __call__(self, source: Floats) -> Floats:
        """The noise-free capture of one image, in the lab set's units. Colour is converted to grey."""
        if source.shape[:2] != self.source_shape:
            expected, given = describe_shape(self.source_shape), describe_shape(source.shape)
            cause = f"This twin takes images of {expected}, not {given}."
            raise InputError(cause, "Simulate a set of the size that it was fitted on.")
        blurred = self._blur(apply_response(to_grey(source), self.response) * self.illumination)
        return resize(blurred * self.vignetting * np.float32(self.metadata.gain) + self.black, *self.capture_shape)

    @cached_property
    def _blur(self) -> Blur:
        return Blur(self.total_psf, self.source_shape, self.metadata.halo_px)


_NAMES = ("response", "illumination", "psf", "sharp", "vignetting", "black")


def apply_response(source: Floats, response: Floats) -> Floats:
    """The intensity for each value from 0 to 1, interpolated between the levels."""
    position = np.clip(source, 0, 1) * np.float32(LEVELS - 1)
    level = position.astype(np.uint8)
    slope = np.diff(response, append=response[-1:])
    light: Floats = response.take(level) + (position - level) * slope.take(level)
    return light


def save_twin(folder: Path, twin: Twin) -> None:
    np.savez_compressed(folder / ARRAYS, **{name: getattr(twin, name) for name in _NAMES})
    write_settings(folder / MARKER, twin.metadata)


def load_twin(folder: Path | str) -> Twin:
    """Read the twin that `fit_twin` wrote into `folder`."""
    folder = Path(folder)
    if not (folder / MARKER).is_file():
        raise InputError(f"{folder} contains no {MARKER}.", "Use the folder of a fitted twin.", "labcapture fit")
    metadata = read_settings(folder / MARKER, TwinFile)
    damaged = InputError(f"{folder / ARRAYS} is missing or damaged.", "Fit the twin again.")
    try:
        with (folder / ARRAYS).open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if sum(entry.file_size for entry in stored.zip.infolist()) > _MAX_ARRAY_BYTES:
                raise damaged
            twin = Twin(metadata, *(stored[name].astype(np.float32) for name in _NAMES))
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise damaged from error
    if not _is_consistent(twin):
        raise damaged
    return twin


def _is_consistent(twin: Twin) -> bool:
    frame = tuple(side + 2 * twin.metadata.halo_px for side in twin.source_shape)
    return (
        twin.response.shape == (LEVELS,)
        and twin.psf.shape == twin.sharp.shape
        and twin.psf.ndim == len(frame) == 2
        and twin.vignetting.shape == twin.black.shape == frame
        and all(np.isfinite(getattr(twin, name)).all() for name in _NAMES)
    )

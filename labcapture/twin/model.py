"""A twin, its folder on disk, and its captures in NumPy."""

import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from pydantic import Field

from labcapture.data.imageset import describe_shape
from labcapture.data.noise_record import Noise as Noise
from labcapture.data.pixels import resize, to_grey
from labcapture.data.provenance import Provenance, from_version_1
from labcapture.optics.blur import Blur
from labcapture.optics.fingerprints import array_fingerprint
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings, write_settings

MARKER = "twin.yaml"
ARRAYS = "twin.npz"
SUMMARY = "summary.json"
LEVELS = 256

_MAX_ARRAY_BYTES = 500_000_000


class Placement(Settings):
    """The design's PSF is mirrored in x if `mirrored`, rotated from x towards y, then shifted."""

    turn_deg: float = 0.0
    mirrored: bool = False
    shift_px: tuple[float, float] = (0.0, 0.0)
    handedness: int = 1
    correlation: float | None = None  # with the fitted PSF; None without a design


class TwinFile(SettingsFile):
    """`twin.yaml`. `gamma` and `leak` describe the arrays; changing them changes no capture."""

    version: int = 2
    created: datetime | None = None
    design: str = ""
    inputs: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults); a fingerprint for each input, by its role
    findings: tuple[Finding, ...] = ()  # its own, and those of its sets
    capture_shape: tuple[int, int]
    halo_px: int = Field(ge=0)
    gain: float
    gamma: float
    leak: float
    spot_exponent: float = Field(default=0.0, ge=-10, le=10)
    noise: Noise = Noise()  # in the lab set's units
    gain_spread: float = Field(default=0.0, ge=0, le=10)  # this and the next are standard deviations between captures
    shake_px: float = Field(default=0.0, ge=0, le=1000)  # along each axis
    placement: Placement
    provenance: Provenance  # of the lab set


@dataclass(frozen=True)
class Twin:
    """A fitted model of one bench. Call it with a source image to predict the capture.

    capture = gain * vignetting * ((psf + sharp) convolved with (illumination * response(source)))
              + hot_spot * mean(illumination ** spot_exponent * response(source)) + black.

    The capture's frame is the source's plus the halo, and is then resized to `capture_shape`.
    """

    metadata: TwinFile
    response: Floats  # the intensity for each of 256 levels; its largest is 1
    illumination: Floats  # over the source's frame; its mean is 1
    psf: Floats  # odd in size and centred; with `sharp`, it sums to 1 over a window of the source's size
    sharp: Floats  # the leak, of the same size
    vignetting: Floats  # over the capture's frame, with dust and fringes; its mean is 1
    black: Floats  # with hot pixels and steady stray light
    hot_spot: Floats = field(default_factory=lambda: np.zeros((1, 1), np.float32))  # one value, or one for each pixel

    @property
    def source_shape(self) -> tuple[int, ...]:
        return tuple(self.illumination.shape)

    @property
    def capture_shape(self) -> tuple[int, int]:
        return self.metadata.capture_shape

    @property
    def total_psf(self) -> Floats:
        return self.psf + self.sharp

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.metadata.findings

    @property
    def provenance(self) -> Provenance:
        """What a result that is made with this twin inherits."""
        own = {name: getattr(self.metadata, name) for name in ("created", "design", "inputs", "findings", "noise")}
        return self.metadata.provenance.model_copy(update=own | {"kind": "simulation", "details": {}})

    @cached_property
    def spot_weights(self) -> Floats:
        return self.illumination ** np.float32(self.metadata.spot_exponent) / self.illumination.size

    def fingerprint(self) -> str:
        """Of everything that decides its noise-free captures."""
        numbers = np.array([*self.capture_shape, self.metadata.gain, self.metadata.spot_exponent])
        return array_fingerprint(numbers, *(np.asarray(getattr(self, name), np.float32) for name in _NAMES))

    def __call__(self, source: Array, random: np.random.Generator | None = None) -> Floats:
        """The noise-free capture of one image, in the lab set's units. Colour is converted to grey.

        With `random`, the LED's brightness and the image's position vary as they did between the captures.
        """
        if source.shape[:2] != self.source_shape:
            expected, given = describe_shape(self.source_shape), describe_shape(source.shape)
            cause = f"This twin takes images of {expected}, not {given}."
            raise InputError(cause, "Simulate a set of the size that it was fitted on.")
        shown, led = apply_response(source, self.response), 1.0
        blurred = self._blur(shown * self.illumination)
        if random:
            led, shift_px = random.lognormal(0, self.metadata.gain_spread), random.normal(0, self.metadata.shake_px, 2)
            move = np.column_stack([np.eye(2), shift_px])
            blurred = np.asarray(cv2.warpAffine(blurred, move, blurred.shape[::-1], borderMode=cv2.BORDER_REPLICATE))
        light = blurred * self.vignetting * np.float32(led * self.metadata.gain)
        if self.hot_spot.any():
            light += self.hot_spot * np.float32(led * (shown * self.spot_weights).sum())
        return resize(light + self.black, *self.capture_shape)

    @cached_property
    def _blur(self) -> Blur:
        return Blur(self.total_psf, self.source_shape, self.metadata.halo_px)


_NAMES = ("response", "illumination", "psf", "sharp", "vignetting", "black", "hot_spot")


def apply_response(source: Array, response: Floats) -> Floats:
    """The intensity of each pixel, in grey, interpolated between the levels."""
    if source.dtype == np.uint8 and source.ndim == 2:
        return np.asarray(cv2.LUT(source, response.astype(np.float32)))
    position = np.clip(to_grey(source), 0, 1) * np.float32(LEVELS - 1)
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
    names = _NAMES[:-1] if metadata.version == 1 else _NAMES
    metadata = _from_version_1(metadata, folder) if metadata.version == 1 else metadata
    damaged = InputError(f"{folder / ARRAYS} is missing or damaged.", "Fit the twin again.")
    try:
        with (folder / ARRAYS).open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if sum(entry.file_size for entry in stored.zip.infolist()) > _MAX_ARRAY_BYTES:
                raise damaged
            twin = Twin(metadata, *(stored[name].astype(np.float32) for name in names))
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise damaged from error
    if not _is_consistent(twin):
        raise damaged
    return twin


def _from_version_1(metadata: TwinFile, folder: Path) -> TwinFile:
    """Version 1 has no hot spot. Its design and its warnings, as text, are only in its summary."""
    provenance, design, warnings = from_version_1(metadata.provenance), "", []
    with suppress(OSError, ValueError, KeyError, TypeError):
        summary = json.loads((folder / SUMMARY).read_bytes())
        design = str(summary["design"] or "")
        warnings = [Finding("fit-warning", "warning", "Twin", text) for text in summary["warnings"]]
    findings = carried(provenance.findings, warnings)
    return metadata.model_copy(update={"version": 2, "design": design, "findings": findings, "provenance": provenance})


def _is_consistent(twin: Twin) -> bool:
    frame = tuple(side + 2 * twin.metadata.halo_px for side in twin.source_shape)
    return (
        twin.response.shape == (LEVELS,)
        and twin.psf.shape == twin.sharp.shape
        and twin.psf.ndim == len(frame) == 2
        and twin.vignetting.shape == twin.black.shape == frame
        and twin.hot_spot.shape in ((1, 1), frame)
        and twin.illumination.min() > 0
        and all(np.isfinite(getattr(twin, name)).all() for name in _NAMES)
    )

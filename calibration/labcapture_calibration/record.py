"""A calibration: everything that was measured on one bench, and how it is saved and loaded."""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar

import cv2
import numpy as np
from pydantic import Field, TypeAdapter, model_validator

from labcapture_calibration.geometry import Geometry
from labcapture_calibration.polarisation.record import Polarisation
from labcapture_calibration.proof.model import ProofModel
from labcapture_calibration.rectify import Rectifier
from labcapture_calibration.results import StepResult
from labcapture_calibration.stored import Stored
from labcapture_hardware.base.arrays import Array, Bytes, Floats
from labcapture_hardware.base.errors import BenchError, InputError
from labcapture_hardware.base.files import atomic_file
from labcapture_hardware.base.findings import Finding, carried, status_of
from labcapture_hardware.base.operator import Dial
from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings, write_settings
from labcapture_hardware.devices import BenchState, DmdMode, Roi

RECORD_FILE, ARRAYS_FILE, PSF_FILE = "calibration.yaml", "arrays.npz", "psf.npy"
_OBSCURED_STEPS = ("centring", "halo", "psf", "match", "handedness", "leak", "superposition")
_MOMENTARY_STEPS = ("warmup", "leak-source")  # a capture follows the light and measures the leak itself

T = TypeVar("T")


class Devices(Settings):
    """The devices and settings of a calibration. It is outdated if any of them changes."""

    camera: str
    gain_db: float
    dmd: str
    display: str
    refresh_hz: float
    image_px: int
    mirrors_per_pixel: int


class Framing(Settings):
    geometry: Geometry
    roi: Roi
    manual: bool = False
    vibration_px: float | None = None  # standard deviation of the image's position along each axis, in image pixels
    monochrome: bool = False  # all four sites of a 2 x 2 cell respond alike, so images are made from every pixel


class Halo(Settings):
    """How far the obscured state spreads the light of a white image, in image pixels."""

    width_px: int
    shift_px: tuple[float, float]  # of the light's centroid, relative to the reference state
    outside_share: float  # of the light, outside the source image's border


class Light(Settings):
    """One bench state, in video mode. `roi` equals the calibration's for the state of the last capture."""

    exposure_periods: int = Field(ge=1)
    white_dn_per_s: float  # at the brightest part of a white image, dark subtracted
    roi: Roi
    dark: Stored = np.empty(0)  # the mean raw mosaic over `roi` while black is shown, float32
    witness: Stored = np.empty(0)  # the reference image: a fixed pattern, which the "check" step measures again


class FlatField(Settings):
    """What is fixed on the sensor in one state, at each red site of `roi`. An array is empty if it has no effect."""

    roi: Roi
    gain: Stored = np.empty(0)  # dust and fringes, around 1
    hot_spot: Stored = np.empty(0)  # added light, in units of the picture's mean

    def gain_over(self, roi: Roi, pitch_px: int = 2) -> Floats:
        """The gain at sites `pitch_px` apart in another ROI: 1 where it was not measured."""
        to_sites = np.array([[2, 0, self.roi.x - roi.x], [0, 2, self.roi.y - roi.y]]) / pitch_px
        size = roi.width // pitch_px, roi.height // pitch_px
        return np.asarray(cv2.warpAffine(self.gain, to_sites, size, borderValue=(1,)))


class SharpCore(Settings):
    """Sharp light that the leak gate allows for one metasurface, which `psf` identifies."""

    share: float
    uncertainty: float
    tested: bool  # the test with LP2 showed that it is the metasurface's own; otherwise the operator accepted it
    design: str = ""  # the digest of the design whose own core `share` leaves out
    psf: Stored = np.empty(0)


class Response(Settings):
    """The display path in one DMD mode."""

    light: Stored = np.empty(0)  # for each of the 256 shown levels, from 0 to 1
    gamma: float

    @property
    def inverse(self) -> Bytes:
        """The level to show for each image value, so that the intensity is linear in that value."""
        levels = np.abs(self.light - np.linspace(0, 1, 256)[:, None]).argmin(axis=1)
        levels[0], levels[-1] = 0, 255
        return np.asarray(levels, np.uint8)

    @property
    def levels_left(self) -> int:
        """The number of grey levels that stay distinct after the inverse curve."""
        return len(np.unique(self.inverse))


class Timing(Settings):
    delay_s: float  # from a buffer swap to the mirrors
    settle_s: float  # from a buffer swap until the image is certain to be steady


class PsfMatch(Settings):
    """From the design's PSF to the measured one: mirror in x if `mirrored`, rotate from x towards y, then shift."""

    turn_deg: float
    mirrored: bool
    shift_px: tuple[float, float]
    correlation: float = 1.0
    handedness: int | None = None  # +1 as designed, -1 with the phases negated, None if it cannot be determined
    design: str = ""  # a digest of the predicted PSF, to detect a change of design


class Calibration(SettingsFile):
    """All measurements of one bench. `roi`, `geometry` and `timing` raise `BenchError` until they are measured."""

    version: int = 2
    bench: str
    created: datetime
    simulated: bool
    devices: Devices
    sample: str = ""  # that the obscured state was measured with
    turned_deg: dict[Dial, float] = Field(default_factory=dict)  # the readings of dials that were offset on purpose
    framing: Framing | None = None
    halo: Halo | None = None
    light: dict[BenchState, Light] = Field(default_factory=dict)
    response: dict[DmdMode, Response] = Field(default_factory=dict)
    video_timing: Timing | None = None
    leak: float | None = None  # the share of sharp light in the obscured state, beyond the metasurface's own
    sharp_core: SharpCore | None = None
    led_noise: float | None = None  # the relative standard deviation of the light from frame to frame
    flat: dict[BenchState, FlatField] = Field(default_factory=dict)
    psf_match: PsfMatch | None = None
    proof: dict[BenchState, ProofModel] = Field(default_factory=dict)
    superposition_error: float | None = None  # two complementary patterns minus white, RMS, as a share of white
    polarisation: Polarisation | None = None
    hot_pixels: Stored = np.empty((0, 2), int)  # full-sensor (x, y)
    camera_curve: Stored = np.empty(0)  # the linear DN for each raw DN; empty if the camera is linear
    illumination: Stored = np.empty(0)  # over the image on a coarse grid, with a mean of 1
    psf: Stored = np.empty(0)  # in image pixels, upright, centred, summing to 1
    results: dict[str, StepResult] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Version 1 has other names for a result's code, status and detail, and stores no limits."""
        if stored.get("version") != "1":
            return stored
        with suppress(AttributeError, KeyError, TypeError):  # validation then reports the damage, with its line
            for result in stored["results"].values():
                status = status_of(TypeAdapter(bool).validate_python(result.pop("passed")))
                result.update(code=result.pop("step"), status=status, detail=result.pop("summary"))
                for plot in result.get("plots", ()):
                    plot.pop("log_y", None)
        return stored | {"version": 2}

    @property
    def geometry(self) -> Geometry:
        return _measured(self.framing, "geometry").geometry

    @property
    def roi(self) -> Roi:
        """The image and its halo, in full-sensor pixels."""
        return _measured(self.framing, "geometry").roi

    @property
    def pitch_px(self) -> int:
        """Camera pixels between the sites that images are made from."""
        return 1 if self.framing and self.framing.monochrome else 2

    @property
    def samples_across(self) -> float:
        return self.geometry.red_samples_across * 2 / self.pitch_px

    @property
    def halo_px(self) -> int:
        return self.halo.width_px if self.halo else 0

    @property
    def timing(self) -> Timing:
        return _measured(self.video_timing, "timing")

    @property
    def misplaced(self) -> bool:
        """A manual ROI does not match the image."""
        return self.framing is not None and self.framing.manual and not self.results["geometry"].passed

    @property
    def superposition_passed(self) -> bool | None:
        return self.results["superposition"].passed if "superposition" in self.results else None

    def dials_deg(self, state: BenchState) -> dict[Dial, float]:
        """Each dial's reading. They are not known unless the polarisation step has run."""
        return (self.polarisation.readings(state) if self.polarisation else {}) | self.turned_deg

    def findings(self, state: BenchState, dmd_mode: DmdMode) -> tuple[Finding, ...]:
        """The results that are not ok and that bear on a capture in this state and DMD mode."""
        left_out = _MOMENTARY_STEPS + (_OBSCURED_STEPS if state == "reference" else ())
        left_out += ("trigger",) * (dmd_mode != "video_pattern")
        own = f"exposure-{state}", f"flat-{state}", f"proof-{state}", f"response-{dmd_mode.replace('_', '-')}"
        return carried(
            result
            for name, result in self.results.items()
            if name in own or not (name in left_out or name.startswith(("exposure-", "flat-", "proof-", "response-")))
        )

    def linear(self, raw_dn: Array) -> Array:
        """Raw values, or means of them, with the camera's curve undone."""
        if not self.camera_curve.size:
            return raw_dn
        if raw_dn.dtype.kind == "u":
            return self.camera_curve.take(raw_dn, mode="clip")
        return np.interp(raw_dn, np.arange(len(self.camera_curve)), self.camera_curve).astype(np.float32)

    def sites(self, mosaic: Array) -> Array:
        """The red sites, or every pixel of a monochrome camera."""
        return mosaic[:: self.pitch_px, :: self.pitch_px]

    def rectifier(self, roi: Roi, halo_px: int = 0, shift_px: tuple[float, float] = (0.0, 0.0)) -> Rectifier:
        """From the `sites` of a frame to an image of the source's size."""
        return Rectifier(self.geometry, roi, self.hot_pixels, self.geometry.image_px, halo_px, shift_px, self.pitch_px)

    def upright_flat(self, state: BenchState, size_px: int, halo_px: int = 0) -> tuple[Floats | None, Floats | None]:
        """The gain and the hot spot on a lab set's crop, each None if there is none."""
        flat = self.flat.get(state)
        if flat is None:
            return None, None
        upright = Rectifier(self.geometry, flat.roi, np.empty((0, 2)), size_px, halo_px)
        gain = 1 + upright(flat.gain - 1) if flat.gain.size else None
        return gain, upright(flat.hot_spot) if flat.hot_spot.size else None

    def illumination_map(self) -> Floats:
        """The illumination at each image pixel, or ones if it is not measured."""
        size_px = self.devices.image_px
        if not self.illumination.size:
            return np.ones((size_px, size_px), np.float32)
        grid = np.pad(self.illumination, 1, mode="reflect", reflect_type="odd")
        at = (np.arange(size_px) + 0.5) * len(self.illumination) / size_px + 0.5
        weights = np.maximum(1 - np.abs(at[:, None] - np.arange(len(grid))), 0)
        return np.asarray(weights @ grid @ weights.T, np.float32)

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def save_calibration(folder: Path, calibration: Calibration) -> None:
    """The record is written last, so a folder that has one is complete."""
    arrays: dict[str, Any] = {}
    _map_arrays(calibration, "", arrays.setdefault)
    with atomic_file(folder / PSF_FILE) as file:
        np.save(file, arrays.pop("psf"))
    with atomic_file(folder / ARRAYS_FILE) as file:
        np.savez(file, **arrays)
    write_settings(folder / RECORD_FILE, calibration)


def load_calibration(folder: Path | str) -> Calibration:
    """Read the calibration in `folder`. Raise `InputError` if it is missing or damaged."""
    folder = Path(folder)
    if not (folder / RECORD_FILE).is_file():
        raise InputError(f"{folder} contains no calibration.", f"Give the folder that has {RECORD_FILE}.")
    calibration = read_settings(folder / RECORD_FILE, Calibration)
    try:
        with (folder / ARRAYS_FILE).open("rb") as file, np.load(file) as stored:
            arrays = {"camera_curve": np.empty(0), **stored, "psf": np.load(folder / PSF_FILE)}
        complete: Calibration = _map_arrays(calibration, "", lambda name, _: arrays[name])
        return complete
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        cause = f"The calibration in {folder} is damaged: its arrays cannot be read."
        raise InputError(cause, "Restore that folder, or delete it and calibrate again.") from error


def _map_arrays(node: Any, path: str, change: Callable[[str, Array], Array]) -> Any:
    """A copy of `node` with each array passed through `change`, which is also given the array's path."""
    if isinstance(node, np.ndarray):
        return change(path, node)
    if not isinstance(node, dict | Settings):
        return node
    parts = {key: _map_arrays(part, f"{path}.{key}".lstrip("."), change) for key, part in dict(node).items()}
    return node.model_copy(update=parts) if isinstance(node, Settings) else parts


def _measured(part: T | None, step: str) -> T:
    if part is None:
        cause = f"This calibration has no {step} yet."
        raise BenchError(cause, f"Run the {step} calibration step.", f"labcapture calibrate {step}")
    return part

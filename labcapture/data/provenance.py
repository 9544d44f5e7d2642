"""Where an image set came from: the content of its `set.yaml`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings, write_settings
from labcapture_hardware.devices import BenchState, DmdMode


class LabRecord(Settings):
    """How the images were captured and processed. None means that a value was not measured."""

    run: str
    sequence: str
    state: BenchState
    dmd_mode: DmdMode
    inverse_curve: bool | None = None
    display_gamma: float | None = None  # of the calibration's grey-level curve in this DMD mode, before any inverse
    recipe: Literal["red", "paper"] = "red"
    source_px: int
    halo_px: int = 0  # the crop extends this many source pixels beyond the source image on each side
    red_samples_across: float | None = None
    psf_turn_deg: float | None = None  # from x towards y; the design's PSF is mirrored in x, rotated, then shifted
    psf_mirrored: bool | None = None
    psf_handedness: int | None = None  # -1 if the bench negates the design's phases
    shift_px: tuple[float, float] | None = None
    noise_ceiling_ssim: float | None = None
    noise_ceiling_rmse: float | None = None
    superposition_passed: bool | None = None  # whether the intensities of two patterns added up in the calibration
    superposition_error: float | None = None  # the error of that sum, as a fraction of the signal


class Provenance(Settings):
    """How an image set was made."""

    kind: Literal["source", "lab", "simulation", "reconstruction"] = "source"
    simulated_bench: bool = False
    stand_in_design: bool = False
    accepted: tuple[str, ...] = ()  # failed quality gates that the user accepted
    lab: LabRecord | None = None
    details: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def stand_in_spectra(self) -> bool:
        """Whether a colour simulation used placeholder spectra."""
        return "stand-in" in self.details.values()


class SetFile(Provenance, SettingsFile):
    """`set.yaml`. Every key has a default, so `version: 1` alone is valid."""


def read_provenance(path: Path) -> Provenance:
    return Provenance(**{key: value for key, value in read_settings(path, SetFile) if key in Provenance.model_fields})


def write_provenance(path: Path, provenance: Provenance) -> None:
    write_settings(path, SetFile(**dict(provenance)))


def accepted_by(origins: Iterable[Provenance]) -> tuple[str, ...]:
    """The failed gates that were accepted for any of the sets, without duplicates."""
    return tuple(dict.fromkeys(gate for origin in origins for gate in origin.accepted))

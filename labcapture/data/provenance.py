"""Where an image set came from: the content of its `set.yaml`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings, write_settings
from labcapture_hardware.devices import BenchState, DmdMode


class LabRecord(Settings):
    """What `process` knew about the captures. None means that it was not measured."""

    run: str
    sequence: str
    state: BenchState
    dmd_mode: DmdMode
    inverse_curve: bool | None = None
    display_gamma: float | None = None  # of the calibration's grey-level curve in this DMD mode, before any inverse
    recipe: Literal["red", "paper"] = "red"
    source_px: int
    halo_px: int = 0  # the crop is the source's frame grown by this many source pixels a side
    red_samples_across: float | None = None
    psf_turn_deg: float | None = None  # the design's PSF is mirrored in x if so, turned from x towards y, then shifted
    psf_mirrored: bool | None = None
    psf_handedness: int | None = None  # -1 if the bench negates the design's phases
    shift_px: tuple[float, float] | None = None
    noise_ceiling_ssim: float | None = None
    noise_ceiling_rmse: float | None = None
    superposition_passed: bool | None = None  # did light from two patterns add up, in the calibration's test?
    superposition_error: float | None = None  # by how much it did not, as a share of the light


class Provenance(Settings):
    kind: Literal["source", "lab", "simulation", "reconstruction"] = "source"
    simulated_bench: bool = False
    stand_in_design: bool = False
    accepted: tuple[str, ...] = ()  # quality gates that were passed with --accept
    lab: LabRecord | None = None
    details: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def stand_in_spectra(self) -> bool:
        """Whether a colour simulation used placeholder spectra."""
        return "stand-in" in self.details.values()


class SetFile(Provenance, SettingsFile):
    """`set.yaml`. Every key has a default, so `version: 1` alone will do."""


def read_provenance(path: Path) -> Provenance:
    stored = read_settings(path, SetFile)
    return Provenance(**{key: getattr(stored, key) for key in Provenance.model_fields})


def write_provenance(path: Path, provenance: Provenance) -> None:
    write_settings(path, SetFile(**dict(provenance)))


def accepted_by(origins: Iterable[Provenance]) -> tuple[str, ...]:
    """The gates that any of them passed with --accept, each once."""
    return tuple(dict.fromkeys(gate for origin in origins for gate in origin.accepted))

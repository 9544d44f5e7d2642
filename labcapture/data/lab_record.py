"""What a lab set records about its bench and its processing."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from labcapture_hardware.base.settings import Settings
from labcapture_hardware.devices import BenchState, DmdMode

FLAT_FILE = "flat.npz"  # in a lab set: the sensor's `gain`, `hot_spot` and `dark`, if its images still show them


def flat_files(folder: Path) -> list[Path]:
    """The file that a copy of the set in `folder` needs too, if it has it."""
    return [folder / FLAT_FILE] * (folder / FLAT_FILE).is_file()


class LabRecord(Settings):
    """How the images were captured and processed. None means that a value was not measured."""

    run: str
    captured: datetime | None = None  # when the run began, or was imported
    sequence: str
    state: BenchState
    dmd_mode: DmdMode
    inverse_curve: bool | None = None
    display_gamma: float | None = None  # of the calibration's grey-level curve in this DMD mode, before any inverse
    recipe: Literal["red", "paper"] = "red"
    source_px: int
    halo_px: int = 0  # the crop extends this many source pixels beyond the source image on each side
    red_samples_across: float | None = None  # all pixels of a monochrome camera count
    psf_turn_deg: float | None = None  # from x towards y; the design's PSF is mirrored in x, rotated, then shifted
    psf_mirrored: bool | None = None
    psf_handedness: int | None = None  # -1 if the bench negates the design's phases
    shift_px: tuple[float, float] | None = None
    noise_ceiling_ssim: float | None = None
    noise_ceiling_rmse: float | None = None
    superposition_passed: bool | None = None  # whether the intensities of two patterns added up in the calibration
    superposition_error: float | None = None  # the error of that sum, as a fraction of the signal
    illumination: tuple[tuple[float, ...], ...] | None = None  # over the source image on a coarse grid, with mean 1
    shot_variance: float | None = None  # a pixel's noise variance is shot_variance * value + read_variance
    read_variance: float | None = None

"""A sequence: how a set is shown and captured."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from labcapture.runtime.shipped import find_file
from labcapture_hardware.base.settings import SettingsFile, read_settings
from labcapture_hardware.devices import BenchState, DmdMode

Pacing = Literal["free", "triggered", "stepped"]


class Sequence(SettingsFile):
    """The settings of a capture: pacing, bench state, exposure, block size and limits for retrying."""

    name: str = "custom"
    pacing: Pacing = "free"
    state: BenchState = "obscured"
    dmd_mode: DmdMode = "video"
    patterns_per_refresh: int = 1  # 3 shows an image in each of green, red and blue; triggered pacing only
    images_per_s: float = Field(default=5.0, ge=0.01, le=60)  # free pacing only
    camera_fps: float = Field(default=10.0, ge=0.02, le=200)  # free pacing only
    exposure_periods: int | None = Field(default=None, ge=1, le=600)  # None uses the calibrated value
    inverse_curve: bool = True
    min_snr: float = Field(default=20.0, ge=0)
    max_frames_summed: int = Field(default=64, ge=1, le=256)
    block_images: int = Field(default=300, ge=1, le=2000)
    seed: int = Field(default=0, ge=0)
    retakes: int = Field(default=5, ge=1, le=100)
    patience_min: float = Field(default=30.0, gt=0)  # the timeout for retrying without progress
    min_light: float = Field(default=0.5, gt=0, lt=1)

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        if self.pacing == "triggered" and self.dmd_mode != "video_pattern":
            raise ValueError("Triggered pacing needs `dmd_mode: video_pattern`, since video mode has no trigger")
        if self.pacing == "triggered" and self.exposure_periods not in (None, 1):
            raise ValueError("A triggered exposure is one pattern long; raise `min_snr` to sum more frames")
        if self.patterns_per_refresh not in ((1, 3) if self.pacing == "triggered" else (1,)):
            raise ValueError("`patterns_per_refresh` is 1, or 3 with `pacing: triggered`")
        if self.pacing == "free" and self.camera_fps < 1.2 * self.images_per_s:
            raise ValueError("`camera_fps` must be well above `images_per_s`, or no frame shows a single image")
        return self

    def order(self, images: int) -> list[int]:
        """Shuffled, so that slow drift does not follow the labels."""
        import numpy as np

        return list(map(int, np.random.default_rng(self.seed).permutation(images)))

    def differences(self, other: "Sequence") -> list[str]:
        """The settings that differ and that must not change within a run."""
        may_change = {"name", "block_images", "retakes", "patience_min", "min_light"}
        ours, theirs = self.model_dump(exclude=may_change), other.model_dump(exclude=may_change)
        return [key for key in ours if ours[key] != theirs[key]]


def load_sequence(path_or_name: str | Path) -> Sequence:
    """Read a sequence file, or the shipped `paper`, `fast`, `burst`, `stepped` or `reference`."""
    return read_settings(find_file("sequence", path_or_name), Sequence)

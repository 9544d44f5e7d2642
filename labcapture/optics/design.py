"""The design file: a metasurface's phase profiles, and the 4f system around it."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from labcapture.optics.zernike import TERMS
from labcapture.runtime.shipped import find_file
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings, write_settings

MAX_PROFILES = 16

Radians = Annotated[float, Field(ge=-1e6, le=1e6)]


class Profile(Settings):
    """One term of Eq. 7: amplitude * exp(i * (piston + Zernike sum)), at the design's wavelength."""

    amplitude: float = Field(ge=0, le=1000)
    piston_rad: Radians = 0.0
    zernike_rad: tuple[Radians, ...] = Field(default=(), max_length=TERMS)  # OSA j = 1, 2, ...; unit RMS over the disc


class SpectraFiles(Settings):
    """CSV files for the broadband model, relative to the design file. None selects the shipped placeholder."""

    display: Path | None = None
    pillars: Path | None = None
    camera: Path | None = None


class Design(SettingsFile):
    """A metasurface in the Fourier plane. `stand_in` marks a placeholder, not a fabricated metasurface."""

    stand_in: bool = False
    wavelength_nm: float = Field(default=632.8, ge=100, le=20_000)
    focal_length_mm: float = Field(default=100.0, ge=1)
    aperture_mm: float = Field(default=3.1, gt=0)
    pixel_um: float = Field(default=20.16, ge=0.01, le=1e6)
    spectra: SpectraFiles = SpectraFiles()
    profiles: tuple[Profile, ...] = Field(min_length=1, max_length=MAX_PROFILES)

    def zernike_table(self) -> Floats:
        """(profiles, 252) coefficients in radians, with missing terms as 0."""
        return np.array([np.pad(p.zernike_rad, (0, TERMS - len(p.zernike_rad))) for p in self.profiles], float)

    def with_zernike(self, table_rad: Floats) -> Self:
        """The same design with one row of coefficients for each profile."""
        profiles = tuple(
            Profile(amplitude=p.amplitude, piston_rad=p.piston_rad, zernike_rad=tuple(map(float, row)))
            for p, row in zip(self.profiles, table_rad, strict=True)
        )
        return self.model_copy(update={"profiles": profiles})

    def with_handedness(self, handedness: int | None) -> Self:
        """-1 is the opposite circular polarisation, which negates the geometric phases and keeps the pistons."""
        return self.with_zernike(-self.zernike_table()) if handedness == -1 else self

    def pixel_pitch(self, wavelength_nm: float | None = None) -> float:
        """One image pixel in units of λf/D."""
        return self.pixel_um * self.aperture_mm * 1e3 / ((wavelength_nm or self.wavelength_nm) * self.focal_length_mm)


def load_design(path_or_name: Design | str | Path) -> Design:
    """Read a design file, or the shipped design of that name. Paths to spectra are made absolute."""
    if isinstance(path_or_name, Design):
        return path_or_name
    path = find_file("design", path_or_name)
    design = read_settings(path, Design)
    spectra = {kind: (path.parent / file).resolve() for kind, file in design.spectra if file}
    return design.model_copy(update={"spectra": SpectraFiles(**spectra)})


def save_design(path: Path | str, design: Design) -> None:
    """Write a design file."""
    write_settings(Path(path), design)


def design_name(design: Design | Path | str | None) -> str:
    return "given in Python" if isinstance(design, Design) else str(design)

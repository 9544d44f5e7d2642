"""One nano-pillar in its periodic cell, its transmission, and the interface of the solvers."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from labcapture_hardware.base.progress import Progress


@dataclass(frozen=True, order=True)
class Fin:
    """A TiO2 block on fused silica, with its length along x, repeated on a square grid."""

    length_nm: int
    width_nm: int
    height_nm: int = 600
    period_nm: int = 350

    def __str__(self) -> str:
        return f"{self.length_nm} × {self.width_nm} nm"


@dataclass(frozen=True)
class Transmission:
    """Zeroth-order transmitted fields for light polarised along x and y, arriving from the substrate.

    Their squares are fractions of the power. Phases are from the fin's base to its top, and a delay is positive.
    """

    along: complex
    across: complex

    @property
    def conversion(self) -> complex:
        """The field that changes handedness: A of Eq. 7, for an unrotated fin."""
        return (self.along - self.across) / 2


class Solver(Protocol):
    single_core: ClassVar[bool]  # if so, several points are solved at once

    @property
    def name(self) -> str:
        """The method and its accuracy. Results are cached under it."""

    def solve(self, fin: Fin, wavelength_nm: float, progress: Progress) -> Transmission: ...

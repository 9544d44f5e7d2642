"""The finished elements of an alignment, kept in the bench's folder until the whole alignment is done."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, Field

from labcapture_calibration.polarisation.record import Crossed, Plate
from labcapture_calibration.results import Plot
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.operator import Dial
from labcapture_hardware.base.settings import SettingsFile, read_settings

UNFINISHED_FILE = "unfinished-alignment.yaml"
_MAX_AGE = timedelta(days=7)


class Unfinished(SettingsFile):
    """`plots` has an entry for each finished element, in their order. The values of the others mean nothing."""

    begun: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    metasurface_fixed: bool
    turns: int = 0
    lp1_deg: float = 0.0
    crossed: Crossed | None = None
    plates: dict[Dial, Plate] = Field(default_factory=dict)
    plots: dict[Dial, tuple[Plot, ...]] = Field(default_factory=dict)

    def adding(self, dial: Dial, plots: tuple[Plot, ...], **values: object) -> Self:
        return self.model_copy(update=values | {"plots": self.plots | {dial: plots}})

    def first(self, count: int) -> Self:
        """With only the first elements finished. A negative count drops the last ones."""
        return self.model_copy(update={"plots": dict(list(self.plots.items())[:count])})


def load_unfinished(bench_folder: Path, metasurface_fixed: bool) -> Unfinished:
    """One with no finished element if the file is missing, damaged, old or for another kind of bench."""
    fresh = Unfinished(metasurface_fixed=metasurface_fixed)
    try:
        found = read_settings(bench_folder / UNFINISHED_FILE, Unfinished)
    except InputError:
        return fresh
    usable = found.metasurface_fixed == metasurface_fixed and abs(fresh.begun - found.begun) < _MAX_AGE
    return found if usable and found.plots else fresh

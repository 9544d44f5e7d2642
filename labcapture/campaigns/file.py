"""The campaign file: grids of captures over samples, states, dial offsets, exposures and repeats."""

import math
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from labcapture.runtime.results import located
from labcapture.runtime.shipped import S, find_file, resolve_paths
from labcapture_hardware.base.operator import Dial
from labcapture_hardware.base.settings import Name, Settings, SettingsFile, read_settings
from labcapture_hardware.devices import BenchState

MAX_CAPTURES = 2000
SETTINGS, MARKER = "campaign.yaml", "campaign.json"  # in a campaign's folder

T = TypeVar("T")
Several = Annotated[tuple[T, ...], BeforeValidator(lambda one: one if isinstance(one, list | tuple) else (one,))]


class Grid(Settings):
    """One capture for each combination. The reference state has no sample and no offset."""

    samples: Several[Name] = ()  # none is every sample of the bench
    states: Several[BenchState] = ()  # none is the sequence's
    offsets_deg: dict[Dial, Several[float]] = Field(default_factory=dict)  # from the aligned readings
    exposure_periods: Several[Annotated[int, Field(ge=1, le=600)]] = ()  # none is the sequence's
    repeats: int = Field(default=1, ge=1, le=MAX_CAPTURES)
    every_h: float = Field(default=0.0, ge=0, le=24 * 31)  # the least time from the start of one repeat to the next
    sequence: str | None = None  # None is the campaign's

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(self.offsets_deg.values()):
            raise ValueError("Give each dial of `offsets_deg` at least one angle")
        if self.every_h and self.repeats == 1:
            raise ValueError("`every_h` needs `repeats` of 2 or more")
        lists = self.samples, self.exposure_periods, *self.offsets_deg.values()
        if self.repeats * math.prod(len(values) or 1 for values in lists) > MAX_CAPTURES:
            raise ValueError(f"These are more than the limit of {MAX_CAPTURES:,} captures")
        return self


class Campaign(SettingsFile):
    """The settings in a campaign file, for `run_campaign`."""

    name: str = "campaign"
    bench: str | None = None  # None is bench.yaml in the working folder
    dataset: Path | None = None
    sequence: str = "fast"
    note: str = ""
    accept: Several[str] = ()
    captures: Several[Grid] = Field(min_length=1)

    def beside(self, folder: Path) -> Self:
        """A copy whose paths, which are relative to a file in `folder`, are absolute."""
        captures = tuple(_resolved(grid, folder, "sequence") for grid in self.captures)
        return _resolved(self, folder, "bench", "dataset", "sequence").model_copy(update={"captures": captures})


def _resolved(settings: S, folder: Path, *keys: str) -> S:
    """A campaign's own folder holds absolute paths, and may have been moved with the files that they name."""
    stored = {key: value for key in keys if (value := getattr(settings, key))} if (folder / MARKER).is_file() else {}
    moved = {key: type(value)(located(str(value), folder)) for key, value in stored.items() if Path(value).anchor}
    return resolve_paths(settings.model_copy(update=moved), folder, *keys)


def load_campaign(path_or_name: str | Path) -> Campaign:
    """Read a campaign file, or the shipped `sweep`. Paths relative to the file are made absolute."""
    path = find_file("campaign", path_or_name)
    return read_settings(path, Campaign).beside(path.parent)

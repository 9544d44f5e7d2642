"""The bench file: which devices a bench has, and how they are wired."""

import re
import unicodedata
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.operator import Dial
from labcapture_hardware.base.settings import Keyword, Name, Settings, SettingsFile
from labcapture_hardware.devices import DMD_SIZE_PX
from labcapture_hardware.limits import Limits
from labcapture_hardware.simulated.settings import SimulatedSettings

TriggerLine = Literal["Line1", "Line2", "Line3"]
MAX_SAMPLES = 200


class CameraSection(Settings):
    driver: Keyword = "basler"
    serial: str | None = None  # None selects the only connected camera
    gain_db: float = Field(default=0.0, ge=0, le=48)
    trigger_line: TriggerLine | None = None  # where the DMD's trigger out 2 arrives; None is no cable
    options: dict[str, str] = Field(default_factory=dict)  # for a third-party driver


class DmdSection(Settings):
    driver: Literal["dlpc900", "plain"] = "dlpc900"  # `plain` is a screen with no USB
    transport: Literal["auto", "pyusb", "hidapi"] = "auto"
    port: str | None = None  # selects one of several boards
    receiver: Literal["hdmi", "displayport"] = "hdmi"
    leave: Literal["standby", "idle"] = "idle"  # the mirrors' state on exit


class DisplaySection(Settings):
    driver: Keyword = "window"
    screen: str | None = None
    options: dict[str, str] = Field(default_factory=dict)


class MountSection(Settings):
    driver: Keyword = "manual"
    port: str | None = None
    address: str = Field(default="0", pattern="^[0-9A-Fa-f]$")  # on a bus that several mounts share
    options: dict[str, str] = Field(default_factory=dict)


class SampleSection(Settings):
    design: str | None = None  # as the bench's own


class BenchFile(SettingsFile):
    """The contents of a bench file, as `load_bench` returns them."""

    name: Name
    image_px: int = Field(default=256, ge=16)
    mirrors_per_pixel: int = Field(default=4, ge=1)
    metasurface_fixed: bool = False
    design: str | None = None  # a path or a shipped name; None if the design is not known
    samples: dict[Name, SampleSection] = Field(default_factory=dict, max_length=MAX_SAMPLES)  # in place of `design`
    camera: CameraSection = CameraSection()
    dmd: DmdSection = DmdSection()
    display: DisplaySection = DisplaySection()
    mounts: dict[Dial, MountSection] = Field(default_factory=dict)  # a dial that is not listed is manual
    limits: Limits = Limits()
    simulated: SimulatedSettings | None = None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w([\w -]{0,62}\w)?", name):
            raise ValueError("It names a folder, so use up to 64 letters, digits, spaces, - and _")
        return name

    @field_validator("samples", mode="before")
    @classmethod
    def _allow_bare_names(cls, samples: object) -> object:
        return {name: sample or {} for name, sample in samples.items()} if isinstance(samples, dict) else samples or {}

    @field_validator("samples")
    @classmethod
    def _check_sample_names(cls, samples: dict[str, SampleSection]) -> dict[str, SampleSection]:
        for name in samples:
            if not re.fullmatch(r"\w([\w .-]{0,38}\w)?", name):
                rule = "use up to 40 letters, digits, spaces, points, - and _, with a letter or digit at each end"
                raise ValueError(f"{name!r} names a folder, so {rule}")
        if len({name.casefold() for name in samples}) < len(samples):
            raise ValueError("Two names differ only in letter case")
        return samples

    @model_validator(mode="after")
    def _check_samples(self) -> Self:
        if self.samples and self.design:
            raise ValueError("With `samples`, give each its own `design`, and none for the bench")
        if self.metasurface_fixed and len(self.samples) > 1:
            raise ValueError("A metasurface that must not be moved cannot be swapped, so list only one sample")
        return self

    @model_validator(mode="after")
    def _check_image_fits(self) -> Self:
        if self.image_px * self.mirrors_per_pixel > DMD_SIZE_PX[1]:
            raise ValueError(f"image_px times mirrors_per_pixel is more than the DMD's {DMD_SIZE_PX[1]} rows")
        return self

    def listed_sample(self, name: str) -> str:
        """The name as `samples` spells it. It may be given in any letter case."""
        spellings = {listed.casefold(): listed for listed in self.samples}
        if listed := spellings.get(unicodedata.normalize("NFC", name).casefold()):
            return listed
        remedy = f"Its samples are: {', '.join(self.samples)}." if self.samples else "Add it under `samples`."
        raise InputError(f"The bench file of `{self.name}` lists no sample `{name}`.", remedy)

    def design_of(self, sample: str) -> str | None:
        """That of a listed sample, or else the bench's own."""
        return self.samples[sample].design if sample in self.samples else self.design

    def with_simulated(self, **changes: object) -> Self:
        """A copy with other `simulated` settings, such as `seed=3`."""
        settings = (self.simulated or SimulatedSettings()).model_dump() | changes
        return self.model_copy(update={"simulated": SimulatedSettings.model_validate(settings)})

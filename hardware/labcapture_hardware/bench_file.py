"""The bench file: which devices a bench has, and how they are wired."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from labcapture_hardware.base.operator import Dial
from labcapture_hardware.base.settings import Keyword, Name, Settings, SettingsFile
from labcapture_hardware.devices import DMD_SIZE_PX
from labcapture_hardware.limits import Limits
from labcapture_hardware.simulated.settings import SimulatedSettings

TriggerLine = Literal["Line1", "Line2", "Line3"]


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


class BenchFile(SettingsFile):
    """The contents of a bench file, as `load_bench` returns them."""

    name: Name
    image_px: int = Field(default=256, ge=16)
    mirrors_per_pixel: int = Field(default=4, ge=1)
    metasurface_fixed: bool = False
    design: str | None = None  # a path or a shipped name; None if the design is not known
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

    @model_validator(mode="after")
    def _check_image_fits(self) -> Self:
        if self.image_px * self.mirrors_per_pixel > DMD_SIZE_PX[1]:
            raise ValueError(f"image_px times mirrors_per_pixel is more than the DMD's {DMD_SIZE_PX[1]} rows")
        return self

    def with_simulated(self, **changes: object) -> Self:
        """A copy with other `simulated` settings, such as `seed=3`."""
        settings = (self.simulated or SimulatedSettings()).model_dump() | changes
        return self.model_copy(update={"simulated": SimulatedSettings.model_validate(settings)})

"""What a `Station` tells its window. Importing this loads no driver."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from labcapture.app.live import Corners
from labcapture_calibration.results import StepResult
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.operator import Adjust, Place, Request, TurnBy, TurnTo
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.devices import BenchState, CameraInfo


@dataclass(frozen=True)
class FoundDevices:
    serials: list[str]
    screens: list[str]
    findings: list[Finding]


@dataclass(frozen=True)
class StepInfo:
    title: str
    guidance: str
    state: BenchState | None
    by_hand: bool


@dataclass(frozen=True)
class Connection:
    config: BenchFile
    camera: CameraInfo
    refresh_hz: float
    screen: str | None  # the system's name for the DMD's screen; None if it is not one of the desktop's
    only_screen: bool
    steps: dict[str, StepInfo]

    @property
    def simulated(self) -> bool:
        return self.config.simulated is not None


@dataclass(frozen=True)
class Calibrated:
    results: dict[str, StepResult] = field(default_factory=dict)
    corners: Corners | None = None
    created: datetime | None = None
    usable: bool = False  # it has located the image, and measured an exposure and a response


@dataclass(frozen=True)
class Prompt:
    """A request to the operator. One with no text withdraws the last."""

    number: int = 0
    text: str = ""
    element: str = ""  # a dial, `metasurface` or `camera`
    reading: str = ""  # the gist, to be read from across the table
    scores: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, number: int, request: Request) -> Self:
        element: str
        match request:
            case TurnTo(element, angle_deg):
                reading = f"{angle_deg % 360:.2f}°"
            case TurnBy(element, angle_deg):
                reading = f"by {angle_deg:+.2f}°"
            case Place(element, inserted):
                reading = "IN" if inserted else "OUT"
            case Adjust(knob):
                element, reading = "camera" if knob == "focus" else "metasurface", ""
        return cls(number, str(request), element, reading)

"""The data that a `BenchController` sends to the window."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, Self

from labcapture.app.live import Corners
from labcapture_calibration.results import StepResult
from labcapture_hardware.base.operator import Adjust, Element, Place, Request, TurnBy, TurnTo
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.devices import BenchState, CameraInfo

Answer = Literal["done", "automatic", "undo"]  # automatic: it is left to the operator of a simulated bench


class StepInfo(NamedTuple):
    title: str
    guidance: str
    state: BenchState | None
    manual: bool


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
class StoredCalibration:
    results: dict[str, StepResult] = field(default_factory=dict)  # with the steps that have failed since
    corners: Corners | None = None
    created: datetime | None = None
    usable: bool = False  # it holds the image's position, an exposure and a response
    has_dial_settings: bool = False
    sample: str = ""  # whose obscured state the results are of


@dataclass(frozen=True)
class Prompt:
    """A request to the operator. Number 0 withdraws the previous request."""

    number: int = 0
    text: str = ""
    element: str = ""  # a dial, `metasurface` or `camera`
    reading: str = ""  # the short form, shown in large type
    scores: dict[str, float] = field(default_factory=dict)
    can_undo: bool = False
    out: tuple[str, ...] = ()  # the elements that are known to be out of the beam, once this request is done

    @classmethod
    def of(cls, number: int, request: Request, placed: Mapping[Element, bool]) -> Self:
        """`placed` is the answer to each earlier request to place an element."""
        element: str
        match request:
            case TurnTo(element, angle_deg):
                reading = f"{angle_deg % 360:.2f}°"
            case TurnBy(element, angle_deg):
                reading = f"by {angle_deg:+.2f}°"
            case Place(element, inserted, sample):
                reading, placed = sample or ("IN" if inserted else "OUT"), {**placed, request.element: inserted}
            case Adjust(knob):
                element, reading = "camera" if knob == "focus" else "metasurface", ""
        out = tuple(name for name, is_in in placed.items() if not is_in)
        return cls(number, f"{request} {request.reason}".strip(), element, reading, {}, request.can_undo, out)

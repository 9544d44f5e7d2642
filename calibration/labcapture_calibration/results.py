"""The result of a calibration step: a finding, its measured values, and its plots as plain data."""

import base64
from math import inf
from typing import Any, Literal, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic.dataclasses import dataclass

from labcapture_hardware.base.arrays import Array, Bytes
from labcapture_hardware.base.findings import Finding, status_of
from labcapture_hardware.base.settings import Settings

PICTURE_PX = 288
STEP_TITLES = {
    "warmup": "LED warm-up",
    "polarisation": "Polarisation",
    "focus": "Focus",
    "geometry": "Geometry and ROI",
    "dark": "Hot pixels",
    "illumination": "Illumination",
    "exposure-reference": "Exposure, reference state",
    "centring": "Centring the metasurface",
    "halo": "Halo and shift",
    "exposure-obscured": "Exposure, obscured state",
    "timing": "Video delay",
    "psf": "Point-spread function",
    "match": "Match to the design",
    "handedness": "Handedness",
    "leak": "Sharp leak",
    "superposition": "Superposition",
    "linearity": "Camera linearity",
    "response-video": "Response, video mode",
    "response-video-pattern": "Response, video pattern mode",
    "state": "Bench state",
    "check": "Calibration check",
}


class Value(Settings):
    """A measured number. `uncertainty` is one standard error, in the same unit."""

    name: str
    value: float
    uncertainty: float | None = None
    unit: str = ""

    def __str__(self) -> str:
        if not self.uncertainty:
            return f"{self.value:.4g} {self.unit}".strip()
        decimals = int(np.clip(1 - np.floor(np.log10(self.uncertainty * 4)), 0, 8))
        return f"{self.value:.{decimals}f} ± {self.uncertainty:.{decimals}f} {self.unit}".strip()

    def check(self, remedy: str, command: str = "", *, low: float = -inf, high: float = inf) -> "Check":
        """Passes from `low` to `high`. The nearer of the two is reported as the limit."""
        limit = low if self.value - low < high - self.value else high
        return Check(self, limit, True) if low <= self.value <= high else Check(self, limit, False, remedy, command)


class Check(NamedTuple):
    """A value compared with its limit."""

    measured: Value
    limit: float
    passed: bool
    remedy: str = ""
    command: str = ""


class Series(Settings):
    label: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    style: Literal["line", "points"] = "line"

    @classmethod
    def of(cls, label: str, x: ArrayLike, y: ArrayLike, style: Literal["line", "points"] = "line") -> Self:
        """From arrays, rounded to what a plot can show."""
        xs, ys = (tuple(float(f"{value:.6g}") for value in np.ravel(values)) for values in (x, y))
        return cls(label=label, x=xs, y=ys, style=style)


class Plot(Settings):
    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    on_sensor: bool = False  # both axes are pixels, with y downwards


class Picture(Settings):
    """A small grey picture for display only. It is compressed, so do not measure from it."""

    title: str
    jpeg_base64: str

    @classmethod
    def of(cls, title: str, image: Array) -> Self:
        """From any array: zero is black and its maximum is white."""
        levels: Array = np.clip(image / max(float(image.max()), 1e-30) * 255, 0, 255).astype(np.uint8)
        shrink = PICTURE_PX / max(levels.shape)
        if shrink < 1:
            levels = cv2.resize(levels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
        return cls(title=title, jpeg_base64=base64.b64encode(jpeg.tobytes()).decode())

    def pixels(self) -> Bytes:
        jpeg = np.frombuffer(base64.b64decode(self.jpeg_base64), np.uint8)
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8)


@dataclass(frozen=True)
class StepStarted:
    """Sent to `Progress.show` when a step begins."""

    name: str


@dataclass(frozen=True, kw_only=True)
class StepResult(Finding):
    """The finding of one calibration step, with all its values and plots. Its `code` is the name of the step.

    A step that cannot measure at all raises `BenchError` instead.
    """

    values: tuple[Value, ...] = ()
    plots: tuple[Plot | Picture, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or STEP_TITLES.get(self.code, self.code))

    @classmethod
    def of(
        cls,
        code: str,
        detail: str,
        *values: Value | Check,
        main: Check | None = None,
        plots: tuple[Plot | Picture, ...] = (),
    ) -> Self:
        """The first failed check gives the number, limit and remedy. If all passed, `main` or the first one does."""
        checks = [item for item in values if isinstance(item, Check)]
        measured, limit, passed, remedy, command = next((c for c in checks if not c.passed), main or checks[0])
        shown = tuple(item.measured if isinstance(item, Check) else item for item in values)
        numbers: dict[str, Any] = measured.model_dump(exclude={"name"}) | {"limit": limit}
        return cls(code, status_of(passed), "", detail, remedy, command=command, values=shown, plots=plots, **numbers)

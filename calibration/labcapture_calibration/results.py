"""The result of a calibration step: a finding, its measured values, and its plots as plain data."""

import base64
from math import inf
from typing import Any, Literal, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic.dataclasses import dataclass

from labcapture_hardware.base.arrays import Array, Bytes
from labcapture_hardware.base.findings import Finding, Status, status_within
from labcapture_hardware.base.settings import Settings

PICTURE_PX = 288
_SEVERITY = ("ok", "unclear", "warning", "failed")
STEP_TITLES = {
    "warmup": "LED warm-up",
    "polarisation": "Polarisation",
    "focus": "Focus",
    "geometry": "Geometry and ROI",
    "dark": "Hot pixels",
    "timing": "Video delay",
    "led-noise": "LED noise",
    "linearity": "Camera linearity",
    "illumination": "Illumination",
    "exposure-reference": "Exposure, reference state",
    "flat-reference": "Flat field, reference state",
    "proof-reference": "Proof model, reference state",
    "centring": "Centring the metasurface",
    "halo": "Halo and shift",
    "exposure-obscured": "Exposure, obscured state",
    "psf": "Point-spread function",
    "match": "Match to the design",
    "handedness": "Handedness",
    "leak-source": "Leak test with LP2",
    "leak": "Sharp leak",
    "flat-obscured": "Flat field, obscured state",
    "proof-obscured": "Proof model, obscured state",
    "superposition": "Superposition",
    "response-video": "Response, video mode",
    "response-video-pattern": "Response, video pattern mode",
    "trigger": "Triggered exposure",
    "dials": "Stored dial settings",
    "state": "Bench state",
    "check": "Calibration check",
}


class Value(Settings):
    """A number, with one standard error as its `uncertainty`. A checked one has its limits and a status."""

    name: str
    value: float
    uncertainty: float | None = None
    unit: str = ""
    low: float | None = None
    high: float | None = None
    status: Status | None = None

    def __str__(self) -> str:
        number = f"{self.value:.4g}"
        if self.uncertainty:
            decimals = int(np.clip(1 - np.floor(np.log10(self.uncertainty * 4)), 0, 8))
            number = f"{self.value:.{decimals}f} ± {self.uncertainty:.{decimals}f}"
        ends = (("at least", self.low), ("at most", self.high))
        limits = ", ".join(f"{words} {limit:.4g}" for words, limit in ends if limit is not None)
        return f"{number} {self.unit}".strip() + (f" (limit: {limits})" if limits else "")

    def check(
        self, remedy: str, command: str = "", *, low: float = -inf, high: float = inf, beyond: Status = "failed"
    ) -> "Check":
        """Ok from `low` to `high`, `beyond` outside them, and unclear within two standard uncertainties of either.

        The nearer of the two is reported as the limit.
        """
        sign, limit = (-1, low) if self.value - low < high - self.value else (1, high)
        status = status_within(sign * self.value, self.uncertainty or 0.0, sign * limit)
        status = beyond if status == "failed" else status
        limits = {name: float(end) for name, end in (("low", low), ("high", high)) if abs(end) < inf}
        checked = self.model_copy(update=limits | {"status": status})
        return Check(checked, float(limit), status, *(() if status == "ok" else (remedy, command)))


class Check(NamedTuple):
    """A value compared with its limit."""

    measured: Value
    limit: float
    status: Status
    remedy: str = ""
    command: str = ""

    @property
    def passed(self) -> bool:
        return self.status != "failed"

    @property
    def exceeded(self) -> bool:
        """Beyond its limit for certain, so that its cause may be named."""
        return self.status in ("warning", "failed")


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
    def of(cls, title: str, image: Array, least_white: float = 1e-30) -> Self:
        """From any array: zero is black and its maximum, or `least_white` if that is more, is white."""
        levels: Array = np.clip(image / max(float(image.max()), least_white) * 255, 0, 255).astype(np.uint8)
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
        """The first of the worst checks gives the status, number, limit and remedy. If all are ok, `main` may."""
        checks = [item for item in values if isinstance(item, Check)]
        worst = max(checks, key=lambda check: _SEVERITY.index(check.status))
        measured, limit, status, remedy, command = main if main and worst.status == "ok" else worst
        if status == "warning" and not command:  # each names a fault of its own
            remedy = " ".join(dict.fromkeys(check.remedy for check in (worst, *checks) if check.exceeded))
        if status == "unclear":
            detail += f" The measurement cannot tell on which side of its limit this is: {measured.name}, {measured}."
            remedy = f"Measure again. If it is beyond its limit: {remedy}"
        shown = tuple(item.measured if isinstance(item, Check) else item for item in values)
        numbers: dict[str, Any] = measured.model_dump(include={"value", "uncertainty", "unit"}) | {"limit": limit}
        return cls(code, status, "", detail, remedy, command=command, values=shown, plots=plots, **numbers)

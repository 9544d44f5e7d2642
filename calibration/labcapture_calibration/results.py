"""What a calibration step hands back: figures, a verdict with its remedy, and plots as plain data."""

import base64
from typing import Literal, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic.dataclasses import dataclass

from labcapture_hardware.base.arrays import Array, Bytes
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.settings import Settings

PICTURE_PX = 288


class Value(Settings):
    """A measured figure. `uncertainty` is one standard error, in the same unit."""

    name: str
    value: float
    uncertainty: float | None = None
    unit: str = ""

    def __str__(self) -> str:
        if not self.uncertainty:
            return f"{self.value:.4g} {self.unit}".strip()
        decimals = int(np.clip(1 - np.floor(np.log10(self.uncertainty * 4)), 0, 8))
        return f"{self.value:.{decimals}f} ± {self.uncertainty:.{decimals}f} {self.unit}".strip()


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
    """A small grey picture to look at, not to measure from."""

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


@dataclass(frozen=True, kw_only=True)
class StepResult(Finding):
    """A step's finding, with all its values and plots. Its `code` is the name of the step.

    A step that cannot measure at all raises `BenchError` instead.
    """

    values: tuple[Value, ...] = ()
    plots: tuple[Plot | Picture, ...] = ()

    def measured(self, name: str) -> float:
        return {value.name: value.value for value in self.values}[name]

"""The base of all reports: one self-contained HTML page with embedded figures and pictures."""

import base64
import io
from pathlib import Path
from typing import Any

import cv2
import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.files import write_atomically

BLUE, ORANGE, GREEN, RED, GREY = "#1f6fb2", "#d9822b", "#2e8b57", "#c23030", "#8a94a0"

_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "text.parse_math": False,  # labels may contain user text, such as `$`
}


def new_figure(rows: int = 1, columns: int = 1, size_in: tuple[float, float] = (9, 3.2)) -> tuple[Figure, list[Any]]:
    """A figure in the reports' style and its axes, row by row. Without pyplot, it works in any thread."""
    matplotlib.rcParams.update(_STYLE)
    figure = Figure(figsize=size_in, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.set_prop_cycle(color=[BLUE, ORANGE, GREEN, RED, GREY])
    return figure, axes


def figure_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def figure_uri(figure: Figure) -> str:
    return _uri("image/svg+xml", figure_svg(figure))


def image_uri(image: Array) -> str:
    """Encode a grey or RGB image with values from 0 to 1 as a JPEG, for display only."""
    levels = np.round(np.clip(np.nan_to_num(image), 0, 1) * 255).astype(np.uint8)
    bgr = levels[..., ::-1] if levels.ndim == 3 else levels
    return _uri("image/jpeg", cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes())


def write_page(path: Path, template: str, **context: object) -> None:
    """Fill a template, given by its path in the package. `report/page.html` takes `title` and `simulated`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("labcapture", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(figure=figure_uri, image=image_uri)
    write_atomically(path, environment.get_template(template).render(**context).encode())


def _uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"

"""The base of all reports: one self-contained HTML page with embedded figures and pictures."""

import base64
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import jinja2
import matplotlib
import numpy as np
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from labcapture.report.figures import PageFigures
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.files import write_atomically

BLUE, ORANGE, GREEN, RED, GREY = "#1f6fb2", "#d9822b", "#2e8b57", "#c23030", "#8a94a0"

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "labcapture",  # the same figure gives the same file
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


def image_uri(image: Array) -> str:
    """Encode a grey or RGB image with values from 0 to 1 as a JPEG, for display only."""
    levels = np.round(np.clip(np.nan_to_num(image), 0, 1) * 255).astype(np.uint8)
    bgr = levels[..., ::-1] if levels.ndim == 3 else levels
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def write_page(path: Path, template: str, **context: object) -> None:
    """Fill a template, given by its path in the package. Its figures are also saved beside the page, in `figures/`.

    `report/page.html` takes `title` and `simulated`, and shows `findings` and the pairs of `about` under the title.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("labcapture", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    figures = PageFigures(path, bool(context.get("simulated")))
    environment.filters.update(figure=figures.add, image=image_uri, code=_with_code, about=_about)
    html = environment.get_template(template).render({"findings": (), "about": {}} | context)
    write_atomically(path, figures.save(html).encode(errors="replace"))


def _with_code(text: str) -> Markup:
    """Text between backticks becomes code. All of it is escaped first."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _about(value: object) -> object:
    return f"{value:%Y-%m-%d %H:%M}" if isinstance(value, datetime) else value

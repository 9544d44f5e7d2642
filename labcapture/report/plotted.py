"""The numbers that a figure shows, as a table with one row for each point, bar, bin or pixel."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.category import StrCategoryFormatter
from matplotlib.collections import LineCollection, PathCollection, QuadMesh
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle, StepPatch

from labcapture_hardware.base.arrays import Array

HEADER = ("panel", "series", "x_name", "x", "y_name", "y", "value")
_MAX_PIXELS = 2**15  # of all the pictures in a figure; larger ones are sampled


class _Series(NamedTuple):
    """`x` or `y` is None along a line that spans its panel. `values` are those of a picture's pixels."""

    artist: Any
    x: Any
    y: Any
    values: Any = None
    name: str = ""


def plotted_rows(figure: Figure) -> Iterator[tuple[object, ...]]:
    """The rows under `HEADER`."""
    panels = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    most_across = math.isqrt(_MAX_PIXELS // (sum(len(axes.images) for axes in panels) or 1))
    for number, axes in enumerate(panels, 1):
        panel = " ".join((axes.get_title() or axes.get_title("left")).split()) or str(number)
        x_name, y_name = axes.get_xlabel(), axes.get_ylabel()
        for count, series in enumerate(_series(axes, most_across), 1):
            name = series.name or f"series {count}"
            size = np.size(series.y if series.x is None else series.x)
            cells = _cells(series.x, size, axes.xaxis), _cells(series.y, size, axes.yaxis), _cells(series.values, size)
            yield from ((panel, name, x_name, x, y_name, y, value) for x, y, value in zip(*cells, strict=True))


def _series(axes: Any, most_across: int) -> Iterator[_Series]:
    containers = {part: container for container in axes.containers for part in container.get_children()}
    for series in (*_lines(axes), *_patches(axes), *_collections(axes), *_pictures(axes, most_across)):
        labels = (str(one.get_label() or "") for one in (series.artist, containers.get(series.artist, series.artist)))
        name = next((label for label in labels if label and not label.startswith(("_child", "_no", "_container"))), "")
        yield series._replace(name=f"{name}{series.name}".strip())


def _lines(axes: Any) -> Iterator[_Series]:
    for line in axes.lines:
        x, y = line.get_xydata().T
        has_x, has_y = line.get_transform().contains_branch_seperately(axes.transData)
        yield (
            _Series(line, x, y)
            if has_x and has_y
            else _Series(line, x[:1] if has_x else None, y[:1] if has_y else None)
        )


def _patches(axes: Any) -> Iterator[_Series]:
    """A bar or a bin is given by its centre and its end."""
    bars = [one for one in axes.containers if isinstance(one, BarContainer) and len(one)]
    for group in bars:
        centres = np.array([bar.get_center() for bar in group])
        ends = np.array([np.add(bar.get_xy(), (bar.get_width(), bar.get_height())) for bar in group])
        x, y = (ends, centres) if group.orientation == "horizontal" else (centres, ends)
        yield _Series(group[0], x[:, 0], y[:, 1])
    in_bars = {bar for group in bars for bar in group}
    for patch in (patch for patch in axes.patches if patch not in in_bars):
        if isinstance(patch, StepPatch):
            heights, edges, _ = patch.get_data()
            yield _Series(patch, (edges[:-1] + edges[1:]) / 2, heights)
        else:
            has_x, has_y = patch.get_data_transform().contains_branch_seperately(axes.transData)
            x, y = patch.get_patch_transform().transform(patch.get_path().vertices).T
            kept = [0, 2] if isinstance(patch, Rectangle) else slice(None)
            yield _Series(patch, x[kept] if has_x else None, y[kept] if has_y else None)


def _collections(axes: Any) -> Iterator[_Series]:
    for one in axes.collections:
        if isinstance(one, QuadMesh):
            corners = np.asarray(one.get_coordinates())
            x, y = ((corners[:-1, :-1] + corners[1:, 1:]) / 2).reshape(-1, 2).T
            yield _Series(one, x, y, one.get_array())
        elif isinstance(one, PathCollection):
            x, y = np.asarray(one.get_offsets()).T
            yield _Series(one, x, y, one.get_array())
        elif paths := [path.vertices for path in one.get_paths()]:
            x, y = np.concatenate(paths).T
            yield _Series(one, x, y, name=" (ends of intervals)" if isinstance(one, LineCollection) else " (outline)")


def _pictures(axes: Any, most_across: int) -> Iterator[_Series]:
    """Only the pixels within the axes."""
    for image in axes.images:
        pixels, (left, right, bottom, top) = np.ma.atleast_3d(image.get_array()), image.get_extent()
        y_ends = (top, bottom) if image.origin == "upper" else (bottom, top)
        rows, y = _visible(y_ends, pixels.shape[0], axes.get_ylim(), most_across)
        columns, x = _visible((left, right), pixels.shape[1], axes.get_xlim(), most_across)
        for channel, name in enumerate([""] if pixels.shape[2] == 1 else [" red", " green", " blue"]):
            yield _Series(image, *np.meshgrid(x, y), pixels[..., channel][np.ix_(rows, columns)], name)


def _visible(ends: tuple[float, float], count: int, limits: tuple[float, float], most: int) -> tuple[Array, Array]:
    centres = np.linspace(*ends, 2 * count + 1)[1::2]
    inside = np.flatnonzero((centres >= min(limits)) & (centres <= max(limits)))
    step = (len(inside) - 1) // most + 1 or 1
    kept = inside[len(inside) // 2 % step :: step]  # with the middle one, which is a PSF's peak
    return kept, centres[kept]


def _cells(numbers: Any, size: int, axis: Any = None) -> list[object]:
    """Seven significant digits, or the names on an axis of categories. What is not a number is left empty."""
    if numbers is None:
        return [""] * size
    values: Array = np.ma.filled(np.ma.asarray(numbers, float), np.nan).ravel()
    if axis and isinstance(axis.get_major_formatter(), StrCategoryFormatter):
        return list(axis.get_major_formatter().format_ticks(np.nan_to_num(values, nan=-1).round().tolist()))
    distinct, places = np.unique(values, return_inverse=True)  # a picture repeats its coordinates
    texts = ["" if value != value else float(f"{value:.7g}") for value in distinct.tolist()]
    return [texts[place] for place in places.tolist()]

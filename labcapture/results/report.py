"""The report of an overlay."""

import math
import textwrap
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from labcapture.data.provenance import now
from labcapture.report.page import BLUE, GREEN, GREY, ORANGE, RED, new_figure, write_page
from labcapture.results.arrange import filled_columns
from labcapture.results.overlaid import Curves, Overlay
from labcapture.results.row import HEADINGS, SCORES
from labcapture_hardware.base.findings import Finding

_STYLES: list[Any] = [
    {"color": colour, "linestyle": line}
    for line in ("-", "--", ":", "-.")
    for colour in (BLUE, ORANGE, GREEN, RED, GREY)
]
_PICTURES_ACROSS = 5


def write_report(path: Path, overlay: Overlay) -> None:
    results = [layer.result for layer in overlay.layers]
    inherited: dict[Finding, list[str]] = {}
    for result in results:
        for finding in result.findings:
            inherited.setdefault(finding, []).append(result.name)
    psf_curves = overlay.psf_curves()
    write_page(
        path,
        "results/report.html",
        title=f"Overlay of {len(results)} result{'s' * (len(results) > 1)}",
        simulated=overlay.simulated_bench,
        findings=overlay.findings,
        about={"Made": now()},
        layers=overlay.layers,
        columns=[column for column in filled_columns(results) if column not in ("findings", "bench")],
        headings=HEADINGS,
        scores=SCORES,
        inherited=inherited,
        charts={name: _curves(overlay, panels) for name, panels in overlay.figures().items()},
        psf_curves=psf_curves and _curves(overlay, psf_curves),
        psf_pictures=psf_curves and _pictures(overlay),
    )


def _curves(overlay: Overlay, panels: tuple[Curves, Curves]) -> Figure:
    names = {at: overlay.layers[at].result.text("name") for at in panels[0].lines}
    across = min(max(100 // (max(map(len, names.values())) + 8), 1), 5)
    figure, axes = new_figure(1, 2, (10, 3.3 + 0.22 * math.ceil(len(names) / across)))
    for panel, curves in zip(axes, panels, strict=True):
        lines = [panel.plot(*line, label=names[at], **_STYLES[at])[0] for at, line in curves.lines.items()]
        panel.set(title=curves.title, xlabel=curves.x_label, ylabel=curves.y_label)
    figure.legend(lines, names.values(), loc="outside upper center", ncols=across)
    return figure


def _pictures(overlay: Overlay) -> Figure:
    pictures = overlay.psf_pictures()
    across = min(len(pictures), _PICTURES_ACROSS)
    down, side_in = math.ceil(len(pictures) / across), min(10 / across, 3.2)
    figure, axes = new_figure(down, across, (side_in * across, (side_in + 0.3) * down))
    for panel, (at, picture) in zip(axes, pictures.items(), strict=False):
        edge_px = len(picture) / 2
        extent = -edge_px, edge_px, edge_px, -edge_px
        panel.imshow(picture, cmap="magma", vmin=0, vmax=1, extent=extent, label="square root of the intensity")
        panel.set_title(textwrap.fill(overlay.layers[at].result.text("name"), int(11 * side_in)), fontsize="small")
        panel.grid(visible=False)
    for panel in axes[len(pictures) :]:
        panel.remove()
    return figure

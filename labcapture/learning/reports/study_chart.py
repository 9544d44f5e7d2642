"""The colours and the data type that a study's figures share."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from labcapture.report.page import BLUE, GREEN, ORANGE, RED

COLOURS = {
    "unobscured": GREEN,
    "reference": "#17a2a2",
    "simulated": BLUE,
    "lab": ORANGE,
    "simulated-reconstructed": "#7b52ab",
    "lab-reconstructed": RED,
}


@dataclass(frozen=True)
class Chart:
    """`name` is that of the paper's figure, such as `fig4a`. `rows` hold the plotted data."""

    name: str
    caption: str
    figure: Figure
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

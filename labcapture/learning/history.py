"""The learning curves of a training: shown live, and saved as a table with the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from labcapture_hardware.base.tables import write_table

HISTORY = "history.csv"


@dataclass(frozen=True)
class CurvePoint:
    """What a training passes to `Progress.show`. Each key of `values`, such as `val ap`, is one curve of `run`."""

    run: str
    epoch: float
    values: dict[str, float]


@dataclass(frozen=True)
class StudyStep(CurvePoint):
    """The point, with no values, at which a study's step begins. Steps that were finished earlier count too."""

    number: int
    total: int

    def __str__(self) -> str:
        return f"Step {self.number} of {self.total}: {self.run}"


def curves(points: Sequence[CurvePoint]) -> dict[str, tuple[list[float], list[float]]]:
    """The epochs and values of each curve."""
    found: dict[str, tuple[list[float], list[float]]] = {}
    for point in points:
        for name, value in point.values.items():
            epochs, values = found.setdefault(name, ([], []))
            epochs.append(point.epoch)
            values.append(value)
    return found


def is_loss(curve: str) -> bool:
    """Whether the curve of this name belongs on the chart of losses. All others belong on the chart of scores."""
    return curve.endswith("loss")


def is_validation(curve: str) -> bool:
    """Whether the curve has one point per epoch, measured on the validation split."""
    return curve.startswith("val ")


def write_history(folder: Path, points: Sequence[CurvePoint]) -> None:
    rows = [[round(point.epoch, 4), name, value] for point in points for name, value in point.values.items()]
    write_table(folder / HISTORY, ["epoch", "curve", "value"], rows)

"""One row of the results table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from labcapture.results.find import Kind
from labcapture.runtime.results import REPORT_FILE
from labcapture_hardware.base.findings import Finding

UNREADABLE = ("newer", "damaged")  # each is the code of the result's only finding, and its status
STATUSES = ("ok", "unclear", "warning", "failed", *UNREADABLE)


@dataclass(frozen=True)
class Result:
    """A result as `list_results` gives it. A number that its kind does not have is None."""

    path: Path
    name: str  # its path from the folder that was searched
    kind: Kind
    created: datetime
    type: str = ""  # a set's or a training's kind, a comparison's normalisation, or the images of a study's scores
    sample: str = ""
    note: str = ""
    design: str = ""
    dials_deg: dict[str, float] = field(default_factory=dict)
    simulated_bench: bool = False
    findings: tuple[Finding, ...] = ()
    images: int | None = None
    ssim: float | None = None
    rmse: float | None = None
    effective_px: float | None = None
    ap: float | None = None
    accuracy: float | None = None

    @property
    def status(self) -> str:
        """That of its worst finding, or `damaged`, or `newer` if a later release wrote it."""
        found = {one.code if one.code in UNREADABLE else one.status for one in self.findings}
        return next((status for status in reversed(STATUSES) if status in found), "ok")

    @property
    def is_set(self) -> bool:
        return self.kind == "set" or self.type == "reconstruction"

    @property
    def report(self) -> Path | None:
        return path if (path := self.path / REPORT_FILE).is_file() else None

    def value(self, column: str) -> Any:
        """The cell as it is written to CSV."""
        return _DERIVED[column](self) if column in _DERIVED else getattr(self, column)

    def text(self, column: str) -> str:
        """The cell as it is shown: rounded, on one line, and with no control characters."""
        value = self.value(column)
        if isinstance(value, float | int):
            return format(value, SCORES[column])
        text = value[:16] if column == "date" else value or ""
        return text if text.isprintable() else "".join(one if one.isprintable() else " " for one in text)

    def rank(self, column: str) -> Any:
        """What the column is sorted by. None for an empty cell."""
        if column in ("status", "findings"):
            return STATUSES.index(self.status), len(self.findings)
        if column == "dials":
            return sorted(self.dials_deg.items()) or None
        value = self.created if column == "date" else self.value(column)
        return value.casefold() or None if isinstance(value, str) else value


def _findings(result: Result) -> str:
    return "; ".join(dict.fromkeys(one.heading if one.title else one.detail for one in result.findings))


_DERIVED: dict[str, Callable[[Result], str]] = {
    "date": lambda result: result.created.isoformat(" ", "seconds")[:19],
    "dials": lambda result: ", ".join(f"{dial} {angle:.2f}°" for dial, angle in result.dials_deg.items()),
    "bench": lambda result: "simulated" if result.simulated_bench else "",
    "findings": _findings,
}
SCORES = {"images": ",", "ssim": ".3f", "rmse": ".4f", "effective_px": ".1f", "ap": ".3f", "accuracy": ".3f"}
COLUMNS = ("name", "kind", "type", "date", "sample", "bench", "status", *SCORES, "note", "design", "dials", "findings")
HEADINGS = {column: column.upper() if column in ("ssim", "rmse", "ap") else column.capitalize() for column in COLUMNS}
HEADINGS["effective_px"] = "Effective px"

"""A campaign's `summary.json`: one row for each capture, with its variables and its scores."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Literal

from pydantic import Field

from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.operator import Dial
from labcapture_hardware.base.settings import Settings, SettingsFile
from labcapture_hardware.devices import BenchState

Stage = Literal["to do", "capturing", "captured", "done", "incomplete", "failed"]
SCORES = {
    "effective_px": "Effective px, at least",
    "leak_percent": "Sharp leak (%)",
    "ssim": "SSIM",
    "rmse": "RMSE",
    "noise_ceiling_ssim": "Noise ceiling (SSIM)",
}
_DECIMALS = {"effective_px": 1, "leak_percent": 2, "rmse": 4}
_NAMED = 4


class CaptureRow(Settings):
    """`ssim` and `rmse` are against the simulation or, in the reference state, against the source."""

    name: str
    sample: str
    state: BenchState
    offsets_deg: dict[Dial, float]
    sequence: str
    exposure_periods: int | None
    repeat: int
    stage: Stage = "to do"
    requests: int = 0  # that the operator can expect before it
    hours: float | None = None  # from the campaign's beginning to that of the run
    design: str = ""
    dials_deg: dict[str, float] = Field(default_factory=dict)
    proved: int = 0
    scores: dict[str, float] = Field(default_factory=dict)  # by the keys of `SCORES`
    uncertainties: dict[str, float] = Field(default_factory=dict)  # standard ones, of the scores that have one
    findings: tuple[Finding, ...] = ()

    def score_texts(self) -> list[str]:
        return [f"{self.scores[key]:.{_DECIMALS.get(key, 3)}f}" if key in self.scores else "" for key in SCORES]


class CampaignSummary(SettingsFile):
    """The captures of a campaign, in the order in which they are made. Each finding names those that it bears on."""

    kind: Literal["campaign"] = "campaign"
    name: str
    created: datetime
    bench: str
    dataset: str
    inputs: dict[str, str]
    design: str
    sample: str
    note: str
    simulated_bench: bool
    captures: tuple[CaptureRow, ...]
    findings: tuple[Finding, ...]

    @property
    def complete(self) -> bool:
        return all(row.stage == "done" for row in self.captures)

    @property
    def counts(self) -> str:
        stages = [row.stage for row in self.captures]
        others = [f"{stages.count(stage):,} {stage}" for stage in ("incomplete", "failed") if stage in stages]
        counts = ", ".join([f"{stages.count('done'):,} of {len(stages):,} captures done", *others])
        return f"{counts}{' (simulated bench)' * self.simulated_bench}."

    @property
    def attendance(self) -> str:
        """For how long the operator is needed."""
        asking = [number for number, row in enumerate(self.captures, 1) if row.requests]
        if not asking:
            return "No request is expected, unless the bench has to be calibrated."
        count = sum(row.requests for row in self.captures)
        return (
            f"Expect {count} request{'s' * (count > 1)}, the last before capture {asking[-1]} of {len(self.captures)}."
        )

    def __str__(self) -> str:
        table = [["Capture", "Stage", *SCORES.values()]]
        table += [[row.name, row.stage, *row.score_texts()] for row in self.captures]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        return "\n".join([*lines, *map(str, self.findings), self.counts])


def gathered(rows: Iterable[CaptureRow]) -> tuple[Finding, ...]:
    """Each kind of finding once, as the first capture has it. Failures are kept apart by their cause."""
    groups: dict[object, dict[str, Finding]] = {}
    for row in rows:
        for finding in row.findings:
            cause = finding.detail if finding.status == "failed" and finding.value is None else ""
            groups.setdefault((finding.code, finding.status, cause), {}).setdefault(row.name, finding)
    found = []
    for (first, finding), *others in (group.items() for group in groups.values()):
        names = [name for name, _ in others]
        more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
        differ = ", with other causes or figures," * any(other.detail != finding.detail for _, other in others)
        also = f" Also{differ} in {', '.join(names[:_NAMED])}{more}." if names else ""
        found.append(replace(finding, detail=f"In {first}: {finding.detail}{also}"))
    return tuple(sorted(found, key=lambda finding: finding.passed))

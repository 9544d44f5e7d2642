"""What every training, evaluation and study returns and stores. This module needs no torch."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter

from labcapture.data.placeholders import PLACEHOLDER_DESIGN
from labcapture.data.provenance import ABOUT, Provenance, accepted_gates, now
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.findings import Finding, carried

if TYPE_CHECKING:
    from labcapture.learning.training.compute import Compute

FORMAT_VERSION = 2
METRICS = "metrics.json"

ResultKind = Literal["classifier", "evaluation", "co-design", "reconstruction", "probe", "study"]

_FINDINGS = TypeAdapter(tuple[Finding, ...])
_KIND_BY_VERSION_1_KEY: dict[str, ResultKind] = {
    "val_ap": "co-design",
    "wiener_ssim": "reconstruction",
    "model": "evaluation",
    "best_epoch": "classifier",
}


class TrainingResult(dict[str, Any]):
    """The content of `metrics.json`, or of a study's `summary.json`."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Its own findings, and those of every set, twin and model that it was made from."""
        if "findings" not in self:  # version 1
            placeholder = [PLACEHOLDER_DESIGN] if self.get("stand_in_design") else []
            return carried(accepted_gates(self.get("accepted", ())), placeholder)
        return _FINDINGS.validate_python(self["findings"])

    @property
    def kind(self) -> str | None:
        return self.get("kind") or next((kind for key, kind in _KIND_BY_VERSION_1_KEY.items() if key in self), None)


def new_result(kind: ResultKind, provenance: Provenance, compute: "Compute", values: dict[str, Any]) -> TrainingResult:
    """`values`, with the keys that every kind of result has."""
    findings = carried(
        provenance.findings, [PLACEHOLDER_DESIGN] if provenance.stand_in_design else [], compute.findings
    )
    return TrainingResult(
        version=FORMAT_VERSION,
        kind=kind,
        created=now().isoformat(),
        **values,
        device=str(compute),
        **provenance.model_dump(include={*ABOUT, "simulated_bench", "stand_in_design", "accepted", "inputs"}),
        findings=_FINDINGS.dump_python(findings, mode="json"),
    )


def read_result(folder: Path) -> TrainingResult:
    return TrainingResult(read_json(folder / METRICS))


def write_json(path: Path, values: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(values, indent=2, allow_nan=False).encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError):
        values = None
    if not isinstance(values, dict):
        raise InputError(f"{path} is missing or damaged.", "Start again in another folder.")
    refuse_newer(path, values)
    return values


def refuse_newer(path: Path, stored: dict[str, Any]) -> None:
    version = stored.get("version", 1)
    if isinstance(version, int) and version > FORMAT_VERSION:
        cause = f"{path} has format version {version}, but this release reads up to {FORMAT_VERSION}."
        raise InputError(cause, "Install a newer labcapture.")

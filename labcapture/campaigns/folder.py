"""A campaign's folder. The runs say what is captured; `campaign.json` adds the scores, the failures and the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from labcapture.audit.summary import cannot_tell
from labcapture.campaigns.file import MARKER
from labcapture.campaigns.plan import Planned
from labcapture.campaigns.summary import CaptureRow, Stage
from labcapture.capture.run import Run, is_run
from labcapture.data.imageset import MARKER as SET_MARKER
from labcapture.data.provenance import now
from labcapture.runtime.locks import take_lock
from labcapture.runtime.results import refuse_existing_folder
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.findings import Finding, carried, failure

SUMMARY, TABLE = "summary.json", "scores.csv"
_VERSION = 1


class Places(NamedTuple):
    run: Path
    lab: Path
    simulated: Path
    comparison: Path
    audit: Path


class Entry(BaseModel):
    skipped_s: float = 0.0  # the campaign's, when the run began
    scored: int = 0  # how many proved images the scores are of
    scored_run: datetime | None = None  # when their run was created, since a user may delete one to capture it again
    scores: dict[str, float] = {}
    uncertainties: dict[str, float] = {}
    findings: tuple[Finding, ...] = ()  # of the comparison and the audit
    failure: Finding | None = None  # of the latest attempt


class Ledger(BaseModel):
    version: int = _VERSION
    created: datetime
    bench: str
    source: str  # the fingerprint of the images
    skipped_s: float = 0.0  # the waits that passed on virtual time
    captures: dict[str, Entry] = {}


class CampaignFolder:
    """Nothing is written before `locked`."""

    def __init__(self, path: Path, bench: str, source: str, inputs: list[Path]) -> None:
        self.path, self._blank = path, Ledger(created=now(), bench=bench, source=source)
        if not self._only_begun():
            refuse_existing_folder(path, MARKER, True, inputs)
        self.ledger = self._read()

    @contextmanager
    def locked(self) -> Iterator[None]:
        busy = LabError(f"Another process is running the campaign in {self.path}.", "Wait for it, or stop it first.")
        with take_lock(self.path / "campaign.lock", busy):
            self.ledger = self._read()
            self.save()
            yield

    def save(self) -> None:
        write_atomically(self.path / MARKER, self.ledger.model_dump_json(indent=2).encode())

    def entry(self, name: str) -> Entry:
        return self.ledger.captures.setdefault(name, Entry())

    def places(self, name: str) -> Places:
        kinds = (("runs", ""), ("sets", ""), ("sets", "-simulated"), ("comparisons", ""), ("audits", ""))
        return Places(*(self.path / kind / f"{name}{ending}" for kind, ending in kinds))

    def hours(self) -> float:
        """Since the campaign began."""
        return (time.time() - self.ledger.created.timestamp() + self.ledger.skipped_s) / 3600

    def row(self, planned: Planned) -> CaptureRow:
        sequence, entry, places = planned.sequence, self.entry(planned.name), self.places(planned.name)
        failures = [entry.failure] if entry.failure else []
        row = CaptureRow(
            name=planned.name,
            sample=planned.conditions.sample,
            state=sequence.state,
            offsets_deg=planned.conditions.offsets_deg,
            sequence=sequence.name,
            exposure_periods=sequence.exposure_periods,
            repeat=planned.repeat,
            stage="failed" if failures else "to do",
            findings=carried(failures),
        )
        if not is_run(places.run):
            return row
        try:
            with Run(places.run) as run:
                summary, record = run.summary(), run.record
        except LabError as error:
            return row.model_copy(update={"stage": "failed", "findings": (failure("run", "Run", error),)})
        kept = (places.lab / SET_MARKER, places.comparison / SUMMARY)
        audited = cannot_tell(entry.findings) or ("effective_px" in entry.scores and (places.audit / SUMMARY).is_file())
        scored = entry.scored == summary.proved > 0 and entry.scored_run == record.created
        finished = scored and audited and all(path.is_file() for path in kept)
        stage: Stage = "incomplete" if not summary.complete else "done" if finished else "captured"
        found = {
            "stage": "failed" if failures else stage,
            "hours": ((record.created - self.ledger.created).total_seconds() + entry.skipped_s) / 3600,
            "design": record.design,
            "dials_deg": record.dials_deg,
            "proved": summary.proved,
            "scores": entry.scores if scored else {},
            "uncertainties": entry.uncertainties if scored else {},
            "findings": carried(failures, summary.findings, entry.findings * scored),
        }
        return row.model_copy(update=found)

    def _only_begun(self) -> bool:
        """It was killed before it had written its marker."""
        names = [entry.name for entry in self.path.iterdir()] if self.path.is_dir() else []
        return bool(names) and all(name.startswith(("campaign.lock", f"{MARKER}.partial")) for name in names)

    def _read(self) -> Ledger:
        if not (self.path / MARKER).is_file():
            return self._blank
        try:
            ledger = Ledger.model_validate_json((self.path / MARKER).read_bytes())
        except ValidationError:
            raise InputError(f"{self.path / MARKER} is damaged.", "Restore it from a backup.") from None
        if ledger.version > _VERSION:
            raise InputError(f"{self.path} is of format version {ledger.version}.", "Install a newer labcapture.")
        for key, other in (("bench", f"on the bench `{ledger.bench}`"), ("source", "of other images")):
            if getattr(ledger, key) != getattr(self._blank, key):
                raise InputError(f"{self.path} holds a campaign {other}.", "Choose another folder.")
        return ledger

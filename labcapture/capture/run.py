"""A run: the folder that holds one capture of one set."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import tifffile

from labcapture.capture.findings import UNCHECKED_IMPORT, drift, incomplete
from labcapture.capture.plan import Plan
from labcapture.capture.sequence import Sequence
from labcapture.capture.storage import blocks, spare
from labcapture.capture.storage.index import DamagedRun, Index
from labcapture.data.content import Content
from labcapture.data.manifest import MANIFEST, Columns, read_manifest
from labcapture.data.provenance import about_sample, accepted_gates
from labcapture.runtime.locks import take_lock
from labcapture.runtime.results import refuse_existing_folder
from labcapture_calibration.record import Calibration, load_calibration
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.operator import Dial
from labcapture_hardware.base.settings import SettingsFile, read_settings, write_settings
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.devices import FULL_SCALE_DN, Roi

RECORD, INDEX, LOG = "run.yaml", "index.sqlite", "run.log"
SEQUENCE, BENCH, CAMERA = "sequence.yaml", "bench.yaml", "camera.pfs"
IDS, ORIGIN = "ids.json", "origin.json"
DARK, CALIBRATION, BASELINE = "dark.tif", "calibration", "baseline.npz"
_LOCK = "run.lock"


class RunRecord(SettingsFile):
    """`run.yaml`, written last, when all other files of a new run are in its folder."""

    version: int = 2
    created: datetime
    dataset: str
    fingerprint: str  # of the set's pixels, ids, labels and splits
    pixels_fingerprint: str = ""  # of its pixels and ids alone
    images: int
    simulated: bool
    roi: Roi  # of the stored frames, in full-sensor pixels
    plan: Plan | None = None  # None for frames that other software recorded
    accepted: tuple[str, ...] = ()
    design: str = ""
    sample: str = ""
    note: str = ""
    dials_deg: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults); their readings, if those are known
    offsets_deg: dict[Dial, float] = {}  # noqa: RUF012 (as above); as they were asked for
    inputs: dict[str, str] = {}  # noqa: RUF012 (as above); as in a set's provenance
    selected_from: dict[str, str] = {}  # noqa: RUF012 (as above)
    findings: tuple[Finding, ...] = ()
    noise: tuple[tuple[float, float], ...] = ()  # a stored page's level in DN, and a site's variance there
    checksums: dict[str, str] = {}  # noqa: RUF012


@dataclass(frozen=True)
class RunSummary:
    """How many of a run's images are proved, retaken and missing, and the findings that bear on them."""

    path: Path
    expected: int
    proved: int
    retaken: int  # proved only by a retake
    missing: int  # not proved after all retakes
    simulated: bool
    findings: tuple[Finding, ...] = ()
    about: str = ""  # its sample, dials and note, in words

    @property
    def complete(self) -> bool:
        return self.proved == self.expected

    @property
    def remaining(self) -> int:
        return self.expected - self.proved - self.missing

    def __str__(self) -> str:
        return "\n".join([*map(str, self.findings), *[self.about] * bool(self.about), self.counts])

    @property
    def counts(self) -> str:
        counts = (
            f"{self.proved:,} of {self.expected:,} images proved, {self.retaken:,} retaken, {self.missing:,} missing"
        )
        remaining = f", {self.remaining:,} still to capture" if self.remaining else ""
        return f"{counts}{remaining}{' (simulated bench)' if self.simulated else ''}."


class Run:
    """An open run. Reading one is safe while another process captures into it."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.record = read_record(self.path)
        self.index = Index(self.path / INDEX)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.index.close()

    @cached_property
    def sequence(self) -> Sequence:
        return read_settings(self._checked(SEQUENCE), Sequence)

    @cached_property
    def calibration(self) -> Calibration:
        return load_calibration(self._checked(CALIBRATION))

    @cached_property
    def dark(self) -> Floats:
        """The mean raw frame while black was shown."""
        path, roi = self._checked(DARK), self.record.roi
        with suppress(Exception):  # a damaged header raises errors of many kinds
            dark = np.asarray(tifffile.imread(path), np.float32)
            # Version 1 has no checksum, so this is its only check.
            if dark.shape == (roi.height, roi.width) and dark.min() >= 0 and dark.max() <= FULL_SCALE_DN:
                return dark
        raise LabError(f"{path} is missing or damaged.", "Restore it from a backup.")

    @cached_property
    def ids(self) -> list[str] | None:
        """The id of each image, by its number in the index. None in version 1."""
        return json.loads(self._checked(IDS).read_bytes()) if self.record.version > 1 else None

    @cached_property
    def origin(self) -> Content | None:
        """The content of the source images, by their number in the index. None if it is not known."""
        return Content.load(self._checked(ORIGIN)) if ORIGIN in self.record.checksums else None

    @property
    def design(self) -> str:
        """The design that the bench file named, if the metasurface was in the beam."""
        if self.record.version == 1:
            with suppress(LabError):
                if self.sequence.state == "obscured":
                    return read_settings(self.path / BENCH, BenchFile).design or ""
        return self.record.design

    @cached_property
    def stored_findings(self) -> tuple[Finding, ...]:
        """Version 1 stores none, but its gates and its calibration say what they were."""
        if self.record.version > 1:
            return self.record.findings
        measured: tuple[Finding, ...] = ()
        with suppress(LabError):  # `check_files` reports the damage
            measured = self.calibration.findings(self.sequence.state, self.sequence.dmd_mode)
        return carried(accepted_gates(self.record.accepted), measured, () if self.record.plan else [UNCHECKED_IMPORT])

    def columns(self, ids: list[str]) -> Columns:
        """The manifest's cells for these images, found by id. An image whose row was deleted is left out."""
        remedy = f"Correct it, or copy the data set's {MANIFEST} over it. Rows are found by id, in any order."
        try:
            manifest, known = read_manifest(self.path / MANIFEST), self.ids or ids
            row_of = dict(zip(known, manifest.rows_for(known, other_rows=True).tolist(), strict=True))
        except InputError as error:
            raise InputError(error.cause, remedy) from error
        found = [name for name in ids if row_of[name] >= 0]
        unknown_rows = len(manifest.ids) - sum(row >= 0 for row in row_of.values()) > self.record.images - len(known)
        if len(found) < len(ids) and (unknown_rows or not found):
            cause = f"{manifest.path} has no row for the id {next(name for name in ids if row_of[name] < 0)!r}."
            raise InputError(f"{cause} A spreadsheet may have converted ids to numbers or dates.", remedy)
        return manifest.select(found, np.array([row_of[name] for name in found]))

    def summary(self, proved: int | None = None) -> RunSummary:
        """`proved` is the count at an earlier moment, if a capture may have added to it since."""
        proved = self.index.value("SELECT count(*) FROM captures") if proved is None else proved
        live = self.record.plan is not None
        return RunSummary(
            self.path,
            self.record.images,
            proved,
            self.index.value("SELECT count(*) FROM captures WHERE retakes > 0"),
            self.index.value("SELECT count(*) FROM missing"),
            self.record.simulated,
            carried(self.stored_findings, drift(self.index, live), incomplete(proved, self.record.images, live)),
            " · ".join(f"{name}: {text}" for name, text in about_sample(self.record).items() if text),
        )

    def check_files(self) -> None:
        """A quick check for missing and truncated blocks, and for any damage to the small files."""
        for block in self.index.blocks():
            blocks.check_size(self.path, block)
        spare.check_files(self.path, self.record.checksums)
        _ = self.sequence, self.calibration, self.dark

    def proved_ids(self) -> dict[int, str]:
        """The id of each proved image, by its number."""
        proved = self.index.proved_ids()
        if self.ids and not proved.items() <= dict(enumerate(self.ids)).items():
            raise DamagedRun(f"The index of {self.path} lists images that are not this run's.", self.path)
        return proved

    def noise_ceiling(self) -> tuple[float, float] | None:
        """Mean SSIM and RMSE between two captures of one image. A noise-free simulation can do a little better."""
        repeats = self.index.repeats()
        if not repeats:
            return None
        return float(np.mean([row.ssim for row in repeats])), float(np.mean([row.rmse for row in repeats]))

    def add_findings(self, findings: Iterable[Finding], accepted: Iterable[str]) -> None:
        """Each capture session measures again, so a finding that the run already has with that status is skipped."""
        known = {(finding.code, finding.status) for finding in self.record.findings}
        new = tuple(finding for finding in findings if (finding.code, finding.status) not in known)
        self.update(findings=self.record.findings + new, accepted=tuple(sorted({*accepted, *self.record.accepted})))

    def keep_spare(self, name: str) -> None:
        if name not in self.record.checksums and (self.path / name).is_file():
            self.update(checksums=self.record.checksums | spare.keep_spares(self.path, [name]))

    def update(self, **changes: object) -> None:
        """Change the record. The caller must hold the run's lock."""
        record = self.record.model_copy(update=changes)
        if record != self.record:
            write_settings(self.path / RECORD, record)
            self.record = record
            vars(self).pop("stored_findings", None)

    def _checked(self, name: str) -> Path:
        spare.check_files(self.path, self.record.checksums, name)
        return self.path / name


def is_run(path: Path) -> bool:
    return (path / RECORD).is_file()


def read_record(path: Path) -> RunRecord:
    if not is_run(path):
        raise InputError(f"{path} is not a run: it has no {RECORD}.", "Give the folder of a capture or an import.")
    record = read_settings(path / RECORD, RunRecord)
    if record.version > 1 and not record.checksums:  # its last key
        raise InputError(f"{path / RECORD} is truncated: it has no checksums.", "Restore it from a backup.")
    return record


@contextmanager
def lock_run(path: Path) -> Iterator[None]:
    """Lock the folder, so that no other process writes to it, and delete the files that a kill left half written."""
    if not is_run(path) and not (path / _LOCK).exists():
        refuse_existing_folder(path, RECORD, overwrite=False)
    busy = LabError(f"Another process is writing to {path}.", "Wait for it, or stop it first.")
    lock = take_lock(path / _LOCK, busy)
    try:
        with lock:
            for folder in ("", blocks.FOLDER, CALIBRATION, spare.FOLDER, f"{spare.FOLDER}/{CALIBRATION}"):
                for leftover in (path / folder).glob("*.*.partial*"):
                    with suppress(OSError):  # a folder, or a report that is being written
                        leftover.unlink()
            yield
    finally:
        if {entry.name for entry in path.iterdir()} <= {_LOCK}:
            shutil.rmtree(path, ignore_errors=True)

"""A run: the folder that holds one capture of one set."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import tifffile

from labcapture.capture.plan import Plan
from labcapture.capture.sequence import Sequence
from labcapture.capture.storage.blocks import check_size
from labcapture.capture.storage.index import Index
from labcapture.data.imageset import ImageSet
from labcapture.runtime.locks import take_lock
from labcapture.runtime.results import refuse_existing_folder
from labcapture_calibration.record import Calibration, load_calibration, save_calibration
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.files import atomic_file, write_atomically
from labcapture_hardware.base.settings import SettingsFile, read_settings, write_settings
from labcapture_hardware.base.tables import read_table, write_table
from labcapture_hardware.devices import Roi

RECORD, INDEX, LOG = "run.yaml", "index.sqlite", "run.log"
SEQUENCE, BENCH, CAMERA = "sequence.yaml", "bench.yaml", "camera.pfs"
_MANIFEST, _DARK, _CALIBRATION, _LOCK = "manifest.csv", "dark.tif", "calibration", "run.lock"


class RunRecord(SettingsFile):
    """`run.yaml`, written last, when all other files of a new run are in its folder."""

    created: datetime
    dataset: str
    fingerprint: str
    images: int
    simulated: bool
    roi: Roi  # of the stored frames, in full-sensor pixels
    plan: Plan | None = None  # None for frames that other software recorded
    accepted: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunSummary:
    """How many of a run's images are proved, retaken and missing."""

    path: Path
    expected: int
    proved: int
    retaken: int  # proved only by a retake
    missing: int  # not proved after all retakes
    simulated: bool

    @property
    def complete(self) -> bool:
        return self.proved == self.expected

    @property
    def remaining(self) -> int:
        return self.expected - self.proved - self.missing

    def __str__(self) -> str:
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
        self.index.close()

    @cached_property
    def sequence(self) -> Sequence:
        return read_settings(self.path / SEQUENCE, Sequence)

    @cached_property
    def calibration(self) -> Calibration:
        return load_calibration(self.path / _CALIBRATION)

    @cached_property
    def dark(self) -> Floats:
        """The mean raw frame while black was shown."""
        try:
            return np.asarray(tifffile.imread(self.path / _DARK), np.float32)
        except (OSError, ValueError) as error:
            raise LabError(f"Cannot read {self.path / _DARK}: {error}.", "Restore it from a copy.") from error

    def manifest(self) -> list[dict[str, str]]:
        """The set's manifest as it was when the run began. A capture's `image` is its row."""
        table = read_table(self.path / _MANIFEST, key_column="id")
        if len(table.rows) != self.record.images:
            raise InputError(f"{table.path} has {len(table.rows):,} rows, not the run's {self.record.images:,}.")
        return [dict(zip(table.header, row, strict=True)) for row in table.rows]

    def summary(self) -> RunSummary:
        return RunSummary(
            self.path,
            self.record.images,
            self.index.value("SELECT count(*) FROM captures"),
            self.index.value("SELECT count(*) FROM captures WHERE retakes > 0"),
            self.index.value("SELECT count(*) FROM missing"),
            self.record.simulated,
        )

    def check_sizes(self) -> None:
        """A quick check for missing and truncated blocks."""
        for block in self.index.blocks():
            check_size(self.path, block)

    def noise_ceiling(self) -> tuple[float, float] | None:
        """Mean SSIM and RMSE between two captures of one image. A noise-free simulation can do a little better."""
        repeats = self.index.repeats()
        if not repeats:
            return None
        return float(np.mean([row.ssim for row in repeats])), float(np.mean([row.rmse for row in repeats]))

    def accept(self, gates: tuple[str, ...]) -> None:
        if not set(gates) <= set(self.record.accepted):
            self.record = self.record.model_copy(update={"accepted": tuple(sorted({*gates, *self.record.accepted}))})
            write_settings(self.path / RECORD, self.record)


def fingerprint(images: ImageSet) -> str:
    """Covers pixels, ids, labels and splits: a change in any of them makes a different data set."""
    return hashlib.sha256(json.dumps([images.fingerprint(), images.labels, images.splits]).encode()).hexdigest()


def new_record(images: ImageSet, fingerprint: str, simulated: bool, roi: Roi, plan: Plan | None = None) -> RunRecord:
    now, path = datetime.now().astimezone().replace(microsecond=0), str(images.path.resolve())
    return RunRecord(
        created=now, dataset=path, fingerprint=fingerprint, images=len(images), simulated=simulated, roi=roi, plan=plan
    )


def is_run(path: Path) -> bool:
    return (path / RECORD).is_file()


def read_record(path: Path) -> RunRecord:
    if not is_run(path):
        raise InputError(f"{path} is not a run: it has no {RECORD}.", "Give the folder of a capture or an import.")
    return read_settings(path / RECORD, RunRecord)


@contextmanager
def lock_run(path: Path) -> Iterator[None]:
    """Lock the folder, so that no other process writes to it."""
    if not is_run(path) and not (path / _LOCK).exists():
        refuse_existing_folder(path, RECORD, overwrite=False)
    busy = LabError(f"Another process is writing to {path}.", "Wait for it, or stop it first.")
    lock = take_lock(path / _LOCK, busy)
    try:
        with lock:
            yield
    finally:
        if {entry.name for entry in path.iterdir()} <= {_LOCK}:
            shutil.rmtree(path, ignore_errors=True)


def create_run(
    path: Path,
    record: RunRecord,
    images: ImageSet,
    sequence: Sequence,
    calibration: Calibration,
    dark: Floats,
    texts: dict[str, str],
) -> Run:
    """Fill a folder that is locked with `lock_run`. `texts` are further files to keep, by name."""
    (path / RECORD).unlink(missing_ok=True)  # left by a run that proved nothing and now begins again
    shutil.rmtree(path / _CALIBRATION, ignore_errors=True)
    write_table(path / _MANIFEST, list(images.columns), zip(*images.columns.values(), strict=True))
    write_settings(path / SEQUENCE, sequence)
    save_calibration(path / _CALIBRATION, calibration)
    with atomic_file(path / _DARK) as file:
        tifffile.imwrite(file, dark.astype(np.float32))
    for name, text in texts.items():
        write_atomically(path / name, text.encode())
    for leftover in path.glob(f"{INDEX}*"):
        leftover.unlink()
    Index(path / INDEX, create=True).close()
    write_settings(path / RECORD, record)
    return Run(path)

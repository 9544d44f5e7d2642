"""Making a run's folder, and bringing one of version 1 up to date when it is continued."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from labcapture.capture.run import BASELINE, CALIBRATION, DARK, INDEX, RECORD, SEQUENCE, Run, RunRecord
from labcapture.capture.sequence import Sequence
from labcapture.capture.source import Source
from labcapture.capture.storage import rejected, spare
from labcapture.capture.storage.index import Index
from labcapture.data.manifest import MANIFEST, write_manifest
from labcapture.data.provenance import now
from labcapture.optics.design import load_design
from labcapture.optics.fingerprints import design_fingerprint
from labcapture_calibration.record import Calibration, save_calibration
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.files import atomic_file, write_atomically
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.settings import write_settings


def new_record(source: Source, design: str | None, findings: Iterable[Finding], **fields: Any) -> RunRecord:
    """`design` is that of the metasurface in the beam. `fields` are the record's others."""
    return RunRecord(
        created=now(),
        dataset=str(source.images.path.resolve()),
        fingerprint=source.full_fingerprint,
        pixels_fingerprint=source.fingerprint,
        images=len(source.images),
        design=design or "",
        inputs=_inputs(source, design),
        selected_from=source.images.provenance.selected_from,
        findings=carried(source.findings, findings),
        **fields,
    )


def create_run(
    path: Path,
    record: RunRecord,
    source: Source,
    sequence: Sequence,
    calibration: Calibration,
    dark: Floats,
    texts: dict[str, str],
) -> Run:
    """Fill a folder that is locked with `lock_run`. `texts` are further files to keep, by name."""
    for leftover in (path / RECORD, path / BASELINE, *path.glob(f"{INDEX}*")):  # of a run that proved nothing
        leftover.unlink(missing_ok=True)
    for folder in (CALIBRATION, spare.FOLDER, rejected.FOLDER):
        shutil.rmtree(path / folder, ignore_errors=True)
    write_manifest(path / MANIFEST, source.images.columns)
    write_settings(path / SEQUENCE, sequence)
    save_calibration(path / CALIBRATION, calibration)
    with atomic_file(path / DARK) as file:
        tifffile.imwrite(file, dark.astype(np.float32))
    for name, text in texts.items():
        write_atomically(path / name, text.encode())
    Index(path / INDEX, create=True).close()
    write_settings(path / RECORD, record.model_copy(update={"checksums": _keep_spares(path, source)}))
    return Run(path)


def upgrade_run(run: Run, source: Source, design: str | None) -> None:
    """Add what version 2 stores. The frames and the index's rows stay as they are."""
    run.index.upgrade()
    if run.record.version == 1:
        run.update(
            version=2,
            pixels_fingerprint=source.fingerprint,
            design=run.design,
            inputs=_inputs(source, design),
            findings=carried(source.findings, run.stored_findings),
            checksums=_keep_spares(run.path, source),
        )


def _inputs(source: Source, design: str | None) -> dict[str, str]:
    optics = {"design": design_fingerprint(load_design(design))} if design else {}
    return {"source": source.images.content.fingerprint, **optics}


def _keep_spares(path: Path, source: Source) -> dict[str, str]:
    calibration = (f"{CALIBRATION}/{file.name}" for file in sorted((path / CALIBRATION).glob("*.*")))
    wanted = [name for name in calibration if name.endswith((".yaml", ".npz", ".npy"))]
    return spare.keep_spares(path, [*source.save(path), SEQUENCE, DARK, *wanted])

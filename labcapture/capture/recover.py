"""`recover`: rebuild a damaged run's index from the blocks that are intact, and restore its small files."""

import itertools
import json
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from labcapture.capture.run import IDS, INDEX, Run, RunSummary, lock_run, read_record
from labcapture.capture.storage import spare
from labcapture.capture.storage.blocks import FOLDER, read_intact_rows
from labcapture.capture.storage.index import Event, Index, Row
from labcapture.report.morning import try_write_report
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.files import rename, write_atomically
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress

_DAMAGED_FOLDER = "damaged"


@dataclass(frozen=True)
class Recovered:
    run: RunSummary
    damaged: list[str]  # the blocks that were moved to `damaged/`
    restored: list[str]  # the files that were replaced by their spare copies

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.run.findings

    def __str__(self) -> str:
        moved = f"Moved to {self.run.path / _DAMAGED_FOLDER}: {', '.join(self.damaged)}.\n" if self.damaged else ""
        restored = f"Restored from spare copies: {', '.join(self.restored)}.\n" if self.restored else ""
        return f"{moved}{restored}{self.run}{'' if self.run.complete else ' `labcapture capture` captures the rest.'}"


def recover_run(run: Path | str, *, progress: Progress | None = None) -> Recovered:
    """Rebuild a run's index from the blocks that match their checksums. Damaged files are moved to `damaged/`.

    A damaged dark frame, calibration or baseline is replaced by its spare copy.
    """
    path, progress = Path(run), progress or Progress()
    read_record(path)
    with lock_run(path):
        record = read_record(path)
        folder = next(f for n in itertools.count(1) if not (f := path / _DAMAGED_FOLDER / str(n)).exists())
        folder.mkdir(parents=True)
        restored = _restore(path, record.checksums, folder)
        ids = None
        if IDS in record.checksums and not spare.damaged_files(path, record.checksums, IDS):
            ids = set(enumerate(json.loads((path / IDS).read_bytes())))
        rebuilt = path / f"rebuilt-{INDEX}"
        for leftover in path.glob(f"{rebuilt.name}*"):
            leftover.unlink()
        files, damaged = sorted((path / FOLDER).glob("block-*[0-9].tif")), []
        with closing(Index(rebuilt, create=True)) as index:
            index.add(_old_rows(path))
            seen: set[int] = set()
            checked = zip(files, map_in_threads(read_intact_rows, files), strict=True)
            for file, found in progress.track(checked, "Checking the blocks", len(files)):
                if found and (ids is None or ids >= {(capture.image, capture.id) for capture in found[1]}):
                    index.add([found[0], *(capture for capture in found[1] if capture.image not in seen)])
                    seen.update(capture.image for capture in found[1])
                else:
                    damaged.append(file)
            text = f"The index was rebuilt from {len(files) - len(damaged)} intact blocks; {len(damaged)} were damaged."
            index.add([Event.now(index.value("SELECT max(time_s) FROM captures") or 0, "rebuilt", text)])
        for file in (*damaged, *path.glob(f"{INDEX}*")):
            rename(file, folder / file.name)
        rename(rebuilt, path / INDEX)
    with Run(path) as opened:
        opened.check_files()
        summary = opened.summary()
    try_write_report(path, progress)
    return Recovered(summary, [file.name for file in damaged], restored)


def _restore(run: Path, checksums: dict[str, str], damaged_folder: Path) -> list[str]:
    names = [name for name in spare.damaged_files(run, checksums) if spare.has_spare(run, name, checksums)]
    for name in names:
        if (run / name).exists():
            rename(run / name, damaged_folder / Path(name).name)
        write_atomically(run / name, (run / spare.FOLDER / name).read_bytes())
    return names


def _old_rows(run: Path) -> list[Row]:
    """The rows that the blocks do not hold, if the old index can still be read."""
    with suppress(LabError), closing(Index(run / INDEX)) as old:
        return [*old.events(), *old.checks(), *old.repeats(), *old.missing()]
    return []

"""The small files without which a run's frames are useless. Each has a checksum and a spare copy."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from labcapture.capture.storage.index import DamagedRun
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.files import write_atomically

FOLDER = "spare"


def keep_spares(run: Path, names: Iterable[str]) -> dict[str, str]:
    """Copy these files, and return their checksums."""
    for name in (names := list(names)):
        write_atomically(run / FOLDER / name, (run / name).read_bytes())
    return {name: _checksum(run / name) for name in names}


def damaged_files(run: Path, checksums: Mapping[str, str], prefix: str = "") -> list[str]:
    return [name for name, stored in checksums.items() if name.startswith(prefix) and _checksum(run / name) != stored]


def has_spare(run: Path, name: str, checksums: Mapping[str, str]) -> bool:
    return _checksum(run / FOLDER / name) == checksums[name]


def check_files(run: Path, checksums: Mapping[str, str], prefix: str = "") -> None:
    """Raise `LabError` if a file whose name begins with `prefix` does not match its checksum."""
    for name in damaged_files(run, checksums, prefix):
        problem = "does not match its checksum" if (run / name).exists() else "is missing"
        if has_spare(run, name, checksums):
            raise DamagedRun(f"{run / name} {problem}. The run holds an intact spare copy.", run)
        remedy = "Restore it from a backup. To use it as it is, delete its line under `checksums` in run.yaml."
        raise LabError(f"{run / name} {problem}, and its spare copy is damaged too.", remedy)


def _checksum(path: Path) -> str:
    if not path.is_file():
        return ""
    content = path.read_bytes()
    # An editor or a version control system may change a text file's line endings.
    return hashlib.sha256(content.replace(b"\r\n", b"\n") if path.suffix == ".yaml" else content).hexdigest()

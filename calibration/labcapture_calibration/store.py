"""A bench's calibrations: one dated folder each, never altered once written."""

import re
import unicodedata
from datetime import UTC, datetime
from pathlib import Path

from labcapture_calibration.record import RECORD_FILE, Calibration, load_calibration, save_calibration

_NAME = re.compile(r"(\d+)_\d{4}-\d\d-\d\d_\d{6}(_(?P<sample>.+))?")


def latest_folder(bench_folder: Path | str, sample: str | None = None) -> Path | None:
    """Folders are ordered by their serial number, since a lab PC's clock may be set back."""
    complete = [folder for _, folder in _numbered(Path(bench_folder), sample) if (folder / RECORD_FILE).is_file()]
    return complete[-1] if complete else None


def latest_calibration(bench_folder: Path | str, sample: str | None = None) -> Calibration | None:
    """Load the newest calibration in a bench's folder, or the newest of one `sample`. None if there is none."""
    folder = latest_folder(bench_folder, sample)
    return load_calibration(folder) if folder else None


def store_calibration(bench_folder: Path, calibration: Calibration) -> Calibration:
    """Save it as the bench's newest, and return it with today's date."""
    dated = calibration.replace(created=datetime.now(UTC).astimezone().replace(microsecond=0))
    serial = 1 + max((number for number, _ in _numbered(bench_folder)), default=0)
    name = f"{serial:04d}_{dated.created:%Y-%m-%d_%H%M%S}" + f"_{dated.sample}" * bool(dated.sample)
    save_calibration(bench_folder / "calibrations" / name, dated)
    return dated


def _numbered(bench_folder: Path, sample: str | None = None) -> list[tuple[int, Path]]:
    folders = (bench_folder / "calibrations").glob("*")
    named = ((_NAME.fullmatch(unicodedata.normalize("NFC", folder.name)), folder) for folder in folders)
    return sorted((int(name[1]), folder) for name, folder in named if name and sample in (None, name["sample"] or ""))

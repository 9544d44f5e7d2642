"""Some of the frames that a run rejected, each with its residual, so that an operator can see why."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import tifffile

from labcapture_hardware.base.arrays import Words
from labcapture_hardware.base.files import atomic_file

FOLDER = "rejected"
MAX_RETAKEN, MAX_MISSING = 12, 24  # frames of each kind in a run


class Rejected(NamedTuple):
    image: int
    id: str
    reason: str
    time_s: float
    residual: float  # this and the rest are fractions of white
    tolerance: float
    blend: float
    cells: list[float]  # the frame's thumbnail minus its prediction


def next_path(run: Path, is_missing: bool) -> Path | None:
    """None if the run has enough frames of that kind."""
    kind, limit = ("missing", MAX_MISSING) if is_missing else ("retaken", MAX_RETAKEN)
    count = len(list((run / FOLDER).glob(f"{kind}-*.tif")))
    return run / FOLDER / f"{kind}-{count + 1:02d}.tif" if count < limit else None


def write_rejected(path: Path, rejected: Rejected, pixels: Words) -> None:
    with suppress(OSError), atomic_file(path) as file:  # a full disk is reported when a block does not fit
        tifffile.imwrite(file, pixels, imagej=True, metadata={"Info": json.dumps(rejected._asdict())})


def read_rejected(run: Path) -> list[tuple[Rejected, Words]]:
    """Those of missing images first. Damaged files are left out."""
    found = []
    for path in sorted((run / FOLDER).glob("*.tif")):
        with suppress(Exception), tifffile.TiffFile(path) as tiff:  # a damaged header raises errors of many kinds
            found.append((Rejected(**json.loads((tiff.imagej_metadata or {})["Info"])), tiff.asarray()))
    return found

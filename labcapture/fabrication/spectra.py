"""Conversion spectra of many fins. Each point is stored as soon as it is solved, so a stopped run can resume."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from labcapture.fabrication.fin import Fin, Solver, Transmission
from labcapture.runtime.capture_lock import wait_for_capture
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.progress import Progress

_CACHE_NAME = "pillars-1"  # a change to the materials or a solver needs a new name

Points = dict[str, Transmission]  # by wavelength in nm


def conversion_spectra(
    fins: Sequence[Fin],
    wavelengths_nm: Sequence[float],
    solver: Solver,
    *,
    cache: Path | str | None = None,
    progress: Progress | None = None,
) -> Array:
    """Return the complex field A, shaped (fins, wavelengths), with phases relative to air. |A|² is the efficiency.

    `cache` is the folder for solved points. By default it is in the user's cache folder.
    """
    progress = progress or Progress()
    folder = Path(cache or platformdirs.user_cache_path("labcapture", appauthor=False) / _CACHE_NAME) / solver.name
    keys = [f"{wavelength_nm:.4f}" for wavelength_nm in wavelengths_nm]
    files = {fin: folder / f"{fin.length_nm}x{fin.width_nm}x{fin.height_nm}-in-{fin.period_nm}.json" for fin in fins}
    known = {fin: _read_points(file) for fin, file in files.items()}
    missing = [(fin, key) for fin, points in known.items() for key in dict.fromkeys(keys) if key not in points]
    total = len(known) * len(set(keys))
    progress.start(f"Solving pillars ({solver.name})", total, done=total - len(missing))

    def solve(point: tuple[Fin, str]) -> Transmission:
        wait_for_capture(progress)
        return solver.solve(point[0], float(point[1]), progress)

    solved = map_in_threads(solve, missing) if solver.single_core else map(solve, missing)
    for (fin, key), transmission in zip(missing, solved, strict=True):
        known[fin][key] = transmission
        _write_points(files[fin], known[fin])
        progress.advance()
    fields = np.array([[known[fin][key].conversion for key in keys] for fin in fins])
    air_waves = np.divide.outer([fin.height_nm for fin in fins], wavelengths_nm)
    relative: Array = fields * np.exp(-2j * np.pi * air_waves)
    return relative


def _read_points(path: Path) -> Points:
    """A missing or damaged file gives no points, so they are solved again."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return {key: Transmission(*map(complex, fields)) for key, fields in json.loads(path.read_bytes()).items()}
    return {}


def _write_points(path: Path, points: Points) -> None:
    fields = {key: [str(point.along), str(point.across)] for key, point in points.items()}
    write_atomically(path, json.dumps(fields).encode())

"""What can be moved on a simulated bench, and the file that keeps it between connections."""

from pathlib import Path

import numpy as np
from filelock import FileLock

from labcapture_hardware.base.operator import DIALS, Dial, Element
from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings, write_settings
from labcapture_hardware.simulated.hidden import Hidden
from labcapture_hardware.simulated.settings import SimulatedSettings

STATE_FILE = "simulated-state.yaml"


class Setup(Settings):
    dials_deg: dict[Dial, float]
    inserted: tuple[Element, ...]
    defocus_px: float
    decentre: tuple[float, float]
    led: float = 1.0  # its output, relative to a new LED
    bump_px: tuple[float, float] = (0.0, 0.0)  # how far the camera has been moved
    sample: str = ""  # in the metasurface's holder
    seat_deg: float = 0.0  # how far it is rotated there


class SavedBench(SettingsFile):
    first: Setup  # if the settings give another first setup, the saved state is discarded
    seed: int
    setup: Setup
    time_s: float = 0.0
    connections: int = 0


def on_dial(angle_deg: float) -> float:
    """A dial can be read to a quarter of a degree."""
    return round(angle_deg * 4) / 4 % 360


def first_setup(settings: SimulatedSettings, hidden: Hidden, metasurface_fixed: bool, sample: str = "") -> Setup:
    obscured = settings.state == "obscured"
    lp1 = hidden.source_axis_deg
    qwp1 = lp1 - 45 * hidden.designed_for
    axes: dict[Dial, float] = {"LP1": lp1, "QWP1": qwp1, "QWP2": qwp1 + 90, "LP2": lp1 + 90 * obscured}
    if not settings.aligned:
        rng = np.random.default_rng([settings.seed, 2])
        axes = {dial: rng.uniform(0, 360) for dial in DIALS}
    return Setup(
        dials_deg={dial: on_dial(hidden.reading_deg(dial, axis)) for dial, axis in axes.items()},
        inserted=(*DIALS, "metasurface") if obscured or metasurface_fixed else DIALS,
        defocus_px=settings.defocus_px,
        decentre=settings.decentre,
        sample=sample,
    )


def load_saved(folder: Path, seed: int, first: Setup) -> SavedBench:
    if (folder / STATE_FILE).exists():
        with _lock(folder):
            saved = read_settings(folder / STATE_FILE, SavedBench)
        if (saved.seed, saved.first) == (seed, first):
            return saved
    return SavedBench(first=first, seed=seed, setup=first)


def save(folder: Path, saved: SavedBench) -> None:
    with _lock(folder):
        write_settings(folder / STATE_FILE, saved)


def _lock(folder: Path) -> FileLock:
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{STATE_FILE}.lock", timeout=30)

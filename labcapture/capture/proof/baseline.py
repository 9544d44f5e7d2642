"""The bench as measured at the start of a run. Later frames, and a resumed run, are compared with it."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture_calibration.proof.model import ProofModel
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.files import atomic_file

_FILE = "baseline.npz"
_STORED_KEYS = {"white_dn": "white_dn", "test_image": "picture", "jitter_px": "wobble_px", "mismatch": "unlikeness"}


@dataclass(frozen=True)
class Baseline:
    white_dn: float  # the mean of white's thumbnail: the unit of the model and of `light`
    test_image: Floats  # the test pattern, as captured
    jitter_px: float  # how far noise and vibration move that image, along each axis
    mismatch: float  # how much noise alone changes it
    model: ProofModel


def save_baseline(run: Path, baseline: Baseline) -> None:
    arrays = {key: getattr(baseline, name) for name, key in _STORED_KEYS.items()} | dict(baseline.model)
    with atomic_file(run / _FILE) as file:
        np.savez(file, **arrays)


def load_baseline(run: Path) -> Baseline:
    try:
        with (run / _FILE).open("rb") as file, np.load(file) as stored:
            numbers = {key: float(stored[key]) for key in ("error", "coherence", "light_noise") if key in stored}
            model = ProofModel(matrix=stored["matrix"], **numbers)
            white_dn, test_image, jitter_px, mismatch = (stored[key] for key in _STORED_KEYS.values())
            return Baseline(float(white_dn), test_image, float(jitter_px), float(mismatch), model)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        cause = f"{run / _FILE} is missing or damaged, so the bench cannot be compared with the start of the run."
        remedy = "Capture the rest into a new run. You can still process this one."
        raise LabError(cause, remedy, "labcapture process") from error

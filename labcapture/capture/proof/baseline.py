"""How the bench looked when a run began. Later frames, and a resumed run, are held against it."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture.capture.proof.matching import ProofModel
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.files import atomic_file

_FILE = "baseline.npz"


@dataclass(frozen=True)
class Baseline:
    white_dn: float  # the mean of white's thumbnail: the unit of the model and of `light`
    picture: Floats  # of the test frame
    wobble_px: float  # how far noise alone moves that picture
    unlikeness: float  # and how much it changes it
    model: ProofModel


def save_baseline(run: Path, baseline: Baseline) -> None:
    arrays = vars(baseline) | vars(baseline.model)
    del arrays["model"]
    with atomic_file(run / _FILE) as file:
        np.savez(file, **arrays)


def load_baseline(run: Path) -> Baseline:
    try:
        with (run / _FILE).open("rb") as file, np.load(file) as stored:
            model = ProofModel(stored["matrix"], *(float(stored[key]) for key in ("error", "noise", "coherence")))
            wobble_px, unlikeness = float(stored["wobble_px"]), float(stored["unlikeness"])
            return Baseline(float(stored["white_dn"]), stored["picture"], wobble_px, unlikeness, model)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        cause = f"{run / _FILE} is missing or damaged, so the bench cannot be checked against the start of the run."
        raise LabError(cause, "`process` still works. Capture the rest into a new run.") from error

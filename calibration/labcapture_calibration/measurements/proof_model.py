"""The step that fits the proof model, so that a capture has only to check it."""

from dataclasses import replace

import numpy as np

from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.proof_learning import SCREEN_REMEDY, learn_model
from labcapture_calibration.proof.model import MAX_ERROR
from labcapture_calibration.proof.thumbnails import Thumbnailer
from labcapture_calibration.results import StepResult, Value
from labcapture_hardware.devices import BenchState

_MAX_PERIODS = 12  # a thumbnail averages thousands of sites, so it needs little light


def measure_proof_model(probe: Probe, observed: Observation, state: BenchState) -> StepResult:
    view = replace(observed.over(probe.calibration.roi), periods=min(observed.view.periods, _MAX_PERIODS))
    thumbnail = Thumbnailer(probe.calibration.geometry, view.roi, probe.red(view, probe.black, 8))
    model = learn_model(
        lambda levels: thumbnail(probe.red(view, levels / np.float32(255))), probe.size_px, probe.progress
    )
    probe.record(proof=probe.calibration.proof | {state: model})
    # It is a quantile of a dozen patterns' errors.
    error = Value(name="error", value=100 * model.error, uncertainty=15 * model.error, unit="% of white")
    detail = f"A frame's thumbnail is predicted to {model.error:.2%} of white."
    return StepResult.of(f"proof-{state}", detail, error.check(SCREEN_REMEDY, high=100 * MAX_ERROR))

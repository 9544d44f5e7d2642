"""Matching the design's PSF to the measured one: rotation, mirroring, shift and handedness."""

import hashlib

import numpy as np

from labcapture_calibration.fitting.registration import MIN_CORRELATION, best_pose, pose_uncertainty
from labcapture_calibration.measurements.psf import without_leak
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import PredictedPsf, Probe
from labcapture_calibration.record import PsfMatch
from labcapture_calibration.results import Picture, StepResult, Value
from labcapture_hardware.base.errors import InputError

_MIN_LEAD = 0.12


def design_digest(predicted_psf: PredictedPsf) -> str:
    """Rounded, so that it is the same on most machines. Where it is not, the match is only fitted again."""
    psf = predicted_psf(1)
    return hashlib.sha256(np.rint(psf / psf.max() * 100).astype(np.uint8).tobytes()).hexdigest()[:16]


def measure_match(probe: Probe, _: Observation) -> StepResult:
    if probe.predicted_psf is None:
        raise InputError("This step needs the metasurface's design.", "Name it under `design` in the bench file.")
    psf, halo = probe.calibration.psf, probe.calibration.halo
    assert halo is not None
    designs = [probe.predicted_psf(hand) for hand in (1, -1)]
    blurs = [without_leak(psf, halo.shift_px, design) for design in designs]
    pose, opposite = map(best_pose, blurs, designs)
    handedness = choose_handedness(pose.correlation, opposite.correlation)
    match = PsfMatch(**vars(pose), handedness=handedness, design=design_digest(probe.predicted_psf))
    probe.record(psf_match=match)

    rotation_error, x_error, y_error, correlation_error = pose_uncertainty(blurs[0], designs[0], pose)
    designed = Value(name="correlation", value=pose.correlation, uncertainty=correlation_error).check(
        "Check the bench file's design and the centring, or simulate with the measured psf.npy.", low=MIN_CORRELATION
    )
    swapped = Value(name="correlation, opposite handedness", value=opposite.correlation).check(
        "Run the handedness calibration step, which turns both wave plates by 90°.",
        "labcapture calibrate handedness",
        high=pose.correlation + _MIN_LEAD,
    )
    summary = f"The PSF matches the design, {'mirrored and ' if pose.mirrored else ''}rotated by {pose.turn_deg:.1f}°."
    if handedness == -1:
        summary = "The PSF is that of the opposite handedness, so the metasurface does not act as designed."
    elif not designed.passed:
        summary = "The PSF differs from the design's at every rotation, so a simulation of that design will not match."
    return StepResult.of(
        "match",
        summary,
        Value(name="rotation", value=pose.turn_deg, uncertainty=rotation_error, unit="°"),
        Value(name="shift in x", value=pose.shift_px[0], uncertainty=x_error, unit="px"),
        Value(name="shift in y", value=pose.shift_px[1], uncertainty=y_error, unit="px"),
        *((designed.measured, swapped) if handedness == -1 else (designed, swapped.measured)),
        plots=(
            Picture.of("Measured", np.sqrt(psf)),
            Picture.of("Design, aligned with it", np.sqrt(np.abs(pose.apply(designs[0], len(psf))))),
        ),
    )


def choose_handedness(as_designed: float, opposite: float) -> int | None:
    if max(as_designed, opposite) < MIN_CORRELATION or abs(as_designed - opposite) < _MIN_LEAD:
        return None
    return 1 if as_designed > opposite else -1

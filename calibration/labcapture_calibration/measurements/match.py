"""How a measured PSF lies against its design: turn, mirroring, shift and handedness."""

import hashlib

import numpy as np

from labcapture_calibration.fitting.registration import LEAST_CORRELATION, best_pose, pose_uncertainty
from labcapture_calibration.measurements.psf import without_leak
from labcapture_calibration.probing.probe import PredictedPsf, Probe
from labcapture_calibration.probing.survey import Survey
from labcapture_calibration.record import PsfMatch
from labcapture_calibration.results import Picture, StepResult, Value
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import status_of

_DECISIVE_LEAD = 0.12


def design_digest(predicted_psf: PredictedPsf) -> str:
    """Rounded, so that it is the same on most machines. Where it is not, the match is only fitted again."""
    psf = predicted_psf(1)
    return hashlib.sha256(np.rint(psf / psf.max() * 100).astype(np.uint8).tobytes()).hexdigest()[:16]


def measure_match(probe: Probe, _: Survey) -> StepResult:
    if probe.predicted_psf is None:
        raise InputError("This step needs the metasurface's design.", "Name it under `design` in the bench file.")
    psf, halo = probe.calibration.psf, probe.calibration.halo
    assert halo is not None
    designs = [probe.predicted_psf(hand) for hand in (1, -1)]
    blurs = [without_leak(psf, halo.shift_px, design) for design in designs]
    pose, opposite = map(best_pose, blurs, designs)
    handedness = tell_handedness(pose.correlation, opposite.correlation)
    match = PsfMatch(**vars(pose), handedness=handedness, design=design_digest(probe.predicted_psf))
    probe.record(psf_match=match)

    turn_error, x_error, y_error, correlation_error = pose_uncertainty(blurs[0], designs[0], pose)
    mirrored = "mirrored and " if pose.mirrored else ""
    summary, remedy = f"The PSF is the design's, {mirrored}turned by {pose.turn_deg:.1f}°.", ""
    if handedness == -1:
        summary = "The PSF is that of the opposite handedness, so the metasurface does not act as designed."
        remedy = "Run `labcapture calibrate handedness`, which turns both wave plates by 90°."
    elif pose.correlation < LEAST_CORRELATION:
        summary = "The PSF is unlike the design's at any turn, so a simulation of that design will not match."
        remedy = "Check the bench file's design and the centring, or simulate with the measured psf.npy."
    return StepResult(
        "match",
        status_of(not remedy),
        detail=summary,
        remedy=remedy,
        values=(
            Value(name="turn", value=pose.turn_deg, uncertainty=turn_error, unit="°"),
            Value(name="shift in x", value=pose.shift_px[0], uncertainty=x_error, unit="px"),
            Value(name="shift in y", value=pose.shift_px[1], uncertainty=y_error, unit="px"),
            Value(name="correlation", value=pose.correlation, uncertainty=correlation_error),
            Value(name="correlation, opposite handedness", value=opposite.correlation),
        ),
        plots=(
            Picture.of("Measured", np.sqrt(psf)),
            Picture.of("Design, laid on it", np.sqrt(np.abs(pose.apply(designs[0], len(psf))))),
        ),
    )


def tell_handedness(as_designed: float, opposite: float) -> int | None:
    if max(as_designed, opposite) < LEAST_CORRELATION or abs(as_designed - opposite) < _DECISIVE_LEAD:
        return None
    return 1 if as_designed > opposite else -1

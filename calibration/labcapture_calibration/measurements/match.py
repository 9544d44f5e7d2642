"""Matching the design's PSF to the measured one: rotation, mirroring, shift and handedness."""

import hashlib

import numpy as np

from labcapture_calibration.fitting.likeness import MAX_SIZE_FACTOR, Likeness, compare_psfs
from labcapture_calibration.fitting.psf_shape import transform_psf
from labcapture_calibration.fitting.sharp_point import without_leak
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import PredictedPsf, Probe
from labcapture_calibration.record import PsfMatch
from labcapture_calibration.results import Picture, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError

_MIN_LEAD = 0.12
_MEASURED = "Until then, simulate with the measured psf.npy."
_OTHER = f"Check which metasurface is in the beam, and the design that the bench file names. {_MEASURED}"
_SCALE = f"Check the design's pixel size, focal length and wavelength, and the mirrors per pixel. {_MEASURED}"


def design_digest(predicted_psf: PredictedPsf) -> str:
    """Rounded, so that it is the same on most machines. Where it is not, the match is only fitted again."""
    psf = predicted_psf(1)
    return hashlib.sha256(np.rint(psf / psf.max() * 100).astype(np.uint8).tobytes()).hexdigest()[:16]


def measure_match(probe: Probe, _: Observation) -> StepResult:
    if probe.predicted_psf is None:
        raise InputError("This step needs the metasurface's design.", "Name it under `design` in the bench file.")
    psf, halo, least = probe.calibration.psf, probe.calibration.halo, probe.limits.min_design_correlation
    assert halo is not None
    designs = [probe.predicted_psf(hand) for hand in (1, -1)]
    blurs = [without_leak(psf, halo.shift_px, design) for design in designs]
    found, opposite = map(compare_psfs, blurs, designs)
    pose = found.pose
    handedness = choose_handedness(pose.correlation, opposite.pose.correlation, least)
    match = PsfMatch(**vars(pose), handedness=handedness, design=design_digest(probe.predicted_psf))
    probe.record(psf_match=match)

    noise = (probe.calibration.results["psf"].value or 0.0) / 100  # it lowers any correlation
    uncertainty = 0.02 + 2 * noise
    if least < pose.correlation < found.chance:  # a PSF with few speckles resembles any other in some pose
        uncertainty = max(uncertainty, found.chance - least)
    correlation = Value(name="correlation", value=pose.correlation, uncertainty=uncertainty)
    size = Value(name="size", value=found.size, uncertainty=found.size_uncertainty, unit="of the design's")
    rescaled = abs(np.log(found.size)) > 0.05 and pose.correlation < least + _MIN_LEAD
    rescaled = rescaled and _matches_rescaled(blurs[0], designs[0], found, max(least, pose.correlation + _MIN_LEAD))
    designed = correlation.check(_SCALE if rescaled else _OTHER, low=least)
    sized = size.check(_SCALE if rescaled else _OTHER, low=1 / MAX_SIZE_FACTOR, high=MAX_SIZE_FACTOR)
    swapped = Value(name="correlation, opposite handedness", value=opposite.pose.correlation).check(
        "Run the handedness calibration step, which turns both wave plates by 90°.",
        "labcapture calibrate handedness",
        high=pose.correlation + _MIN_LEAD,
    )
    summary = f"The PSF matches the design, {'mirrored and ' if pose.mirrored else ''}rotated by {pose.turn_deg:.1f}°."
    if handedness == -1:
        summary = "The PSF is that of the opposite handedness, so the metasurface does not act as designed."
    elif designed.exceeded or sized.exceeded:
        cause = "Most likely another metasurface is in the beam, or the bench file names the wrong design."
        if rescaled:
            cause = f"It has the design's shape at {found.size:.2f} times the size, so most likely a scale is wrong."
        summary = f"The PSF differs from the design's, so a simulation of that design will not match. {cause}"
    elif (designed.status, sized.status) != ("ok", "ok"):
        summary = "The PSF only partly resembles the design's."
    elif not found.patterned:
        summary = "The PSF has the design's size and outline. That is round, so its rotation does not matter."
    framing = probe.calibration.framing
    sway_px = ((framing and framing.vibration_px) or 0.0) / 2  # the part that the PSF's frames share
    rotation_error, x_error, y_error = np.hypot(found.uncertainties(), (0, sway_px, sway_px))
    return StepResult.of(
        "match",
        summary,
        Value(name="rotation", value=pose.turn_deg, uncertainty=rotation_error, unit="°"),
        Value(name="shift in x", value=pose.shift_px[0], uncertainty=x_error, unit="px"),
        Value(name="shift in y", value=pose.shift_px[1], uncertainty=y_error, unit="px"),
        *((correlation, size, swapped) if handedness == -1 else (designed, sized)),
        *([] if handedness == -1 else [Value(name=swapped.measured.name, value=swapped.measured.value)]),
        plots=(
            Picture.of("Measured", np.sqrt(psf)),
            Picture.of("Design, aligned with it", np.sqrt(np.abs(pose.apply(designs[0], len(psf))))),
        ),
    )


def choose_handedness(as_designed: float, opposite: float, least: float) -> int | None:
    if max(as_designed, opposite) < least or abs(as_designed - opposite) < _MIN_LEAD:
        return None
    return 1 if as_designed > opposite else -1


def _matches_rescaled(psf: Floats, design: Floats, found: Likeness, least: float) -> bool:
    rescaled = transform_psf(design.astype(np.float32), 0.0, False, (0, 0), len(design), found.size)
    return found.patterned and compare_psfs(psf, rescaled).pose.correlation > least

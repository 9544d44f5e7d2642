"""How a measured PSF lies against its design: turn, mirroring, shift and handedness."""

import hashlib
import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from labcapture_calibration.measurements.psf import without_leak
from labcapture_calibration.probing.probe import PredictedPsf, Probe
from labcapture_calibration.probing.survey import Survey
from labcapture_calibration.record import PsfMatch
from labcapture_calibration.results import Picture, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError

_LEAST_CORRELATION = 0.4
_DECISIVE_LEAD = 0.12
_SEARCH_PX = 80
_TURN_STEP_DEG = 5
_FINEST_PX = 0.8


@dataclass(frozen=True)
class Pose:
    correlation: float
    turn_deg: float
    mirrored: bool
    shift_px: tuple[float, float]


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

    turn_error, x_error, y_error, correlation_error = _uncertainty(blurs[0], designs[0], pose)
    mirrored = "mirrored and " if pose.mirrored else ""
    summary, remedy = f"The PSF is the design's, {mirrored}turned by {pose.turn_deg:.1f}°.", ""
    if handedness == -1:
        summary = "The PSF is that of the opposite handedness, so the metasurface does not act as designed."
        remedy = "Run `labcapture calibrate handedness`, which turns both wave plates by 90°."
    elif pose.correlation < _LEAST_CORRELATION:
        summary = "The PSF is unlike the design's at any turn, so a simulation of that design will not match."
        remedy = "Check the bench file's design and the centring, or simulate with the measured psf.npy."
    return StepResult(
        step="match",
        passed=not remedy,
        summary=summary,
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
            Picture.of("Design, laid on it", np.sqrt(np.abs(place(designs[0], pose, len(psf))))),
        ),
    )


def tell_handedness(as_designed: float, opposite: float) -> int | None:
    if max(as_designed, opposite) < _LEAST_CORRELATION or abs(as_designed - opposite) < _DECISIVE_LEAD:
        return None
    return 1 if as_designed > opposite else -1


def place(psf: Floats, pose: Pose, size_px: int) -> Floats:
    """A centred PSF mirrored, turned and shifted, on a centred grid of `size_px`."""
    cos, sin = np.cos(np.radians(pose.turn_deg)), np.sin(np.radians(pose.turn_deg))
    linear = np.array([[cos, -sin], [sin, cos]]) * (-1 if pose.mirrored else 1, 1)
    offset = (size_px - 1) / 2 + np.array(pose.shift_px) - linear.sum(axis=1) * (len(psf) - 1) / 2
    return np.asarray(cv2.warpAffine(psf, np.column_stack([linear, offset]), (size_px, size_px)), np.float32)


def best_pose(measured: Floats, design: Floats) -> Pose:
    """Every turn is tried on a coarse grid, and the best few are refined on the image's own."""
    scale = min(_SEARCH_PX / len(measured), 1.0)
    measured, design = measured.astype(np.float32), design.astype(np.float32)
    coarse_measured, coarse_design = (_shrunk(_detail(psf, 0.7 / scale), scale) for psf in (measured, design))
    turns = itertools.product(range(0, 360, _TURN_STEP_DEG), (False, True))
    coarse = [_shifted_best(coarse_measured, coarse_design, turn_deg, mirrored) for turn_deg, mirrored in turns]
    measured, design = _detail(measured, _FINEST_PX), _detail(design, _FINEST_PX)
    starts = sorted(coarse, key=lambda pose: -pose.correlation)[:3]
    return max((_refined(measured, design, start) for start in starts), key=lambda pose: pose.correlation)


def _refined(measured: Floats, design: Floats, start: Pose) -> Pose:
    pose = _shifted_best(measured, design, start.turn_deg, start.mirrored)
    for step_deg in (2.0, 1.0, 0.5, 0.25, 0.125):
        beside = (_shifted_best(measured, design, pose.turn_deg + d, pose.mirrored) for d in (-step_deg, step_deg))
        pose = max(pose, *beside, key=lambda pose: pose.correlation)
    return pose


def _uncertainty(measured: Floats, design: Floats, pose: Pose) -> Floats:
    """Of turn, shift in x and y, and correlation, from the spread of fits to opposite quarters of the PSF."""
    at = np.arange(len(measured)) - len(measured) // 2
    masks = [side * np.sin(2 * np.arctan2(at[:, None], at) + turn) > 0 for turn in (0, np.pi / 2) for side in (1, -1)]
    measured, design = _detail(measured, _FINEST_PX), _detail(design, _FINEST_PX)
    fits = [_refined(measured * mask, design, pose) for mask in masks]
    poses = [((fit.turn_deg - pose.turn_deg + 180) % 360, *fit.shift_px) for fit in fits]
    placed = place(design, pose, len(measured))
    correlations = [np.corrcoef(measured[mask], placed[mask])[0, 1] for mask in masks]
    return np.append(np.std(poses, axis=0), np.std(correlations))


def _detail(psf: Floats, sigma_px: float) -> Floats:
    """Without the envelope, which is much the same at any turn and for either handedness."""
    return np.asarray(cv2.GaussianBlur(psf, (0, 0), sigma_px) - cv2.GaussianBlur(psf, (0, 0), 4 * sigma_px), np.float32)


def _shrunk(psf: Floats, scale: float) -> Floats:
    size_px = round(len(psf) * scale)
    offset = (size_px - 1) / 2 - scale * (len(psf) - 1) / 2
    matrix = np.array([[scale, 0, offset], [0, scale, offset]])
    return np.asarray(cv2.warpAffine(psf, matrix, (size_px, size_px)), np.float32)


def _shifted_best(measured: Floats, design: Floats, turn_deg: float, mirrored: bool) -> Pose:
    """The best shift at one turn, from the peak of the cross-correlation."""
    size_px = len(measured)
    turned = place(design, Pose(0.0, turn_deg, mirrored, (0.0, 0.0)), size_px)
    padded = cv2.getOptimalDFTSize(size_px)
    fixed, moved = (cv2.dft(np.pad(picture, (0, padded - size_px))) for picture in (measured, turned))
    scores = cv2.idft(cv2.mulSpectrums(fixed, moved, 0, conjB=True), flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
    _, peak, _, (x, y) = cv2.minMaxLoc(scores)
    shift = []
    for at, line in ((x, scores[y]), (y, scores[:, x])):
        before, after = float(line[at - 1]), float(line[(at + 1) % padded])
        between = (after - before) / max(2 * (2 * peak - before - after), 1e-30)
        peak += between * (after - before) / 4
        shift.append((at + padded // 2) % padded - padded // 2 + between)
    norm = float(np.linalg.norm(measured) * np.linalg.norm(turned))
    return Pose(peak / max(norm, 1e-30), turn_deg % 360, mirrored, (shift[0], shift[1]))

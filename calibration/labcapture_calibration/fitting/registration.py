"""Registration: aligning one image with another, and a design's PSF with a measured one."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from labcapture_calibration.fitting.psf_shape import transform_psf
from labcapture_hardware.base.arrays import Bytes, Floats

_SEARCH_PX = 80
_ROTATION_STEP_DEG = 5
_FINEST_PX = 0.8
_ECC_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-6)


@dataclass(frozen=True)
class Pose:
    correlation: float
    turn_deg: float
    mirrored: bool
    shift_px: tuple[float, float]

    def apply(self, psf: Floats, size_px: int) -> Floats:
        return transform_psf(psf, self.turn_deg, self.mirrored, self.shift_px, size_px)


def register(
    reference: Floats, image: Floats, motion: int, search_px: int, margin_px: int = 0, mask: Bytes | None = None
) -> tuple[float, Floats]:
    """The correlation, 0 for unrelated images, and the 2 x 3 warp from `reference` without its margin to `image`.

    Pixels of `image` are left out where `mask` is 0.
    """
    scores = cv2.matchTemplate(image, reference[search_px:-search_px, search_px:-search_px], cv2.TM_CCOEFF_NORMED)
    x, y = np.add(cv2.minMaxLoc(scores)[3], margin_px - search_px)
    inner = reference[margin_px : len(reference) - margin_px, margin_px : len(reference) - margin_px]
    try:
        correlation, warp = cv2.findTransformECC(
            inner, image, np.array([[1, 0, x], [0, 1, y]], np.float32), motion, _ECC_STOP, mask
        )
    except cv2.error:  # it did not converge
        return 0.0, np.eye(2, 3)
    return correlation, np.asarray(warp, np.float32)


def small_shift(reference: Floats, image: Floats) -> Floats:
    """(x, y) of less than a pixel, at any gain and offset. `register` rounds its resampling to 1/32 pixel."""
    before, after = (np.asarray(cv2.GaussianBlur(one, (0, 0), 1.0), float) for one in (reference, image))
    down, across = np.gradient(before)
    columns = np.stack([across, down, before, np.ones_like(before)], axis=-1)[3:-3, 3:-3].reshape(-1, 4)
    x, y, gain, _ = np.linalg.lstsq(columns, after[3:-3, 3:-3].ravel(), rcond=None)[0]
    return np.array([-x, -y]) / gain if gain > 0.2 else np.zeros(2)


def best_pose(measured: Floats, design: Floats) -> Pose:
    """Every rotation is tried at low resolution, and the best three are refined at full resolution."""
    scale = min(_SEARCH_PX / len(measured), 1.0)
    measured, design = measured.astype(np.float32), design.astype(np.float32)
    coarse_measured, coarse_design = (_shrunk(_detail(psf, 0.7 / scale), scale) for psf in (measured, design))
    trials = itertools.product(range(0, 360, _ROTATION_STEP_DEG), (False, True))
    coarse = [_shifted_best(coarse_measured, coarse_design, turn_deg, mirrored) for turn_deg, mirrored in trials]
    measured, design = _detail(measured, _FINEST_PX), _detail(design, _FINEST_PX)
    starts = sorted(coarse, key=lambda pose: -pose.correlation)[:3]
    return max((_refined(measured, design, start) for start in starts), key=lambda pose: pose.correlation)


def _refined(measured: Floats, design: Floats, start: Pose) -> Pose:
    pose = _shifted_best(measured, design, start.turn_deg, start.mirrored)
    for step_deg in (2.0, 1.0, 0.5, 0.25, 0.125):
        beside = (_shifted_best(measured, design, pose.turn_deg + d, pose.mirrored) for d in (-step_deg, step_deg))
        pose = max(pose, *beside, key=lambda pose: pose.correlation)
    return pose


def pose_uncertainty(measured: Floats, design: Floats, pose: Pose) -> Floats:
    """Of rotation, shift in x and y, and correlation, from the spread of fits to opposite quadrants of the PSF."""
    at = np.arange(len(measured)) - len(measured) // 2
    masks = [side * np.sin(2 * np.arctan2(at[:, None], at) + start) > 0 for start in (0, np.pi / 2) for side in (1, -1)]
    measured, design = _detail(measured, _FINEST_PX), _detail(design, _FINEST_PX)
    fits = [_refined(measured * mask, design, pose) for mask in masks]
    poses = [((fit.turn_deg - pose.turn_deg + 180) % 360, *fit.shift_px) for fit in fits]
    placed = pose.apply(design, len(measured))
    correlations = [np.corrcoef(measured[mask], placed[mask])[0, 1] for mask in masks]
    return np.append(np.std(poses, axis=0), np.std(correlations))


def _detail(psf: Floats, sigma_px: float) -> Floats:
    """A band-pass filter. The envelope is nearly the same at any rotation and for either handedness."""
    return np.asarray(cv2.GaussianBlur(psf, (0, 0), sigma_px) - cv2.GaussianBlur(psf, (0, 0), 4 * sigma_px), np.float32)


def _shrunk(psf: Floats, scale: float) -> Floats:
    size_px = round(len(psf) * scale)
    offset = (size_px - 1) / 2 - scale * (len(psf) - 1) / 2
    matrix = np.array([[scale, 0, offset], [0, scale, offset]])
    return np.asarray(cv2.warpAffine(psf, matrix, (size_px, size_px)), np.float32)


def _shifted_best(measured: Floats, design: Floats, turn_deg: float, mirrored: bool) -> Pose:
    """The best shift at one rotation, from the peak of the cross-correlation."""
    size_px = len(measured)
    rotated = transform_psf(design, turn_deg, mirrored, (0, 0), size_px)
    padded = cv2.getOptimalDFTSize(size_px)
    fixed, moved = (cv2.dft(np.pad(image, (0, padded - size_px))) for image in (measured, rotated))
    scores = cv2.idft(cv2.mulSpectrums(fixed, moved, 0, conjB=True), flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
    _, peak, _, (x, y) = cv2.minMaxLoc(scores)
    shift = []
    for at, line in ((x, scores[y]), (y, scores[:, x])):
        before, after = float(line[at - 1]), float(line[(at + 1) % padded])
        between = (after - before) / max(2 * (2 * peak - before - after), 1e-30)
        peak += between * (after - before) / 4
        shift.append((at + padded // 2) % padded - padded // 2 + between)
    norm = float(np.linalg.norm(measured) * np.linalg.norm(rotated))
    return Pose(peak / max(norm, 1e-30), turn_deg % 360, mirrored, (shift[0], shift[1]))

"""Analysing a fitted PSF: its position, and its orientation relative to the design."""

import math
from dataclasses import replace

import cv2
import numpy as np

from labcapture.data.lab_record import LabRecord
from labcapture.data.pixels import resize
from labcapture.optics.like import rotated_psf, with_red_site_blur
from labcapture.twin.model import Placement
from labcapture_calibration.fitting.likeness import Likeness, compare_psfs
from labcapture_calibration.fitting.psf_shape import encircled_radius_px
from labcapture_calibration.fitting.registration import Pose
from labcapture_hardware.base.arrays import Floats

_MIN_MATCH_PX = 95
_DETAIL_PX = (1.2, 4.0)

Point = tuple[float, float]  # x and y from the centre, in pixels


def centred(psf: Floats, shape: tuple[int, ...]) -> Floats:
    """An odd, centred PSF cropped or padded to another odd shape."""
    padded = np.pad(psf, [(max(new - old, 0) // 2,) * 2 for old, new in zip(psf.shape, shape, strict=True)])
    top, left = ((old - new) // 2 for old, new in zip(padded.shape, shape, strict=True))
    return padded[top : top + shape[0], left : left + shape[1]].astype(np.float32)


def placed(design_psf: Floats, placement: Placement, lab: LabRecord | None, shape: tuple[int, ...]) -> Floats:
    rotated = rotated_psf(design_psf, placement.turn_deg, placement.mirrored, placement.shift_px)
    return centred(with_red_site_blur(rotated, lab), shape)


def find_placement(psf: Floats, design_psfs: dict[int, Floats], lab: LabRecord | None) -> tuple[Placement, Likeness]:
    """`design_psfs` has the PSF of each handedness. A tie goes to the calibrated rotation, or else to none."""
    shape = _match_shape(design_psfs[1])
    fitted, options = centred(psf, shape), []
    if not fitted.sum() > 0:  # captures that no blur explains
        fitted = abs(fitted) + np.float32(1e-12)
    for handedness, design in design_psfs.items():
        likeness = compare_psfs(fitted, centred(design, shape))
        pose = likeness.pose
        expected = replace(pose, turn_deg=(lab and lab.psf_turn_deg) or 0.0, mirrored=bool(lab and lab.psf_mirrored))
        found, default = (_placement(one, handedness) for one in (pose, expected))
        scores = [_correlation(fitted, placed(design, one, lab, shape)) for one in (found, default)]
        options.append((default if scores[1] > scores[0] - 0.005 else found, likeness))
    return max(options, key=lambda option: (option[0].correlation or 0) + 0.05 * option[0].handedness)


def noise_share(psf: Floats, noise: Floats, likeness: Likeness) -> float:
    """The share of noise in the power of the detail that `find_placement` compared."""
    seen, _, scale = likeness.compared
    shape = (min(round(len(seen) / scale), max(psf.shape)) | 1,) * 2
    small = (resize(centred(one, shape), *(round(shape[0] * scale),) * 2) for one in (noise, psf))
    blurs = ([cv2.GaussianBlur(one, (0, 0), px) for px in _DETAIL_PX] for one in small)
    of_noise, total = (cv2.norm(fine, coarse) for fine, coarse in blurs)
    return min(of_noise / max(total, 1e-30), 1) ** 2


def centroid_px(psf: Floats) -> Point:
    """Of the bright part only: the faint rest is mostly noise."""
    smooth = cv2.GaussianBlur(psf, (0, 0), 2)
    moments = cv2.moments((smooth - 0.1 * smooth.max()).clip(0))
    total = moments["m00"] or 1
    return moments["m10"] / total - psf.shape[1] // 2, moments["m01"] / total - psf.shape[0] // 2


def _match_shape(design: Floats) -> tuple[int, int]:
    """Not much more than the design's light needs, since the rest of a fitted PSF is noise."""
    side = min(max(math.ceil(3 * float(encircled_radius_px(design, 0.9))), _MIN_MATCH_PX), len(design)) | 1
    return side, side


def _placement(pose: Pose, handedness: int) -> Placement:
    x, y = (round(float(one), 3) for one in pose.shift_px)
    return Placement(
        turn_deg=round(pose.turn_deg, 2),
        mirrored=pose.mirrored,
        shift_px=(x, y),
        handedness=handedness,
        correlation=round(pose.correlation, 3),
    )


def _correlation(a: Floats, b: Floats) -> float:
    return float(np.vdot(a, b) / max(float(np.linalg.norm(a) * np.linalg.norm(b)), 1e-30))

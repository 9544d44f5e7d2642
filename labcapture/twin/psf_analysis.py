"""Analysing a fitted PSF: its position, and its orientation relative to the design."""

import math
from dataclasses import replace

import cv2
import numpy as np

from labcapture.data.images import resize
from labcapture.data.lab_record import LabRecord
from labcapture.optics.like import rotated_psf, with_red_site_blur
from labcapture.twin.model import Placement
from labcapture_calibration.fitting.psf_shape import encircled_radius_px
from labcapture_calibration.fitting.registration import Pose, best_pose
from labcapture_hardware.base.arrays import Floats

_MATCH_PX = 191
_DETAIL_PX = (0.8, 3.2)

Point = tuple[float, float]  # x and y from the centre, in pixels


def centred(psf: Floats, shape: tuple[int, ...]) -> Floats:
    """An odd, centred PSF cropped or padded to another odd shape."""
    padded = np.pad(psf, [(max(new - old, 0) // 2,) * 2 for old, new in zip(psf.shape, shape, strict=True)])
    top, left = ((old - new) // 2 for old, new in zip(padded.shape, shape, strict=True))
    return padded[top : top + shape[0], left : left + shape[1]].astype(np.float32)


def placed(design_psf: Floats, placement: Placement, lab: LabRecord | None, shape: tuple[int, ...]) -> Floats:
    rotated = rotated_psf(design_psf, placement.turn_deg, placement.mirrored, placement.shift_px)
    return centred(with_red_site_blur(rotated, lab), shape)


def find_placement(psf: Floats, design_psfs: dict[int, Floats], lab: LabRecord | None) -> Placement:
    """`design_psfs` has the PSF of each handedness. A tie goes to the calibrated rotation, or else to none."""
    scale = _match_scale(design_psfs[1])
    fitted, options = _for_match(psf, scale), []
    for handedness, design in design_psfs.items():
        pose = best_pose(fitted, _for_match(design, scale))
        expected = replace(pose, turn_deg=(lab and lab.psf_turn_deg) or 0.0, mirrored=bool(lab and lab.psf_mirrored))
        found, default = (_placement(one, scale, handedness) for one in (pose, expected))
        candidates = (_for_match(placed(design, one, lab, design.shape), scale) for one in (found, default))
        scores = [_correlation(fitted, one) for one in candidates]
        options.append(default if scores[1] > scores[0] - 0.005 else found)
    return max(options, key=lambda option: (option.correlation or 0) + 0.05 * option.handedness)


def noise_share(psf: Floats, noise: Floats, design: Floats) -> float:
    """The share of noise in the power of the detail that `find_placement` compares."""
    scale = _match_scale(design)
    of_noise, total = (
        cv2.norm(*(cv2.GaussianBlur(_for_match(one, scale), (0, 0), px) for px in _DETAIL_PX)) for one in (noise, psf)
    )
    return min(of_noise / max(total, 1e-30), 1) ** 2


def centroid_px(psf: Floats) -> Point:
    """Of the bright part only: the faint rest is mostly noise."""
    smooth = cv2.GaussianBlur(psf, (0, 0), 2)
    moments = cv2.moments((smooth - 0.1 * smooth.max()).clip(0))
    total = moments["m00"] or 1
    return moments["m10"] / total - psf.shape[1] // 2, moments["m01"] / total - psf.shape[0] // 2


def _match_scale(design: Floats) -> int:
    """The odd factor by which a wide PSF is shrunk to be matched."""
    return math.ceil(2.5 * float(encircled_radius_px(design, 0.9)) / _MATCH_PX) | 1


def _for_match(psf: Floats, scale: int) -> Floats:
    return resize(centred(psf, (scale * _MATCH_PX,) * 2), _MATCH_PX, _MATCH_PX)


def _placement(pose: Pose, scale: int, handedness: int) -> Placement:
    x, y = (round(scale * float(one), 3) for one in pose.shift_px)
    return Placement(
        turn_deg=round(pose.turn_deg, 2),
        mirrored=pose.mirrored,
        shift_px=(x, y),
        handedness=handedness,
        correlation=round(pose.correlation, 3),
    )


def _correlation(a: Floats, b: Floats) -> float:
    return float(np.vdot(a, b) / max(float(np.linalg.norm(a) * np.linalg.norm(b)), 1e-30))

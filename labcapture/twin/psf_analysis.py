"""Analysing a fitted PSF: its orientation relative to the design, and the size of its sharp leak."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import least_squares, nnls
from scipy.special import erf

from labcapture.data.lab_record import LabRecord
from labcapture.optics.like import rotated_psf, with_red_site_blur
from labcapture.twin.model import Placement
from labcapture_calibration.fitting.registration import Pose, best_pose
from labcapture_hardware.base.arrays import Array, Floats

_MATCH_SHAPE = (191, 191)
_MIN_LEAK = 0.003  # a weaker spot does not determine the image's position
_SPOT_REACH_PX = 7
_SEARCH_PX = 12
_BLUR_WIDTHS = (1.5, 2.5)  # in the camera's samples: a peak as wide as these is blur, not leak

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
    fitted = centred(psf, _MATCH_SHAPE)
    options = []
    for handedness, design in design_psfs.items():
        pose = best_pose(fitted, centred(design, _MATCH_SHAPE))
        expected = replace(pose, turn_deg=(lab and lab.psf_turn_deg) or 0.0, mirrored=bool(lab and lab.psf_mirrored))
        found, default = (_placement(one, handedness) for one in (pose, expected))
        scores = [_correlation(fitted, placed(design, one, lab, _MATCH_SHAPE)) for one in (found, default)]
        options.append(default if scores[1] > scores[0] - 0.005 else found)
    return max(options, key=lambda option: (option.correlation or 0) + 0.05 * option.handedness)


def find_leak(psf: Floats, design: Floats | None, near: Point | None, pitch_px: float) -> tuple[Floats, Point | None]:
    """The leak's part of `psf`, and its position if it is strong enough to have one.

    It is fitted as a spot no wider than the camera's sampling, on a smooth background and a share of the `design`.
    Without `near`, the sharpest central spot is used. It may be a speckle of the PSF, which also passes a sharp image.
    """
    start_px = near or _sharpest_spot(psf)
    centre_y, centre_x = (side // 2 for side in psf.shape)
    if abs(start_px[0]) >= centre_x or abs(start_px[1]) >= centre_y:
        return np.zeros_like(psf), None
    y, x = np.indices(psf.shape) - np.array([centre_y, centre_x])[:, None, None]
    window = np.hypot(x - start_px[0], y - start_px[1]) <= _SPOT_REACH_PX * max(pitch_px / 2, 1)
    u, v = x[window] - start_px[0], y[window] - start_px[1]
    blurs = [np.exp(-(u * u + v * v) / (2 * (width * pitch_px) ** 2)) for width in _BLUR_WIDTHS]
    polynomial = [u**0, u, v, u * u, v * v, u * v]
    # Spot, blurs and design cannot be negative. The polynomial is given with both signs, so it is unconstrained.
    background = [*blurs, *([] if design is None else [design[window]]), *polynomial, *(-term for term in polynomial)]
    values = psf[window] / np.abs(psf).max()

    def solve(spot: Array) -> tuple[float, Array]:
        columns = np.column_stack([_spot(x[window], y[window], spot), *background])
        weights = nnls(columns, values, maxiter=1000)[0]
        return float(weights[0]), columns @ weights - values

    start = np.array([*start_px, 0.5 * pitch_px])
    margin = np.array([1.5, 1.5, 0.3 * pitch_px])
    spot = least_squares(lambda spot: solve(spot)[1], start, bounds=(start - margin, start + margin)).x
    light = solve(spot)[0] * np.abs(psf).max()
    position = (spot[0], spot[1]) if light > _MIN_LEAK * psf.sum() else None
    return (light * window * _spot(x, y, spot)).astype(np.float32), position


def centroid_px(psf: Floats) -> Point:
    """Of the bright part only: the faint rest is mostly noise."""
    smooth = cv2.GaussianBlur(psf, (0, 0), 2)
    moments = cv2.moments((smooth - 0.1 * smooth.max()).clip(0))
    total = moments["m00"] or 1
    return moments["m10"] / total - psf.shape[1] // 2, moments["m01"] / total - psf.shape[0] // 2


def _sharpest_spot(psf: Floats) -> Point:
    """Near the centre, the strongest negative curvature in the flattest direction, which rejects ridges."""
    smooth = cv2.GaussianBlur(centred(psf, (2 * _SEARCH_PX + 9,) * 2), (0, 0), 1.0)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *orders)[4:-4, 4:-4] for orders in ((2, 0), (0, 2), (1, 1)))
    y, x = np.indices(xx.shape) - _SEARCH_PX
    curvature = -(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    best = np.argmax(np.where(np.hypot(x, y) <= _SEARCH_PX, curvature, -np.inf))
    return float(x.flat[best]), float(y.flat[best])


def _spot(x: Array, y: Array, spot: Array) -> Array:
    """A Gaussian of unit sum at (x, y, sigma), integrated over each pixel."""
    scale = np.sqrt(2) * spot[2]
    across, down = (erf((d + 0.5) / scale) - erf((d - 0.5) / scale) for d in (x - spot[0], y - spot[1]))
    return np.asarray(across * down / 4)


def _placement(pose: Pose, handedness: int) -> Placement:
    shift_px = (round(float(pose.shift_px[0]), 3), round(float(pose.shift_px[1]), 3))
    return Placement(
        turn_deg=round(pose.turn_deg, 2),
        mirrored=pose.mirrored,
        shift_px=shift_px,
        handedness=handedness,
        correlation=round(pose.correlation, 3),
    )


def _correlation(a: Floats, b: Floats) -> float:
    return float(np.vdot(a, b) / max(float(np.linalg.norm(a) * np.linalg.norm(b)), 1e-30))

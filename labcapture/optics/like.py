"""Applying what was measured for a lab set to a simulation: orientation, shift, red-site sampling, illumination."""

import math

import cv2
import numpy as np

from labcapture.data.lab_record import LabRecord
from labcapture_calibration.fitting.psf_shape import transform_psf
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_SITE_WIDTH = 0.5  # of their pitch


def note_if_unoriented(lab: LabRecord | None, progress: Progress) -> None:
    if lab and lab.state == "obscured" and lab.psf_turn_deg is None:
        progress.note("The PSF's orientation was not measured for the lab set, so the PSF is not rotated.")


def oriented_psf(psf: Floats, lab: LabRecord) -> Floats:
    """Mirror, rotate and shift a design's PSF as a lab set's record says, and add the blur of the red sites."""
    rotated = rotated_psf(psf, lab.psf_turn_deg or 0.0, bool(lab.psf_mirrored), lab.shift_px or (0, 0))
    return with_red_site_blur(rotated, lab)


def rotated_psf(psf: Floats, rotation_deg: float, mirrored: bool, shift_px: tuple[float, float]) -> Floats:
    """Mirror in x if so, rotate from x towards y, then shift. The sum is kept, and the array grows if it must."""
    reach = max(psf.shape) // 2
    bright_rows, bright_columns = np.nonzero(psf > 1e-4 * psf.max())
    centre = np.array(psf.shape[::-1]) // 2
    needed = np.hypot(bright_columns - centre[0], bright_rows - centre[1]).max(initial=0) + math.hypot(*shift_px)
    reach = max(reach, math.ceil(needed) + 1)
    rotated = transform_psf(np.asarray(psf, np.float32), rotation_deg, mirrored, shift_px, 2 * reach + 1)
    return np.asarray(rotated * (psf.sum() / rotated.sum()), np.float32)


def with_red_site_blur(psf: Floats, lab: LabRecord | None, measured: bool = False) -> Floats:
    """A PSF that was `measured` on the bench already has the sites' own width, but not their interpolation."""
    kernel = red_site_blur(lab, 0 if measured else _SITE_WIDTH)
    padded = np.pad(psf, len(kernel) // 2 if min(psf.shape) < 511 else 0)  # a large PSF has no light at its border
    return np.asarray(cv2.sepFilter2D(padded, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT), np.float32)


def red_site_blur(lab: LabRecord | None, site_width: float = _SITE_WIDTH) -> Floats:
    """The 1D kernel of sites that are interpolated linearly, averaged over position."""
    if lab is None or not lab.red_samples_across:
        return np.ones(1)
    pitch_px = lab.source_px / lab.red_samples_across
    reach = math.ceil(1.25 * pitch_px)
    across_site = np.linspace(-site_width / 2, site_width / 2, 9)
    kernel = (1 - abs(np.arange(-reach, reach + 1)[:, None] / pitch_px + across_site)).clip(0).sum(axis=1)
    return np.asarray(kernel / kernel.sum())


def illumination_map(lab: LabRecord) -> Floats:
    """The measured illumination at each source pixel, with a mean of 1. Ones if it was not measured."""
    if not lab.illumination:
        return np.ones((lab.source_px,) * 2, np.float32)
    if len(set(map(len, lab.illumination))) > 1 or min(len(lab.illumination), len(lab.illumination[0])) < 2:
        raise InputError("The lab set's `illumination` is not a table.", "Process the run again.", "labcapture process")
    from scipy.interpolate import make_interp_spline  # slow to import

    grid = np.array(lab.illumination)
    rows, columns = ((np.arange(count) + 0.5) * lab.source_px / count - 0.5 for count in grid.shape)
    for axis, centres in enumerate((rows, columns)):  # beyond the outer cells' centres, the slope continues
        grid = make_interp_spline(centres, grid, k=1, axis=axis)(np.arange(lab.source_px))
    return np.asarray(grid.clip(0), np.float32)

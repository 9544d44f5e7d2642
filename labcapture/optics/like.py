"""Making a PSF match what was measured for a lab set: orientation, shift and red-site sampling."""

import math

import cv2
import numpy as np

from labcapture.data.provenance import LabRecord
from labcapture.optics.design import Design
from labcapture_calibration.fitting.psf_shape import transform_psf
from labcapture_hardware.base.arrays import Floats


def design_as_lit(design: Design, lab: LabRecord) -> Design:
    """The design with its phases negated, if the bench was found to light it with the other handedness."""
    return design.with_zernike(-design.zernike_table()) if lab.psf_handedness == -1 else design


def oriented_psf(psf: Floats, lab: LabRecord) -> Floats:
    """A design's PSF as that lab set saw it: mirrored, turned, shifted, and softened by the red sites."""
    return sampled_psf(turned_psf(psf, lab.psf_turn_deg or 0.0, bool(lab.psf_mirrored), lab.shift_px or (0, 0)), lab)


def turned_psf(psf: Floats, turn_deg: float, mirrored: bool, shift_px: tuple[float, float]) -> Floats:
    """Mirror in x if so, turn from x towards y, then shift. The PSF keeps its sum, and grows to keep its light."""
    reach = max(psf.shape) // 2
    lit_rows, lit_columns = np.nonzero(psf > 1e-4 * psf.max())
    centre = np.array(psf.shape[::-1]) // 2
    needed = np.hypot(lit_columns - centre[0], lit_rows - centre[1]).max(initial=0) + math.hypot(*shift_px)
    reach = max(reach, math.ceil(needed) + 1)
    turned = transform_psf(np.asarray(psf, np.float32), turn_deg, mirrored, shift_px, 2 * reach + 1)
    return np.asarray(turned * (psf.sum() / turned.sum()), np.float32)


def sampled_psf(psf: Floats, lab: LabRecord | None) -> Floats:
    kernel = red_site_blur(lab)
    padded = np.pad(psf, len(kernel) // 2 if min(psf.shape) < 511 else 0)  # a large PSF has no light at its border
    return np.asarray(cv2.sepFilter2D(padded, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT), np.float32)


def red_site_blur(lab: LabRecord | None) -> Floats:
    """Along one axis: that of sites which fill half their pitch and are interpolated linearly, averaged over place."""
    if lab is None or not lab.red_samples_across:
        return np.ones(1)
    pitch_px = lab.source_px / lab.red_samples_across
    reach = math.ceil(1.25 * pitch_px)
    across_site = np.linspace(-0.25, 0.25, 9)
    kernel = (1 - abs(np.arange(-reach, reach + 1)[:, None] / pitch_px + across_site)).clip(0).sum(axis=1)
    return np.asarray(kernel / kernel.sum())

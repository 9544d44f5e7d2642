"""A point of sharp light on top of a PSF's blur."""

from typing import NamedTuple

import cv2
import numpy as np

from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_calibration.fitting.psf_shape import distance_px
from labcapture_hardware.base.arrays import Floats

SEARCH_PX = 7
_MASK_PX = 4.5
_STRONG_SHARE = 0.01
_POINT_WIDTHS_PX, _BLUR_WIDTHS_PX = (0.5, 0.8, 1.1, 1.4), (2.0, 2.7, 3.6, 5.0, 7.0)  # standard deviations
_PEAK_REACH_PX = 7
_PEAK_MARGIN = 1.25


class Aperture(NamedTuple):
    spot_px: float
    surround_px: float
    share: float  # of a focused point's light that it measures


NARROW = Aperture(2.0, 3.6, 0.9)  # includes little of the blur's own speckle
WIDE = Aperture(3.2, 5.2, 1.0)  # does not depend on the focus


class SharpPoint(NamedTuple):
    share: float  # of the PSF's light, above the point's surround; negative for a dip
    uncertainty: float  # from the blur's own speckle and noise nearby
    offset_px: tuple[float, float]


def excess(psf: Floats, aperture: Aperture = NARROW) -> Floats:
    """The light around each pixel, above its surround."""
    distance = distance_px(2 * int(aperture.surround_px) + 1)
    spot = distance <= aperture.spot_px
    surround = (distance > aperture.spot_px + 0.5) & (distance <= aperture.surround_px)
    kernel = (spot - surround * spot.sum() / surround.sum()) / aperture.share
    return np.asarray(cv2.filter2D(psf, -1, kernel.astype(np.float32)))


def sharpest_point(psf: Floats, *shifts_px: tuple[float, float], aperture: Aperture = NARROW) -> SharpPoint:
    """The sharpest point near the centre or near one of `shifts_px`."""
    distance = np.min([distance_px(len(psf), shift_px) for shift_px in ((0.0, 0.0), *shifts_px)], axis=0)
    near, light = distance <= SEARCH_PX, excess(psf, aperture)
    pointed = cv2.GaussianBlur(psf, (0, 0), 0.7) - cv2.GaussianBlur(psf, (0, 0), 1.4)
    y, x = np.argwhere(near)[pointed[near].argmax()]
    offset_px = float(x - len(psf) // 2), float(y - len(psf) // 2)
    apart_px = distance_px(len(psf), offset_px)
    around = (apart_px > aperture.surround_px + 1) & (apart_px <= aperture.surround_px + 5)
    # The top of a narrow blur is above its surround too, but has no part that is as narrow as a point.
    narrow, blurred = _split_peak(psf, apart_px)
    if light[y, x] > _PEAK_MARGIN * narrow + _STRONG_SHARE / 2:
        return SharpPoint(narrow, robust_sigma((light - excess(blurred, aperture))[around]), offset_px)
    return SharpPoint(float(light[y, x]), robust_sigma(light[around]), offset_px)


def _split_peak(psf: Floats, apart_px: Floats) -> tuple[float, Floats]:
    """As a sum of round peaks: the light of those that are as narrow as a point, and the image of the others."""
    from scipy.optimize import nnls  # slow to import

    window, widths_px = apart_px <= _PEAK_REACH_PX, np.array([*_POINT_WIDTHS_PX, *_BLUR_WIDTHS_PX])[:, None, None]
    peaks, count = np.exp(-((apart_px / widths_px) ** 2) / 2), len(_POINT_WIDTHS_PX)
    peaks /= peaks.sum(axis=(1, 2), keepdims=True)
    level = np.ones(window.sum())
    lights = nnls(np.array([*peaks[:, window], level, -level]).T, psf[window], maxiter=1000)[0][:-2]
    return float(lights[:count].sum()), np.tensordot(lights[count:], peaks[count:], 1).astype(np.float32)


def without_leak(psf: Floats, shift_px: tuple[float, float], design: Floats | None = None) -> Floats:
    """A strong leak would dominate a fit to `design`, so it is replaced by the mean of its surround."""
    point = sharpest_point(psf, shift_px)
    designed = 0.0 if design is None else max(sharpest_point(design / design.sum()).share, 0.0)
    if point.share <= _STRONG_SHARE + 2 * designed:
        return psf
    distance = distance_px(len(psf), point.offset_px)
    surround = psf[(distance > _MASK_PX) & (distance <= _MASK_PX + 2)].mean()
    return np.where(distance <= _MASK_PX, surround, psf)

"""The rough position of the image, sharp or blurred, from a square in each of its corners."""

from dataclasses import dataclass

import cv2
import numpy as np

from labcapture_calibration.geometry import Geometry, red_sites, roi_between
from labcapture_calibration.probing.observation import Observation, smooth
from labcapture_calibration.probing.patterns import square
from labcapture_calibration.probing.probe import Probe, View
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError

_MIN_SHARE = 0.08  # of the brightest square's light; an uneven beam leaves more than this, and a mount less
_HIDDEN_WINGS = 2.0  # a blur's variance may be this many times that of the part which `_main_spot` keeps
_BIAS = 0.02  # of a spot's radius: how far dust and fringes move its centre


@dataclass(frozen=True)
class Squares:
    image_points: Floats  # (4, 2), the centres of their light
    camera_points: Floats  # a blur moves all four alike
    bias_camera_px: float  # the error along each axis that more frames do not reduce
    geometry: Geometry
    vignetted_camera_px: Floats  # (4, 2): how far they have moved if it is the lens that dims them, after the blur


def locate_squares(probe: Probe, view: View, sharp: bool = False) -> Squares:
    size_px = probe.size_px
    side_px = max(size_px // 8, min(probe.fine_px, size_px // 4))
    near, far = side_px // 4, size_px - side_px // 4 - side_px
    places = np.array([(near, near), (far, near), (far, far), (near, far), ((near + far) // 2,) * 2])
    black = probe.red(view, probe.black)
    frames = np.array([smooth(probe.red(view, square(size_px, x, y, side_px)) - black) for x, y in places])
    frames -= np.median(frames[:, ::4, ::4], axis=(1, 2), keepdims=True)  # stray light that changed with the LED
    lights = frames.sum(axis=(1, 2), dtype=float)
    if not lights.min() > _MIN_SHARE * lights[:4].max():
        raise partly_blocked()
    sites = red_sites(view.roi)
    weights = [_main_spot(frame, sharp) for frame in frames[:4] - frames[:4].min(axis=0)]  # a hot spot is in all four
    centres = np.array([np.tensordot(weight, sites, 2) for weight in weights])
    radius = np.sqrt(np.tensordot(weights[0], ((sites - centres[0]) ** 2).sum(axis=-1), 2))
    slopes = _beam_slope(places, lights)[:4] * (not sharp)
    image_points = places[:4] + (side_px - 1) / 2 + slopes * side_px**2 / 12
    geometry = Geometry.fit(size_px, image_points, centres, perspective=True)
    longer, shorter = np.linalg.svd(geometry.jacobian, compute_uv=False)
    if not (shorter > 0.7 * longer and geometry.red_samples_across >= 8 and np.abs(geometry.tilt).sum() < 0.4):
        raise BenchError(
            "The camera gets light, but the patterns are not recognised.",
            "Check that the display window is on the DMD's screen, with nothing over it.",
        )
    blur_variance = max(float(radius / geometry.scale) ** 2 / 2 - side_px**2 / 12, 0) * _HIDDEN_WINGS
    vignetted = geometry.image_to_camera(image_points + slopes * blur_variance) - centres
    return Squares(image_points, centres, _BIAS * float(radius), geometry, vignetted)


def view_around(probe: Probe, observed: Observation) -> View:
    """The observed area with room for dim corners and for the blur around them."""
    roi = observed.view.roi
    low, size = np.array([roi.x, roi.y]), np.array([roi.width, roi.height])
    return observed.over(roi_between(low - size / 4, low + size * 5 / 4, probe.sensor_px))


def partly_blocked() -> BenchError:
    return BenchError("Part of the image is dark: the beam is partly blocked.", "Look for a mount or iris clipping it.")


def _beam_slope(places: Floats, lights: Floats) -> Floats:
    """The relative slope at each square of a Gaussian beam that gives their light. It moves their centres."""
    offsets = places - places.mean(axis=0)
    columns = np.column_stack([offsets, (offsets**2).sum(axis=1), np.ones(len(offsets))])
    *gradient, curvature, _ = np.linalg.lstsq(columns, np.log(lights), rcond=None)[0]
    slope: Floats = gradient + 2 * curvature * offsets
    return slope


def _main_spot(frame: Floats, sharp: bool) -> Floats:
    """Weights that sum to 1 over the connected spot with the most light. A sharp one counts by its outline alone."""
    above = np.clip(frame - 0.2 * frame.max(), 0, 0.15 * frame.max() if sharp else None) + 1e-30
    gap = np.ones((max(len(frame) // 20, 3),) * 2, np.uint8)  # a ring-shaped blur may be broken
    labels = np.asarray(cv2.connectedComponents(cv2.dilate((above > 1e-20).astype(np.uint8), gap))[1], np.intp)
    weights: Floats = above * (labels == np.bincount(labels.ravel(), above.ravel()).argmax())
    return np.asarray(weights / weights.sum(), float)

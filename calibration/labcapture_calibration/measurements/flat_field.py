"""Why white is uneven: the beam's profile on the DMD, the gain of the sensor, and a hot spot of added light."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from labcapture_calibration.fitting.flat import added_light, fit_beam, hot_spots, refine_white, without_noise
from labcapture_calibration.fitting.noise import blur, robust_sigma, root
from labcapture_calibration.fitting.psf_shape import transform_psf
from labcapture_calibration.geometry import red_sites
from labcapture_calibration.probing.observation import Observation, smooth
from labcapture_calibration.probing.patterns import balanced, checkerboard
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.record import FlatField
from labcapture_calibration.results import Picture, StepResult, Value
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.devices import BenchState

_GRID = 32
_MAX_ROUNDS = 4
_WHITES = {"reference": 5, "obscured": 2}  # in each round; blurred patterns add up to further whites
_UNIT = "% of the picture's mean"
_EDGE_ERROR = 0.3  # red sites: how far the edge of a modelled pattern may be out
_SPOT_ERROR = 0.02  # of a hot spot's light
_GLARE = 0.004  # of the brightest light: scatter and reflections may add this much to the dimmest
_MIN_LIGHT = 0.05  # of white: the gain is not measured in a fainter halo


class _Parts(NamedTuple):
    """At each red site, in units of the picture's mean white."""

    whites: Floats  # of two rounds
    expected: Floats  # white with a gain of 1 and no added light
    added: Floats  # of two rounds
    spot: Floats  # their mean, without noise
    steady: Floats  # what a black picture has beyond its darkest parts
    contrast: float  # of the half-lit patterns, squared and summed: the less, the less certain the spot is
    valid: Array
    points: Floats  # on the image


def measure_illumination(probe: Probe, observed: Observation) -> StepResult:
    """The smooth part of a sharp white image, without added light."""
    probe.record(illumination=np.empty(0))
    parts = _measure(probe, observed.over(probe.calibration.roi), "reference", whites=1)
    inside = parts.valid & (parts.expected > 0)
    points, grid = (parts.points[inside] + 0.5) * 2 / probe.size_px - 1, min(_GRID, probe.size_px // 4)
    light = (parts.whites.mean(axis=0) - parts.spot)[inside]
    beam = fit_beam(points, light, grid)
    probe.record(illumination=beam / beam.mean())
    dimmest = float(beam.min() / beam.max())

    # Dust and fringes limit the fit more than noise does, so its uncertainty is from leaving out parts of the image.
    tiles = (np.floor((points + 1) * 4) @ (1, 2)).astype(int) % 5
    others = [fit_beam(points[tiles != tile], light[tiles != tile], grid) for tile in range(5)]
    uncertainty = math.hypot(2 * np.std([other.min() / other.max() for other in others]), _GLARE)
    check = Value(name="dimmest over brightest", value=100 * dimmest, uncertainty=100 * uncertainty, unit="%").check(
        "Centre the LED's beam on the DMD, or widen it.", low=probe.limits.min_illumination_percent, beyond="warning"
    )
    detail = f"The dimmest part of the image gets {dimmest:.0%} of the light of the brightest."
    if check.exceeded:
        detail = f"The beam is uneven. {detail} Captures keep that, and a simulation like them applies it."
    plots = (Picture.of("Illumination", probe.calibration.illumination_map()),)
    return StepResult.of("illumination", detail, check, plots=plots)


def measure_flat_field(probe: Probe, observed: Observation, state: BenchState) -> StepResult:
    if probe.calibration.misplaced:
        return StepResult(f"flat-{state}", "skipped", detail="The manual ROI does not match the image.")
    view, limits = observed.over(probe.calibration.roi), probe.limits
    parts = _measure(probe, view, state, _WHITES[state])
    lit = parts.valid & (parts.expected > _MIN_LIGHT)
    expected = np.where(lit, parts.expected, np.inf)
    deviations = (parts.whites - parts.spot - parts.expected) / expected
    spot_error = _SPOT_ERROR / min(parts.contrast, 1)
    # The model's edges may be slightly out of place, and that is not gain.
    edges = np.gradient(parts.expected) if state == "obscured" else ()
    errors = [_EDGE_ERROR * edge / expected for edge in edges] + [spot_error * parts.spot / expected]
    gain = 1 + without_noise(deviations, errors) * lit * np.clip(parts.expected / _MIN_LIGHT - 1, 0, 1)
    gain = np.clip(gain, 0.2, 5).astype(np.float32)

    # The product of the two rounds is not biased by their noise.
    inside = lit & (np.abs(parts.points - (probe.size_px - 1) / 2) < probe.size_px / 2).all(axis=-1)
    first, second = (one[inside] - one[inside].mean() for one in deviations)
    spread, scatter = root(float(np.mean(first * second)), float(np.std(first * second)) / math.sqrt(inside.sum()))
    spread_error = math.hypot(scatter, 0.01 * spread)  # its coarsest part may be the beam's
    uneven = Value(name="uneven gain", value=100 * spread, uncertainty=100 * spread_error, unit="% RMS").check(
        "Clean the camera's window, and tilt any filter in front of it.",
        high=limits.max_gain_error_percent,
        beyond="warning",
    )
    spot = parts.spot / gain
    light = spot if spot.any() else blur(parts.added.mean(axis=0), 3.0)
    at = np.unravel_index(blur(light, 1.0).argmax(), light.shape)
    peak = max(float(light[at]), 0.0)
    noise = float(np.sqrt(blur(blur(parts.added[0] - parts.added[1], 1.0) ** 2, 2.0)[at])) / 2
    peak_error = math.hypot(
        noise, peak * math.hypot(spread / 2, _SPOT_ERROR / parts.contrast**0.5) if spot.any() else peak
    )
    hot = Value(name="hot spot", value=100 * peak, uncertainty=100 * peak_error, unit=_UNIT).check(
        "Look for a reflection from a lens, a filter or the DMD's window, and tilt or block it.",
        high=limits.max_hot_spot_percent,
        beyond="warning",
    )
    steady_at = np.unravel_index(parts.steady.argmax(), light.shape)
    steady_peak = float(parts.steady[steady_at])
    steady_error = math.hypot(robust_sigma(np.diff(parts.steady[:, ::5])) * 3, _SPOT_ERROR * steady_peak)
    steady = Value(
        name="steady stray light", value=100 * steady_peak, uncertainty=100 * steady_error, unit=_UNIT
    ).check(
        "Block room light, and any of the LED's light that reaches the camera when the mirrors are off.",
        high=limits.max_hot_spot_percent,
        beyond="warning",
    )
    has_spot, has_gain, empty = hot.status != "ok", uneven.status != "ok", np.empty(0)
    flat = FlatField(roi=view.roi, gain=gain if has_gain else empty, hot_spot=spot if has_spot else empty)
    probe.record(flat=probe.calibration.flat | {state: flat})

    (x, y), (steady_x, steady_y) = parts.points[at], parts.points[steady_at]
    sentences = [
        f"A hot spot at ({x:.0f}, {y:.0f}) in the image adds up to {peak:.2g} times the picture's mean. It is added"
        " light, so captures keep it, and it shortens their exposure." * hot.exceeded,
        f"A steady hot spot at ({steady_x:.0f}, {steady_y:.0f}) adds up to {steady_peak:.2g} times the mean of white,"
        " even to a black picture. The dark frame removes it, but not its noise." * steady.exceeded,
        f"Dust or fringes change the sensor's gain by {spread:.1%} RMS, down to {gain[inside].min():.0%}. That is"
        " corrected by the red recipe, but not by the paper recipe." * uneven.exceeded,
    ]
    detail = " ".join(filter(None, sentences)) or f"The gain varies by {spread:.1%} RMS. Added light is {peak:.0%}."
    plots = (Picture.of("Gain on the sensor", gain**2), Picture.of("Added light", np.append(spot, spot[:1] * 0 + 1, 0)))
    return StepResult.of(f"flat-{state}", detail, hot, steady, uneven, plots=plots)


def _measure(probe: Probe, view: View, state: BenchState, whites: int) -> _Parts:
    points = probe.calibration.geometry.camera_to_image(red_sites(view.roi)).astype(np.float32)
    cell_px = probe.size_px // (4 if state == "reference" or probe.calibration.halo_px < probe.size_px // 8 else 2)
    board = checkerboard(2 * probe.size_px, cell_px)
    starts = (0, cell_px // 2)
    patterns = [board[y : y + probe.size_px, x : x + probe.size_px] for y in starts for x in starts]
    if state == "obscured":
        patterns = [balanced(pattern, probe.calibration.illumination_map()) for pattern in patterns]
        images = _blurred(probe, probe.calibration.psf, [probe.white, *(2 * one - 1 for one in patterns)], points)
        white, expected, valid = images[0], images[1:], np.ones(points.shape[:2], bool)
    else:
        white, expected, valid = _sharp_model(probe, patterns, points)

    seen: list[Floats] = []
    pairs: list[list[list[Floats]]] = []
    blacks = []
    for _ in range(2):
        blacks.append(probe.red(view, probe.black, 2))
        seen.append(probe.red(view, probe.white, whites) - blacks[-1])
        pairs.append([[probe.red(view, one) - blacks[-1] for one in (half, 1 - half)] for half in patterns])
    mean, bright = np.mean(seen, axis=0), valid & (white > 0.5 * white.max())
    level = max(float(np.median(mean[bright] / white[bright])), 1e-3)
    seen = [_matching([one], mean, level)[0] for one in seen]
    halves = np.array([[_matching(pair, mean, level) for pair in one] for one in pairs]) / level
    measured = np.array(seen) / level
    if state == "obscured":
        measured = (whites * measured + halves.sum(axis=(1, 2))) / (whites + len(patterns))

    differences, scale = halves[:, :, 0] - halves[:, :, 1], 1.0
    for _ in range(_MAX_ROUNDS):  # a wide spot raises the level, and so looks fainter until the level is corrected
        added = scale * added_light(measured / scale, differences / scale, expected, white) * valid
        spot = scale * hot_spots(added / scale, bright)
        picture = measured.mean(axis=0) - spot
        before, scale = scale, max(float(np.median(picture[bright] / white[bright])), 0.05)
        if abs(scale / before - 1) < _SPOT_ERROR:
            break
    contrast = max(float(np.median((expected**2).sum(axis=0)[bright] / white[bright] ** 2)), 0.01)
    dark = smooth(np.mean(blacks, axis=0, dtype=np.float32))
    steady = (dark - np.percentile(dark, 5)) / (level * scale)
    if state == "obscured":
        # Moved, enlarged or widened.
        enlarged = transform_psf(probe.calibration.psf, 0.0, False, (0, 0), len(probe.calibration.psf), 1.05) / 1.05**2
        changes = *np.gradient(white), _blurred(probe, enlarged, [probe.white], points)[0] - white
        white = refine_white(white, changes, points / probe.size_px * 2 - 1, picture / scale, white > _MIN_LIGHT / 2)
    return _Parts(measured / scale, white, added / scale, spot / scale, steady, contrast, valid, points)


def _matching(frames: list[Floats], white: Floats, level: float) -> list[Floats]:
    """Frames that add up to white, each scaled so that they do. That removes the LED's noise and drift."""
    weights = 1 / np.maximum(blur(white, 2.0), level)  # a hot spot must not outweigh the rest
    *columns, target = (blur(frame * weights, 2.0)[::4, ::4].ravel() for frame in (*frames, white))
    scales = np.linalg.lstsq(np.column_stack(columns), target, rcond=None)[0]
    return [scale * frame for scale, frame in zip(scales, frames, strict=True)]


def _sharp_model(probe: Probe, patterns: list[Floats], points: Floats) -> tuple[Floats, Floats, Array]:
    """White and each pattern minus its complement, and where they hold. Sites near an edge do not count."""
    illumination, window = probe.calibration.illumination_map(), (probe.size_px // 12 | 1,) * 2
    cells = [np.trunc(1.001 * cv2.blur(2 * pattern - 1, window)) * illumination for pattern in patterns]
    beyond_px = np.abs(points - (probe.size_px - 1) / 2).max(axis=-1) - probe.size_px / 2
    images = np.array([cv2.remap(one, points, None, cv2.INTER_NEAREST) for one in (illumination, *cells)])
    return images[0], np.asarray(images[1:]), np.abs(beyond_px) > probe.fine_px / 6


def _blurred(probe: Probe, psf: Floats, patterns: list[Floats], points: Floats) -> Floats:
    shape = (fft.next_fast_len(probe.size_px + len(psf), real=True),) * 2
    spectra = fft.rfft2(np.array(patterns) * probe.calibration.illumination_map(), shape) * fft.rfft2(psf, shape)
    at = points + len(psf) // 2
    return np.array([cv2.remap(one, at, None, cv2.INTER_LINEAR) for one in fft.irfft2(spectra, shape)])

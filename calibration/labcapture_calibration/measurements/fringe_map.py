"""The exact map from image to camera: fringes give its shape, and a steady pattern gives its mean position."""

import math
from dataclasses import dataclass, replace

import numpy as np

from labcapture_calibration.geometry import AFFINE, CUBIC, Geometry, red_sites, roi_between
from labcapture_calibration.measurements.squares import partly_blocked
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import flat, fringes
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.tracking import Track, track
from labcapture_hardware.base.arrays import Array, Floats

_PHASES = 5
_MAX_SITES = 60_000
_MIN_STRENGTH = 0.08  # of the bright parts' modulation; an uneven beam and dust leave more than this
_PARTS = 8
_CELLS = 16  # across the image
_BURST_S, _MAX_BURST = 0.25, 12  # of frames that are taken in one go
_WANTED_PX = 0.017  # so that the position is within 0.1 px for certain


@dataclass(frozen=True)
class Shape:
    """The position of these maps is that of a few frames. Lengths are in image pixels."""

    geometry: Geometry
    homography: Geometry
    parts: list[Geometry]  # each fitted to its own scattered cells of the image, so they differ as the errors do
    scatter_px: float  # of single sites
    misfit_px: float  # the part of that which neighbouring sites share


def measure_shape(probe: Probe, observed: Observation, rough: Geometry, count: int = 1) -> Shape:
    view = observed.over(rough.roi(probe.fine_px / 4, probe.sensor_px))
    sites = red_sites(view.roi)
    step = math.ceil(math.sqrt(rough.red_samples_across**2 / _MAX_SITES))
    phases = 2 * np.pi * np.arange(_PHASES) / _PHASES
    patterns = [fringes(probe.size_px, probe.fine_px, phase, axis) for axis in (0, 1) for phase in phases]
    frames = np.array([probe.red(view, pattern, count)[::step, ::step].ravel() for pattern in patterns])
    all_waves = (np.exp(1j * phases) @ frames.reshape(2, _PHASES, -1)).T
    all_camera, per_px = sites[::step, ::step].reshape(-1, 2), 2 * np.pi / probe.fine_px
    geometry = rough
    for _ in range(2):  # the first pass corrects the rough map, by which the fringes are counted
        guess = geometry.camera_to_image(all_camera)
        inside = (np.abs(guess - (probe.size_px - 1) / 2) < probe.size_px / 2 - probe.fine_px / 4 - 1).all(axis=-1)
        strength = np.abs(all_waves).min(axis=1)
        strength /= max(np.percentile(strength[inside], 90), 1e-30)
        used = inside & (strength > _MIN_STRENGTH)
        if used.sum() < 0.95 * inside.sum():
            raise partly_blocked()
        guess, camera = guess[used], all_camera[used]
        offsets = np.angle(all_waves[used] * np.exp(-1j * per_px * guess)) / per_px
        offsets -= _ripple(offsets, guess * per_px)
        distances = np.hypot(*(offsets - np.median(offsets, axis=0)).T)
        weights = np.sqrt(np.minimum(strength[used], 1) / (1 + (distances / (3 * np.median(distances) + 1e-9)) ** 2))
        image = guess + offsets
        geometry = Geometry.fit(probe.size_px, image, camera, CUBIC, perspective=True, weights=weights)
    return _shape(geometry, image, camera, weights)


def _ripple(offsets: Floats, phases_rad: Floats) -> Floats:
    """Light or a position that differs between the frames of a fringe gives an error that repeats with the fringe."""
    ripple = np.empty_like(offsets)
    for axis in (0, 1):
        angles = phases_rad[:, axis, None] * (1, 2, 3)
        waves = np.hstack([np.cos(angles), np.sin(angles)])
        waves -= waves.mean(axis=0)
        ripple[:, axis] = waves @ np.linalg.lstsq(waves.T @ waves, waves.T @ offsets[:, axis], rcond=1e-3)[0]
    return ripple


def _shape(cubic: Geometry, image: Floats, camera: Floats, weights: Floats) -> Shape:
    size_px = cubic.image_px
    cell = np.clip(image * _CELLS // size_px, 0, _CELLS - 1).astype(int) @ (1, _CELLS)
    part = (cell % _CELLS + 3 * (cell // _CELLS)) % _PARTS

    def fit(terms: int, chosen: Array | slice = slice(None)) -> Geometry:
        return Geometry.fit(size_px, image[chosen], camera[chosen], terms, perspective=True, weights=weights[chosen])

    parts, homography = [fit(CUBIC, part == index) for index in range(_PARTS)], fit(AFFINE)
    noise_px = np.hypot(*np.std([one.corners for one in parts], axis=0, ddof=1).T).max() / math.sqrt(_PARTS)
    # Beyond the image a cubic magnifies its noise, so it is kept only if the lens does distort.
    geometry = cubic if np.hypot(*(cubic.corners - homography.corners).T).max() > 2 * noise_px else homography
    residuals = (geometry.image_to_camera(image) - camera) / geometry.scale
    # The mean of a cell's even sites times that of its odd sites is free of their noise.
    halves = 2 * cell + np.arange(len(cell)) % 2
    counts = np.maximum(np.bincount(halves, minlength=2 * _CELLS**2), 1)
    means = np.array([np.bincount(halves, along, 2 * _CELLS**2) / counts for along in residuals.T])
    misfit_px = math.sqrt(max(2 * np.mean(means[:, 0::2] * means[:, 1::2]), 0))
    return Shape(geometry, homography, parts, math.sqrt((residuals**2).sum(axis=1).mean()), misfit_px)


def measure_position(probe: Probe, observed: Observation, geometry: Geometry) -> tuple[Track, float]:
    """Where the middle of the image is in frame after frame, from where `geometry` has it, and its vibration."""
    size_px, per_px = probe.size_px, 2 * np.pi / probe.fine_px
    radius_px = min(max(0.3 * size_px, 2.5 * probe.fine_px), 0.48 * size_px)
    reach = radius_px * geometry.scale
    roi = roi_between(np.subtract(geometry.terms[0], reach), np.add(geometry.terms[0], reach), probe.sensor_px)
    view = replace(observed.over(roi), periods=max(observed.view.periods // 3, 1))  # many sites share one reading
    burst = int(np.clip(_BURST_S / (view.periods * probe.period_s), 2, _MAX_BURST))
    points = geometry.camera_to_image(red_sites(view.roi))
    window = np.cos(np.pi / 2 * np.minimum(np.linalg.norm(points - (size_px - 1) / 2, axis=-1) / radius_px, 1)) ** 2
    black = probe.red(view, probe.black)
    # Dividing by an even grey removes dust, the beam's shape and a hot spot, which would each pull the phase.
    grey = probe.red(view, flat(size_px, 0.5), burst) - black
    grey = np.maximum(grey, max(0.2 * float(np.median(grey)), 1e-3))
    # Alternate sites share the movement and not the noise.
    even = np.indices(window.shape).sum(axis=0) % 2 == 0
    fitters = [_phase_fitter(points * per_px, window * half) / grey.ravel() for half in (even, ~even)]
    pattern = (fringes(size_px, probe.fine_px, 0, 0) + fringes(size_px, probe.fine_px, 0, 1)) / 2
    halves: list[Floats] = []

    def read() -> Floats:
        frames = np.array([(red - black).ravel() for red in probe.reds(view, pattern, burst)])
        both = np.stack([np.angle(frames @ fitter.T) / per_px for fitter in fitters], axis=1)
        halves.extend(both)
        mean: Floats = both.mean(axis=1)
        return mean

    found = track(read, probe.bench.clock, probe.progress, _WANTED_PX, interval_s=0.3)
    centred = np.array(halves) - np.mean(halves, axis=0)
    return found, math.sqrt(max((centred[:, 0] * centred[:, 1]).mean() * len(halves) / (len(halves) - 1), 0))


def _phase_fitter(phases_rad: Floats, weights: Floats) -> Array:
    """(2, sites): its product with a frame is the complex amplitude of the cosine along each axis."""
    phases_rad = phases_rad.reshape(-1, 2)
    columns = np.column_stack([np.cos(phases_rad), np.sin(phases_rad), np.ones(len(phases_rad))])
    weighted = columns.T * weights.ravel()
    solver = np.linalg.solve(weighted @ columns, weighted)
    fitter: Array = solver[:2] + 1j * solver[2:4]
    return fitter

"""The exact geometry of a recording and its camera's curve, from pairs of frames and images.

The model is curve(frame) = blur * (illumination x display response(image)). For any other values, the best blur follows
by division at each spatial frequency, so Gauss-Newton steps are needed only for those few others. Each stack's mean
is subtracted, which removes the dark frame.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import cv2
import numpy as np
from scipy import fft

from labcapture.capture.importing.excerpt import Excerpt
from labcapture_calibration.geometry import Geometry
from labcapture_hardware.base.arrays import Array, Floats

CELLS, _HALO_CELLS = 48, 16
_SIZE = CELLS + 2 * _HALO_CELLS
_SMOOTH_CELLS = 0.8  # against aliasing
_MAX_STEPS = 10
_SETTLED = 0.002
_FINE = 16  # shifts are found to this fraction of a cell, and then interpolated
_AXIS = (np.arange(_SIZE, dtype=np.float32) - (_SIZE - 1) / 2) / (CELLS / 2)
_U, _V = np.meshgrid(_AXIS, _AXIS)
_INNER = np.s_[..., _HALO_CELLS:-_HALO_CELLS, _HALO_CELLS:-_HALO_CELLS]
_SHADINGS = np.array([_U, _V, _U * _U, _U * _V, _V * _V])[_INNER]
_ZERO = np.zeros_like(_U)
_WARPS = np.array([(_U, _ZERO), (_V, _ZERO), (_ZERO, _U), (_ZERO, _V), (_U * _U, _U * _V), (_U * _V, _V * _V)])


@dataclass(frozen=True)
class BlurFit:
    geometry: Geometry
    display: Floats  # log response = this · (log level, level, level²); empty if the images are already linear
    exponent: float = 1.0  # of the camera's curve
    shading: Floats = field(default_factory=lambda: np.zeros(len(_SHADINGS)))
    residual: float = 1.0  # RMS, as a fraction of the frames' variation
    match: float = 0.0  # the correlation of the measured blur with the expected one

    @property
    def display_gamma(self) -> float:
        """At middle grey."""
        return float(self.display @ (1, 0.5, 0.5)) if len(self.display) else 1.0


class BlurFitter:
    """`frames` run from 0 to 1. `levels` gives the images at twice CELLS, resized in the light of a display gamma.

    A shift of the image cannot be told from a shift of the blur. The blur is placed on `psf`, which is in image
    pixels, or centred if that is empty.
    """

    def __init__(
        self, excerpt: Excerpt, frames: Floats, levels: Callable[[float], Floats], psf: Floats, rigid: bool
    ) -> None:
        self._excerpt, self._frames, self._levels = excerpt, frames, cache(levels)
        self._psf, self._warps = psf, _WARPS[:4] if rigid else _WARPS

    def fit(self, start: BlurFit, table: Floats | None = None, free_exponent: bool = False) -> BlurFit:
        """The camera's curve is `table`, or else a power."""
        fit, outside = start, np.zeros((len(self._frames), _SIZE, _SIZE), np.float32)
        for _ in range(_MAX_STEPS):
            frames = self._frames ** np.float32(fit.exponent) if table is None else _looked_up(table, self._frames)
            fit, outside, change = self._step(fit, frames, outside, free_exponent)
            centre = self._excerpt.from_camera(np.array(fit.geometry.terms[0]))
            in_frames = (centre > 0).all() and (centre < self._frames.shape[:0:-1]).all()
            if not (in_frames and 0.5 < fit.geometry.scale / start.geometry.scale < 2):  # it has diverged
                return replace(start, residual=1.0)
            if change < _SETTLED:
                break
        return fit

    def _step(self, fit: BlurFit, frames: Floats, outside: Floats, free: bool) -> tuple[BlurFit, Floats, float]:
        """`outside` is the last prediction, which stands in where the grid is beyond the frames."""
        seen, valid = self._rectified(fit.geometry, frames)
        levels = np.maximum(self._levels(max(round(fit.display_gamma, 1), 0.3)), 1e-3)
        bends = np.array([np.log(levels), levels, levels**2])[: len(fit.display)]
        light = np.exp(np.tensordot(fit.display.astype(np.float32), bends, 1)) if len(bends) else levels
        shading = np.exp(np.tensordot(fit.shading.astype(np.float32), _SHADINGS, 1))
        plain = shading * _halved(light)
        shown = _spectra(plain)
        power = (np.abs(shown) ** 2).sum(axis=0)
        inverse = shown.conj() / (power + 1e-7 * power.max() + 1e-20)
        mean = seen.mean(axis=0)
        for _ in range(1 if valid.all() else 3):
            spectra = fft.rfft2(np.where(valid, seen - mean, outside)) * _gaussian(0.5)
            transfer = (inverse * spectra).sum(axis=0)
            outside = fft.irfft2(transfer * shown / _gaussian(0.5))
        predicted = transfer * shown
        down, across = (fft.irfft2(predicted * 2j * np.pi * axis.astype(np.float32)) for axis in _frequencies())
        columns = [-fft.rfft2(valid * (across * x + down * y)) * (CELLS / 2) for x, y in self._warps]
        columns += [transfer * _spectra(plain * shape) for shape in _SHADINGS]
        columns += [transfer * _spectra(shading * _halved(light * bend)) for bend in bends]
        if free:  # from the prediction, since the frames' noise would bias it
            level = np.maximum(outside + mean, 1e-4)
            slope = valid * level * np.log(level)
            columns.append(-fft.rfft2(slope - slope.mean(axis=0)) * _gaussian(0.5))
        rest = np.array([(column - shown * (inverse * column).sum(axis=0)).ravel() for column in columns])
        rest, residual = (np.ascontiguousarray(a, np.complex64).view(np.float32) for a in (rest, spectra - predicted))
        normal, scale = (rest @ rest.T).astype(float), float((np.abs(spectra) ** 2).sum()) + 1e-20
        step = np.linalg.solve(normal + 1e-6 * scale * np.eye(len(normal)), rest @ residual.ravel())
        step /= max(np.abs(step[: len(self._warps)]).max() / 0.15, np.abs(step).max() / 0.7, 1)
        warp, shade, bend, curve = np.split(step, np.cumsum([len(self._warps), len(_SHADINGS), len(bends)]))
        shift_cells, match = self._place(transfer / _gaussian(0.5), power, fit.geometry.image_px)
        moves = np.tensordot(warp, self._warps, 1) + (shift_cells / (CELLS / 2))[:, None, None]
        improved = replace(
            fit,
            geometry=self._moved(fit.geometry, moves),
            display=fit.display + bend,
            exponent=float(fit.exponent * np.exp(curve.sum())),
            shading=fit.shading + shade,
            residual=float(np.square(residual).sum() / scale) ** 0.5,
            match=match,
        )
        return improved, outside, float(np.abs([*moves[_INNER].flat, *curve, *bend / 20]).max())

    def _rectified(self, geometry: Geometry, frames: Floats) -> tuple[Floats, Array]:
        points = geometry.crop_points(_SIZE, geometry.image_px * _HALO_CELLS / CELLS)  # type: ignore[arg-type]
        at = self._excerpt.from_camera(points).astype(np.float32)
        sigma = _SMOOTH_CELLS * geometry.red_samples_across / self._excerpt.binning / CELLS
        valid = ((at >= sigma) & (at <= np.array(frames.shape[:0:-1]) - 1 - sigma)).all(axis=-1)
        smooth = (cv2.GaussianBlur(frame, (0, 0), sigma) for frame in frames)
        return np.array([cv2.remap(frame, at[..., 0], at[..., 1], cv2.INTER_LINEAR) for frame in smooth]), valid

    def _place(self, transfer: Array, power: Floats, image_px: int) -> tuple[Floats, float]:
        """The shift of the measured blur in cells, and its correlation with the expected one."""
        if not self._psf.size:
            return -np.angle([transfer[0, 1], transfer[1, 0]]) * _SIZE / (2 * np.pi), 0.0
        offsets = (np.arange(len(self._psf)) - len(self._psf) // 2) * CELLS / image_px
        down, across = (np.exp(-2j * np.pi * np.outer(axis, offsets)) for axis in _frequencies())
        expected = down @ self._psf @ across.T
        weights = np.minimum(power, np.quantile(power, 0.9))
        weights[0, 0] = 0
        both = weights * transfer * expected.conj()
        peak = np.unravel_index(fft.irfft2(both).argmax(), (_SIZE, _SIZE))
        near = [(at + _SIZE // 2) % _SIZE - _SIZE // 2 + np.linspace(-1, 1, 2 * _FINE * 2 + 1) for at in peak]
        down, across = (np.exp(2j * np.pi * np.outer(at, axis)) for at, axis in zip(near, _frequencies(), strict=True))
        scores = (down @ both @ across.T).real
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        norm = np.sqrt((weights * np.abs(transfer) ** 2).sum() * (weights * np.abs(expected) ** 2).sum())
        return np.array([near[1][column], near[0][row]]), float(scores.max() / max(norm, 1e-30))

    def _moved(self, geometry: Geometry, moves: Floats) -> Geometry:
        half_px = geometry.image_px / 2
        points, moves = (np.array(part)[_INNER][:, ::4, ::4].reshape(2, -1).T for part in ((_U, _V), moves))
        points = (points + 1) * half_px - 0.5
        target = geometry.image_to_camera(points + moves * half_px)
        if len(self._warps) == len(_WARPS):
            return Geometry.fit(geometry.image_px, points, target, perspective=True)
        return placed_like(geometry, points, target)


def placed_like(geometry: Geometry, image_points: Floats, camera_points: Floats) -> Geometry:
    """Keep a geometry's perspective and distortion, and move it on the sensor by the best affine map."""
    before = np.column_stack([geometry.image_to_camera(image_points), np.ones(len(image_points))])
    affine = np.linalg.lstsq(before, camera_points, rcond=None)[0]
    terms = tuple(map(tuple, (np.array(geometry.terms) @ affine[:2]).tolist()))
    return geometry.model_copy(update={"terms": terms}).shifted(affine[2])


def _looked_up(table: Floats, values: Floats) -> Floats:
    return np.interp(values, np.linspace(0, 1, len(table)), table).astype(np.float32)


def _halved(stack: Floats) -> Floats:
    small: Floats = (stack[:, ::2, ::2] + stack[:, ::2, 1::2] + stack[:, 1::2, ::2] + stack[:, 1::2, 1::2]) / 4
    return small


def _spectra(stack: Floats) -> Array:
    padded = np.pad(stack - stack.mean(axis=0), ((0, 0), *[(_HALO_CELLS, _HALO_CELLS)] * 2))
    return np.asarray(fft.rfft2(padded) * _gaussian(_SMOOTH_CELLS))


def _frequencies() -> tuple[Floats, Floats]:
    return fft.fftfreq(_SIZE)[:, None], fft.rfftfreq(_SIZE)[None, :]


def _gaussian(sigma_cells: float) -> Floats:
    down, across = _frequencies()
    return np.exp(-2 * (np.pi * sigma_cells) ** 2 * (down**2 + across**2)).astype(np.float32)

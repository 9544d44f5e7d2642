"""The PSF of a design, with checked sampling. No torch: importing it takes longer than a small simulation."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from labcapture.optics import propagate
from labcapture.optics.blur import Blur
from labcapture.optics.design import Design
from labcapture.optics.spectra import Bands, Pillars, design_bands
from labcapture.optics.zernike import chebyshev_matrices, chebyshev_table
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

SAMPLINGS = (512, 1024, 2048, 4096)
TOLERANCE_RMSE = 1e-3
_STRIP_ROWS = 32  # a strip's phases stay in a core's cache


@dataclass(frozen=True)
class ResolvedPsf:
    """What `design_psf` or `colour_psf` gives, with the sampling that it chose."""

    psf: Floats
    throughput: float  # at the design's wavelength
    samples: int
    aliased_fraction: float


def design_psf(design: Design, size_px: int = 511, progress: Progress | None = None) -> Floats:
    """Compute a design's PSF: float32 and centred. It sums to the share of the incident light in its window."""
    return resolved_psf(design, size_px, False, progress).psf


def colour_psf(design: Design, size_px: int = 511, progress: Progress | None = None) -> Floats:
    """Compute a design's colour PSF (Eq. 3, 4, S20 to S24, with ISP): (3, 3, size_px, size_px), as [output, input]."""
    return resolved_psf(design, size_px, True, progress).psf


def resolved_psf(design: Design, size_px: int, colour: bool = False, progress: Progress | None = None) -> ResolvedPsf:
    """Double the pupil sampling until a test image stops changing, and keep the finer PSF."""
    propagate.check_psf_size(size_px)
    progress = progress or Progress()
    progress.start("Computing the PSF")
    pillars, bands = Pillars(design), design_bands(design) if colour else None
    coarser, change = None, math.inf
    for samples in SAMPLINGS:
        pupil = _Pupil(design, pillars, samples)
        aliased = pupil.aliased_fraction()
        # Two coarse grids can alias a steep ramp to the same wrong position, and so agree.
        if samples < SAMPLINGS[-2] and aliased > 0.02:
            continue
        field = pupil.field(design.wavelength_nm)
        throughput = cv2.norm(field.view(np.float32), cv2.NORM_L2SQR)
        if throughput < 1e-9:
            raise InputError("This design passes no light.", "Its amplitudes are 0, or its profiles cancel.")
        psf = pupil.colour_psf(bands, size_px, progress) if bands else _psf(field, design.pixel_pitch(), size_px)
        progress.advance()
        image = _test_image(psf / throughput)
        if coarser is not None:
            change = float(np.sqrt(np.mean((image - coarser) ** 2)))
            if change <= TOLERANCE_RMSE * min(image.max(), 1) and samples < SAMPLINGS[-1]:
                return ResolvedPsf(psf, throughput, samples, aliased)
        coarser = image
    if change > TOLERANCE_RMSE or aliased > 0.5:
        raise InputError(
            f"This design is too steep to simulate: going from {SAMPLINGS[-2]} to {SAMPLINGS[-1]} pupil samples "
            f"changes an image by {change:.1e} RMSE (limit {TOLERANCE_RMSE}), and {aliased:.0%} of its light aliases.",
            "Check that the coefficients are in radians, and reduce those of high order.",
        )
    return ResolvedPsf(psf, throughput, samples, aliased)


def sampled_psf(design: Design, size_px: int, samples: int) -> Floats:
    """At one pupil sampling, which is not checked."""
    return _psf(_Pupil(design, Pillars(design), samples).field(design.wavelength_nm), design.pixel_pitch(), size_px)


def psf_size(shape: tuple[int, ...]) -> int:
    """The largest that affects images of this shape."""
    return 2 * max(shape[:2]) - 1


class _Pupil:
    """A design on a grid of `samples` across its aperture."""

    def __init__(self, design: Design, pillars: Pillars, samples: int) -> None:
        self._design, self._pillars = design, pillars
        centres, self._inside = propagate.pupil_cells(samples)
        self._table = chebyshev_table(centres)
        self._chebyshev = np.tensordot(design.zernike_table(), chebyshev_matrices(), 1)
        self._amplitude, self._piston_rad = np.array([(p.amplitude, p.piston_rad) for p in design.profiles]).T

    def aliased_fraction(self) -> float:
        steps_rad = propagate.phase_steps_rad(self._chebyshev, self._table, self._inside)
        return propagate.aliased_share(steps_rad, self._amplitude)

    def field(self, wavelength_nm: float, waves: Iterable[Array] | None = None) -> Array:
        """Eq. 7, for an incident power of 1."""
        gain, delay_rad = self._pillars.at(wavelength_nm)
        weights = self._amplitude * gain * np.exp(1j * (self._piston_rad + delay_rad)) / np.sqrt(self._inside.sum())
        return np.vstack([np.tensordot(weights.astype(np.complex64), strip, 1) for strip in waves or self._waves()])

    def _waves(self) -> Iterator[Array]:
        """exp(i phase) of each profile, in strips. A geometric phase is the same at every wavelength."""
        by_row = self._table @ self._chebyshev
        for top in range(0, len(self._inside), _STRIP_ROWS):
            rows = slice(top, top + _STRIP_ROWS)
            # Masked first: phases outside the disc reach 1e8, where sines are slow.
            phase = (by_row[:, rows] @ self._table.T).astype(np.float32) * self._inside[rows]
            yield np.stack([np.cos(phase) * self._inside[rows], np.sin(phase)], axis=-1).view(np.complex64)[..., 0]

    def colour_psf(self, bands: Bands, size_px: int, progress: Progress) -> Floats:
        waves = list(self._waves())

        def at(wavelength_nm: float) -> Floats:
            progress.check()
            return _psf(self.field(wavelength_nm, waves), self._design.pixel_pitch(wavelength_nm), size_px)

        in_turn = len(self._inside) == SAMPLINGS[-1]  # each wavelength then needs 0.6 GB
        with threadpool_limits(None if in_turn else 1, "blas"):
            psfs = list((map if in_turn else map_in_threads)(at, bands.wavelengths_nm.tolist()))
        return np.tensordot(bands.mixing.astype(np.float32), psfs, (0, 0))


def _psf(field: Array, pitch: float, size_px: int) -> Floats:
    ramp = propagate.half_sample_ramp(len(field)).astype(np.complex64)
    weights = propagate.pixel_weights(len(field), pitch, size_px)
    light = propagate.integrate_pixels(field, ramp, weights.astype(np.float32), _far_field_power)
    return np.asarray(np.pad(light, (size_px - len(light)) // 2))


def _far_field_power(field: Array) -> Array:
    far: Array = cv2.dft(field[..., None].view(np.float32))
    np.square(far, out=far)
    return np.asarray(far[..., 0] + far[..., 1])


def _test_image(psf: Floats) -> Floats:
    """A seeded scene with a photograph's 1/f spectrum, brightness and contrast, blurred with the PSF."""
    size = psf.shape[-1] // 2 + 1
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    frequency[0, 0] = np.inf
    scene = np.fft.irfft2(np.fft.rfft2(np.random.default_rng(0).normal(size=(size, size))) / frequency, (size, size))
    scene = np.clip(0.45 + 0.25 * scene / (scene.std() or 1), 0, 1).astype(np.float32)
    return Blur(psf, scene.shape)(np.dstack([scene] * 3) if psf.ndim == 4 else scene)

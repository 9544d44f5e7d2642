"""How errors of fabrication and of polarisation raise a design's effective pixels."""

from collections.abc import Callable

import numpy as np

from labcapture.audit.measure import effective_px_of
from labcapture.audit.scenes import Scenes
from labcapture.audit.summary import Tolerance
from labcapture.data.noise_record import Noise
from labcapture.optics.design import Design
from labcapture.optics.psf import sampled_psf
from labcapture.optics.psf_cache import cached_psf
from labcapture.optics.zernike import TERMS
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Floats

_PHASE_ERRORS_RAD = (0.0, 0.05, 0.1, 0.2, 0.4)
_LEAKS = (0.0, 0.001, 0.002, 0.005, 0.01, 0.03)
_ALLOWED = 1.25


def phase_tolerance(design: Design, size_px: int, scenes: Scenes, noise: Noise) -> Tolerance:
    """Each profile gets its own random error, spread evenly over the Zernike terms."""
    table, samples = design.zernike_table(), cached_psf(design, size_px).samples // 2
    error = np.random.default_rng(0).standard_normal(table.shape) / np.sqrt(TERMS)

    def psf(rms_rad: float) -> Floats:
        return sampled_psf(design.with_zernike(table + rms_rad * error), size_px, samples)

    return _tolerance(_PHASE_ERRORS_RAD, psf, scenes, noise)


def leak_tolerance(design: Design, size_px: int, scenes: Scenes, noise: Noise) -> Tolerance:
    """The leak is the share of the light on the sensor that forms a sharp image."""
    blurred = cached_psf(design, size_px).psf
    sharp = np.pad(np.full((1, 1), blurred.sum()), size_px // 2)
    return _tolerance(_LEAKS, lambda leak: (1 - leak) * blurred + leak * sharp, scenes, noise)


def _tolerance(errors: tuple[float, ...], psf: Callable[[float], Floats], scenes: Scenes, noise: Noise) -> Tolerance:
    grey = scenes.in_grey()
    sides = np.array(list(map_in_threads(lambda error: effective_px_of(psf(error), grey, noise), errors)))
    allowed, highest = _ALLOWED * sides[0], np.maximum.accumulate(sides)
    limit = float(np.interp(allowed, highest, errors)) if highest[-1] > allowed else None
    return Tolerance(errors=errors, effective_px=sides.tolist(), limit=limit)

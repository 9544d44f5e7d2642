"""A design as a function for the simulated bench and the calibration, which may not import this package."""

from collections.abc import Callable

from labcapture.optics.design import Design
from labcapture.optics.psf_cache import cached_psf
from labcapture_hardware.base.arrays import Floats

Optics = Callable[[Floats | None, int], Floats]


def bench_optics(design: Design) -> Optics:
    """Return `optics(zernike_error_rad, handedness)`, which gives a 511 x 511 PSF as `design_psf` does.

    The error, (profiles, 252) or None, is added to the coefficients; extra rows are ignored.
    """

    def optics(zernike_error_rad: Floats | None = None, handedness: int = 1) -> Floats:
        table = design.zernike_table()
        if zernike_error_rad is not None:
            rows = min(len(table), len(zernike_error_rad))
            table[:rows] += zernike_error_rad[:rows]
        return cached_psf(design.with_zernike(table).with_handedness(handedness)).psf

    return optics

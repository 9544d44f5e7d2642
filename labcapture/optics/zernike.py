"""OSA Zernike polynomials j = 1 to 252, with unit RMS over the disc, and their separable form.

Any sum of them is a polynomial of degree 21, so on a grid it equals Ty @ C @ Tx.T: two narrow tables of Chebyshev
values and a 22 x 22 matrix. That replaces a basis of 252 images. It needs float64, because C is large.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from labcapture_hardware.base.arrays import Floats

ORDER = 21
TERMS = 252
ORDERS = tuple((n, m) for n in range(1, ORDER + 1) for m in range(-n, n + 1, 2))  # (n, m) of j = 1, 2, ...


def zernike_basis(x: Floats, y: Floats) -> Floats:
    """All terms at points given in radii of the aperture: shape (252, *x.shape)."""
    rho, angle = np.hypot(x, y), np.arctan2(y, x)
    radial = {(0, 0): np.ones_like(rho)}
    for n, m in ORDERS:
        if m >= 0:  # this recurrence stays exact where the factorial sum loses precision
            neighbours = radial[n - 1, abs(m - 1)] + radial.get((n - 1, m + 1), 0)
            radial[n, m] = rho * neighbours - radial.get((n - 2, m), 0)
    azimuthal = {m: np.sin(-m * angle) if m < 0 else np.cos(m * angle) for m in range(-ORDER, ORDER + 1)}
    return np.array([np.sqrt((n + 1) * (2 if m else 1)) * radial[n, abs(m)] * azimuthal[m] for n, m in ORDERS])


def chebyshev_table(points: Floats) -> Floats:
    """Shape (points, 22)."""
    return chebyshev.chebvander(np.asarray(points, float), ORDER)


@cache
def chebyshev_matrices() -> Floats:
    """The matrix C of each term: shape (252, 22, 22), indexed [term, degree in y, degree in x]."""
    nodes = chebyshev.chebpts1(ORDER + 1)
    inverse = np.linalg.inv(chebyshev_table(nodes))
    matrices: Floats = inverse @ zernike_basis(*np.meshgrid(nodes, nodes)) @ inverse.T
    return matrices


def zernike_phase(table_rad: Floats, x: Floats, y: Floats) -> Floats:
    """Eq. 6 on the grid of columns `x` and rows `y`, in radii: (..., 252) gives (..., len(y), len(x)).

    Values outside the unit disc are very large and have no meaning.
    """
    return chebyshev_table(y) @ np.tensordot(table_rad, chebyshev_matrices(), 1) @ chebyshev_table(x).T

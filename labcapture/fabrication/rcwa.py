"""Rigorous coupled-wave analysis of a fin, with meent."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from labcapture.fabrication.fin import Fin, Transmission
from labcapture.fabrication.materials import silica_index, titania_index
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.progress import Progress


@dataclass(frozen=True)
class Rcwa:
    """The RCWA solver, which is the default."""

    single_core: ClassVar[bool] = False
    order: int = 5  # Fourier orders on each side of zero, in x and in y

    @property
    def name(self) -> str:
        return f"rcwa-order-{self.order}"

    def solve(self, fin: Fin, wavelength_nm: float, progress: Progress) -> Transmission:
        try:
            import meent
        except ImportError:
            raise LabError("The RCWA solver needs meent.", "Run: pip install meent") from None
        # A raster with every edge on a pixel border, so that meent computes its Fourier series exactly.
        step_x, step_y = (math.gcd(size_nm, fin.period_nm) for size_nm in (fin.length_nm, fin.width_nm))
        raster = np.ones((1, max(fin.period_nm // step_y, 2), fin.period_nm // step_x))
        rows = raster.shape[1] * fin.width_nm // fin.period_nm
        raster[0, :rows, : fin.length_nm // step_x] = titania_index(wavelength_nm)
        substrate = silica_index(wavelength_nm)
        result = meent.call_mee(
            n_top=substrate,
            n_bot=1.0,
            phi=0.0,
            fto=(self.order, self.order),
            period=(fin.period_nm, fin.period_nm),
            wavelength=wavelength_nm * (1 + 1e-9),  # an order at exactly 90° would divide by zero
            thickness=(fin.height_nm,),
            ucell=raster,
            fourier_type=1,
        ).conv_solve()
        zeroth = (self.order, self.order)
        # meent's p amplitude is 90° out of phase with its s amplitude, and its delays are negative.
        along, across = -1j * result.res_tm_inc.T_p[zeroth], result.res_te_inc.T_s[zeroth]
        return Transmission(*(complex(field).conjugate() / math.sqrt(substrate) for field in (along, across)))

"""Compare the two pillar solvers. Set LABCAPTURE_MEEP_PYTHON to a Python that has pymeep."""

import cmath
import os
import time

from labcapture.fabrication.fdtd import Meep
from labcapture.fabrication.fin import Fin
from labcapture.fabrication.rcwa import Rcwa
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.progress import Progress

FINS = (Fin(280, 110), Fin(250, 90), Fin(190, 70))
WAVELENGTHS_NM = (632.8, 530.0, 460.0)


def main() -> None:
    python = os.environ.get("LABCAPTURE_MEEP_PYTHON")
    solvers = (Rcwa(), Meep(python))
    seconds = dict.fromkeys(solvers, 0.0)
    max_difference = 0.0
    for fin in FINS:
        for wavelength_nm in WAVELENGTHS_NM:
            fields = []
            for solver in solvers:
                start_s = time.perf_counter()
                fields.append(solver.solve(fin, wavelength_nm, Progress()).conversion)
                seconds[solver] += time.perf_counter() - start_s
            rcwa, meep = (abs(field) ** 2 for field in fields)
            max_difference = max(max_difference, abs(rcwa - meep))
            phases = f"phases {abs(cmath.phase(fields[0] / fields[1])):.3f} rad apart"
            print(f"{fin} at {wavelength_nm:g} nm: RCWA {rcwa:.3f}, MEEP {meep:.3f}, {phases}", flush=True)
    print(f"Largest difference in efficiency: {max_difference:.3f} (target: 0.05 or less)")
    for solver, total_s in seconds.items():
        print(f"{solver.name}: {total_s / len(FINS) / len(WAVELENGTHS_NM):.2f} s for one fin at one wavelength")


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        raise SystemExit(f"Not measured: {error.cause} Set LABCAPTURE_MEEP_PYTHON.") from None

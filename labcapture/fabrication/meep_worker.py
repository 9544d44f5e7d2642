"""One fin at one wavelength in MEEP. Run by MEEP's own Python, so it cannot import labcapture.

Usage: python meep_worker.py JOB_AS_JSON RESULT_FILE. Lengths are in µm.
"""

import cmath
import json
import math
import sys
from pathlib import Path

try:
    import meep
except ModuleNotFoundError as error:
    sys.exit(69 if error.name == "meep" else str(error))

PML_UM = 0.4
SPACE_UM = 0.3  # between the fin and each absorber
MAX_RUN_TIME = 600  # µm / c: a sharp resonance decays very slowly


def zeroth_order(job: dict[str, float], component: int, with_fin: bool) -> complex:
    """The mean field over a plane above the fin, which is its zeroth order."""
    period, height, frequency = job["period"], job["height"], 1 / job["wavelength"]
    if not with_fin:
        period = 4 / job["resolution"]  # a tiny cell is enough for a plane wave
    base = -height / 2
    depth = SPACE_UM + PML_UM
    plane = meep.Vector3(period, period, 0)
    substrate = meep.Medium(index=job["substrate_index"])
    geometry = [
        meep.Block(meep.Vector3(meep.inf, meep.inf, 2 * depth), center=(0, 0, base - depth), material=substrate)
    ]
    if with_fin:
        size = [meep.inf if side >= period else side for side in (job["length"], job["width"])]
        geometry.append(meep.Block(meep.Vector3(*size, height), material=meep.Medium(index=job["fin_index"])))
    sign = -1 if component == meep.Ex else 1
    pulse = meep.GaussianSource(frequency, fwidth=0.3 * frequency)
    simulation = meep.Simulation(
        cell_size=meep.Vector3(period, period, round((height + 2 * depth) * job["resolution"]) / job["resolution"]),
        resolution=job["resolution"],
        geometry=geometry,
        boundary_layers=[meep.PML(PML_UM, direction=meep.Z)],
        k_point=meep.Vector3(),
        symmetries=[meep.Mirror(meep.X, phase=sign), meep.Mirror(meep.Y, phase=-sign)],
        sources=[meep.Source(pulse, component, center=(0, 0, base - 0.7 * SPACE_UM), size=plane)],
    )
    above = meep.Vector3(z=-base + 0.7 * SPACE_UM)
    monitor = simulation.add_dft_fields([component], [frequency], center=above, size=plane)
    simulation.run(until_after_sources=meep.stop_when_dft_decayed(tol=1e-4, maximum_run_time=MAX_RUN_TIME))
    field = simulation.get_dft_array(monitor, component, 0)
    weights = simulation.get_array_metadata(dft_cell=monitor)[3]
    return complex((field * weights).sum() / weights.sum())


def transmissions(job: dict[str, float]) -> list[complex]:
    """Fields normalised by a run of the bare substrate, whose transmission is known from the Fresnel equations."""
    index = job["substrate_index"]
    bare = 2 * math.sqrt(index) / (index + 1) * cmath.exp(2j * math.pi * job["height"] / job["wavelength"])
    scale = bare / zeroth_order(job, meep.Ex, with_fin=False)
    return [scale * zeroth_order(job, component, with_fin=True) for component in (meep.Ex, meep.Ey)]


if __name__ == "__main__":
    meep.verbosity(0)
    fields = transmissions(json.loads(sys.argv[1]))
    Path(sys.argv[2]).write_text(json.dumps([[field.real, field.imag] for field in fields]), encoding="utf-8")

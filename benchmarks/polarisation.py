"""The polarisation alignment against the ground truth of 50 simulated benches, each followed by a handedness swap."""

import contextlib
import sys
import tempfile

import numpy as np

from labcapture.bench import connect, load_bench
from labcapture_calibration.polarisation.align import align_polarisation, swap_handedness
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.session import blank_calibration
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.simulated.jones import beams
from labcapture_hardware.simulated.rig import Rig


def true_errors(rig: Rig) -> tuple[float, float]:
    """The farther plate's distance in degrees from a working pair, and the leakage with the metasurface out."""
    axes = {dial: rig.hidden.axis_deg(dial, reading) for dial, reading in rig.setup.dials_deg.items()}
    pair = np.array([axes["QWP1"] - axes["LP1"], axes["QWP2"] - axes["LP2"]])
    error_deg = min(np.abs((pair - working + 90) % 180 - 90).max() for working in (45, -45))
    dark = rig.setup.model_copy(update={"inserted": tuple(axes)})
    bright = dark.model_copy(update={"dials_deg": dark.dials_deg | {"LP2": dark.dials_deg["LP2"] + 90}})
    return error_deg, beams(rig.hidden, dark).sharp / beams(rig.hidden, bright).sharp


def measure(seed: int, fixed: bool) -> list[float]:
    config = load_bench("simulated").with_simulated(seed=seed, aligned=False)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        connect(config.model_copy(update={"metasurface_fixed": fixed})) as bench,
        Probe(bench, blank_calibration(bench), Progress()) as probe,
    ):
        rig = bench.rig
        assert rig is not None
        found, _ = align_polarisation(probe)
        before = true_errors(rig)
        swap_handedness(probe, found)
        error_deg, leakage = np.maximum(before, true_errors(rig))
        retardances = [found.qwp1.retardance_deg.value, found.qwp2.retardance_deg.value]
        directions = rig.hidden.dial_direction
        return [
            error_deg,
            leakage,
            rig.operator.turns,
            np.abs(np.subtract(retardances, rig.hidden.retardance_deg)).max(),
            abs(found.leakage.value / before[1] - 1) if found.leakage else 0.0,
            (found.qwp1.direction, found.qwp2.direction)
            != tuple(directions[plate] * directions["LP2"] for plate in ("QWP1", "QWP2")),
        ]


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 50
    for fixed in (False, True):
        results = np.array([measure(seed, fixed) for seed in range(count)])
        error_deg, leakage, turns, retardance_deg, leakage_error, _ = results.max(axis=0)
        print(f"Worst of {count} benches, metasurface {'fixed in the beam' if fixed else 'out'}:")
        print(f"  angle from a working pair: {error_deg:.3f}° (target: 0.3°)")
        print(f"  leakage: {leakage:.1e} (target: under 1e-3)")
        print(f"  manual turns, with the swap: {turns:.0f} (target: 40 or fewer)")
        print(f"  error of the reported retardance: {retardance_deg:.2f}°")
        print(f"  error of the reported leakage: {'not measured' if fixed else f'{leakage_error:.1%}'}")
        print(f"  benches with a wrong dial direction: {results[:, -1].sum():.0f}", flush=True)


if __name__ == "__main__":
    main()

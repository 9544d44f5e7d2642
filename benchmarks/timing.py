"""The video delay and the trigger check on seeded rough benches: false failures, and honesty of the uncertainty.

The image's place is taken from the bench, so that only these two steps are measured.
"""

import argparse
from collections import Counter

import numpy as np

from labcapture.bench import connect, load_bench
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.measurements.timing import measure_timing
from labcapture_calibration.measurements.trigger import measure_trigger
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.states import observe
from labcapture_calibration.record import Framing
from labcapture_calibration.session import blank_calibration
from labcapture_hardware.base.progress import Progress

CORNERS = np.array([(0, 0), (256, 0), (256, 256), (0, 256)]) - 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benches", type=int, default=30)
    parser.add_argument("--light", type=float, default=1.0)
    arguments = parser.parse_args()
    statuses: Counter[str] = Counter()
    errors_ms, uncertainties_ms = [], []
    for seed in range(arguments.benches):
        with connect(load_bench("simulated-rough").with_simulated(seed=seed, light=arguments.light)) as bench:
            assert bench.rig
            geometry = Geometry.from_corners(bench.rig.image_to_camera(CORNERS), 256)
            framing = Framing(geometry=geometry, roi=geometry.roi(0, bench.camera.info.sensor_px))
            with Probe(bench, blank_calibration(bench).replace(framing=framing), Progress()) as probe:
                observed = observe(probe)
                timing, trigger = measure_timing(probe, observed), measure_trigger(probe, observed)
            statuses.update(f"{result.code} {result.status}" for result in (timing, trigger))
            errors_ms.append(abs(timing.values[0].value - 1e3 * bench.rig.hidden.delay_s))
            uncertainties_ms.append(timing.values[0].uncertainty)
    ratios = np.array(errors_ms) / np.array(uncertainties_ms)
    print(dict(statuses))
    print(f"Error of the delay: median {np.median(errors_ms):.2f} ms, largest {max(errors_ms):.2f} ms.")
    print(f"Within two uncertainties: {(ratios <= 2).sum()} of {len(ratios)}; median {np.median(ratios):.2f} of one.")


if __name__ == "__main__":
    main()

"""Wide PSFs, bright cores and wrong metasurfaces on rough benches.

`python benchmarks/rough_optics.py [COUNT [FIRST_SEED]]`
"""

import contextlib
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import labcapture.api as lc
from labcapture_calibration.fitting.psf_shape import transform_psf
from rough import REACH_PX, true_halo

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from rough_designs import cored_design, other_design, wide_design

verdicts = defaultdict(Counter)


def expect(case, result, *allowed):
    """`allowed` are pairs of a status and words of its detail."""
    right = any(result.status == status and words in result.detail for status, words in allowed)
    verdicts[case][result.status if right else f"WRONG, {result.status}"] += 1
    if not right:
        print(f"  {case}: {result}", flush=True)


@contextlib.contextmanager
def rough(seed, named, **simulated):
    config = lc.load_bench("simulated-rough").with_simulated(seed=seed, **simulated)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        lc.connect(config.model_copy(update={"design": named})) as bench,
    ):
        yield bench


def wide(seed, design):
    with rough(seed, design, design=design) as bench:
        calibration, rig = lc.calibrate(bench, "leak").calibration, bench.rig
    results = calibration.results
    expect("wide PSF, halo", results["halo"], ("ok", ""), ("warning", "exceeds the field"))
    for step in ("psf", "match", "leak"):
        expect(f"wide PSF, {step}", results[step], ("ok", ""))
    psf = transform_psf(rig.kernel.taps / rig.kernel.throughput, 0, False, rig.hidden.shift_px, 4 * REACH_PX + 1)
    true_px = true_halo(calibration, rig, psf, 3 * REACH_PX)[0]
    print(f"  halo: {results['halo'].values[0]}, and truly {true_px} px", flush=True)


def core(seed, design, random):
    with rough(seed, design, design=design, design_error_rad=0.005) as bench:
        expect("core with its design", lc.calibrate(bench, "leak").results[-1], ("ok", "own core"))
        while bench.rig.kernel.sharp_share < 0.07:
            bench.rig.turn("QWP1", bench.rig.setup.dials_deg["QWP1"] + random.uniform(1, 3))
        expect("core with its design, 7% leak", lc.calibrate(bench, "leak").results[-1], ("failed", "leak"))
    with rough(seed, None, design=design, design_error_rad=0.005) as bench:
        expect("core with no design", lc.calibrate(bench, "leak").results[-1], ("unclear", "cannot be told apart"))
        expect("core, tested with LP2", lc.calibrate(bench, "leak-source").results[-1], ("warning", "own"))


def main(count=30, first=0):
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            print(f"Seed {seed}", flush=True)
            random, path = np.random.default_rng(seed), Path(folder) / f"{seed}.yaml"
            with rough(seed, "example", design=other_design(path, seed)) as bench:
                result = lc.calibrate(bench, "match").results[-1]
            expect("another metasurface", result, ("failed", "another metasurface"))
            if seed % 2:
                wide(seed, wide_design(path, random.uniform(2.5, 6)))
            else:
                core(seed, cored_design(path, random.uniform(0.12, 0.3)), random)
    for case, found in verdicts.items():
        print(f"{case}:", ", ".join(f"{number} {verdict}" for verdict, number in found.items()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

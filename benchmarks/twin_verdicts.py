"""The verdicts of `fit` on benches with known faults: `python benchmarks/twin_verdicts.py [SEED ...]`."""

import contextlib
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy import ndimage

from labcapture.data.imageset import create_set, open_set
from labcapture.data.pixels import resize
from labcapture.data.provenance import Provenance
from labcapture.twin.fit import fit_twin
from varied_set import build_varied_set

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from known_bench import KnownBench

SIZE_PX, IMAGES, PAIRS = 128, 64, 40


def true_values(bench, images):
    """In the units of each verdict."""
    mean = np.mean([bench.blurred(image).mean() for image in images])
    levels = images[:, ::4, ::4].ravel()
    bends = levels**bench.gamma - np.polyval(np.polyfit(levels, levels**bench.gamma, 1), levels)
    dim, bright = np.percentile(bench.illumination, [2, 98])
    fine = bench.pattern / ndimage.gaussian_filter(bench.pattern, SIZE_PX / 16) - 1
    return {
        "gamma": bench.gamma,
        "grey-levels": 100 * bends.std(),
        "uneven-light": 100 * (1 - dim / bright),
        "added-light": 100
        * np.mean([bench.spot_peak(image) for image in images])
        * bench.spot.max()
        / mean
        / bench.pattern.mean(),
        "fixed-pattern": 100 * fine[4:-4, 4:-4].std(),
        "sharp-leak": 100 * bench.leak / bench.psf[centre(bench)].sum(),
        "black-level": 100 * bench.black * np.mean(images**bench.gamma) / mean / bench.pattern.mean(),
        "brightness-noise": 100 * bench.led_noise,
        "image-shake": bench.shake_px,
    }


def centre(bench):
    """A twin's PSF sums to 1 over a window of the source's size."""
    margin = max(len(bench.psf) // 2 - SIZE_PX // 2, 0)
    return (slice(margin, len(bench.psf) - margin),) * 2


def source_set(pool, seed):
    rows = np.random.default_rng(seed).permutation(len(pool))[:IMAGES]
    manifest = [{"id": str(row), "split": "train" if index < PAIRS else "test"} for index, row in enumerate(rows)]
    with create_set(f"source {seed}", manifest, (SIZE_PX,) * 2, np.uint8, Provenance()) as images:
        images[:] = [resize(pool.raw(row), SIZE_PX, SIZE_PX) for row in rows]
    return f"source {seed}"


def main(seeds):
    errors, outcomes, rmses = defaultdict(list), defaultdict(Counter), []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pool = open_set(build_varied_set(Path("pool").resolve(), 300))
        for seed in seeds:
            bench, source = KnownBench.drawn(seed, SIZE_PX), source_set(pool, seed)
            summary = fit_twin(source, bench.write(source, Path(f"lab {seed}")), f"twin {seed}", normalize="peak")
            truth = true_values(bench, open_set(source).read(range(PAIRS)))
            errors["gamma"].append(abs(summary.gamma - bench.gamma) / summary.gamma_uncertainty)
            rmses.append(summary.rmse)
            line = [f"seed {seed}: PSF {2 * bench.radius_px:.0f} px, RMSE {summary.rmse:.4f}"]
            for one in summary.verdicts:
                errors[one.code].append(abs(one.value - truth[one.code]) / one.uncertainty)
                is_there = truth[one.code] > one.limit
                right = "cannot tell" if one.status == "unclear" else (one.status == "warning") == is_there
                outcomes[one.code][{True: "right", False: "missed" if is_there else "false"}.get(right, right)] += 1
                if errors[one.code][-1] > 2 or not right:
                    line.append(f"{one.code} {one.value:.3g} ± {one.uncertainty:.2g} for {truth[one.code]:.3g}")
            print("; ".join(line), flush=True)
    print(f"Held-out RMSE: median {np.median(rmses):.4f}, worst {max(rmses):.4f}")
    for code, found in errors.items():
        covered = np.mean(np.array(found) <= 2)
        print(
            f"{code:17} within two uncertainties {covered:4.0%}, median error {np.median(found):.2f} of one",
            dict(outcomes[code]),
        )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or range(30))

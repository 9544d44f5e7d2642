"""The twin's accuracy and time: `python benchmarks/twin.py [ROUGH_BENCHES]`, 30 by default.

It uses real diffuser captures, and simulated benches with known parameters. Images are divided by their maximum.
"""

import contextlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from labcapture.bench import load_bench
from labcapture.capture.engine import capture
from labcapture.capture.process import process_run
from labcapture.capture.sequence import load_sequence
from labcapture.compare.metrics import normalized, ssim_rmse
from labcapture.compare.sets import compare_sets
from labcapture.data.images import read_image, to_unit
from labcapture.optics.simulate import simulate_set
from labcapture.twin.fit import fit_twin
from labcapture.twin.model import load_twin
from varied_set import SHARED_DATA, build_varied_set

IMAGES = 750  # so that the training split holds 500
ROUGH_IMAGES, ROUGH_PAIRS = 64, 40
ROUGH_FAULTS = {"uneven-light", "added-light", "brightness-noise", "image-shake"}  # `process` removes the dust


def show(name, value, limit):
    print(f"{name}: {value:.4g} (target at most {limit:g}: {'met' if value <= limit else 'MISSED'})", flush=True)


def timed_fit(source, lab, out, design=None, pairs=500):
    start = time.perf_counter()
    summary = fit_twin(source, lab, out, design=design, pairs=pairs, normalize="peak")
    return summary, time.perf_counter() - start


def diffuser(pairs: Path):
    errors, times_s = [], []
    for left_out in sorted((pairs / "shown").iterdir()):
        fold = Path(left_out.stem)
        shutil.copytree(pairs, fold, ignore=shutil.ignore_patterns(left_out.name), copy_function=shutil.copyfile)
        fold.chmod(0o700)
        times_s.append(timed_fit(fold / "shown", fold / "captured", fold / "twin")[1])
        predicted = load_twin(fold / "twin")(to_unit(read_image(left_out)))
        errors.append(ssim_rmse(normalized(predicted), normalized(read_image(pairs / "captured" / left_out.name)))[1])
    show(f"Diffuser, mean RMSE of {len(errors)} left-out pairs", np.mean(errors), 0.025)
    show("Diffuser, longest fit in s", max(times_s), 60)


def simulated(source, name, *, inverse_curve=True, design="example", **truth):
    bench = load_bench("simulated").with_simulated(**truth)
    sequence = load_sequence("paper").model_copy(update={"inverse_curve": inverse_curve})
    Path(name).mkdir()
    with contextlib.chdir(name):  # each bench keeps its own calibration
        capture(sequence, source, bench, "run", accept=["leak"])
        process_run("run", "lab")
        summary, time_s = timed_fit(source, "lab", "twin", design)
    show(f"{name}: held-out RMSE, from {summary.start_rmse:.3f}, with {summary.fitted_pairs} pairs", summary.rmse, 0.02)
    show(f"{name}: fit in s", time_s, 10)
    if not inverse_curve:
        show(f"{name}: error of gamma {summary.gamma:.3f}", abs(summary.gamma - 2.2), 0.1)
        show(f"{name}: error of leak {summary.leak:.4f}", abs(summary.leak - truth["leak"]), 0.005)


def rough(source, count):
    twins, measured, named = [], [], []
    for seed in range(1, count + 1):
        Path(f"rough {seed}").mkdir()
        with contextlib.chdir(f"rough {seed}"):
            capture(load_sequence("paper"), source, load_bench("simulated-rough").with_simulated(seed=seed), "run")
            process_run("run", "lab")
            summary = timed_fit(source, "lab", "twin", "example", ROUGH_PAIRS)[0]
            simulate_set(source, "simulated", psf="run/calibration/psf.npy", like="lab")
            measured.append(compare_sets("simulated", "lab", "compared", normalize="peak").rmse.mean())
        twins.append(summary.rmse)
        named.append({verdict.code for verdict in summary.verdicts if verdict.status == "warning"})
        print(f"rough {seed}: twin {twins[-1]:.4f}, measured PSF {measured[-1]:.4f}, named {sorted(named[-1])}")
    show(f"Rough benches, worst held-out RMSE from {ROUGH_PAIRS} pairs", max(twins), 0.02)
    show("Rough benches, worst RMSE of the measured PSF with --like", max(measured), 0.03)
    show("Rough benches, causes that were wrongly named", sum(len(one - ROUGH_FAULTS) for one in named), 0)
    show("Rough benches, faults that were not named", sum(len(ROUGH_FAULTS - one) for one in named), 0)


def main(rough_benches):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        source = build_varied_set(Path(folder) / "source", IMAGES)
        simulated(source, "simulated")
        simulated(source, "seed 2, no design", seed=2, design=None)
        simulated(source, "seed 3, gamma and leak", seed=3, inverse_curve=False, leak=0.02)
        simulated(source, "seed 4, gamma and leak, no design", seed=4, inverse_curve=False, leak=0.02, design=None)
        rough(build_varied_set(Path(folder) / "few", ROUGH_IMAGES), rough_benches)
        if (SHARED_DATA / "diffuser-pairs").is_dir():
            diffuser(SHARED_DATA / "diffuser-pairs")
        else:
            print("Diffuser: not run, since ../shared/data/diffuser-pairs is absent.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)

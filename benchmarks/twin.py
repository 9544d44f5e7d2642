"""The twin's accuracy and time. `rough.py` has its accuracy on rough benches.

It uses real diffuser captures, and simulated benches with known parameters. Images are divided by their maximum.
"""

import contextlib
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from _side_by_side import SHARED_DATA
from labcapture.bench import load_bench
from labcapture.capture.engine import capture
from labcapture.capture.process import process_run
from labcapture.capture.sequence import load_sequence
from labcapture.compare.metrics import normalized, ssim_rmse
from labcapture.data.images import read_image
from labcapture.data.pixels import to_unit
from labcapture.twin.fit import fit_twin
from labcapture.twin.model import load_twin
from varied_set import build_varied_set

IMAGES = 750  # so that the training split holds 500


def show(name, value, limit):
    print(f"{name}: {value:.4g} (target at most {limit:g}: {'met' if value <= limit else 'MISSED'})", flush=True)


def timed_fit(source, lab, out, design=None):
    start = time.perf_counter()
    summary = fit_twin(source, lab, out, design=design, normalize="peak")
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


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        source = build_varied_set(Path(folder) / "source", IMAGES)
        simulated(source, "simulated")
        simulated(source, "seed 2, no design", seed=2, design=None)
        simulated(source, "seed 3, gamma and leak", seed=3, inverse_curve=False, leak=0.02)
        simulated(source, "seed 4, gamma and leak, no design", seed=4, inverse_curve=False, leak=0.02, design=None)
        if (SHARED_DATA / "diffuser-pairs").is_dir():
            diffuser(SHARED_DATA / "diffuser-pairs")
        else:
            print("Diffuser: not run, since ../shared/data/diffuser-pairs is absent.")


if __name__ == "__main__":
    main()

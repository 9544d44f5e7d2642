"""Shared by the benchmarks: timing against a baseline, and test images."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from labcapture.data.imageset import create_set, open_set
from labcapture.data.provenance import Provenance
from labcapture.data.samples import build_sample_set

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile the project again


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def best_seconds(*functions, rounds=7):
    """The best time of each function. They run alternately, so that background load affects all equally."""
    return np.min([[seconds(function) for function in functions] for _ in range(rounds)], axis=0)


def report(name, ours_s, baseline, baseline_s, target=None):
    ratio = baseline_s / ours_s
    verdict = f"target {target}x: {'met' if ratio >= target else 'MISSED'}" if target else "no target"
    print(
        f"{name}: {1e3 * ours_s:,.1f} ms; {baseline} {1e3 * baseline_s:,.1f} ms; {ratio:.1f}x ({verdict})", flush=True
    )


def command(*arguments):
    """Run a command in a new process, so that its time includes start-up."""
    subprocess.run([sys.executable, "-m", "labcapture", *map(str, arguments)], check=True, capture_output=True)


def photographs(folder: Path, count: int) -> Path:
    """A set of 256 x 256 crops. Beyond 200, they are shifted copies."""
    build_sample_set(folder / "crops", min(count, 200))
    crops = open_set(folder / "crops")
    rows = [{"id": f"image_{index}"} for index in range(count)]
    with create_set(folder / "source", rows, crops.shape, np.uint8, Provenance()) as images:
        for index in range(count):
            images[index] = np.roll(crops.raw(index % len(crops)), index // len(crops), axis=1)
    return folder / "source"

"""Captures on the real clock, with the simulation's own cost.

python benchmarks/realtime.py [pilot|fast|kinds|burst ...]
"""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import psutil

import labcapture.api as lc
from labels import KINDS, build


class Stopwatch(lc.Progress):
    """From the first marker of the first block."""

    def __init__(self):
        super().__init__()
        self.began_s, self.memory_mb = 0.0, []

    def show(self, view):
        if isinstance(view, lc.Preflight):
            self.go_s, self.estimate_s = (
                time.perf_counter(),
                next(f.value for f in view.findings if f.code == "duration"),
            )
        elif isinstance(view, lc.Tally):
            memory = psutil.Process().memory_info()
            self.began_s = self.began_s or time.perf_counter()
            self.memory_mb.append((memory.rss - getattr(memory, "shared", 0)) / 1e6)


def timed(sequence, kind, count, target):
    source, watch = build(kind, count, 1), Stopwatch()
    shutil.rmtree("run", ignore_errors=True)
    summary = lc.capture(sequence, source, "simulated", "run", realtime=True, progress=watch)
    with lc.Run("run") as run:  # its last event follows the last block's arrival on the disk
        events = {event.kind: event.time_s for event in run.index.events()}
    took_s = events["ended"] - events["began"] - (watch.began_s - watch.go_s)
    halves = " and ".join(f"{max(half):.0f}" for half in np.array_split(watch.memory_mb, 2))
    print(
        f"{sequence}, {kind}: {summary.counts} {summary.proved / took_s:.1f} per second (target {target}) for "
        f"{took_s:.0f} s, where the preflight said {watch.estimate_s:.0f}. At most {halves} MB in the two halves.",
        flush=True,
    )


def pilot():
    command = ["capture", "paper", "--dataset", build("photographs", 40, 1), "--bench", "simulated", "--out", "pilot"]
    start_s = time.perf_counter()
    subprocess.run([sys.executable, "-m", "labcapture", *command, "--realtime"], check=True, capture_output=True)
    took_s = time.perf_counter() - start_s
    with lc.Run("pilot") as run:
        captures = run.index.captures(1)
    fps = np.polyfit([row.time_s for row in captures], [row.frame_id for row in captures], 1)[0]
    print(
        f"The whole command for 40 images of `paper`: {took_s:.1f} s (target: under 20), at {fps:.2f} fps", flush=True
    )


def main(parts):
    with lc.connect("simulated") as bench:  # on the virtual clock, which is quicker
        lc.calibrate(bench, "auto")
    if "pilot" in parts:
        pilot()
    if "fast" in parts:
        timed("fast", "photographs", 2400, 55)
    for kind in KINDS if "kinds" in parts else ():
        timed("fast", kind, 300, 25)
    if "burst" in parts:
        timed("burst", "photographs", 10_800, 150)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(Path(folder)):
        main(sys.argv[1:] or ["pilot", "fast", "kinds", "burst"])

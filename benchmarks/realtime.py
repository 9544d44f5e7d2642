"""Time `fast` for over two minutes and `paper` for half a minute on the real clock, with the simulation's cost."""

import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import psutil

from labcapture.bench import connect
from labcapture.capture.acquisition.views import Tally
from labcapture.capture.engine import capture
from labcapture.capture.run import Run
from labcapture_hardware.base.progress import Progress
from varied_set import build_varied_set


class Stopwatch(Progress):
    """From the first marker of the first block until the last block is on the disk."""

    began_s = 0.0

    def __init__(self):
        super().__init__()
        self.memory_mb = []

    def changed(self):
        if self.stage == "Capturing" and not self.began_s:
            self.began_s = time.perf_counter()

    def show(self, view):
        if isinstance(view, Tally):
            memory = psutil.Process().memory_info()
            self.memory_mb.append((memory.rss - getattr(memory, "shared", 0)) / 1e6)


def fast():
    build_varied_set(Path("many"), 7_200)
    stopwatch = Stopwatch()
    summary = capture("fast", "many", "simulated", "fast", realtime=True, progress=stopwatch)
    took_s = time.perf_counter() - stopwatch.began_s
    halves = [max(half) for half in np.array_split(stopwatch.memory_mb, 2)]
    print(f"fast: {summary} {summary.proved / took_s:.1f} proved images/s over {took_s:.0f} s (target 50 over 120)")
    print(f"fast: at most {halves[0]:.0f} MB in the first half, {halves[1]:.0f} MB in the second (target: no growth)")


def paper():
    build_varied_set(Path("few"), 150)
    with connect("simulated", realtime=True) as bench:
        summary = capture("paper", "few", bench, "paper")
    with Run("paper") as run:
        captures = [row for row in run.index.captures(1) if not row.retakes]
    time_s, frame_ids = [row.time_s for row in captures], [row.frame_id for row in captures]
    images_per_s, fps = np.polyfit(time_s, range(len(time_s)), 1)[0], np.polyfit(time_s, frame_ids, 1)[0]
    print(f"paper: {summary} {images_per_s:.2f} images/s and {fps:.2f} fps (target 5.0 and 10.0)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        build_varied_set(Path("one"), 1)
        for sequence in ("fast", "paper"):  # calibrate on the virtual clock, which is quicker
            capture(sequence, "one", "simulated", f"warm-{sequence}")
        fast()
        paper()

"""Each command on the paper's whole workload, with its time and memory: `python benchmarks/full_size.py [COUNT ...]`.

52,465 images need 50 GB of disk. `python benchmarks/full_size.py index` tests the index, resume and the reports
at ten times that count, with small images.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from _side_by_side import seconds
from labcapture.bench import load_bench
from labcapture.capture.acquisition.views import Tally
from labcapture.capture.engine import capture
from labcapture.capture.run import Run
from labcapture.capture.storage.blocks import block_path, uncache_block
from labcapture.compare.sets import compare_sets
from labcapture.data.imageset import create_set
from labcapture.data.provenance import Provenance
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.errors import Cancelled
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import write_settings
from varied_set import build_varied_set


def measure(count, line, report=None):
    """Memory is the peak resident size minus mapped files."""
    began_s, peak = time.perf_counter(), 0
    with Path("output.txt").open("w", encoding="utf-8") as log:
        process = psutil.Popen(
            [sys.executable, "-m", "labcapture", *line.split()], stdout=log, stderr=subprocess.DEVNULL
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.02)
    took_s = time.perf_counter() - began_s
    size = f", report {Path(report).stat().st_size / 1e6:.2f} MB" if report and not process.returncode else ""
    print(
        f"{count:,} {line.split()[0]}: exit {process.returncode}, {took_s:.1f} s, {1e3 * took_s / count:.3f} ms per "
        f"image, {peak / 1e6:,.0f} MB{size}\n    {Path('output.txt').read_text(encoding='utf-8').strip()[:400]}",
        flush=True,
    )


def read_only(block, buffer_bytes=1 << 20):
    with block_path(Path("run"), block.number).open("rb", buffering=0) as file:
        buffer = bytearray(buffer_bytes)
        while file.readinto(buffer):
            pass
    uncache_block(Path("run"), block)


def workload(count):
    build_varied_set(Path("source"), count)
    measure(count, "capture fast --dataset source --bench simulated-faulty --out run", "run/report.html")
    measure(count, "status run", "run/report.html")
    with Run("run") as run:
        blocks = run.index.blocks()
    for block in blocks:  # so that both timings read from the disk
        uncache_block(Path("run"), block)
    read_s = seconds(lambda: list(map_in_threads(read_only, blocks)))
    measure(count, "process run --out lab")
    print(f"    Only reading its {sum(block.file_bytes for block in blocks) / 1e9:.1f} GB: {read_s:.1f} s", flush=True)
    measure(count, "simulate source --design example --like lab --out simulation")
    measure(count, "compare simulation lab --out report", "report/report.html")
    measure(count, "fit source lab --design example --out twin", "twin/report.html")
    if count == 52_465:
        noise_set("small", 20, 256, 0)
        compare_sets("small", "small", "first")
        subprocess.run([sys.executable, Path(__file__).with_name("gui.py"), "--reports", "first", "report"], check=True)


class OneBlock(Progress):
    def show(self, view):
        if isinstance(view, Tally) and view.proved:
            self.cancel()


def noise_set(name, count, size_px, seed):
    rows = [{"id": f"image_{index}"} for index in range(count)]
    tiles = np.random.default_rng(seed).integers(0, 256, (1000, 4, 4), np.uint8)
    tiles = tiles.repeat(size_px // 4, axis=1).repeat(size_px // 4, axis=2)
    with create_set(Path(name), rows, (size_px, size_px), np.uint8, Provenance()) as images:
        for start in range(0, count, 1000):
            images[start : start + 1000] = tiles[: count - start]


def long_index(count):
    """One real block, hard-linked many times with invented rows, then a real resume for the last 50 images."""
    noise_set("source", count, 96, 0)
    write_settings(Path("bench.yaml"), load_bench("simulated").model_copy(update={"image_px": 96, "design": None}))
    large_disk = shutil.disk_usage(".")._replace(free=10**15)  # only one block will really be stored
    with suppress(Cancelled), mock.patch("shutil.disk_usage", return_value=large_disk):
        capture("fast", "source", None, "run", progress=OneBlock())
    with Run("run") as run:
        block, captures = run.index.blocks()[0], run.index.captures(1)
        rest = sorted(set(range(count)) - set(run.index.proved_images()))[:-50]
        for number, start in enumerate(range(0, len(rest), len(captures)), 2):
            os.link(block_path(run.path, 1), block_path(run.path, number))
            pairs = zip(captures, rest[start : start + len(captures)], strict=False)
            rows = [row._replace(image=image, id=f"image_{image}", block=number) for row, image in pairs]
            run.index.add([block._replace(number=number), *rows, *run.index.checks()[:1]])
    measure(count, "capture fast --dataset source --out run", "run/report.html")
    measure(count, "status run", "run/report.html")
    noise_set("a", count, 16, 1)
    noise_set("b", count, 16, 2)
    measure(count, "compare a b --out report", "report/report.html")


if __name__ == "__main__":
    jobs = [(workload, int(word)) for word in sys.argv[1:] or ("5000", "52465") if word != "index"]
    jobs += [(long_index, 52_465), (long_index, 524_650)] if "index" in sys.argv else []
    for job, size in jobs:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            job(size)

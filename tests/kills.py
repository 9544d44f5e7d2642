"""Killing `labcapture capture` at random moments, and checking the run after each."""

import math
import random
import subprocess
import sys
import time
from dataclasses import dataclass

from capture_tools import in_blocks
from labcapture.capture.run import Run, is_run
from labcapture.capture.storage.blocks import read_block
from labcapture_hardware.base.settings import write_settings


@dataclass
class Kills:
    kills: int = 0
    while_capturing: int = 0  # kills of a process that had added to the index
    lost: int = 0  # captures that were in the index, and were later absent or changed
    complete: bool = False


def kill_until_complete(folder, dataset, kills, block_images, seed, bench="simulated", spread_s=0.15):
    """Every fourth kill comes at any time from start-up on; the others come shortly after a block is stored."""
    write_settings(folder / "sequence.yaml", in_blocks("fast", block_images))
    command = [sys.executable, "-m", "labcapture", "capture", "sequence.yaml", "--dataset", dataset]
    command += ["--bench", bench, "--out", "run"]
    rng, report, known, verified, start_up_s = random.Random(seed), Kills(), set(), set(), 1.0
    while report.kills < kills:
        began_s, blocks = time.monotonic(), len(verified)
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        # A start-up may be much quicker than the last, so even an early kill does not wait beyond the next block.
        due_s = began_s + rng.uniform(0, start_up_s) if report.kills % 4 == 1 else math.inf
        next_block = folder / f"run/frames/block-{blocks + 1:06d}.tif"
        orphan = _stamp(next_block)  # renamed but not indexed before the last kill; it will be written again
        while process.poll() is None and time.monotonic() < due_s and _stamp(next_block) == orphan:
            time.sleep(0.002)
        if due_s == math.inf:
            start_up_s = time.monotonic() - began_s
            time.sleep(rng.uniform(0, spread_s))
        assert process.poll() is None, f"capture ended before it was killed: {process.communicate()[1][-500:]}"
        process.kill()
        process.communicate()
        report.kills += 1
        now = _indexed(folder / "run", verified)
        report.lost += len(known - now)
        report.while_capturing += len(now) > len(known)
        known |= now
    report.complete = subprocess.run(command, cwd=folder, capture_output=True).returncode == 0
    report.lost += len(known - _indexed(folder / "run", set()))
    return report


def _stamp(path):
    return path.stat().st_mtime_ns if path.exists() else None


def _indexed(path, verified):
    """All captures in the index. Each block that is not yet in `verified` is read against its checksum."""
    if not is_run(path):
        return set()
    with Run(path) as run:
        blocks = run.index.blocks()
        for block in set(blocks) - verified:
            read_block(path, block)
        verified.update(blocks)
        return {(block, capture) for block in blocks for capture in run.index.captures(block.number)}

"""Compare the labels of long captures with the simulated bench's ground truth.

python benchmarks/labels.py [paper|fast|stepped|clean|weak|kills ...]
"""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from kills import kill_until_complete
from labcapture.bench import load_bench
from label_audit import audited_capture
from varied_set import build_varied_set

SEEDS = (1, 2, 3)
IMAGES = 6_700  # for each seed


def audit(sequence, bench, images, dataset_seed=0, accept=(), **truths):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        build_varied_set(Path("set"), images, dataset_seed)
        found = audited_capture(sequence, "set", load_bench(bench).with_simulated(**truths), "run", accept=accept)
    allowed = 2 * found.faulted + images // 100
    print(
        f"{sequence} on {bench} {truths}: {found.summary.proved:,} of {images:,} proved, "
        f"{found.summary.missing} missing, {found.wrong} wrong (target 0); at most {found.worst_foreign:.1%} of "
        f"another image (target 35%); {found.corrupted} affected by an image fault; {found.retakes:,} retakes for "
        f"{found.faulted:,} faulted frames (target under {allowed:,}); the light varies by "
        f"{found.light_spreads[0]:.2%}, and by {found.light_spreads[1]:.2%} once corrected",
        flush=True,
    )


def kills():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_varied_set(folder / "set", 2_000)
        found = kill_until_complete(folder, "set", kills=100, block_images=8, seed=0)
    print(f"{found} (target: 100 kills, 0 lost, complete)")


def main(parts):
    for sequence in ("paper", "fast", "stepped"):
        if sequence in parts:
            for seed in SEEDS:
                audit(sequence, "simulated-faulty", IMAGES, seed, seed=seed)
        if "clean" in parts:
            audit(sequence, "simulated", 2_000)
        if "rough" in parts:
            for seed in SEEDS:
                audit(sequence, "simulated-rough", 2_000, seed, seed=seed)
        if "weak" in parts:
            audit(sequence, "simulated-faulty", 150 if sequence == "fast" else 600, accept=["weak-light"], light=0.01)
    if "kills" in parts:
        kills()


if __name__ == "__main__":
    main(sys.argv[1:] or ["paper", "fast", "stepped", "clean", "rough", "weak", "kills"])

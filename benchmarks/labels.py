"""Compare the labels of long captures with the simulated bench's ground truth.

python benchmarks/labels.py [faulty|rough|rates|weak|overlays|kills ...] [--seed N] [--share 0.1]
"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from capture_tools import make_set
from image_kinds import KINDS
from kills import kill_until_complete
from labcapture.bench import load_bench
from label_audit import audited_capture, overlay_kept
from varied_set import build_varied_set

# For each kind of image. A capture of `paper` costs twice the frames, and `stepped` a restart of the camera.
IMAGES = {"fast": 1300, "burst": 1300, "paper": 400, "stepped": 600}
EVERY_KIND = ("photographs", *KINDS)


def build(kind, count, seed):
    path = Path(f"{kind}-{count}")
    if not path.exists() and kind == "photographs":
        build_varied_set(path, count, seed)
    elif not path.exists():
        make_set(path, KINDS[kind](count, 256, np.random.default_rng(seed)))
    return path


def audit(sequence, bench, kind, count, seed, accept=(), **truths):
    shutil.rmtree("run", ignore_errors=True)
    config = load_bench(bench).with_simulated(seed=seed, **truths)
    found = audited_capture(sequence, build(kind, count, seed), config, "run", accept=accept)
    print(
        f"{bench}, {sequence}, {kind}: {found.summary.proved:,} of {count:,} proved; {found.wrong} wrong, at most "
        f"{found.worst_foreign:.1%} of anything else; {found.corrupted} under an overlay or room light; "
        f"{found.retakes:,} retakes for {found.faulted:,} faulted frames; {found.images_per_s:.1f} per second, "
        f"{found.took_s:.0f} s where the preflight said {found.estimate_s:.0f}; {found.evidence}",
        flush=True,
    )
    return found


def sweep(bench, options):
    total, worst = Counter(), 0.0
    for sequence in options.sequences:
        for kind in options.kinds:
            found = audit(sequence, bench, kind, round(options.share * IMAGES[sequence]), options.seed)
            total.update(captures=found.summary.proved, missing=found.summary.missing, wrong=found.wrong)
            total.update({"under an overlay or room light": found.corrupted})
            worst = max(worst, found.worst_foreign)
    print(f"{bench}: {dict(total)} (targets: none missing or wrong); at most {worst:.1%} of anything else (15%)")


def rates(options):
    """On the virtual clock. `realtime.py` adds the computer's own time."""
    for kind in options.kinds:
        audit("fast", "simulated", kind, round(options.share * 900), options.seed)
    print("Targets: 55 photographs per second, and 25 of any other kind; the preflight within 20%.")


def weak(options):
    for sequence, count in (("paper", 200), ("fast", 30), ("stepped", 200)):
        for kind in ("photographs", "dots"):
            audit(sequence, "simulated-faulty", kind, count, options.seed, ["weak-light"], light=0.01)


def overlays(options):
    source = build("photographs", 300, options.seed)
    for bench in ("simulated", "simulated-rough"):
        for side_px, level in (
            (8, 128),
            (16, 16),
            (16, 32),
            (16, 128),
            (32, 8),
            (32, 32),
            (32, 64),
            (81, 2),
            (81, 4),
            (81, 16),
            (81, 32),
        ):
            shutil.rmtree("run", ignore_errors=True)
            kept, shown = overlay_kept(source, load_bench(bench).with_simulated(seed=options.seed), side_px, level)
            print(
                f"{bench}: a square of {side_px} px, {level} levels off, passed in {kept} of {shown} frames", flush=True
            )


def kills(options):
    build_varied_set(Path("set"), 2_000)
    found = kill_until_complete(Path.cwd(), "set", kills=100, block_images=8, seed=options.seed)
    print(f"{found} (target: 100 kills, 0 lost, complete)")


PARTS = {
    "faulty": lambda options: sweep("simulated-faulty", options),
    "rough": lambda options: sweep("simulated-rough", options),
    **{part.__name__: part for part in (rates, weak, overlays, kills)},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--share", type=float, default=1.0, help="of the usual number of images")
    parser.add_argument("--sequences", nargs="+", default=list(IMAGES))
    parser.add_argument("--kinds", nargs="+", default=EVERY_KIND)
    arguments = parser.parse_args()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            PARTS[name](arguments)

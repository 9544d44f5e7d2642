"""Train the unobscured task with ResNet-18, then run two studies. It downloads that backbone's weights once.

The one optional argument is a COCO folder. The default is the sample in ../shared/data/coco.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from _side_by_side import SHARED_DATA, command, seconds

COCO = Path(sys.argv[1]).resolve() if sys.argv[1:] else SHARED_DATA / "coco"


def measure():
    command("dataset", "coco", COCO, "--out", "set")
    options = ("--task", "person", "--backbone", "resnet18", "--epochs", 5, "--out", "task")
    task_s = seconds(lambda: command("train", "classifier", "set", *options))
    ap = json.loads(Path("task/metrics.json").read_bytes())["ap"]
    print(
        f"Unobscured task: AP {ap:.3f} in {task_s:.0f} s (target 0.90: {'met' if ap >= 0.9 else 'MISSED'})", flush=True
    )
    for name in ("small", "resistant"):
        study_s = seconds(lambda name=name: command("study", name, "--dataset", "set", "--out", name))
        summary = json.loads(Path(name, "summary.json").read_bytes())
        print(f"Study {name}: {study_s:.0f} s")
        for scores in (summary, summary["probes"]):
            for row in (*scores["strongest"].values(), {"title": "Chance", **scores["chance"]}):
                side = f", {row['effective_px']:.0f} px" if row.get("effective_px") else ""
                print(f"  {row['title']}: AP {row['ap']:.3f}, attacker {row['accuracy']:.3f}{side}")
            print(scores["against_defocus"]["text"], flush=True)


if __name__ == "__main__":
    if not COCO.is_dir():
        sys.exit(f"There is no COCO folder at {COCO}. Name one.")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        measure()

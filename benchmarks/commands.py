"""Time each command that needs no operator, on 40 and on 639 crops of ../shared/data/coco, as a command and in Python.

With the folder of another checkout as its argument, it times the four slowest commands beside that checkout's instead.
"""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from _side_by_side import SHARED_DATA, best_seconds, command, report, seconds
from labcapture.cli.main import app

ROOT = Path(__file__).resolve().parents[1]
COCO = SHARED_DATA / "coco"
RESNET = "--task person --backbone resnet18"
# Each writes the result that is named last. Later ones read earlier results.
SLOWEST = (
    "train reconstruct sim --source set --design example --epochs 0 --out restored",
    f"train classifier set {RESNET} --epochs 0 --out model",
    "dataset video set --out video.mkv",
    "simulate colour --design example --out colour-sim",
)
COMMANDS = (
    "export set set --out files",
    "dataset folder files/images --out again",
    "dataset select set --split train --out part",
    "capture fast --dataset set --bench simulated --out run",
    "status run",
    "process run --out lab",
    "simulate set --design example --like lab --out sim",
    "compare sim lab --out comparison",
    "fit set lab --design example --out twin",
    "audit set --design lowpass --out design-audit",
    "audit set --lab lab --out lab-audit",
    *SLOWEST,
    "predict model lab --out labels.csv",
    "train evaluate model lab --out evaluation",
    "results",
)


def remove_result(line):
    for path in Path().glob(f"{line.split()[-1]}*" if line.endswith(".mkv") else line.split()[-1]):
        if "--out" in line:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def in_python(line):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert not app(line.split(), standalone_mode=False)


def every_command(count):
    for name in ("set", "colour"):
        command("dataset", "select", f"../{name}", "--limit", count, "--out", name)
    command("calibrate", "auto", "--bench", "simulated")
    for line in COMMANDS:
        taken_s = []
        for run in (in_python, in_python, lambda line: command(*line.split())):  # the first imports, and fills caches
            remove_result(line)
            taken_s.append(seconds(lambda line=line, run=run: run(line)))
        print(f"{count} images, {line}: {taken_s[2]:.2f} s as a command, {taken_s[1]:.2f} s in Python", flush=True)


def beside(other):
    """Each checkout makes its own sets, and starts each round with an empty cache of PSFs."""

    def run(root, line):
        packages = os.pathsep.join(str(root / part) for part in (".", "gui", "calibration", "hardware"))
        with contextlib.chdir("ours" if root == ROOT else "other"), tempfile.TemporaryDirectory() as cache:
            remove_result(line)
            weights = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
            env = os.environ | {"PYTHONPATH": packages, "XDG_CACHE_HOME": cache, "HF_HOME": weights}
            subprocess.run(
                [sys.executable, "-m", "labcapture", *line.split()], env=env, check=True, capture_output=True
            )

    for root, name in ((ROOT, "ours"), (other, "other")):
        Path(name).mkdir()
        for line in (f"coco {COCO} --out set", f"coco {COCO} --color --out colour"):
            run(root, f"dataset {line}")
        run(root, "simulate set --design example --out sim")
    for line in SLOWEST:
        times_s = best_seconds(*(lambda root=root, line=line: run(root, line) for root in (ROOT, other)), rounds=2)
        report(line, times_s[0], other.name, times_s[1], 2)


if __name__ == "__main__":
    checkout = Path(sys.argv[1]).resolve() if sys.argv[1:] else None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, contextlib.chdir(scratch):
        if checkout:
            beside(checkout)
            sys.exit()
        command("dataset", "coco", COCO, "--out", "set")
        command("dataset", "coco", COCO, "--color", "--out", "colour")
        for size in (40, 639):
            Path(str(size)).mkdir()
            with contextlib.chdir(str(size)):
                every_command(size)

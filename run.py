"""Set labcapture up in `.venv` and run it: `python run.py demo`, `python run.py test`, `python run.py gui`, ..."""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extra: str) -> None:
    """Install the project, unless this pyproject.toml was installed with these extras before."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = VENV / f"installed-{extra or 'plain'}"
    if any(path.exists() and path.read_text(encoding="ascii") == digest for path in (stamp, VENV / "installed-test")):
        return
    print("Installing into .venv. The first time, this takes some minutes.", file=sys.stderr, flush=True)
    # A failed attempt, as on Debian without python3-venv, leaves a Python but no pip.
    if not PYTHON.with_stem("pip").exists() and subprocess.call([sys.executable, "-m", "venv", VENV]):
        sys.exit("Python could not make .venv; its message above says why.")
    project = f".[{extra}]" if extra else "."
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", project], cwd=ROOT):
        sys.exit("The install failed; pip's message above says why.")
    stamp.write_text(digest, encoding="ascii")


def run(command: list[str], folder: Path | None = None) -> int:
    process = subprocess.Popen([PYTHON, "-m", *command], cwd=folder)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:  # the child process also receives Ctrl+C, and needs time to stop safely
            continue


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this file is run by whatever Python the user has)
        sys.exit("labcapture needs Python 3.11 or later.")
    if arguments[:1] == ["test"]:
        install("test")
        # Sorted by their number of tests, files with one long test would come last and leave a core idle.
        return run(["pytest", "--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder", *arguments[1:]], ROOT)
    install("")
    return run(["labcapture", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

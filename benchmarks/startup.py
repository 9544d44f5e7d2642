"""The time of `labcapture --help`, compared with importing only Typer."""

import subprocess
import sys

from _side_by_side import best_seconds, command

if __name__ == "__main__":
    help_s, typer_s = best_seconds(
        lambda: command("--help"), lambda: subprocess.run([sys.executable, "-c", "import typer"], check=True), rounds=20
    )
    print(f"--help: {1e3 * help_s:.0f} ms; import typer {1e3 * typer_s:.0f} ms; {help_s / typer_s:.1f}x (target 3x)")

"""Time, memory and size of `export layout`. Give other apertures in mm as arguments, such as 3.1."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from labcapture.optics.design import load_design, save_design


def export(design: Path, out: Path) -> tuple[float, float]:
    """Return the time in seconds and the peak memory in bytes."""
    start_s, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "labcapture", "export", "layout", str(design), "--out", str(out)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed.")
    return time.perf_counter() - start_s, peak


def main() -> None:
    for aperture_mm in map(float, sys.argv[1:] or ["1"]):
        for suffix in ("gds", "oas"):
            with tempfile.TemporaryDirectory() as folder:
                design, out = Path(folder, "design.yaml"), Path(folder, f"layout.{suffix}")
                save_design(design, load_design("example").model_copy(update={"aperture_mm": aperture_mm}))
                seconds, peak = export(design, out)
                print(
                    f"{aperture_mm:g} mm as .{suffix}: {seconds:.1f} s, a file of {out.stat().st_size / 1e6:,.0f} MB, "
                    f"{peak / 1e9:.2f} GB of memory (target: under 2 GB at 1 mm)",
                    flush=True,
                )


if __name__ == "__main__":
    main()

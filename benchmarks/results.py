"""Opening the table of 1,000 results of mixed kinds: the function, the command, and the window's page.

The results are copies of one small experiment, each with its own sample, note and findings.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import labcapture.api as lc

RESULTS = 1000
KINDS = ("run", "lab", "simulation", "comparison", "run", "lab", "comparison", "twin", "model", "source")


def experiment() -> None:
    Path("bench.yaml").write_text("name: small\nimage_px: 64\ndesign: example\nsimulated: {}\n", encoding="utf-8")
    lc.build_sample_set("source", 100, size_px=64)
    lc.capture("fast", "source", "bench.yaml", "run")
    lc.process_run("run", "lab")
    lc.simulate_set("source", "simulation", design="example", like="lab")
    lc.compare_sets("simulation", "lab", "comparison")
    lc.fit_twin("source", "lab", "twin", design="example")
    lc.train_classifier("lab", "model", lc.ClassifierSettings(backbone="tiny", input_px=32, epochs=1))


def copy(number: int, folder: Path) -> None:
    kind = KINDS[number % len(KINDS)]
    target = folder / f"day-{number // 50}" / f"{kind}-{number}"
    shutil.copytree(kind, target, copy_function=os.link)
    for path in (target / name for name in ("set.yaml", "run.yaml", "summary.json", "metrics.json", "index.sqlite")):
        if path.exists():
            content = path.read_bytes().replace(b"note: ''", f"note: copy {number}".encode())
            if path.suffix == ".json":
                content = json.dumps(json.loads(content) | {"note": f"copy {number}"}, indent=2).encode()
            path.unlink()
            path.write_bytes(content.replace(b"new photographs", f"new photographs {number // 10}".encode()))


def report(name: str, began: tuple[float, float]) -> None:
    wall_s, processor_s = (now - then for now, then in zip(clocks(), began, strict=True))
    print(f"{name}: {wall_s:.2f} s, {processor_s:.2f} s of processor time (target: 1 s)")


def clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time() + sum(os.times()[2:4])


def function() -> None:
    list_results, began = lc.list_results, clocks()
    assert len(list_results()) == RESULTS
    report("list_results", began)


def page() -> None:
    from PyQt6.QtCore import QEventLoop
    from PyQt6.QtWidgets import QApplication

    from labcapture_gui.theme import apply_theme
    from labcapture_gui.window import MainWindow

    def until(condition: object) -> None:
        while not condition():
            app.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    app = QApplication([])
    apply_theme(app, light=False)
    began, window = clocks(), MainWindow()
    window.show()
    until(lambda: not window.app.loading.job)
    print(f"The window's start, with the lists of its other pages: {clocks()[0] - began[0]:.2f} s")
    began = clocks()
    window.go_to(window.results)
    until(lambda: len(window.results.table.shown.rows) == RESULTS)
    window.grab()
    report("The Results page", began)
    window.shut_down()
    until(lambda: not window.isVisible())


def main() -> None:
    script = Path(__file__).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, script, "experiment"], cwd=scratch, check=True)
        os.chdir(scratch)
        for number in range(RESULTS):
            copy(number, Path("month"))
        for part in ("function", "page"):  # each in a new process, which has read nothing yet
            subprocess.run([sys.executable, script, part], cwd="month", check=True)
        began = clocks()
        subprocess.run([sys.executable, "-m", "labcapture", "results", "month"], check=True, capture_output=True)
        report("labcapture results", began)
        os.chdir(script.parent)


if __name__ == "__main__":
    {"experiment": experiment, "function": function, "page": page}[sys.argv[1]]() if sys.argv[1:] else main()

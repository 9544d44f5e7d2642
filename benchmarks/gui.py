"""Times the window: `python benchmarks/gui.py [start] [live] [work] [rate] [browse]`.

It uses the display if there is one; run it under `xvfb-run -s "-screen 0 1366x768x24"` to include drawing on X.
"""

import gc
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

PAIRS, IMAGES, RATE_IMAGES = 52_465, 1500, 900

# The real command, which prints when its window has been painted.
_START = """
from PyQt6.QtCore import QEvent, QObject, QTimer
from PyQt6.QtWidgets import QApplication
from labcapture.cli.main import main

class Watcher(QObject):
    def eventFilter(self, window, event):
        if event.type() == QEvent.Type.Paint:
            window.removeEventFilter(self)
            QTimer.singleShot(0, lambda: (print("up", flush=True), window.close()))
        return False

def watched(app, run=QApplication.exec):
    (window,) = [widget for widget in app.topLevelWidgets() if widget.isVisible()]
    window.installEventFilter(Watcher(window))
    return run()

QApplication.exec = watched
main(["gui"])
"""


def report(name, value, unit, limit=None, at_least=False):
    met = limit is not None and (value >= limit if at_least else value <= limit)
    target = (
        f" (target {'at least' if at_least else 'at most'} {limit:g}: {'met' if met else 'MISSED'})" if limit else ""
    )
    print(f"{name}: {value:,.{2 if value < 10 else 1}f} {unit}{target}", flush=True)


def spin(condition):
    """Run the event loop until `condition` holds. Returns the seconds taken, and the longest stall in ms."""
    from PyQt6.QtCore import QEventLoop, Qt, QTimer

    loop, timer, beats_s = QEventLoop(), QTimer(), [time.perf_counter()]

    def beat():
        beats_s.append(time.perf_counter())
        if condition():
            loop.quit()

    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(beat)
    timer.start(10)
    loop.exec()
    timer.stop()
    return beats_s[-1] - beats_s[0], 1e3 * np.diff(beats_s).max()


def busy(queue):
    return queue.activity or (queue.job and not queue.job.task.interruptible)


def act(window, action=lambda: None):
    from PyQt6.QtCore import QTimer

    queues, begun = window.app.queues, []
    QTimer.singleShot(0, lambda: begun.append(action()))
    timing = spin(lambda: begun and not any(map(busy, queues)))
    assert not window.error.isVisible(), window.error.heading.text()
    return timing


@contextmanager
def open_window():
    from labcapture_gui.window import MainWindow

    window = MainWindow()
    window.show()
    gc.freeze()  # as the application does
    try:
        act(window)
        yield window
    finally:
        window.shut_down()
        spin(lambda: not window.isVisible())


def seconds(function, *arguments, **options):
    start_s = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start_s


def command(*arguments):
    subprocess.run([sys.executable, "-m", "labcapture", *arguments], check=True, capture_output=True)


def start():
    def once():
        start_s = time.perf_counter()
        with subprocess.Popen([sys.executable, "-c", _START], stdout=subprocess.PIPE, text=True) as command:
            assert command.stdout.readline() == "up\n"
            return time.perf_counter() - start_s

    report("`labcapture gui` until the window is painted, median of 3", np.median([once() for _ in range(3)]), "s", 2)


def live():
    from _replay import replay_frames
    from labcapture_gui.jobs import Task

    with open_window() as window:
        act(window, window.next.click)
        act(window, lambda: window.app.bench.submit(Task(window.app.bench_call(replay_frames))))
        panel, drawn = window.bench.live, set()
        paint = panel.view.image.paint

        def counted(*arguments):
            drawn.add(panel.frame and panel.frame.frames_per_s)  # differs for each frame
            paint(*arguments)

        panel.view.image.paint = counted
        for name, pitch_px in (("red sites", 2), ("all Bayer sites", 1)):
            panel.mosaic.setChecked(pitch_px == 1)
            spin(lambda pitch_px=pitch_px: panel.frame and panel.frame.pitch_px == pitch_px)
            drawn.clear()
            taken_s, _ = spin(lambda end_s=time.perf_counter() + 4: time.perf_counter() > end_s)  # noqa: B008
            report(f"Live view of the full sensor, {name}", len(drawn) / taken_s, "frames painted per second", 30, True)


def work():
    """The Python functions are imported last, so that the stalls include those of the window's own imports."""
    command("dataset", "sample", "--count", str(IMAGES), "--out", "photos")
    with open_window() as window:
        report("Longest stall while connecting", act(window, window.next.click)[1], "ms")
        report("Longest stall while calibrating", act(window, window.next.click)[1], "ms", 100)
        window.capture.sequence.picker.choose("fast")
        report("Longest stall while capturing", act(window, window.next.click)[1], "ms", 100)
        first_s, stall_ms = act(window, window.next.click)
        report("Longest stall while processing, simulating and comparing", stall_ms, "ms", 100)
        report(f"Those three on {IMAGES:,} images, with the start of their process", first_s, "s")
        from labcapture.capture.process import process_run
        from labcapture.compare.sets import compare_sets
        from labcapture.optics.simulate import simulate_set

        page = window.compare
        calls = {
            page.process: lambda: process_run("runs/photos-fast", "lab", overwrite=True),
            page.simulate: lambda: simulate_set("photos", "sim", design="example", like="lab", overwrite=True),
            page.compare: lambda: compare_sets("sim", "lab", "report", overwrite=True),
        }
        for button, call in calls.items():
            window_s, python_s = np.min([(act(window, button.click)[0], seconds(call)) for _ in range(2)], axis=0)
            print(f"{button.text()}: {window_s:.2f} s by its button, {python_s:.2f} s in Python", flush=True)


def rate():
    """`fast` in real time. The rate is taken from the run's own index, so it leaves out the preflight."""
    from labcapture.capture.run import Run
    from labcapture.data.samples import build_sample_set

    def images_per_s(path):
        with Run(path) as run:
            assert run.summary().complete
            return RATE_IMAGES / run.index.value("SELECT max(time_s) - min(time_s) FROM captures")

    build_sample_set(Path("photos"), RATE_IMAGES)
    command("calibrate", "auto", "--bench", "simulated")
    command("capture", "fast", "--dataset", "photos", "--bench", "simulated", "--realtime", "--out", "by-command")
    with open_window() as window:
        window.bench.realtime.setChecked(True)
        act(window, window.bench.try_simulated.click)
        window.capture.sequence.picker.choose("fast")
        window.go_to(window.capture)
        report("Longest stall while capturing in real time", act(window, window.capture.start.click)[1], "ms", 100)
    by_command, by_window = images_per_s("by-command"), images_per_s("runs/photos-fast")
    print(f"Capture: {by_window:.1f} images per second in the window, {by_command:.1f} by the command")
    report("Capture rate in the window", 100 * by_window / by_command, "% of the command's", 90, True)


def browse():
    """The sets are sparse files of full size, in which only the pairs that are visited hold an image."""
    from labcapture.compare.result import write_comparison
    from labcapture.compare.sets import compare_sets
    from labcapture.data.imageset import create_set, open_set
    from labcapture.data.provenance import Provenance
    from labcapture.data.samples import build_sample_set

    rng = np.random.default_rng(0)
    ids, ssim, rows = [f"{n:012d}_{7 * n}" for n in range(PAIRS)], rng.random(PAIRS), rng.choice(PAIRS, 100, False)
    photographs = open_set(build_sample_set(Path("photos"), len(rows)).path).images
    origin = Provenance(details={"source": str(Path("source").resolve())})
    for name, dtype, scale in (("source", np.uint8, 1), ("a", np.uint16, 257), ("b", np.uint16, 200)):
        with create_set(Path(name), [{"id": one} for one in ids], (256, 256), dtype, origin) as images:
            images[np.argsort(ssim)[rows]] = photographs.astype(dtype) * dtype(scale)
    small = compare_sets("photos", "photos", "result")
    summary = small.summary.model_copy(update={"a": Path("a"), "b": Path("b"), "pairs": PAIRS})
    Path("large").mkdir()
    write_comparison(Path("large"), replace(small, summary=summary, ids=ids, ssim=ssim, rmse=1 - ssim))
    time_browser("result", "large", rows)


def time_browser(first, large, rows):
    """Open one comparison, which starts the analysis process, then time the browser on a large one."""
    from PyQt6.QtWidgets import QApplication

    with open_window() as window:
        scores = window.compare.scores
        pairs = scores.pairs
        window.go_to(window.compare)
        scores.tabs.setCurrentWidget(pairs)
        act(window, lambda: scores.picker.choose(first))
        opening_s, stall_ms = act(window, lambda: scores.picker.choose(large))
        assert pairs.model.rowCount() == PAIRS
        report(f"Opening {PAIRS:,} pairs", opening_s, "s")
        report("Longest stall meanwhile", stall_ms, "ms", 100)

        def drawn_ms(action, argument):
            return 1e3 * seconds(lambda: (action(argument), QApplication.processEvents()))

        report(
            "Going to any pair, the slowest of 100",
            max(drawn_ms(pairs.table.selectRow, row) for row in rows),
            "ms",
            100,
        )
        report("Sorting again", drawn_ms(pairs.sorting.setCurrentIndex, 1), "ms", 100)
        report("Finding an id", drawn_ms(pairs.search.setText, "777"), "ms", 100)


def main():
    from PyQt6.QtWidgets import QApplication

    from labcapture_gui.theme import apply_theme

    app = QApplication([])
    apply_theme(app, light=False)
    print(f"Qt platform: {app.platformName()}")
    if sys.argv[1:2] == ["--reports"]:  # full_size.py's own comparisons
        return time_browser(*sys.argv[2:4], np.random.default_rng(0).choice(PAIRS, 100, False))
    for part in (start, live, work, rate, browse):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
                part()
    return None


if __name__ == "__main__":
    main()

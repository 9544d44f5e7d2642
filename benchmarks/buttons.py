"""Time the buttons that start work, on 40 and on 639 crops of ../shared/data/coco, with the window's longest stall.

Each is pressed once in a new window, so the times include starting processes and importing. Run it as `gui.py`.
"""

import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

from PyQt6.QtWidgets import QApplication, QFileDialog

from _side_by_side import SHARED_DATA, command
from gui import act, open_window, spin
from labcapture.runtime.shipped import find_file
from labcapture_gui.app_state import AppState
from labcapture_gui.theme import apply_theme
from labcapture_hardware.base.settings import read_settings
from labcapture_hardware.bench_file import BenchFile


def timed(window, name, action, finished=None):
    times_s, stalls_ms = zip(act(window, action), *([spin(finished)] if finished else []), strict=True)
    print(f"    {name}: {sum(times_s):.2f} s, longest stall {max(stalls_ms):.0f} ms", flush=True)
    spin(lambda: not window.app.loading.job)


def press(window, button, finished=None, name=None):
    assert button.isEnabled(), button.text()
    timed(window, name or button.text(), button.click, finished)


def show(window, page, finished=None):
    timed(window, f"The {page.title} page", lambda: window.go_to(page), finished)


def bench(window):
    page = window.bench
    page.form.show_bench(read_settings(find_file("bench", "simulated"), BenchFile))
    for button in (page.find_button, page.standby, page.try_simulated, page.doctor, page.bug_report):
        press(window, button)
    show(window, window.calibrate)
    press(window, window.next)
    press(window, window.calibrate.run_all)
    press(window, window.calibrate.roi.find_button)
    timed(window, "Check", window.calibrate.checks.menu().actions()[0].trigger)
    press(window, window.calibrate.report)


def capture(window, count):
    page, card = window.capture, window.capture.dataset
    show(window, page)
    with mock.patch("labcapture_gui.pages.dataset.browse", return_value=SHARED_DATA / "coco"):
        timed(window, "Build from COCO", lambda: card.build_set("coco", "COCO"))
    card.picker.choose("set")
    press(window, card.browse, lambda: card.browser and card.browser.grid.images.icons)
    card.browser.close()
    page.sequence.picker.choose("fast")
    for button in (page.preflight, page.start, page.report):
        press(window, button)
    assert page.monitor.proved.value.text() == str(count)


def campaign(window):
    page = window.campaign
    show(window, page)
    page.file.editor.text.setPlainText("name: twice\ncaptures: {repeats: 2}")
    page.dataset.choose("set")
    spin(page.plan.isEnabled)
    for button in (page.plan, page.start):
        press(window, button)
    assert page.summary.complete


def analyse(window):
    page = window.compare
    show(window, page)
    for button in (page.process, page.simulate, page.compare, page.fit, page.audit):
        press(window, button)
    page = window.design
    show(window, page)
    page.dataset.choose("set")
    for button in (page.another, page.panels[1].audit, page.make):
        press(window, button)


def train(window):
    page = window.train
    show(window, page)
    inputs = {"set": window.compare.simulated.value, "source": "set", "optics": "example"}
    for kind in ("Classifier", "Test a classifier", "Label a set", "Reconstruction"):
        page.kind.setCurrentText(kind)
        for name, value in inputs.items():
            page.pickers[name].choose(value)
        if form := page.forms.get(page.kind.currentData().job):
            changes = {"backbone": "resnet18"} if kind == "Classifier" else {}
            form.show_settings(form.read().model_copy(update={"epochs": 0, **changes}))
        press(window, page.start, name=kind)
        inputs.setdefault("model", page.finished.parent)
    page.kind.setCurrentText("Co-design")
    page.pickers["set"].choose("set")
    form, quick = page.forms["codesign"], {"backbone": "resnet18", "input_px": 128, "epochs": 1, "baseline_epochs": 0}
    form.show_settings(form.read().model_copy(update=quick))
    press(window, page.start, name="Co-design")
    page.kind.setCurrentText("Study")
    page.pickers["study"].choose("small")
    press(window, page.start, name="Study")


def results(window):
    page, table = window.results, window.results.table
    show(window, page, lambda: table.shown.rows)
    for words, button in (("comparison", page.overlay), ("set-fast-lab", page.export)):
        page.tabs.setCurrentIndex(0)
        page.search.setText(words)
        table.selectRow(next(n for n, row in enumerate(table.shown.rows) if row.is_set == (button is page.export)))
        press(window, button)
    with mock.patch.object(QFileDialog, "getSaveFileName", return_value=("table.csv", "")):
        press(window, page.save, Path("table.csv").exists)


if __name__ == "__main__":
    app = QApplication([])
    apply_theme(app, light=False)
    for count in (40, 639):
        print(f"{count} images, Qt platform {app.platformName()}")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
            command("dataset", "coco", SHARED_DATA / "coco", "--out", "all")
            command("dataset", "select", "all", "--limit", count, "--out", "set")
            with mock.patch.object(AppState, "open_file"), open_window() as window:
                bench(window)
                capture(window, count)
                analyse(window)
                train(window)
                results(window)
                campaign(window)

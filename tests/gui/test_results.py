import shutil
from pathlib import Path

from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest

import labcapture.api as lc
from labcapture.app.views import Prompt
from labcapture_gui.alerts import Alerts
from labcapture_gui.jobs import Activity, Task

V1 = Path(__file__).parents[1] / "fixtures" / "v1"


def test_results_are_sorted_filtered_saved_exported_and_overlaid(person, choose_file):
    for source, name in (("comparison/result", "day-1"), ("comparison/result", "day-2"), ("comparison/a", "photos")):
        shutil.copytree(V1 / source, name)
    shutil.copytree("photos", "broken", ignore=shutil.ignore_patterns("*.npy"))
    window = person.open()
    page, table = window.results, window.results.table
    person.press("Ctrl+8")
    person.until(lambda: len(table.shown.rows) == 4)

    def choose(*rows):
        for at, row in enumerate(rows):
            keys = Qt.KeyboardModifier.ControlModifier if at else Qt.KeyboardModifier.NoModifier
            spot = table.visualRect(table.shown.index(row, 0)).center()
            QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, keys, spot)

    def sort_by_name():
        QTest.mouseClick(table.header.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(20, 8))
        return [result.name for result in table.shown.rows]

    assert sort_by_name() == ["broken", "day-1", "day-2", "photos"]
    choose(0)
    assert "images.npy is missing" in page.findings.shown[0].detail
    assert (page.overlay.isEnabled(), page.export.isEnabled()) == (False, False)
    choose(3)
    assert sort_by_name()[0] == table.chosen[0].name == "photos"
    page.licence.setText("CC BY 4.0")
    person.click(page.export)
    person.wait()
    assert len(list(Path("exports/photos/images").glob("*.png"))) == 6
    assert "CC BY 4.0" in Path("exports/photos/README.md").read_text("utf-8")

    person.type(page.search, "comparison")
    choose_file("table.csv")
    person.click(page.save)
    person.wait()
    assert [line[:5] for line in Path("table.csv").read_text(encoding="utf-8").splitlines()[1:]] == ["day-2", "day-1"]
    choose(0, 1)
    person.click(page.overlay)
    person.until(lambda: page.view)
    curves = page.view.charts["SSIM: cumulative"].curves
    assert [set(curve.getData()[0]) for curve in curves.values()] == [set(lc.open_comparison("day-1").ssim)] * 2
    person.click(page.view.report)
    assert Path(person.opened[0]) == Path("reports/overlay/report.html").resolve()
    assert Path("reports/overlay/figures/ssim.pdf").is_file()


def test_alerts_are_set_up_and_then_reach_the_title_the_desktop_and_the_service(person, alert_service, monkeypatch):
    notices = []
    monkeypatch.setattr(Alerts, "show_notice", lambda _, alert: notices.append(alert))
    window = person.open()
    dialog, app = window.alert_dialog, window.app
    dialog.open()
    person.wait()
    assert not dialog.test.isEnabled()
    person.type(dialog.address, alert_service.address)
    person.click(dialog.save)
    person.wait()
    assert (dialog.state.text(), dialog.address.text()) == ("Alerts go to json://****.", "")
    dialog.accept()

    def capture(progress):
        progress.show(Prompt(1, "Turn LP2."))
        progress.pause()
        progress.wait_while_paused()
        return lc.RunSummary(Path("run"), 9, 8, 0, 1, False)

    app.bench.submit(Task(capture, Activity.CAPTURE))
    person.until(lambda: window.windowTitle() == "Needs a hand – labcapture" and app.bench.job.paused)
    assert alert_service.messages.get(timeout=60)["message"] == "Turn LP2."
    lc.remove_alerts()
    app.bench.job.resume()
    person.wait()
    assert window.windowTitle() == "The capture is incomplete – labcapture"
    assert [alert.title for alert in notices] == ["The capture needs a hand", "The capture is incomplete"]
    app.analysis.submit(Task(lambda _: None, Activity.COMPARE))
    person.wait()
    assert (window.windowTitle(), len(notices)) == ("labcapture", 2)

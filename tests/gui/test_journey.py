"""The window on the simulated bench, by clicks and keys."""

import json
import multiprocessing
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest

from labcapture.capture.run import Run
from labcapture.data.samples import build_sample_set
from labcapture_calibration.store import latest_calibration

BENCH_FOLDER = Path(".labcapture/simulated")


def test_the_next_button_leads_from_an_empty_folder_to_a_report(person):
    window = person.open_small_bench()
    assert window.simulated.isVisible()
    assert "simulated" in window.windowTitle()
    person.do_next_step("Run the automatic steps")
    assert window.calibrate.results["geometry"].passed
    assert list(window.calibrate.list.groups) == ["Alignment", "Camera and image", "Metasurface", "Display"]
    window.calibrate.select("match")
    measured, designed = window.calibrate.view.pictures
    assert (measured.caption, measured.isVisible(), designed.isVisible()) == ("Measured", True, True)
    person.do_next_step("Make the sample set")

    person.click(window.capture.preflight)
    person.wait()
    monitor = window.capture.monitor
    assert monitor.tabs.tabText(0) == "Preflight: go"
    assert not Path("runs/sample-paper").exists()
    window.capture.dataset.picker.choose("other")
    assert monitor.tabs.tabText(0) == "Preflight: out of date"
    window.capture.dataset.picker.choose(Path("datasets/sample"))
    person.do_next_step("Start the capture")
    assert (monitor.proved.value.text(), monitor.missing.value.text()) == ("120", "0")
    assert not monitor.shown.image.isNull()
    assert not monitor.captured.image.isNull()
    assert len(monitor.light.curves[""].getData()[0]) >= 1
    assert "120 of 120 images proved" in monitor.log.toPlainText()
    person.click(window.capture.report)

    person.do_next_step("Process, simulate and compare")
    scores = window.compare.scores
    summary = json.loads(Path("reports/sample-paper-lab/summary.json").read_bytes())
    assert summary["ssim_mean"] > summary["shuffled_ssim_mean"] + 0.1
    assert scores.ssim.value.text() == f"{summary['ssim_mean']:.3f}"
    assert "simulated bench" in scores.count.remark.text()
    assert list(scores.histograms["ssim"].curves) == ["pairs", "shuffled"]
    assert not any(picture.image.isNull() for picture in scores.pairs.pictures)
    person.do_next_step("Open the report")
    reports = ["runs/sample-paper/report.html", "reports/sample-paper-lab/report.html"]
    assert [Path(path) for path in person.opened] == [Path(path).resolve() for path in reports]
    assert [entry.mark for entry in window.sidebar[:4]] == ["ok"] * 4
    assert window.minimumSizeHint().width() <= 1366
    assert window.minimumSizeHint().height() <= 690
    window.go_to(window.train)
    assert not window.next.isVisible()
    person.press("Ctrl+Q")
    person.wait_until_closed()

    page = person.open().compare
    chosen = Path(page.simulated.value), Path(page.captured.value)
    assert chosen == (Path("sets/sample-simulated"), Path("sets/sample-paper-lab"))
    assert page.fit.isEnabled()


def test_live_view_with_an_unplugged_camera_and_a_crashed_driver(person):
    window = person.open()
    person.connect()
    live = window.bench.live
    person.press("2")
    person.until(lambda: live.frame and live.frame.crosshair_dn < 100)
    person.press("1")
    person.until(lambda: live.frame.crosshair_dn > 400)
    dim_dn = live.frame.crosshair_dn
    person.press("A")
    person.until(lambda: live.frame.crosshair_dn > 1.8 * dim_dn and not window.app.auto_exposing)
    assert live.frame.saturated_share < 1e-3
    person.type(live.exposure, "500\n")
    person.until(lambda: live.saturated.isVisible() and "saturated" in live.saturated.text())
    assert (live.frame.levels == 255).mean() == pytest.approx(live.frame.saturated_share)

    person.press("S")
    person.until(lambda: "Saved" in window.note.text())
    with tifffile.TiffFile(next(Path("snapshots").glob("*.tif"))) as snapshot:
        assert snapshot.asarray().shape[::-1] == window.app.connection.camera.sensor_px
        assert snapshot.shaped_metadata[0]["simulated_bench"] is True

    person.press("Ctrl+D")
    window.rehearsal.fault.setCurrentText("camera unplugged")
    person.click(window.rehearsal.cause)
    person.until(live.view.error.isVisible)
    assert "unplugged" in live.view.error.text()
    assert "cable" in live.view.error.text()
    person.until(lambda: not live.view.error.isVisible())

    next(child for child in multiprocessing.active_children() if child.name == "labcapture bench").kill()
    assert "ended unexpectedly" in person.error().cause
    assert window.sidebar[0].state == "Not connected"
    assert window.next.text() == "Try the simulated bench"


def test_a_guided_step_is_cancelled_and_a_roi_is_dragged(person):
    window = person.open()
    person.connect()
    page, prompt, rehearsal = window.calibrate, window.prompt, window.rehearsal
    person.press("Ctrl+2")
    person.click(page.roi.find_button)
    person.wait()
    found = latest_calibration(BENCH_FOLDER)
    assert np.allclose(page.roi.corners, found.geometry.corners)

    canvas = page.roi.view.canvas
    person.until(lambda: canvas.isVisible() and not page.roi.result.image.isNull())
    start = canvas.mapFromScene(page.roi.handles[0].scenePos())
    QTest.mousePress(canvas.viewport(), Qt.MouseButton.LeftButton, pos=start)
    for step in range(1, 4):
        QTest.qWait(20)
        QTest.mouseMove(canvas.viewport(), start + QPoint(3 * step, 0))
    QTest.mouseRelease(canvas.viewport(), Qt.MouseButton.LeftButton, pos=start + QPoint(9, 0))
    dragged = page.roi.corners
    assert dragged[0][0] > found.geometry.corners[0, 0] + 2
    person.click(page.roi.use)
    person.wait()
    manual = latest_calibration(BENCH_FOLDER)
    assert manual.framing.manual
    assert np.allclose(manual.geometry.corners, dragged)

    person.click(window.simulated)
    person.click(rehearsal.manual)
    page.select("polarisation")
    person.press("F5")
    while "fit" not in page.view.chart.curves:
        person.until(lambda: prompt.waiting)
        element, reading = prompt.reading.text().split()
        assert prompt.diagram.element == element
        if reading.endswith("°"):
            person.type(rehearsal.dials[element], reading.removesuffix("°"))
        elif rehearsal.inserted[element].isChecked() != (reading == "IN"):
            person.click(rehearsal.inserted[element])
        person.press("Return")
    assert np.ptp(page.view.chart.curves["measured"].getData()[1]) > 50  # the typed turns reached the bench
    assert set(prompt.diagram.out) == {"QWP1", "metasurface", "QWP2", "LP2"}
    assert list(page.view.chart.curves) == ["measured", "dark", "fit"]
    person.until(lambda: prompt.waiting)
    asked = prompt.reading.text()
    person.click(prompt.automatic)
    person.until(lambda: prompt.waiting)
    person.click(prompt.undo)
    person.until(lambda: prompt.waiting)
    assert prompt.reading.text() == asked
    person.press("Esc")
    person.wait()
    assert not prompt.isVisible()
    assert page.run_step.isEnabled()
    assert latest_calibration(BENCH_FOLDER).created == manual.created
    assert page.results["polarisation"].status == "unclear"


def test_a_failed_step_shows_its_curve_and_its_old_pass_does_not_come_back(person):
    window = person.open_small_bench()
    page, prompt = window.calibrate, window.prompt
    person.press("Ctrl+2")
    person.click(window.simulated)
    aligned_deg = window.rehearsal.dials["QWP1"].value()
    person.click(window.rehearsal.misalign)
    person.until(lambda: window.rehearsal.dials["QWP1"].value() != aligned_deg)
    assert window.next.text() == "Guided calibration"
    page.select("polarisation")
    person.press("F5")
    person.wait()
    assert page.view.verdict.text().startswith("Passed.")
    assert window.next.text() == "Run the automatic steps"

    person.click(window.rehearsal.manual)
    person.press("F5")
    while not person.errors:  # the elements are placed, but LP2 is never turned
        person.until(lambda: prompt.waiting or person.errors)
        if prompt.waiting:
            person.click(prompt.done if prompt.prompt.text.startswith("Turn LP2") else prompt.automatic)
    assert "hardly changes" in person.error().cause
    person.wait()
    assert page.view.verdict.text().startswith("Failed. Turning LP2")
    assert len(page.view.chart.curves["measured"].getData()[1]) == 3

    person.click(window.rehearsal.manual)
    for _ in range(2):  # disconnect and connect
        window.bench.connect_button.click()
        person.wait()
    window.go_to(page)
    page.select("polarisation")
    assert page.view.verdict.text().startswith("Failed.")
    person.click(page.restore)
    person.wait()
    assert page.view.verdict.text().startswith("Passed.")


def test_closing_during_a_run_asks_loses_nothing_and_offers_to_resume(person, worker_jobs):
    build_sample_set(Path("photos"), 160, size_px=64)
    window = person.open_small_bench()
    person.press("Ctrl+3")
    page = window.capture
    person.click(page.sequence.as_text)
    person.type(page.sequence.editor.text, "name: long\nblock_images: 10")
    person.press("F5")
    person.until(lambda: page.monitor.proved.value.text() not in ("–", "0"))
    person.press("Ctrl+P")
    assert page.pause.text() == "Continue", page.monitor.log.toPlainText()

    window.app.notify_bench(worker_jobs.fail, "bug")
    assert "ZeroDivisionError" in person.error().cause
    paused_at = page.monitor.proved.value.text()
    for _ in range(2):  # the capture continues after that error
        person.press("Ctrl+P")
        person.until(lambda: page.monitor.proved.value.text() != paused_at)

    for key in ("Esc", "Ctrl+Q"):
        person.press(key)
        person.answer("Cancel")
        assert page.running
        assert not window.app.bench.job.cancelled
    shown = int(page.monitor.proved.value.text())
    person.press("Ctrl+Q")
    person.answer("Stop and close")
    person.wait_until_closed()
    with Run("runs/photos-long") as run:
        kept = run.summary().proved
    assert shown <= kept < 160

    window = person.open()
    assert f"{kept} of 160" in window.notice.detail.text()
    person.click(window.notice.act)
    person.wait()
    with Run("runs/photos-long") as run:
        assert run.summary().complete
    assert window.page is window.capture

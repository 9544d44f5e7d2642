"""The pages that need no bench."""

import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PyQt6.QtCore import QEvent, QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QLabel

from labcapture.app.inventory import unused_path
from labcapture.bench import load_bench
from labcapture.capture.acquisition.views import Tally
from labcapture.capture.checks.preflight import Preflight
from labcapture.capture.sequence import load_sequence
from labcapture.capture.storage.index import Check
from labcapture.compare.sets import compare_sets
from labcapture.data.imageset import create_set
from labcapture.data.provenance import Provenance
from labcapture.data.samples import build_sample_set
from labcapture.learning.history import StudyStep
from labcapture.optics.simulate import simulate_set
from labcapture.runtime.shipped import shipped_files
from labcapture_gui.jobs import Job, Task
from labcapture_hardware.base.findings import Finding


def test_the_bench_form_saves_and_keeps_what_it_does_not_show(person):
    text = shipped_files("bench")["lab"].read_text(encoding="utf-8").replace("leave: standby", "leave: idle")
    Path("bench.yaml").write_text(text.replace("driver: basler", "driver: nobody"), encoding="utf-8")
    window = person.open()
    page, fields = window.bench, window.bench.form.settings.fields
    person.type(fields["name"], "../x")
    person.click(page.save)
    assert page.form.settings.error.text().startswith("Name: It names a folder")

    person.type(fields["name"], "table-2")
    person.type(fields["camera.serial"].lineEdit(), "00420")
    person.type(page.form.ports["LP2"], "COM3")
    person.click(page.save)
    person.answer("Cancel")
    assert load_bench().name == "lab"
    person.click(page.connect_button)
    person.answer("Replace")
    saved = load_bench()
    assert (saved.name, saved.camera.serial, saved.dmd.leave) == ("table-2", "00420", "idle")
    assert (saved.mounts["LP2"].driver, saved.mounts["LP2"].port) == ("ell14", "COM3")
    assert "no camera driver" in person.error().cause
    assert "Install its package" in window.error.detail.text()
    assert window.app.connection is None


def test_an_error_in_the_bench_file_is_shown_at_start_up(person):
    Path("bench.yaml").write_text("name: lab\ncamera:\n  gian_db: 3\n", encoding="utf-8")
    error = person.open().error
    assert error.isVisible()
    assert "line 3" in error.heading.text()


def test_a_double_click_on_the_next_step_does_not_stop_it(person):
    window = person.open()
    spot = window.next.mapTo(window, window.next.rect().topRight()) + QPoint(-15, 10)
    for _ in range(2):
        QTest.mouseClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=spot)
        QApplication.processEvents()
    assert not window.app.bench.job.cancelled


def test_a_set_made_elsewhere_is_listed_when_the_window_is_activated(person):
    window = person.open()
    build_sample_set(Path("photos"), 3, size_px=32)
    QApplication.sendEvent(window, QEvent(QEvent.Type.ActivationChange))
    person.wait()
    assert window.capture.dataset.picker.value == "photos"


def test_a_sequence_shows_its_error_in_place_and_is_saved_and_remembered(person, choose_file):
    card = person.open().capture.sequence
    person.press("Ctrl+3")
    fields = card.form.fields
    person.type(fields["images_per_s"], "20")
    assert card.value is None
    assert "camera_fps" in card.form.error.text()
    person.type(fields["images_per_s"], "2.5")
    assert card.value == load_sequence("paper").model_copy(update={"name": "paper-edited", "images_per_s": 2.5})
    card.picker.choose("burst")
    assert (fields["patterns_per_refresh"].currentData(), fields["images_per_s"].isVisible()) == (3, False)

    person.click(card.as_text)
    person.type(card.editor.text, "name: mine\nimages_per_sec: 2")
    assert "line 2" in card.editor.error.text()
    assert "images_per_s`" in card.editor.error.text()
    assert card.editor.text.extraSelections()[0].cursor.blockNumber() == 1
    assert not card.save.isEnabled()

    person.type(card.editor.text, "name: mine\nimages_per_s: 2  # slow")
    assert not card.editor.error.isVisible()
    choose_file(Path("mine.yaml").resolve())
    person.press("Ctrl+S")
    assert load_sequence("mine.yaml").images_per_s == 2
    person.press("Ctrl+Q")
    person.wait_until_closed()
    assert person.open().capture.sequence.editor.text.toPlainText().endswith("# slow")


def test_pairs_come_worst_first_and_users_text_stays_text(person):
    ids, noises = ["<b>bold</b>", "=1+1", "../x", "plain"], [0.05, 0.3, 0.01, 0.1]
    rng = np.random.default_rng(0)
    clean = rng.random((4, 32, 32), np.float32)
    for name, pixels in (("a", clean), ("b", clean + rng.random((4, 32, 32)) * np.reshape(noises, (4, 1, 1)))):
        with create_set(Path(name), [{"id": one} for one in ids], (32, 32), np.float32, Provenance()) as images:
            images[:] = pixels
    compare_sets("a", "b", "result")
    window = person.open()
    person.wait()
    person.press("Ctrl+4")
    scores = window.compare.scores
    pairs, model = scores.pairs, scores.pairs.model
    scores.tabs.setCurrentWidget(pairs)
    assert [model.index(row, 0).data() for row in range(4)] == ["=1+1", "plain", "<b>bold</b>", "../x"]
    worst = pairs.pictures[2].image
    pairs.table.setFocus()
    person.press("Down")
    assert pairs.pictures[2].image != worst
    person.type(pairs.search, "<B")
    assert [model.index(row, 0).data() for row in range(model.rowCount())] == ["<b>bold</b>"]
    assert {label.textFormat() for label in window.findChildren(QLabel)} == {Qt.TextFormat.PlainText}


def test_scores_are_shown_after_their_sets_are_deleted(person):
    for name in "ab":
        build_sample_set(Path(name), 3, size_px=32)
    compare_sets("a", "b", "result")
    shutil.rmtree("a")
    scores = person.open().compare.scores
    person.wait()
    assert scores.ssim.value.text() == "1.000"
    assert scores.pairs.pictures[0].caption == "The image sets are missing"


def test_the_design_page_shows_a_design_and_reports_a_bad_one(person, choose_file):
    build_sample_set("photos", 8)
    page = person.open().design
    person.press("Ctrl+6")
    person.wait()
    for panel in page.panels:
        assert not any(one.image.isNull() for one in (*panel.phases, panel.psf, panel.blurred, panel.restored))
    assert [panel.side.value.text() for panel in page.panels] == ["77 px", "23 px"]
    assert list(page.mtf.curves) == ["example", "lowpass", "noise floor"]
    person.click(page.panels[1].audit)
    person.wait()
    assert "less than through plain defocus" in person.window.notice.detail.text()
    Path("bad.yaml").write_text("profiles:\n  - amplitude: 1\n    pistn_rad: 0\n", encoding="utf-8")
    choose_file(Path("bad.yaml").resolve())
    person.click(page.panels[0].picker.browse)
    assert "line 3" in person.error().cause
    assert [panel.psf.image.isNull() for panel in page.panels] == [True, False]
    assert list(page.mtf.curves) == ["lowpass", "noise floor"]


def test_a_training_is_stopped_resumed_and_reported(person):
    build_sample_set(Path("photos"), 48, size_px=32)
    page = person.open().train
    person.press("Ctrl+7")
    fields = page.forms["classifier"].fields
    person.type(fields["backbone"].lineEdit(), "tiny")
    person.type(fields["weights"].lineEdit(), "random")
    person.type(fields["epochs"], "-1")
    person.press("F5")
    assert page.forms["classifier"].error.text().startswith("Epochs:")

    person.type(fields["epochs"], "25")
    person.press("F5")
    person.until(lambda: "val ap" in page.view.scores.curves)
    person.click(page.stop)
    person.wait()
    assert page.start.text() == "Resume"
    assert not page.report.isEnabled()
    person.type(fields["epochs"], "1\n")
    assert page.start.text() == "Start"
    assert unused_path("models", "photos-classifier").name == "photos-classifier-2"
    person.type(fields["epochs"], "25\n")
    person.click(page.start)
    person.wait()
    metrics = json.loads(Path("models/photos-classifier/metrics.json").read_bytes())
    assert page.view.tiles["ap"].value.text() == f"{metrics['ap']:.3f}"
    assert page.view.points[-1].epoch == pytest.approx(25)
    assert "rehearsal" in page.state.text()
    person.click(page.report)
    assert Path(person.opened[0]) == Path("models/photos-classifier/report.html").resolve()


def test_the_verdict_of_a_study_is_shown_with_its_report(person, monkeypatch):
    def study(progress, training, out):
        assert (training.job, training.inputs) == ("study", {"set": "photos", "study": "small"})
        out.mkdir(parents=True)
        (out / "report.html").touch()
        progress.show(StudyStep("codesign", 0, {}, 3, 12))
        may_end.wait(60)
        scores = {"ap": 0.9, "ap_interval": (0.8, 0.95), "accuracy": 0.25, "accuracy_interval": (0.1, 0.4)}
        results = {"conditions": {"lab": {"title": "Lab", **scores}}, "chance": {"ap": 0.3, "accuracy": 0.1}}
        return {"against_defocus": {"outcome": "better", "text": "Better than defocus."}, "device": "CPU", **results}

    may_end = threading.Event()
    monkeypatch.setattr(
        "labcapture_gui.pages.train.in_training_process", lambda _, *args: lambda job: study(job, *args)
    )
    build_sample_set(Path("photos"), 3, size_px=32)
    window = person.open()
    person.press("Ctrl+7")
    window.train.kind.setCurrentText("Study")
    person.press("F5")
    view = window.train.view
    person.until(lambda: window.sidebar[6].state == "Step 3 of 12")
    assert (view.step.text(), view.step.isVisible()) == ("Step 3 of 12: codesign", True)
    may_end.set()
    person.wait()
    assert (view.verdict.text(), view.verdict.isVisible()) == ("Models: Better than defocus.", True)
    assert view.table.topLevelItem(0).text(2) == "25.0   (10 to 40)"
    person.click(window.train.report)
    assert Path(person.opened[0]) == Path("models/photos-study/report.html").resolve()


def test_a_failed_gate_names_its_checkbox_and_no_command(person):
    page = person.open().capture
    findings = [
        Finding("weak-light", "failed", "Light", "Too dark.", "Add light.", command="--accept weak-light"),
        Finding("leak", "warning", "Leak", "Accepted."),
        Finding("disk", "failed", "Disk", "Full.", "Free some space."),
    ]
    page.monitor.show_view(Preflight(findings))
    texts = [label.text() for label in page.monitor.findings.findChildren(QLabel)]
    hint = f"Add light. To capture despite this, tick “{page.accept['weak-light'].text()}” on the Capture page."
    assert [text for text in texts if "tick" in text or "--" in text] == [hint]
    assert "Free some space." in texts


def test_the_drift_is_redrawn_only_for_a_new_check(person, monkeypatch):
    monitor, drawn = person.open().capture.monitor, []
    monkeypatch.setattr(monitor.light, "draw", lambda name, x, y, style: drawn.append(len(x)))
    first, second = Check(60, 1, 1, 0, 0), Check(120, 0.99, 1, 0, 0)
    for proved, check in enumerate((None, first, first, None, second)):
        monitor.show_view(Tally(10, proved, 0, 0, check))
    assert drawn == [1, 2]
    assert monitor.proved.value.text() == "4"
    monitor.follow(job := Job(Task(print), person.window.app.bench))
    job.start("Capturing", 10, 7)
    monitor.show_view(Tally(10, 4, 0, 1, None))
    monitor.follow(job)
    assert monitor.awaiting.value.text() == "2"


def test_a_twin_is_fitted_and_then_simulated_with(person):
    build_sample_set(Path("photos"), 12, size_px=32)
    np.save("blur.npy", np.outer(*[np.hanning(7)] * 2))
    simulate_set("photos", "blurred", psf="blur.npy")
    window = person.open()
    page = window.compare
    person.press("Ctrl+4")
    page.captured.choose("blurred")
    person.click(page.fit)
    person.wait()
    fit = json.loads(Path("models/blurred-twin/summary.json").read_bytes())
    assert fit["rmse"] < fit["start_rmse"]
    assert f"from {fit['start_rmse']:.4f} to {fit['rmse']:.4f}" in window.notice.detail.text()
    person.click(window.notice.act)
    assert Path(person.opened[0]) == Path("models/blurred-twin/report.html").resolve()
    for step in (page.simulate, page.compare):
        person.click(step)
        person.wait()
    assert page.scores.browser.comparison.summary.rmse_mean < 0.05

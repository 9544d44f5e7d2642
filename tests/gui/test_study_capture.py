import importlib
from pathlib import Path

import pytest

import labcapture.api as lc

BENCH = "name: lab\nimage_px: 64\nsamples: {ring: {design: example}, soft: {design: lowpass}}"
STUDY = "design: lowpass\ncodesign: null\nlab: {bench: ../bench.yaml, reference: false, accept: [leak]}"


@pytest.mark.usefixtures("worker_jobs")
def test_a_study_captures_on_the_connected_bench_before_it_trains(person, monkeypatch):
    stand_in = importlib.import_module("real_bench_stand_in")
    monkeypatch.setattr("labcapture_gui.app_state.BenchController", stand_in.Controller)
    monkeypatch.setattr("labcapture_gui.pages.train.train", stand_in.train)
    lc.build_sample_set("photos", 40, size_px=64)
    Path("bench.yaml").write_text(BENCH)
    Path("studies").mkdir()
    Path("studies/mine.yaml").write_text(STUDY)
    window = person.open()
    page = window.train
    page.show_requested.emit()
    page.kind.setCurrentText("Study")
    page.pickers["set"].choose("photos")
    page.pickers["study"].choose("studies/mine.yaml")
    person.click(page.start)
    assert "No bench is connected" in person.error().cause
    person.wait()

    window.app.connect_bench(Path("bench.yaml"), False)
    person.until(lambda: window.app.bench_free)
    person.click(page.start)
    person.until(lambda: page.finished)
    assert "40 images of soft" in page.state.text()

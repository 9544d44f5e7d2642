"""Compares every stored frame with the simulated bench's ground truth. benchmarks/labels.py is the long version."""

import numpy as np
import pytest

from capture_tools import in_blocks, make_set
from labcapture.bench import load_bench
from labcapture.capture.proof.baseline import load_baseline
from labcapture.capture.run import Run
from labcapture.data.imageset import open_set
from labcapture.data.samples import build_sample_set
from labcapture_hardware.simulated.display import SimulatedDisplay
from label_audit import audited_capture


def assert_labels_correct(audit):
    assert audit.summary.complete
    assert audit.wrong == 0
    assert audit.worst_foreign < 0.35


@pytest.mark.parametrize(("sequence", "seed"), [("paper", 11), ("fast", 12), ("stepped", 13)])
def test_a_faulty_bench_gives_no_wrong_label_and_loses_no_image(sequence, seed, working_folder):
    build_sample_set(working_folder / "set", 150, seed)
    audit = audited_capture(sequence, "set", load_bench("simulated-faulty").with_simulated(seed=seed), "run")
    assert_labels_correct(audit)
    assert 0 < audit.retakes < 2 * audit.faulted


def test_drifting_clocks_and_a_5994_display_need_no_retake(photos):
    bench = load_bench("simulated").with_simulated(clock_ppm=500, refresh_hz=59.94)
    audit = audited_capture("paper", photos, bench, "run")
    assert_labels_correct(audit)
    assert audit.retakes == 0
    with Run("run") as run:
        plan = run.record.plan
    assert (plan.hold_refreshes, plan.camera.frame_rate_hz) == (12, 10)
    assert plan.exposure_s * 59.94 == pytest.approx(round(plan.exposure_s * 59.94), abs=1e-3)


def test_duplicates_blanks_and_near_duplicates(photos, calibrated, working_folder):
    photo = open_set(photos).raw(0)
    flats = [np.full_like(photo, level) for level in (0, 0, 0, 1, 128, 129, 255, 255)]
    spotted = [photo.copy() for _ in range(6)]
    for index, image in enumerate(spotted):
        image[20 * index, :4] ^= 255
    make_set(working_folder / "set", [*flats, *spotted, photo, photo, photo])
    audit = audited_capture("fast", "set", load_bench("simulated"), "run")
    assert_labels_correct(audit)
    assert audit.summary.retaken >= 6


def test_a_set_of_one_image_can_be_captured(photos, calibrated, working_folder):
    make_set(working_folder / "set", [open_set(photos).raw(0)])
    assert_labels_correct(audited_capture("fast", "set", load_bench("simulated"), "run"))


def test_a_screen_that_is_always_one_image_late_cannot_shift_the_labels(photos, calibrated, monkeypatch):
    play = SimulatedDisplay.play
    monkeypatch.setattr(SimulatedDisplay, "play", lambda self, images, holds: play(self, np.roll(images, 1, 0), holds))
    assert_labels_correct(audited_capture("fast", photos, load_bench("simulated"), "run"))


def test_weak_light_sums_frames_and_never_raises_the_gain(photos, working_folder):
    make_set(working_folder / "set", [open_set(photos).raw(index) for index in range(6)])
    audit = audited_capture("fast", "set", load_bench("simulated").with_simulated(light=0.01), "run")
    assert_labels_correct(audit)
    with Run("run") as run:
        assert run.record.plan.frames_summed > 10
        assert run.record.plan.camera.gain_db == 0
        assert {capture.frames_summed for capture in run.index.captures(1)} == {run.record.plan.frames_summed}


def test_fast_without_a_trigger_cable_warns_and_is_free_running(photos, calibrated):
    bench = load_bench("simulated").with_simulated(trigger_cable=False)
    assert_labels_correct(audited_capture(in_blocks("fast", 300), photos, bench, "run"))
    with Run("run") as run:
        assert run.record.plan.camera.trigger == "free"
        assert any("No trigger pulses" in event.text for event in run.index.events())


def test_partly_coherent_light_does_not_block_the_proof(working_folder):
    build_sample_set(working_folder / "set", 30, size_px=96)
    bench = load_bench("simulated").with_simulated(coherence=0.3).model_copy(update={"image_px": 96, "design": None})
    assert_labels_correct(audited_capture(in_blocks("fast", 300, patience_min=0.2), "set", bench, "run"))
    assert load_baseline(working_folder / "run").model.coherence == pytest.approx(0.3, abs=0.1)

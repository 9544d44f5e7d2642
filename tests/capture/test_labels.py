"""Compares every stored frame with the simulated bench's ground truth. benchmarks/labels.py is the long version."""

from contextlib import chdir

import numpy as np
import pytest

from capture_tools import in_blocks, make_set
from image_kinds import KINDS
from labcapture.bench import connect, load_bench
from labcapture.capture.engine import preflight
from labcapture.capture.proof.baseline import load_baseline
from labcapture.capture.run import Run
from labcapture.data.imageset import open_set
from labcapture.data.samples import build_sample_set
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.simulated.display import SimulatedDisplay
from label_audit import audited_capture, overlay_kept


def assert_labels_correct(audit):
    assert audit.summary.complete
    assert audit.wrong == 0


def small(name, **simulated):
    bench = load_bench(name).with_simulated(**simulated)
    return bench.model_copy(update={"image_px": 96, "design": None})


def mixed_set(path, each, size_px, seed=0):
    random = np.random.default_rng(seed)
    photographs = open_set(build_sample_set(path.with_name("photographs"), each, seed, size_px=size_px).path).images
    return make_set(path, [*photographs, *(image for kind in KINDS.values() for image in kind(each, size_px, random))])


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """A folder with a set of every kind of image, in which the runs share one calibration."""
    folder = tmp_path_factory.mktemp("faulty")
    mixed_set(folder / "set", 14, 96)
    return folder


@pytest.mark.parametrize("sequence", ["paper", "fast", "burst", "stepped"])
def test_a_faulty_bench_gives_no_wrong_label_and_loses_no_image(sequence, faulty):
    with chdir(faulty):
        audit = audited_capture(sequence, "set", small("simulated-faulty", seed=11), sequence)
    assert_labels_correct(audit)
    assert 0 < audit.retakes < 2 * audit.faulted
    assert audit.corrupted == 0
    assert min(audit.evidence["content"], audit.evidence["markers"]) >= 14


def test_faults_strike_the_calibration_and_leave_no_trace_in_it(faulty):
    with chdir(faulty), connect(small("simulated-faulty", seed=11)) as bench:
        assert preflight("paper", "set", bench, "unused").go
        calibration, rig = latest_calibration(bench.folder), bench.rig
    assert sum(rig.faults.caused.values()) > 0
    leak = calibration.results["leak"]  # at this small size, its uncertainty can reach its limit on any bench
    assert leak.value == pytest.approx(100 * rig.kernel.sharp_share, abs=2 * leak.uncertainty)
    assert [name for name, result in calibration.results.items() if result.status != "ok" and result is not leak] == []
    assert calibration.response["video"].light == pytest.approx(rig.response("video"), abs=0.005)
    assert calibration.timing.delay_s == pytest.approx(rig.hidden.delay_s, abs=2e-3)
    assert calibration.proof["obscured"].error < 0.003


@pytest.mark.parametrize(("kind", "least_per_s"), [("dots", 25), ("hadamards", 25), ("video", 25)])
def test_look_alike_images_keep_half_the_rate_as_the_preflight_says(kind, least_per_s, calibrated, working_folder):
    make_set(working_folder / "set", KINDS[kind](60, 256, np.random.default_rng(1)))
    audit = audited_capture("fast", "set", load_bench("simulated"), "run")
    assert_labels_correct(audit)
    assert (audit.retakes, audit.images_per_s > least_per_s) == (0, True)
    assert audit.estimate_s == pytest.approx(audit.took_s, rel=0.2)


@pytest.mark.parametrize("stall", ["frozen", "delayed", "black"])
def test_a_hidden_stall_cannot_file_a_frame_under_its_near_duplicate(stall, calibrated, working_folder, monkeypatch):
    random, play, played = np.random.default_rng(2), SimulatedDisplay.play, []
    make_set(working_folder / "set", [*KINDS["video"](30, 256, random), *KINDS["dots"](10, 256, random)])

    def stalling(self, images, holds):
        if len(images) > 30 and not played:
            played.append(images := images.copy())
            for start in (11, 30, 52):
                held = [images[start]] * 6 if stall != "black" else [0 * images[start]]
                later = images[start:] if stall == "delayed" else images[start + len(held) :]
                images[start:] = [*held, *later][: len(images) - start]
        play(self, images, holds)

    monkeypatch.setattr(SimulatedDisplay, "play", stalling)
    audit = audited_capture("fast", "set", load_bench("simulated"), "run")
    assert_labels_correct(audit)
    assert audit.retakes > 0


def test_a_faint_overlay_on_single_frames_is_caught(photos, calibrated):
    assert overlay_kept(photos, load_bench("simulated"), side_px=32, level=24) == (0, 5)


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
    assert audit.evidence["markers"] >= 11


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

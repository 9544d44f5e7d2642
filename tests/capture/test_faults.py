"""Which faults stop a run, which must not, and how a stopped run is resumed."""

import errno
import os
import shutil
import threading
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

from capture_tools import AfterFirstBlock, AtStage, before_the_first_block, in_blocks, make_set
from kills import kill_until_complete
from labcapture.bench import connect, load_bench
from labcapture.calibrate import calibrate
from labcapture.capture.checks.preflight import NoGo
from labcapture.capture.engine import capture
from labcapture.capture.process import process_run
from labcapture.capture.proof.slots import Slots
from labcapture.capture.run import Run, lock_run
from labcapture.capture.storage.blocks import read_block
from labcapture.capture.storage.index import Missing
from labcapture.capture.storage.rejected import read_rejected
from labcapture.data.imageset import open_set
from labcapture.data.samples import build_sample_set
from labcapture.report import morning
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.base.errors import BenchError, Cancelled, InputError, LabError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.simulated import scene

FAST = in_blocks("fast", 8, patience_min=1)
pytestmark = pytest.mark.usefixtures("calibrated")


@contextmanager
def stops_with_one_block(error, words):
    with pytest.raises(error, match=words):
        yield
    with Run("run") as run:
        assert run.summary().proved == 8
        page = (run.path / "report.html").read_text(encoding="utf-8")
    assert words in page.partition("Stopped early.")[2].partition("</p>")[0]


def test_a_bumped_camera_stops_the_run_and_prevents_a_resume_until_it_is_put_back(photos):
    with connect("simulated") as bench:
        with stops_with_one_block(BenchError, "bumped"):
            capture(FAST, photos, bench, "run", progress=AfterFirstBlock(lambda _: bench.rig.cause("bumped_camera")))
        with pytest.raises(BenchError, match="has changed since this run stopped"):
            capture(FAST, photos, bench, "run", accept=["stale"])
        bench.rig.mend()
        assert capture(FAST, photos, bench, "run").complete


def test_a_dead_led_stops_the_run_at_the_timeout(photos):
    with connect("simulated") as bench, stops_with_one_block(LabError, "white level has fallen"):
        capture(FAST, photos, bench, "run", progress=AfterFirstBlock(lambda _: bench.rig.cause("dead_led")))


def test_a_stop_is_recorded_without_its_terminal_command(photos):
    def fail(_):
        raise BenchError("The lens fell off.", "Calibrate again.", "labcapture calibrate")

    with stops_with_one_block(BenchError, "The lens fell off"):
        capture(FAST, photos, "simulated", "run", progress=AfterFirstBlock(fail))
    with Run("run") as run:
        assert run.index.events()[-1].text == "The lens fell off. Calibrate again."


def test_time_spent_paused_does_not_count_towards_the_timeout(photos):
    class Repairer(AfterFirstBlock):
        def note(self, text):
            if "white level has fallen" in text:
                self.pause()
            elif text == "Paused.":
                bench.clock.sleep(600)
                bench.rig.mend()
                self.resume()

    with connect("simulated") as bench:
        assert capture(FAST, photos, bench, "run", progress=Repairer(lambda _: bench.rig.cause("dead_led"))).complete


def test_an_open_bench_reconnects_a_camera_that_was_unplugged_beyond_the_timeout(photos, monkeypatch):
    def disk_full(*arguments, **context):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(morning, "write_page", disk_full)  # this must not hide a stop, or fail a complete run
    with connect("simulated") as bench:
        unplug = AfterFirstBlock(lambda _: bench.rig.cause("camera_unplugged", 300))
        with pytest.raises(LabError, match="No Basler"):
            capture(FAST, photos, bench, "run", progress=unplug)
        bench.clock.sleep(300)
        assert capture(FAST, photos, bench, "run").complete


def test_a_run_that_proved_nothing_begins_again_with_the_new_calibration(photos):
    with connect("simulated") as bench:
        with pytest.raises(Cancelled):
            capture(FAST, photos, bench, "run", progress=before_the_first_block(lambda progress: progress.cancel()))
        bench.rig.change(bump_px=(10.0, 0.0))
        calibrate(bench, "auto")
        progress = before_the_first_block(lambda _: bench.rig.cause("notification", 40.0))  # the run must wait
        assert capture(FAST, photos, bench, "run", progress=progress).complete
    with Run("run") as run:
        assert run.calibration.geometry == latest_calibration(bench.folder).geometry
        assert "recovered" in {event.kind for event in run.index.events()}


@pytest.mark.parametrize("fault", ["notification", "screen_saver", "room_light", "camera_unplugged"])
def test_a_long_disturbance_in_the_preflight_stays_out_of_the_dark_frame(photos, finished_run, fault):
    class Disturber(AtStage):
        def start(self, stage, total=None, done=0):
            if stage == "Checking the proof model" and fault == "room_light":
                bench.clock.sleep(100)  # it goes off only after the preflight
            super().start(stage, total, done)

    with connect("simulated") as bench:
        progress = Disturber("Measuring the light level", lambda _: bench.rig.cause(fault, 90.0))
        assert capture(in_blocks("fast", 24, patience_min=5), photos, bench, "again", progress=progress).complete
    with Run("again") as run, Run(finished_run) as clean:
        excess_dn = cv2.blur(run.dark - clean.dark, (32, 32))
        assert np.abs(excess_dn).max() < 1
        assert "relearnt" not in {event.kind for event in run.index.events()}


def test_an_overlay_that_outlasts_the_preflights_patience_is_no_go(photos):
    progress = AtStage("Measuring the light level", lambda _: bench.rig.cause("notification", 1e6))
    with connect("simulated") as bench, pytest.raises(NoGo, match="Neither black nor white"):
        capture(in_blocks("fast", 8, patience_min=0.1), photos, bench, "run", progress=progress)


@pytest.mark.parametrize("fault", ["camera_unplugged", "dmd_unplugged", "room_light", "screen_saver"])
def test_a_run_continues_after_a_fault_of_half_a_minute(photos, fault):
    with connect("simulated") as bench:
        progress = AfterFirstBlock(lambda _: bench.rig.cause(fault, 30.0))
        assert capture(FAST, photos, bench, "run", progress=progress).complete
    with Run("run") as run:
        assert "recovered" in {event.kind for event in run.index.events()}


def test_faint_lasting_room_light_is_fitted_and_subtracted(photos, monkeypatch):
    monkeypatch.setattr(scene, "ROOM_LIGHT", (0.004, 0.004))
    with connect("simulated") as bench:
        progress = AfterFirstBlock(lambda _: bench.rig.cause("room_light", 1e6))
        assert capture(in_blocks("fast", 8, patience_min=5), photos, bench, "run", progress=progress).complete
    with Run("run") as run:
        assert [event.kind for event in run.index.events()].count("relearnt") == 1
        first, last = (run.index.blocks()[place] for place in (0, -1))
        corners_dn = [read_block(run.path, block)[0, :40:2, :40:2].mean() for block in (first, last)]
        assert run.index.captures(last.number)[0].black_dn == pytest.approx(corners_dn[1] - corners_dn[0], rel=0.2)


def test_a_disk_that_fills_stops_the_run_before_a_write_fails(photos, monkeypatch):
    full = namedtuple("Usage", "free")(1_000_000)
    progress = AfterFirstBlock(lambda _: monkeypatch.setattr(shutil, "disk_usage", lambda _: full))
    with stops_with_one_block(LabError, "disk is full"):
        capture(FAST, photos, "simulated", "run", progress=progress)


def test_a_write_that_fails_halfway_leaves_no_block_behind(photos, monkeypatch, working_folder):
    write = tifffile.imwrite

    def failing_write(file, *arguments, **options):
        if "block-000002" in file.name:
            file.write(b"II*\0")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(file, *arguments, **options)

    with monkeypatch.context() as patch, stops_with_one_block(LabError, "No space left"):
        patch.setattr(tifffile, "imwrite", failing_write)
        capture(FAST, photos, "simulated", "run")
    assert [path.name for path in (working_folder / "run/frames").iterdir()] == ["block-000001.tif"]
    assert capture(FAST, photos, "simulated", "run").complete


def test_a_stopped_run_refuses_any_change_and_then_resumes(photos, working_folder):
    with stops_with_one_block(Cancelled, "Start the same capture again"):
        capture(FAST, photos, "simulated", "run", progress=AfterFirstBlock(lambda progress: progress.cancel()))
    images = np.array(open_set(photos).images)
    images[3, 0, 0] ^= 1
    changed = make_set(working_folder / "changed", images, open_set(photos).ids)
    with pytest.raises(InputError, match="another data set"):
        capture(FAST, changed, "simulated", "run")
    with pytest.raises(InputError, match="inverse_curve changed"):
        capture(in_blocks("fast", 8, inverse_curve=False), photos, "simulated", "run")
    with pytest.raises(InputError, match="another bench"):
        capture(FAST, photos, load_bench("simulated-faulty"), "run")
    with lock_run(working_folder / "run"), pytest.raises(LabError, match="Another process"):
        capture(FAST, photos, "simulated", "run")
    with connect("simulated") as bench:
        bench.rig.change(defocus_px=12.0)
        with pytest.raises(LabError):
            capture(FAST, photos, bench, "run", accept=["stale"])
        bench.rig.change(defocus_px=0.0)
    first = (working_folder / "run/frames/block-000001.tif").read_bytes()
    assert capture(FAST, photos, "simulated", "run").complete
    assert (working_folder / "run/frames/block-000001.tif").read_bytes() == first


def test_a_paused_run_waits_until_it_is_resumed(photos):
    def pause(progress):
        progress.pause()
        threading.Timer(0.3, progress.resume).start()

    assert capture(FAST, photos, "simulated", "run", progress=AfterFirstBlock(pause)).complete
    with Run("run") as run:
        assert [event.kind for event in run.index.events()][-3:] == ["paused", "resumed", "ended"]


def show_wrongly(monkeypatch, bad):
    image = Slots.image

    def wrong_image(self, row, *arguments):
        slot = image(self, row, *arguments)
        slot.levels = 255 - slot.levels if row in bad else slot.levels
        return slot

    monkeypatch.setattr(Slots, "image", wrong_image)


def test_an_image_that_is_always_shown_wrongly_is_missing_and_left_out_of_the_set(photos, monkeypatch, cli):
    images = open_set(photos)
    with monkeypatch.context() as patch:
        show_wrongly(patch, [5])
        status, printed = cli("capture", "fast", "--dataset", photos, "--bench", "simulated", "--out", "run")
    assert status == 1
    assert "23 of 24 images proved, 0 retaken, 1 missing" in printed
    (last, pixels), (first, _), *_ = read_rejected(Path("run"))
    assert (last.id, first.id, pixels.dtype) == (images.ids[5], images.ids[5], np.uint16)
    assert last.residual > 10 * last.tolerance
    assert last.reason in Path("run/report.html").read_text(encoding="utf-8").partition("Rejected frames")[2]
    assert "1 of its 24 images have no proved frame" in str(process_run("run", "lab"))
    assert open_set("lab").ids == [name for name in images.ids if name != images.ids[5]]
    assert capture("fast", photos, "simulated", "run").missing == 0


def test_images_that_were_missing_before_do_not_block_the_rest(photos, monkeypatch):
    with pytest.raises(Cancelled):
        capture(FAST, photos, "simulated", "run", progress=AfterFirstBlock(lambda progress: progress.cancel()))
    with Run("run") as run:
        proved = run.index.proved_images()
        bad = [row for row in np.random.default_rng(0).permutation(24).tolist() if row not in proved][:8]
        run.index.add([Missing(row, "Missing in an earlier capture session.") for row in bad])
    show_wrongly(monkeypatch, bad)
    summary = capture(in_blocks("fast", 8, retakes=1), photos, "simulated", "run")
    assert (summary.proved, summary.missing) == (16, 8)


def test_a_rename_that_is_refused_for_a_moment_is_tried_again(monkeypatch, working_folder):
    refusals, replace = [PermissionError()] * 2, Path.replace

    def locked_by_a_virus_scanner(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked_by_a_virus_scanner)
    write_atomically(working_folder / "block", b"frames")
    assert (working_folder / "block").read_bytes() == b"frames"


def test_kills_lose_no_indexed_frame(working_folder):
    build_sample_set(working_folder / "set", 150)
    report = kill_until_complete(working_folder, "set", kills=3, block_images=8, seed=0, spread_s=0.05)
    assert report.kills == 3
    assert (report.lost, report.complete) == (0, True)

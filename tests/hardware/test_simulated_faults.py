"""The faults of the simulated bench: when they occur, and what each does to a frame."""

import contextlib
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, strategies as st

from labcapture_hardware.base.errors import DeviceError, DeviceLost, FrameDamaged, FrameTimeout
from labcapture_hardware.devices import CameraSettings
from labcapture_hardware.simulated.faults import RECOVERABLE, UNPLUGS, FaultPlan
from toy_bench import PATCH, REGION, flat, key, level, shoot, toy_bench

IMAGES = np.array([flat(grey, 64) for grey in range(1, 201)])


@pytest.fixture
def bench():
    with toy_bench() as bench:
        yield bench


def reconnect_all(bench):
    while True:
        with contextlib.suppress(DeviceError):
            for device in (bench.dmd, bench.display, bench.camera):
                device.reconnect()
            return
        bench.clock.sleep(0.5)


def play_for(bench, frames):
    """Run the camera free at 10 frames per second, reconnecting as needed."""
    bench.camera.configure(CameraSettings(roi=PATCH, exposure_us=16_667, trigger="free", frame_rate_hz=10))
    delivered = []
    while len(delivered) < frames:
        try:
            bench.display.play(IMAGES, [12] * len(IMAGES))
            bench.camera.start()
            for _ in range(100):
                with contextlib.suppress(FrameDamaged):
                    delivered.append(bench.camera.grab(1))
                bench.display.swaps_s()
        except DeviceLost:
            reconnect_all(bench)
    return delivered


@given(st.integers(0, 10**6))
def test_each_fault_occurs_in_any_200_frames(seed):
    plan = FaultPlan(np.random.default_rng(seed), 200)
    plan.armed = True
    frames = defaultdict(list)
    for frame in range(1, 1001):
        for fault in plan.due_at(frame / 10):
            frames["unplugged" if fault in UNPLUGS else fault].append(frame)
    assert len(frames) == len(RECOVERABLE) - 1
    assert all(np.diff([0, *occurred, 1000]).max() <= 200 for occurred in frames.values())


def test_a_faulty_run_has_every_fault_and_mostly_good_frames():
    with toy_bench(faults=True) as bench:
        log = bench.rig.record_truth()
        play_for(bench, 300)
        assert not bench.rig.faults.caused
        with bench.unattended():
            frames = play_for(bench, 1500)
        assert set(bench.rig.faults.caused) == set(RECOVERABLE)
    assert len({frame.frame_id for frame in frames}) == len(frames)
    assert 0.6 < np.mean([not log.by_frame_id[frame.frame_id].faults for frame in frames]) < 0.95


def test_the_default_bench_has_no_faults_and_keeps_no_log(bench):
    with bench.unattended():
        play_for(bench, 300)
    assert not bench.rig.faults.caused
    assert bench.camera.log is None


def test_a_second_connection_has_other_faults():
    first_faults = []
    for _ in range(2):
        with toy_bench(faults=True) as bench, bench.unattended():
            play_for(bench, 200)
            first_faults.append(list(bench.rig.faults.caused))
    assert first_faults[0] != first_faults[1]


def test_faults_of_single_frames(bench):
    log = bench.rig.record_truth()
    for fault, error in [
        ("dropped_frame", FrameTimeout),
        ("ignored_trigger", FrameTimeout),
        ("incomplete_frame", FrameDamaged),
    ]:
        bench.rig.cause(fault)
        with pytest.raises(error):
            shoot(bench, flat(255))
    white = shoot(bench)
    bench.rig.cause("stale_frame")
    stale = shoot(bench, flat(0))
    assert stale.red.mean() == pytest.approx(white.red.mean(), rel=0.01)
    assert not np.array_equal(stale.pixels, white.pixels)
    truth = log.by_frame_id[stale.frame_id]
    assert (truth.shares, truth.faults) == ({key(flat(255)): 1.0}, {"stale_frame"})
    assert level(bench) < 50


def test_late_and_torn_frames(bench):
    log = bench.rig.record_truth()
    bench.dmd.set_mode("video_pattern")
    bench.camera.configure(CameraSettings(roi=PATCH, exposure_us=15_100, trigger="line"))
    was_reported = set()
    for fault in ["torn_frame"] + ["late_frame"] * 10:
        bench.camera.start()
        bench.display.play(IMAGES[:8], [1] * 8)
        bench.clock.sleep(3 / 60)
        bench.rig.cause(fault)
        truths = [log.by_frame_id[bench.camera.grab(1).frame_id] for _ in range(14)]
        (at,) = [index for index, truth in enumerate(truths) if truth.faults]
        assert truths[at].faults == {fault}
        if fault == "torn_frame":
            assert set(truths[at].shares) == {key(IMAGES[2]), key(IMAGES[3])}
            continue
        assert truths[at].shares == truths[at - 1].shares == {key(IMAGES[2]): 1.0}
        reported = np.diff(bench.display.swaps_s()).max() > 1.5 / 60
        assert truths[at + 1].shares == {key(IMAGES[3 if reported else 4]): 1.0}
        was_reported.add(bool(reported))
    assert was_reported == {True, False}


@pytest.mark.parametrize("fault", ["notification", "screen_saver", "room_light", "fading_led", "lost_lock"])
def test_a_lasting_fault_changes_the_frame_and_ends(bench, fault):
    def change(frame):
        return np.abs(frame.red.astype(float) - clean.red).mean()

    log = bench.rig.record_truth()
    clean = shoot(bench, flat(200), roi=REGION)
    noise = change(shoot(bench, roi=REGION))
    bench.rig.cause(fault, 2.0)
    corrupted = shoot(bench, flat(200), roi=REGION)
    bench.clock.sleep(3)
    later = shoot(bench, roi=REGION)
    assert change(corrupted) > 1.8 * noise > 1.6 * change(later)
    assert log.by_frame_id[corrupted.frame_id].faults == {"no_video" if fault == "lost_lock" else fault}
    assert not log.by_frame_id[later.frame_id].faults


def test_unplugging_the_dmd_removes_its_screen(bench):
    white = level(bench, flat(255))
    bench.rig.cause("dmd_unplugged", 2.0)
    for use in (bench.display.swaps_s, bench.dmd.check, bench.dmd.reconnect, bench.display.reconnect):
        with pytest.raises(DeviceLost):
            use()
    reconnect_all(bench)
    assert level(bench, flat(255)) == pytest.approx(white, rel=0.005)


def test_the_led_fades_to_a_floor(bench):
    for _ in range(1000):
        bench.rig.cause("fading_led", 0.01)
    bench.rig.sync()
    assert bench.rig.setup.led == pytest.approx(0.8, abs=0.001)


def test_a_bump_and_a_dead_led_last_until_repaired(bench):
    white, place = level(bench, flat(255)), bench.rig.image_to_camera([0, 0])
    bench.rig.cause("bumped_camera")
    bench.rig.cause("dead_led")
    bench.rig.sync()
    bench.clock.sleep(3600)
    assert level(bench) < 1
    assert np.linalg.norm(bench.rig.image_to_camera([0, 0]) - place) >= 6
    bench.rig.mend()
    assert level(bench) == pytest.approx(white, rel=0.005)

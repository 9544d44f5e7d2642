"""Faults that users of Basler cameras have reported in public. Numbers are issues of github.com/basler/pypylon."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from labcapture_hardware.base.errors import DeviceLost, FrameDamaged, FrameTimeout
from labcapture_hardware.camera import basler
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.camera.link import EmulatorLink
from labcapture_hardware.devices import CameraSettings
from toy_bench import PATCH, flat, key, shoot, toy_bench


@pytest.fixture
def bench():
    with toy_bench() as bench:
        yield bench


def run(bench, trigger, exposure_us=1000, **settings):
    if trigger == "line":
        bench.dmd.set_mode("video_pattern")
    bench.camera.configure(CameraSettings(**{"roi": PATCH} | settings, exposure_us=exposure_us, trigger=trigger))
    bench.camera.start()
    return bench.camera


def test_559_no_frame_predates_the_start(bench):
    log = bench.rig.record_truth()
    bench.display.show(flat(10))
    camera = run(bench, "free")
    bench.clock.sleep(0.5)
    bench.display.show(flat(200))
    bench.clock.sleep(0.1)
    camera.start()
    assert log.by_frame_id[camera.grab(1).frame_id].shares == {key(flat(200)): 1.0}


def test_332_a_lost_frame_shows_in_the_next(bench):
    camera = run(bench, "line")
    first = camera.grab(1)
    bench.rig.cause("dropped_frame")
    frames = [camera.grab(1) for _ in range(3)]
    assert [(frame.lost_before, frame.ignored_triggers) for frame in frames] == [(1, 0), (0, 0), (0, 0)]
    assert frames[0].frame_id == first.frame_id + 2


def test_285_triggers_that_come_too_soon_are_counted(bench):
    camera = run(bench, "line", exposure_us=40_000)
    assert camera.frame_period_s() > 2 / 60
    frames = [camera.grab(1) for _ in range(4)]
    assert [(frame.lost_before, frame.ignored_triggers) for frame in frames[1:]] == [(0, 2)] * 3


def test_285_a_frame_rate_limit_applies_only_when_free_running(bench):
    run(bench, "free", frame_rate_hz=5)
    camera = run(bench, "line", frame_rate_hz=5)
    assert not any(camera.grab(1).ignored_triggers for _ in range(5))


def test_718_a_stream_that_keeps_failing_is_restarted(bench):
    camera = run(bench, "free")
    stream = bench.rig.ace2.stream
    bench.rig.ace2.pending.waiting["incomplete_frame"] = basler.RESTART_AFTER
    for _ in range(basler.RESTART_AFTER):
        with pytest.raises(FrameDamaged, match="0xe2000212"):
            camera.grab(1)
    assert bench.rig.ace2.stream not in (stream, None)
    assert camera.grab(1).lost_before >= basler.RESTART_AFTER


def test_lumaviewpro_685_endless_damaged_frames_raise_an_error(bench):
    bench.rig.ace2.pending.waiting["incomplete_frame"] = 10_000
    for _ in range(basler.GIVE_UP_AFTER - 1):
        with pytest.raises(FrameDamaged):
            shoot(bench)
    with pytest.raises(DeviceLost, match="in a row were damaged"):
        shoot(bench)


def test_480_no_frame_is_a_timeout_and_the_stream_resumes(bench):
    camera = run(bench, "line")
    bench.rig.cause("lost_lock", 1.0)
    with pytest.raises(FrameTimeout, match="trigger cable on Line2"):
        camera.grab(2)
    bench.dmd.reconnect()
    assert camera.grab(1).pixels.shape == (64, 64)


def test_253_and_137_buffers_fit_the_kernels_16_mb(bench):
    bench.rig.ace2.kernel_memory_mb = 16
    camera = run(bench, "free", roi=None)
    assert camera.grab(1).pixels.shape == (1216, 1936)
    assert bench.rig.ace2.nodes.read("MaxNumBuffer") > 50


def test_672_a_removed_camera_is_found_again(bench):
    camera = run(bench, "line")
    before = camera.grab(1)
    bench.rig.cause("camera_unplugged", 3.0)
    for use in (lambda: camera.grab(1), camera.start, camera.frame_period_s, camera.reconnect, camera.record):
        with pytest.raises(DeviceLost):
            use()
    camera.stop()
    bench.clock.sleep(3)
    camera.reconnect()
    camera.start()
    after = camera.grab(1)
    assert (after.frame_id, after.lost_before, after.roi) == (before.frame_id + 1, 0, PATCH)
    assert after.camera_time_s < before.camera_time_s


def test_714_and_794_a_spawned_process_finds_cameras_after_its_parent():
    link = EmulatorLink()
    found = link.cameras()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(link.cameras).result(120) == found != []


def test_186_a_camera_in_use_is_reported(bench):
    second = BaslerCamera(bench.rig.ace2, bench.clock)
    with pytest.raises(DeviceLost, match=r"in use by another program.*pylon Viewer"), second:
        pass
    assert shoot(bench).pixels.any()
    bench.camera.__exit__()
    with second:
        assert second.info == bench.camera.info


def test_samples_2_a_frame_with_another_exposure_is_refused(bench):
    camera = run(bench, "software", exposure_us=5000)
    bench.rig.ace2.nodes.write("ExposureTime", 8000.0)
    camera.trigger()
    with pytest.raises(FrameDamaged, match="8000 µs, not 5000"):
        camera.grab(1)


def test_ros_300_counters_belong_to_their_own_frame(bench):
    camera = run(bench, "line")
    bench.clock.sleep(10.5 / 60)
    bench.rig.cause("ignored_trigger")
    bench.rig.sync()
    bench.clock.sleep(1)
    frames = [camera.grab(1) for _ in range(30)]
    (after,) = [index for index, frame in enumerate(frames) if frame.ignored_triggers]
    assert frames[after].camera_time_s - frames[after - 1].camera_time_s == pytest.approx(2 / 60, rel=1e-3)
    assert [frame.frame_id for frame in frames] == list(range(frames[0].frame_id, frames[0].frame_id + 30))


def test_a_stall_is_buffered_and_a_longer_one_is_counted(bench):
    camera = run(bench, "free", frame_rate_hz=20)
    bench.clock.sleep(3.9)
    assert not any(camera.grab(1).lost_before for _ in range(100))
    bench.clock.sleep(10)
    assert sum(camera.grab(1).lost_before for _ in range(100)) == pytest.approx(6 * 20, abs=2)

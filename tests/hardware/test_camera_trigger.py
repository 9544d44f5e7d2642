"""A triggered ace 2: its late start, its pulse counter, and the plan of a capture that it runs."""

import numpy as np
import pytest

from labcapture.capture.plan import camera_settings, pattern_length_us
from labcapture.capture.sequence import load_sequence
from labcapture_hardware.devices import CameraSettings, Roi
from labcapture_hardware.simulated.genicam_nodes import Spec
from toy_bench import PATCH, flat, key, toy_bench


def start_triggered(bench, settings, pattern_us=15_000):
    bench.dmd.set_mode("video_pattern", pattern_us)
    found = bench.camera.configure(settings)
    bench.camera.start()
    return found


@pytest.mark.parametrize(
    ("refresh_hz", "white_dn_per_s", "delay_us", "clock_ppm"),
    [(60, 1e5, 112, 0), (60, 1e7, 96, 10_000), (59.94, 1e5, 700, -10_000), (120, 1e5, 112, 50), (30, 1e4, 19, 0)],
)
def test_each_pulse_gives_one_whole_pattern_with_every_bit_plane(refresh_hz, white_dn_per_s, delay_us, clock_ppm):
    with toy_bench(refresh_hz=refresh_hz, clock_ppm=clock_ppm) as bench:
        bench.rig.ace2.nodes.start_delay_us = delay_us
        log, pattern_us = bench.rig.record_truth(), pattern_length_us(refresh_hz, white_dn_per_s)
        bench.display.show(flat(255))
        settings = camera_settings(load_sequence("fast"), "triggered", PATCH, 0, refresh_hz, pattern_us, 1)
        found = start_triggered(bench, settings, pattern_us)
        frames = [bench.camera.grab(1) for _ in range(3)]
        (planes_s,) = bench.rig.ace2.delivered.on_s.values()
        assert np.sort(planes_s) == pytest.approx(2 ** np.arange(8) / 255 * pattern_us * 1e-6)
        assert log.by_frame_id[frames[-1].frame_id].shares == {key(flat(255)): 1.0}
        assert (frames[-1].ignored_triggers, bench.camera.frame_period_s() < 1 / refresh_hz) == (0, True)
        assert bench.camera.configure(found) == found  # as on resuming a run


def test_the_pulse_counter_is_started_also_after_a_power_cut():
    with toy_bench() as bench:
        for _ in range(2):
            start_triggered(bench, CameraSettings(roi=PATCH, exposure_us=20_000, trigger="line"))
            assert [bench.camera.grab(1).ignored_triggers for _ in range(3)] == [0, 1, 1]
            bench.rig.ace2.unplug(0)
            bench.camera.reconnect()


def test_starting_again_parses_no_chunk_node_maps():
    with toy_bench() as bench:
        start_triggered(bench, CameraSettings(roi=PATCH, exposure_us=100, trigger="line"))
        parsed = bench.rig.ace2.node_maps_parsed
        bench.camera.start()
        assert bench.rig.ace2.node_maps_parsed == parsed <= 1000


@pytest.mark.parametrize(("rows", "exposure_us"), [(1216, 100), (64, 16_600)])
def test_the_triggered_frame_period_includes_the_start_delay(rows, exposure_us):
    with toy_bench() as bench:
        roi = Roi(x=0, y=0, width=64, height=rows)
        bench.camera.configure(CameraSettings(roi=roi, exposure_us=exposure_us, trigger="line"))
        assert bench.camera.frame_period_s() == pytest.approx(bench.rig.ace2.nodes.frame_s)


def limit_delay(bench, max_us):
    bench.rig.ace2.nodes.specs["TriggerDelay"] = Spec(0.0, limits=(0.0, max_us), selector="TriggerSelector")


@pytest.mark.parametrize(("refresh_hz", "pattern_us"), [(60, 15_000), (59.94, 4046), (50, 18_000), (75, 12_000)])
def test_the_dmd_delays_its_pulse_for_a_camera_that_waits_only_as_long_as_baslers_emulator(refresh_hz, pattern_us):
    with toy_bench(refresh_hz=refresh_hz) as bench:
        limit_delay(bench, 10_000.0)
        bench.display.show(flat(255))
        settings = camera_settings(load_sequence("fast"), "triggered", PATCH, 0, refresh_hz, pattern_us, 1)
        for restore in (bench.dmd.rest, bench.dmd.reconnect):
            bench.reconnect(("video_pattern", pattern_us), settings)
            bench.camera.start()
            assert [bench.camera.grab(1).ignored_triggers for _ in range(3)] == [0, 0, 0]
            (planes_s,) = bench.rig.ace2.delivered.on_s.values()
            assert np.sort(planes_s) == pytest.approx(2 ** np.arange(8) / 255 * pattern_us * 1e-6)
            restore()
        start_s = bench.clock.now_s()
        assert (bench.configure_camera(settings), bench.clock.now_s() - start_s < 0.1) == (settings, True)
        bench.configure_camera(settings.model_copy(update={"opens_after_us": None}))  # a run of version 1
        assert bench.rig.board.pulse_delay_us == 0


def test_a_camera_that_cannot_delay_enough_says_so():
    with toy_bench() as bench:
        limit_delay(bench, 1000.0)
        bench.dmd.set_mode("video_pattern")
        settings = camera_settings(load_sequence("fast"), "triggered", PATCH, 0, 60, 15_000, 1)
        assert (bench.configure_camera(settings).opens_after_us, bench.rig.board.pulse_delay_us) == (None, 0)

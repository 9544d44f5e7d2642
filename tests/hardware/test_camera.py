"""The Basler driver over the fake ace 2 and over Basler's own emulator."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, strategies as st
from pypylon import genicam, pylon

from labcapture_hardware.base.clock import SystemClock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, FrameDamaged, FrameTimeout
from labcapture_hardware.camera import configure, link
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.camera.link import CameraId, EmulatorLink
from labcapture_hardware.camera.nodes import Nodes
from labcapture_hardware.contracts.camera import CHECKS
from labcapture_hardware.contracts.runner import run_check, run_checks
from labcapture_hardware.devices import CameraSettings, Roi
from labcapture_hardware.simulated.ace2_nodes import Ace2Nodes
from labcapture_hardware.simulated.genicam_nodes import Spec
from toy_bench import PATCH, flat, level, shoot, toy_bench

SMALL = Roi(x=0, y=0, width=64, height=64)


@pytest.fixture
def bench():
    with toy_bench() as bench:
        yield bench


@pytest.fixture
def emulator():
    with BaslerCamera(EmulatorLink(), SystemClock(), "0815-0000", "Line2") as camera:
        yield camera


@pytest.mark.parametrize("check", CHECKS)
def test_the_fake_meets_the_contract(bench, check):
    finding = run_check(check, bench.camera, bench.clock)
    assert finding.status == "ok", finding


def test_the_emulator_meets_the_contract(emulator):
    unmet = [finding for finding in run_checks(CHECKS, emulator, SystemClock()) if finding.status != "ok"]
    assert [(finding.title, finding.status) for finding in unmet] == [("Time stamps follow the frame rate", "skipped")]


def test_the_contract_catches_a_camera_that_keeps_old_frames(bench, monkeypatch):
    old = shoot(bench)
    monkeypatch.setattr(bench.camera, "grab", lambda timeout_s: old)
    failed = [finding.title for finding in run_checks(CHECKS, bench.camera, bench.clock) if finding.status == "failed"]
    assert "No frame from before a start is delivered" in failed


def test_a_mosaic_passes_through_pypylon_bit_for_bit(emulator, tmp_path):
    mosaic = np.random.default_rng(0).integers(0, 4096, (96, 128), np.uint16)
    tifffile.imwrite(tmp_path / "mosaic.tif", mosaic * 16)
    emulator.configure(CameraSettings(roi=Roi(x=10, y=6, width=64, height=48), exposure_us=1000))
    with emulator.nodes() as nodes:
        nodes.require("TestImageSelector", "Off")
        nodes.require("ImageFileMode", "On")
        nodes["ImageFilename"].Value = str(tmp_path / "mosaic.tif")
    emulator.start()
    emulator.trigger()
    frame = emulator.grab(5)
    assert np.array_equal(frame.pixels, mosaic[6:54, 10:74])
    assert np.array_equal(frame.red, mosaic[6:54:2, 10:74:2])


def test_the_emulators_failed_buffers_are_counted_as_lost(emulator):
    emulator.configure(CameraSettings(roi=SMALL, exposure_us=1000))
    emulator.start()
    with emulator.nodes() as nodes:
        nodes["ForceFailedBufferCount"].Value = 2
        nodes["ForceFailedBuffer"].Execute()
    for _ in range(2):
        emulator.trigger()
        with pytest.raises(FrameDamaged):
            emulator.grab(5)
    emulator.trigger()
    assert emulator.grab(5).lost_before == 2


def test_the_emulators_removal_is_detected_and_it_reconnects(emulator):
    settings = emulator.configure(CameraSettings(roi=SMALL, exposure_us=1234))
    emulator.start()
    with emulator.nodes() as nodes:
        nodes["FirePnPCallback"].Execute()
    with pytest.raises(DeviceLost, match="unplugged"):
        emulator.grab(5)
    with pytest.raises(DeviceLost):
        emulator.configure(settings)
    emulator.reconnect()
    emulator.start()
    emulator.trigger()
    assert emulator.grab(5).pixels.shape == (64, 64)


def test_only_the_usb_and_emulator_layers_are_made(monkeypatch):
    class Factory:  # it has no EnumerateDevices, which would broadcast on the network
        def CreateTl(self, name):
            made.append(name)

    made = []
    monkeypatch.setattr(pylon.TlFactory, "GetInstance", Factory)
    monkeypatch.setattr(link, "_transport_layer", link._transport_layer.__wrapped__)
    assert link.UsbLink().cameras() == EmulatorLink().cameras() == []
    assert made == ["BaslerUsb", "BaslerCamEmu"]


def test_the_factory_settings_are_not_linear_and_the_drivers_are(bench):
    assert level(bench, flat(255), 1.0) / level(bench, periods=0.25) == pytest.approx(4, rel=0.01)
    assert level(bench, periods=0.25, gain_db=6) / level(bench, periods=0.25) == pytest.approx(1.995, rel=0.01)
    bench.camera.stop()
    with bench.camera.nodes() as nodes:
        configure.load_defaults(nodes)
        assert (nodes.get("BslColorSpace"), nodes.get("BalanceWhiteAuto")) == ("sRgb", "Continuous")
        nodes.require("PixelFormat", "BayerRG12")
        configure.enable_chunks(nodes)
    assert level(bench, periods=0.4) / level(bench, periods=0.1) < 2


def test_settings_left_by_another_program_are_cleared(bench):
    nodes = bench.rig.ace2.nodes
    for name, value in {"Gamma": 0.5, "ReverseX": True, "ExposureAuto": "Continuous", "DigitalShift": 2}.items():
        nodes.write(name, value)
    bench.camera.reconnect()
    assert [nodes.read(name) for name in ("Gamma", "ReverseX", "ExposureAuto", "DigitalShift")] == [1, False, "Off", 0]


def test_a_setting_that_is_not_applied_is_an_error(bench):
    bench.rig.ace2.nodes.specs["BslColorSpace"] = Spec("sRgb", ("Off", "sRgb"), writable=False)
    with pytest.raises(DeviceError, match="keeps BslColorSpace at sRgb"):
        bench.camera.reconnect()
    assert bench.rig.ace2.owner is None


def test_the_fake_refuses_what_pypylon_refuses(bench, emulator):
    for camera in (bench.camera, emulator):
        camera.configure(CameraSettings(roi=SMALL, exposure_us=1000))
        with camera.nodes() as nodes:
            assert nodes["Nonsense"]
            assert not nodes["Nonsense"].IsValid()
            for name, value in [("Width", 64.0), ("Width", np.int64(64)), ("ReverseX", 1), ("Gain", np.float32(1))]:
                with pytest.raises(TypeError):
                    nodes[name].Value = value
            for name, value in [("Width", 10**5), ("Gain", 60.0), ("PixelFormat", "Nonsense"), ("Nonsense", 1)]:
                with pytest.raises(genicam.GenericException):
                    nodes[name].Value = value
            camera.start()
            with pytest.raises(genicam.AccessException):
                nodes["Width"].Value = 128


@given(st.integers(0, 967), st.integers(0, 607), st.integers(1, 968), st.integers(1, 608))
def test_any_region_is_covered_in_the_cameras_steps(x, y, width, height):
    asked = Roi(x=2 * x, y=2 * y, width=2 * min(width, 968 - x), height=2 * min(height, 608 - y))
    settings = CameraSettings(roi=asked, exposure_us=100)
    roi = configure.apply_settings(Nodes(Ace2Nodes()), settings, (1936, 1216), None).roi
    assert 0 <= asked.x - roi.x < 4
    assert 0 <= roi.x + roi.width - asked.x - asked.width < 4
    assert (roi.y, roi.height) == (asked.y, asked.height)


def test_a_refused_setting_leaves_the_old_ones(bench):
    before = shoot(bench)
    with pytest.raises(DeviceError, match="Gain must be from 0"):
        bench.camera.configure(CameraSettings(roi=SMALL, exposure_us=50, gain_db=60))
    bench.camera.start()
    bench.camera.trigger()
    after = bench.camera.grab(1)
    assert (after.roi, after.exposure_us) == (before.roi, before.exposure_us)


def test_the_line_trigger_needs_a_cable():
    with toy_bench({"camera": {}}) as bench, pytest.raises(DeviceError, match="no trigger cable"):
        bench.camera.configure(CameraSettings(exposure_us=1000, trigger="line"))


def test_the_camera_is_chosen_by_serial_number(bench, monkeypatch):
    device = bench.rig.ace2
    ours = device.cameras()[0]
    monkeypatch.setattr(device, "cameras", lambda: [CameraId("other", "007"), ours])
    with pytest.raises(DeviceError, match=r"several cameras.*007"):
        BaslerCamera(device, bench.clock).reconnect()
    with pytest.raises(DeviceLost, match=r"0042 was not found, only.*007"):
        BaslerCamera(device, bench.clock, "0042").reconnect()
    bench.camera.reconnect()
    assert bench.camera.info.serial == ours.serial


def test_the_frame_period_allows_for_the_link(bench):
    bench.camera.configure(CameraSettings(roi=Roi(x=8, y=8, width=1920, height=1200), exposure_us=100))
    assert 1 / bench.camera.frame_period_s() == pytest.approx(78, abs=0.5)


def test_the_time_stamp_is_the_start_of_the_exposure(bench):
    bench.camera.configure(CameraSettings(roi=PATCH, exposure_us=50_000))
    bench.camera.start()
    expected_s = bench.rig.ace2.ticks_ns(bench.clock.now_s() + 112e-6) / 1e9
    bench.camera.trigger()
    assert bench.camera.grab(1).camera_time_s == pytest.approx(expected_s, abs=1e-5)


def test_a_wait_ends_on_time(bench):
    bench.camera.start()
    start_s = bench.clock.now_s()
    with pytest.raises(FrameTimeout):
        bench.camera.grab(0.7)
    assert bench.clock.now_s() - start_s == pytest.approx(0.7, abs=0.003)


def test_a_frame_without_its_chunks_is_damaged(bench):
    bench.rig.ace2.nodes.write("ChunkModeActive", False)
    with pytest.raises(FrameDamaged, match="without its counters"):
        shoot(bench)


def test_a_frame_gives_the_exposure_that_it_really_had(bench):
    bench.rig.ace2.nodes.exposure_offset_us = 80
    assert shoot(bench, periods=0.006).exposure_us == 180


def test_a_broken_transfer_is_a_lost_camera_before_pylon_reports_it(bench, monkeypatch):
    def broken(name, value):
        raise genicam.TimeoutException("The write timed out.")

    monkeypatch.setattr(bench.rig.ace2.nodes, "write", broken)
    with pytest.raises(DeviceLost, match="timed out"):
        shoot(bench)


def test_a_firmware_with_fewer_chunks_and_no_line_counter_still_works(bench):
    bench.rig.ace2.nodes.specs["ChunkSelector"] = Spec("FrameID", ("FrameID",))
    bench.rig.ace2.nodes.specs["CounterEventSource"] = Spec("Off", ("Off",), selector="CounterSelector")
    bench.camera.reconnect()
    bench.dmd.set_mode("video_pattern")
    bench.camera.configure(CameraSettings(roi=PATCH, exposure_us=1000, trigger="line"))
    bench.camera.start()
    first, second = bench.camera.grab(1), bench.camera.grab(1)
    assert second.camera_time_s - first.camera_time_s == pytest.approx(1 / 60, rel=1e-3)
    assert (second.exposure_us, bench.camera.counts.pulse) == (1000, None)


def test_a_monochrome_model_gives_12_bits_too(bench):
    bench.rig.ace2.nodes.specs["PixelFormat"] = Spec("Mono8", ("Mono8", "Mono12", "Mono12p"), while_grabbing=False)
    bench.camera.reconnect()
    assert level(bench, flat(255)) > 1000

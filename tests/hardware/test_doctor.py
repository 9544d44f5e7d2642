"""Bench files, connecting, third-party drivers and `doctor`. No test here looks for real devices."""

import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from labcapture import doctor as doctor_module
from labcapture.bench import connect, load_bench
from labcapture.doctor import doctor, find_devices, list_devices
from labcapture.runtime.shipped import find_file, shipped_files
from labcapture_hardware.base.errors import Cancelled, DeviceError, DeviceLost, InputError, LabError
from labcapture_hardware.base.operator import TurnTo
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.camera.link import CameraId, UsbLink
from labcapture_hardware.display.choice import ScreenInfo
from labcapture_hardware.doctor import basler
from labcapture_hardware.simulated.genicam_nodes import Spec
from toy_bench import toy_bench, toy_config

PLUGIN = """
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.camera.link import EmulatorLink
from labcapture_hardware.base.errors import DeviceLost

def camera(config, clock):
    return BaslerCamera(EmulatorLink(), clock, config.camera.options["unit"])

class Device:
    def __init__(self, settings, clock): pass
    def __enter__(self): return self
    def __exit__(self, *exception): pass
    def reconnect(self): pass

class Display(Device):
    def __enter__(self): raise DeviceLost("The projector is off.", "Switch it on.")

class Mount(Device):
    def turn_to(self, angle_deg): return angle_deg  # wrong: it does not wrap
"""
ENTRY_POINTS = """
[labcapture.cameras]
acme = acme_drivers:camera
broken = acme_missing:camera
[labcapture.displays]
acme = acme_drivers:Display
[labcapture.mounts]
acme = acme_drivers:Mount
"""


def write_bench(text, path="bench.yaml"):
    Path(path).write_text(text, encoding="utf-8")
    return path


def problems(findings):
    return {finding.title: finding for finding in findings if finding.status in ("failed", "warning")}


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    about = tmp_path / "site" / "acme_drivers-1.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Name: acme-drivers\nVersion: 1.0\n", encoding="utf-8")
    (about / "entry_points.txt").write_text(ENTRY_POINTS, encoding="utf-8")
    (about.parent / "acme_drivers.py").write_text(PLUGIN, encoding="utf-8")
    monkeypatch.syspath_prepend(about.parent)
    yield
    sys.modules.pop("acme_drivers", None)


def test_the_shipped_benches_load():
    benches = {name: load_bench(name) for name in shipped_files("bench")}
    assert all(name == config.name for name, config in benches.items())
    assert benches["lab"].simulated is None
    assert benches["simulated-faulty"].simulated.faults
    assert not benches["simulated"].simulated.faults


def test_a_missing_bench_file_never_starts_a_simulation():
    with pytest.raises(InputError, match=r"no bench\.yaml"):
        connect()


def test_a_bench_file_as_users_write_it(tmp_path):
    (tmp_path / "optics").mkdir()
    (tmp_path / "optics" / "ours.yaml").write_bytes(find_file("design", "example").read_bytes())
    text = "\ufeffname: Bänk_2\r\ndesign: ours.yaml\r\ncamera:\r\n  serial: 00401518\r\n  gain_db: 1e-1\r\n"
    config = load_bench(write_bench(text, "optics/b.yaml"))
    assert (config.camera.serial, config.camera.gain_db) == ("00401518", 0.1)
    assert Path(config.design).samefile(tmp_path / "optics" / "ours.yaml")


def test_drivers_in_any_case_and_a_decomposed_accent():
    config = load_bench(
        write_bench("name: Zoe\u0308\ncamera: {driver: Basler}\nmounts: {LP2: {driver: ELL14, address: a}}")
    )
    assert (config.name, config.camera.driver, config.mounts["LP2"].driver) == ("Zo\u00eb", "basler", "ell14")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: ../x", "line 1.*names a folder"),
        ("name: a\ncamera:\n  trigger_lin: Line2", "line 3.*Did you mean `trigger_line`"),
        ("name: a\nimage_px: 512", "1080 rows"),
        ("name: a\nversion: 2", "format version 2"),
        ("name: a\ndmd: {driver: plain}\ncamera: {driver: acme}", "no camera driver `acme`.*basler"),
        ("name: a\nmounts: {LP2: {driver: ell14}}", "LP2 has no `port`"),
    ],
)
def test_a_bad_bench_file_is_reported(text, message):
    write_bench(text)
    with pytest.raises(InputError, match=message), connect():
        pass


def test_only_a_rehearsal_asks_the_operator():
    class Person:
        def ask(self, request):
            raise LabError("asked")

    with connect("simulated", operator=Person()) as bench:
        bench.operator.ask(TurnTo("LP1", 3))
        assert bench.simulated
        assert bench.folder == Path.cwd() / ".labcapture" / "simulated"
    with connect("simulated", operator=Person(), rehearsal=True) as bench, pytest.raises(LabError, match="asked"):
        bench.mounts["LP1"].turn_to(4)


def test_a_working_bench_passes_and_its_facts_are_saved(cli):
    write_bench("name: b\ncamera: {trigger_line: Line3}\nsimulated: {state: reference}")
    status, printed = cli("doctor")
    assert status == 0, printed
    assert "simulated" in printed
    assert "Problems: 0. Warnings: 0." in printed
    (path,) = Path(".labcapture/b/doctor").iterdir()
    facts = yaml.safe_load(path.read_text(encoding="utf-8"))
    assert facts["camera"]["factory_values"]["BslColorSpace"] == "sRgb"
    assert facts["camera"]["dark_dn_by_black_level"][32] == pytest.approx(32, abs=1)
    assert facts["last_pulse_count"] - facts["first_pulse_count"] == 30
    assert (facts["simulated"], len(facts["exposure_sweep"])) == (True, 7)


def test_each_problem_comes_with_its_fix():
    with toy_bench(trigger_cable=False, light=0) as bench:
        bench.rig.ace2.kernel_memory_mb = 16
        bench.rig.ace2.nodes.specs["BslUSBSpeedMode"] = Spec("HighSpeed", writable=False)
        found = problems(doctor(bench))
    assert set(found) == {"USB speed", "USB memory", "Light", "Trigger cable"}
    assert "USB 3 port" in found["USB speed"].remedy
    assert "usbfs_memory_mb" in found["USB memory"].remedy
    assert "Line2" in found["Trigger cable"].detail
    memory, light = found["USB memory"], found["Light"]
    assert (memory.code, memory.value, memory.limit, memory.unit) == ("usb-memory", 16, 256, "MB")
    assert (light.code, light.unit, light.value < light.limit) == ("light", "DN", True)


def test_a_hot_camera_and_saturation_give_their_numbers():
    with toy_bench(light=200) as bench:
        bench.rig.ace2.nodes.specs["BslTemperatureStatus"] = Spec("Critical", writable=False)
        found = {finding.code: finding for finding in doctor(bench) if finding.status == "warning"}
    assert set(found) == {"temperature", "saturation"}
    assert (found["temperature"].value, found["temperature"].unit) == (41, "°C")
    assert found["saturation"].value > found["saturation"].limit


def test_the_codes_are_stable():
    with toy_bench({"camera": {"trigger_line": "Line2"}, "mounts": {"LP2": {"driver": "ell14"}}}) as bench:
        found = {finding.code: finding for finding in doctor(bench, turn_mounts=True)}
        assert doctor(bench)[-2].code == "mount-turn"
    assert " ".join(found) == (
        "bench camera usb-speed camera-identity camera-read-back camera-invalid-settings camera-software-trigger "
        "camera-buffering camera-time-stamps camera-restart camera-reconnection dmd screen display-identity "
        "display-swap-time display-hold-times display-interrupt display-invalid-images display-reconnection "
        "dmd-identity dmd-modes dmd-same-mode dmd-unsupported-mode dmd-idle dmd-reconnection light bayer-phase "
        "trigger-cable mount mount-accuracy mount-wrap-around mount-reconnection record"
    )
    trigger = found["trigger-cable"]
    assert (trigger.value, abs(trigger.limit - 60), trigger.unit) == (
        pytest.approx(60, abs=0.1),
        pytest.approx(3),
        "Hz",
    )


def test_a_camera_in_use_does_not_hide_the_other_devices(monkeypatch):
    def in_use(camera):
        camera.link.attach(camera.link.cameras()[0].serial).Open()
        camera.reconnect()

    monkeypatch.setattr(BaslerCamera, "__enter__", in_use)
    findings = doctor(toy_config())
    assert list(problems(findings)) == ["Camera"]
    assert "in use" in problems(findings)["Camera"].detail
    assert {"DMD", "Screen"} <= {finding.title for finding in findings}


def test_missing_devices_are_reported_with_their_cause(cli, monkeypatch, tmp_path):
    def no_desktop(*_):
        raise DeviceLost("There is no desktop.")

    monkeypatch.setattr(UsbLink, "cameras", lambda link: [])
    monkeypatch.setattr(doctor_module, "list_screens", no_desktop)
    monkeypatch.setattr("labcapture_hardware.display.screen.ScreenDisplay.__enter__", no_desktop)
    monkeypatch.setattr(basler, "USB_DEVICES", tmp_path / "usb")
    write_bench("name: b\ndmd: {driver: plain}")
    for arguments in (["doctor"], ["doctor", "--list"]):
        printed = cli(*arguments)[1]
        assert "No Basler USB camera" in printed
        assert "no desktop" in printed
        assert "udev" not in printed
    (tmp_path / "usb" / "2-1").mkdir(parents=True)
    (tmp_path / "usb" / "2-1" / "idVendor").write_text("2676\n", encoding="ascii")
    status, printed = cli("doctor")
    assert status == 1
    assert "69-basler-cameras.rules" in printed


def test_screens_are_listed_while_the_dmd_is_open(monkeypatch):
    events = []

    @contextmanager
    def dmd(config, clock):
        events.append("open")
        yield
        events.append("close")

    def screens():
        events.append("list")
        return [ScreenInfo("HDMI-1", "DLP", (1920, 1080), 60.0, primary=False)]

    monkeypatch.setattr(UsbLink, "cameras", lambda link: [CameraId("a2A1920", "007")])
    monkeypatch.setattr(doctor_module, "list_screens", screens)
    monkeypatch.setattr(doctor_module, "make_dmd", dmd)
    found = find_devices(load_bench(write_bench("name: b\ndmd: {driver: plain}")))
    assert (found.serials, found.screens, events) == (["007"], ["DLP on HDMI-1"], ["open", "list", "close"])
    assert [finding.code for finding in found.findings] == ["camera", "screen", "dmd"]
    assert [finding.code for finding in list_devices()] == ["camera", "screen", "dmd-screen"]
    assert events[3:] == ["list"]


def test_third_party_drivers_are_found_and_checked(plugin):
    write_bench(
        "name: b\ndmd: {driver: plain}\ncamera: {driver: acme, options: {unit: 0815-0000}}\n"
        "display: {driver: acme}\nmounts: {LP2: {driver: acme}}"
    )
    findings = doctor(turn_mounts=True)
    assert "Emulation" in findings[0].detail
    assert set(problems(findings)) == {"Screen", "The mount accepts angles outside 0° to 360°"}
    write_bench("name: b\ncamera: {driver: broken}")
    with pytest.raises(DeviceError, match="`broken` cannot be loaded"):
        doctor()


def test_it_can_be_cancelled():
    progress = Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        doctor(toy_config(), progress=progress)

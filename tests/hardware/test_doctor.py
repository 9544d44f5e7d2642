"""Bench files, connecting, third-party drivers and `doctor`. No test here looks for real devices."""

import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from labcapture import doctor as doctor_module
from labcapture.bench import connect, load_bench
from labcapture.doctor import doctor, find_devices, list_devices
from labcapture.runtime import accelerator
from labcapture.runtime.shipped import find_file, shipped_files
from labcapture_hardware.base.errors import Cancelled, DeviceError, DeviceLost, InputError, LabError
from labcapture_hardware.base.operator import TurnTo
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.camera.basler import BaslerCamera
from labcapture_hardware.camera.link import CameraId, UsbLink
from labcapture_hardware.display.choice import ScreenInfo
from labcapture_hardware.dmd.transport import BoardInUse
from labcapture_hardware.doctor import basler, transcript as transcript_module
from labcapture_hardware.doctor.transcript import Transcript
from labcapture_hardware.simulated.dlpc900 import FakeDlpc900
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

class Crashing(Device):
    def __enter__(self): raise RuntimeError("SDK error 7")

class Leaking(Device):
    def __init__(self, config, clock): self.options = config.camera.options
    def __enter__(self): raise DeviceLost(f"Cannot log in with {self.options}: hunter22 is wrong.")

class Display(Device):
    def __enter__(self): raise DeviceLost("The projector is off.", "Switch it on.")

class Mount(Device):
    def turn_to(self, angle_deg): return angle_deg  # wrong: it does not wrap
"""
ENTRY_POINTS = """
[labcapture.cameras]
acme = acme_drivers:camera
crashing = acme_drivers:Crashing
leaking = acme_drivers:Leaking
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


@pytest.fixture(autouse=True)
def no_graphics_card(monkeypatch):
    monkeypatch.setattr(accelerator, "nvidia_cards", list)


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
        "trigger-cable accelerator mount mount-accuracy mount-wrap-around mount-reconnection record"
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


def test_the_screen_of_a_dmd_that_another_program_has_open_is_not_covered(monkeypatch):
    def in_use(self):
        raise BoardInUse("It is in use.")

    monkeypatch.setattr(FakeDlpc900, "open", in_use)
    statuses = {finding.code: finding.status for finding in doctor(toy_config())}
    assert (statuses["camera"], statuses["dmd"], statuses["screen"]) == ("ok", "failed", "skipped")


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
        assert "install Basler's USB driver" in printed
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
    def dmd(config, clock, progress):
        events.append("open")
        yield
        events.append("close")

    def screens():
        events.append("list")
        return [ScreenInfo("HDMI-1", "DLP", (1920, 1080), 60.0, primary=False)]

    monkeypatch.setattr(UsbLink, "cameras", lambda link: [CameraId("a2A1920", "007")])
    monkeypatch.setattr(doctor_module, "list_screens", screens)
    monkeypatch.setattr(doctor_module, "make_dmd", dmd)
    monkeypatch.setattr(doctor_module, "_SCREEN_APPEARS_S", 0)
    found = find_devices(load_bench(write_bench("name: b")))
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


def test_a_dmd_with_no_usb_is_not_said_to_have_passed_anything():
    found = {finding.code: finding for finding in doctor(toy_config({"dmd": {"driver": "plain"}}))}
    assert {code: found[code].status for code in found if code.startswith("dmd")} == {"dmd": "skipped"}
    assert (found["light"].status, "free-running" in found["trigger-cable"].detail) == ("ok", False)


def test_a_monochrome_camera_has_no_wrong_bayer_phase():
    (found,) = [finding for finding in doctor(toy_config(monochrome=True)) if finding.code == "bayer-phase"]
    assert (found.status, "monochrome" in found.detail) == ("skipped", True)


def test_a_bench_with_a_plug_in_camera_is_not_asked_for_a_basler(plugin, cli, monkeypatch):
    monkeypatch.setattr(UsbLink, "cameras", lambda link: [])
    monkeypatch.setattr(doctor_module, "list_screens", list)
    write_bench("name: b\ndmd: {driver: plain}\ncamera: {driver: Crashing}\ndisplay: {driver: acme}")
    assert [finding.status for finding in find_devices(load_bench()).findings] == ["skipped", "skipped"]
    for arguments in (["doctor", "--list"], ["doctor"]):
        printed = cli(*arguments)[1]
        assert ("No Basler" in printed, "receiver" in printed) == (False, False)
    assert "The driver raised RuntimeError('SDK error 7')" in printed
    assert "The projector is off" in printed


def test_leaving_in_standby_and_a_torch_without_cuda_are_warnings(monkeypatch):
    monkeypatch.setattr(accelerator, "nvidia_cards", lambda: ["RTX 4090"])
    monkeypatch.setattr(accelerator, "torch_build", lambda: ("2.14.1+cpu", None))
    found = problems(doctor(toy_config({"dmd": {"leave": "standby"}})))
    assert {finding.code for finding in found.values()} == {"dmd-leave", "accelerator"}


def read_report(path="report.zip"):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_the_report_has_versions_settings_findings_and_the_traffic_with_each_device(cli):
    write_bench("name: b\ncamera: {trigger_line: Line2}\nmounts: {LP2: {driver: ell14}}\nsimulated: {state: reference}")
    status, printed = cli("doctor", "--report", "report.zip")
    assert (status, "report.zip" in printed) == (0, True)
    report = read_report()
    assert {"numpy", "pypylon", "labcapture"} <= set(yaml.safe_load(report["versions.yaml"])["packages"])
    assert yaml.safe_load(report["bench.yaml"])["camera"]["trigger_line"] == "Line2"
    assert "trigger-cable" in [finding["code"] for finding in yaml.safe_load(report["findings.yaml"])["findings"]]
    assert "> 00 01 03 00 00 02 00  # power (0x0200)" in report["traffic/dmd.txt"]
    assert "idle (0x0201)" in report["traffic/dmd.txt"].splitlines()[-2]  # its closing too
    for words in ("BslColorSpace.Value = 'Off'", "BslExposureStartDelay.Value -> 112.0", "StartGrabbing", "frame_id=0"):
        assert words in report["traffic/camera.txt"]
    assert ("> b'0in'" in report["traffic/mounts.txt"], "IN0E" in report["traffic/mounts.txt"]) == (True, True)
    assert "play(<uint8 array (8, 64, 64)>" in report["traffic/display.txt"]
    assert (sum(map(len, report.values())) < 1e6, Path("report.zip").stat().st_size < 1e5) == (True, True)


def test_the_report_is_written_when_devices_fail_and_holds_no_secret(plugin, cli):
    options = "options: {url: 'rtsp://lab:hunter22@camera.invalid/1', key: 'ab\\cd\u00e9'}"
    write_bench(f"name: b\ndmd: {{driver: plain}}\ncamera: {{driver: leaking, {options}}}\ndisplay: {{driver: acme}}")
    assert cli("doctor", "--report", "report.zip")[0] == 1
    report = read_report()
    assert "Cannot log in" in report["findings.yaml"]
    assert "Cannot log in" in report["traffic/camera.txt"]
    assert set(yaml.safe_load(report["bench.yaml"])["camera"]["options"]) == {"url", "key"}
    assert not [secret for secret in ("hunter22", "cd\u00e9", "cd\\xE9") if secret in "".join(report.values())]
    for camera, status, words in [("driver: broken", 1, "cannot be loaded"), ("options: hunter22", 2, "line 2")]:
        write_bench(f"name: b\ncamera: {{{camera}}}")
        assert cli("doctor", "--report", "report.zip")[0] == status
        assert (words in (found := read_report()["findings.yaml"]), "hunter22" in found) == (True, False)


def test_the_report_replaces_only_a_report(cli):
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr("photo.png", "")
    for name in ("data.zip", write_bench("name: b\nsimulated: {}")):
        before = Path(name).read_bytes()
        assert (cli("doctor", "--report", name)[0], Path(name).read_bytes()) == (2, before)


def test_a_windows_home_folder_is_left_out_of_a_quoted_error(monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: r"C:\Users\Ada")
    assert "Ada" not in Transcript().without_secrets(repr(OSError(r"C:\Users\Ada\bench.yaml")))


def test_a_transcript_keeps_its_beginning_and_its_end_within_a_limit():
    transcript = Transcript()
    for number in range(3 * transcript_module.KEPT_LINES):
        transcript.add("camera", f"line {number} {'x' * 1000 * (number == 0)}")
    lines = transcript.texts()["camera"].splitlines()
    assert (len(lines), len(lines[0]) < 400) == (2 * transcript_module.KEPT_LINES + 1, True)
    assert ("line 0" in lines[0], f"line {number}" in lines[-1]) == (True, True)

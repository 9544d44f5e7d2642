import re
from collections import namedtuple
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import psutil
import pytest

from capture_tools import make_set
from labcapture.bench import connect, load_bench
from labcapture.capture import engine
from labcapture.capture.checks import computer
from labcapture.capture.checks.gates import GATES
from labcapture.capture.checks.preflight import NoGo
from labcapture.capture.engine import capture, preflight
from labcapture.capture.process import process_run
from labcapture.capture.sequence import Sequence, load_sequence
from labcapture.data.imageset import open_set
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.settings import SettingsError, parse_settings, write_settings
from labcapture_hardware.bench_file import DmdSection


def test_preflight_alone_says_go_and_writes_no_run(photos, calibrated, cli):
    status, printed = cli("capture", "fast", "--dataset", photos, "--bench", "simulated", "--out", "run", "--preflight")
    assert status == 0
    for words in ("Run folder", "Sleep", "Screen", "obscured state", "Trigger", "Light", "Disk space", "Time", "Go."):
        assert words in printed
    assert not Path("run").exists()


def test_weak_light_is_a_gate_that_the_set_records(photos):
    bench = load_bench("simulated").with_simulated(light=0.01)
    with pytest.raises(NoGo, match=r"needs about .* s per image.*--accept weak-light"):
        capture("paper", photos, bench, "run")
    assert not Path("run").exists()
    assert capture("paper", photos, bench, "run", accept=["weak-light", "leak", "stale", "sleep"]).complete
    process_run("run", "lab")
    assert open_set("lab").provenance.accepted == ("weak-light",)
    assert "weak-light" in Path("run/report.html").read_text(encoding="utf-8")


def test_an_exposure_that_saturates_names_the_filter(photos, calibrated):
    checks = preflight(Sequence(pacing="stepped", exposure_periods=12), photos, "simulated", "run")
    assert not checks.go
    assert "optical density 0.6" in str(checks)


def test_saturation_cannot_be_accepted_as_weak_light(photos, calibrated):
    sequence = Sequence(pacing="stepped", exposure_periods=12)
    checks = preflight(sequence, photos, "simulated", "run", accept=list(GATES))
    (failed,) = (finding for finding in checks.findings if not finding.passed)
    assert (failed.code, failed.unit, checks.accepted) == ("saturation", "DN", ())
    assert failed.value > failed.limit
    assert "--accept" not in str(checks)


def test_findings_have_codes_and_numbers(photos, calibrated):
    found = {finding.code: finding for finding in preflight("fast", photos, "simulated", "run").findings}
    checks = ["run-folder", "sleep", "screen", "optics", "trigger", "weak-light", "disk-space", "duration"]
    assert list(found) == checks + [finding.code for finding in open_set(photos).provenance.findings]
    assert found["weak-light"].value >= found["weak-light"].limit == load_sequence("fast").min_snr
    assert found["disk-space"].value > found["disk-space"].limit > 0.2
    assert (found["disk-space"].unit, found["duration"].unit) == ("GB", "s")
    assert 0.5 < found["duration"].value < 60


def fail_sleep_check(monkeypatch, remedy="Turn it off."):
    finding = Finding("sleep", "failed", "Sleep", "This computer may sleep.", remedy)
    monkeypatch.setattr(engine, "keep_awake", lambda needed: nullcontext(finding))


def test_a_gate_is_accepted_by_its_code_and_not_by_its_remedy(photos, calibrated, monkeypatch):
    fail_sleep_check(monkeypatch, "Pass --accept leak.")
    assert not preflight("fast", photos, "simulated", "run", accept=["leak"]).go
    checks = preflight("fast", photos, "simulated", "run", accept=["sleep"])
    assert (checks.go, checks.accepted) == (True, ("sleep",))
    not_a_gate = Finding("run-folder", "failed", "Run folder", "It is remote.", "Pass --accept sleep.")
    monkeypatch.setattr(computer, "check_local", lambda out: not_a_gate)
    assert not preflight("fast", photos, "simulated", "run", accept=["sleep"]).go


@pytest.mark.parametrize("gate", GATES)
def test_a_no_go_names_options_in_the_terminal_only(gate, photos, calibrated, cli, monkeypatch, working_folder):
    sequence = load_sequence("paper" if gate == "weak-light" else "fast")
    write_settings(working_folder / "sequence.yaml", sequence.model_copy(update={"min_snr": 1000}))
    if gate == "sleep":
        fail_sleep_check(monkeypatch)
    with connect("simulated") as bench:
        if gate == "stale":
            bench.rig.change(defocus_px=12.0)
        elif gate == "leak":
            bench.rig.turn("QWP2", bench.rig.setup.dials_deg["QWP2"] + 12)
    for only_checks in (["--preflight"], []):
        arguments = "sequence.yaml", "--dataset", photos, "--bench", "simulated", "--out", "run", *only_checks
        status, printed = cli("capture", *arguments)
        assert status == 1
        assert f"--accept {gate}" in printed
        assert ("labcapture calibrate" in printed) == (gate in ("stale", "leak"))
    with pytest.raises(NoGo) as raised:
        capture("sequence.yaml", photos, "simulated", "run")
    assert raised.value.remedy
    assert not re.search(r"--\w|labcapture ", f"{raised.value.cause} {raised.value.remedy}")


def test_a_bench_in_the_wrong_state_is_no_go(photos, calibrated):
    class Idle:
        def ask(self, request):
            pass

    with connect("simulated", operator=Idle(), rehearsal=True) as bench:
        bench.rig.turn("LP2", bench.rig.setup.dials_deg["LP2"] + 90)
        assert not preflight("fast", photos, bench, "run").go


def test_fast_needs_the_usb_cable(photos):
    bench = load_bench("simulated").model_copy(update={"dmd": DmdSection(driver="plain")})
    assert "without USB" in str(preflight("fast", photos, bench, "run"))


def test_network_folders_and_small_disks_are_no_go(monkeypatch, working_folder):
    assert computer.check_disk(working_folder / "a/b", 1e18).status == "failed"
    assert computer.check_local(working_folder / "a/b").status == "ok"
    assert computer.check_local(working_folder / "OneDrive - Lab/run").status == "warning"
    share = namedtuple("Mount", "mountpoint fstype opts")(str(working_folder.resolve()), "cifs", "rw")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [share])
    assert computer.check_local(working_folder / "run").status == "failed"


def test_bad_input_exits_with_status_2_and_a_message(photos, cli, working_folder):
    make_set(working_folder / "small", [np.zeros((64, 64), np.uint8)])
    (working_folder / "notes").mkdir()
    (working_folder / "notes/thesis.txt").write_text("mine", encoding="utf-8")
    simulated = ("--bench", "simulated")
    for arguments, words in [
        (("paper", "--dataset", photos, "--out", "run"), "no bench.yaml"),
        (("papre", "--dataset", photos, *simulated, "--out", "run"), "paper"),
        (("paper", "--dataset", "small", *simulated, "--out", "run"), "64 x 64"),
        (("paper", "--dataset", photos, *simulated, "--out", "run", "--accept", "labels"), "no gate"),
        (("paper", "--dataset", photos, *simulated, "--out", "notes"), "already exists"),
    ]:
        status, printed = cli("capture", *arguments)
        assert status == 2
        assert words in printed
    assert [path.name for path in (working_folder / "notes").iterdir()] == ["thesis.txt"]


def test_sequences_that_cannot_work_are_refused():
    assert [load_sequence(name).pacing for name in ("paper", "fast", "stepped")] == ["free", "triggered", "stepped"]
    with pytest.raises(SettingsError, match="no trigger"):
        parse_settings("pacing: triggered", Sequence)
    with pytest.raises(SettingsError, match="camera_fps"):
        parse_settings("images_per_s: 10", Sequence)

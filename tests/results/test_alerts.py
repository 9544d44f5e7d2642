import io
import json
import os
import shutil
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import labcapture.api as lc
from alert_service import SECRET
from labcapture.cli import terminal
from labcapture.runtime import alerts, watch
from labcapture.runtime.watch import Watch

V1 = Path(__file__).parents[1] / "fixtures" / "v1"


@pytest.fixture
def sent(monkeypatch):
    monkeypatch.setattr(terminal, "send_alert", lambda *alert: messages.append(alert))
    return (messages := [])


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    return (clock := SimpleNamespace(now_s=0))


def test_the_address_is_set_tested_and_removed_and_never_shown(cli, alert_service, monkeypatch):
    assert cli("alerts", "test")[0] == 2
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{alert_service.address}\n"))
    said = [cli("alerts", "set")]
    assert alert_service.messages.empty()
    assert os.name == "nt" or alerts.setting_file().stat().st_mode & 0o077 == 0
    said += [cli("alerts", "set", f"nowhere://{SECRET}"), cli("alerts", "test"), cli("alerts", "show")]
    assert alert_service.messages.get_nowait()["title"].endswith(": Test")
    assert "json://****" in said[-1][1]
    assert "was delivered" in said[-1][1]
    alerts.setting_file().write_text(f'{{"address": "{SECRET}', encoding="utf-8")
    lc.send_alert("A damaged setting raises nothing")
    said += [cli("alerts", "show"), cli("alerts", "remove")]
    assert [status for status, _ in said] == [0, 2, 0, 0, 2, 0]
    assert not any(SECRET in text for _, text in said)
    assert not list(alerts.setting_file().parent.iterdir())


def test_nothing_is_sent_unless_it_is_set_up(monkeypatch):
    monkeypatch.setattr(alerts, "_start_sender", pytest.fail)
    with lc.terminal("A night's work"):
        pass
    assert not lc.alert_setting().service


def test_a_capture_does_not_wait_for_a_service_that_hangs_and_then_fails(cli, alert_service):
    alerts.setting_file().write_text(json.dumps({"version": 1, "address": alert_service.address}), encoding="utf-8")
    alert_service.answering.clear()
    alert_service.status = 500
    shutil.copytree(V1 / "unfinished-run", ".", dirs_exist_ok=True)
    bench = lc.bench_folder(lc.load_bench("bench.yaml"))
    bench.mkdir(parents=True)
    shutil.move("simulated-state.yaml", bench)
    status, printed = cli("capture", "sequence.yaml", "--dataset", "set", "--bench", "bench.yaml", "--out", "run")
    assert (status, lc.alert_setting().last_message) == (0, "")
    message = alert_service.messages.get(timeout=60)
    assert message["title"].endswith("The capture run is complete")
    assert message["message"].startswith("9 of 9 images proved")
    alert_service.answering.set()
    assert alerts._sending[-1].wait() == 1
    assert "could not be delivered" in lc.alert_setting().last_message
    cli("doctor", "--bench", "bench.yaml", "--report", "doctor.zip")
    with zipfile.ZipFile("doctor.zip") as archive:
        archive.extractall("unpacked")
    assert SECRET not in printed
    assert not [path for path in Path().rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_the_terminal_tells_of_a_request_and_a_stop_but_not_of_short_work(sent, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n\n\nq\n"))
    with lc.terminal() as progress:
        progress.ask(lc.TurnTo("LP1", 5))
    assert sent == []
    with pytest.raises(lc.Cancelled), lc.terminal("The sweep") as progress:
        [progress.ask(lc.TurnTo("LP2", angle)) for angle in (10, 20, 30)]
    assert sent == [
        ("The sweep needs a hand", "Turn LP2 to 10.00° on its dial."),
        ("The sweep has stopped", "Stopped at your request."),
    ]


def test_the_terminal_tells_of_a_stalled_run_with_its_fault(sent, clock, monkeypatch):
    monkeypatch.setattr(terminal, "_LOOK_EVERY_S", 0.005)
    with lc.terminal() as progress:
        progress.start("Capturing", 100, 40)
        progress.show(lc.Tally(100, 40, 0, 0, None))
        progress.note("The camera is unplugged.")
        clock.now_s = 121
        while not sent:
            time.sleep(0.005)
    assert sent[0][1] == "No progress for 2 min. 40 of 100 images. The camera is unplugged."
    assert [title.rpartition(" ")[2] for title, _ in sent] == ["hand", "ended"]


def test_only_a_stall_of_the_frames_counts_and_only_once(clock):
    progress, told = lc.Progress(), []
    watched = Watch("It", progress, False, lambda alert: told.append(alert.title))

    def after(seconds, done=None):
        clock.now_s += seconds
        progress.done = progress.done if done is None else done
        watched.look()
        return [told.pop(0) for _ in list(told)]

    progress.start("Fitting", 10)
    assert after(0) + after(500) == []
    progress.start("Capturing", 100)
    watched.show(lc.Tally(100, 0, 0, 0, None))
    assert after(100, 30) + after(100, 60) == []
    progress.pause()
    assert after(500) == []
    progress.resume()
    assert after(50, 50) + after(50, 60) == []  # a block that is shown again is no progress
    assert after(50, 50) + after(500) == ["It needs a hand"]
    assert after(1, 61) == ["It continues"]
    watched.show(lc.Tally(100, 61, 0, 0, None))
    progress.start("Capturing", 100)  # a campaign's next run
    watched.show(lc.Tally(100, 0, 0, 0, None))
    assert after(100, 5) + after(100, 10) == []


def test_an_operator_at_the_bench_is_told_only_of_a_request_that_waits(clock):
    told = []
    watched = Watch("It", lc.Progress(), False, told.append)
    watched.ask("First")
    clock.now_s = 100
    watched.answered()
    watched.ask("Second")
    clock.now_s = 200
    watched.look()
    assert told == []
    clock.now_s = 300
    watched.look()
    watched.look()
    watched.end(lc.RunSummary(Path(), 9, 8, 0, 1, False))
    assert told == [("It needs a hand", "Second"), ("It is incomplete", "8 of 9 images proved, 0 retaken, 1 missing.")]

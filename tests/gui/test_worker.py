import multiprocessing
import queue
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from labcapture.runtime.worker import Worker, WorkerDied
from labcapture_hardware.base.errors import Cancelled, InputError, LabError
from labcapture_hardware.base.progress import Progress


class OnNote(Progress):
    def __init__(self, action):
        super().__init__()
        self._action = action

    def note(self, text):
        self._action(self)


def test_a_call_is_cancelled_and_the_next_is_notified(worker_jobs):
    host = worker_jobs.Host
    with closing(Worker("test", host)) as worker:
        with pytest.raises(Cancelled):
            worker.bind_method(host.wait_for_word)(OnNote(Progress.cancel))
        progress = OnNote(lambda _: worker.notify(host.set_word, "go"))
        assert worker.bind_method(host.wait_for_word)(progress) == "go"
        assert (progress.stage, progress.total) == ("Waiting", 10)
        assert not Path("closed").exists()
    assert Path("closed").exists()
    assert not [child for child in multiprocessing.active_children() if child.name == "labcapture test"]


def test_every_failure_comes_back_as_lab_error_and_the_worker_continues(worker_jobs):
    with closing(Worker("test")) as worker:
        with pytest.raises(WorkerDied, match="status 3"):
            worker.bind(worker_jobs.fail, how="crash")(Progress())
        with pytest.raises(InputError, match=r"a\.yaml, line 2: wrong\. Correct it\."):
            worker.bind(worker_jobs.fail, how="input")(Progress())
        with pytest.raises(LabError, match="ZeroDivisionError"):
            worker.bind(worker_jobs.fail, how="bug")(Progress())


@pytest.mark.parametrize("during_call", [True, False])
def test_a_failed_notification_is_an_error_and_stops_nothing(worker_jobs, during_call):
    host, errors = worker_jobs.Host, queue.SimpleQueue()
    causes = {"bug": "ZeroDivisionError('oops')", "input": "line 2", "cancelled": "Stopped", "exit": "SystemExit(4)"}

    def fail_then_answer(_=None):
        for how, cause in causes.items():
            worker.notify(worker_jobs.fail, how)
            error = errors.get(timeout=60)
            assert cause in error.cause
            assert not isinstance(error, Cancelled)
        worker.notify(host.set_word, "go")

    with closing(Worker("test", host, errors.put)) as worker:
        with pytest.raises(Cancelled):
            worker.bind_method(host.wait_for_word)(OnNote(Progress.cancel))
        if not during_call:
            fail_then_answer()
        assert worker.bind_method(host.wait_for_word)(OnNote(fail_then_answer) if during_call else Progress()) == "go"
        assert not Path("closed").exists()
    assert errors.empty()


def test_the_host_is_closed_when_its_caller_dies():
    script = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from labcapture.runtime.worker import Worker
from labcapture_hardware.base.progress import Progress
from worker_jobs import Host
progress = Progress()
progress.note = lambda text: os._exit(9)
Worker("test", Host).bind_method(Host.wait_for_word)(progress)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    deadline_s = time.monotonic() + 60
    while not Path("closed").exists():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def test_run_in_process_trains_and_reports_errors_without_torch_in_the_caller():
    script = """
import sys
import labcapture.api as lc
lc.build_sample_set("photos", 48, size_px=32)
settings = lc.ClassifierSettings(backbone="tiny", weights="random", epochs=1)
assert "ap" in lc.run_in_process("classifier", lc.Progress(), dataset="photos", out="model", settings=settings)
try:
    lc.run_in_process("clasifier", lc.Progress())
except lc.InputError as error:
    print(error.cause, "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "There is no training job `clasifier`. False\n", done.stderr

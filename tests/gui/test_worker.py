import multiprocessing
import subprocess
import sys
import time
from pathlib import Path

import pytest

from labcapture.runtime.worker import Worker, WorkerDied
from labcapture_hardware.base.errors import Cancelled, InputError, LabError
from labcapture_hardware.base.progress import Progress


@pytest.fixture(autouse=True)
def jobs_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)


class OnNote(Progress):
    def __init__(self, action):
        super().__init__()
        self._action = action

    def note(self, text):
        self._action(self)


def test_a_call_is_cancelled_and_the_next_is_steered():
    with Worker("test", "worker_jobs:Host") as worker:
        with pytest.raises(Cancelled):
            worker.call("wait_for_word", OnNote(Progress.cancel))
        progress = OnNote(lambda _: worker.tell("hear", word="go"))
        assert worker.call("wait_for_word", progress) == "go"
        assert (progress.stage, progress.total) == ("Waiting", 10)
        assert not Path("left safe").exists()
    assert Path("left safe").exists()
    assert not [child for child in multiprocessing.active_children() if child.name == "labcapture test"]


def test_every_failure_comes_back_as_lab_error_and_the_worker_goes_on():
    with Worker("test") as worker:
        with pytest.raises(WorkerDied, match="status 3"):
            worker.call("worker_jobs:fail", Progress(), how="crash")
        with pytest.raises(InputError, match=r"a\.yaml, line 2: wrong\. Mend it\."):
            worker.call("worker_jobs:fail", Progress(), how="input")
        with pytest.raises(LabError, match="ZeroDivisionError"):
            worker.call("worker_jobs:fail", Progress(), how="bug")


def test_the_host_is_left_safe_when_its_caller_dies():
    script = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from labcapture.runtime.worker import Worker
from labcapture_hardware.base.progress import Progress
progress = Progress()
progress.note = lambda text: os._exit(9)
Worker("test", "worker_jobs:Host").call("wait_for_word", progress)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    deadline_s = time.monotonic() + 60
    while not Path("left safe").exists():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)

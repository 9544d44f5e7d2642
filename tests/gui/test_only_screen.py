"""A DMD that is the only screen: a real full-screen window under Xvfb, with Basler's emulator as the camera."""

import shutil
import subprocess
from pathlib import Path

import pytest

from labcapture_gui.jobs import Activity, Task

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ("Xvfb", "xdotool"))), reason="needs Xvfb and xdotool")

_BENCH = "name: lone\ncamera: {driver: basler-emulator}\ndmd: {driver: plain}\ndisplay: {screen: screen}\n"


@pytest.fixture
def only_screen(qapp, xvfb):
    """Processes that start from now on use it. The application's own window stays off screen."""
    xvfb("1920x1080")


def covered():
    search = ["xdotool", "search", "--onlyvisible", "--name", "labcapture DMD"]
    return subprocess.run(search, capture_output=True, timeout=30).returncode == 0


def test_the_window_is_minimised_for_a_task_and_escape_brings_it_back(only_screen, person):
    Path("bench.yaml").write_text(_BENCH, encoding="utf-8")
    window = person.open()
    person.do_next_step("Connect")
    assert window.app.connection.only_screen
    assert not covered()
    assert not window.isMinimized()

    person.click(window.next)
    assert window.isMinimized()
    person.until(covered)
    subprocess.run(["xdotool", "key", "Escape"], check=True, timeout=30)
    person.wait()
    assert not covered()
    assert not window.isMinimized()
    assert window.next.text() == "Run the automatic steps"


def test_the_window_comes_back_for_a_dial_turn_but_cannot_show_a_live_score(only_screen, person, worker_jobs):
    Path("bench.yaml").write_text(_BENCH, encoding="utf-8")
    window = person.open()
    app = window.app
    person.do_next_step("Connect")
    app.bench.submit(Task(app.bench_call(worker_jobs.ask_for_a_turn), Activity.CALIBRATE))
    person.until(Path("waiting before").exists)
    assert (covered(), window.isMinimized()) == (True, True)

    Path("before").touch()
    person.until(lambda: window.prompt.waiting)
    assert (covered(), window.isMinimized()) == (False, False)
    assert window.prompt.reading.text() == "LP2 12.50°"
    person.press("Return")
    person.until(Path("waiting after").exists)
    assert (covered(), window.isMinimized()) == (True, True)

    Path("after").touch()
    person.wait()
    assert (covered(), window.isMinimized(), window.prompt.isVisible()) == (False, False, False)
    app.bench.submit(Task(app.bench_call(worker_jobs.ask_for_focus), Activity.CALIBRATE))
    assert "second screen" in person.error().remedy
    assert (covered(), window.isMinimized()) == (False, False)

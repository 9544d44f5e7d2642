"""The real window on private X servers, checked against the server's pixels."""

import contextlib
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from labcapture_hardware.base.clock import SystemClock
from labcapture_hardware.base.errors import Cancelled, DeviceError, DeviceLost
from labcapture_hardware.contracts.display import CHECKS
from labcapture_hardware.contracts.runner import run_checks
from labcapture_hardware.display import process
from labcapture_hardware.display.screen import ScreenDisplay, list_screens

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("Xvfb", "xrandr", "xdotool"))), reason="needs Xvfb, xrandr and xdotool"
)

MAIN, DMD = np.s_[:, :1280], np.s_[:, 1280:]
NOISE = np.random.default_rng(0).integers(0, 256, (1080, 1920), np.uint8)


class Desktop:
    """A main screen of 1280 x 1080, with room for a DMD on its right."""

    def __init__(self, file):
        self._file = file
        self.plug("*main", 1280, 0, "screen")

    def plug(self, name="dmd", width=1920, x=1280, output="none"):
        self.run("xrandr", "--setmonitor", name, f"{width}/500x1080/280+{x}+0", output)

    def unplug(self, name="dmd"):
        self.run("xrandr", "--delmonitor", name)

    def run(self, *command):
        subprocess.run(command, check=True, capture_output=True, timeout=30)

    def pixels(self):
        """The frame buffer, into which this server draws the cursor too."""
        return np.frombuffer(self._file.read_bytes()[-1080 * 3200 * 4 :], np.uint8).reshape(1080, 3200, 4)[..., :3]

    def press_escape(self):
        self.run("xdotool", "mousemove", "2000", "500", "key", "Escape")


@pytest.fixture
def desktop(xvfb):
    desktop = Desktop(xvfb("3200x1080", "-br"))
    desktop.run("xdotool", "mousemove", "2000", "500")
    yield desktop
    assert windows() == []
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("display")]


def windows(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if child.status() != "zombie" and "display.window" in " ".join(child.cmdline())]


def display(screen=None, mirrors_per_pixel=4, find_timeout_s=0, countdown_s=0):
    return ScreenDisplay(screen, mirrors_per_pixel, SystemClock(), find_timeout_s, countdown_s)


def eventually(condition):
    deadline_s = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def poll_until_error(screen):
    eventually(lambda: screen.swaps_s() is None)


def assert_shows(desktop, image, scale):
    expected = np.zeros((1080, 3200, 3), np.uint8)
    height, width = np.multiply(image.shape[:2], scale)
    top, left = (1080 - height) // 2, 1280 + (1920 - width) // 2
    expected[top : top + height, left : left + width] = np.atleast_3d(image.repeat(scale, 0).repeat(scale, 1))
    eventually(lambda: np.array_equal(desktop.pixels()[..., ::-1], expected))


@pytest.mark.parametrize(
    ("factor", "scale", "forced"),
    [("1", 4, False), ("1.25", 1, False), ("1.5", 3, False), ("2", 7, False), ("1.25", 3, True), ("2", 1, True)],
)
def test_pixels_are_exact_at_any_desktop_scaling_with_no_cursor(desktop, monkeypatch, factor, scale, forced):
    if forced:  # as on Wayland and macOS, where a program cannot turn the scaling off
        monkeypatch.setattr(process, "SCALING_VARIABLES", ())
    monkeypatch.setenv("QT_SCALE_FACTOR", factor)
    desktop.plug()
    with display(mirrors_per_pixel=scale) as screen:
        for image in (NOISE[: 1080 // scale, : 1920 // scale], NOISE[:101, :33], NOISE[:101, :99].reshape(101, 33, 3)):
            screen.show(image)
            assert_shows(desktop, image, scale)


def test_contract_and_playlists(desktop):
    desktop.plug()
    with display() as screen:
        assert [finding for finding in run_checks(CHECKS, screen, SystemClock()) if finding.status != "ok"] == []
        images = NOISE.reshape(-1, 120, 120)[:20].copy()
        last = images[-1].copy()
        for _ in range(10):  # each replaces the one before, so no queue builds up
            screen.play(images, [1] * 20)
        images[:] = 0  # the caller may reuse its array
        eventually(lambda: len(screen.swaps_s()) == 20)
        assert_shows(desktop, last, 4)


def test_it_waits_for_a_late_screen_and_closes_on_a_lost_one(desktop):
    screen = display(find_timeout_s=30)
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        opening = pool.submit(stack.enter_context, screen)
        assert [(found.name, found.primary) for found in list_screens()] == [("main", True)]
        desktop.plug()
        assert opening.result().identity == "dmd"
        screen.show(NOISE[:200, :200])
        desktop.unplug()
        with pytest.raises(DeviceLost, match="was disconnected"):
            poll_until_error(screen)
        assert not desktop.pixels()[MAIN].any()
        desktop.plug()
        screen.reconnect()
        assert_shows(desktop, NOISE[:200, :200], 4)


@pytest.mark.parametrize(
    ("monitor", "words"),
    [(None, "only the main screen"), ({"width": 1600}, "1600 x 1080.*wrong size"), ({"x": 0}, "duplicates main")],
)
def test_an_unusable_screen_is_reported(desktop, monitor, words):
    if monitor:
        desktop.plug(**monitor)
    with pytest.raises(DeviceError, match=words), display():
        pass


def test_escape_cancels_once(desktop):
    desktop.plug()
    with display() as screen:
        desktop.press_escape()
        with pytest.raises(Cancelled, match="Esc"):
            poll_until_error(screen)
        screen.show(NOISE[:9, :9])
        assert_shows(desktop, NOISE[:9, :9], 4)


def test_the_only_screen_counts_down_and_escape_frees_it(desktop):
    desktop.plug("*dmd", output="screen")
    desktop.run("xdotool", "mousemove", "0", "0")
    with ThreadPoolExecutor() as pool:
        opening = pool.submit(display("dmd", countdown_s=60).__enter__)
        eventually(lambda: desktop.pixels()[DMD].any())
        desktop.press_escape()
        with pytest.raises(Cancelled):
            opening.result()


def test_a_frozen_or_dead_window_is_detected(desktop, monkeypatch):
    desktop.plug()
    with display() as screen:
        windows()[0].kill()
        with pytest.raises(DeviceLost, match="ended unexpectedly"):
            poll_until_error(screen)
        screen.reconnect()
        monkeypatch.setattr(process, "SILENCE_TIMEOUT_S", 0.0)
        screen.play(NOISE[np.newaxis, :9, :9], [1])
        with pytest.raises(DeviceLost, match="stopped responding"):
            poll_until_error(screen)
        windows()[0].suspend()


def test_the_window_ends_with_its_parent_process(desktop):
    desktop.plug()
    script = (
        "from labcapture_hardware.base.clock import SystemClock\n"
        "from labcapture_hardware.display.screen import ScreenDisplay\n"
        "with ScreenDisplay(None, 4, SystemClock()): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        (window,) = windows(owner.pid)
        owner.kill()

    def gone():
        with contextlib.suppress(psutil.NoSuchProcess):
            return window.status() == "zombie"
        return True

    eventually(gone)


def test_no_desktop_is_reported(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(DeviceLost, match="no desktop"):
        list_screens()

"""Choosing the screen and pacing the refreshes, without a window."""

import math
from dataclasses import replace

import numpy as np
import pytest

from labcapture_hardware.base.errors import DeviceError, DeviceLost
from labcapture_hardware.display.choice import ScreenInfo, choose_screen
from labcapture_hardware.display.playlist import Pacer, Playlist, follows_vsync

MAIN = ScreenInfo("DP-1", "Acme View 123", (1920, 1080), 60.0, primary=True)
SIDE = ScreenInfo("DP-2", "Acme View 12", (1920, 1080), 60.0, primary=False)
LARGE = ScreenInfo("DP-3", "", (2560, 1440), 60.0, primary=False)
DMD = ScreenInfo("HDMI-1", "TI DLP 7", (1920, 1080), 59.94, primary=False)
# Qt on Windows gives duplicated monitors as one screen, and joins each of their names with `|`.
CLONED = ScreenInfo("View|DLP", "Acme|TI View|DLP 123|7", (1920, 1080), 60.0, primary=True)
CLONED_UNNAMED = ScreenInfo("View|HDMI", "Acme|ITE View|HDMI 123|", (1920, 1080), 60.0, primary=True)


@pytest.mark.parametrize(
    ("screens", "wanted", "chosen"),
    [
        ([MAIN, SIDE], None, SIDE),
        ([MAIN, LARGE, SIDE], None, SIDE),
        ([MAIN, SIDE, DMD], None, DMD),
        ([MAIN, SIDE, DMD], "dp-2", SIDE),
        ([MAIN, SIDE], "Acme View 12 on DP-9", SIDE),
        ([MAIN, SIDE, DMD], "DLP", DMD),
        ([MAIN], "DP-1", MAIN),
        ([CLONED_UNNAMED, DMD], None, DMD),
        ([CLONED_UNNAMED, SIDE], "DP-2", SIDE),
    ],
)
def test_the_screen_is_found(screens, wanted, chosen):
    assert choose_screen(screens, wanted) == chosen


@pytest.mark.parametrize(
    ("screens", "wanted", "error", "words"),
    [
        ([MAIN], None, DeviceLost, "only the main screen"),
        ([MAIN, replace(SIDE, name="HDMI-1")], DMD.identity, DeviceLost, "was not found"),
        ([MAIN, SIDE, replace(SIDE, name="DP-4")], None, DeviceError, "2 screens could be"),
        ([MAIN, SIDE], "Acme", DeviceError, "2 screens could be"),
        ([MAIN, LARGE], None, DeviceError, "2560 x 1440.*wrong size"),
        ([MAIN, SIDE, replace(DMD, size_px=(1280, 720))], None, DeviceError, "1280 x 720.*wrong size"),
        ([MAIN, replace(DMD, duplicates=("DP-1",))], None, DeviceError, "duplicates DP-1"),
        ([CLONED], None, DeviceError, "duplicates another monitor"),
        ([CLONED], CLONED.identity, DeviceError, "duplicates another monitor"),
        ([CLONED, SIDE], "DLP", DeviceError, "duplicates another monitor"),
        ([CLONED], "TI DLP 7 on DLP", DeviceError, "duplicates another monitor"),
        ([MAIN, replace(CLONED_UNNAMED, primary=False)], None, DeviceError, "duplicates another monitor"),
        ([CLONED_UNNAMED, SIDE], None, DeviceError, "duplicates another monitor"),
    ],
)
def test_an_unusable_screen_is_reported(screens, wanted, error, words):
    with pytest.raises(error, match=words):
        choose_screen(screens, wanted)


def test_a_playlist_gives_each_image_its_refreshes():
    playlist = Playlist(1, np.arange(3, dtype=np.uint8), (2, 1, 3))
    assert list(playlist.refreshes()) == [0, None, 1, 2, None, None]


def paced(pacer, swap, count=600):
    times_s = [0.0]
    for index in range(count):
        times_s.append(swap(index, max(times_s[-1], pacer.next_s(times_s[-1]))))
    return np.array(times_s[1:])


@pytest.mark.parametrize("true_hz", [59.94, 60.03])
def test_with_vsync_no_refresh_is_missed_when_the_clocks_differ(true_hz):
    swaps_s = paced(Pacer(60, vsync=True), lambda _, now_s: math.ceil((now_s + 0.012) * true_hz) / true_hz, 5000)
    assert np.allclose(np.diff(swaps_s), 1 / true_hz)
    assert follows_vsync(swaps_s[:16], 60)


@pytest.mark.parametrize("vsync", [False, True])
def test_if_swaps_do_not_wait_the_clock_paces_and_does_not_catch_up_after_a_stall(vsync):
    gaps = np.diff(paced(Pacer(60, vsync), lambda index, now_s: now_s + (0.5 if index == 100 else 0.002))) * 60
    assert np.median(gaps) == pytest.approx(1, abs=0.011)
    assert gaps[100:103].sum() > 1.5
    assert not follows_vsync(np.arange(16) * 0.002, 60)

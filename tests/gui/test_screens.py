import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from PyQt6.QtCore import QRect

from labcapture_gui.screens import moved_into

rectangles = st.builds(QRect, *[st.integers(-4000, 4000)] * 2, *[st.integers(1, 4000)] * 2)

_ON_TWO_SCREENS = """
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QDialog, QWidget
from labcapture_gui.screens import ScreenGuard

app = QApplication([])
window = QWidget()
dialog = QDialog(window)
for widget, left in ((window, 1000), (dialog, 2000)):
    widget.setGeometry(left, 100, 1500, 900)
    widget.show()
dmd = next(screen.geometry() for screen in app.screens() if screen.name() == "DMD")
print(*(widget.frameGeometry().intersects(dmd) for widget in (window, dialog)))
ScreenGuard(window).guard("DMD")
QTest.qWait(1000)
print(*(widget.frameGeometry().intersects(dmd) for widget in (window, dialog)))
"""


@given(rectangles, rectangles)
def test_a_window_is_moved_only_if_it_must_be(frame, area):
    moved = moved_into(frame, area)
    assert area.contains(moved)
    assert (moved == frame) == area.contains(frame)


def test_windows_and_dialogs_leave_the_dmds_screen():
    screens = [
        {"name": "desk", "x": 0, "y": 0, "width": 1366, "height": 768},
        {"name": "DMD", "x": 1366, "y": 0, "width": 1920, "height": 1080},
    ]
    Path("screens.json").write_text(json.dumps({"screens": screens}), encoding="utf-8")
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen:configfile=screens.json"}
    done = subprocess.run([sys.executable, "-c", _ON_TWO_SCREENS], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True", "False", "False"], done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_the_command_says_when_there_is_no_display(cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    status, printed = cli("gui")
    assert status == 1
    assert "no display" in printed

"""Functions that the tests run in a worker process."""

import os
import time
from pathlib import Path

from labcapture_hardware.base.errors import Cancelled
from labcapture_hardware.base.operator import Adjust, TurnTo
from labcapture_hardware.base.settings import SettingsError


class Host:
    word = ""

    def close(self):
        Path("closed").touch()

    def set_word(self, word):
        self.word = word

    def wait_for_word(self, progress):
        progress.start("Waiting", 10)
        progress.note("Listening.")
        while not self.word:
            progress.check()
            time.sleep(0.01)
        progress.check()
        return self.word


def fail(_, how):
    if how == "crash":
        os._exit(3)
    raise {
        "input": SettingsError("a.yaml", 2, "wrong.", "Correct it."),
        "bug": ZeroDivisionError("oops"),
        "cancelled": Cancelled(),
        "exit": SystemExit(4),
    }[how]


def ask_for_a_turn(controller, progress):
    """Keeps the DMD's window open before and after the request, until the test creates a file."""
    with controller._in_use(progress):
        for name in ("before", "after"):
            Path(f"waiting {name}").touch()
            while not Path(name).exists():
                progress.check()
                time.sleep(0.02)
            if name == "before":
                controller.ask(TurnTo("LP2", 12.5))


def ask_for_focus(controller, progress):
    with controller._in_use(progress):
        controller.ask(Adjust("focus", "Focus the camera.", dict))

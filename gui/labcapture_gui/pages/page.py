"""The interface between the window and its pages."""

from typing import NamedTuple

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QWidget

from labcapture_gui.app_state import AppState
from labcapture_gui.widgets.basic import Action
from labcapture_gui.widgets.marks import Mark

SIDE_PX = 340


class NextStep(NamedTuple):
    advice: str
    button: str
    action: Action


class Page(QWidget):
    title = ""
    description = ""
    show_requested = pyqtSignal()

    def __init__(self, app: AppState) -> None:
        super().__init__()
        self.app = app

    def refresh(self) -> None:
        """Called whenever the `AppState` changes."""

    def status(self) -> tuple[Mark, str]:
        """The page's mark and text in the sidebar."""
        raise NotImplementedError

    def next_step(self) -> NextStep | None:
        """None if nothing remains to be done on this page."""
        return None

    def wants_live(self) -> bool:
        return False

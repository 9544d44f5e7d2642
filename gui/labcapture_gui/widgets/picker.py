"""Choosing a file or folder: from a list, or with a file dialog."""

from collections.abc import Iterable
from pathlib import Path

from PyQt6.QtCore import QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QFileDialog, QWidget

from labcapture.app.inventory import short_path
from labcapture_gui.widgets.basic import button, choice, plain_tip, row

YAML = "YAML files (*.yaml *.yml)"
_LIST_PX = 700


def browse(parent: QWidget, title: str, files: str = "") -> Path | None:
    """Ask for a file that matches the filter `files` or, without a filter, for a folder."""
    if files:
        found = QFileDialog.getOpenFileName(parent, title, str(Path.cwd()), files)[0]
    else:
        found = QFileDialog.getExistingDirectory(parent, title, str(Path.cwd()))
    return short_path(found) if found else None


class Picker(QWidget):
    """`none_label` labels the empty choice, where that is allowed."""

    changed = pyqtSignal()

    def __init__(self, title: str, files: str = "", none_label: str = "") -> None:
        super().__init__()
        self.title, self.files, self._none_label = title, files, none_label
        self.box = choice({none_label: ""} if none_label else None)
        self.box.setPlaceholderText("None yet")
        self.box.setAccessibleName(title)
        self.box.currentIndexChanged.connect(self.changed)
        self.box.currentIndexChanged.connect(lambda: self.box.setToolTip(plain_tip(self.value)))
        self.browse = button("…", self._browse, tip=title)
        self.browse.setFixedWidth(36)
        self.setLayout(row((self.box, 1), self.browse, gap_px=4))

    @property
    def value(self) -> str:
        return str(self.box.currentData() or "")

    def choose(self, value: Path | str) -> None:
        if value and self.box.findData(str(value)) < 0:
            with QSignalBlocker(self.box):
                self.box.addItem(_label_of(str(value)), str(value))
                self.box.setCurrentIndex(-1)
        self.box.setCurrentIndex(self.box.findData(str(value)))

    def set_options(self, values: Iterable[Path | str], choose_first: bool = True) -> None:
        """The current choice is kept."""
        chosen, options = self.value, [str(value) for value in values]
        with QSignalBlocker(self.box):
            self.box.clear()
            for value in dict.fromkeys([*[""] * bool(self._none_label), *options, *[chosen] * bool(chosen)]):
                self.box.addItem(_label_of(value) or self._none_label, value)
            self.box.setCurrentIndex(self.box.findData(chosen))
        if not chosen and options and choose_first and not self._none_label:
            self.choose(options[0])
        if view := self.box.view():  # the open list has room for whole names
            view.setMinimumWidth(min(view.sizeHintForColumn(0) + 24, _LIST_PX))

    def _browse(self) -> None:
        if found := browse(self, self.title, self.files):
            self.choose(found)


def _label_of(value: str) -> str:
    """The last part of the path comes first, because a narrow box cuts off the end."""
    path = Path(value)
    return value if path.parent == Path() else f"{path.name}  ({path.parent})"

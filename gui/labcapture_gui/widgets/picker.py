"""Choosing a file or folder: one that is at hand, or any other."""

from collections.abc import Iterable
from pathlib import Path

from PyQt6.QtCore import QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QFileDialog, QWidget

from labcapture.app.inventory import short_path
from labcapture_gui.widgets.basic import button, choice, row

YAML = "YAML files (*.yaml *.yml)"


def browse(parent: QWidget, title: str, files: str = "") -> Path | None:
    """A file of the kinds that `files` names or, with none, a folder."""
    if files:
        found = QFileDialog.getOpenFileName(parent, title, str(Path.cwd()), files)[0]
    else:
        found = QFileDialog.getExistingDirectory(parent, title, str(Path.cwd()))
    return short_path(found) if found else None


class Picker(QWidget):
    """`nothing` names the choice of none, where that is allowed."""

    changed = pyqtSignal()

    def __init__(self, title: str, files: str = "", nothing: str = "") -> None:
        super().__init__()
        self.title, self.files, self._nothing = title, files, nothing
        self.box = choice({nothing: ""} if nothing else None)
        self.box.setPlaceholderText("None yet")
        self.box.setAccessibleName(title)
        self.box.currentIndexChanged.connect(self.changed)
        self.browse = button("…", self._browse, tip=title)
        self.browse.setFixedWidth(36)
        self.setLayout(row((self.box, 1), self.browse, gap_px=4))

    @property
    def value(self) -> str:
        return str(self.box.currentData() or "")

    def choose(self, value: Path | str) -> None:
        if value and self.box.findData(str(value)) < 0:
            with QSignalBlocker(self.box):
                self.box.addItem(_named(str(value)), str(value))
                self.box.setCurrentIndex(-1)
        self.box.setCurrentIndex(self.box.findData(str(value)))

    def offer(self, values: Iterable[Path | str], choose_first: bool = True) -> None:
        """What is chosen stays so."""
        chosen, offered = self.value, [str(value) for value in values]
        with QSignalBlocker(self.box):
            self.box.clear()
            for value in dict.fromkeys([*[""] * bool(self._nothing), *offered, *[chosen] * bool(chosen)]):
                self.box.addItem(_named(value) or self._nothing, value)
            self.box.setCurrentIndex(self.box.findData(chosen))
        if not chosen and offered and choose_first and not self._nothing:
            self.choose(offered[0])

    def _browse(self) -> None:
        if found := browse(self, self.title, self.files):
            self.choose(found)


def _named(value: str) -> str:
    """The part that tells paths apart comes first, since a narrow box cuts off the end."""
    path = Path(value)
    return value if path.parent == Path() else f"{path.name}  ({path.parent})"

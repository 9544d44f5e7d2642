"""The calibration's steps in groups, each with its status. Only the chosen step's group is open."""

from collections.abc import Mapping
from functools import cache

from PyQt6.QtCore import QSize, Qt, pyqtSignal
from PyQt6.QtWidgets import QTreeWidget, QTreeWidgetItem

from labcapture.app.views import StepInfo
from labcapture_calibration.results import StepResult
from labcapture_gui import theme
from labcapture_gui.widgets.marks import Mark, mark_icon

# Each by its first step, so that a new step joins the group of its neighbours.
_GROUPS = {
    "warmup": "Alignment",
    "geometry": "Camera and image",
    "centring": "Metasurface",
    "response-video": "Display",
}
_WORST_FIRST: tuple[Mark, ...] = ("busy", "failed", "warning", "unclear", "ok", "skipped")


class StepList(QTreeWidget):
    chosen = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.step = ""
        self.groups: dict[str, tuple[QTreeWidgetItem, list[str]]] = {}
        self._items: dict[str, QTreeWidgetItem] = {}
        self._icon = cache(mark_icon)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setItemsExpandable(False)
        self.setIndentation(12)
        self.setIconSize(QSize(14, 14))
        self.setAccessibleName("Calibration steps")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(40)
        self.currentItemChanged.connect(self._choose)

    def fill(self, steps: Mapping[str, StepInfo]) -> None:
        for name, step in steps.items():
            if name in _GROUPS:
                group, names = self.groups[_GROUPS[name]] = QTreeWidgetItem(self), list[str]()
                group.setFont(0, theme.font(13, bold=True))
            names.append(name)
            self._items[name] = QTreeWidgetItem(group, [step.title])

    def select(self, step: str) -> None:
        self.setCurrentItem(self._items[step])

    def show_results(self, results: Mapping[str, StepResult], running: str) -> None:
        """A group has the worst status of its steps, so that a closed one hides no failure."""
        marks: dict[str, Mark] = {name: results[name].status if name in results else "skipped" for name in self._items}
        if running in marks and running not in results:
            marks[running] = "busy"
        for name, item in self._items.items():
            item.setIcon(0, self._icon(marks[name]))
        for title, (group, names) in self.groups.items():
            group.setText(0, f"{title}  ·  {sum(name in results for name in names)} of {len(names)}")
            group.setIcon(0, self._icon(min((marks[name] for name in names), key=_WORST_FIRST.index)))

    def _choose(self, item: QTreeWidgetItem) -> None:
        """A group's heading opens the group, and the chosen step stays."""
        for group, _ in self.groups.values():
            group.setExpanded(group is item or group is item.parent())
        self.scrollToItem(item)
        if step := next((name for name, one in self._items.items() if one is item), ""):
            self.step = step
            self.chosen.emit()

"""A set's images as a grid. Only those in view are read, and never on the event loop."""

from contextlib import suppress
from typing import Any

from PyQt6.QtCore import QAbstractListModel, QModelIndex, QSize, Qt, QTimer
from PyQt6.QtGui import QIcon, QPixmap
from PyQt6.QtWidgets import QListView

from labcapture.app.sets import SetView
from labcapture_gui import theme
from labcapture_gui.jobs import JobQueue, Task
from labcapture_gui.widgets.picture import as_image
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import LabError

_SIDE_PX = 104
_CELL = QSize(_SIDE_PX + 16, _SIDE_PX + 46)
_KEPT, _READ_AT_ONCE = 2000, 24


class ImagesModel(QAbstractListModel):
    def __init__(self, queue: JobQueue, parent: QListView) -> None:
        super().__init__(parent)
        self.view: SetView | None = None
        self.rows: list[int] = []
        self.icons: dict[int, QIcon] = {}
        self._queue, self._column, self._wanted, self._reading = queue, "label", dict[int, None](), False
        blank = QPixmap(_SIDE_PX, _SIDE_PX)
        blank.fill(theme.colour("field"))
        self._blank = QIcon(blank)

    def show_rows(self, view: SetView, rows: list[int], column: str) -> None:
        self.beginResetModel()
        self.view, self.rows, self._column = view, rows, column
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if self.view is None:
            return None
        row, images = self.rows[index.row()], self.view.images
        if role == Qt.ItemDataRole.DisplayRole:
            cells = images.column(self._column)[row], images.splits[row]
            return f"{images.ids[row]}\n{', '.join(filter(None, cells))}"
        if role == Qt.ItemDataRole.SizeHintRole:
            return _CELL
        if role == Qt.ItemDataRole.DecorationRole:
            if row not in self.icons:
                self._wanted[row] = None
                QTimer.singleShot(0, self._read)
            return self.icons.get(row, self._blank)
        return None

    def _read(self) -> None:
        view, rows = self.view, list(self._wanted)[-_READ_AT_ONCE:]
        if view and rows and not self._reading:
            self._reading = True
            self._wanted.clear()  # those still in view are asked for again when these are drawn
            self._queue.submit(Task(lambda _: {row: _picture(view, row) for row in rows}, on_done=self._keep))

    def _keep(self, pictures: dict[int, Floats | None]) -> None:
        self._reading = False
        if len(self.icons) > _KEPT:
            self.icons.clear()
        for row, pixels in pictures.items():
            self.icons[row] = self._blank if pixels is None else QIcon(QPixmap.fromImage(as_image(pixels)))
        self.dataChanged.emit(self.index(0), self.index(len(self.rows) - 1), [Qt.ItemDataRole.DecorationRole])


def _picture(view: SetView, row: int) -> Floats | None:
    """An image that cannot be read stays blank. Choosing it shows the reason."""
    with suppress(LabError):
        return view.picture(row, _SIDE_PX)
    return None


class ImageGrid(QListView):
    def __init__(self, queue: JobQueue) -> None:
        super().__init__()
        self.images = ImagesModel(queue, self)
        self.setModel(self.images)
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setIconSize(QSize(_SIDE_PX, _SIDE_PX))
        self.setFont(theme.font(12))
        self.setAccessibleName("Images")

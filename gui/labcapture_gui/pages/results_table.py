"""The table of results: sorted by any column, and filtered by words."""

from typing import Any

from PyQt6.QtCore import QAbstractTableModel, QItemSelection, QItemSelectionModel, QModelIndex, Qt, pyqtSignal
from PyQt6.QtWidgets import QTableView, QWidget

from labcapture.results.arrange import HIGHEST_FIRST, arrange, filled_columns
from labcapture.results.row import HEADINGS, Result
from labcapture_gui import theme
from labcapture_gui.widgets.basic import plain_tip, table_view

_Role = Qt.ItemDataRole
_WIDEST_PX = {"name": 380, "note": 200, "design": 130, "findings": 2000}
_COLOURS = {"ok": "ok", "unclear": "muted", "warning": "warning"}


class ResultsModel(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.rows: list[Result] = []
        self.columns: list[str] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        wanted = orientation == Qt.Orientation.Horizontal and role == _Role.DisplayRole
        return HEADINGS[self.columns[section]] if wanted else None

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> Any:
        result, column = self.rows[index.row()], self.columns[index.column()]
        if role == _Role.DisplayRole:
            return result.text(column)
        if role == _Role.ToolTipRole:
            return plain_tip(result.text(column))
        if role == _Role.ForegroundRole and column == "status":
            return theme.colour(_COLOURS.get(result.status, "failed"))
        return None


class ResultsTable(QTableView):
    """The chosen rows stay chosen when it is sorted or read again."""

    chosen_changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.shown = ResultsModel(self)
        self._all: list[Result] = []
        self._words, self._column, self._descending = "", "date", True
        self.header, self._selection = table_view(self, self.shown, "Results")
        self.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.header.setStretchLastSection(True)
        self.header.setSortIndicatorShown(True)
        self.header.sectionClicked.connect(self._sort_by)
        self._selection.selectionChanged.connect(self.chosen_changed)

    @property
    def chosen(self) -> list[Result]:
        return [self.shown.rows[row] for row in sorted(index.row() for index in self._selection.selectedRows())]

    def set_results(self, results: list[Result]) -> None:
        if results != self._all:
            self._all = results
            self._arrange()

    def set_filter(self, words: str) -> None:
        self._words = words
        self._arrange()

    def _sort_by(self, section: int) -> None:
        column = self.shown.columns[section]
        self._column, self._descending = (
            column,
            not self._descending if column == self._column else column in HIGHEST_FIRST,
        )
        self._arrange()

    def _arrange(self) -> None:
        model, chosen = self.shown, {result.path for result in self.chosen}
        model.beginResetModel()
        model.rows = arrange(self._all, self._column, self._descending, self._words)
        model.columns = filled_columns(model.rows)
        model.endResetModel()
        order = Qt.SortOrder.DescendingOrder if self._descending else Qt.SortOrder.AscendingOrder
        self.header.setSortIndicator(model.columns.index(self._column) if self._column in model.columns else -1, order)
        for section, column in enumerate(model.columns):  # Qt's own fitting would ask for every cell
            longest = max((result.text(column) for result in model.rows), key=len)
            width_px = max(map(self.fontMetrics().horizontalAdvance, (longest, HEADINGS[column]))) + 20
            width_px = max(width_px, self.header.sectionSizeHint(section) * (column == self._column))  # with its arrow
            self.setColumnWidth(section, min(width_px, _WIDEST_PX.get(column, 160)))
        again = QItemSelection()
        for row in (row for row, result in enumerate(model.rows) if result.path in chosen):
            again.select(model.index(row, 0), model.index(row, len(model.columns) - 1))
        self._selection.select(again, QItemSelectionModel.SelectionFlag.Select)
        self.chosen_changed.emit()

"""Browsing the pairs of a comparison. Only the rows in view and the chosen pair are ever read."""

from typing import TYPE_CHECKING, Any

import numpy as np
from PyQt6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PyQt6.QtGui import QPixmap
from PyQt6.QtWidgets import QGridLayout, QHeaderView, QLineEdit, QTableView, QWidget

from labcapture.report.pictures import DIFFERENCE_RANGE, difference_scale
from labcapture_gui.app_state import AppState
from labcapture_gui.widgets.basic import choice, column, label, panel, plain_tip, row, table_view
from labcapture_gui.widgets.picture import PictureView, as_image
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import LabError

if TYPE_CHECKING:
    from labcapture.compare.browse import Browser

_COLUMNS = ("Image", "SSIM", "RMSE")
_KINDS = {"lab": "Capture", "simulation": "Simulation", "source": "Source", "reconstruction": "Reconstruction"}
_ORDERS = {"Worst SSIM": ("ssim", True), "Worst RMSE": ("rmse", True), "Best SSIM": ("ssim", False)}


class PairsModel(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.browser: Browser | None = None
        self.order: Array = np.empty(0, int)

    def set_rows(self, browser: "Browser | None", order: Array) -> None:
        self.beginResetModel()
        self.browser, self.order = browser, order
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.order)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        wanted = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return _COLUMNS[section] if wanted else None

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole) or not self.browser:
            return None
        comparison, pair = self.browser.comparison, self.order[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return plain_tip(comparison.ids[pair])
        return (comparison.ids[pair], f"{comparison.ssim[pair]:.3f}", f"{comparison.rmse[pair]:.3f}")[index.column()]


class PairsPanel(QWidget):
    def __init__(self, app: AppState) -> None:
        super().__init__()
        self._app = app
        self.model, self.table = PairsModel(self), QTableView()
        self.sorting, self.search = choice(dict(_ORDERS)), QLineEdit()
        self.sorting.setMinimumContentsLength(9)
        self.search.setPlaceholderText("Find an id")
        self.pictures = [PictureView(align=align) for align in (1, 0, 1, 0)]
        grid = QGridLayout()
        for index, picture in enumerate(self.pictures):
            grid.addWidget(picture, index // 2, index % 2)
        self.scale_ends, scale = (label(role="small"), label(role="small")), label()
        scale.setPixmap(QPixmap.fromImage(as_image(difference_scale()).scaled(110, 9)))
        grid.addLayout(row(None, self.scale_ends[0], scale, self.scale_ends[1], None, gap_px=6), 2, 0, 1, 2)
        self._set_up_table()
        listed = panel(column(row(self.sorting, self.search, gap_px=4), self.table, gap_px=4))
        listed.setMaximumWidth(420)
        self.setLayout(row((listed, 1), (grid, 1)))
        self.sorting.currentIndexChanged.connect(lambda: self.browse(self.model.browser))
        self.search.textChanged.connect(lambda: self.browse(self.model.browser))

    def browse(self, browser: "Browser | None") -> None:
        score, worst_first = self.sorting.currentData()
        order = browser.order(score, worst_first, self.search.text()) if browser else np.empty(0, int)
        self.model.set_rows(browser, order)
        for picture in self.pictures:
            picture.set(None, "")
        self.table.selectRow(0)

    def _set_up_table(self) -> None:
        columns, selection = table_view(self.table, self.model, "Pairs")
        self.table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        columns.setDefaultSectionSize(54)
        columns.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        selection.currentRowChanged.connect(self._show_pair)

    def _show_pair(self, index: QModelIndex) -> None:
        browser = self.model.browser
        if not browser or not index.isValid():
            return
        if not browser.kinds:
            self.pictures[0].set(None, "The image sets are missing")
            return
        try:
            found = browser.pictures(int(self.model.order[index.row()]))
        except LabError as error:
            self._app.failed.emit(error)
            return
        a, b = (_KINDS[kind] for kind in browser.kinds)
        a, b = (a, b) if a != b else ("First", "Second")
        captions = "Source", "Difference", a, b
        images = found.source, found.difference, found.a, found.b
        for end, name in zip(self.scale_ends, (b, a), strict=True):
            end.setText(f"{name} +{DIFFERENCE_RANGE}")
        for picture, pixels, caption in zip(self.pictures, images, captions, strict=True):
            picture.set(pixels, caption)

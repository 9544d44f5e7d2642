"""Browsing a set by split and label. The images that are listed can be saved as a subset."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QModelIndex, QSignalBlocker, Qt
from PyQt6.QtWidgets import QDialog, QListWidget, QListWidgetItem, QWidget

from labcapture.app.analysis import Written
from labcapture.app.sets import Selection, SetView, make_subset
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.set_images import ImageGrid
from labcapture_gui.widgets.basic import button, card, checkbox, choice, column, form, label, number, row, scrolling
from labcapture_gui.widgets.picture import PictureView
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import LabError

_PICTURE_PX = 240
_VALUE = Qt.ItemDataRole.UserRole


class SetBrowser(QDialog):
    def __init__(
        self, app: AppState, view: SetView, path: Path, made: Callable[[Written], None], parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._app, self._view, self._path, self._made = app, view, path, made
        self._listed: Selection | None = None
        self.splits = {name: checkbox(f"{name} ({count:,})") for name, count in view.splits.items()}
        self.column, self.values = choice({name: name for name in view.label_columns}), QListWidget()
        self.values.setAccessibleName("Labels")
        self.limit, self.seed = number(0, len(view.images), 10, 0), number(0, 1e6, 1, 0)
        self.limit.setSpecialValueText("All")
        self.equal = checkbox("As many of each label", tip="Otherwise the labels keep their shares")
        self.grid, self.count = ImageGrid(app.loading), label(role="strong", wrap=True)
        self.picture, self.cells = PictureView(), label(role="muted", wrap=True)
        self.save = button("Save as a subset", self._save, "primary")
        self._lay_out()
        for box in (*self.splits.values(), self.equal):
            box.toggled.connect(self._list)
        for changed in (self.limit.valueChanged, self.seed.valueChanged, self.values.itemChanged):
            changed.connect(self._list)
        self.column.currentIndexChanged.connect(self._list_values)
        if selection := self.grid.selectionModel():
            selection.currentChanged.connect(self._show_image)
        app.changed.connect(self._refresh)
        self._list_values()

    @property
    def selection(self) -> Selection:
        """With no box of a list ticked, that list allows everything."""
        items = filter(None, map(self.values.item, range(self.values.count())))
        values = [item.data(_VALUE) for item in items if item.checkState() == Qt.CheckState.Checked]
        limit = int(self.limit.value()) or None
        equal = bool(limit) and self.equal.isChecked()
        if equal and not values:  # it is this column that is to be equal
            values = list(self._view.values(self._column))
        splits = [name for name, box in self.splits.items() if box.isChecked()]
        return Selection(splits, [f"{self._column}={value}" for value in values], limit, equal, int(self.seed.value()))

    @property
    def _column(self) -> str:
        return str(self.column.currentData() or "label")

    def _lay_out(self) -> None:
        self.setWindowTitle(f"{self._path.resolve().name}: {len(self._view.images):,} images")
        self.picture.setFixedSize(_PICTURE_PX, _PICTURE_PX + 24)
        close = button("Close", self.close)
        for one in (self.save, close):
            one.setAutoDefault(False)  # Enter ends the typing of a number
        splits = column(*self.splits.values(), gap_px=4)
        draw = form({"Images": self.limit, "Seed": self.seed})
        labels = label("Labels", "strong"), self.column, (self.values, 1)
        choices = card(label("Splits", "strong"), splits, *labels, label("Limit", "strong"), draw, self.equal)
        choices.setFixedWidth(230)
        chosen = column(self.picture, (scrolling(column(self.cells, None), _PICTURE_PX), 1))
        layout = column((row(choices, (self.grid, 1), chosen), 1), row((self.count, 1), self.save, close))
        layout.setContentsMargins(12, 12, 12, 12)
        self.setLayout(layout)
        self.resize(1140, 640)

    def _refresh(self) -> None:
        is_part = 0 < len(self.grid.images.rows) < len(self._view.images)
        self.save.setEnabled(is_part and self._listed is not None and not self._app.analysis.activity)
        self.equal.setEnabled(self.limit.value() > 0)

    def _list_values(self) -> None:
        with QSignalBlocker(self.values):
            self.values.clear()
            for value, count in self._view.values(self._column).items():
                item = QListWidgetItem(f"{value} ({count:,})", self.values)
                item.setData(_VALUE, value)
                item.setCheckState(Qt.CheckState.Unchecked)
        self._list()

    def _list(self) -> None:
        selection, self._listed = self.selection, None

        def rows(_: object) -> tuple[list[int], str]:
            try:
                found = self._view.rows(selection)
            except LabError as error:
                return [], error.cause
            return found, f"{len(found):,} of {len(self._view.images):,} images"

        self._app.loading.submit(Task(rows, on_done=lambda found: self._show_rows(selection, *found)))

    def _show_rows(self, selection: Selection, rows: list[int], count: str) -> None:
        if selection == self.selection:
            self._listed = selection
            self.grid.images.show_rows(self._view, rows, self._column)
            self.count.setText(count)
            self.picture.set(None, "")
            self.cells.clear()
            self.grid.setCurrentIndex(self.grid.images.index(0))

    def _show_image(self, index: QModelIndex) -> None:
        if index.isValid():
            chosen = self.grid.images.rows[index.row()]
            work = Task(lambda _: self._view.picture(chosen, _PICTURE_PX), on_done=partial(self._show_picture, chosen))
            self._app.loading.submit(work)

    def _show_picture(self, chosen: int, pixels: Floats) -> None:
        cells = self._view.images.rows(chosen)
        self.picture.set(pixels, cells.pop("id"))
        self.cells.setText("\n".join(f"{name}: {cell}" for name, cell in cells.items() if cell))

    def _save(self) -> None:
        work = self._app.analysis_call(make_subset, self._path, self.selection)
        self._app.write_result(Task(work, Activity.BUILD, self._made))
        self.close()

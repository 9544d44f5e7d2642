"""Choosing a data set, browsing it, or building one."""

from functools import partial
from pathlib import Path

from PyQt6.QtGui import QAction, QActionGroup
from PyQt6.QtWidgets import QFileDialog, QFrame, QInputDialog, QMenu

from labcapture.app.analysis import Written
from labcapture.app.sets import SetKind, SetView, build_set, label_choices
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.set_browser import SetBrowser
from labcapture_gui.widgets.basic import button, column, fill, label, row
from labcapture_gui.widgets.picker import Picker, browse

_TABLES = "Tables (*.csv *.tsv *.txt);;All files (*)"
_NO_CHOICE = "No choice: keep the labels as they are"
_BOXES_ON = {
    "Skip them if ambiguous": None,
    "Are on the upright image": "upright",
    "Are on the stored pixels": "stored",
}


class DatasetCard(QFrame):
    def __init__(self, app: AppState) -> None:
        super().__init__()
        self._app = app
        self.picker, self.build = Picker("Choose an image set"), button("Build", lambda: None, "chip")
        self.browse = button("Browse", self._browse, "chip", tip="See the images and their labels, or make a subset")
        self.browser: SetBrowser | None = None
        menu = QMenu(self)
        menu.addAction("From the sample photographs", lambda: self.build_set("sample"))
        menu.addAction("From a folder of images…", lambda: self.build_set("folder", "Choose a folder of images"))
        menu.addAction("From a folder with label tables…", self._build_with_labels)
        menu.addAction("From COCO…", lambda: self.build_set("coco", "Choose COCO's top folder"))
        self._subset = QAction("A subset of this set…", self)
        self._subset.triggered.connect(self._browse)
        menu.addAction(self._subset)
        menu.addSeparator()
        self.resplit = QAction("Assign new splits, in place of the source's own", self)
        self.resplit.setCheckable(True)
        menu.addAction(self.resplit)
        boxes, self._boxes_on = QMenu("COCO boxes on rotated photographs", self), QActionGroup(self)
        for text, value in _BOXES_ON.items():
            action = QAction(text, self._boxes_on)
            action.setCheckable(True)
            action.setChecked(value is None)
            action.setData(value)
            boxes.addAction(action)
        menu.addMenu(boxes)
        self.build.setMenu(menu)
        heading = row(label("Data set", "strong"), None, self.browse, self.build, gap_px=4)
        fill(self, column(heading, self.picker, gap_px=6), "card", (12, 9))
        if Path(remembered := app.settings.value("capture/dataset", "", str)).name and Path(remembered).is_dir():
            self.picker.choose(remembered)
        self.picker.changed.connect(lambda: app.settings.setValue("capture/dataset", self.picker.value))
        app.inventory_changed.connect(lambda: self.picker.set_options(app.inventory.sets_of("source")))

    def refresh(self) -> None:
        self.build.setEnabled(not self._app.analysis.activity)
        self.browse.setEnabled(bool(self.picker.value))
        self._subset.setEnabled(bool(self.picker.value))

    def build_set(self, kind: SetKind = "sample", dialog_title: str = "") -> None:
        if folder := browse(self, dialog_title) if dialog_title else Path():
            self._start(kind, folder, [])

    def _build_with_labels(self) -> None:
        if folder := browse(self, "Choose a folder of images"):
            start = str(folder.resolve().parent)
            if names := QFileDialog.getOpenFileNames(self, "Choose one or more label tables", start, _TABLES)[0]:
                tables = list(map(Path, names))
                work = self._app.analysis_call(label_choices, folder, tables)
                self._app.analysis.submit(Task(work, Activity.BUILD, partial(self._ask_for_label, folder, tables)))

    def _ask_for_label(self, folder: Path, tables: list[Path], columns: list[str]) -> None:
        if not columns:
            self._start("folder", folder, tables)
            return
        dialog = QInputDialog(self)
        dialog.setWindowTitle("The set's label")
        dialog.setLabelText("Which column balances the splits, and names an export's folders? All columns are kept.")
        dialog.setComboBoxItems([_NO_CHOICE, *columns])
        dialog.textValueSelected.connect(
            lambda name: self._start("folder", folder, tables, name if name in columns else None)
        )
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _start(self, kind: SetKind, folder: Path, tables: list[Path], label_column: str | None = None) -> None:
        app = self._app
        size_px = app.connection.config.image_px if app.connection else 256
        boxes_on = next(action.data() for action in self._boxes_on.actions() if action.isChecked())
        work = app.analysis_call(
            build_set, kind, folder, size_px, self.resplit.isChecked(), boxes_on, tables, label_column
        )
        app.write_result(Task(work, Activity.BUILD, self._built))

    def _browse(self) -> None:
        path, note = Path(self.picker.value), self._app.note_posted.emit

        def opened(view: SetView) -> None:
            if self.browser:
                self.browser.close()
                self.browser.deleteLater()
            self.browser = SetBrowser(self._app, view, path, self._built, self)
            self.browser.open()

        note(f"Opening {path}…")
        self._app.loading.submit(Task(lambda _: SetView(path), on_done=opened, on_end=lambda _: note("")))

    def _built(self, built: Written) -> None:
        self.picker.choose(built.path)
        if built.has_notes:
            self._app.notice_posted.emit("The data set is built.", built.summary, "", None)
        else:
            self._app.note_posted.emit(built.summary)

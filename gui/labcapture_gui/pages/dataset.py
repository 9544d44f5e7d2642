"""Picking a dataset, or building one."""

from pathlib import Path

from PyQt6.QtWidgets import QFrame, QMenu

from labcapture.app.inventory import fresh_path
from labcapture_gui.lab import Lab
from labcapture_gui.widgets.basic import button, column, label, row
from labcapture_gui.widgets.picker import Picker, browse


class DatasetCard(QFrame):
    def __init__(self, lab: Lab) -> None:
        super().__init__()
        self._lab = lab
        self.picker, self.build = Picker("Choose an image set"), button("Build", lambda: None, "chip")
        menu = QMenu(self)
        menu.addAction("From the sample photographs", self.build_samples)
        menu.addAction("From a folder of images…", lambda: self._build_from("folder", "Choose a folder of images"))
        menu.addAction("From COCO…", lambda: self._build_from("coco", "Choose COCO's top folder"))
        self.build.setMenu(menu)
        layout = column(row(label("Dataset", "strong"), None, self.build), self.picker, gap_px=6)
        layout.setContentsMargins(12, 8, 12, 10)
        self.setLayout(layout)
        self.setProperty("role", "card")
        if Path(remembered := lab.memory.value("capture/dataset", "", str)).name and Path(remembered).is_dir():
            self.picker.choose(remembered)
        self.picker.changed.connect(lambda: lab.memory.setValue("capture/dataset", self.picker.value))
        lab.inventoried.connect(lambda: self.picker.offer(lab.inventory.sets_of("source")))

    def refresh(self) -> None:
        self.build.setEnabled(not self._lab.desk.title)

    def build_samples(self) -> None:
        self._build("labcapture.data.samples:build_sample_set", "sample", {})

    def _build_from(self, kind: str, title: str) -> None:
        if folder := browse(self, title):
            arguments: dict[str, object] = {"root" if kind == "coco" else "folder": folder}
            self._build(f"labcapture.data.{kind}:build_{kind}_set", folder.resolve().name, arguments)

    def _build(self, function: str, name: str, arguments: dict[str, object]) -> None:
        lab, out = self._lab, fresh_path("datasets", name)

        def built(summary: str) -> None:
            self.picker.choose(out)
            first, _, remarks = summary.partition("\n")
            lab.offered.emit(first, remarks, "", None) if remarks else lab.told.emit(first)

        size = {"size_px": lab.connection.config.image_px} if lab.connection else {}
        lab.at_desk("Building the dataset", function, {**arguments, **size, "out": out}, built)

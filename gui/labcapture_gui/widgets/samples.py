"""Choosing one of a bench's samples, and editing their list."""

from collections.abc import Mapping

from PyQt6.QtWidgets import QComboBox, QLineEdit, QWidget

from labcapture.runtime.shipped import shipped_files
from labcapture_gui.app_state import AppState
from labcapture_gui.widgets.basic import button, column, label, panel, row, set_text
from labcapture_gui.widgets.picker import YAML, Picker
from labcapture_hardware.bench_file import SampleSection


def design_picker() -> Picker:
    picker = Picker("Choose the metasurface's design", YAML, "Not known")
    picker.set_options(shipped_files("design"))
    return picker


class SampleChoice(QComboBox):
    """The samples of the connected bench. It is hidden if there are none. `none_label` labels the empty choice."""

    def __init__(self, app: AppState, none_label: str = "") -> None:
        super().__init__()
        self._app, self._none_label, self._names = app, none_label, list[str]()
        self.setAccessibleName("Sample")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.hide()
        app.changed.connect(self._list)

    @property
    def value(self) -> str:
        return str(self.currentData() or "")

    def choose(self, sample: str) -> None:
        self.setCurrentIndex(self.findData(sample))

    def _list(self) -> None:
        names = list(self._app.connection.config.samples) if self._app.connection else []
        if names != self._names:
            self._names = names
            self.clear()
            for name in [""] * bool(self._none_label and names) + names:
                self.addItem(f"Sample: {name}" if name else self._none_label, name)
            self.setVisible(bool(names))


class SampleList(QWidget):
    """One line for each sample: its name and its design."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[QWidget, tuple[QLineEdit, Picker]] = {}
        self.add = button("Add a sample", self._add, "chip")
        self._list, self.error = column(gap_px=4), label(role="failed", wrap=True)
        hint = label("To swap metasurfaces, list each with its own design.", "small", wrap=True)
        self.setLayout(column(row((hint, 1), self.add), self._list, self.error, gap_px=4))
        self.error.hide()

    def show_samples(self, samples: Mapping[str, SampleSection]) -> None:
        for line in list(self.lines):
            self._remove(line)
        for name, sample in samples.items():
            self._add(name, sample.design or "")

    def read(self) -> dict[str, SampleSection] | None:
        """None if two have one name."""
        samples = {name.text().strip(): SampleSection(design=one.value or None) for name, one in self.lines.values()}
        set_text(self.error, "Two samples have the same name." * (len(samples) < len(self.lines)))
        return samples if len(samples) == len(self.lines) else None

    def _add(self, name: str = "", design: str = "") -> None:
        field, picker = QLineEdit(name), design_picker()
        field.setPlaceholderText("Name")
        picker.choose(design)
        line: QWidget = panel(row((field, 1), (picker, 1), button("Remove", lambda: self._remove(line), "chip")))
        self.lines[line] = field, picker
        self._list.addWidget(line)

    def _remove(self, line: QWidget) -> None:
        del self.lines[line]
        line.hide()
        line.deleteLater()

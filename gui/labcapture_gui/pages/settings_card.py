"""Loading, editing and saving a sequence or a campaign."""

from pathlib import Path
from typing import Generic

from PyQt6.QtWidgets import QFileDialog, QFrame

from labcapture.app.inventory import short_path
from labcapture.runtime.shipped import Kind, find_file, shipped_files
from labcapture_gui.app_state import AppState
from labcapture_gui.widgets.basic import button, column, fill, label, row
from labcapture_gui.widgets.editor import M, SettingsEditor
from labcapture_gui.widgets.picker import YAML, Picker
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.settings import MAX_BYTES


class SettingsCard(QFrame, Generic[M]):
    """The work uses the text in the editor, even if it is not saved."""

    def __init__(self, app: AppState, kind: Kind, model: type[M], default: str) -> None:
        super().__init__()
        self._app, self._kind = app, kind
        self.picker, self.editor = Picker(f"Load a {kind}", YAML), SettingsEditor(model, kind.title())
        self.save = button("Save as…", self._save, "chip", "Ctrl+S")
        self.header = row(label(kind.title(), "strong"), None, self.save, gap_px=4)
        self.body = column(self.header, self.picker, (self.editor, 1), gap_px=6)
        fill(self, self.body, "card", (12, 9))
        shipped, remembered = shipped_files(kind), app.settings.value(f"capture/{kind}", default, str)
        self.picker.set_options(shipped, choose_first=False)
        self.picker.changed.connect(self.reload)
        self.editor.changed.connect(lambda: self.save.setEnabled(self.editor.value is not None))
        self.picker.choose(remembered if remembered in shipped or Path(remembered).is_file() else default)

    def reload(self) -> None:
        try:
            path = find_file(self._kind, self.picker.value)
            if path.stat().st_size > MAX_BYTES:
                raise LabError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a settings file.")
            self.editor.text.setPlainText(path.read_text(encoding="utf-8-sig"))
            self._app.settings.setValue(f"capture/{self._kind}", self.picker.value)
        except (LabError, OSError, UnicodeError) as error:
            self.editor.text.clear()
            unreadable = LabError(f"Cannot read {self.picker.value}: {error}.", "It must be UTF-8 text.")
            self._app.failed.emit(error if isinstance(error, LabError) else unreadable)

    def _save(self) -> None:
        name = QFileDialog.getSaveFileName(self, f"Save the {self._kind}", f"{self._kind}.yaml", YAML)[0]
        if name:
            write_atomically(Path(name), self.editor.text.toPlainText().encode())
            self.picker.choose(short_path(name))
            self._app.note_posted.emit(f"Saved {short_path(name)}.")

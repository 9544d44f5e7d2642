"""Loading, editing and saving a sequence."""

from pathlib import Path

from PyQt6.QtWidgets import QFileDialog, QFrame

from labcapture.app.inventory import short_path
from labcapture.capture.sequence import Sequence
from labcapture.runtime.shipped import find_file, shipped_files
from labcapture_gui.app_state import AppState
from labcapture_gui.widgets.basic import button, column, fill, label, row
from labcapture_gui.widgets.editor import SettingsEditor
from labcapture_gui.widgets.picker import YAML, Picker
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.settings import MAX_BYTES


class SequenceCard(QFrame):
    """A capture uses the text in the editor, even if it is not saved."""

    def __init__(self, app: AppState) -> None:
        super().__init__()
        self._app = app
        self.picker, self.editor = Picker("Load a sequence", YAML), SettingsEditor(Sequence, "Sequence")
        self.save = button("Save as…", self._save, "chip", "Ctrl+S")
        header = row(label("Sequence", "strong"), None, self.save)
        fill(self, column(header, self.picker, (self.editor, 1), gap_px=6), "card", (12, 9))
        shipped, remembered = shipped_files("sequence"), app.settings.value("capture/sequence", "paper", str)
        self.picker.set_options(shipped, choose_first=False)
        self.picker.changed.connect(self.reload)
        self.editor.changed.connect(lambda: self.save.setEnabled(self.editor.value is not None))
        self.picker.choose(remembered if remembered in shipped or Path(remembered).is_file() else "paper")

    def reload(self) -> None:
        try:
            path = find_file("sequence", self.picker.value)
            if path.stat().st_size > MAX_BYTES:
                raise LabError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a settings file.")
            self.editor.text.setPlainText(path.read_text(encoding="utf-8-sig"))
            self._app.settings.setValue("capture/sequence", self.picker.value)
        except (LabError, OSError, UnicodeError) as error:
            self.editor.text.clear()
            unreadable = LabError(f"Cannot read {self.picker.value}: {error}.", "It must be UTF-8 text.")
            self._app.failed.emit(error if isinstance(error, LabError) else unreadable)

    def _save(self) -> None:
        name = QFileDialog.getSaveFileName(self, "Save the sequence", str(Path.cwd() / "sequence.yaml"), YAML)[0]
        if name:
            write_atomically(Path(name), self.editor.text.toPlainText().encode())
            self.picker.choose(short_path(name))
            self._app.note_posted.emit(f"Saved {short_path(name)}.")

"""A sequence as a form of its usual settings, or as text with all of them."""

from PyQt6.QtCore import pyqtSignal

from labcapture.capture.sequence import Sequence
from labcapture_gui.app_state import AppState
from labcapture_gui.pages.settings_card import SettingsCard
from labcapture_gui.widgets.basic import button, choice
from labcapture_gui.widgets.settings_form import Field, SettingsForm, editable_choice
from labcapture_hardware.base.settings import format_settings

_LABELS = {
    "pacing": "Pacing",
    "dmd_mode": "DMD mode",
    "state": "Bench state",
    "images_per_s": "Images per s",
    "camera_fps": "Camera, fps",
    "patterns_per_refresh": "Per refresh",
    "exposure_periods": "Exposure, periods",
}
_PACINGS = {
    "images_per_s": ("free",),
    "camera_fps": ("free",),
    "patterns_per_refresh": ("triggered",),
    "exposure_periods": ("free", "stepped"),
}
_EDITED = "-edited"


class SequenceCard(SettingsCard[Sequence]):
    """The form writes the text, and the text fills the form."""

    changed = pyqtSignal()

    def __init__(self, app: AppState) -> None:
        super().__init__(app, "sequence", Sequence, "paper")
        widgets: dict[str, Field] = {
            "patterns_per_refresh": choice({"1 image": 1, "3 images": 3}),
            "exposure_periods": editable_choice("As calibrated"),
        }
        self.form = SettingsForm(Sequence(), _LABELS, widgets)
        self.as_text = button("Text", self._show_view, "chip", tip="Edit every setting, as text")
        self.as_text.setCheckable(True)
        self._writing = False
        self.header.insertWidget(2, self.as_text)
        self.body.addWidget(self.form, 1)
        self.form.edited.connect(self._write_text)
        self.editor.changed.connect(self._show_view)
        self._show_view()

    @property
    def value(self) -> Sequence | None:
        """None while the form has an error too: the text is then not what the operator sees."""
        return None if self.form.error.text() else self.editor.value

    def _show_view(self) -> None:
        if self._writing:
            return
        sequence = self.editor.value
        self.as_text.setChecked(self.as_text.isChecked() or sequence is None)
        self.as_text.setEnabled(sequence is not None)
        self.editor.setVisible(self.as_text.isChecked())
        self.form.setVisible(not self.as_text.isChecked())
        self.form.show_settings(sequence or Sequence())
        self._show_rows(sequence or Sequence())

    def _write_text(self) -> None:
        sequence = self.form.read()
        if sequence and sequence != self.editor.value:
            # A report names the sequence, and must not say `paper` for other settings.
            sequence = sequence.model_copy(update={"name": sequence.name.removesuffix(_EDITED) + _EDITED})
            self._writing = True
            self.editor.text.setPlainText(format_settings(sequence))
            self._writing = False
        self._show_rows(sequence)

    def _show_rows(self, sequence: Sequence | None) -> None:
        """After an error all are shown, since any may be its cause."""
        for key, pacings in _PACINGS.items():
            self.form.show_row(key, sequence is None or sequence.pacing in pacings)
        self.save.setEnabled(self.value is not None)
        self.changed.emit()

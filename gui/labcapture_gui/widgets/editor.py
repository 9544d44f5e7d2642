"""A settings file's text, checked as it is typed."""

from typing import Generic, TypeVar

from pydantic import BaseModel
from PyQt6.QtCore import QRegularExpression, pyqtSignal
from PyQt6.QtGui import QFontDatabase, QSyntaxHighlighter, QTextCursor, QTextFormat
from PyQt6.QtWidgets import QPlainTextEdit, QTextEdit, QWidget

from labcapture_gui import theme
from labcapture_gui.widgets.basic import column, label, set_text
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import SettingsError, parse_settings

M = TypeVar("M", bound=BaseModel)


def text_box() -> QPlainTextEdit:
    box, font = QPlainTextEdit(), QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPixelSize(12)
    box.setFont(font)
    box.setTabChangesFocus(True)
    box.setMinimumHeight(50)
    return box


class _Yaml(QSyntaxHighlighter):
    _COLOURS = ((QRegularExpression(r"^\s*[\w-]+(?=:)"), "accent"), (QRegularExpression(r"(^|\s)#.*"), "muted"))

    def highlightBlock(self, text: str | None) -> None:
        for pattern, colour in self._COLOURS:
            found = pattern.match(text)
            self.setFormat(found.capturedStart(), found.capturedLength(), theme.colour(colour))


class SettingsEditor(QWidget, Generic[M]):
    """`value` is None while the text has an error. Its line is then marked, and its cause is shown below."""

    changed = pyqtSignal()

    def __init__(self, model: type[M], name: str) -> None:
        super().__init__()
        self.value: M | None = None
        self._model, self._name = model, name
        self.text, self.error = text_box(), label(role="failed", wrap=True)
        self.text.setAccessibleName(name)
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)  # a wrapped comment looks like a setting
        self.text.textChanged.connect(self._check)
        self._highlighter = _Yaml(self.text.document())
        self.setLayout(column((self.text, 1), self.error, gap_px=4))
        self.error.hide()

    def _check(self) -> None:
        marks = []
        try:
            self.value = parse_settings(self.text.toPlainText(), self._model, self._name)
            set_text(self.error, "")
        except InputError as error:
            self.value = None
            set_text(self.error, f"{error.cause} {error.remedy}".strip())
            marks = [self._mark(error.line)] if isinstance(error, SettingsError) else []
        self.text.setExtraSelections(marks)
        self.changed.emit()

    def _mark(self, line: int) -> QTextEdit.ExtraSelection:
        document, mark = self.text.document(), QTextEdit.ExtraSelection()
        assert document
        mark.cursor = QTextCursor(document.findBlockByNumber(min(line, document.blockCount()) - 1))
        mark.format.setBackground(theme.colour("failed_back"))
        mark.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        return mark

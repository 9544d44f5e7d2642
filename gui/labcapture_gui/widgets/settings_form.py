"""A form for some fields of a settings model. Only the model decides what is valid."""

from functools import reduce
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from PyQt6.QtCore import QSignalBlocker, pyqtBoundSignal, pyqtSignal
from PyQt6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QWidget

from labcapture_gui.widgets.basic import checkbox, choice, form, label, set_text
from labcapture_gui.widgets.picker import Picker

M = TypeVar("M", bound=BaseModel)
Field = QCheckBox | QComboBox | QLineEdit | Picker


class SettingsForm(QWidget, Generic[M]):
    """`labels` maps dotted keys to labels. `widgets` replaces the default widgets of some keys.

    Keys that have no field keep the values of the settings last shown.
    """

    edited = pyqtSignal()

    def __init__(
        self, settings: M, labels: dict[str, str], widgets: dict[str, Field] | None = None, labels_px: int = 0
    ) -> None:
        super().__init__()
        self._labels, self._base = labels, settings
        widgets, model = widgets or {}, type(settings)
        self.fields = {key: widgets[key] if key in widgets else _field(model, key, labels[key]) for key in labels}
        self.error = label(role="failed", wrap=True)
        boxes = [field for field in self.fields.values() if isinstance(field, QCheckBox)]
        layout = self._rows = form(
            {labels[key]: field for key, field in self.fields.items() if field not in boxes}, labels_px
        )
        for widget in (*boxes, self.error):
            layout.addRow(widget)
        self.setLayout(layout)
        self.show_settings(settings)
        for field in self.fields.values():
            _change_signal(field).connect(self.edited)

    def show_row(self, key: str, shown: bool) -> None:
        self._rows.setRowVisible(self.fields[key], shown)

    def show_settings(self, settings: M) -> None:
        self._base = settings
        set_text(self.error, "")
        with QSignalBlocker(self):
            for key, field in self.fields.items():
                _set_value(field, reduce(getattr, key.split("."), settings))

    def read(self, **others: object) -> M | None:
        """None if a field, or one of the `others`, is invalid. The error is then shown below the form."""
        values: dict[str, Any] = self._base.model_dump() | others
        for key, field in self.fields.items():
            *sections, name = key.split(".")
            reduce(dict.__getitem__, sections, values)[name] = _get_value(field)
        try:
            settings = type(self._base).model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            name = self._labels.get(".".join(map(str, first["loc"])), "")
            reason = first.get("ctx", {}).get("error", first["msg"])
            message = "It must not be empty" if first["input"] is None else reason
            set_text(self.error, f"{name}: {message}." if name else f"{message}.")
            return None
        set_text(self.error, "")
        return settings


def editable_choice(hint: str, options: tuple[str, ...] = ()) -> QComboBox:
    box, line = choice({option: option for option in options}), QLineEdit()
    line.setPlaceholderText(hint)
    box.setLineEdit(line)
    box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    box.setCompleter(None)
    return box


def _field(model: Any, key: str, name: str) -> Field:
    section, _, rest = key.partition(".")
    info = model.model_fields[section]
    if rest:
        return _field(info.annotation, rest, name)
    kinds = (info.annotation, *get_args(info.annotation))
    options = [option for kind in kinds if get_origin(kind) is Literal for option in get_args(kind)]
    field: Field
    if info.annotation is bool:
        field = checkbox(name)
    elif options:
        field = choice(({"none": None} if type(None) in kinds else {}) | {option: option for option in options})
    else:
        field = QLineEdit()
    field.setToolTip(info.description or "")
    return field


def _change_signal(field: Field) -> pyqtBoundSignal:
    if isinstance(field, QCheckBox):
        return field.toggled
    if isinstance(field, Picker):
        return field.changed
    return field.textChanged if isinstance(field, QLineEdit) else field.currentTextChanged


def _set_value(field: Field, value: Any) -> None:
    text = "" if value is None else str(value)
    if isinstance(field, QCheckBox):
        field.setChecked(value)
    elif isinstance(field, Picker):
        field.choose(text)
    elif isinstance(field, QLineEdit):
        field.setText(text)
    elif field.isEditable():
        field.setEditText(text)
    else:
        field.setCurrentIndex(max(field.findData(value), 0))


def _get_value(field: Field) -> object:
    if isinstance(field, QCheckBox):
        return field.isChecked()
    if isinstance(field, Picker):
        return field.value or None
    if isinstance(field, QLineEdit):
        return field.text().strip() or None
    return field.currentText().strip() or None if field.isEditable() else field.currentData()

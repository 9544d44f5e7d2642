"""Labels, buttons and layouts in the application's style. Every label is plain text, even if a user's text has HTML."""

import html
from collections.abc import Callable, Mapping

from PyQt6.QtCore import QAbstractItemModel, QItemSelectionModel, QSize, Qt
from PyQt6.QtGui import QEnterEvent, QKeySequence, QPainter, QPaintEvent, QShortcut
from PyQt6.QtWidgets import (
    QAbstractButton,
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QFrame,
    QHeaderView,
    QLabel,
    QLayout,
    QMessageBox,
    QPushButton,
    QScrollArea,
    QTableView,
    QWidget,
)

GAP_PX = 10
Action = Callable[[], object]
Part = QWidget | QLayout | tuple[QWidget | QLayout, int] | None  # with a stretch factor; None is empty space


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setProperty("role", role)
    widget.setWordWrap(wrap)
    if wrap:
        widget.setMinimumWidth(40)  # otherwise a long path would widen the window
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return widget


def plain_tip(text: str) -> str:
    """A tooltip is always read as HTML if it looks like it."""
    return text and f"<p>{html.escape(text)}</p>"


class LineLabel(QLabel):
    """One line of plain text that is shortened to fit its space. Its tooltip then has all of it."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.setProperty("role", role)

    def minimumSizeHint(self) -> QSize:
        return QSize(20, self.fontMetrics().height())

    def sizeHint(self) -> QSize:
        return QSize(super().sizeHint().width(), self.fontMetrics().height())

    def enterEvent(self, event: QEnterEvent | None) -> None:
        self.setToolTip(plain_tip(self.text()) if self.sizeHint().width() > self.width() else "")

    def paintEvent(self, event: QPaintEvent | None) -> None:
        line = " ".join(self.text().splitlines())
        text = self.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), text)


def set_text(widget: QLabel, text: str, role: str | None = None) -> None:
    """An empty label is hidden."""
    widget.setText(text)
    widget.setVisible(bool(text))
    if role not in (None, widget.property("role")) and (style := widget.style()):
        widget.setProperty("role", role)
        style.unpolish(widget)
        style.polish(widget)


def button(text: str, action: Action, role: str = "", key: str = "", tip: str = "") -> QPushButton:
    """`key` works while the button is in view and enabled."""
    widget = QPushButton(text)
    widget.setProperty("role", role)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.clicked.connect(lambda: action())
    _set_key_and_tip(widget, key, tip)
    return widget


def bind(widget: QAbstractButton, key: str) -> None:
    """A key that is held down counts once."""
    shortcut = QShortcut(QKeySequence(key), widget)
    shortcut.setAutoRepeat(False)
    shortcut.activated.connect(widget.click)


def _set_key_and_tip(widget: QAbstractButton, key: str, tip: str) -> None:
    widget.setToolTip(f"{tip} ({key})" if key and tip else key or tip)
    if key:
        bind(widget, key)


def checkbox(text: str, checked: bool = False, key: str = "", tip: str = "") -> QCheckBox:
    widget = QCheckBox(text)
    widget.setChecked(checked)
    _set_key_and_tip(widget, key, tip)
    return widget


def choice(options: Mapping[str, object] | None = None) -> QComboBox:
    widget = QComboBox()
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(6)
    widget.setMaxVisibleItems(16)
    widget.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    for text, value in (options or {}).items():
        widget.addItem(text, value)
    return widget


def number(low: float, high: float, step: float, decimals: int, suffix: str = "") -> QDoubleSpinBox:
    widget = QDoubleSpinBox()
    widget.setDecimals(decimals)
    widget.setRange(low, high)
    widget.setSingleStep(step)
    widget.setSuffix(suffix)
    widget.setKeyboardTracking(False)
    widget.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
    return widget


def row(*parts: Part, gap_px: int = 8) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, parts, gap_px)


def column(*parts: Part, gap_px: int = GAP_PX) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, parts, gap_px)


def _box(direction: QBoxLayout.Direction, parts: tuple[Part, ...], gap_px: int) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setSpacing(gap_px)
    box.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        item, stretch = part if isinstance(part, tuple) else (part, 0)
        if item is None:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item, stretch)
        else:
            box.addWidget(item, stretch)
    return box


def form(rows: dict[str, QWidget], labels_px: int = 0) -> QFormLayout:
    layout = QFormLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setVerticalSpacing(6)
    layout.setHorizontalSpacing(GAP_PX)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for name, field in rows.items():
        field.setAccessibleName(name)
        caption = label(name, "muted")
        caption.setMinimumWidth(labels_px)
        layout.addRow(caption, field)
    return layout


def fill(frame: QFrame, layout: QLayout, role: str, margins_px: tuple[int, int]) -> QFrame:
    frame.setProperty("role", role)
    layout.setContentsMargins(*margins_px, *margins_px)
    frame.setLayout(layout)
    return frame


def panel(layout: QLayout, role: str = "", margins_px: tuple[int, int] = (0, 0)) -> QFrame:
    return fill(QFrame(), layout, role, margins_px)


def card(*parts: Part, gap_px: int = 8) -> QFrame:
    return panel(column(*parts, gap_px=gap_px), "card", (12, 10))


def scrolling(layout: QLayout, width_px: int | None = None, margins_px: tuple[int, int] = (0, 0)) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(panel(layout, "scrolled", margins_px))
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    if width_px:
        area.setFixedWidth(width_px)
    return area


def table_view(table: QTableView, model: QAbstractItemModel, name: str) -> tuple[QHeaderView, QItemSelectionModel]:
    """Give a table its model and the application's style. Return its header and its selection."""
    table.setModel(model)
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    table.setTabKeyNavigation(False)
    table.setAccessibleName(name)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    rows, columns, selection = table.verticalHeader(), table.horizontalHeader(), table.selectionModel()
    assert rows is not None
    assert columns is not None
    assert selection is not None
    rows.hide()
    rows.setDefaultSectionSize(24)
    columns.setHighlightSections(False)
    columns.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    return columns, selection


def empty_state(heading: str, text: str) -> QFrame:
    """The placeholder for a view that has nothing to show yet."""
    lines = label(heading, "heading"), label(text, "muted", wrap=True)
    for line in lines:
        line.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return card(None, lines[0], row(None, (lines[1], 3), None), None)


class Tile(QFrame):
    """One large number, with its name."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.remark = LineLabel(name, "small"), LineLabel("", "small")
        self.value = LineLabel("–", "figure")
        fill(self, column(None, self.name, self.value, self.remark, None, gap_px=1), "card", (10, 8))
        self.remark.hide()

    def set(self, value: str, remark: str = "") -> None:
        self.value.setText(value)
        set_text(self.remark, remark)


def confirm(parent: QWidget, question: str, detail: str, yes: str, then: Action) -> QMessageBox:
    """Does not block. Enter and Esc both decline."""
    box = QMessageBox(parent)
    box.setWindowTitle("labcapture")
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{question}\n\n{detail}")
    agreed = box.addButton(yes, QMessageBox.ButtonRole.DestructiveRole)
    box.setDefaultButton(box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole))
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.finished.connect(lambda: box.clickedButton() is agreed and then())
    box.open()
    return box

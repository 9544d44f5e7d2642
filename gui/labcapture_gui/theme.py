"""Colours, and the style sheet that is made from them."""

from pathlib import Path
from string import Template

import pyqtgraph as pg
from PyQt6.QtGui import QColor, QFont, QIcon, QPalette, QPen
from PyQt6.QtWidgets import QApplication

ICONS = Path(__file__).with_name("icons")

_DARK_AND_LIGHT = {
    "sidebar": ("#0f1216", "#e8ebf0"),
    "window": ("#15191e", "#f4f5f8"),
    "card": ("#1c2128", "#ffffff"),
    "field": ("#12151a", "#f8f9fb"),
    "button": ("#2a313b", "#e4e8ee"),
    "hover": ("#343d49", "#d6dce5"),
    "line": ("#2d343e", "#d3d8e0"),
    "text": ("#dde2ea", "#1b222c"),
    "muted": ("#949eae", "#566172"),
    "faint": ("#5b6575", "#98a1af"),
    "accent": ("#62a8ff", "#1d63c2"),
    "primary": ("#2f74d0", "#2f74d0"),
    "chosen": ("#1f3350", "#d7e6fb"),
    "ok": ("#4fc58c", "#17804d"),
    "warning": ("#eeb350", "#96600a"),
    "failed": ("#f4776f", "#c0352c"),
    "violet": ("#b79cf5", "#6f47cf"),
    "warning_back": ("#332a18", "#fbf0d6"),
    "failed_back": ("#3a1f20", "#fbe3e1"),
}
_CURVES = ("accent", "warning", "ok", "violet", "failed", "muted")
_colours = {name: dark for name, (dark, _) in _DARK_AND_LIGHT.items()}


def colour(name: str) -> QColor:
    return QColor(_colours[name])


def curve_colour(index: int) -> QColor:
    return colour(_CURVES[index % len(_CURVES)])


def pen(colour: QColor) -> QPen:
    """For a plot. Its width is scaled to the screen's pixel density."""
    screen = QApplication.primaryScreen()
    line: QPen = pg.mkPen(colour, width=1.6 * (screen.devicePixelRatio() if screen else 1))
    return line


def font(size_px: int, bold: bool = False) -> QFont:
    chosen = QApplication.font()
    chosen.setPixelSize(size_px)
    chosen.setBold(bold)
    return chosen


def apply_theme(app: QApplication, light: bool) -> None:
    """Plots take their colours when they are made, so call this before making the window."""
    _colours.update({name: pair[light] for name, pair in _DARK_AND_LIGHT.items()})
    app.setStyle("Fusion")
    app.setFont(font(13))
    app.setWindowIcon(QIcon(str(ICONS / "labcapture.svg")))
    palette, role = QPalette(colour("button"), colour("window")), QPalette.ColorRole
    for name, roles in {
        "text": (role.WindowText, role.Text, role.ButtonText, role.HighlightedText),
        "field": (role.Base,),
        "chosen": (role.Highlight,),
        "faint": (role.PlaceholderText,),
    }.items():
        for one in roles:
            palette.setColor(one, colour(name))
    app.setPalette(palette)
    sheet = Template(Path(__file__).with_name("theme.qss").read_text(encoding="utf-8"))
    app.setStyleSheet(sheet.substitute(_colours, icons=ICONS.as_posix()))
    pg.setConfigOptions(background=_colours["card"], foreground=_colours["muted"], imageAxisOrder="row-major")

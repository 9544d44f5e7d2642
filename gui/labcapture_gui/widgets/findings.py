"""The findings of the doctor or of a preflight, troubles first."""

from collections.abc import Sequence

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QScrollArea, QWidget

from labcapture_gui.widgets.basic import column, label, panel, row
from labcapture_gui.widgets.marks import mark_icon
from labcapture_gui.wording import reworded
from labcapture_hardware.base.findings import Finding

_ORDER = ("failed", "warning", "ok", "skipped")


class FindingsView(QScrollArea):
    def __init__(self, hint: str) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._fill([label(hint, "muted", wrap=True)])

    def set(self, findings: Sequence[Finding]) -> None:
        ordered = sorted(findings, key=lambda finding: _ORDER.index(finding.status))
        self._fill([_entry(finding) for finding in ordered])

    def _fill(self, entries: list[QWidget]) -> None:
        inside = panel(column(*entries, None, gap_px=7))
        inside.setObjectName("inside")
        self.setWidget(inside)


def _entry(finding: Finding) -> QWidget:
    sign = label()
    sign.setPixmap(mark_icon(finding.status).pixmap(16, 16))
    sign.setAccessibleName(finding.status)
    sign.setAlignment(Qt.AlignmentFlag.AlignTop)
    texts = ((finding.title, ""), (finding.detail, "small"), (finding.remedy, "warning"))
    lines = [label(reworded(text), role, wrap=True) for text, role in texts if text]
    return panel(row(sign, (column(*lines, gap_px=1), 1)))

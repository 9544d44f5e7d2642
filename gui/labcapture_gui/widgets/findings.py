"""The findings of a check or a result, failures first."""

from collections.abc import Sequence

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QScrollArea, QWidget

from labcapture.capture.checks.gates import GATES
from labcapture_gui.widgets.basic import column, label, panel, row
from labcapture_gui.widgets.marks import mark_icon
from labcapture_hardware.base.findings import Finding

_ORDER = ("failed", "warning", "unclear", "ok", "skipped")


def remedy_of(finding: Finding) -> str:
    """The remedy and, for a failed gate, how to capture despite it."""
    if finding.passed or finding.code not in GATES:
        return finding.remedy
    return f"{finding.remedy} To capture despite this, tick “{GATES[finding.code]}” on the Capture page.".strip()


class FindingsView(QScrollArea):
    def __init__(self, hint: str) -> None:
        super().__init__()
        self.shown: list[Finding] = []
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._hint = hint
        self._fill([])

    def set(self, findings: Sequence[Finding]) -> None:
        self.shown = sorted(findings, key=lambda finding: _ORDER.index(finding.status))
        self._fill([_entry(finding) for finding in self.shown])

    def _fill(self, entries: list[QWidget]) -> None:
        entries = entries or [label(self._hint, "muted", wrap=True)]
        self.setWidget(panel(column(*entries, None, gap_px=7), "scrolled"))


class ResultFindings(FindingsView):
    """Those that a result carries. It takes no room if there are none."""

    def __init__(self) -> None:
        super().__init__("")
        self.setFixedHeight(96)
        self.set(())

    def set(self, findings: Sequence[Finding]) -> None:
        super().set(findings)
        self.setVisible(bool(findings))

    def _fill(self, entries: list[QWidget]) -> None:
        """There is room for only one or two, so a first line names them all."""
        titles = "; ".join(dict.fromkeys(finding.title for finding in self.shown if finding.title))
        overview = [label(f"{len(entries)} findings: {titles}", "strong", wrap=True)] if len(entries) > 1 else []
        super()._fill([*overview, *entries])


def _entry(finding: Finding) -> QWidget:
    icon = label()
    icon.setPixmap(mark_icon(finding.status).pixmap(16, 16))
    icon.setAccessibleName(finding.status)
    icon.setAlignment(Qt.AlignmentFlag.AlignTop)
    texts = (
        (finding.heading if finding.status == "unclear" else finding.title, ""),
        (finding.detail, "small"),
        (remedy_of(finding), "warning"),
    )
    lines = [label(text, role, wrap=True) for text, role in texts if text]
    return panel(row(icon, (column(*lines, gap_px=1), 1)))

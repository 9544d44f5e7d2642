"""A message above the page: an error with its remedy, or a notice with a button."""

from PyQt6.QtWidgets import QFrame

from labcapture_gui.widgets.basic import Action, button, column, fill, label, row, set_text

_MAX_CHARACTERS, _MAX_LINES = 600, 6


class Banner(QFrame):
    def __init__(self, role: str) -> None:
        super().__init__()
        self.heading, self.detail = label(role="strong", wrap=True), label(wrap=True)
        self._action: Action | None = None
        self.act = button("", self._act, "primary")
        self.dismiss = button("Dismiss", self.hide, "quiet")
        fill(self, row((column(self.heading, self.detail, gap_px=2), 1), self.act, self.dismiss), role, (12, 8))
        self.hide()

    def show_message(self, heading: str, detail: str, act: str = "", action: Action | None = None) -> None:
        for line, text in ((self.heading, heading), (self.detail, detail)):
            kept = "\n".join(text.split("\n")[:_MAX_LINES])[:_MAX_CHARACTERS]
            set_text(line, kept if kept == text else f"{kept}…")
        self._action = action
        self.act.setText(act)
        self.act.setVisible(action is not None)
        self.show()

    def _act(self) -> None:
        self.hide()
        if self._action:
            self._action()

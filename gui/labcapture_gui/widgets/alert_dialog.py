"""Setting, testing and removing the address that alerts are sent to."""

from collections.abc import Callable

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QDialog, QLineEdit, QWidget

import labcapture.api as lc
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Task
from labcapture_gui.widgets.basic import button, column, label, row, set_text
from labcapture_hardware.base.errors import LabError, as_lab_error

_HELP = (
    "Get a message on your phone or by e-mail when a run ends, stops or needs a hand. Enter an Apprise address, such "
    "as ntfys://ntfy.sh/TOPIC. It is kept in your own settings, and never in the working folder."
)


class AlertDialog(QDialog):
    def __init__(self, parent: QWidget, app: AppState) -> None:
        super().__init__(parent)
        self._app = app
        self.setWindowTitle("Alerts")
        self.setWindowModality(Qt.WindowModality.WindowModal)
        self.address, self.state = QLineEdit(), label(wrap=True)
        self.address.setEchoMode(QLineEdit.EchoMode.Password)
        self.address.setPlaceholderText("A new address")
        self.address.setAccessibleName("Apprise address")
        self.save = button("Save", self._save, "primary")
        self.test = button("Send a test message", lambda: self._submit(lc.send_test_alert, "Sending…"))
        self.remove = button("Remove", lambda: self._submit(lc.remove_alerts))
        buttons = row(self.test, self.remove, None, button("Close", self.accept))
        layout = column(label(_HELP, "muted", wrap=True), row((self.address, 1), self.save), self.state, None, buttons)
        layout.setContentsMargins(16, 14, 16, 14)
        self.setLayout(layout)
        self.resize(540, 220)

    def open(self) -> None:
        self.address.clear()
        self._submit(lc.alert_setting)
        self.show()

    def _save(self) -> None:
        address = self.address.text()
        self._submit(lambda: lc.set_alerts(address), "Checking the address…")

    def _submit(self, action: "Callable[[], lc.AlertSetting]", meanwhile: str = "") -> None:
        def work(_: object) -> "lc.AlertSetting | LabError":
            try:
                return action()
            except (LabError, OSError) as error:  # it belongs here, and not in the window behind
                return as_lab_error(error)

        set_text(self.state, meanwhile, "muted")
        self._enable(False, False)
        self._app.messages.submit(Task(work, on_done=self._show))

    def _show(self, outcome: "lc.AlertSetting | LabError") -> None:
        if isinstance(outcome, LabError):
            set_text(self.state, f"{outcome.cause} {outcome.remedy}", "failed")
        else:
            set_text(self.state, str(outcome), "")
            self.address.clear()
        self._enable(True, isinstance(outcome, LabError) or bool(outcome.service))

    def _enable(self, saving: bool, others: bool) -> None:
        self.save.setEnabled(saving)
        for part in (self.test, self.remove):
            part.setEnabled(others)

"""Messages to the user's phone or mailbox, through Apprise. The address is a secret, kept only in one file."""

import importlib.util
import json
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.files import partial_name, rename

SEND_LIMIT_S = 45
_VERSION = 1
_MAX_ADDRESS, _MAX_TEXT = 2000, 1000  # characters
_SCHEME = re.compile(r"\w{1,20}(?=://)")
_INSTALL = "Run `python -m pip install apprise`."
_sending: list["subprocess.Popen[bytes]"] = []


@dataclass(frozen=True)
class AlertSetting:
    """`service` is all that is ever shown of the address. It is empty if alerts are not set up."""

    file: Path
    service: str = ""
    last_message: str = ""  # when it was sent, or that it failed

    def __str__(self) -> str:
        if not self.service:
            return "Alerts are not set up, so no message is sent."
        return f"Alerts go to {self.service}://****. {self.last_message}".strip()


def setting_file() -> Path:
    named = os.environ.get("LABCAPTURE_ALERTS_FILE")
    return Path(named).absolute() if named else platformdirs.user_config_path("labcapture") / "alerts.json"


def outcome_file() -> Path:
    return setting_file().with_suffix(".last")


def set_alerts(address: str) -> AlertSetting:
    """Send this user's alerts to an Apprise address, such as `ntfys://ntfy.sh/TOPIC`. Nothing is sent now."""
    address, path = address.strip(), setting_file()
    _require_apprise()
    if len(address) > _MAX_ADDRESS or not _SCHEME.match(address) or _run_sender({"check": address}):
        raise InputError("Apprise does not know this address.", "It should look like ntfys://ntfy.sh/TOPIC.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        partial.touch(0o600)  # only this user may read it
        partial.write_text(json.dumps({"version": _VERSION, "address": address}), encoding="utf-8")
        rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    outcome_file().unlink(missing_ok=True)
    return alert_setting()


def alert_setting() -> AlertSetting:
    """Whether alerts are set up, and whether the last message was delivered."""
    scheme, last = _SCHEME.match(stored_address()), ""
    with suppress(OSError, ValueError):
        last = outcome_file().read_text(encoding="utf-8")
    if scheme and not importlib.util.find_spec("apprise"):
        last = f"None can be sent, because Apprise is not installed. {_INSTALL}"
    return AlertSetting(setting_file(), scheme[0] if scheme else "", last)


def remove_alerts() -> AlertSetting:
    """Forget the address. No further message is sent."""
    for path in (setting_file(), outcome_file()):
        path.unlink(missing_ok=True)
    return alert_setting()


def send_test_alert() -> AlertSetting:
    """Send a message and wait for the service's answer. Raise `LabError` if it is not accepted."""
    if not stored_address():
        raise InputError("Alerts are not set up.", "Set an address first.", "labcapture alerts set")
    _require_apprise()
    if _run_sender(_message("Test", "Alerts from this computer reach you.")):
        raise LabError("The test message was not delivered.", "Check the address and the network.")
    return alert_setting()


def send_alert(title: str, text: str = "") -> None:
    """Send a message if alerts are set up. It returns at once and never raises; `alert_setting` tells the outcome."""
    _sending[:] = [process for process in _sending if process.poll() is None]
    with suppress(OSError, LabError):
        if stored_address():
            _sending.append(_start_sender(_message(title, text)))


def stored_address() -> str:
    """Empty if there is none. No error quotes the file."""
    path = setting_file()
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > _VERSION:
            raise InputError(f"{path} was written by a newer labcapture.", "Install that, or set the address again.")
        if _SCHEME.match(stored["address"]):
            return str(stored["address"])
    except FileNotFoundError:
        return ""
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{path} is damaged, so no alert is sent.", "Set the address again.", "labcapture alerts set")


def _require_apprise() -> None:
    if not importlib.util.find_spec("apprise"):
        raise InputError("Alerts need the package Apprise, which is not installed.", _INSTALL)


def _message(title: str, text: str) -> dict[str, str]:
    return {"title": f"labcapture on {platform.node()}: {title[:150]}", "body": (text or title)[:_MAX_TEXT]}


def _run_sender(request: dict[str, str]) -> int:
    with _start_sender(request) as process:
        return process.wait()


def _start_sender(request: dict[str, str]) -> "subprocess.Popen[bytes]":
    """Its own process takes no time from a capture's threads, keeps Apprise's log to itself, and outlives a command."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "labcapture.runtime.alert_sender"],
        env=os.environ | {"LABCAPTURE_ALERT": json.dumps(request)},  # other users can read a command line
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )

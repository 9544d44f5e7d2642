"""`labcapture alerts`."""

import getpass
import sys
from typing import Annotated

import typer

import labcapture.api as lc


def set_(
    address: Annotated[
        str, typer.Argument(help="Such as ntfys://ntfy.sh/TOPIC. Leave it out to keep it from the shell's history.")
    ] = "",
) -> None:
    """Send your alerts to an Apprise address."""
    address = address or (getpass.getpass("Apprise address (hidden): ") if sys.stdin.isatty() else sys.stdin.readline())
    print(lc.set_alerts(address), "Try it with `labcapture alerts test`.")


def show() -> None:
    """Say whether alerts are set up, and whether the last message was delivered."""
    setting = lc.alert_setting()
    print(setting, *[f"The address is in {setting.file}."] * bool(setting.service), sep="\n")


def test() -> None:
    """Send a test message."""
    print(lc.send_test_alert())


def remove() -> None:
    """Forget the address, so that nothing is sent."""
    print(lc.remove_alerts())

"""The process that sends one alert, or checks an address. Its exit status is 0 on success."""

import json
import os
import threading
from contextlib import suppress
from datetime import datetime

import psutil

from labcapture.runtime.alerts import SEND_LIMIT_S, outcome_file, stored_address
from labcapture_hardware.base.files import write_atomically


def _carry_out(request: dict[str, str]) -> bool:
    import apprise

    services = apprise.Apprise()
    if "check" in request:
        return bool(services.add(request["check"]))
    text = apprise.NotifyFormat.TEXT  # a name or a note is never markup
    return bool(services.add(stored_address()) and services.notify(request["body"], request["title"], body_format=text))


def main() -> None:
    request, outcomes = json.loads(os.environ["LABCAPTURE_ALERT"]), []
    with suppress(psutil.Error):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5))
    thread = threading.Thread(target=lambda: outcomes.append(_carry_out(request)), daemon=True)
    thread.start()
    thread.join(SEND_LIMIT_S)
    if "check" not in request:
        outcome = "was delivered" if any(outcomes) else "could not be delivered"
        with suppress(OSError):
            write_atomically(outcome_file(), f"The message of {datetime.now():%Y-%m-%d %H:%M} {outcome}.".encode())
    os._exit(0 if any(outcomes) else 1)  # a send that hangs may have threads of its own


if __name__ == "__main__":
    main()

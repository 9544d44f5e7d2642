"""Running contract checks on an open device, without pytest."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import Cancelled, LabError
from labcapture_hardware.base.findings import Finding, failure

D = TypeVar("D")

# A check takes an open device and its clock. Its finding's title is the first line of its docstring.
# Its finding's code is its module and name, such as `camera-read-back`, so a check must not be renamed.
Check = Callable[[D, Clock], None]


class NotApplicable(Exception):
    """Raised by a check of an optional feature that this device lacks."""


def expect(condition: object, cause: str, remedy: str = "") -> None:
    """Fail the running check unless `condition` is true."""
    if not condition:
        raise LabError(cause, remedy)


@contextmanager
def expect_error(kind: type[LabError], cause: str) -> Iterator[None]:
    """Fail the running check unless the block raises `kind`."""
    try:
        yield
    except kind:
        return
    raise LabError(cause, f"It should raise {kind.__name__}.")


def run_check(check: Check[D], device: D, clock: Clock) -> Finding:
    code = f"{check.__module__.rpartition('.')[2]}-{check.__name__}".replace("_", "-")
    title = (check.__doc__ or check.__name__).strip().splitlines()[0].rstrip(".")
    try:
        check(device, clock)
    except Cancelled:
        raise
    except NotApplicable as reason:
        return Finding(code, "skipped", title, str(reason))
    except LabError as error:
        return failure(code, title, error)
    except Exception as error:  # a driver under test may raise anything, and the other checks must still run
        return Finding(code, "failed", title, f"The driver raised {error!r}.", "A driver may raise only a LabError.")
    return Finding(code, "ok", title)


def run_checks(checks: Iterable[Check[D]], device: D, clock: Clock) -> list[Finding]:
    return [run_check(check, device, clock) for check in checks]

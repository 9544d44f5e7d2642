"""Requests and replies over a transport: framing, sequence bytes, retries, waiting times and error messages."""

import contextlib
import struct
from collections import deque

from labcapture_hardware import traffic
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, InputError
from labcapture_hardware.dmd.commands import Command, Request
from labcapture_hardware.dmd.status import c_string, describe_error
from labcapture_hardware.dmd.transport import REPORT_BYTES, Transport

READ, WRITE, SILENT = 0xC0, 0x40, 0x00
FAILED = 0x20
HEADER_BYTES = 4
MAX_MESSAGE_BYTES = 512

REPLY_TIMEOUT_S = 10.0  # as long as TI's own code waits
READ_ATTEMPTS = 3
DRAIN_TIMEOUT_S = 0.02
MAX_UNREAD_REPORTS = 1024  # more than any system queues
POWER_CYCLE = (
    "Close TI's GUI, leave the board alone for 123 s in case it is going into standby, and try again. "
    "Only if that does not help, switch it off and on."
)


def frame(request: Request, flags: int, sequence: int) -> list[bytes]:
    """The 64-byte reports of one message. Only the first has a header."""
    if HEADER_BYTES + 2 + len(request.data) > MAX_MESSAGE_BYTES:
        raise InputError(f"A message to the DLPC900 is limited to {MAX_MESSAGE_BYTES} bytes.")
    message = struct.pack("<BBHH", flags, sequence, 2 + len(request.data), Command(request.command)) + request.data
    return [message[at : at + REPORT_BYTES].ljust(REPORT_BYTES, b"\0") for at in range(0, len(message), REPORT_BYTES)]


class Link:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._transport = transport
        self._clock = clock
        self._sequence = 0
        self._quiet_until_s = clock.now_s()
        self._unsent: deque[bytes] = deque()

    def open(self) -> None:
        """Open the transport again, and discard the replies that an earlier program left unread."""
        self.close()
        traffic.traced(self._transport, "dmd").open()
        for _ in range(MAX_UNREAD_REPORTS):
            if self._read_report(DRAIN_TIMEOUT_S) is None:
                break

    def close(self) -> None:
        self._unsent.clear()
        self._transport.close()

    def read(self, command: Command, timeout_s: float = REPLY_TIMEOUT_S, attempts: int = READ_ATTEMPTS) -> bytes:
        """The data of a reply. Boards sometimes send no reply or an empty one, so the request is repeated."""
        for _ in range(attempts):
            self._send(Request(command), READ)
            reply = self._receive(READ, timeout_s / attempts)
            if reply is None:
                continue
            failed, data = reply
            if failed:
                raise self._refusal(command)
            if data:
                return data
        raise _no_answer(command)

    def write(self, request: Request, quiet_s: float = 0.0) -> None:
        """Send a command and wait for its acknowledgement; then send nothing for `quiet_s`."""
        try:
            self._send(request, WRITE)
            reply = self._receive(WRITE, REPLY_TIMEOUT_S)
        finally:
            self._delay_next(quiet_s)
        if reply is None:
            raise _no_answer(request.command)
        if reply[0]:
            raise self._refusal(request.command)

    def post(self, request: Request, quiet_s: float = 0.0) -> None:
        """Send a command that must not be acknowledged: image data, and changes of power."""
        self._send(request, SILENT)
        self._delay_next(quiet_s)

    def _delay_next(self, duration_s: float) -> None:
        self._quiet_until_s = max(self._quiet_until_s, self._clock.now_s() + duration_s)

    def _send(self, request: Request, flags: int) -> None:
        if (wait_s := self._quiet_until_s - self._clock.now_s()) > 0:
            self._clock.sleep(wait_s)
        self._sequence = (self._sequence + 1) % 256
        # First finish a message that Ctrl-C interrupted, or the board would read this one as its continuation.
        reports = frame(request, flags, self._sequence)
        self._unsent.extend(reports)
        shown = HEADER_BYTES + 2 + (2 if request.command == Command.IMAGE_DATA else len(request.data))  # no pixels
        traffic.note("dmd", lambda: f"> {reports[0][:shown].hex(' ')}  # {Command(request.command).label}")
        while self._unsent:
            self._transport.write(self._unsent.popleft())

    def _read_report(self, timeout_s: float) -> bytes | None:
        report = self._transport.read(timeout_s)
        traffic.note("dmd", lambda: f"< {report.hex(' ')}" if report else f"< nothing within {timeout_s:.2f} s")
        return report

    def _receive(self, flags: int, timeout_s: float) -> tuple[bool, bytes] | None:
        """Whether the last request failed, and its data. Replies to earlier requests are skipped."""
        deadline_s = self._clock.now_s() + timeout_s
        message = b""
        while (left_s := deadline_s - self._clock.now_s()) > 0 and (report := self._read_report(left_s)):
            message += report
            if len(message) < HEADER_BYTES or (message[0] & ~FAILED, message[1]) != (flags, self._sequence):
                message = b""
                continue
            failed = bool(message[0] & FAILED)
            # The length field is valid only after a successful read.
            end = HEADER_BYTES + (int.from_bytes(message[2:4], "little") if flags == READ and not failed else 0)
            if len(message) >= end:
                return failed, message[HEADER_BYTES:end]
        return None

    def _refusal(self, command: Command) -> DeviceError:
        reasons = [f"The DLPC900 refused the command {command.label}"]
        if command not in (Command.ERROR_CODE, Command.ERROR_TEXT):
            with contextlib.suppress(DeviceError):  # report the refusal even if its reason cannot be read
                reasons.append(describe_error(self.read(Command.ERROR_CODE, attempts=1)[0]))
                reasons.append(c_string(self.read(Command.ERROR_TEXT, attempts=1)).rstrip("."))
        return DeviceError(": ".join(filter(None, reasons)) + ".")


def _no_answer(command: Command) -> DeviceLost:
    return DeviceLost(f"The DLPC900 did not answer the command {command.label}.", POWER_CYCLE)

"""The Thorlabs ELL14 rotation mount, over the Elliptec serial protocol.

A command is the mount's address, two lower-case letters and hexadecimal data, with no terminator.
A reply is the address, two capitals, data and CR LF. A move is answered when it ends.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from labcapture_hardware import traffic
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, InputError
from labcapture_hardware.devices import Device

MODEL = 14
REPLY_TIMEOUT_S = 2.0
MOVE_TIMEOUT_S = 6.0  # these two and the pause are those of Thorlabs' ELLO
RETRY_PAUSE_S = 0.5
TOLERANCE_DEG = 0.1
_POLL_S = 0.01
_ATTEMPTS = 3  # to reach an angle, and to get any answer
_FAULT_ATTEMPTS = 6
_APPROACH_DEG = 2.0
_REPLY = re.compile(rb"([0-9A-F])(GS[0-9A-F]{2}|PO[0-9A-F]{8}|IN[0-9A-F]{2}\w{16}[0-9A-F]{12})\r\n")
_OK, _BUSY = 0, 9
_FAULTS = {
    1: "a command that arrived incomplete",
    2: "a move that took too long",
    3: "an unknown command",
    4: "a value out of range",
    5: "that it is isolated from the bus",
    6: "that it has left isolation",
    7: "a failed start-up",
    8: "overheating",
    10: "a fault in its position sensor",
    11: "a fault in a motor",
    12: "a move beyond its travel",
    13: "too much current",
}


class Port(Protocol):
    """An open serial port whose `read` does not wait. Its errors are `OSError`s."""

    def write(self, data: bytes, /) -> int | None: ...

    def read(self, size: int, /) -> bytes: ...

    def reset_input_buffer(self) -> None: ...


def open_serial(name: str) -> AbstractContextManager[Port]:
    try:
        import serial
    except ImportError:
        raise DeviceError("An ELL14 mount needs the package pyserial.", "Install it.", "pip install pyserial") from None
    return serial.Serial(name, baudrate=9600, timeout=0, write_timeout=REPLY_TIMEOUT_S)


class Ell14Mount(Device):
    """Opening and closing it move nothing, so an aligned bench stays aligned. It homes before its first turn.

    The port is open only during one command, so several mounts with their own addresses can share a bus.
    """

    def __init__(
        self,
        port: str,
        clock: Clock,
        address: str = "0",
        open_port: Callable[[str], AbstractContextManager[Port]] = open_serial,
    ) -> None:
        if not re.fullmatch("[0-9A-Fa-f]", address):
            raise InputError(f"{address!r} is not the address of an ELL14.", "Give one of 0 to 9 or A to F.")
        self._port, self._clock, self._address, self._open_port = port, clock, address.upper(), open_port
        self._name = f"The ELL14 at {port}, address {self._address},"
        self._pulses_per_turn = 0
        self._homed = False
        self._target_deg: float | None = None

    def reconnect(self) -> None:
        """A mount that lost its power has also lost its position, so it is homed and turned to its last angle."""
        identity = self._exchange("in", "IN", REPLY_TIMEOUT_S)
        if (model := int(identity[:2], 16)) != MODEL:
            raise DeviceError(f"The device at {self._port} is an ELL{model}, not an ELL14.", "Check port and address.")
        self._pulses_per_turn = int(identity[-8:], 16)  # it differs between firmware releases
        self._homed = False
        if self._target_deg is not None:
            self.turn_to(self._target_deg)

    def turn_to(self, angle_deg: float) -> float:
        self._target_deg = angle_deg = angle_deg % 360
        if not self._homed:
            self._exchange("ho0", "PO", MOVE_TIMEOUT_S)
            self._homed = True
        for _ in range(_ATTEMPTS):
            self._move(max(angle_deg - _APPROACH_DEG, 0))  # always arrive from below
            reached_deg = self._move(angle_deg)
            if abs((reached_deg - angle_deg + 180) % 360 - 180) <= TOLERANCE_DEG:
                return reached_deg
        cause = f"{self._name} stopped at {reached_deg:.2f}° instead of {angle_deg:.2f}°."
        raise DeviceError(cause, "Check that nothing blocks it, and that no magnet is near it.")

    def _move(self, angle_deg: float) -> float:
        pulses = round(angle_deg / 360 * self._pulses_per_turn) % self._pulses_per_turn
        position = self._exchange(f"ma{pulses:08X}", "PO", MOVE_TIMEOUT_S)
        return int.from_bytes(bytes.fromhex(position), signed=True) / self._pulses_per_turn * 360 % 360

    def _exchange(self, command: str, expected: str, timeout_s: float) -> str:
        """Piezo motors stall now and then, so a command is repeated. Each is absolute, which makes that safe."""
        faults = silences = 0
        with self._connected() as port:
            while True:
                kind, data = self._ask(port, command, expected, timeout_s)
                if kind == expected:
                    return data
                faults, silences = faults + bool(kind), silences + (not kind)
                if silences == _ATTEMPTS:
                    cause = f"{self._name} did not answer in {timeout_s:g} s, {silences} times."
                    raise DeviceLost(cause, "Check its power, cable and address.")
                if faults == _FAULT_ATTEMPTS:
                    fault = _FAULTS.get(int(data, 16), f"status {int(data, 16)}")
                    cause = f"{self._name} failed {faults} times, and reports {fault}."
                    raise DeviceError(cause, "Check that it turns freely, and try again.")
                self._clock.sleep(RETRY_PAUSE_S)
                if kind:
                    self._ask(port, "gs", "GS", REPLY_TIMEOUT_S)  # reading a fault clears it
                else:
                    self._write(port, "\r")  # discards half a request

    def _ask(self, port: Port, command: str, expected: str, timeout_s: float) -> tuple[str, str]:
        """The kind and data of the expected reply or of a fault. Both are empty after a timeout."""
        port.reset_input_buffer()
        self._write(port, f"{self._address}{command}")
        for kind, data in self._replies(port, timeout_s):
            if kind == expected or (kind == "GS" and int(data, 16) not in (_OK, _BUSY)):
                return kind, data
            if (kind, data, expected) == ("GS", "00", "PO"):  # it has stopped, but did not send its position
                self._write(port, f"{self._address}gp")
        return "", ""

    def _write(self, port: Port, text: str) -> None:
        self._note(">", text.encode())
        port.write(text.encode())

    def _note(self, direction: str, data: bytes) -> None:
        traffic.note("mounts", lambda: f"{self._port} {direction} {data!r}")

    def _replies(self, port: Port, timeout_s: float) -> Iterator[tuple[str, str]]:
        deadline_s = self._clock.now_s() + timeout_s
        received = b""
        while self._clock.now_s() < deadline_s:
            if piece := port.read(256):
                self._note("<", piece)
                received += piece
            while reply := _REPLY.search(received):
                received = received[reply.end() :]
                if reply[1].decode() == self._address:
                    yield reply[2][:2].decode(), reply[2][2:].decode()
            self._clock.sleep(_POLL_S)

    @contextmanager
    def _connected(self) -> Iterator[Port]:
        try:
            with self._open_port(self._port) as port:
                yield port
        except OSError as error:
            remedy = "Check the cable and the port's name, and close any other program that uses it."
            raise DeviceLost(f"{self._name} cannot be reached: {error}.", remedy) from error

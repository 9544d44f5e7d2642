"""A serial port with an ELL14 on it, for the real driver to run over."""

import errno
import re
from collections import deque
from collections.abc import Callable
from typing import Self

import numpy as np

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.mounts.ell14 import Ell14Mount

_SPEED_DEG_PER_S = 430
_SCATTER_DEG = 0.015
_DISCARD_S = 2.0
_BAD_COMMAND, _BUSY, _BEYOND_TRAVEL = 3, 9, 12


class FakeEll14:
    """It takes time to move, stops slightly off target, and rejects commands that it cannot parse."""

    def __init__(
        self,
        clock: Clock,
        on_move: Callable[[float], None] | None = None,
        start_deg: float = 0.0,
        address: str = "0",
        pulses_per_turn: int = 143_360,
    ) -> None:
        self.angle_deg = start_deg
        self.plugged_in = True
        self.fault = 0  # a status that every move ends with
        self.passing_faults: deque[int] = deque()  # the statuses that the next moves end with
        self.cut_requests = 0  # so many requests lose their last byte
        self.status = 0  # the last fault, until `gs` reads it
        self.slip_deg = 0.0  # how far short every move stops
        self.commands: list[bytes] = []
        self._clock, self._on_move, self._address, self._pulses_per_turn = clock, on_move, address, pulses_per_turn
        self._random = np.random.default_rng(round(start_deg % 360 * 100))
        self._replies: list[tuple[float, bytes]] = []
        self._at_rest_s = self._written_s = clock.now_s()
        self._half_request = b""

    def __enter__(self) -> Self:
        if not self.plugged_in:
            raise OSError(errno.ENOENT, "No such port")
        return self

    def __exit__(self, *exception: object) -> None:
        """Closing the port does not stop a move."""

    def reset_input_buffer(self) -> None:
        self._replies = [reply for reply in self._replies if reply[0] > self._clock.now_s()]

    def read(self, size: int, /) -> bytes:
        """A few bytes at a time, as at 9600 baud."""
        if not self._replies or self._replies[0][0] > self._clock.now_s():
            return b""
        due_s, reply = self._replies.pop(0)
        size = min(size, 10)
        if reply[size:]:
            self._replies.insert(0, (due_s, reply[size:]))
        return reply[:size]

    def write(self, data: bytes, /) -> int:
        self.commands.append(data)
        if self._clock.now_s() >= self._written_s + _DISCARD_S:
            self._half_request = b""
        request, self._half_request = (self._half_request + data).rpartition(b"\r")[2], b""
        self._written_s = self._clock.now_s()
        if self.cut_requests and request:
            self.cut_requests, self._half_request = self.cut_requests - 1, request[:-1]
            return len(data)
        address, command = request[:1].decode(), request[1:].decode()
        if address == self._address:
            reply = f"GS{_BUSY:02X}" if self._clock.now_s() < self._at_rest_s else self._execute(command)
            due_s = self._at_rest_s if reply.startswith("PO") else self._clock.now_s()
            self._replies = sorted([*self._replies, (due_s, f"{address}{reply}\r\n".encode())])
        return len(data)

    def _execute(self, command: str) -> str:
        if command == "in":
            return f"IN0E11400001202417010168{self._pulses_per_turn:08X}"
        if command == "gs":
            status, self.status = self.status, 0
            return f"GS{status:02X}"
        if command == "gp":
            return self._position()
        if command in ("ho0", "ho1"):
            return self._move(0.0)
        if re.fullmatch("ma[0-9A-F]{8}", command):
            pulses = int(command[2:], 16)
            inside = pulses < self._pulses_per_turn
            return self._move(360 * pulses / self._pulses_per_turn) if inside else f"GS{_BEYOND_TRAVEL:02X}"
        return f"GS{_BAD_COMMAND:02X}"

    def _move(self, target_deg: float) -> str:
        if fault := self.passing_faults.popleft() if self.passing_faults else self.fault:
            self.status = fault
            return f"GS{fault:02X}"
        self._at_rest_s = self._clock.now_s() + 0.1 + abs(target_deg - self.angle_deg) / _SPEED_DEG_PER_S
        self.angle_deg = target_deg - self.slip_deg + self._random.normal(0, _SCATTER_DEG)
        if self._on_move:
            self._on_move(self.angle_deg % 360)
        return self._position()

    def _position(self) -> str:
        return f"PO{round(self.angle_deg / 360 * self._pulses_per_turn) & 0xFFFFFFFF:08X}"


def simulated_mount(clock: Clock, on_move: Callable[[float], None], start_deg: float = 0.0) -> Ell14Mount:
    """A motorised mount for the simulated bench, which calls `on_move` with each new reading."""
    port = FakeEll14(clock, on_move, start_deg)
    return Ell14Mount("a simulated port", clock, open_port=lambda _: port)

"""The traffic with each device as text of a limited size, with the secrets of a bench file left out."""

import re
import threading
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from labcapture_hardware.base.clock import Clock, SystemClock
from labcapture_hardware.bench_file import BenchFile

KEPT_LINES = 10_000  # from the beginning, and as many from the end
HIDDEN = "[hidden]"
_MAX_LINE = 300
_MIN_SECRET = 4  # shorter text, such as `1` or `on`, would be found everywhere


@dataclass
class _Lines:
    first: list[str] = field(default_factory=list)
    last: deque[str] = field(default_factory=lambda: deque(maxlen=KEPT_LINES))
    count: int = 0


class Transcript:
    """`add` is a listener for `traffic`."""

    def __init__(self) -> None:
        self._devices: dict[str, _Lines] = {}
        self._lock = threading.Lock()
        self._secrets: list[str] = []
        self._homes = _spellings({str(Path.home())})
        self.use_clock(SystemClock())

    def use_clock(self, clock: Clock) -> None:
        self._clock, self._start_s = clock, clock.now_s()

    def hide_options(self, config: BenchFile) -> None:
        """Any value of `options` may be a password, or an address with one inside, and a driver may repeat it."""
        options = [config.camera.options, config.display.options, *(each.options for each in config.mounts.values())]
        values = [value for mapping in options for value in mapping.values()]
        parts = {part for value in values for part in (value, *re.split(r"[\s:/@;,&=?]+", value))}
        self._secrets = _spellings(parts)

    def without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        for home in self._homes:
            text = text.replace(home, "~")
        return text

    def add(self, device: str, text: str) -> None:
        line = f"{self._clock.now_s() - self._start_s:9.3f} {self.without_secrets(text)[:_MAX_LINE]}".replace("\n", " ")
        with self._lock:
            lines = self._devices.setdefault(device, _Lines())
            (lines.first if lines.count < KEPT_LINES else lines.last).append(line)
            lines.count += 1

    def texts(self) -> dict[str, str]:
        """By device. Each line begins with its time in seconds."""
        with self._lock:
            return {device: _joined(lines) for device, lines in self._devices.items()}


def _spellings(texts: set[str]) -> list[str]:
    """Each text as it is, and quoted once and twice as in an error. The longest comes first."""
    spelt = {form for text in texts for form in (text, repr(text)[1:-1], repr(repr(text)[1:-1])[1:-1])}
    return sorted((form for form in spelt if len(form) >= _MIN_SECRET), key=len, reverse=True)


def _joined(lines: _Lines) -> str:
    left_out = lines.count - len(lines.first) - len(lines.last)
    gap = [f"... {left_out:,} lines are left out ..."] * (left_out > 0)
    return "\n".join([*lines.first, *gap, *lines.last, ""])

"""When a board was sent to standby. TI allows no command and no power cut for 123 s, so the time is kept on disk."""

import math
import platform
import zlib
from contextlib import suppress
from pathlib import Path

import platformdirs

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.progress import Progress

STANDBY_S = 123.0
_MARGIN_S = 0.5  # the board's clock is not ours
KEEP_POWER = "Keep its power on until then."


def records_folder() -> Path:
    """For real boards: the same for each working folder and bench file. Several computers may share a home folder."""
    return platformdirs.user_state_path("labcapture") / f"dmd-standby-{platform.node()}"


class StandbyRecord:
    """One file per board in `folder`, or only memory with None.

    Boards share one serial number, so `port` tells them apart. It is None for the only board that is connected, which
    may have been on any port before. Times count from the computer's start, so setting the date does not change them.
    """

    def __init__(self, folder: Path | None, port: str | None = None) -> None:
        self._folder, self._port = folder, port
        self._sent_s: float | None = None  # stands in for the files if there is no folder or one is damaged

    def write(self, clock: Clock) -> None:
        self._sent_s = clock.now_s()
        if self._folder:
            write_atomically(self._folder / _file_name(self._port), repr(self._sent_s).encode())

    def clear(self) -> None:
        self._sent_s = None
        for path in self._files():
            with suppress(OSError):  # its time has passed, so it delays nothing
                path.unlink()

    def left_s(self, clock: Clock) -> float:
        """Never too short. A time in the future is from before a restart, which the standby therefore preceded."""
        times_s = [self._read(path, clock) for path in self._files()] + [self._sent_s]
        now_s = clock.now_s()
        passed_s = [now_s - sent_s if sent_s <= now_s else now_s for sent_s in times_s if sent_s is not None]
        return max(STANDBY_S + _MARGIN_S - min(passed_s, default=math.inf), 0.0)

    def wait(self, clock: Clock, progress: Progress, stage: str) -> None:
        """Count down the rest of the time in seconds, and again if a time from before a restart now looks recent."""
        while total := math.ceil(self.left_s(clock)):
            end_s = clock.now_s() + total
            progress.start(stage, total)
            for left_s in reversed(range(total)):
                clock.sleep(end_s - left_s - clock.now_s())
                progress.advance()

    def _files(self) -> list[Path]:
        ours = (_file_name(None), _file_name(self._port))
        found = self._folder.glob("standby-*.txt") if self._folder else ()
        return [path for path in found if self._port is None or path.name in ours]

    def _read(self, path: Path, clock: Clock) -> float:
        with suppress(OSError, ValueError):
            if math.isfinite(sent_s := float(path.read_bytes())):
                return sent_s
        if self._sent_s is None:  # the time is unknown, so all of it must pass
            self._sent_s = clock.now_s()
        return self._sent_s


def _file_name(port: str | None) -> str:
    return f"standby-{'only' if port is None else zlib.crc32(port.encode())}.txt"

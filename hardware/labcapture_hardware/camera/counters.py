"""Counting lost frames and ignored triggers from a camera's counters."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Counts:
    """From one grab result. None where the camera has no such counter."""

    block: int | None  # transfers, from 0 at each start of the stream
    exposure: int | None  # exposures since power-on
    pulse: int | None  # edges on the trigger line


class FrameCounter:
    """Numbers the good frames. Unlike the camera's, these numbers keep increasing after restarts and power cuts."""

    def __init__(self) -> None:
        self._frame_id = -1
        self.damaged_in_a_row = 0  # not reset by `begin`, because a caller may restart the camera for each frame
        self.begin()

    def begin(self) -> None:
        self.last = Counts(-1, None, None)
        self._damaged = 0

    def stream_restarted(self) -> None:
        self.last = Counts(None, self.last.exposure, self.last.pulse)

    def damaged(self) -> None:
        self._damaged += 1
        self.damaged_in_a_row += 1

    def good(self, counts: Counts) -> tuple[int, int, int]:
        """Return the frame's number, the frames lost since the last good one, and the triggers ignored since."""
        last, self.last = self.last, counts
        lost = max(_step(last.block, counts.block) - 1, _step(last.exposure, counts.exposure) - 1, self._damaged)
        ignored = max(_step(last.pulse, counts.pulse) - 1 - lost, 0)
        self._damaged = self.damaged_in_a_row = 0
        self._frame_id += 1 + lost
        return self._frame_id, lost, ignored


def _step(before: int | None, after: int | None) -> int:
    return 0 if before is None or after is None else after - before

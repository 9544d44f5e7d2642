"""The live view and the counts that the operator sees during a run."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from labcapture.capture.acquisition.monitor import BenchMonitor
from labcapture.capture.proof.slots import Slot
from labcapture.capture.run import RunSummary
from labcapture.capture.storage.index import Capture, Check
from labcapture.data.imageset import ImageSet
from labcapture.data.pixels import to_dmd_grey
from labcapture_hardware.base.arrays import Array, Bytes, Floats
from labcapture_hardware.base.errors import Cancelled
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import Frame

_VIEW_INTERVAL_S = 0.2


@dataclass(frozen=True)
class LiveView:
    """Sent to `Progress.show` a few times per second. It is a preview, not a proved capture."""

    shown: Bytes
    captured: Floats  # upright; 1 is a little above the run's white level


@dataclass(frozen=True)
class Tally:
    """Sent to `Progress.show` when capturing begins, and after each block."""

    expected: int
    proved: int
    retaken: int
    missing: int
    check: Check | None


class ProgressReporter:
    """Updates `progress`. `upright` converts a frame's pixels to an image in DN."""

    def __init__(
        self,
        summary: RunSummary,
        images: ImageSet,
        monitor: BenchMonitor,
        upright: Callable[[Array], Floats],
        progress: Progress,
    ) -> None:
        self._images, self._monitor, self._upright, self._progress = images, monitor, upright, progress
        self._tally = Tally(summary.expected, summary.proved, summary.retaken, 0, None)
        self._shown_in_block: set[int] = set()
        self._viewed_at_s = 0.0

    def start_stage(self) -> None:
        self._progress.start("Capturing", self._tally.expected, self._tally.proved)
        self._progress.show(self._tally)

    def block_ended(self, captures: list[Capture], missing: int) -> None:
        self._tally = replace(
            self._tally,
            proved=self._tally.proved + len(captures),
            retaken=self._tally.retaken + sum(capture.retakes > 0 for capture in captures),
            missing=self._tally.missing + missing,
            check=self._monitor.last_check,
        )
        self._shown_in_block.clear()
        self._update_count()
        self._progress.show(self._tally)

    def on_frame(self, frame: Frame, recent: list[Slot]) -> None:
        self._shown_in_block.update(slot.image for slot in recent[-3:] if slot.role == "image")
        waited_s = time.monotonic() - self._viewed_at_s
        if waited_s < _VIEW_INTERVAL_S:
            return
        # The screen is ahead of the camera, and a frame beside the wrong image would look like a wrong label.
        baseline, residuals = self._monitor.baseline, self._monitor.residuals(frame, recent)
        if residuals.min() > 3 * self._monitor.model.tolerance and waited_s < 5 * _VIEW_INTERVAL_S:
            return
        slot, self._viewed_at_s = recent[int(residuals.argmin())], time.monotonic()
        shown = to_dmd_grey(self._images.raw(slot.image)) if slot.image >= 0 else slot.levels
        self._progress.show(LiveView(shown, self._upright(frame.pixels) / (1.2 * baseline.white_dn)))
        self._update_count()

    def _update_count(self) -> None:
        done = self._tally.proved + self._tally.missing + len(self._shown_in_block)
        with suppress(Cancelled):  # the stop is raised later, after the frames in memory are stored
            self._progress.advance(done - self._progress.done)

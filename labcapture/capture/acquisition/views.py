"""What an operator sees of a run while it goes on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from labcapture.capture.acquisition.block import BlockTaker
from labcapture.capture.acquisition.monitor import Watch
from labcapture.capture.acquisition.recorder import Recorder
from labcapture.capture.proof.matching import rms
from labcapture.capture.proof.slots import Slot
from labcapture.capture.run import RunSummary
from labcapture.capture.storage.index import Check
from labcapture.data.images import to_shown
from labcapture.data.imageset import ImageSet
from labcapture_hardware.base.arrays import Array, Bytes, Floats
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import Frame

_VIEW_S = 0.2


@dataclass(frozen=True)
class LiveView:
    """Sent to `Progress.show` a few times a second. It is a glimpse, not a proved capture."""

    shown: Bytes
    captured: Floats  # upright, 1 at the run's white


@dataclass(frozen=True)
class Tally:
    """Sent to `Progress.show` as capturing begins, and after each block."""

    expected: int
    proved: int
    retaken: int
    missing: int
    check: Check | None


class Reporter:
    """Keeps `progress` told. `upright` makes a picture in DN of a frame's red sites."""

    def __init__(
        self,
        summary: RunSummary,
        images: ImageSet,
        recorder: Recorder,
        watch: Watch,
        upright: Callable[[Array], Floats],
        progress: Progress,
    ) -> None:
        self._images, self._recorder, self._watch = images, recorder, watch
        self._upright, self._progress = upright, progress
        self._tally = Tally(summary.expected, summary.proved, summary.retaken, 0, None)
        self._shown_in_block: set[int] = set()
        self._viewed_at_s = 0.0

    def begin(self) -> None:
        self._progress.start("Capturing", self._tally.expected, self._tally.proved)
        self._recorder.on_frame = self._on_frame
        self._progress.show(self._tally)

    def suspend(self) -> None:
        self._recorder.on_frame = lambda frame, recent: None

    def block_ended(self, block: BlockTaker) -> None:
        self._tally = replace(
            self._tally,
            proved=self._tally.proved + len(block.kept),
            retaken=self._tally.retaken + sum(capture.retakes > 0 for capture, _ in block.kept.values()),
            missing=self._tally.missing + len(block.missing),
            check=self._watch.last_check,
        )
        self._shown_in_block.clear()
        self._count()
        self._progress.show(self._tally)

    def _on_frame(self, frame: Frame, recent: list[Slot]) -> None:
        if recent[-1].role == "image":
            self._shown_in_block.add(recent[-1].image)
        waited_s = time.monotonic() - self._viewed_at_s
        if waited_s < _VIEW_S:
            return
        # The screen runs ahead of the camera, and a frame beside the wrong image would look like a wrong label.
        model, white_dn = self._watch.model, self._recorder.white_dn
        misses = rms(self._recorder.thumbnailer(frame.red) / white_dn - self._watch.light * model.predict(recent))
        if misses.min() > 3 * model.tolerance and waited_s < 5 * _VIEW_S:
            return
        slot, self._viewed_at_s = recent[int(misses.argmin())], time.monotonic()
        shown = to_shown(self._images.raw(slot.image)) if slot.image >= 0 else slot.levels
        self._progress.show(LiveView(shown, self._upright(frame.red) / (1.2 * white_dn)))
        self._count()

    def _count(self) -> None:
        # Not `advance`, which would raise on a stop before the frames in hand are stored.
        self._progress.done = self._tally.proved + self._tally.missing + len(self._shown_in_block)
        self._progress.changed()

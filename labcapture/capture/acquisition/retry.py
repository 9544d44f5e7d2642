"""Nothing waits for a person at night: retry, reconnect, else stop and say why."""

import itertools
from collections.abc import Callable

from labcapture.capture.acquisition.recorder import Recorder
from labcapture.capture.storage.journal import Journal
from labcapture_hardware.base.errors import BenchError, DeviceError, DeviceLost, LabError
from labcapture_hardware.base.progress import Progress

_QUICK_TRIES = 3  # made even after a stop, so that the frames in hand can be checked and kept
_LONGEST_WAIT_S = 15.0


class Recovery:
    def __init__(self, recorder: Recorder, journal: Journal, patience_s: float, progress: Progress) -> None:
        self._recorder, self._journal, self._patience_s, self._progress = recorder, journal, patience_s, progress
        self._headway_s = journal.time_s()

    def made_headway(self) -> None:
        self._headway_s = self._journal.time_s()

    def persist(
        self, attempt: Callable[[], None], trouble: LabError | None, fatal: type[LabError] | tuple[()] = ()
    ) -> None:
        """Restore the devices and call `attempt`, until it passes or patience runs out."""
        told: set[str] = set()
        for tries in itertools.count(1):
            if isinstance(trouble, DeviceError | BenchError):
                self._tell(trouble, told, tries)
            if self._journal.time_s() - self._headway_s > self._patience_s:
                cause = trouble.cause if trouble else "No frame can be proved, though the marker frames look right."
                remedy = f"{trouble.remedy if trouble else ''} The same command continues the run.".strip()
                raise LabError(f"Stopped after {self._patience_s / 60:g} min of trying. {cause}", remedy)
            try:
                # A camera that times out while it seems well has a hung stream, which only a fresh start mends.
                hung = isinstance(trouble, DeviceError) and not isinstance(trouble, DeviceLost)
                self._recorder.restore(reconnect_camera=hung and tries % 3 == 0)
                attempt()
            except fatal:
                raise
            except (DeviceError, BenchError) as error:
                trouble = error.with_traceback(None)
                if tries >= _QUICK_TRIES:
                    self._wait(min(0.2 * 1.5 ** min(tries - _QUICK_TRIES, 20), _LONGEST_WAIT_S))
            else:
                if told:
                    self._journal.event("recovered", "The bench is well again.")
                return

    def pause_if_asked(self) -> bool:
        """Honour a stop or a pause, and say whether there was a pause."""
        self._progress.check()
        if not self._progress.paused:
            return False
        self._journal.event("paused", "Paused.")
        self._recorder.rest()
        self._progress.wait_while_paused()
        self._journal.event("resumed", "Going on.")
        self.made_headway()
        return True

    def _tell(self, trouble: LabError, told: set[str], tries: int) -> None:
        # One odd look at the markers is a spoilt frame, not news.
        if trouble.cause not in told and (isinstance(trouble, DeviceError) or tries > 2):
            told.add(trouble.cause)
            self._journal.event("device" if isinstance(trouble, DeviceError) else "optics", trouble.cause)

    def _wait(self, duration_s: float) -> None:
        if duration_s == _LONGEST_WAIT_S:
            self._recorder.rest()
        for _ in range(round(duration_s / 0.2)):
            if self.pause_if_asked():  # the operator may be mending the bench, which costs no patience
                return
            self._recorder.clock.sleep(0.2)

"""Handling faults with no operator present: reconnect and retry until a timeout, then stop with the cause."""

import itertools
from collections.abc import Callable

from labcapture.capture.acquisition.recorder import Recorder
from labcapture.capture.storage.writer import RunWriter
from labcapture_hardware.base.errors import BenchError, DeviceError, DeviceLost, LabError
from labcapture_hardware.base.progress import Progress

_QUICK_TRIES = 3  # made even after a stop, so that the frames in memory can be checked and kept
_MAX_WAIT_S = 15.0
_NO_PROOF = LabError("No frame can be proved, although the marker frames are correct.")


class Retrier:
    def __init__(self, recorder: Recorder, writer: RunWriter, timeout_s: float, progress: Progress) -> None:
        self._recorder, self._writer, self._timeout_s, self._progress = recorder, writer, timeout_s, progress
        self.reset_timeout()

    def reset_timeout(self) -> None:
        self._last_progress_s = self._writer.time_s()

    def retry(
        self, attempt: Callable[[], None], error: LabError | None, fatal: type[LabError] | tuple[()] = ()
    ) -> None:
        """Restore the devices and call `attempt`, until it passes or the timeout is reached."""
        logged: set[str] = set()
        for tries in itertools.count(1):
            is_device = isinstance(error, DeviceError)
            # A marker check that fails only once or twice is usually one bad frame, so it is not logged.
            if error and (is_device or (isinstance(error, BenchError) and tries > 2)) and error.cause not in logged:
                logged.add(error.cause)
                self._writer.log("device" if is_device else "optics", error.cause)
            if self._writer.time_s() - self._last_progress_s > self._timeout_s:
                error = error or _NO_PROOF
                remedy = f"To continue the run, fix the fault and start the same capture again. {error.remedy}"
                cause = f"Stopped after {self._timeout_s / 60:g} min without progress. {error.cause}"
                raise LabError(cause, remedy.strip(), error.command)
            try:
                # A connected camera that times out has a hung stream, which only reopening the camera fixes.
                hung = is_device and not isinstance(error, DeviceLost)
                self._recorder.restore_devices(reopen_camera=hung and tries % 3 == 0)
                attempt()
            except fatal:
                raise
            except (DeviceError, BenchError) as caught:
                error = caught.with_traceback(None)
                if tries >= _QUICK_TRIES:
                    self._wait(min(0.2 * 1.5 ** min(tries - _QUICK_TRIES, 20), _MAX_WAIT_S))
            else:
                if logged:
                    self._writer.log("recovered", "The bench works again.")
                return

    def pause_if_asked(self) -> bool:
        """Raise on a stop, and wait during a pause. Return whether there was a pause."""
        self._progress.check()
        if not self._progress.paused:
            return False
        self._writer.log("paused", "Paused.")
        self._recorder.rest_dmd()
        self._progress.wait_while_paused()
        self._writer.log("resumed", "Resumed.")
        self.reset_timeout()  # the operator may have paused to repair the bench
        return True

    def _wait(self, duration_s: float) -> None:
        if duration_s == _MAX_WAIT_S:
            self._recorder.rest_dmd()
        for _ in range(round(duration_s / 0.2)):
            if self.pause_if_asked():
                return
            self._recorder.clock.sleep(0.2)

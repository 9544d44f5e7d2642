"""The parts of a capture session that every block uses, and the steps that need several of them."""

from dataclasses import dataclass

from labcapture.capture.acquisition.fitter import BaselineFitter
from labcapture.capture.acquisition.monitor import BenchMonitor, BenchMoved, SlightChange
from labcapture.capture.acquisition.recorder import FrameBatch, Recorder
from labcapture.capture.acquisition.retry import Retrier
from labcapture.capture.acquisition.views import ProgressReporter
from labcapture.capture.proof.slots import Slot
from labcapture.capture.storage.writer import RunWriter
from labcapture_hardware.base.errors import LabError

_REFIT_AFTER_S = 120.0
_MAX_REFITS = 3  # per wait: each one counts as progress, so without a limit the timeout would never be reached


@dataclass(frozen=True)
class CaptureContext:
    recorder: Recorder
    monitor: BenchMonitor
    retrier: Retrier
    fitter: BaselineFitter
    writer: RunWriter
    reporter: ProgressReporter

    def record(self, playlist: list[Slot], wanted: list[int], stepwise: bool = False) -> FrameBatch:
        thumbnailer, white_dn = self.monitor.thumbnailer, self.monitor.baseline.white_dn
        return self.recorder.record(playlist, wanted, thumbnailer, white_dn, stepwise, self.reporter.on_frame)

    def wait_until_ready(self, error: LabError | None) -> None:
        """Return once the black, white and test frames are correct. Raise if the bench moved, or at the timeout."""
        changed_since_s, refits = None, 0

        def attempt() -> None:
            nonlocal changed_since_s, refits
            since_s, changed_since_s = changed_since_s, None
            try:
                self.monitor.check_markers(self.reporter.on_frame)
            except SlightChange as change:
                changed_since_s = self.writer.time_s() if since_s is None else since_s
                if self.writer.time_s() - changed_since_s < _REFIT_AFTER_S or refits == _MAX_REFITS:
                    raise
                refits += 1
                try:
                    self.monitor.refit(change, self.fitter)
                finally:
                    self.reporter.start_stage()
                self.monitor.check_markers(self.reporter.on_frame)

        self.retrier.retry(attempt, error, fatal=BenchMoved)

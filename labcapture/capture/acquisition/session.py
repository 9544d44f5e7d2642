"""One capture session: from a passed preflight until the run is complete or must stop."""

import numpy as np

from labcapture.capture.acquisition.block import BlockCapture
from labcapture.capture.acquisition.context import CaptureContext
from labcapture.capture.acquisition.fitter import BaselineFitter
from labcapture.capture.acquisition.monitor import BenchMonitor, BenchMoved, SlightChange
from labcapture.capture.acquisition.recorder import Recorder
from labcapture.capture.acquisition.retry import Retrier
from labcapture.capture.acquisition.views import ProgressReporter
from labcapture.capture.proof.baseline import Baseline, load_baseline, save_baseline
from labcapture.capture.proof.drift import Aligner
from labcapture.capture.proof.slots import Slots
from labcapture.capture.proof.thumbnails import Thumbnailer
from labcapture.capture.run import Run
from labcapture.capture.sequence import Sequence
from labcapture.capture.storage.index import Repeat
from labcapture.capture.storage.writer import RunWriter
from labcapture.compare.metrics import normalized_pair, ssim_rmse
from labcapture.data.imageset import ImageSet
from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench

_RESUME_CHECKS = 4
_MANY_MISSING = 8


class CaptureSession:
    def __init__(
        self, run: Run, sequence: Sequence, images: ImageSet, bench: Bench, writer: RunWriter, progress: Progress
    ) -> None:
        assert run.record.plan
        self._run, self._sequence, self._images, self._bench = run, sequence, images, bench
        self._writer, self._progress, self._plan = writer, progress, run.record.plan
        calibration, roi = run.calibration, run.record.roi
        dark_red, self._dark = run.dark[0::2, 0::2].copy(), calibration.sites(run.dark).copy()
        response = calibration.response[sequence.dmd_mode]
        self._slots = Slots(images, response.light, response.inverse, sequence.inverse_curve)
        self._aligner = Aligner(calibration, sequence.state, roi, dark_red)
        self._rectify = calibration.rectifier(roi)
        self._thumbnailer = Thumbnailer(calibration.geometry, roi, dark_red, linear=calibration.linear)
        self._recorder = Recorder(bench, self._plan, writer, progress)
        self._retrier = Retrier(self._recorder, writer, 60 * sequence.patience_min, progress)
        self._fitter = BaselineFitter(self._recorder, self._slots, self._aligner, self._retrier, progress)
        self._missing_before = {row.image for row in run.index.missing()}

    def capture(self) -> None:
        proved = set(self._run.index.proved_images())
        order = np.random.default_rng(self._sequence.seed).permutation(len(self._images)).tolist()
        # Images that were missing before come last, so that they cannot block the rest.
        rows = sorted((row for row in order if row not in proved), key=self._missing_before.__contains__)
        self._recorder.restore_devices()
        try:
            (self._resume if proved else self._begin)(rows)
        finally:
            self._recorder.log_losses()

    def _begin(self, rows: list[int]) -> None:
        framing = self._run.calibration.framing
        markers = self._fitter.measure_markers(self._thumbnailer, framing.vibration_px if framing else None)
        with self._bench.unattended():
            baseline = self._fitter.fit_baseline(markers, self._thumbnailer)
            save_baseline(self._run.path, baseline)
            self._capture_blocks(rows, self._new_monitor(baseline))

    def _resume(self, rows: list[int]) -> None:
        """The operator is present, so a bench that has changed is refused at once, without waiting."""
        self._progress.start("Checking that the bench has not changed")
        monitor = self._new_monitor(load_baseline(self._run.path))
        if checks := self._run.index.checks():
            monitor.track_shift((checks[-1].shift_x_px, checks[-1].shift_y_px))
        for tries_left in reversed(range(_RESUME_CHECKS)):
            try:
                monitor.check_markers()
                break
            except BenchError as error:
                if isinstance(error, SlightChange) and not tries_left:
                    monitor.refit(error, self._fitter)
                    monitor.check_markers()
                elif isinstance(error, BenchMoved) or not tries_left:
                    cause = f"The bench has changed since this run stopped. {error.cause}"
                    raise BenchError(cause, error.remedy, error.command) from None
        with self._bench.unattended():
            self._capture_blocks(rows, monitor)

    def _new_monitor(self, baseline: Baseline) -> BenchMonitor:
        parts = self._recorder, self._slots, self._aligner, self._writer
        return BenchMonitor(*parts, self._thumbnailer, baseline, self._sequence.min_light)

    def _capture_blocks(self, rows: list[int], monitor: BenchMonitor) -> None:
        reporter = ProgressReporter(self._run.summary(), self._images, monitor, self._upright, self._progress)
        context = CaptureContext(self._recorder, monitor, self._retrier, self._fitter, self._writer, reporter)
        reporter.start_stage()
        size = self._plan.block_images(self._sequence.block_images)
        while rows:
            if self._retrier.pause_if_asked():
                context.wait_until_ready(None)
            self._writer.check_free_space(min(size, len(rows)) * self._plan.frame_bytes)
            block = BlockCapture(context, self._slots, self._images.ids, rows[:size], self._sequence.retakes)
            try:
                block.capture()
            finally:
                self._store(block)
                reporter.block_ended([capture for capture, _ in block.kept.values()], len(block.missing))
            newly_missing = len(set(block.missing) - self._missing_before)
            if newly_missing >= _MANY_MISSING and newly_missing > len(block.kept):
                cause = "Most images of a block could not be proved, although the marker frames are correct."
                remedy = "Check the response and superposition steps of a new calibration."
                raise BenchError(cause, remedy, "labcapture calibrate")
            rows[:size] = [row for row in rows[:size] if row not in block.kept and row not in block.missing]

    def _store(self, block: BlockCapture) -> None:
        for row, again in block.repeats.items():
            if row in block.kept:
                pair = normalized_pair(self._image(block.kept[row][1]), self._image(again), "robust")
                self._writer.add(Repeat(row, *ssim_rmse(*pair)))
        self._writer.commit(list(block.kept.values()))

    def _image(self, pixels: Words) -> Floats:
        return self._upright(pixels / self._plan.frames_summed)

    def _upright(self, mosaic: Array) -> Floats:
        return self._rectify(self._run.calibration.sites(mosaic) - self._dark)

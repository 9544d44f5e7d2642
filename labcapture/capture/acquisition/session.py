"""One capture session: from a passed preflight until the run is complete or must stop."""

import numpy as np
from threadpoolctl import threadpool_limits

from labcapture.capture.acquisition.block import BlockCapture
from labcapture.capture.acquisition.context import CaptureContext
from labcapture.capture.acquisition.fitter import BaselineFitter, Outdated, black_margin_dn
from labcapture.capture.acquisition.monitor import BenchMonitor, BenchMoved, SlightChange
from labcapture.capture.acquisition.recorder import Recorder
from labcapture.capture.acquisition.retry import Retrier
from labcapture.capture.acquisition.views import ProgressReporter
from labcapture.capture.proof.baseline import Baseline, load_baseline, save_baseline
from labcapture.capture.proof.drift import Aligner
from labcapture.capture.proof.slots import Slots
from labcapture.capture.run import Run
from labcapture.capture.sequence import Sequence
from labcapture.capture.storage.index import Repeat
from labcapture.capture.storage.writer import RunWriter
from labcapture.compare.metrics import normalized_pair, ssim_rmse
from labcapture.data.imageset import ImageSet
from labcapture_calibration.proof.thumbnails import Thumbnailer
from labcapture_calibration.store import latest_calibration, store_calibration
from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.base.errors import BenchError, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench

_RESUME_PATIENCE_S = 20.0
_MANY_MISSING = 8


class DarkSpoilt(LabError):
    """The run has no frames yet, and must begin again."""

    def __init__(self) -> None:
        super().__init__("Something disturbed the dark frame, so it is taken again.")


class CaptureSession:
    """`frame_noise` is that of a thumbnail at the run's exposure, as a fraction of white.

    With `may_begin_again`, a new run raises `DarkSpoilt` if black has become darker than its dark frame.
    """

    def __init__(
        self,
        run: Run,
        sequence: Sequence,
        images: ImageSet,
        bench: Bench,
        writer: RunWriter,
        progress: Progress,
        frame_noise: float,
        may_begin_again: bool,
    ) -> None:
        assert run.record.plan
        self._run, self._sequence, self._images, self._bench = run, sequence, images, bench
        self._writer, self._progress, self._plan = writer, progress, run.record.plan
        self._frame_noise, self._may_begin_again = frame_noise, may_begin_again
        calibration, roi = run.calibration, run.record.roi
        dark_red, self._dark = run.dark[0::2, 0::2].copy(), calibration.sites(run.dark).copy()
        self._slots = Slots(images, calibration.response[sequence.dmd_mode], sequence.inverse_curve)
        self._aligner = Aligner(calibration, sequence.state, roi, dark_red)
        self._rectify = calibration.rectifier(roi)
        self._thumbnailer = Thumbnailer(calibration.geometry, roi, dark_red, linear=calibration.linear)
        self._recorder = Recorder(bench, self._plan, writer, progress)
        self._retrier = Retrier(self._recorder, writer, 60 * sequence.patience_min, progress)
        self._fitter = BaselineFitter(self._recorder, self._slots, self._aligner, self._retrier, progress)
        self._missing_before = {row.image for row in run.index.missing()}

    def capture(self) -> None:
        proved = set(self._run.index.proved_images())
        order = self._sequence.order(len(self._images))
        # Images that were missing before come last, so that they cannot block the rest.
        rows = sorted((row for row in order if row not in proved), key=self._missing_before.__contains__)
        try:
            self._retrier.retry(lambda: None, None)  # sets the devices
            with threadpool_limits(1, "blas"):  # for small matrices, its threads only compete with the run's writer
                self._capture_blocks(rows, self._resume() if proved else self._new_monitor(self._begin()))
        finally:
            self._recorder.log_losses()

    def _begin(self) -> Baseline:
        """Check the calibration's proof model. If the bench has changed slightly since, fit and store a new one."""
        calibration, state = self._run.calibration, self._sequence.state
        vibration_px = calibration.framing.vibration_px if calibration.framing else None
        model, baselines = calibration.proof[state].with_error(self._frame_noise), []
        self._progress.start("Checking the proof model")
        white_dn = calibration.light[state].white_dn_per_s * self._plan.exposure_s

        def check_dark(black_dn: Floats) -> None:
            """A disturbance only adds light, so waiting cannot mend a black that is too dark."""
            if self._may_begin_again and -black_dn.min() > black_margin_dn(white_dn) + model.tolerance * white_dn:
                raise DarkSpoilt

        def fit() -> None:
            fitted = self._fitter.fit_model(self._thumbnailer, np.zeros(model.matrix.shape[1]), white_dn, check_dark)
            baselines.append(self._fitter.measure_baseline(fitted, self._thumbnailer, vibration_px))

        check_dark(self._fitter.measure_black(self._thumbnailer))
        try:
            baselines.append(self._fitter.measure_baseline(model, self._thumbnailer, vibration_px))
        except Outdated as error:
            self._writer.log(
                "relearnt", "The bench differs slightly from its calibration. Fitting the proof model again."
            )
            self._retrier.retry(fit, error)
            stored = latest_calibration(self._bench.folder)
            same = stored and (stored.created, stored.sample) == (calibration.created, calibration.sample)
            if stored and same and not calibration.turned_deg:
                store_calibration(self._bench.folder, stored.replace(proof=stored.proof | {state: baselines[0].model}))
        save_baseline(self._run.path, baselines[0])
        return baselines[0]

    def _resume(self) -> BenchMonitor:
        """The operator is present, so a bench that has changed is refused within a minute."""
        self._progress.start("Checking that the bench has not changed")
        monitor = self._new_monitor(load_baseline(self._run.path))
        if checks := self._run.index.checks():
            monitor.track_shift((checks[-1].shift_x_px, checks[-1].shift_y_px))
        deadline_s, faults = self._bench.clock.now_s() + _RESUME_PATIENCE_S, list[BenchError]()

        def check() -> None:
            """A fault that outlasts the deadline ends the wait too."""
            try:
                monitor.check_markers()
            except BenchError as error:
                if not isinstance(error, BenchMoved) and self._bench.clock.now_s() < deadline_s:
                    raise
                faults.append(error)

        self._retrier.retry(check, None)
        for fault in faults:
            if not isinstance(fault, SlightChange):
                cause = f"The bench has changed since this run stopped. {fault.cause}"
                raise BenchError(cause, fault.remedy, fault.command)
            monitor.refit(fault, self._fitter)
            self._retrier.retry(monitor.check_markers, None, fatal=BenchMoved)
        return monitor

    def _new_monitor(self, baseline: Baseline) -> BenchMonitor:
        parts = self._recorder, self._slots, self._aligner, self._writer
        return BenchMonitor(*parts, self._thumbnailer, baseline, self._sequence.min_light)

    def _capture_blocks(self, rows: list[int], monitor: BenchMonitor) -> None:
        reporter = ProgressReporter(self._run.summary(), self._images, monitor, self._upright, self._progress)
        context = CaptureContext(self._recorder, monitor, self._retrier, self._fitter, self._writer, reporter)
        reporter.start_stage()
        size = self._plan.block_images(self._sequence.block_images)
        block = BlockCapture(context, self._slots, self._images.ids, self._sequence.retakes)
        while rows:
            if self._retrier.pause_if_asked():
                context.wait_until_ready(None)
            self._writer.check_free_space(min(size, len(rows)) * self._plan.frame_bytes)
            try:
                block.capture(rows[:size], may_leave=size // 10 if len(rows) > size else 0)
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

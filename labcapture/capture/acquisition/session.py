"""One sitting of a run, from a checked bench until the run is complete or must stop."""

import numpy as np

from labcapture.capture.acquisition.block import BlockTaker, Night
from labcapture.capture.acquisition.learner import Learner
from labcapture.capture.acquisition.monitor import BenchMoved, SlightChange, Watch
from labcapture.capture.acquisition.recorder import Recorder
from labcapture.capture.acquisition.retry import Recovery
from labcapture.capture.acquisition.views import Reporter
from labcapture.capture.proof.baseline import Baseline, load_baseline, save_baseline
from labcapture.capture.proof.drift import Aligner
from labcapture.capture.proof.matching import ProofModel
from labcapture.capture.proof.slots import Slots
from labcapture.capture.proof.thumbnails import Thumbnailer
from labcapture.capture.run import Run
from labcapture.capture.sequence import Sequence
from labcapture.capture.storage.index import Repeat
from labcapture.capture.storage.journal import Journal
from labcapture.compare.metrics import normalized, ssim_rmse
from labcapture.data.imageset import ImageSet
from labcapture_calibration.rectify import Rectifier
from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench

_RECHECKS = 4
_MANY_MISSING = 8


class Session:
    def __init__(
        self, run: Run, sequence: Sequence, images: ImageSet, bench: Bench, journal: Journal, progress: Progress
    ) -> None:
        assert run.record.plan
        self._run, self._sequence, self._images, self._bench = run, sequence, images, bench
        self._journal, self._progress, self._plan = journal, progress, run.record.plan
        calibration, roi = run.calibration, run.record.roi
        self._dark_red = run.dark[0::2, 0::2].copy()
        response = calibration.response[sequence.dmd_mode]
        self._slots = Slots(images, response.light, response.inverse, sequence.inverse_curve)
        self._aligner = Aligner(calibration, roi, self._dark_red)
        self._rectify = Rectifier(calibration.geometry, roi, calibration.hot_pixels, calibration.geometry.image_px)
        self._recorder = Recorder(bench, self._plan, Thumbnailer(calibration.geometry, roi, self._dark_red), progress)
        self._recovery = Recovery(self._recorder, journal, 60 * sequence.patience_min, progress)
        self._learner = Learner(self._recorder, self._slots, self._aligner, self._recovery, progress)
        self._missed_before = {row.image for row in run.index.missing()}

    def capture(self) -> None:
        proved = set(self._run.index.proved_images())
        order = np.random.default_rng(self._sequence.seed).permutation(len(self._images)).tolist()
        # Images that were given up on come last, so that they cannot hold up the rest.
        rows = sorted((row for row in order if row not in proved), key=self._missed_before.__contains__)
        self._recorder.restore()
        try:
            if proved:
                self._go_on(rows)
            else:
                self._begin(rows)
        finally:
            lost, ignored = self._recorder.lost_frames, self._recorder.ignored_triggers
            if lost or ignored:
                self._journal.event("camera", f"The camera lost {lost:,} frames and ignored {ignored:,} triggers.")

    def _begin(self, rows: list[int]) -> None:
        look = self._learner.first_look()
        with self._bench.unattended():
            baseline = self._learner.baseline(look)
            save_baseline(self._run.path, baseline)
            self._take_blocks(rows, self._watch(baseline))

    def _go_on(self, rows: list[int]) -> None:
        watch = self._recheck()
        with self._bench.unattended():
            self._take_blocks(rows, watch)

    def _recheck(self) -> Watch:
        """The operator is here, so a bench that is not as the run left it is refused at once."""
        self._progress.start("Checking the bench against the start of the run")
        watch = self._watch(load_baseline(self._run.path))
        if checks := self._run.index.checks():
            watch.follow((checks[-1].shift_x_px, checks[-1].shift_y_px))
        for tries_left in reversed(range(_RECHECKS)):
            try:
                watch.inspect()
                break
            except BenchError as error:
                if isinstance(error, SlightChange) and not tries_left:
                    watch.adopt(error, self._learner.model)
                elif isinstance(error, BenchMoved) or not tries_left:
                    raise BenchError(f"The bench is not as this run left it. {error.cause}", error.remedy) from None
        return watch

    def _watch(self, baseline: Baseline) -> Watch:
        self._recorder.white_dn = baseline.white_dn
        return Watch(self._recorder, self._slots, self._aligner, baseline, self._journal, self._sequence.min_light)

    def _take_blocks(self, rows: list[int], watch: Watch) -> None:
        reporter = Reporter(self._run.summary(), self._images, self._recorder, watch, self._upright, self._progress)
        night = self._night(watch, reporter)
        reporter.begin()
        size = self._plan.block_images(self._sequence.block_images)
        while rows:
            if self._recovery.pause_if_asked():
                night.settle(None)
            self._journal.check_room(min(size, len(rows)) * self._plan.frame_bytes)
            block = BlockTaker(night, rows[:size])
            try:
                block.take()
            finally:
                self._store(block)
                reporter.block_ended(block)
            newly_missing = len(set(block.missing) - self._missed_before)
            if newly_missing >= _MANY_MISSING and newly_missing > len(block.kept):
                cause = "Most images of a block could not be proved, though the marker frames look right."
                raise BenchError(cause, "Run `labcapture calibrate`, and look at its response and superposition steps.")
            rows[:size] = [row for row in rows[:size] if row not in block.kept and row not in block.missing]

    def _night(self, watch: Watch, reporter: Reporter) -> Night:
        def relearn(white: Floats, black: Floats) -> ProofModel:
            reporter.suspend()
            try:
                return self._learner.model(white, black)
            finally:
                reporter.begin()

        return Night(
            self._recorder,
            self._slots,
            watch,
            self._journal,
            self._images.ids,
            self._sequence.retakes,
            settle=lambda trouble: watch.wait_until_fit(self._recovery, trouble, relearn),
            made_headway=self._recovery.made_headway,
            must_stop=lambda: self._progress.cancelled or self._progress.paused,
        )

    def _store(self, block: BlockTaker) -> None:
        for row, again in block.repeats.items():
            if row in block.kept:
                self._journal.add(Repeat(row, *ssim_rmse(self._picture(block.kept[row][1]), self._picture(again))))
        self._journal.commit(list(block.kept.values()))

    def _picture(self, pixels: Words) -> Floats:
        return normalized(self._upright(pixels[0::2, 0::2] / self._plan.frames_summed), "peak")

    def _upright(self, red: Array) -> Floats:
        return self._rectify(red - self._dark_red)

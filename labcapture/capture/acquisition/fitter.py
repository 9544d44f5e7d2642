"""Measuring the baseline at the start of a run, and fitting the proof model again if the bench has changed slightly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labcapture.capture.acquisition.recorder import FrameBatch, Recorder
from labcapture.capture.acquisition.retry import Retrier
from labcapture.capture.proof.baseline import Baseline
from labcapture.capture.proof.drift import Aligner, Movement
from labcapture.capture.proof.slots import Slot, Slots
from labcapture_calibration.probing.proof_learning import SCREEN_REMEDY, learn_model
from labcapture_calibration.probing.tracking import track
from labcapture_calibration.proof.model import MAX_SLIGHT_CHANGE, ProofModel, fit_gain, rms
from labcapture_calibration.proof.thumbnails import Thumbnailer
from labcapture_hardware.base.arrays import Bytes, Floats
from labcapture_hardware.base.errors import BenchError, DeviceError
from labcapture_hardware.base.progress import Progress

WANTED_PX = 0.07  # the uncertainty of the position at the start
TRACK_S = 55.0  # the longest that it is averaged
MARKER_REPEATS = 3  # in one reading
_PAUSES_S = (0.2, 0.5, 1.0, 1.0, 2.0, 2.0, 2.0)  # between readings that do not fit, before the model is blamed
_MAX_STRAY, _DRIFT_DN = 0.01, 0.5  # of white, and besides that


def black_margin_dn(white_dn: float) -> float:
    """How far two undisturbed thumbnails of black may differ."""
    return _MAX_STRAY * white_dn + _DRIFT_DN


class Outdated(BenchError):
    """The marker frames do not fit the proof model."""

    def __init__(self) -> None:
        super().__init__("The marker frames do not match their predictions.", SCREEN_REMEDY)


@dataclass(frozen=True)
class BaselineFitter:
    recorder: Recorder
    slots: Slots
    aligner: Aligner
    retrier: Retrier
    progress: Progress

    def measure_baseline(self, model: ProofModel, thumbnailer: Thumbnailer, vibration_px: float | None) -> Baseline:
        """Check the model against white and the test pattern. Raise `Outdated` if they never fit it.

        The test pattern is taken at its mean position if it vibrates, since every later shift is measured from there.
        """
        whites_dn: list[float] = []
        images: list[Floats] = []
        movements: list[Movement] = []
        count, expected = (
            MARKER_REPEATS * self.recorder.plan.marker_frames,
            model.predict([self.slots.white, self.slots.test]),
        )

        def read() -> list[tuple[float, float]]:
            for pause_s in _PAUSES_S:
                batch = self._measure([self.slots.white, self.slots.test], count, thumbnailer)
                seen = batch.thumbnails_dn.reshape(2, count, -1)
                white_dn = max(float(np.median(fit_gain(seen[0], expected[0]))), 1e-3)
                misfits = rms(model.residuals(seen / white_dn, expected[:, None]))
                reds = [frame.red for frame in batch.frames[count:]]
                new = [self.aligner.mean_image(reds[start::MARKER_REPEATS]) for start in range(MARKER_REPEATS)]
                found = [moved for image in new if (moved := self.aligner.movement((images or new)[0], image))]
                fits = misfits.max() <= model.tolerance and np.median(misfits, axis=1).max() <= 0.6 * model.tolerance
                if fits and len(found) == MARKER_REPEATS:
                    whites_dn.append(white_dn)
                    images.extend(new)
                    movements.extend(found)
                    return [movement.shift_px for movement in found]
                self.progress.check()
                self.recorder.clock.sleep(pause_s)
            raise Outdated

        # One reading shows a steady table, unless the calibration says that it is not.
        if (vibration_px or 0) <= WANTED_PX:
            jitter_px = float(np.sqrt(np.var(read(), axis=0, ddof=1).mean()))
        if (vibration_px or 0) > WANTED_PX or jitter_px > WANTED_PX:
            jitter_px = track(read, self.recorder.clock, self.progress, WANTED_PX, 3.0, vibration_px, TRACK_S).spread_px
        mismatch = float(np.mean([movement.mismatch for movement in movements[1:]]))
        return Baseline(float(np.median(whites_dn)), np.mean(images, axis=0), jitter_px, mismatch, model)

    def measure_black(self, thumbnailer: Thumbnailer) -> Floats:
        return np.asarray(np.median(self._measure([self.slots.black], 3, thumbnailer).thumbnails_dn, axis=0))

    def fit_model(
        self,
        thumbnailer: Thumbnailer,
        black_dn: Floats,
        white_dn: float,
        on_black: Callable[[Floats], None] = lambda seen: None,
    ) -> ProofModel:
        """`black_dn` is the thumbnail of black. While it differs, something else is on the screen, and this waits."""

        def check_black() -> None:
            on_black(seen := self.measure_black(thumbnailer))
            if np.abs(seen - black_dn).max() > MAX_SLIGHT_CHANGE * white_dn:
                raise BenchError("The black frames changed while the proof model was fitted.", SCREEN_REMEDY)

        def measure(levels: Bytes) -> Floats:
            slot = Slot("marker", levels, self.slots.white.curve)
            seen: Floats = self._measure([slot], self.recorder.plan.marker_frames, thumbnailer).thumbnails_dn
            return np.asarray(seen.mean(axis=0) - black_dn)

        self.retrier.retry(check_black, None)
        return learn_model(measure, len(self.slots.white.levels), self.progress)

    def _measure(self, slots: list[Slot], count: int, thumbnailer: Thumbnailer) -> FrameBatch:
        """Wait for the end of any pause, and of any fault of a device."""
        batches: list[FrameBatch] = []

        def attempt() -> None:
            batches.append(self.recorder.measure(slots, count, thumbnailer))

        try:
            if self.retrier.pause_if_asked():
                self.recorder.restore_devices()
            attempt()
        except DeviceError as error:
            self.retrier.retry(attempt, error)
        return batches[-1]

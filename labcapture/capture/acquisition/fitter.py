"""Measuring the baseline at the start of a run, and fitting its proof model again after a slight, lasting change."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labcapture.capture.acquisition.probing import SCREEN_REMEDY, fit_to_probes, markers_unchanged
from labcapture.capture.acquisition.recorder import FrameBatch, Recorder
from labcapture.capture.acquisition.retry import Retrier
from labcapture.capture.proof.baseline import Baseline
from labcapture.capture.proof.drift import Aligner
from labcapture.capture.proof.matching import ProofModel
from labcapture.capture.proof.slots import Slot, Slots
from labcapture.capture.proof.thumbnails import Thumbnailer
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress

_VALIDATION_IMAGES = 24
_MARKER_REPEATS = 8


class MarkerMeasurement(NamedTuple):
    white: Floats  # its thumbnail, in DN
    test_image: Floats  # this and the rest are as in `Baseline`
    jitter_px: float
    mismatch: float


@dataclass(frozen=True)
class BaselineFitter:
    recorder: Recorder
    slots: Slots
    aligner: Aligner
    retrier: Retrier
    progress: Progress

    def measure_markers(self, thumbnailer: Thumbnailer) -> MarkerMeasurement:
        count = _MARKER_REPEATS * self.recorder.plan.marker_frames
        batch = self.recorder.measure([self.slots.white, self.slots.test], count, thumbnailer)
        white = np.median(batch.thumbnails_dn[:count], axis=0)
        reds = [frame.red for frame in batch.frames[count:]]
        images = [self.aligner.mean_image(reds[start::_MARKER_REPEATS]) for start in range(_MARKER_REPEATS)]
        movements = [found for image in images[1:] if (found := self.aligner.movement(images[0], image))]
        if len(movements) < _MARKER_REPEATS - 1:
            raise BenchError("The test pattern is too noisy, or it moves.", "Check the light and the DMD's screen.")
        jitter_px = float(np.mean([movement.distance_px((0, 0)) for movement in movements])) / 2
        mismatch = float(np.mean([movement.mismatch for movement in movements]))
        return MarkerMeasurement(white, np.mean(images, axis=0), jitter_px, mismatch)

    def fit_baseline(self, markers: MarkerMeasurement, thumbnailer: Thumbnailer) -> Baseline:
        white_dn = float(markers.white.mean())
        model = self.fit_model(markers.white, np.zeros_like(markers.white), thumbnailer, white_dn)
        return Baseline(white_dn, markers.test_image, markers.jitter_px, markers.mismatch, model)

    def fit_model(self, white: Floats, black: Floats, thumbnailer: Thumbnailer, white_dn: float) -> ProofModel:
        """`white` and `black` are thumbnails in DN. The model is in units of `white_dn`."""
        white = white * white_dn / white.mean()

        def check_markers() -> None:
            batch = self.recorder.measure([self.slots.black, self.slots.white] * 3, 1, thumbnailer)
            if not markers_unchanged(batch, white, black):
                raise BenchError("The black or white frames changed while the probes were shown.", SCREEN_REMEDY)

        def show(playlist: list[Slot], stepwise: bool) -> FrameBatch:
            batch = self.recorder.record(playlist, [1] * len(playlist), thumbnailer, white_dn, stepwise)
            # A fault that lasts longer than a playlist would corrupt a probe in the same way twice, and be accepted.
            valid = markers_unchanged(batch, white, black)
            if valid and batch.frames:
                self.retrier.reset_timeout()
            if self.retrier.pause_if_asked() or batch.error or not valid:
                self.retrier.retry(check_markers, batch.error)
            return batch if valid else replace(batch, frames=[], positions=np.empty(0))

        validation = self.slots.validation_images(_VALIDATION_IMAGES)
        return fit_to_probes(show, self.slots, validation, white, black, self.progress)

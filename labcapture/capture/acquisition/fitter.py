"""Measuring the baseline at the start of a run, and fitting its proof model again after a slight, lasting change."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labcapture.capture.acquisition.probing import SCREEN_REMEDY, fit_to_probes, markers_unchanged
from labcapture.capture.acquisition.recorder import FrameBatch, Recorder
from labcapture.capture.acquisition.retry import Retrier
from labcapture.capture.proof.baseline import Baseline
from labcapture.capture.proof.drift import Aligner, Movement
from labcapture.capture.proof.matching import ProofModel
from labcapture.capture.proof.slots import Slot, Slots
from labcapture.capture.proof.thumbnails import Thumbnailer
from labcapture_calibration.probing.tracking import track
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress

_VALIDATION_IMAGES = 24
_MARKER_REPEATS = 4  # in one reading
_WANTED_PX = 0.07  # the uncertainty of the position at the start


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

    def measure_markers(self, thumbnailer: Thumbnailer, vibration_px: float | None) -> MarkerMeasurement:
        """At their mean position if the image vibrates, since every later shift is measured from there."""
        whites: list[Floats] = []
        images: list[Floats] = []
        movements: list[Movement] = []

        def read() -> list[tuple[float, float]]:
            count = _MARKER_REPEATS * self.recorder.plan.marker_frames
            batch = self.recorder.measure([self.slots.white, self.slots.test], count, thumbnailer)
            whites.extend(batch.thumbnails_dn[:count])
            reds = [frame.red for frame in batch.frames[count:]]
            images.extend(self.aligner.mean_image(reds[start::_MARKER_REPEATS]) for start in range(_MARKER_REPEATS))
            found = [moved for image in images[-_MARKER_REPEATS:] if (moved := self.aligner.movement(images[0], image))]
            if len(found) < _MARKER_REPEATS:
                raise BenchError("The test pattern is too noisy, or it moves.", "Check the light and the DMD's screen.")
            movements.extend(found)
            return [movement.shift_px for movement in found]

        jitter_px = track(read, self.recorder.clock, self.progress, _WANTED_PX, 3.0, vibration_px).spread_px
        mismatch = float(np.mean([movement.mismatch for movement in movements[1:]]))
        return MarkerMeasurement(np.median(whites, axis=0), np.mean(images, axis=0), jitter_px, mismatch)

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

"""Learning how a bench looks: the baseline as a run begins, and a new map after a slight, lasting change."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labcapture.capture.acquisition.probing import SCREEN_REMEDY, learn_model, markers_hold
from labcapture.capture.acquisition.recorder import Recorder, Take
from labcapture.capture.acquisition.retry import Recovery
from labcapture.capture.proof.baseline import Baseline
from labcapture.capture.proof.drift import Aligner
from labcapture.capture.proof.matching import ProofModel
from labcapture.capture.proof.slots import Slot, Slots
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress

_TRIALS = 24
_FIRST_LOOKS = 8


class FirstLook(NamedTuple):
    white: Floats  # its thumbnail, in DN
    picture: Floats  # this and the rest are as in `Baseline`
    wobble_px: float
    unlikeness: float


class Learner:
    def __init__(
        self, recorder: Recorder, slots: Slots, aligner: Aligner, recovery: Recovery, progress: Progress
    ) -> None:
        self._recorder, self._slots, self._aligner = recorder, slots, aligner
        self._recovery, self._progress = recovery, progress

    def first_look(self) -> FirstLook:
        count = _FIRST_LOOKS * self._recorder.plan.marker_frames
        take = self._recorder.look([self._slots.white, self._slots.test], count)
        white = np.median(take.thumbnails_dn[:count], axis=0)
        reds = [frame.red for frame in take.frames[count:]]
        pictures = [self._aligner.picture(reds[start::_FIRST_LOOKS]) for start in range(_FIRST_LOOKS)]
        movements = [found for one in pictures[1:] if (found := self._aligner.movement(pictures[0], one))]
        if len(movements) < _FIRST_LOOKS - 1:
            cause = "The test picture is lost in noise, or does not stand still."
            raise BenchError(cause, "Check the light and screen.")
        return FirstLook(
            white=white,
            picture=np.mean(pictures, axis=0),
            wobble_px=float(np.mean([movement.distance_px((0, 0)) for movement in movements])) / 2,
            unlikeness=float(np.mean([movement.unlikeness for movement in movements])),
        )

    def baseline(self, look: FirstLook) -> Baseline:
        self._recorder.white_dn = float(look.white.mean())
        model = self.model(look.white, np.zeros_like(look.white))
        return Baseline(self._recorder.white_dn, look.picture, look.wobble_px, look.unlikeness, model)

    def model(self, white: Floats, black: Floats) -> ProofModel:
        """From the thumbnails of white and black, in DN."""
        recorder, recovery = self._recorder, self._recovery
        white = white * recorder.white_dn / white.mean()

        def check_markers() -> None:
            if not markers_hold(recorder.look([self._slots.black, self._slots.white] * 3, 1), white, black):
                raise BenchError("Black and white no longer look as they did before the probes.", SCREEN_REMEDY)

        def show(playlist: list[Slot], stepwise: bool) -> Take:
            ones = [1] * len(playlist)
            take = recorder.step(playlist, ones, interruptible=True) if stepwise else recorder.take(playlist, ones)
            # A fault that outlasts a playlist would spoil its probes alike each time, and they would agree.
            sound = markers_hold(take, white, black)
            if sound and take.frames:
                recovery.made_headway()
            if recovery.pause_if_asked() or take.cut_short_by or not sound:
                recovery.persist(check_markers, take.cut_short_by)
            return take if sound else replace(take, frames=[], positions=np.empty(0))

        return learn_model(show, self._slots, self._slots.trials(_TRIALS), white, black, self._progress)

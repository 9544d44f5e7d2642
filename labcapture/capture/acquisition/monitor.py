"""Tracking the light level, the black level and the image position through a run, from the marker frames."""

from collections import deque
from dataclasses import replace

import numpy as np

from labcapture.capture.acquisition.fitter import BaselineFitter
from labcapture.capture.acquisition.recorder import FrameBatch, OnFrame, Recorder
from labcapture.capture.proof.baseline import Baseline
from labcapture.capture.proof.drift import Aligner, Movement, ShiftFilter
from labcapture.capture.proof.evidence import Spacing, Verdicts, weigh_frames
from labcapture.capture.proof.matching import Matches, match_frames
from labcapture.capture.proof.slots import Slot, Slots
from labcapture.capture.storage.index import Check
from labcapture.capture.storage.writer import RunWriter
from labcapture_calibration.proof.model import MAX_SLIGHT_CHANGE, fit_gain, rms
from labcapture_calibration.proof.thumbnails import Thumbnailer
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.devices import Frame

_MAX_JUMP_PX = 1.0  # between two checks
_MAX_DRIFT_PX = 4.0  # since the start of the run
_MIN_ERROR_IMAGES = 6
_MAX_ERROR_GROWTH = 3  # beyond it the screen alters the images, as a night light does, though not the markers
_SHIFT_STEPS = 8  # between two checks; `process` builds a resampling map for each shift
_MOVED_REMEDY = "Put it back and start the same capture again, or calibrate and capture into a new run."


class BenchMoved(BenchError):
    """The image has moved on the sensor. Waiting will not fix this."""


class SlightChange(BenchError):
    """The bench works, but differs slightly from the model. `black` is the measured thumbnail."""

    def __init__(self, black: Floats) -> None:
        super().__init__("The marker frames have changed slightly.")
        self.black = black


class BenchMonitor:
    """Holds the latest baseline, light level, black level and shift. `thumbnailer` follows the shift."""

    def __init__(
        self,
        recorder: Recorder,
        slots: Slots,
        aligner: Aligner,
        writer: RunWriter,
        thumbnailer: Thumbnailer,
        baseline: Baseline,
        min_light: float,
    ) -> None:
        self.baseline, self.thumbnailer = baseline, thumbnailer
        self.model = baseline.model  # with the error that this set's images have
        self.last_check: Check | None = None
        self._recorder, self._slots, self._aligner, self._writer = recorder, slots, aligner, writer
        self.light, self._min_light = 1.0, min_light
        self._black: Floats = np.zeros(baseline.model.matrix.shape[1], np.float32)
        self._shift_px = (0.0, 0.0)
        self._shifts = deque([(writer.time_s(), self._shift_px)] * 2, maxlen=2)  # at the last two checks
        self._filter = ShiftFilter(baseline.jitter_px)
        self._moved_checks = 0  # in a row
        self._dark_noises = deque([baseline.model.error], maxlen=15)
        self._set_error = 0.0  # as the previous playlist showed it

    @property
    def black_dn(self) -> float:
        return float(np.median(self._black)) * self.baseline.white_dn

    def track_shift(self, shift_px: tuple[float, float]) -> None:
        self._shift_px, self.thumbnailer = shift_px, self.thumbnailer.shifted(shift_px)
        self._shifts.append((self._writer.time_s(), shift_px))

    def shift_at(self, time_s: float) -> tuple[float, float]:
        """The shift at a time between the last two checks."""
        times_s, (before, after) = zip(*self._shifts, strict=True)
        share = round(float(np.interp(time_s, times_s, (0, _SHIFT_STEPS)))) / _SHIFT_STEPS
        return before[0] + share * (after[0] - before[0]), before[1] + share * (after[1] - before[1])

    def residuals(self, frame: Frame, slots: list[Slot]) -> Floats:
        """The RMS difference between one frame and the prediction of each slot."""
        predictions = self.light * self.baseline.model.predict(slots)
        return rms(self.thumbnailer(frame.red) / self.baseline.white_dn - predictions)

    def weigh(self, batch: FrameBatch, spacing: Spacing) -> Verdicts:
        """Decide what the frames show, and update the light level and the black level from them."""
        seen = batch.thumbnails_dn / self.baseline.white_dn - self._black
        predictions, identities = self.model.predict(batch.slots), np.array([slot.identity for slot in batch.slots])

        def match() -> Matches:
            places = spacing.position_error, spacing.neighbours
            found = match_frames(self.model, seen, batch.positions, predictions, identities, *places, self.light)
            return replace(found, in_tolerance=found.in_tolerance & (found.light >= self._min_light))

        matches = match()
        if self._adapt_error(batch, matches):
            matches = match()
        self.light = max(float(matches.light[-1]), self._min_light)
        blacks = np.flatnonzero(matches.in_tolerance & (matches.slot == len(batch.slots) - 1))
        if len(blacks) and batch.slots[-1].role == "black":
            self._black = self._black + 0.2 * seen[blacks[-1]]
            self._dark_noises.append(float(seen[blacks[-1]].std()))
        dark_noise = float(np.quantile(self._dark_noises, 0.5, method="lower"))
        verdicts = weigh_frames(
            self.model, seen, batch.positions, batch.slots, matches, spacing, dark_noise, batch.pace
        )
        return replace(verdicts, evidence=np.where(matches.light >= self._min_light, verdicts.evidence, ""))

    def _adapt_error(self, batch: FrameBatch, matches: Matches) -> bool:
        """The set's images may be predicted worse than the calibration's patterns. Two playlists must both show it."""
        least = np.full(len(batch.slots), np.inf)
        np.minimum.at(least, matches.slot, matches.residual)
        of_images = least[np.isfinite(least) & [slot.image >= 0 for slot in batch.slots]]
        tested = (least <= self.baseline.model.tolerance) & [slot.role == "test" for slot in batch.slots]
        if len(of_images) < _MIN_ERROR_IMAGES or not tested.any():
            return False
        before, error = self.model.allowed_error, 1.6 * float(np.quantile(of_images, 0.25))
        error = min(error, _MAX_ERROR_GROWTH * self.baseline.model.allowed_error)
        self.model, self._set_error = self.baseline.model.with_error(min(error, self._set_error)), error
        return self.model.allowed_error != before

    def confirm_position(self, batch: FrameBatch, matches: Matches) -> bool:
        """Whether the batch's last test frame shows that the image has not moved. If so, record the check."""
        last = max(place for place, slot in enumerate(batch.slots) if slot.role == "test")
        frames = np.flatnonzero(matches.in_tolerance & (matches.slot == last))
        if len(frames) < self._recorder.plan.marker_frames:
            return False
        movement = self._movement([batch.frames[i].red for i in frames])
        if not movement or self._has_moved(movement, self.light) or self._has_changed(movement, self.light):
            return False
        self._record_check(movement)
        return True

    def refit(self, change: SlightChange, fitter: BaselineFitter) -> None:
        """Fit the model again after a slight, lasting change, so that the run can continue."""
        self._writer.log("relearnt", "The bench has a slight, lasting change. Fitting the proof model again.")
        model = fitter.fit_model(self.thumbnailer, change.black * self.baseline.white_dn, self.baseline.white_dn)
        self.model, self._black = model.with_error(self.baseline.model.error), change.black
        self.baseline = replace(self.baseline, model=self.model)

    def check_markers(self, on_frame: OnFrame = None) -> None:
        """Measure the black, white and test frames, step by step. Raise `BenchError` if one is wrong."""
        model, count = self.baseline.model, self._recorder.plan.marker_frames
        slots = [self._slots.black, self._slots.white, self._slots.test]
        batch = self._recorder.measure(slots, count, self.thumbnailer, on_frame)
        black, white, test = np.median(batch.thumbnails_dn.reshape(3, count, -1), axis=1) / self.baseline.white_dn
        movement = self._movement([frame.red for frame in batch.frames[-count:]])
        expected = model.predict(slots[1:])
        light = float(fit_gain(white - black, expected[0]))
        if np.abs(black).max() > MAX_SLIGHT_CHANGE + model.tolerance:
            cause = "The black level has changed: a room light went on or off, or another window is on the DMD."
            raise BenchError(cause, "Keep the room lights as they were. Turn off notifications and the screen saver.")
        if light < self._min_light:
            cause = f"The white level has fallen below {self._min_light:.0%} of its value at the start."
            raise BenchError(cause, "Check the LED, the beam, and that the DMD's screen is on.")
        if not movement:
            cause = "The test pattern is not recognised: the screen is covered, or the optics have moved."
            raise BenchError(cause, "Check what the DMD's screen shows, and the live view.")
        self._raise_if_moved(movement, light)
        stepped = self._filter.is_step(self._shift_px, movement.shift_px)  # followed even if this check fails
        self.thumbnailer = self.thumbnailer.shifted(movement.shift_px if stepped else self._shift_px)
        residuals = np.array([black - self._black, *model.residuals(np.array([white, test]) - black, light * expected)])
        if np.abs(residuals).max() > MAX_SLIGHT_CHANGE + model.tolerance:
            raise BenchError("Something else is on the DMD's screen.", "Turn off notifications and the screen saver.")
        if rms(residuals).max() > model.tolerance:
            raise SlightChange(black)
        self.light = light
        self._record_check(movement)

    def _raise_if_moved(self, movement: Movement, light: float) -> None:
        changed = self._has_changed(movement, light)
        self._moved_checks = self._moved_checks + 1 if self._has_moved(movement, light) and not changed else 0
        if changed:
            cause = "The test pattern has changed: a polariser, the metasurface or a lens has moved."
            raise BenchError(cause, _MOVED_REMEDY)
        if self._moved_checks >= 3:
            cause = f"The image has moved by {movement.distance_px((0, 0)):.1f} image pixels: the camera was bumped."
            raise BenchMoved(cause, _MOVED_REMEDY)
        if self._moved_checks:
            raise BenchError("The image seems to have moved.")

    def _movement(self, reds: list[Array]) -> Movement | None:
        return self._aligner.movement(self.baseline.test_image, self._aligner.mean_image(reds))

    def _has_moved(self, movement: Movement, light: float) -> bool:
        noise_px = 5 * self.baseline.jitter_px / light
        jumped = movement.distance_px(self._shift_px) > _MAX_JUMP_PX + noise_px
        return jumped or movement.distance_px((0, 0)) > _MAX_DRIFT_PX + noise_px

    def _has_changed(self, movement: Movement, light: float) -> bool:
        return bool(movement.mismatch > np.hypot(0.03, 1.5 * self.baseline.mismatch / light))

    def _record_check(self, movement: Movement) -> None:
        self.track_shift(self._filter.update(self._shift_px, movement.shift_px, self._writer.time_s()))
        self.last_check = Check(self._writer.time_s(), self.light, self.black_dn, *movement.shift_px)
        self._writer.add(self.last_check)

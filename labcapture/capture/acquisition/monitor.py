"""Watching the light and the alignment through a run, and sitting out what goes wrong at night."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from labcapture.capture.acquisition.recorder import Recorder, Take
from labcapture.capture.acquisition.retry import Recovery
from labcapture.capture.proof.baseline import Baseline
from labcapture.capture.proof.drift import Aligner, Movement
from labcapture.capture.proof.matching import SLIGHT, ProofModel, Verdicts, fit_gain, judge, rms
from labcapture.capture.proof.slots import Slots
from labcapture.capture.storage.index import Check
from labcapture.capture.storage.journal import Journal
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import BenchError, LabError

BUMP_PX = 1.0  # at once, between two checks
MOST_DRIFT_PX = 4.0  # in all
_SETTLED_S = 120.0
_MOST_RELEARNINGS = 3  # in one wait: each counts as headway, so without a limit patience would never run out
_SHIFT_STEPS = 8  # between two checks; `process` builds a resampling for each shift
_NEW_RUN = "Put it back and run the same command, or calibrate and capture into a new run."

Relearn = Callable[[Floats, Floats], ProofModel]  # from the thumbnails of white and black, in DN


class BenchMoved(BenchError):
    """Waiting will not mend this."""


class SlightChange(BenchError):
    """The bench is sound, but no longer quite as the model has it. `black` and `white` are the look that says so."""

    def __init__(self, black: Floats, white: Floats) -> None:
        super().__init__("The marker frames are slightly off.")
        self.black, self.white = black, white


class Watch:
    """Holds the present light, black level and shift, as the marker frames last showed them."""

    def __init__(
        self, recorder: Recorder, slots: Slots, aligner: Aligner, baseline: Baseline, journal: Journal, min_light: float
    ) -> None:
        self.baseline = baseline
        self.light = 1.0
        self.shift_px = (0.0, 0.0)
        self.last_check: Check | None = None
        self._black: Floats = np.zeros(baseline.model.matrix.shape[1], np.float32)
        self._recorder, self._slots, self._aligner, self._journal = recorder, slots, aligner, journal
        self._min_light = min_light
        self._movements = 0
        self._track = deque([(journal.time_s(), self.shift_px)] * 2, maxlen=2)  # the last two checks

    @property
    def model(self) -> ProofModel:
        return self.baseline.model

    @property
    def black_dn(self) -> float:
        return float(np.median(self._black)) * self.baseline.white_dn

    def follow(self, shift_px: tuple[float, float]) -> None:
        self.shift_px = shift_px
        self._recorder.thumbnailer.follow(shift_px)
        self._track.append((self._journal.time_s(), shift_px))

    def shift_at(self, time_s: float) -> tuple[float, float]:
        """Where the picture was at a time between the last two checks."""
        times_s, (before, after) = zip(*self._track, strict=True)
        share = round(float(np.interp(time_s, times_s, (0, _SHIFT_STEPS)))) / _SHIFT_STEPS
        return before[0] + share * (after[0] - before[0]), before[1] + share * (after[1] - before[1])

    def thumbnails(self, take: Take) -> Floats:
        return take.thumbnails_dn / self.baseline.white_dn - self._black

    def judge(self, take: Take, rivals: int) -> Verdicts:
        predictions = self.model.predict(take.slots)
        identities = np.array([slot.identity for slot in take.slots])
        seen = self.thumbnails(take)
        verdicts = judge(
            self.model, seen, take.positions, predictions, identities, reach=take.reach, rivals=rivals, light=self.light
        )
        self.light = float(verdicts.light[-1])
        blacks = verdicts.matches & np.array([take.slots[slot].role == "black" for slot in verdicts.slot])
        if blacks.any():
            self._black = self._black + 0.2 * np.median(seen[blacks], axis=0)
        return replace(verdicts, matches=verdicts.matches & (verdicts.light >= self._min_light))

    def closed_well(self, take: Take, verdicts: Verdicts) -> bool:
        """Whether the take's last test frame shows that the picture has not moved."""
        last = max(place for place, slot in enumerate(take.slots) if slot.role == "test")
        frames = np.flatnonzero(verdicts.matches & (verdicts.slot == last))
        if len(frames) < self._recorder.plan.marker_frames:
            return False
        movement = self._movement([take.frames[i].red for i in frames])
        if not movement or self._has_moved(movement, self.light) or self._has_changed(movement, self.light):
            return False
        self._record(movement)
        return True

    def wait_until_fit(self, recovery: Recovery, trouble: LabError | None, relearn: Relearn) -> None:
        """Return once black, white and the test frame are as they should be. Else raise, and say why."""
        slight_since_s, relearnings = None, 0

        def attempt() -> None:
            nonlocal slight_since_s, relearnings
            since_s, slight_since_s = slight_since_s, None
            try:
                self.inspect()
            except SlightChange as change:
                slight_since_s = self._journal.time_s() if since_s is None else since_s
                if self._journal.time_s() - slight_since_s < _SETTLED_S or relearnings == _MOST_RELEARNINGS:
                    raise
                relearnings += 1
                self.adopt(change, relearn)

        recovery.persist(attempt, trouble, fatal=BenchMoved)

    def adopt(self, change: SlightChange, relearn: Relearn) -> None:
        """Take a slight and lasting change as the new normal, rather than lose the night to it."""
        self._journal.event("relearnt", "The bench changed slightly and stays so. Learning its look again.")
        white_dn = self.baseline.white_dn
        model = relearn((change.white - change.black) * white_dn, change.black * white_dn)
        self.baseline, self._black = replace(self.baseline, model=model), change.black
        self.inspect()

    def inspect(self) -> None:
        """One look at the markers, step by step. Raises `BenchError` with what is wrong."""
        (black, white, test), movement = self._look()
        expected = self.model.predict([self._slots.white, self._slots.test])
        light = float(fit_gain(white - black, expected[0]))
        if np.abs(black).max() > SLIGHT + self.model.tolerance:
            cause = "Black has changed: room light has come on or gone off, or something else is on the DMD's screen."
            raise BenchError(cause, "Keep the room as it was; turn off notifications and the screen saver.")
        if light < self._min_light:
            cause = f"White has fallen below {self._min_light:.0%} of its level at the start."
            raise BenchError(cause, "Check the LED, the beam, and that the DMD's screen is awake.")
        if not movement:
            cause = "The test picture is not recognised: the screen is covered, or the optics have moved."
            raise BenchError(cause, "Check what the DMD's screen shows, and the live view.")
        self._check_in_place(movement, light)
        self._recorder.thumbnailer.follow(self._steadied(movement))  # for the next look, should this one fall short
        seen = np.array([white, test]) - black
        gains = np.clip(fit_gain(seen, expected), 0.98 * light, 1.02 * light)
        misses = np.array([black - self._black, *(seen - gains[:, None] * expected)])
        if np.abs(misses).max() > SLIGHT + self.model.tolerance:
            raise BenchError("Something else is on the DMD's screen.", "Turn off notifications and the screen saver.")
        if rms(misses).max() > self.model.tolerance:
            raise SlightChange(black, white)
        self.light = light
        self._record(movement)

    def _check_in_place(self, movement: Movement, light: float) -> None:
        changed = self._has_changed(movement, light)
        self._movements = self._movements + 1 if self._has_moved(movement, light) and not changed else 0
        if changed:
            raise BenchError("The test picture has changed: a polariser, the metasurface or a lens moved.", _NEW_RUN)
        if self._movements >= 3:
            cause = f"The picture has moved by {movement.distance_px((0, 0)):.1f} image pixels: the camera was bumped."
            raise BenchMoved(cause, _NEW_RUN)
        if self._movements:
            raise BenchError("The picture seems to have moved.")

    def _look(self) -> tuple[Floats, Movement | None]:
        slots, count = [self._slots.black, self._slots.white, self._slots.test], self._recorder.plan.marker_frames
        take = self._recorder.look(slots, count)
        thumbnails_dn = np.median(take.thumbnails_dn.reshape(len(slots), count, -1), axis=1)
        return thumbnails_dn / self.baseline.white_dn, self._movement([frame.red for frame in take.frames[-count:]])

    def _movement(self, reds: list[Array]) -> Movement | None:
        return self._aligner.movement(self.baseline.picture, self._aligner.picture(reds))

    def _has_moved(self, movement: Movement, light: float) -> bool:
        noise_px = 6 * self.baseline.wobble_px / light
        bumped = movement.distance_px(self.shift_px) > BUMP_PX + noise_px
        return bumped or movement.distance_px((0, 0)) > MOST_DRIFT_PX + noise_px

    def _has_changed(self, movement: Movement, light: float) -> bool:
        return bool(movement.unlikeness > np.hypot(0.03, 1.5 * self.baseline.unlikeness / light))

    def _steadied(self, movement: Movement) -> tuple[float, float]:
        """Noise is not drift: correcting for it would only shake the pictures."""
        step_px = np.hypot(*np.subtract(movement.shift_px, self.shift_px))
        return movement.shift_px if step_px > max(4 * self.baseline.wobble_px, 0.03) else self.shift_px

    def _record(self, movement: Movement) -> None:
        self.follow(self._steadied(movement))
        self.last_check = Check(self._journal.time_s(), self.light, self.black_dn, *movement.shift_px)
        self._journal.add(self.last_check)

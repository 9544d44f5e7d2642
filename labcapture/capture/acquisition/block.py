"""Capturing one block: show its images between markers, keep what is proved, and retake the rest step by step."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labcapture.capture.acquisition.monitor import Watch
from labcapture.capture.acquisition.recorder import Recorder, Take
from labcapture.capture.plan import with_spares
from labcapture.capture.proof.matching import Verdicts, rms
from labcapture.capture.proof.slots import Slot, Slots
from labcapture.capture.storage.index import Capture, Missing
from labcapture.capture.storage.journal import Journal
from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.devices import Frame

_REPEATS = 2
_RETAKES_AT_ONCE = 16
_LOOSE = 5  # times the tolerance, for an image whose retakes agree with each other


@dataclass(frozen=True)
class Night:
    """What taking a block needs from the run around it."""

    recorder: Recorder
    slots: Slots
    watch: Watch
    journal: Journal
    ids: list[str]
    most_retakes: int
    settle: Callable[[LabError | None], None]  # returns once the bench is fit again
    made_headway: Callable[[], None]
    must_stop: Callable[[], bool]


class _Proved(NamedTuple):
    frame: Frame
    residual: float
    blend: float
    light: float


class BlockTaker:
    """`kept` only ever holds frames that a later test frame has vouched for, so it may be stored after any error."""

    def __init__(self, night: Night, rows: list[int]) -> None:
        self.kept: dict[int, tuple[Capture, Words]] = {}
        self.repeats: dict[int, Words] = {}
        self.missing: list[int] = []
        self._night, self._rows = night, rows
        self._slots = {row: night.slots.image(row) for row in rows}
        self._unvouched: dict[int, tuple[Capture, Words]] = {}
        self._proved: dict[int, list[_Proved]] = defaultdict(list)  # towards each image's sum
        self._retakes: Counter[int] = Counter()
        self._failures: Counter[int] = Counter()
        self._near_misses: dict[int, list[Floats]] = defaultdict(list)

    def take(self) -> None:
        unshown = list(self._rows)
        undecided: list[int] = []
        while unshown and not self._night.must_stop():
            reached = self._show(unshown)
            undecided += [row for row in unshown[:reached] if row not in self.kept]
            unshown = [row for row in unshown[reached:] if row not in self.kept]
        while undecided and not self._night.must_stop():
            self._retake(undecided[:_RETAKES_AT_ONCE])
            undecided = [row for row in undecided if row not in self.kept and row not in self.missing]

    def _show(self, rows: list[int]) -> int:
        """Show the rows at the run's pace, and return how many of them had their chance."""
        slots = self._night.slots
        opening = [slots.black, slots.white, slots.test]
        repeats = [slots.image(row, "repeat") for row in self._rows[:_REPEATS] if not self.repeats]
        playlist = [*opening, *(self._slots[row] for row in rows), *repeats, *reversed(opening)]
        take = self._night.recorder.take(playlist, self._wanted(playlist))
        verdicts = self._judge(take, rivals=take.reach + 2)
        last_seen, gained = -1, set()
        if verdicts:
            seen = {int(place) for place in verdicts.slot[verdicts.matches]}
            # A frozen screen could match one image by chance, but not its neighbour as well.
            vouched = {place for place in seen if {place - 1, place + 1} & seen}
            gained = self._keep(take, verdicts, verdicts.proved, vouched)
            last_seen = max((int(place) for place in verdicts.slot[verdicts.proved]), default=-1)
        if self._vouch(take, verdicts, bool(gained)):
            return len(rows)
        # What followed the last good frame was lost to one cause, and goes by the quick way again.
        return min(max(last_seen + 1 - len(opening), 0 if take.cut_short_by else 1), len(rows))

    def _retake(self, rows: list[int]) -> None:
        """Each image stands alone between two pictures that it cannot be taken for, and the first must be seen."""
        night = self._night
        playlist: list[Slot] = []
        for row in rows:
            separator = night.slots.separator(self._slots[row])
            playlist += [*([] if playlist[-1:] == [separator] else [separator]), self._slots[row], separator]
        playlist.append(night.slots.test)
        take = night.recorder.step(playlist, [with_spares(n) for n in self._wanted(playlist)], interruptible=True)
        verdicts = self._judge(take, rivals=1)
        gained: set[int] = set()
        failed: set[int] = set()
        if verdicts:
            seen = {int(place) for place in verdicts.slot[verdicts.matches]}
            led = {place for place, slot in enumerate(take.slots) if slot.role == "image" and place - 1 in seen}
            fair = {place for place in led if place + 1 in seen}  # else the bench may be to blame, not the image
            self._retakes.update(take.slots[place].image for place in led)
            gained = self._keep(take, verdicts, verdicts.proved | self._repeatable(take, verdicts, fair), led)
            failed = {take.slots[place].image for place in fair} - gained
        self._vouch(take, verdicts, bool(gained or failed))
        self._failures.update(failed)
        for row in failed:
            if self._failures[row] >= night.most_retakes:
                self._give_up(row)

    def _wanted(self, playlist: list[Slot]) -> list[int]:
        plan = self._night.recorder.plan
        wanted = {"image": plan.frames_summed, "repeat": plan.frames_summed}
        have = [len(self._proved[slot.image]) if slot.role == "image" else 0 for slot in playlist]
        return [wanted.get(slot.role, plan.marker_frames) - count for slot, count in zip(playlist, have, strict=True)]

    def _repeatable(self, take: Take, verdicts: Verdicts, fair: set[int]) -> Array:
        """An image that the model follows poorly is proved if two retakes of it agree, which two faults would not."""
        model = self._night.watch.model
        seen = self._night.watch.thumbnails(take) / verdicts.light[:, None]
        close = verdicts.alone & ~verdicts.matches & (verdicts.residual <= _LOOSE * model.tolerance)
        agrees = np.zeros(len(seen), bool)
        for place in fair:
            earlier = self._near_misses[take.slots[place].image]
            frames = np.flatnonzero(close & (verdicts.slot == place))
            agrees[frames] = [any(rms(seen[i] - other) <= model.tolerance / 2 for other in earlier) for i in frames]
            earlier += [np.median(seen[frames], axis=0)] if len(frames) else []
        return agrees

    def _judge(self, take: Take, rivals: int) -> Verdicts | None:
        return self._night.watch.judge(take, rivals) if take.frames else None

    def _keep(self, take: Take, verdicts: Verdicts, good: Array, places: set[int]) -> set[int]:
        """Add the most central good frames to each image's sum, and return the images that gained any."""
        count, gained = self._night.recorder.plan.frames_summed, set()
        for place in sorted(places):
            slot = take.slots[place]
            frames = np.flatnonzero(good & (verdicts.slot == place))
            frames = frames[np.argsort(np.abs(take.positions[frames] - place - 0.5))]
            if slot.role == "repeat" and len(frames) >= count:
                self.repeats[slot.image] = _sum([take.frames[i].pixels for i in frames[:count]])
            elif slot.role == "image" and len(frames):
                gained.add(slot.image)
                proved = self._proved[slot.image]
                for i in frames[: count - len(proved)]:
                    scores = verdicts.residual[i], verdicts.blend[i], verdicts.light[i]
                    proved.append(_Proved(take.frames[i], *map(float, scores)))
                if len(proved) == count:
                    self._unvouched[slot.image] = self._capture(slot.image, self._proved.pop(slot.image))
        return gained

    def _capture(self, row: int, proved: list[_Proved]) -> tuple[Capture, Words]:
        night = self._night
        capture = Capture(
            row,
            night.ids[row],
            block=0,
            page=0,
            frames_summed=len(proved),
            retakes=self._retakes[row],
            frame_id=proved[0].frame.frame_id,
            time_s=night.journal.time_s(proved[0].frame.host_time_s),
            residual=max(one.residual for one in proved),
            blend=max(one.blend for one in proved),
            light=sum(one.light for one in proved) / len(proved),
            black_dn=night.watch.black_dn,
        )
        return capture, _sum([one.frame.pixels for one in proved])

    def _vouch(self, take: Take, verdicts: Verdicts | None, headway: bool) -> bool:
        """Keep the new frames once the bench is seen to be unmoved. Say whether the take's own markers showed it."""
        night = self._night
        closed = bool(verdicts and not take.cut_short_by and night.watch.closed_well(take, verdicts))
        if headway:
            night.made_headway()
        if not closed or not headway:
            night.settle(take.cut_short_by)
        for row, (capture, pixels) in self._unvouched.items():
            x_px, y_px = night.watch.shift_at(capture.time_s)
            self.kept[row] = capture._replace(shift_x_px=x_px, shift_y_px=y_px), pixels
        self._unvouched = {}
        return closed

    def _give_up(self, row: int) -> None:
        reason = f"None of its {self._failures[row]} retakes matched its prediction."
        self.missing.append(row)
        self._night.journal.add(Missing(row, reason))
        self._night.journal.event("missing", f"{self._night.ids[row]} is missing. {reason}")


def _sum(frames: list[Words]) -> Words:
    if len(frames) == 1:
        return frames[0]
    total = np.zeros(frames[0].shape, np.uint32)
    for frame in frames:
        total += frame
    return np.minimum(total, 65535).astype(np.uint16)  # only hot pixels reach the limit

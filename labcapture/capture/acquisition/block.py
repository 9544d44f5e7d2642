"""Capturing one block: show its images between markers, keep what is proved, and retake the rest step by step."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from labcapture.capture.acquisition.context import CaptureContext
from labcapture.capture.acquisition.recorder import FrameBatch
from labcapture.capture.proof.matching import Matches, rms
from labcapture.capture.proof.slots import Slot, Slots
from labcapture.capture.storage.index import Capture, Missing
from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.devices import Frame

_REPEATS = 2
_RETAKES_PER_PLAYLIST = 16
_LOOSE_TOLERANCES = 5  # the largest residual of an image whose retakes agree with each other


class _ProvedFrame(NamedTuple):
    frame: Frame
    residual: float
    blend: float
    light: float


class BlockCapture:
    """`kept` holds only frames that a later test frame has confirmed, so it may be stored after any error."""

    def __init__(self, context: CaptureContext, slots: Slots, ids: list[str], rows: list[int], max_retakes: int):
        self.kept: dict[int, tuple[Capture, Words]] = {}
        self.repeats: dict[int, Words] = {}
        self.missing: list[int] = []
        self._context, self._slots, self._ids, self._rows, self._max_retakes = context, slots, ids, rows, max_retakes
        self._image_slots = {row: slots.image(row) for row in rows}
        self._unconfirmed: dict[int, tuple[Capture, Words]] = {}
        self._proved: dict[int, list[_ProvedFrame]] = defaultdict(list)  # for sums that are not yet complete
        self._retakes: Counter[int] = Counter()
        self._failures: Counter[int] = Counter()
        self._near_matches: dict[int, list[Floats]] = defaultdict(list)

    def capture(self) -> None:
        unshown = list(self._rows)
        undecided: list[int] = []
        while unshown and not self._context.recorder.interrupted:
            reached = self._show(unshown)
            undecided += [row for row in unshown[:reached] if row not in self.kept]
            unshown = [row for row in unshown[reached:] if row not in self.kept]
        while undecided and not self._context.recorder.interrupted:
            self._retake(undecided[:_RETAKES_PER_PLAYLIST])
            undecided = [row for row in undecided if row not in self.kept and row not in self.missing]

    def _show(self, rows: list[int]) -> int:
        """Show the rows at the run's pace, and return how many of them were shown before any lasting fault."""
        markers = [self._slots.black, self._slots.white, self._slots.test]
        repeats = [self._slots.image(row, "repeat") for row in self._rows[:_REPEATS] if not self.repeats]
        playlist = [*markers, *(self._image_slots[row] for row in rows), *repeats, *reversed(markers)]
        batch = self._context.record(playlist, self._frames_wanted(playlist))
        matches = self._context.monitor.match(batch, batch.position_error + 2) if batch.frames else None
        last_seen, gained = -1, set()
        if matches:
            seen = {int(place) for place in matches.slot[matches.in_tolerance]}
            # A frozen screen could match one image by chance, but not its neighbour as well.
            with_neighbour = {place for place in seen if {place - 1, place + 1} & seen}
            gained = self._add_frames(batch, matches, matches.proved, with_neighbour)
            last_seen = max((int(place) for place in matches.slot[matches.proved]), default=-1)
        if self._confirm(batch, matches, bool(gained)):
            return len(rows)
        # The images after the last good frame were lost to a single fault, so they are shown at full speed again.
        return min(max(last_seen + 1 - len(markers), 0 if batch.error else 1), len(rows))

    def _retake(self, rows: list[int]) -> None:
        """Show each image between two separators that cannot be mistaken for it. The first one must be seen."""
        playlist: list[Slot] = []
        for row in rows:
            separator = self._slots.separator(self._image_slots[row])
            playlist += [*([] if playlist[-1:] == [separator] else [separator]), self._image_slots[row], separator]
        playlist.append(self._slots.test)
        batch = self._context.record(playlist, self._frames_wanted(playlist), stepwise=True)
        matches = self._context.monitor.match(batch, neighbours=1) if batch.frames else None
        gained: set[int] = set()
        failed: set[int] = set()
        if matches:
            seen = {int(place) for place in matches.slot[matches.in_tolerance]}
            preceded = {place for place, slot in enumerate(batch.slots) if slot.role == "image" and place - 1 in seen}
            enclosed = {place for place in preceded if place + 1 in seen}  # else the fault may be in the bench
            self._retakes.update(batch.slots[place].image for place in preceded)
            good = matches.proved | self._repeatable(batch, matches, enclosed)
            gained = self._add_frames(batch, matches, good, preceded)
            failed = {batch.slots[place].image for place in enclosed} - gained
        self._confirm(batch, matches, bool(gained or failed))
        self._failures.update(failed)
        for row in failed:
            if self._failures[row] >= self._max_retakes:
                reason = f"None of its {self._failures[row]} retakes matched its prediction."
                self.missing.append(row)
                self._context.writer.add(Missing(row, reason))
                self._context.writer.log("missing", f"{self._ids[row]} is missing. {reason}")

    def _frames_wanted(self, playlist: list[Slot]) -> list[int]:
        plan = self._context.recorder.plan
        wanted = {"image": plan.frames_summed, "repeat": plan.frames_summed}
        have = [len(self._proved[slot.image]) if slot.role == "image" else 0 for slot in playlist]
        return [wanted.get(slot.role, plan.marker_frames) - count for slot, count in zip(playlist, have, strict=True)]

    def _repeatable(self, batch: FrameBatch, matches: Matches, places: set[int]) -> Array:
        """An image that the model predicts poorly is proved if two retakes agree, since two faults would differ."""
        tolerance = self._context.monitor.baseline.model.tolerance
        seen = self._context.monitor.thumbnails(batch) / matches.light[:, None]
        close = matches.distinct & ~matches.in_tolerance & (matches.residual <= _LOOSE_TOLERANCES * tolerance)
        agrees = np.zeros(len(seen), bool)
        for place in places:
            earlier = self._near_matches[batch.slots[place].image]
            frames = np.flatnonzero(close & (matches.slot == place))
            agrees[frames] = [any(rms(seen[i] - other) <= tolerance / 2 for other in earlier) for i in frames]
            earlier += [np.median(seen[frames], axis=0)] if len(frames) else []
        return agrees

    def _add_frames(self, batch: FrameBatch, matches: Matches, good: Array, places: set[int]) -> set[int]:
        """Add the most central good frames to each image's sum, and return the images that gained any."""
        count, gained = self._context.recorder.plan.frames_summed, set()
        for place in sorted(places):
            slot = batch.slots[place]
            frames = np.flatnonzero(good & (matches.slot == place))
            frames = frames[np.argsort(np.abs(batch.positions[frames] - place - 0.5))]
            if slot.role == "repeat" and len(frames) >= count:
                self.repeats[slot.image] = _sum([batch.frames[i].pixels for i in frames[:count]])
            elif slot.role == "image" and len(frames):
                gained.add(slot.image)
                proved = self._proved[slot.image]
                proved += [_ProvedFrame(batch.frames[i], *matches.scores(i)) for i in frames[: count - len(proved)]]
                if len(proved) == count:
                    self._unconfirmed[slot.image] = self._summed(slot.image, self._proved.pop(slot.image))
        return gained

    def _summed(self, row: int, proved: list[_ProvedFrame]) -> tuple[Capture, Words]:
        capture = Capture(
            row,
            self._ids[row],
            block=0,
            page=0,
            frames_summed=len(proved),
            retakes=self._retakes[row],
            frame_id=proved[0].frame.frame_id,
            time_s=self._context.writer.time_s(proved[0].frame.host_time_s),
            residual=max(one.residual for one in proved),
            blend=max(one.blend for one in proved),
            light=sum(one.light for one in proved) / len(proved),
            black_dn=self._context.monitor.black_dn,
        )
        return capture, _sum([one.frame.pixels for one in proved])

    def _confirm(self, batch: FrameBatch, matches: Matches | None, made_progress: bool) -> bool:
        """Keep the new frames once a test frame shows no movement. Return whether the batch's last one showed it."""
        confirmed = bool(matches and not batch.error and self._context.monitor.confirm_position(batch, matches))
        if made_progress:
            self._context.retrier.reset_timeout()
        if not confirmed or not made_progress:
            self._context.wait_until_ready(batch.error)
        for row, (capture, pixels) in self._unconfirmed.items():
            x_px, y_px = self._context.monitor.shift_at(capture.time_s)
            self.kept[row] = capture._replace(shift_x_px=x_px, shift_y_px=y_px), pixels
        self._unconfirmed = {}
        return confirmed


def _sum(frames: list[Words]) -> Words:
    if len(frames) == 1:
        return frames[0]
    total = np.zeros(frames[0].shape, np.uint32)
    for frame in frames:
        total += frame
    return np.minimum(total, 65535).astype(np.uint16)  # only hot pixels reach the limit

"""Capturing a set block by block: show images between markers, keep what is proved, and show the rest again."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from labcapture.capture.acquisition.context import CaptureContext
from labcapture.capture.acquisition.recorder import FrameBatch
from labcapture.capture.proof.arrange import arrange
from labcapture.capture.proof.evidence import Verdicts
from labcapture.capture.proof.slots import Slot, Slots
from labcapture.capture.storage.index import Capture, Missing
from labcapture.capture.storage.rejected import Rejected
from labcapture_calibration.proof.model import fit_gain
from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.devices import Frame

_LOOSE_TOLERANCES = 5  # the largest residual of an image whose retakes agree with each other
_STEPWISE_AFTER = 3  # showings that proved nothing
_SHOWINGS_PER_FAILURE = 5  # in which even the markers around the image were not seen
_FIRST_SLOTS = 8
_UNCERTAIN = "The slots before and after it were not seen, so it may show another image."
_EVIDENCE = ("content", "markers", "repeat")  # from the strongest


class _ProvedFrame(NamedTuple):
    frame: Frame
    evidence: str
    residual: float
    blend: float
    light: float


class BlockCapture:
    """`kept` holds only frames that a later test frame has confirmed, so it may be stored after any error."""

    def __init__(self, context: CaptureContext, slots: Slots, ids: list[str], max_retakes: int):
        self.kept: dict[int, tuple[Capture, Words]] = {}
        self.repeats: dict[int, Words] = {}
        self.missing: list[int] = []
        self._context, self._slots, self._ids, self._max_retakes = context, slots, ids, max_retakes
        self._unconfirmed: dict[int, tuple[Capture, Words]] = {}
        self._proved: dict[int, list[_ProvedFrame]] = defaultdict(list)  # for sums that are not yet complete
        self._retakes: Counter[int] = Counter()
        self._fruitless: Counter[int] = Counter()  # showings in a row
        self._failures: Counter[int] = Counter()  # in units of a showing
        self._near_matches: dict[int, list[Floats]] = defaultdict(list)

    def capture(self, rows: list[int], may_leave: int) -> None:
        """Replace `kept`, `repeats` and `missing`. A few rows may be left for the next block, to save a playlist."""
        self.kept, self.repeats, self.missing = {}, {}, []
        images = {row: self._slots.image(row) for row in rows}
        repeats = [self._slots.image(row, "repeat") for row in rows[: repeats_in(len(rows))]]
        while not self._context.recorder.interrupted:
            left = [slot for row, slot in images.items() if row not in self.kept and row not in self.missing]
            if len(left) <= may_leave:
                return
            # The timing of the stream may be what fails, and step by step it does not matter.
            slow = [slot for slot in left if self._fruitless[slot.image] >= _STEPWISE_AFTER]
            self._show(slow or left + repeats * (not self.repeats and len(left) > len(rows) / 2), bool(slow))

    def _show(self, images: list[Slot], stepwise: bool) -> None:
        context = self._context
        doubtful = {slot for slot in images if self._fruitless[slot.image]}
        spacing = context.recorder.plan.spacing(stepwise)
        playlist = arrange(context.monitor.model, context.monitor.light, self._slots, images, doubtful, spacing)
        batch = context.record(playlist, self._frames_wanted(playlist), stepwise)
        verdicts = context.monitor.weigh(batch, spacing) if batch.frames else None
        made_progress = bool(verdicts and self._settle(batch, verdicts))
        confirmed = bool(verdicts and not batch.error and context.monitor.confirm_position(batch, verdicts.matches))
        if made_progress:
            context.retrier.reset_timeout()
        if not confirmed:
            context.wait_until_ready(batch.error)
        for row, (capture, pixels) in self._unconfirmed.items():
            x_px, y_px = context.monitor.shift_at(capture.time_s)
            self.kept[row] = capture._replace(shift_x_px=x_px, shift_y_px=y_px), pixels
        self._unconfirmed = {}

    def _frames_wanted(self, playlist: list[Slot]) -> list[int]:
        plan = self._context.recorder.plan
        have = [len(self._proved.get(slot.image, ())) if slot.role == "image" else 0 for slot in playlist]
        wanted = [plan.frames_summed if slot.image >= 0 else plan.marker_frames for slot in playlist]
        return [count - known for count, known in zip(wanted, have, strict=True)]

    def _settle(self, batch: FrameBatch, verdicts: Verdicts) -> bool:
        """Keep the proved frames, and count a failure for each image without one. Return whether any frame was good."""
        matches, made_progress = verdicts.matches, False
        frames_of = defaultdict(list)
        for frame in np.argsort(np.abs(batch.positions - matches.slot - 0.5)).tolist():  # the most central first
            frames_of[int(matches.slot[frame])].append(frame)
        # The images after the last good bright frame were lost to a single fault, which says nothing about them.
        good = (place for place in matches.slot[matches.in_tolerance].tolist() if batch.slots[place].mean_light > 0.05)
        # If there is none, the first few count as shown, so that every playlist brings the block nearer to its end.
        for place, slot in enumerate(batch.slots[: max([*good, 0 if batch.error else _FIRST_SLOTS]) + 1]):
            if slot.image < 0:
                continue
            proved = [
                _ProvedFrame(batch.frames[frame], evidence, *matches.scores(frame))
                for frame, evidence in self._evidence(slot, frames_of[place], verdicts)
            ]
            if slot.role == "image":
                made_progress |= bool(proved) or bool(matches.in_tolerance.any())
                self._add(slot.image, proved) if proved else self._fail(batch, verdicts, place, frames_of[place])
            elif len(proved) >= (count := self._context.recorder.plan.frames_summed):
                self.repeats[slot.image] = _sum([one.frame.pixels for one in proved[:count]])
        return made_progress

    def _evidence(self, slot: Slot, frames: list[int], verdicts: Verdicts) -> list[tuple[int, str]]:
        """An image that the model predicts poorly is proved if two showings agree, since two faults would differ."""
        proved = [(i, str(verdicts.evidence[i])) for i in frames if verdicts.evidence[i] and not verdicts.fault[i]]
        if len(proved) == len(frames) or slot.role != "image":
            return proved
        limit = _LOOSE_TOLERANCES * self._context.monitor.baseline.model.tolerance
        near = [
            i for i in frames if verdicts.fault[i] and verdicts.bracketed[i] and verdicts.matches.residual[i] <= limit
        ]
        seen, earlier = verdicts.seen / verdicts.matches.light[:, None], self._near_matches[slot.image]
        proved += [(i, "repeat") for i in near if any(_agree(seen[i], one, verdicts.peak_limit[i]) for one in earlier)]
        earlier += [seen[near[0]]] if near else []
        return proved

    def _add(self, row: int, frames: list[_ProvedFrame]) -> None:
        self._fruitless.pop(row, None)
        count = self._context.recorder.plan.frames_summed
        proved = self._proved[row] = (self._proved[row] + frames)[:count]
        if len(proved) < count:
            self._retakes[row] += 1
            return
        capture = Capture(
            row,
            self._ids[row],
            block=0,
            page=0,
            frames_summed=count,
            retakes=self._retakes[row],
            frame_id=proved[0].frame.frame_id,
            time_s=self._context.writer.time_s(proved[0].frame.host_time_s),
            residual=max(one.residual for one in proved),
            blend=max(one.blend for one in proved),
            light=sum(one.light for one in proved) / count,
            black_dn=self._context.monitor.black_dn,
            evidence=max((one.evidence for one in proved), key=_EVIDENCE.index),
        )
        self._unconfirmed[row] = capture, _sum([one.frame.pixels for one in proved])
        self._forget(row)

    def _fail(self, batch: FrameBatch, verdicts: Verdicts, place: int, frames: list[int]) -> None:
        row, writer = batch.slots[place].image, self._context.writer
        # Without the markers around it, the fault may be in the bench.
        enclosed = self._fruitless[row] >= _STEPWISE_AFTER and verdicts.bracketed[frames].any()
        self._failures[row] += _SHOWINGS_PER_FAILURE if enclosed else 1
        self._retakes[row] += 1
        self._fruitless[row] += 1
        is_missing = self._failures[row] >= _STEPWISE_AFTER + self._max_retakes * _SHOWINGS_PER_FAILURE
        frames = frames or np.flatnonzero(np.floor(batch.positions) == place).tolist()
        fault = str(verdicts.fault[frames[0]] or _UNCERTAIN) if frames else "The camera gave no frame of it."
        if frames:
            frame, (residual, blend, _) = batch.frames[frames[0]], verdicts.matches.scores(frames[0])
            numbers = writer.time_s(frame.host_time_s), residual, self._context.monitor.model.tolerance, blend
            cells = verdicts.residuals[frames[0]].tolist()
            writer.reject(Rejected(row, self._ids[row], fault, *numbers, cells), frame.pixels, is_missing)
        if is_missing:
            reason = f"None of its {self._retakes[row]} showings could be proved. {fault}"
            self.missing.append(row)
            writer.add(Missing(row, reason))
            writer.log("missing", f"{self._ids[row]} is missing. {reason}")
            self._forget(row)

    def _forget(self, row: int) -> None:
        for known in (self._proved, self._retakes, self._fruitless, self._failures, self._near_matches):
            known.pop(row, None)


def repeats_in(images: int) -> int:
    """How many images of a block are captured twice, for the noise ceiling."""
    return 1 if images < 100 else 2


def _agree(a: Floats, b: Floats, peak_limit: float) -> bool:
    difference: Array = a - np.clip(fit_gain(a, b), 0.95, 1.05) * b
    return bool(np.abs(difference - np.median(difference)).max() <= peak_limit)


def _sum(frames: list[Words]) -> Words:
    if len(frames) == 1:
        return frames[0]
    total = np.zeros(frames[0].shape, np.uint32)
    for frame in frames:
        total += frame
    return np.minimum(total, 65535).astype(np.uint16)  # only hot pixels reach the limit

"""Showing a playlist and collecting the frames that the camera took of it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from labcapture.capture.acquisition.timeline import exposure_starts_s, slot_positions
from labcapture.capture.plan import Plan, with_spares
from labcapture.capture.proof.slots import Slot
from labcapture.capture.proof.thumbnails import CELLS, Thumbnailer
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import Cancelled, DeviceError, FrameDamaged, FrameTimeout, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import Frame

_STRAY_REFRESHES = 3  # how far a frame may be from where the timeline puts it
_DMD_CHECK_S = 1.0
_RECENT = 8


class Interrupted(LabError):
    """The operator paused or stopped the run in the middle of a playlist."""


@dataclass(frozen=True)
class Take:
    """The frames of one playlist. If it was cut short, `slots` holds only what was shown."""

    slots: list[Slot]
    frames: list[Frame]
    thumbnails_dn: Floats
    positions: Floats  # of each frame in the playlist; see `slot_positions`
    reach: int  # by how many slots a position may be wrong
    cut_short_by: LabError | None


class Recorder:
    """The only user of the devices during a run. `on_frame` is told of each frame and the slots last put up."""

    def __init__(self, bench: Bench, plan: Plan, thumbnailer: Thumbnailer, progress: Progress) -> None:
        self.plan, self.thumbnailer, self.clock = plan, thumbnailer, bench.clock
        self.on_frame: Callable[[Frame, list[Slot]], None] = lambda frame, recent: None
        self.lost_frames = self.ignored_triggers = 0
        self.white_dn = 1.0  # the mean of white's thumbnail, to be set before the first `take`
        self._bench, self._progress = bench, progress

    def take(self, slots: list[Slot], wanted: list[int]) -> Take:
        """At the run's own pace, for the `wanted` number of clean frames of each. A pause or a stop cuts it short."""
        if self.plan.pacing == "stepped":
            return self.step(slots, [with_spares(count) for count in wanted], interruptible=True)
        return self._stream(slots, [self.plan.hold_for(count) for count in wanted])

    def step(self, slots: list[Slot], counts: list[int], interruptible: bool = False) -> Take:
        """Each picture stands still before the camera starts, so no timing needs to be trusted."""
        frames: list[Frame] = []
        positions: list[float] = []
        shown, error = 0, None
        try:
            for shown, (slot, count) in enumerate(zip(slots, counts, strict=True), 1):
                self._bench.display.show(slot.levels)
                self.clock.sleep(self.plan.settle_s)
                for frame in grab_frames(self._bench, self.plan, count):
                    frames.append(self._count(frame, [slot]))
                    positions.append(shown - 0.5)
                    if interruptible:
                        self._check_operator()
                if shown % 4 == 0:
                    self._bench.dmd.check()
        except (DeviceError, Interrupted, Cancelled) as caught:
            error = self._note_stop(caught)
        return Take(slots[:shown], frames, self._reduce(frames), np.array(positions), 0, error)

    def look(self, slots: list[Slot], count: int) -> Take:
        """Exactly `count` frames of each picture, step by step, or else the error that prevented it."""
        take = self.step(slots, [count] * len(slots))
        if take.cut_short_by:
            raise take.cut_short_by
        return take

    def restore(self, reconnect_camera: bool = False) -> None:
        """Bring every device back to the run's settings. Raises `DeviceError` while one is away."""
        self._bench.reconnect((self.plan.dmd_mode, self.plan.pattern_us), self.plan.camera, reconnect_camera)

    def rest(self) -> None:
        with suppress(DeviceError):
            self._bench.dmd.rest()

    def _stream(self, slots: list[Slot], holds: list[int]) -> Take:
        frames: list[Frame] = []
        thumbnails: list[Floats] = []
        swaps_s: list[float] = []
        error = None
        try:
            for frame in self._play(slots, holds, swaps_s):
                frames.append(self._count(frame, slots[: max(len(swaps_s), 1)][-_RECENT:]))
                thumbnails.append(self.thumbnailer(frame.red))
                self._check_operator()
        except (DeviceError, Interrupted, Cancelled) as caught:
            error = self._note_stop(caught)
        slots = slots[: len(swaps_s)]
        if not frames or not slots:
            return Take([], [], self._reduce([]), np.empty(0), 0, error)
        thumbnails_dn = np.array(thumbnails)
        positions = slot_positions(
            exposure_starts_s(frames),
            self.plan.exposure_s,
            thumbnails_dn.mean(axis=1) / self.white_dn,
            np.array([*swaps_s, swaps_s[-1] + holds[len(slots) - 1] / self.plan.refresh_hz]),
            np.array([slot.mean_light for slot in slots]),
            self.plan.settle_s,
        )
        inside = np.flatnonzero((positions >= 0) & (positions < len(slots)))
        reach = math.ceil(_STRAY_REFRESHES / min(holds))
        return Take(slots, [frames[i] for i in inside], thumbnails_dn[inside], positions[inside], reach, error)

    def _play(self, slots: list[Slot], holds: list[int], swaps_s: list[float]) -> Iterator[Frame]:
        """Yield frames until the last slot has been seen, keeping `swaps_s` up to date."""
        bench, plan = self._bench, self.plan
        tail_s = holds[-1] / plan.refresh_hz + plan.settle_s
        with _grabbing(bench):
            bench.display.play(np.stack([slot.levels for slot in slots]), holds)
            checked_s = self.clock.now_s()
            deadline_s = checked_s + 2 * sum(holds) / plan.refresh_hz + tail_s + 5
            lead_s = math.inf  # of the host's clock over the camera's
            while self.clock.now_s() < deadline_s:
                try:
                    frame = bench.camera.grab(_timeout_s(plan))
                except FrameDamaged:
                    continue
                swaps_s[:] = bench.display.swaps_s()
                yield frame
                # A busy host gets its frames late, so the camera's stamp says when the playlist is over.
                stamp_s = frame.host_time_s if frame.camera_time_s is None else frame.camera_time_s
                lead_s = min(lead_s, frame.host_time_s - stamp_s)
                if len(swaps_s) == len(slots) and stamp_s + lead_s > swaps_s[-1] + tail_s:
                    return
                if frame.host_time_s > checked_s + _DMD_CHECK_S:
                    checked_s = frame.host_time_s
                    bench.dmd.check()
        raise FrameTimeout("The playlist did not end in time: the screen stalled, or every frame arrived damaged.")

    def _count(self, frame: Frame, recent: list[Slot]) -> Frame:
        self.lost_frames += frame.lost_before
        self.ignored_triggers += frame.ignored_triggers
        self.on_frame(frame, recent)
        return frame

    def _reduce(self, frames: list[Frame]) -> Floats:
        return np.array([self.thumbnailer(frame.red) for frame in frames], np.float32).reshape(-1, CELLS**2)

    def _check_operator(self) -> None:
        if self._progress.cancelled or self._progress.paused:
            raise Interrupted("The operator paused or stopped the run.")

    def _note_stop(self, error: LabError) -> LabError:
        if isinstance(error, Cancelled):  # Esc on the DMD's screen
            self._progress.cancel()
        return error.with_traceback(None)  # a traceback would keep this playlist's frames alive


def grab_frames(bench: Bench, plan: Plan, count: int) -> Iterator[Frame]:
    """Up to `count` frames exposed from now on. A few bad ones are passed over."""
    failures = 0
    with _grabbing(bench):
        while count:
            try:
                if plan.camera.trigger == "software":
                    bench.camera.trigger()
                yield bench.camera.grab(_timeout_s(plan))
                count, failures = count - 1, 0
            except (FrameDamaged, FrameTimeout):
                failures += 1
                if failures == 3:
                    raise


def _timeout_s(plan: Plan) -> float:
    return 0.5 + plan.exposure_s + 2 * plan.frame_period_s


@contextmanager
def _grabbing(bench: Bench) -> Iterator[None]:
    bench.camera.start()
    try:
        yield
    finally:
        with suppress(DeviceError):
            bench.camera.stop()

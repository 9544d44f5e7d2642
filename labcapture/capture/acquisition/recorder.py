"""Showing a playlist and collecting the camera's frames of it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from labcapture.capture.acquisition.timeline import exposure_starts_s, slot_positions
from labcapture.capture.acquisition.video import Video
from labcapture.capture.plan import Plan, with_spares
from labcapture.capture.proof.evidence import Pace
from labcapture.capture.proof.slots import Slot
from labcapture.capture.storage.writer import RunWriter
from labcapture_calibration.proof.thumbnails import CELLS, Thumbnailer
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import Cancelled, DeviceError, FrameDamaged, FrameTimeout, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import Frame

_DMD_CHECK_S = 1.0
_RECENT_REFRESHES = 8

OnFrame = Callable[[Frame, list[Slot]], None] | None  # gets each frame, and the slots that were shown last


class Interrupted(LabError):
    """The operator paused or stopped the run in the middle of a playlist."""


@dataclass(frozen=True)
class FrameBatch:
    """The frames of one playlist. If `error` ended it early, `slots` holds only what was shown."""

    slots: list[Slot]
    frames: list[Frame]
    thumbnails_dn: Floats
    positions: Floats  # of each frame in the playlist; see `slot_positions`
    error: LabError | None
    pace: Pace | None = None  # if a refresh has several patterns


class Recorder:
    """The only user of the devices during a run."""

    def __init__(self, bench: Bench, plan: Plan, writer: RunWriter, progress: Progress) -> None:
        self.plan, self.clock = plan, bench.clock
        self._bench, self._writer, self._progress = bench, writer, progress
        self._lost_frames = self._ignored_triggers = 0
        self._light_shown = 0.0  # the mean light of what is on the screen

    @property
    def interrupted(self) -> bool:
        return self._progress.cancelled or self._progress.paused

    def record(
        self,
        slots: list[Slot],
        wanted: list[int],
        thumbnailer: Thumbnailer,
        white_dn: float,
        stepwise: bool,
        on_frame: OnFrame = None,
    ) -> FrameBatch:
        """Get `wanted` good frames of each slot, at the run's pace or `stepwise`. A pause or a stop ends it early."""
        if stepwise or self.plan.pacing == "stepped":
            return self._step(slots, [with_spares(count) for count in wanted], thumbnailer, on_frame, True)
        return self._stream(slots, [self.plan.hold_for(count) for count in wanted], thumbnailer, white_dn, on_frame)

    def measure(self, slots: list[Slot], count: int, thumbnailer: Thumbnailer, on_frame: OnFrame = None) -> FrameBatch:
        """Get exactly `count` frames of each slot, step by step, or raise the error that prevented it."""
        batch = self._step(slots, [count] * len(slots), thumbnailer, on_frame, interruptible=False)
        if batch.error:
            raise batch.error
        return batch

    def restore_devices(self, reopen_camera: bool = False) -> None:
        """Set every device to the run's settings. Raise `DeviceError` if one is disconnected."""
        self._bench.reconnect(self.plan.dmd_setting, self.plan.camera, reopen_camera)

    def rest_dmd(self) -> None:
        with suppress(DeviceError):
            self._bench.dmd.rest()

    def log_losses(self) -> None:
        if self._lost_frames or self._ignored_triggers:
            text = f"The camera lost {self._lost_frames:,} frames and ignored {self._ignored_triggers:,} triggers."
            self._writer.log("camera", text)

    def _step(
        self, slots: list[Slot], counts: list[int], thumbnailer: Thumbnailer, on_frame: OnFrame, interruptible: bool
    ) -> FrameBatch:
        """Each slot is on the screen before the camera starts, so the result does not depend on timing."""
        frames: list[Frame] = []
        positions: list[float] = []
        shown, error = 0, None
        try:
            for shown, (slot, count) in enumerate(zip(slots, counts, strict=True), 1):
                self._bench.display.show(slot.levels)
                self._light_shown = slot.mean_light
                self.clock.sleep(self.plan.settle_s)
                for frame in grab_frames(self._bench, self.plan, count):
                    frames.append(self._receive(frame, [slot], on_frame))
                    positions.append(shown - 0.5)
                    if interruptible:
                        self._raise_if_interrupted()
                if shown % 4 == 0 or slot.mean_light < 0.05:  # a dark frame does not show that the video was lost
                    self._bench.dmd.check()
        except (DeviceError, Interrupted, Cancelled) as caught:
            error = self._ended_by(caught)
        thumbnails_dn = np.array([thumbnailer(frame.red) for frame in frames], np.float32).reshape(-1, CELLS**2)
        return FrameBatch(slots[:shown], frames, thumbnails_dn, np.array(positions), error)

    def _stream(
        self, slots: list[Slot], holds: list[int], thumbnailer: Thumbnailer, white_dn: float, on_frame: OnFrame
    ) -> FrameBatch:
        frames: list[Frame] = []
        thumbnails: list[Floats] = []
        swaps_s: list[float] = []
        recent = _RECENT_REFRESHES * self.plan.patterns_per_refresh
        video, error = Video.of([slot.levels for slot in slots], holds, self.plan), None
        try:
            for frame in self._play(video, swaps_s):
                shown = max(video.slots_begun(len(swaps_s)), 1)
                frames.append(self._receive(frame, slots[max(shown - recent, 0) : shown], on_frame))
                thumbnails.append(thumbnailer(frame.red))
                self._raise_if_interrupted()
        except (DeviceError, Interrupted, Cancelled) as caught:
            error = self._ended_by(caught)
        light_before, self._light_shown = (
            self._light_shown,
            slots[max(video.slots_begun(len(swaps_s)), 1) - 1].mean_light,
        )
        slots = slots[: video.slots_begun(len(swaps_s))]
        if not frames or not slots:
            return FrameBatch([], [], np.empty((0, CELLS**2), np.float32), np.empty(0), error)
        thumbnails_dn, starts_s = np.array(thumbnails), exposure_starts_s(frames)
        positions = slot_positions(
            starts_s,
            self.plan.exposure_s,
            thumbnails_dn.mean(axis=1) / white_dn,
            video.edges_s(swaps_s),
            np.array([light_before, *(slot.mean_light for slot in slots)]),
            self.plan.settle_s,
        )
        kept = np.flatnonzero((positions >= 0) & (positions < len(slots)))
        is_burst = self.plan.patterns_per_refresh > 1
        pace = Pace(starts_s[kept] * self.plan.patterns_per_s, np.array(holds)) if is_burst else None
        return FrameBatch(slots, [frames[i] for i in kept], thumbnails_dn[kept], positions[kept], error, pace)

    def _play(self, video: Video, swaps_s: list[float]) -> Iterator[Frame]:
        """Yield frames until the last slot has been captured, keeping `swaps_s` up to date."""
        bench, plan, holds = self._bench, self.plan, video.holds
        tail_s = holds[-1] / plan.refresh_hz + plan.settle_s
        with _grabbing(bench):
            bench.display.play(video.images, holds)
            checked_s = self.clock.now_s()
            deadline_s = checked_s + 2 * sum(holds) / plan.refresh_hz + tail_s + 5
            offset_s = math.inf  # the host's clock minus the camera's
            while self.clock.now_s() < deadline_s:
                try:
                    frame = bench.camera.grab(_timeout_s(plan))
                except FrameDamaged:
                    continue
                swaps_s[:] = bench.display.swaps_s()
                yield frame
                # A busy host gets its frames late, so the camera's timestamp decides when the playlist is over.
                stamp_s = frame.host_time_s if frame.camera_time_s is None else frame.camera_time_s
                offset_s = min(offset_s, frame.host_time_s - stamp_s)
                if len(swaps_s) == len(holds) and stamp_s + offset_s > swaps_s[-1] + tail_s:
                    return
                if frame.host_time_s > checked_s + _DMD_CHECK_S:
                    checked_s = frame.host_time_s
                    bench.dmd.check()
        raise FrameTimeout("The playlist did not end in time: the screen stalled, or every frame arrived damaged.")

    def _receive(self, frame: Frame, recent: list[Slot], on_frame: OnFrame) -> Frame:
        self._lost_frames += frame.lost_before
        self._ignored_triggers += frame.ignored_triggers
        if on_frame:
            on_frame(frame, recent)
        return frame

    def _raise_if_interrupted(self) -> None:
        if self.interrupted:
            raise Interrupted("The operator paused or stopped the run.")

    def _ended_by(self, error: LabError) -> LabError:
        if isinstance(error, Cancelled):  # Esc on the DMD's screen
            self._progress.cancel()
        return error.with_traceback(None)  # a traceback would keep this playlist's frames in memory


def grab_frames(bench: Bench, plan: Plan, count: int) -> Iterator[Frame]:
    """Yield `count` frames exposed from now on. Up to two bad frames in a row are skipped."""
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

"""The timing of a run: exposure, hold and frames summed, from the sequence and the measured light level."""

import math

from labcapture.capture.proof.evidence import Spacing
from labcapture.capture.sequence import Pacing, Sequence
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import Settings
from labcapture_hardware.devices import PATTERN_SHARE, WHITE_TARGET_DN, CameraSettings, DmdMode, Roi, around_pattern_us
from labcapture_hardware.dmd.commands import MIN_EXPOSURE_US

_TIMING_ERROR_REFRESHES = 3  # how far a frame may be from its place on the timeline
_MAX_MARKER_FRAMES = 4
_MAX_BLOCK_BYTES = 500e6
_MAX_BLOCK_S = 120.0  # the most capture time that a power cut may lose


class Plan(Settings):
    """Fixed when a run begins, so that all of its frames have the same settings."""

    pacing: Pacing
    dmd_mode: DmdMode
    pattern_us: int
    camera: CameraSettings
    refresh_hz: float
    frame_period_s: float
    settle_s: float
    hold_refreshes: int = 1  # in patterns, if a refresh has several
    frames_summed: int = 1
    patterns_per_refresh: int = 1

    @property
    def patterns_per_s(self) -> float:
        return self.refresh_hz * self.patterns_per_refresh

    @property
    def dmd_setting(self) -> tuple[DmdMode, int, int]:
        return dmd_setting(self.dmd_mode, self.pattern_us, self.refresh_hz, self.patterns_per_refresh)

    @property
    def roi(self) -> Roi:
        assert self.camera.roi is not None
        return self.camera.roi

    @property
    def exposure_s(self) -> float:
        return self.camera.exposure_us * 1e-6

    @property
    def marker_frames(self) -> int:
        """Markers are checked at low resolution, which needs less light."""
        return min(self.frames_summed, _MAX_MARKER_FRAMES)

    @property
    def image_s(self) -> float:
        return self.slot_s(self.frames_summed)

    def slot_s(self, frames: int) -> float:
        """The time that it takes to get `frames` good frames of one image."""
        if self.pacing == "stepped":  # each swap waits for a refresh
            return self.settle_s + with_spares(frames) * self.frame_period_s + 0.7 / self.refresh_hz
        return self.hold_for(frames) / self.patterns_per_s

    def spacing(self, stepwise: bool = False) -> Spacing:
        if stepwise or self.pacing == "stepped":
            return Spacing(0)
        shortest = min(self.hold_refreshes, self.hold_for(1))
        late = math.ceil(_TIMING_ERROR_REFRESHES * self.patterns_per_refresh / shortest)
        return Spacing(late, math.ceil(self.patterns_per_refresh / shortest))

    @property
    def frame_bytes(self) -> int:
        return 2 * self.roi.width * self.roi.height

    def block_images(self, limit: int) -> int:
        """Limited by memory too, since a block's frames stay there until they are proved."""
        frames = with_spares(self.frames_summed) if self.pacing == "stepped" else self.image_s / self.frame_period_s
        fitting = min(_MAX_BLOCK_BYTES / (frames * self.frame_bytes), _MAX_BLOCK_S / self.image_s)
        return min(limit, max(int(fitting), 8))

    def summing(self, frames: int) -> "Plan":
        """The plan that holds each image for `frames` good frames."""
        return self.model_copy(update={"frames_summed": frames, "hold_refreshes": self._hold(frames)})

    def hold_for(self, frames: int) -> int:
        """For how many patterns to show an image to get `frames` good frames of it."""
        if frames == self.frames_summed:
            return self.hold_refreshes
        return max(self._hold(frames), self.patterns_per_refresh)  # a whole refresh tears only with its neighbours

    def _hold(self, frames: int) -> int:
        # A free-running camera may start an exposure just too early, and so needs one more.
        needed_s = with_spares(frames) * self.frame_period_s + (self.exposure_s if self.pacing == "free" else 0)
        return math.ceil(needed_s * self.patterns_per_s - 0.02)


def with_spares(frames: int) -> int:
    """How many to take when `frames` are wanted, so that one bad frame among many does not cause a retake."""
    return 1 if frames == 1 else math.ceil(1.2 * frames)


def dmd_setting(mode: DmdMode, pattern_us: int, refresh_hz: float, patterns: int) -> tuple[DmdMode, int, int]:
    """The arguments of `Dmd.set_mode`. Several patterns are spaced evenly, so that one trigger delay suits them all."""
    return mode, pattern_us, int(1e6 / refresh_hz / patterns) if patterns > 1 else 0


def pattern_length_us(patterns_per_s: float, white_dn_per_s: float) -> int:
    """In video pattern mode the pattern, not the exposure, is shortened when the light is strong."""
    longest_us = PATTERN_SHARE * 1e6 / patterns_per_s
    return int(min(longest_us, max(WHITE_TARGET_DN / white_dn_per_s * 1e6, MIN_EXPOSURE_US[8])))


def camera_settings(
    sequence: Sequence, pacing: Pacing, roi: Roi, gain_db: float, refresh_hz: float, pattern_us: int, periods: int
) -> CameraSettings:
    """Whole DMD periods, or one whole pattern: anything else weights the bit planes wrongly."""
    period_us = 1e6 / refresh_hz
    if pacing == "triggered":
        after_us, exposure_us = around_pattern_us(refresh_hz * sequence.patterns_per_refresh, pattern_us)
        return CameraSettings(
            roi=roi, gain_db=gain_db, trigger="line", exposure_us=exposure_us, opens_after_us=after_us
        )
    if sequence.pacing == "triggered":  # no cable
        return CameraSettings(roi=roi, gain_db=gain_db, trigger="free", exposure_us=period_us)
    periods = sequence.exposure_periods or periods
    if pacing == "stepped":
        return CameraSettings(roi=roi, gain_db=gain_db, trigger="software", exposure_us=periods * period_us)
    frame_refreshes = refresh_hz / sequence.camera_fps
    max_periods = math.floor(min(frame_refreshes, free_hold_refreshes(sequence, refresh_hz) - frame_refreshes) - 0.05)
    if max_periods < (sequence.exposure_periods or 1):
        raise InputError(
            f"At {sequence.images_per_s:g} images/s and {sequence.camera_fps:g} fps a frame can be exposed to a single "
            f"image for only {max(max_periods, 0)} whole periods.",
            "Lower `images_per_s` or `exposure_periods`, or use the `stepped` sequence.",
        )
    exposure_us = min(periods, max_periods) * period_us
    return CameraSettings(
        roi=roi, gain_db=gain_db, trigger="free", exposure_us=exposure_us, frame_rate_hz=sequence.camera_fps
    )


def free_hold_refreshes(sequence: Sequence, refresh_hz: float) -> int:
    return max(round(refresh_hz / sequence.images_per_s), 1)

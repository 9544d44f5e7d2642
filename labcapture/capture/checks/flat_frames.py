"""Frames of black and of white at a run's exposure, without those that something disturbed."""

from collections.abc import Callable, Iterator

import numpy as np

from labcapture.capture.acquisition.fitter import black_margin_dn
from labcapture.capture.acquisition.recorder import grab_frames
from labcapture.capture.plan import Plan
from labcapture_calibration.proof.model import MAX_SLIGHT_CHANGE, Shown, fit_gain
from labcapture_calibration.proof.thumbnails import Thumbnailer
from labcapture_calibration.record import Calibration
from labcapture_hardware.base.arrays import Array, Floats, Words
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import BenchState, Roi

_FRAMES_AT_ONCE, _PAUSE_S = 16, 2.0
_PATIENCE_S, _PATIENCE_FRAMES = 20.0, 12  # after which the bench is taken to have changed for good


class FlatFrames:
    def __init__(
        self, bench: Bench, plan: Plan, calibration: Calibration, state: BenchState, progress: Progress
    ) -> None:
        self._bench, self._plan, self._progress, light = bench, plan, progress, calibration.light[state]
        self._white_dn = light.white_dn_per_s * plan.exposure_s
        self._shape = calibration.proof[state].predict([Shown(self._flat(1), np.ones(256, np.float32))])[0]

        def thumbnailer(roi: Roi) -> Thumbnailer:
            nothing = np.zeros((roi.height // 2, roi.width // 2), np.float32)
            return Thumbnailer(calibration.geometry, roi, nothing, linear=calibration.linear)

        self._thumbnail, self._usual_black = thumbnailer(plan.roi), thumbnailer(light.roi)(light.dark[0::2, 0::2])
        self.changed_levels: set[int] = set()  # those whose frames never became as the calibration says

    def thumbnail(self, pixels: Array) -> Floats:
        return self._thumbnail(pixels[0::2, 0::2])

    def black(self, count: int) -> Iterator[Words]:
        """Whatever disturbs black makes it brighter than it was in the calibration."""
        margin_dn = black_margin_dn(self._white_dn)
        return self._frames(0, count, lambda seen: (seen - self._usual_black).max() <= margin_dn)

    def white(self, count: int, black: Floats) -> Iterator[Words]:
        """`black` is the thumbnail of the dark frame."""

        def is_white(seen: Floats) -> bool:
            gain = float(fit_gain(seen - black, self._shape))
            return bool(np.abs(seen - black - gain * self._shape).max() < 2 * MAX_SLIGHT_CHANGE * gain)

        return self._frames(255, count, is_white)

    def take(self, image: Array, count: int) -> list[Words]:
        """Successive frames of a grey or an RGB image."""

        def take() -> list[Words]:
            self._bench.display.show(image)
            self._bench.clock.sleep(self._plan.settle_s)
            frames = [frame.pixels for frame in grab_frames(self._bench, self._plan, count)]
            self._bench.dmd.check()
            return frames

        return self._bench.reconnecting(take, self._progress, self._plan.dmd_setting, self._plan.camera)

    def _frames(self, level: int, count: int, is_clean: Callable[[Floats], bool]) -> Iterator[Words]:
        clock, rejected = self._bench.clock, 0
        clean_s, changed = clock.now_s(), list[Words]()  # these count only if no clean frame follows
        while len(changed) < count:
            if rejected > _PATIENCE_FRAMES and not changed:
                clock.sleep(_PAUSE_S)
            lasting = rejected > _PATIENCE_FRAMES and clock.now_s() > clean_s + _PATIENCE_S
            for pixels in self.take(self._flat(level), min(count - len(changed), _FRAMES_AT_ONCE)):
                if is_clean(self.thumbnail(pixels)):
                    clean_s, rejected, changed, count, lasting = clock.now_s(), 0, [], count - 1, False
                    yield pixels
                elif lasting:
                    changed.append(pixels)
                else:
                    rejected += 1
        if changed:
            self.changed_levels.add(level)
        yield from changed

    def _flat(self, level: int) -> Array:
        return np.full((self._bench.config.image_px,) * 2, level, np.uint8)

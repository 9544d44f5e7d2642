"""The light during an exposure, from the video frames on the mirrors, the LED and any active faults."""

import math

import numpy as np

from labcapture_hardware.simulated import video
from labcapture_hardware.simulated.display import SimulatedDisplay
from labcapture_hardware.simulated.exposure import Exposure
from labcapture_hardware.simulated.faults import Episode, FaultPlan
from labcapture_hardware.simulated.mirrors import Mirrors, mean_ripple, planes_of
from labcapture_hardware.simulated.roughness import Roughness
from labcapture_hardware.simulated.settings import SimulatedSettings
from labcapture_hardware.simulated.setup import Setup

COLD_EXCESS = 0.03  # an LED gives this much more light when cold
WARM_UP_S = 120.0
ROOM_LIGHT = (0.03, 0.2)  # of the nominal white
LED_DIP = (0.03, 0.12)


class Scene:
    def __init__(
        self,
        settings: SimulatedSettings,
        display: SimulatedDisplay,
        mirrors: Mirrors,
        plan: FaultPlan,
        rough: Roughness,
        rng: np.random.Generator,
    ) -> None:
        self._settings, self._display, self._mirrors, self._plan = settings, display, mirrors, plan
        self._rough, self._rng = rough, rng

    def expose(self, begin_s: float, end_s: float, setup: Setup) -> Exposure:
        settings = self._settings
        exposure = Exposure(end_s - begin_s, setup)
        warm = 1 + COLD_EXCESS * math.exp(-(begin_s + settings.led_on_s) / WARM_UP_S)
        exposure.led = settings.light * setup.led * warm
        if settings.ripple:
            exposure.led *= 1 + settings.ripple * mean_ripple(begin_s, end_s)
        if self._rough.led_noise:
            exposure.led *= max(1 + self._rough.led_noise * self._rng.standard_normal(), 0.0)
        if self._rough.vibration_px:
            exposure.shake_px = self._rough.shake_px(begin_s, end_s, self._rng)
        episodes = list(self._plan.during(begin_s, end_s))
        for episode in episodes:
            self._apply_light_fault(exposure, episode, episode.share_of(begin_s, end_s))
        for refresh, channel, state, start_s, on_s in self._mirrors.during(begin_s, end_s):
            if state.showing in ("video", "video_pattern"):
                planes = planes_of(state.showing, settings.limited_range)
                planes_s = on_s * planes.overlap((begin_s - start_s) / on_s, (end_s - start_s) / on_s)
                shares = ((channel, 1 - settings.crosstalk), ((channel + 1) % 3, settings.crosstalk))
                for source, share in shares[: 1 + bool(settings.crosstalk)]:
                    key = self._frame_at(exposure, refresh, source, start_s, episodes), planes
                    exposure.on_s[key] = exposure.on_s.get(key, 0.0) + share * planes_s
                continue
            exposure.faults.add("no_video")
            overlap_s = min(end_s, start_s + on_s) - max(begin_s, start_s)
            if state.showing == "dark":
                exposure.dark_s += overlap_s
            else:
                exposure.flipping_s += overlap_s
        if setup.led == 0:
            exposure.faults.add("dead_led")
        if any(setup.bump_px):
            exposure.faults.add("bumped_camera")
        return exposure

    def _apply_light_fault(self, exposure: Exposure, episode: Episode, share: float) -> None:
        if episode.fault == "room_light":
            exposure.room_light += share * _between(ROOM_LIGHT, episode.strength)
        elif episode.fault == "fading_led":
            exposure.led *= 1 - share * _between(LED_DIP, episode.strength)
        else:
            return
        exposure.faults.add(episode.fault)

    def _frame_at(
        self, exposure: Exposure, refresh: int, channel: int, start_s: float, episodes: list[Episode]
    ) -> video.VideoFrame:
        channels, glitch = self._display.sent(refresh)
        frame = channels[channel]
        if glitch:
            exposure.faults.add(glitch)
        for episode in episodes:
            if episode.fault in ("screen_saver", "notification") and episode.begin_s <= start_s < episode.end_s:
                exposure.faults.add(episode.fault)
                if episode.fault == "screen_saver":
                    frame = video.screen_saver(frame.pixels.shape, episode.seed)
                else:
                    frame = video.with_notification(frame, episode.seed)
        return frame


def _between(limits: tuple[float, float], share: float) -> float:
    return limits[0] + share * (limits[1] - limits[0])

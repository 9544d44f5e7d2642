"""What reached the camera during one exposure, recorded without rendering it."""

from dataclasses import dataclass, field

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.simulated.mirrors import Planes
from labcapture_hardware.simulated.setup import Setup
from labcapture_hardware.simulated.video import VideoFrame, add_shares


@dataclass(frozen=True)
class Truth:
    """The true content of a delivered frame."""

    shares: dict[int, float]  # of its on time, by `zlib.crc32` of each shown image's bytes; empty if none showed
    faults: frozenset[str]
    led: float = 1.0
    shake_px: tuple[float, float] = (0.0, 0.0)


@dataclass
class Exposure:
    duration_s: float
    setup: Setup
    on_s: dict[tuple[VideoFrame, Planes], Floats] = field(default_factory=dict)  # for each bit plane
    flipping_s: float = 0.0  # while the mirrors ignored the video and sent half of the light
    dark_s: float = 0.0  # while they sent none
    led: float = 1.0  # mean LED output, with warm-up, ripple, noise and fading
    shake_px: tuple[float, float] = (0.0, 0.0)  # how far vibration displaced the image, in image pixels
    room_light: float = 0.0  # in units of the nominal white
    faults: set[str] = field(default_factory=set)

    @property
    def truth(self) -> Truth:
        times_s = [(frame, float(planes_s.sum())) for (frame, _), planes_s in self.on_s.items()]
        total_s = sum(time_s for _, time_s in times_s) + self.flipping_s + self.dark_s
        shares = add_shares(tuple((frame, time_s / total_s) for frame, time_s in times_s if time_s > 0))
        return Truth(shares, frozenset(self.faults), self.led, self.shake_px)

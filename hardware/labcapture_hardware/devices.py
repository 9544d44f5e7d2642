"""The protocols of the devices on a bench. Each is a context manager: entering opens it, leaving makes it safe.

Host times are those of the bench's `Clock`. Sizes and points are (x, y); arrays are indexed [y, x].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, Self

from pydantic import Field

from labcapture_hardware.base.arrays import Bytes, Words
from labcapture_hardware.base.settings import Settings

FULL_SCALE_DN = 4095
WHITE_TARGET_DN = 0.8 * FULL_SCALE_DN  # where every automatic exposure puts white
CLIPPING_DN = 0.96 * FULL_SCALE_DN  # above this, the noise of a bright area reaches full scale
DMD_SIZE_PX = (1920, 1080)
PATTERN_SHARE = 0.9  # of a refresh period; a pattern that is longer than its frame stops the sequencer
PATTERN_CHANNELS = (1, 0, 2)  # of an RGB image, in the order that the DMD shows them: green, red, blue
_MAX_PATTERN_MARGIN_US = 400.0
_MONOCHROME_SHARE = 0.97  # of the brightest site's signal, in the dimmest

Trigger = Literal["free", "software", "line"]
DmdMode = Literal["video", "video_pattern"]
BenchState = Literal["obscured", "reference"]


class Roi(Settings):
    """A rectangle in full-sensor pixels. Even offsets keep red at [0::2, 0::2]."""

    x: int = Field(ge=0, multiple_of=2)
    y: int = Field(ge=0, multiple_of=2)
    width: int = Field(gt=0, multiple_of=2)
    height: int = Field(gt=0, multiple_of=2)


class CameraSettings(Settings):
    """The settings that `Camera.configure` applies."""

    roi: Roi | None = None  # None is the whole sensor
    exposure_us: float = Field(gt=0)
    gain_db: float = Field(default=0.0, ge=0)
    trigger: Trigger = "software"
    frame_rate_hz: float | None = Field(default=None, gt=0)  # when free-running; None is the highest rate
    # From a line pulse to the start of the exposure, with the camera's own delay. None is as soon as possible, and is
    # what a camera reads back if it cannot wait that long. `Bench.configure_camera` then shares the wait with the DMD.
    opens_after_us: float | None = Field(default=None, ge=0)


def around_pattern_us(patterns_per_s: float, pattern_us: int) -> tuple[float, float]:
    """When to open after a pulse, and for how long, to cover one whole pattern.

    A camera opens about 100 µs after a pulse, when the lowest bits of that pattern may be over. So it opens in the
    dark time before the next pattern, and closes in the dark time after it.
    """
    period_us = 1e6 / patterns_per_s
    margin_us = min((period_us - pattern_us) / 4, _MAX_PATTERN_MARGIN_US)
    return round(period_us - margin_us), round(pattern_us + 2 * margin_us)


def sites_are_alike(signals: Sequence[float]) -> bool:
    """Whether the four sites of a 2 x 2 cell get so nearly the same signal that there are no colour filters."""
    return bool(min(signals) > _MONOCHROME_SHARE * max(signals))


@dataclass(frozen=True)
class CameraInfo:
    model: str
    serial: str
    sensor_px: tuple[int, int]
    exposure_range_us: tuple[float, float]
    start_delay_us: float | None = None  # from a trigger to the start of the exposure, if the camera reports it


@dataclass(frozen=True)
class Frame:
    """One raw 12-bit RGGB mosaic, with the counters that came in the same grab result."""

    pixels: Words
    roi: Roi
    frame_id: int
    exposure_us: float
    host_time_s: float  # when `grab` returned it
    camera_time_s: float | None  # start of exposure on the camera's own clock, if it has one
    lost_before: int = 0  # frames exposed since the previous good one that were lost or incomplete
    ignored_triggers: int = 0  # line pulses since the previous good frame that started no exposure

    @property
    def red(self) -> Words:
        return self.pixels[0::2, 0::2]


class Device(Protocol):
    """A driver may subclass this for its defaults: entering calls `reconnect`, and the other methods do nothing."""

    def __enter__(self) -> Self:
        self.reconnect()
        return self

    def __exit__(self, *exception: object) -> None:
        return

    def reconnect(self) -> None:
        """Try once to find the device again and restore its settings. Raise `DeviceLost` if it is still missing."""
        return


class Camera(Device, Protocol):
    @property
    def info(self) -> CameraInfo: ...

    def configure(self, settings: CameraSettings) -> CameraSettings:
        """Stop, apply, and return what was read back. The ROI grows to the camera's steps and is never None."""

    def frame_period_s(self) -> float:
        """The shortest time between frames with the current settings."""

    def start(self) -> None:
        """Begin grabbing. No frame exposed before this call is delivered."""

    def stop(self) -> None: ...

    def trigger(self) -> None:
        """Start one exposure, under the software trigger."""

    def grab(self, timeout_s: float) -> Frame:
        """The oldest undelivered frame. Raises `FrameTimeout`, `FrameDamaged` or `DeviceLost`."""

    def record(self) -> str:
        """All of the camera's settings as text, to keep with a run."""


class Dmd(Device, Protocol):
    """The controller. Entering powers its video receiver and leaves it in video mode."""

    @property
    def modes(self) -> tuple[DmdMode, ...]:
        """The supported modes. A DMD used as a plain screen has only `video`."""

    @property
    def identity(self) -> str: ...

    def set_mode(self, mode: DmdMode, pattern_us: int = 15_000, spacing_us: int = 0) -> None:
        """Show the video input. In `video_pattern`, each refresh is one linear 8-bit pattern of `pattern_us`
        that starts with a pulse on trigger out 2. With a `spacing_us` from start to start, it is three such patterns:
        the `PATTERN_CHANNELS`. Does nothing if that mode is already running."""

    def check(self) -> None:
        """Raise `DeviceLost` if it is unplugged, has lost video lock or has stopped showing."""

    def rest(self) -> None:
        """Put the mirrors in idle mode to reduce wear, until the next `set_mode`. This does not block the light."""


class Display(Device, Protocol):
    """The DMD's screen. Grey images are centred on black, each pixel `mirrors_per_pixel` mirrors wide."""

    @property
    def refresh_hz(self) -> float:
        """The screen's own refresh rate, such as 59.94."""

    @property
    def identity(self) -> str: ...

    def show(self, image: Bytes) -> float:
        """Cancel any playlist, show one image until the next one, and return the host time of its swap."""

    def play(self, images: Bytes, holds: Sequence[int]) -> None:
        """Start showing (N, H, W) images, each for its number of refreshes, and return at once. The last stays on.

        The `burst` sequence gives RGB images, also to `show`. A display that cannot show those raises `InputError`.
        """

    def swaps_s(self) -> list[float]:
        """Host times at which the playlist's images have been swapped in so far. They are only estimates.

        Does not wait. Raises `DeviceLost` if the screen was disconnected, `Cancelled` if Esc was pressed on it.
        """


class Mount(Device, Protocol):
    """A rotation mount, manual or motorised."""

    def turn_to(self, angle_deg: float) -> float:
        """Go to a dial reading, and return the reading that was reached."""

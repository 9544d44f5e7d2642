"""The `simulated` section of a bench file."""

from typing import Annotated

from pydantic import Field

from labcapture_hardware.base.settings import Name, Settings
from labcapture_hardware.devices import BenchState

_Share = Annotated[float, Field(ge=0, le=1)]
_Slight = Annotated[float, Field(ge=0, le=0.25)]
_Positive = Annotated[float, Field(ge=0.005, le=1)]
_Size = Annotated[float, Field(ge=0, le=20)]


class SimulatedSettings(Settings):
    """A value left as None is drawn at random from the seed, and only tests may read it."""

    seed: int = Field(default=0, ge=0)
    design: str | None = None  # the metasurface in the beam; None is the bench's own design, or else `example`
    samples: dict[Name, str] = Field(default_factory=dict)  # the same for each sample, also for one that is not listed

    light: float = Field(default=1.0, ge=0)  # 1 gives 80% of full scale in one unobscured period; 0 blocks the beam
    coherence: float = Field(default=0.0, ge=0, le=1)  # share of the light that adds in amplitude
    ripple: float = Field(default=0.0, ge=0, le=1)  # depth of the LED's 100 Hz flicker
    led_on_s: float = Field(default=120.0, ge=0)  # how long the LED has warmed up before the first connection

    refresh_hz: float = Field(default=60.0, ge=24, le=120)
    limited_range: bool = False  # the graphics card sends 16 to 235
    camera_gamma: float = Field(default=1.0, gt=0)  # a curve in the camera that no setting switches off
    crosstalk: _Share = 0.0  # of each colour channel of the video in another, as a link that is not RGB 4:4:4 gives
    trigger_cable: bool = True  # False leaves the bench file's trigger line unconnected

    faults: bool = False
    fault_gap_frames: int = Field(default=200, ge=20)  # maximum number of frames between two faults of one kind

    aligned: bool = True  # False starts with the four dials at random angles
    state: BenchState = "obscured"
    defocus_px: float = Field(default=0.0, ge=-30, le=30)  # standard deviation of the blur, in image pixels
    decentre: tuple[float, float] = (0.0, 0.0)  # of the metasurface, in beam radii

    rotation_deg: float | None = None
    mirrored: bool | None = None
    centre_px: tuple[float, float] | None = None  # where the centre of the image falls on the sensor
    distortion: float | None = Field(default=None, ge=-0.005, le=0.005)  # relative, at the middle of an edge
    clock_ppm: float | None = Field(default=None, ge=-10_000, le=10_000)  # camera clock minus display clock
    delay_frames: float | None = Field(default=None, ge=0, le=10)
    retardance_deg: tuple[float, float] | None = None
    leak: float | None = Field(default=None, ge=0, lt=1)  # share of sharp light in the obscured state
    shift_px: tuple[float, float] | None = None  # of the image when the metasurface goes in, in image pixels
    psf_turn_deg: float | None = None
    psf_mirrored: bool | None = None
    design_error_rad: float = Field(default=0.05, ge=0)  # per Zernike term

    # A pair is a range, from which the seed draws the value.
    led_noise: _Slight | tuple[_Slight, _Slight] = 0.0  # relative standard deviation from frame to frame
    vibration_px: _Size | tuple[_Size, _Size] = 0.0  # standard deviation along each axis, in image pixels
    sway_share: _Share | tuple[_Share, _Share] = 0.0  # of the vibration's variance; the rest is new in each frame
    keystone: _Slight | tuple[_Slight, _Slight] = 0.0  # how much longer the near edge is than the far edge
    keystone_deg: float | tuple[float, float] = (0.0, 360.0)  # towards the far edge, from the image's x towards y
    hot_spot: _Size | tuple[_Size, _Size] = 0.0  # added light at its peak, relative to the image's mean
    hot_spot_sigma: _Positive | tuple[_Positive, _Positive] = (0.03, 0.12)  # in half image widths
    dust: _Share | tuple[_Share, _Share] = 0.0  # share of the light that a ring takes
    fringes: _Share | tuple[_Share, _Share] = 0.0  # amplitude, relative to the mean
    beam_corner: _Positive | tuple[_Positive, _Positive] = 0.8  # the darkest corner, relative to the brightest point
    monochrome: bool = False  # a sensor with no colour filters

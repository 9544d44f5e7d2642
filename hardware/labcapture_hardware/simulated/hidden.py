"""The true parameters of a simulated bench. Only tests may read them; calibration has to measure them."""

import zlib
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.operator import DIALS, Dial
from labcapture_hardware.simulated.roughness import Roughness, draw_roughness
from labcapture_hardware.simulated.settings import SimulatedSettings

SENSOR_PX = (1936, 1216)
CAMERA_PX_PER_MIRROR = 0.292
ZERNIKE_SHAPE = (3, 252)

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Hidden:
    rotation_deg: float  # of the image on the sensor, from x towards y, after any mirroring in x
    mirrored: bool
    scale: float  # camera pixels per mirror
    centre_px: tuple[float, float]
    distortion: float
    lens_axis: tuple[float, float]  # from the centre of the image, in half image widths
    beam_centre: tuple[float, float]  # in the same units

    delay_s: float  # from a swap to the mirrors
    display_ppm: float
    camera_ppm: float

    dial_zero_deg: dict[Dial, float]  # the element's axis when its dial reads 0
    dial_direction: dict[Dial, int]
    source_axis_deg: float
    source_polarised: float
    retardance_deg: tuple[float, float]
    extinction: float  # of each polariser
    designed_for: int  # the sign of S3 that the metasurface converts as designed

    conversion: float  # share of the light that the pillars convert
    leak: float
    shift_px: tuple[float, float]
    psf_turn_deg: float
    psf_mirrored: bool
    zernike_error_rad: Floats

    rough: Roughness

    def axis_deg(self, dial: Dial, reading_deg: float) -> float:
        return self.dial_zero_deg[dial] + self.dial_direction[dial] * reading_deg

    def reading_deg(self, dial: Dial, axis_deg: float) -> float:
        return (axis_deg - self.dial_zero_deg[dial]) * self.dial_direction[dial] % 360


def draw_hidden(settings: SimulatedSettings) -> Hidden:
    """Every value is drawn even if a setting replaces it, so that one setting leaves the others as they were."""
    rng = np.random.default_rng([settings.seed, 1])

    def sign() -> int:
        return int(rng.choice((-1, 1)))

    def offset(low: float, high: float) -> tuple[float, float]:
        point = rng.uniform(low, high) * np.exp(2j * np.pi * rng.random())
        return float(point.real), float(point.imag)

    centre_x, centre_y = offset(30, 120)
    plates_deg = 90 + rng.uniform(-3, 3) + rng.uniform(-1, 1, 2)  # plates of one batch share most of their error
    display_ppm = rng.uniform(-30, 30)
    return Hidden(
        rotation_deg=_setting_or(settings.rotation_deg, rng.uniform(0, 360)),
        mirrored=_setting_or(settings.mirrored, sign() > 0),
        scale=CAMERA_PX_PER_MIRROR * rng.uniform(0.98, 1.02),
        centre_px=_setting_or(settings.centre_px, (SENSOR_PX[0] / 2 + centre_x, SENSOR_PX[1] / 2 + centre_y)),
        distortion=_setting_or(settings.distortion, sign() * rng.uniform(0.001, 0.0025)),
        lens_axis=offset(0, 0.08),
        beam_centre=offset(0.1, 0.4),
        delay_s=_setting_or(settings.delay_frames, rng.uniform(1, 4)) / settings.refresh_hz,
        display_ppm=display_ppm,
        camera_ppm=display_ppm + _setting_or(settings.clock_ppm, sign() * rng.uniform(50, 100)),
        dial_zero_deg={dial: rng.uniform(0, 360) for dial in DIALS},
        dial_direction={dial: sign() for dial in DIALS},
        source_axis_deg=rng.uniform(0, 180),
        source_polarised=rng.uniform(0.15, 0.4),
        retardance_deg=_setting_or(settings.retardance_deg, (float(plates_deg[0]), float(plates_deg[1]))),
        extinction=10 ** rng.uniform(-5, -4),
        designed_for=sign(),
        conversion=rng.uniform(0.86, 0.92),
        leak=_setting_or(settings.leak, rng.uniform(0.002, 0.004)),
        shift_px=_setting_or(settings.shift_px, offset(2, 5)),
        psf_turn_deg=_setting_or(settings.psf_turn_deg, rng.uniform(0, 360)),
        psf_mirrored=_setting_or(settings.psf_mirrored, sign() > 0),
        zernike_error_rad=rng.standard_normal(ZERNIKE_SHAPE) * settings.design_error_rad,
        rough=draw_roughness(settings),
    )


def with_sample(hidden: Hidden, settings: SimulatedSettings, sample: str) -> Hidden:
    """Each sample has its own fabrication errors, wedge and orientation."""
    if not sample:
        return hidden
    own = draw_hidden(settings.model_copy(update={"seed": zlib.crc32(f"{settings.seed} {sample}".encode())}))
    names = ("conversion", "leak", "shift_px", "psf_turn_deg", "psf_mirrored", "zernike_error_rad")
    return replace(hidden, **{name: getattr(own, name) for name in names})


def _setting_or(setting: T | None, drawn: T) -> T:
    return drawn if setting is None else setting
